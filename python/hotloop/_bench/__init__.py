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
from hotloop._bench.filters import Filter
from hotloop._files import replace_file


@dataclasses.dataclass
class Timed:
    name: str
    ms: float
    error: float
    speed_up: float  # of hotloop over this, as the median of each round's ratio
    share: float  # of the job that it was timed on; `ms` is scaled up to the whole


@dataclasses.dataclass
class Result:
    row: str
    work: str
    ms: float
    error: float
    error_bound: float
    copy_gb_per_s: float
    share_of_copy: float  # the time to copy as many bytes as the row moves, over hotloop's time
    peers: list[Timed]  # the fastest first
    skipped_peers: dict[str, str]
    target: str | None
    target_met: bool | None


def _measure(row: rows.Row, device: hl.Device, with_peers: bool, quick: bool) -> Result:
    work = row.make()
    ours = work.ours(device)
    found, skipped = peers.prepare(work, device) if with_peers else ([], {})
    contenders = [ours, timing.copy_of(work.bytes_moved, device), *found]
    errors = {}
    for it in (ours, *found):
        made = it.call()
        result: Any = tuple(map(it.fetch, made)) if isinstance(made, tuple) else it.fetch(made)
        if isinstance(work, Filter):
            errors[it.name] = work.error(result, not it.pads_with_zeros)
        else:
            errors[it.name] = work.error(result)
    our_times, copy_times, *peer_times = timing.interleave(contenders, device, len(found), quick)

    def speed_up(times: list[float]) -> float:
        return statistics.median(
            theirs / mine for theirs, mine in zip(times, our_times, strict=False)
        )

    timed = [
        Timed(it.name, statistics.median(times) * 1e3, errors[it.name], speed_up(times), it.share)
        for it, times in zip(found, peer_times, strict=True)
    ]
    timed.sort(key=lambda peer: peer.speed_up)
    share = speed_up(copy_times)
    speed_ups = {peer.name: peer.speed_up for peer in timed}
    target = row.target
    return Result(
        row=row.name,
        work=work.description,
        ms=statistics.median(our_times) * 1e3,
        error=errors[ours.name],
        error_bound=work.error_bound,
        copy_gb_per_s=work.bytes_moved / statistics.median(copy_times) / 1e9,
        share_of_copy=share,
        peers=timed,
        skipped_peers=skipped,
        target=str(target) if target else None,
        target_met=target.is_met(share, speed_ups) if target else None,
    )


def _show(result: Result) -> None:
    verdict = {True: "met", False: "MISSED", None: "no peer to judge by"}[result.target_met]
    print(f"\n{result.row}: {result.work}")
    wrong = "" if result.error <= result.error_bound else "  WRONG"
    print(
        f"  {'hotloop':<22}{result.ms:10.3f} ms  error {result.error:.1e}  "
        f"{result.share_of_copy:.0%} of a copy's {result.copy_gb_per_s:.0f} GB/s{wrong}"
    )
    for peer in result.peers:
        scaled = "" if peer.share == 1 else f"  (scaled up from {peer.share * 100:.2g}% of the job)"
        print(
            f"  {peer.name:<22}{peer.ms:10.3f} ms  error {peer.error:.1e}  "
            f"hotloop is {peer.speed_up:.2f}x as fast{scaled}"
        )
    for name, reason in result.skipped_peers.items():
        print(f"  {name:<22}skipped: {reason}")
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
        if row.name in chosen:
            results.append(_measure(row, device, with_peers, quick))
            _show(results[-1])
    _save([dataclasses.asdict(result) for result in results], device, json_path)
    return all(result.error <= result.error_bound for result in results)
