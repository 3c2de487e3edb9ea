"""hotloop bench: times each row beside its peers and a copy, and judges it by its target."""

import dataclasses
import fnmatch
import json
import platform
import statistics
from collections.abc import Sequence
from typing import Any

import hotloop as hl
from hotloop import _devices
from hotloop._bench import peers, rows, sweep, timing
from hotloop._bench.calls import Automatic
from hotloop._bench.filters import Filter
from hotloop._bench.first_call import FirstCall
from hotloop._bench.work import Work
from hotloop._io.files import replace_file


@dataclasses.dataclass
class Timed:
    name: str
    ms: float
    error: float
    speed_up: float  # of hotloop over this, as the median of each round's ratio
    share: float  # of the job that it was timed on; `ms` is for one whole job


@dataclasses.dataclass
class Result:
    row: str
    work: str
    ms: float
    error: float
    error_bound: float
    copy_gb_per_s: float | None
    share_of_copy: float | None  # the time to copy as many bytes as the row moves, over hotloop's
    operations: float  # see Work
    peers: list[Timed]  # the fastest first
    skipped_peers: dict[str, str]
    target: str | None
    target_met: bool | None
    chosen_device: str | None  # if the call names none


def _error(work: Work, contender: timing.Contender) -> float:
    made, fetch = contender.call(), contender.fetch
    result: Any = tuple(map(fetch, made)) if isinstance(made, tuple) else fetch(made)
    if contender.name == peers.ON_NOISE:  # which is another job, with a row of its own
        return 0
    if isinstance(work, Filter):
        return work.error(result, not contender.pads_with_zeros)
    return work.error(result)


def _race(work: Work, device: hl.Device, with_peers: bool, quick: bool) -> timing.Race:
    if isinstance(work, FirstCall):
        return work.race(device, with_peers, quick)
    ours = work.ours(device)
    found, skipped = peers.prepare(work, device) if with_peers else ([], {})
    home = _devices.find("cpu") if work.on_host else device
    copy = [it] if (it := work.copy(device)) else []
    errors = [_error(work, it) for it in (ours, *found)]
    briefly = quick or isinstance(work, Automatic)
    times = timing.interleave([ours, *copy, *found], home, len(found), briefly)
    copy_seconds = times.pop(1) if copy else None
    records = [
        timing.Record(it.name, seconds, error, it.share)
        for it, seconds, error in zip((ours, *found), times, errors, strict=True)
    ]
    return timing.Race(records[0], records[1:], skipped, copy_seconds)


def _measure(row: rows.Row, device: hl.Device, with_peers: bool, quick: bool) -> Result:
    work = row.make()
    race = _race(work, device, with_peers, quick)

    def speed_up(times: list[float]) -> float:
        return statistics.median(
            theirs / mine for theirs, mine in zip(times, race.ours.seconds, strict=False)
        )

    timed = [
        Timed(
            it.name, statistics.median(it.seconds) * 1e3, it.error, speed_up(it.seconds), it.share
        )
        for it in race.peers
    ]
    timed.sort(key=lambda peer: peer.speed_up)
    copy = race.copy_seconds
    share = speed_up(copy) if copy else None
    speed_ups = {peer.name: peer.speed_up for peer in timed}
    target, ms = row.target, statistics.median(race.ours.seconds) * 1e3
    return Result(
        row=row.name,
        work=work.description,
        ms=ms,
        error=race.ours.error,
        error_bound=work.error_bound,
        copy_gb_per_s=work.bytes_moved / statistics.median(copy) / 1e9 if copy else None,
        share_of_copy=share,
        operations=work.operations,
        peers=timed,
        skipped_peers=race.skipped_peers,
        target=str(target) if target else None,
        target_met=target.is_met(ms, share, speed_ups) if target else None,
        chosen_device=work.chosen_device() if isinstance(work, Automatic) else None,
    )


def _duration(ms: float) -> str:
    return f"{ms:10.3f} ms" if ms >= 0.02 else f"{ms * 1e3:10.3f} us"


def _show_choice(result: Result) -> None:
    """On one line, as there are many."""
    times = {peer.name: peer.ms for peer in result.peers} | {"auto": result.ms}
    words = [f"{result.row:<19}", *(f"{name} {times[name]:8.4f}" for name in sorted(times))]
    words.append(f"ms; chose {result.chosen_device}")
    if result.peers:
        words.append(f"{1 / result.peers[0].speed_up:.2f} of the best")
    if result.target_met is False:
        words.append("MISSED")
    if not all(it <= result.error_bound for it in (result.error, *(p.error for p in result.peers))):
        words.append("WRONG")
    words += [f"{name} skipped: {reason}" for name, reason in result.skipped_peers.items()]
    print("  ".join(words))


def _show(result: Result) -> None:
    verdict = {True: "met", False: "MISSED", None: "no peer to judge by"}[result.target_met]
    print(f"\n{result.row}: {result.work}")
    line = f"  {'hotloop':<24}{_duration(result.ms)}  error {result.error:.1e}"
    if result.share_of_copy is not None:
        line += f"  {result.share_of_copy:.0%} of a copy's {result.copy_gb_per_s:.0f} GB/s"
    print(line if result.error <= result.error_bound else f"{line}  WRONG")
    for peer in result.peers:
        scaled = "" if peer.share >= 1 else f"  (scaled up from {peer.share * 100:.2g}% of the job)"
        print(
            f"  {peer.name:<24}{_duration(peer.ms)}  error {peer.error:.1e}  "
            f"hotloop is {peer.speed_up:.2f}x as fast{scaled}"
        )
    for name, reason in result.skipped_peers.items():
        print(f"  {name:<24}skipped: {reason}")
    if result.target:
        print(f"  target {result.target}: {verdict}")


def _introduce(device: hl.Device) -> None:
    threads = hl.get_num_threads()
    print(f"hotloop {hl.__version__} on {device} ({device.model}); {threads} CPU threads")


def _save(results: list[dict[str, Any]], device: hl.Device, json_path: str | None) -> None:
    if json_path is None:
        return
    report = {
        "version": hl.__version__,
        "device": device,
        "model": device.model,
        "cpu_threads": hl.get_num_threads(),
        "platform": platform.platform(),
        "peer_versions": peers.versions(),
        "results": results,
    }
    replace_file(json_path, (json.dumps(report, indent=2) + "\n").encode())


def run_sweep(device_name: str | None, dtype: str, json_path: str | None, quick: bool) -> None:
    device = _devices.named_or_best(device_name)
    _introduce(device)
    _save(sweep.run(device, dtype, quick), device, json_path)


def row_names(device_name: str | None) -> list[str]:
    return [row.name for row in rows.table(_devices.named_or_best(device_name), quick=False)]


def run(
    patterns: Sequence[str],
    device_name: str | None,
    json_path: str | None,
    quick: bool,
    with_peers: bool,
) -> bool:
    """Returns whether every result was within its error bound. A missed target is no failure."""
    device = _devices.named_or_best(device_name)
    table = rows.table(device, quick)
    names = {name: row.name for row in table for name in (row.name, *row.other_names)}
    chosen: set[str] = set()
    for pattern in patterns or ["*"]:
        matches = [pattern] if pattern in names else fnmatch.filter(names, pattern + "*")
        if not matches:
            raise ValueError(f"bench: no row matches '{pattern}'; the rows are {', '.join(names)}")
        chosen.update(names[match] for match in matches)

    _introduce(device)
    results = []
    for row in table:
        if row.name not in chosen:
            continue
        try:
            results.append(result := _measure(row, device, with_peers, quick))
        except ModuleNotFoundError as error:
            print(f"\n{row.name}: skipped: {error.name} is not installed")
        else:
            (_show_choice if result.chosen_device else _show)(result)
    _save([dataclasses.asdict(result) for result in results], device, json_path)
    return all(result.error <= result.error_bound for result in results)
