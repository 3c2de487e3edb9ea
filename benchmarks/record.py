"""Records the benchmark on one device, the most important rows first.

The recording is saved after every row. A later run adds the rows that it lacks, or measures again
those that are named. The exit status is 1 if a row failed or gave a wrong result.
"""

import argparse
import datetime
import fnmatch
import math
import re
import sys
import time
from pathlib import Path

import recordings
from recordings import Recording
from worker import SWEEP, Failure, Outcome, Worker, row_names

import hotloop as hl
from hotloop import _devices
from hotloop._bench import rows

# Each row has the place of the first of these globs that matches it.
ORDER = [
    *("tiny-*", "filter-*", "cdist-canberra", "cdist-euclidean", "cdist-cityblock", "cdist-cosine"),
    *("knn-canberra", "knn-euclidean", "add-*", "gradient-*", "paired-128", "paired-1024"),
    *("volume-*", "set-*", "box-*", "cast-*", "median-*", "maximum-*", "minimum-*"),
    *("pdist-*", SWEEP, "real-*", "knn-*", "blend-*", "composite-*", "host-*", "cdist-*"),
    *("softmax-*", "near-*", "nan-*", "odd-*", "1080p-*", "batch-*", "reflect-*", "paired-*"),
    *("first-call", "*"),
]


def in_order(names: list[str]) -> list[str]:
    return list(dict.fromkeys(name for glob in ORDER for name in fnmatch.filter(names, glob)))


def processor() -> str:
    """A virtual machine often hides the exact name, so the family and model numbers follow it."""
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "cpu family" not in facts:
        return str(facts.get("model name", "unknown processor"))
    return f"{facts['model name']}, family {facts['cpu family']} model {facts['model']}"


class Recorder:
    """Adds results to the file of one device."""

    def __init__(self, device: hl.Device, folder: Path, quick: bool) -> None:
        hardware = device.model if device.is_gpu else processor()
        words = re.findall(r"[a-z0-9]+", f"{device.kind} {hardware} {'quick' * quick}".lower())
        self.path = folder / f"{'-'.join(words)}.json"
        self.names, self.side = row_names(device), rows.square_side(device, quick)
        old: Recording = recordings.load(self.path) if self.path.exists() else {"results": []}
        self.results, self.sweep = recordings.rows_of(old), recordings.sweep_of(old)
        self.peer_versions = old.get("peer_versions", {})

    def missing(self) -> list[str]:
        recorded = [*self.results, SWEEP] if self.sweep else self.results
        return [name for name in self.names if name not in recorded]

    def add(self, name: str, outcome: Outcome) -> None:
        if name == SWEEP:
            self.sweep = outcome.result
        else:
            self.results[name] = outcome.result
        self.peer_versions |= outcome.conditions["peer_versions"]
        recording = outcome.conditions | {
            "peer_versions": self.peer_versions,
            "processor": processor(),
            "date": datetime.date.today().isoformat(),
            "side": self.side,
            "missing": self.missing(),
            "results": [self.results[name] for name in self.names if name in self.results],
            "sweep": self.sweep,
        }
        recordings.save(recording, self.path)


def record(
    names: list[str], recorder: Recorder, worker: Worker, seconds: float, row_seconds: float
) -> list[str]:
    """Returns the rows that failed or were wrong."""
    start, failed = time.monotonic(), []
    for name in names:
        left = start + seconds - time.monotonic()
        if left <= 0:
            break
        try:
            outcome = worker.measure(name, min(row_seconds, left))
        except Failure as failure:
            if time.monotonic() >= start + seconds:
                break
            print(f"\n{name}: failed: {failure}")
            failed.append(name)
        else:
            if outcome:
                recorder.add(name, outcome)
                if name != SWEEP and not recordings.is_right(outcome.result):
                    failed.append(name)
        print(f"  [{time.monotonic() - start:.0f} s so far]", flush=True)
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("device", help="cpu, cuda, opencl, or a name from 'hotloop devices'")
    add("rows", nargs="*", metavar="ROW", help="a name, its start, or a glob")
    add("--folder", type=Path, help="holds the file; by default benchmarks/results")
    add("--seconds", type=float, default=math.inf, help="stop after this long")
    add("--row-seconds", type=float, default=300, help="give a row up after this long")
    add("--no-peers", action="store_true", help="time only hotloop and the copy")
    add("--quick", action="store_true", help="small sizes, to try the script out")
    given = parser.parse_intermixed_args()
    if (given.quick or given.no_peers) and not given.folder:
        parser.error("--quick and --no-peers need a --folder, as the manual is made from results/")
    try:
        device = _devices.find(given.device)
        recorder = Recorder(device, given.folder or recordings.FOLDER, given.quick)
        names = rows.matching(given.rows, recorder.names) if given.rows else recorder.missing()
    except (ValueError, hl.DeviceError) as error:
        parser.error(str(error))

    recorder.path.parent.mkdir(parents=True, exist_ok=True)
    print(f"Recording {len(names)} rows on {device} in {recorder.path}", flush=True)
    worker = Worker(str(device), not given.no_peers, given.quick)
    try:
        failed = record(in_order(names), recorder, worker, given.seconds, given.row_seconds)
    finally:
        worker.stop()
    print(f"\nFailed or wrong: {', '.join(failed) or 'none'}.")
    print(f"The recording lacks {len(recorder.missing())} of {len(recorder.names)} rows.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
