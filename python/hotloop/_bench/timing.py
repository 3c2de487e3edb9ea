"""Times contenders in turn, so that drift in the machine's speed affects them all alike."""

import dataclasses
import functools
import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import hotloop as hl
from hotloop import _core, _devices

_ROUNDS = 9
# A peer that is far behind the fastest peer, or behind hotloop, runs for fewer rounds.
_SLOW_PEER_ROUNDS = 2
_FAR_BEHIND_A_PEER = 2.5
_FAR_BEHIND_HOTLOOP = 50
_LONG_CALL_SECONDS = 0.1  # One such call is enough to estimate a peer's time.
_SAMPLE_SECONDS = 0.03
_BRIEF_SAMPLE_SECONDS = 0.002
_MOST_CALLS = 200
# OpenMP's threads spin for up to 0.2 s after their work, and would slow whoever is timed next.
_SETTLE_SECONDS = 0.25


@dataclasses.dataclass
class Contender:
    name: str
    call: Callable[[], Any]
    wait: Callable[[], object] = lambda: None  # for the queued calls to finish
    fetch: Callable[[Any], Any] = np.asarray  # a result, to NumPy
    spins: bool = False  # whether its threads stay busy after a call
    pads_with_zeros: bool = False  # whatever the border, so its error is taken in the middle
    is_checked: bool = True  # False if it does another job, for comparison
    share: float = 1  # of the job that a call does; its time is scaled to one whole job
    convert: Callable[[Any], Any] = lambda result: result  # to hotloop's form, outside the timing


@dataclasses.dataclass
class Record:
    """A contender's times and error."""

    name: str
    seconds: list[float]  # for the job, in each round
    error: float
    share: float = 1
    recall: float | None = None

    @property
    def ms(self) -> float:
        return statistics.median(self.seconds) * 1e3


@functools.lru_cache(maxsize=1)  # Neighbouring rows often move as many bytes.
def copy_of(bytes_moved: int, device: hl.Device) -> Contender:
    """A copy on the device that reads and writes `bytes_moved` in all."""
    noise = np.random.default_rng(0).integers(0, 2**63, bytes_moved // 16)
    source, target = hl.asarray(noise, device), hl.asarray(noise, device)
    return Contender(
        "copy",
        lambda: _core.copy(source, 0, target),
        lambda: _devices.synchronize(device),
    )


def _sample(contender: Contender, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        contender.call()
    contender.wait()
    return (time.perf_counter() - start) / calls


def interleave(
    contenders: Sequence[Contender],
    device: hl.Device,
    peers: int,
    briefly: bool = False,
) -> list[list[float]]:
    """Each contender's seconds for the job, in each round. The last `peers` are the peers."""
    first_peer, estimates = len(contenders) - peers, []
    for index, contender in enumerate(contenders):
        contender.wait()
        first = _sample(contender, 1)
        is_enough = index >= first_peer and first > _LONG_CALL_SECONDS
        estimates.append(first if is_enough else _sample(contender, 1))
    whole = [estimate / it.share for estimate, it in zip(estimates, contenders, strict=True)]
    fastest_peer = min(whole[first_peer:], default=math.inf)
    slow = min(_FAR_BEHIND_A_PEER * fastest_peer, _FAR_BEHIND_HOTLOOP * whole[0])

    sample_seconds = _BRIEF_SAMPLE_SECONDS if briefly else _SAMPLE_SECONDS
    if device.is_gpu:  # Several calls in a row hide the latency of the first one's launch.
        sample_seconds = max(sample_seconds, 6 * min(estimates))
    times: list[list[float]] = [[] for _ in contenders]
    for round_number in range(_ROUNDS):
        # In a new order, since each contender leaves the caches in its own state.
        for index in random.Random(round_number).sample(range(len(times)), len(times)):
            contender, estimate = contenders[index], estimates[index]
            if index >= first_peer and whole[index] > slow and round_number >= _SLOW_PEER_ROUNDS:
                continue
            calls = min(math.ceil(sample_seconds / estimate), _MOST_CALLS)
            if calls > 1:
                _sample(contender, 1)  # wakes its threads, and refills the caches
            times[index].append(_sample(contender, calls) / contender.share)
            if contender.spins and not device.is_gpu and estimate * calls > _SAMPLE_SECONDS / 2:
                time.sleep(_SETTLE_SECONDS)
    return times
