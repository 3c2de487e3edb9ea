"""Compares hotloop's times in two recordings, row by row.

The exit status is 1 if a row is slower by more than targets.toml allows, or if no row is in both.
"""

import argparse
import sys
from pathlib import Path

import recordings
from judge import TARGETS
from recordings import Recording


def compare(old: Recording, new: Recording) -> bool:
    """Prints every row, the most slowed last. Returns whether none has become slower."""
    for fact in ("device", "model", "processor", "cpu_threads", "quick"):
        if fact in old and fact in new and old[fact] != new[fact]:
            print(f"The recordings differ in {fact}: {old[fact]}, and {new[fact]}.")
    before, now = recordings.rows_of(old), recordings.rows_of(new)
    ratios = {name: now[name]["ms"] / before[name]["ms"] for name in now if name in before}
    allowed = TARGETS["allowed_slowdown"]
    slower = [name for name in ratios if ratios[name] > allowed]
    print(f"{'row':<24}{'old ms':>11}{'new ms':>11}{'change':>9}")
    for name in sorted(ratios, key=ratios.__getitem__):
        times = f"{before[name]['ms']:>11.4g}{now[name]['ms']:>11.4g}"
        print(f"{name:<24}{times}{ratios[name] - 1:>+9.1%}{'  SLOWER' * (name in slower)}")
    for which, rows in (("old", before), ("new", now)):
        if alone := [name for name in rows if name not in ratios]:
            print(f"Only in the {which} recording: {', '.join(alone)}")
    print(f"{len(slower)} of {len(ratios)} rows are more than {allowed - 1:.0%} slower.")
    return bool(ratios) and not slower


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, help="from record.py or 'hotloop bench --json'")
    parser.add_argument("new", type=Path)
    given = parser.parse_args()
    return 0 if compare(recordings.load(given.old), recordings.load(given.new)) else 1


if __name__ == "__main__":
    sys.exit(main())
