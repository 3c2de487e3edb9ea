"""Measures rows in a child process, so that a crash or a hang loses only one row.

A failure also ends the process, because after some errors CUDA refuses every later call.
"""

import dataclasses
import multiprocessing
import sys
import traceback
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

import hard_distances
import hard_images
import limits

import hotloop as hl
from hotloop import _bench, _devices
from hotloop._bench import rows, sweep
from hotloop._bench.distance_peers import same_card_in_cuda
from hotloop._bench.measure import measure

SWEEP = "sweep"  # It is recorded, named and listed as if it were a row.
SWEEP_SIZES = [(n, n) for n in (3, 5, 7, 9, 11, 15, 21, 31, 45, 63, 95, 127)]
SWEEP_SIZES += [(2, 16), (1, 64), (64, 1)]


@dataclasses.dataclass
class Outcome:
    result: Any  # a row, or the sweep's list
    conditions: dict[str, Any]


class Failure(Exception):
    """A row raised an error, crashed, or took too long."""


def all_rows(device: hl.Device, quick: bool) -> rows.Rows:
    """The rows of `hotloop bench`, and those with hard inputs."""
    side = rows.square_side(device, quick)
    return rows.table(device, quick) | hard_images.table(side) | hard_distances.table(side)


def row_names(device: hl.Device) -> list[str]:
    """The auto rows name no device, so a card with two drivers records them only for CUDA."""
    names = [*all_rows(device, quick=False), SWEEP]
    has_cuda = same_card_in_cuda(device) is not None
    return [it for it in names if not (has_cuda and it.startswith("auto-"))]


def _measure(name: str, device: hl.Device, with_peers: bool, quick: bool) -> Any:
    if name == SWEEP:
        return sweep.run(device, "float32", sweep.all_sizes(quick) if quick else SWEEP_SIZES, quick)
    # The other libraries are timed in the same card's CUDA recording.
    peer_glob = "hotloop*" if same_card_in_cuda(device) else "*"
    work = all_rows(device, quick)[name]()
    result = measure(name, work, device, peer_glob if with_peers else "", quick)
    _bench.show(result)
    return dataclasses.asdict(result) | {"operations": limits.operations(work)}


def _serve(pipe: Connection, device_name: str, with_peers: bool, quick: bool) -> None:
    device = _devices.find(device_name)
    while True:
        name = pipe.recv()
        reply: Outcome | Failure | None = None
        try:
            result = _measure(name, device, with_peers, quick)
            reply = Outcome(result, _bench.conditions(device, quick))
        except ModuleNotFoundError as error:
            print(f"\n{name}: skipped: {error.name} is not installed")
        except Exception:
            reply = Failure(traceback.format_exc())
        sys.stdout.flush()
        pipe.send(reply)


class Worker:
    def __init__(self, device_name: str, with_peers: bool, quick: bool) -> None:
        self._settings = device_name, with_peers, quick
        self._process: BaseProcess | None = None

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, *self._settings))
        self._process.start()
        theirs.close()

    def measure(self, name: str, seconds: float) -> Outcome | None:
        """None if the row needs a library that is not installed."""
        if self._process is None:
            self._start()
        reply: Outcome | Failure | None = Failure(f"it took over {seconds:g} s")
        try:
            self._pipe.send(name)
            if self._pipe.poll(seconds):
                reply = self._pipe.recv()
        except (EOFError, OSError):
            reply = Failure("its process died")
        if isinstance(reply, Failure):
            self.stop()
            raise reply
        return reply

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None
