"""Times contenders in turn, so that drift in the machine's speed falls on all alike."""

import dataclasses
import math
import random
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import hotloop as hl
from hotloop import _core, _devices

_ROUNDS = 9
_SLOW_PEER_ROUNDS = 2  # for a peer so far behind the fastest that it cannot decide a target
_SLOW_PEER_FACTOR = 2.5
_HOPELESS_FACTOR = 50  # over hotloop's time, which is beyond every target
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
    spins: bool = False
    pads_with_zeros: bool = False  # whatever the border, so its error is taken in the middle
    share: float = 1  # of the job that a call does; its time is scaled to one whole job


@dataclasses.dataclass
class Record:
    """How a contender did."""

    name: str
    seconds: list[float]  # for the job, in each round
    error: float
    share: float = 1


@dataclasses.dataclass
class Race:
    ours: Record
    peers: list[Record]
    skipped_peers: dict[str, str] = dataclasses.field(default_factory=dict)
    copy_seconds: list[float] | None = None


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
    estimates = []
    for contender in contenders:
        contender.wait()
        first = _sample(contender, 1)
        estimates.append(first if first > 1 else _sample(contender, 1))
    first_peer = len(contenders) - peers
    whole = [estimate / it.share for estimate, it in zip(estimates, contenders, strict=True)]
    fastest_peer = min(whole[first_peer:], default=math.inf)
    slow = min(_SLOW_PEER_FACTOR * fastest_peer, _HOPELESS_FACTOR * whole[0])

    sample_seconds = _BRIEF_SAMPLE_SECONDS if briefly else _SAMPLE_SECONDS
    if device.is_gpu:  # fewer calls would not hide the first one's launch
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
