"""Holds recordings against targets.toml.

The exit status is 1 if a result is wrong or a target is missed.
"""

import argparse
import fnmatch
import sys
import tomllib
from pathlib import Path
from typing import Any

import recordings
from recordings import Recording, Row

TARGETS = tomllib.loads((Path(__file__).parent / "targets.toml").read_text())
Target = dict[str, Any]


def matches(name: str, by_glob: dict[str, Any]) -> list[Any]:
    return [it for glob, it in by_glob.items() if fnmatch.fnmatchcase(name, glob)]


def targets_of(name: str, recording: Recording) -> list[Target]:
    section = recordings.kind_of(recording)
    if section == "opencl":
        section += "_gpu" if recording["is_gpu"] else "_cpu"
    found = matches(name, TARGETS[section])
    targets = [target for it in found for target in (it if isinstance(it, list) else [it])]
    return [it for it in targets if not matches(name, dict.fromkeys(it.get("except", [])))]


def speed_ups_of(row: Row, on_cuda: Row | None) -> dict[str, float]:
    """hotloop's speed-up over each peer. `on_cuda` is the same card's CUDA row, if there is one."""
    own = {peer["name"]: peer["speed_up"] for peer in row["peers"]}
    if on_cuda is None or row["chosen_device"]:
        return own
    times = {peer["name"]: peer["ms"] for peer in on_cuda["peers"]}
    times["hotloop, CUDA"] = on_cuda["ms"]
    return {name: ms / row["ms"] for name, ms in times.items()} | own


def check(
    target: Target, row: Row, speed_ups: dict[str, float], rows: dict[str, Row]
) -> tuple[str, str]:
    """The verdict, and the figures behind it. `rows` are those of the same recording."""
    if "ms" in target:
        return _verdict(row["ms"] <= target["ms"]), f"target {target['ms']} ms"
    glob = target.get("row") or target.get("peer", "*")
    if "row" in target:
        speed_ups = {name: it["ms"] / row["ms"] for name, it in rows.items()}
    elif glob == "copy" and row["share_of_copy"] is not None:
        speed_ups = {"copy": row["share_of_copy"]}
    if not (names := fnmatch.filter(speed_ups, glob)):
        return "unjudged", f"nothing that matches '{glob}' was timed"
    ratio, peer = min((speed_ups[name], name) for name in names)
    if "speed_up" in target:
        least = target["speed_up"]
        return _verdict(ratio >= least), f"{ratio:.2f}x as fast as {peer}; target {least}"
    most = target["slowdown"]
    return _verdict(1 / ratio <= most), f"{1 / ratio:.2f}x the time of {peer}; target {most}"


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def share_of_limit(row: Row, recording: Recording) -> str:
    """The limit is the longer of a copy's time and the time of the arithmetic at the peak rate."""
    hardware = recording["model"] if recording["is_gpu"] else recording.get("processor", "")
    peak = max(matches(hardware, TARGETS["peak"]), default=0)
    of_copy = row["share_of_copy"] or 0
    of_peak = row.get("operations", 0) / peak / (row["ms"] / 1e3) if peak else 0
    if of_peak > of_copy:
        return f"{of_peak:.0%} of peak"
    return f"{of_copy:.0%} of copy" if of_copy else ""


def same_card_rows(recording: Recording, others: list[Recording]) -> dict[str, Row]:
    """For an OpenCL recording, the rows of the same card's CUDA recording."""
    for other in others:
        kinds = recordings.kind_of(recording), recordings.kind_of(other)
        if kinds == ("opencl", "cuda") and other["model"] == recording["model"]:
            return recordings.rows_of(other)
    return {}


def judge(recording: Recording, others: list[Recording]) -> bool:
    """Prints a line for each target of each row."""
    rows, on_cuda, verdicts = recordings.rows_of(recording), same_card_rows(recording, others), []
    for name, row in rows.items():
        speed_ups = speed_ups_of(row, on_cuda.get(name))
        outcomes = [check(it, row, speed_ups, rows) for it in targets_of(name, recording)]
        if not recordings.is_right(row):
            outcomes = [("WRONG", f"error {row['error']:.1e}; bound {row['error_bound']:.1e}")]
        limit = share_of_limit(row, recording)
        for verdict, figures in outcomes or [("", "")]:
            verdicts.append(verdict)
            print(f"{name:<24}{row['ms']:>10.4g} ms  {limit:>12}  {verdict:<9}{figures}".rstrip())
    if sweep := recordings.sweep_of(recording):
        ratios = [
            (it[auto]["over_best"], it["size"])
            for it in sweep
            for auto in ("auto", "auto, rank one")
        ]
        (worst, size), most = max(ratios), TARGETS["sweep"]["slowdown"]
        verdicts.append(_verdict(worst <= most))
        figures = f"{worst:.2f}x the time of the best method, at {size}; target {most}"
        print(f"{'sweep':<53}{verdicts[-1]:<9}{figures}")
    counts = [f"{verdicts.count(it)} {it.lower()}" for it in ("met", "MISSED", "WRONG", "unjudged")]
    print(", ".join(counts), f"and {len(recording.get('missing', []))} rows not recorded")
    return not {"MISSED", "WRONG"} & set(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="by default the newest in results/")
    arguments = parser.parse_args()
    given = list(map(recordings.load, arguments.files)) or list(recordings.newest().values())
    if any(it.get("quick") for it in given):
        parser.error("a recording made with --quick has other sizes, so it cannot be judged")
    if not given:
        parser.error("there is no recording to judge")
    outcomes = []
    for recording in given:
        print(f"\n{recording['device']} ({recording['model']})")
        outcomes.append(judge(recording, given))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
