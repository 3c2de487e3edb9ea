"""hotloop bench: times each row beside its peers and a copy, and prints or saves the results."""

import dataclasses
import json
import platform
import sys
from collections.abc import Sequence
from typing import Any

import hotloop as hl
from hotloop import _devices
from hotloop._bench import rows, sweep
from hotloop._bench.measure import Result, measure
from hotloop._io.files import replace_file

_PEER_MODULES: tuple[str, ...] = (
    "numpy",
    "scipy",
    "sklearn",
    "cv2",
    "PIL",
    "torch",
    "cupy",
    "pykeops",
)
_PEER_MODULES += ("faiss", "flashlib", "numba")


def _duration(ms: float) -> str:
    return f"{ms:10.3f} ms" if ms >= 0.02 else f"{ms * 1e3:10.3f} us"


def _show_choice(result: Result) -> None:
    """Prints a row that names no device on one line, since there are many such rows."""
    times = {peer.name: peer.ms for peer in result.peers} | {"auto": result.ms}
    words = [f"{result.row:<19}", *(f"{name} {times[name]:8.4f}" for name in sorted(times))]
    words.append(f"ms; chose {result.chosen_device}")
    if result.peers:
        words.append(f"{result.ms / result.peers[0].ms:.2f} of the best")
    if not all(it <= result.error_bound for it in (result.error, *(p.error for p in result.peers))):
        words.append("WRONG")
    words += [f"{name} skipped: {reason}" for name, reason in result.skipped_peers.items()]
    print("  ".join(words))


def show(result: Result) -> None:
    if result.chosen_device:
        _show_choice(result)
        return
    print(f"\n{result.row}: {result.work}")
    line = f"  {'hotloop':<24}{_duration(result.ms)}  error {result.error:.1e}"
    if result.share_of_copy is not None:
        line += f"  {result.share_of_copy:.0%} of a copy's {result.copy_gb_per_s:.0f} GB/s"
    print(line if result.is_right else f"{line}  WRONG")
    for peer in result.peers:
        scaled = "" if peer.share >= 1 else f"  (scaled up from {peer.share * 100:.2g}% of the job)"
        recall = "" if peer.recall is None else f"recall {peer.recall:.2%}  "
        print(
            f"  {peer.name:<24}{_duration(peer.ms)}  error {peer.error:.1e}  {recall}"
            f"hotloop is {peer.ms / result.ms:.2f}x as fast{scaled}"
        )
    for name, reason in result.skipped_peers.items():
        print(f"  {name:<24}skipped: {reason}")


def conditions(device: hl.Device, quick: bool) -> dict[str, Any]:
    """What the results so far were measured with."""
    loaded = [name for name in _PEER_MODULES if name in sys.modules]
    return {
        "version": hl.__version__,
        "device": device,
        "model": device.model,
        "is_gpu": device.is_gpu,
        "cpu_threads": hl.get_num_threads(),
        "platform": platform.platform(),
        "peer_versions": {name: str(sys.modules[name].__version__) for name in loaded},
        "quick": quick,
    }


def _introduce(device: hl.Device) -> None:
    threads = hl.get_num_threads()
    print(f"hotloop {hl.__version__} on {device} ({device.model}); {threads} CPU threads")


def _save(report: dict[str, Any], json_path: str | None) -> None:
    if json_path is not None:
        replace_file(json_path, (json.dumps(report, indent=2) + "\n").encode())


def run_sweep(device_name: str | None, dtype: str, json_path: str | None, quick: bool) -> None:
    device = _devices.named_or_best(device_name)
    _introduce(device)
    results = sweep.run(device, dtype, sweep.all_sizes(quick), quick)
    _save(conditions(device, quick) | {"results": results}, json_path)


def row_names(device_name: str | None) -> list[str]:
    return list(rows.table(_devices.named_or_best(device_name), quick=False))


def run(
    patterns: Sequence[str],
    device_name: str | None,
    json_path: str | None,
    quick: bool,
    with_peers: bool,
) -> bool:
    """Returns whether every result was within its error bound."""
    device = _devices.named_or_best(device_name)
    table = rows.table(device, quick)
    chosen = rows.matching(patterns or ["*"], table)
    _introduce(device)
    results = []
    for name in chosen:
        try:
            results.append(measure(name, table[name](), device, "*" if with_peers else "", quick))
        except ModuleNotFoundError as error:
            print(f"\n{name}: skipped: {error.name} is not installed")
        else:
            show(results[-1])
    saved = [dataclasses.asdict(result) for result in results]
    _save(conditions(device, quick) | {"results": saved}, json_path)
    return all(result.is_right for result in results)
