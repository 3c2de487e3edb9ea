import json
import re
import sys

import pytest

from support import output_of
from support.devices import skip_on_pocl
from support.distance_reference import METRICS

HOTLOOP = (sys.executable, "-m", "hotloop")


def bench(folder, arguments):
    """What a quick run prints, and its results."""
    printed = output_of(
        *HOTLOOP, "bench", *arguments.split(), "--quick", "--json", "out.json", cwd=folder
    )
    return printed, json.loads((folder / "out.json").read_text())["results"]


@pytest.mark.slow
def test_bench_runs_every_row(tmp_path, device):
    skip_on_pocl(device)
    printed, results = bench(tmp_path, f"--no-peers --device {device}")
    skipped = re.findall(r"^(\S+): skipped: (?:torch|PyTorch|cupy)\b", printed, re.MULTILINE)
    listed = output_of(*HOTLOOP, "bench", "--list", "--device", device).split()
    assert [result["row"] for result in results] == [it for it in listed if it not in skipped]
    assert len(results) > 50
    assert not re.search("MISSED|target", printed)
    assert all(it["ms"] > 0 and it["error"] <= it["error_bound"] for it in results)


@pytest.mark.slow
def test_the_sweep_times_auto_beside_each_method(tmp_path):
    printed, results = bench(tmp_path, "--sweep --device cpu")
    assert "worst" in printed
    assert not re.search("MISSED|target", printed)
    assert [it["auto"]["method"] for it in results[:2]] == ["direct", "direct"]
    assert results[2]["auto"]["method"] in ("direct", "fft")  # which depends on the processor
    assert all({"direct", "separable", "fft"} < set(it["ms"]) for it in results)


def test_bench_picks_rows_and_checks_the_peers_too(tmp_path):
    _, results = bench(tmp_path, "filter-[35]x --device cpu")
    assert [result["row"] for result in results] == ["filter-3x3", "filter-5x5"]
    for result in results:
        errors = {peer["name"]: peer["error"] for peer in result["peers"]}
        assert errors.keys() == {"OpenCV", "SciPy"}
        assert all(0 < error < 1e-5 for error in errors.values())


def test_bench_prints_each_peers_time_and_the_ratio_of_the_times(tmp_path):
    printed, [result] = bench(tmp_path, "tiny-filter --device cpu")
    [peer] = result["peers"]
    ratio = f"{peer['ms'] / result['ms']:.2f}"
    assert re.search(rf"OpenCV +[\d.]+ [mu]s .* hotloop is {ratio}x as fast", printed)
    assert not re.search("MISSED|target", printed)


def test_a_peer_that_fails_is_reported_and_the_others_are_timed(tmp_path):
    (tmp_path / "cv2.py").write_text("raise OSError('a broken install')")
    printed, [result] = bench(tmp_path, "filter-3x3 --device cpu")
    assert "skipped: OSError: a broken install" in printed
    assert [peer["name"] for peer in result["peers"]] == ["SciPy"]


def test_bench_has_a_row_for_every_metric():
    listed = output_of(*HOTLOOP, "bench", "--list", "--device", "cpu").split()
    assert {f"cdist-{metric}" for metric in METRICS} < set(listed)


@pytest.mark.slow
def test_bench_checks_the_peers_of_distances(tmp_path):
    _, results = bench(tmp_path, "cdist-seuclidean cdist-dice pdist knn-3 --device cpu")
    assert len(results) == 4
    for result in results:
        errors = {peer["name"]: peer["error"] for peer in result["peers"]}
        assert errors.get("SciPy", errors.get("SciPy KDTree")) < 1e-12


def test_bench_checks_the_peers_of_tiny_calls(tmp_path):
    _, results = bench(tmp_path, "tiny --device cpu")
    errors = {(it["row"], peer["name"]): peer["error"] for it in results for peer in it["peers"]}
    adds = ("tiny-add", "tiny-add-out", "tiny-add-array", "tiny-add-array-out")
    assert errors == {(row, "NumPy"): 0 for row in adds} | {
        ("tiny-knn", "SciPy + argsort"): pytest.approx(0, abs=1e-12),
        ("tiny-filter", "OpenCV"): pytest.approx(0, abs=1e-5),
        ("tiny-drop-in", "OpenCV"): pytest.approx(0, abs=1e-5),
    }


def test_bench_sets_tiny_calls_on_cuda_against_pytorch(tmp_path, cuda_torch, cupy):
    _, results = bench(tmp_path, "tiny --device cuda")
    peers = {it["row"]: {peer["name"] for peer in it["peers"]} for it in results}
    assert peers.pop("tiny-knn") == {"torch + topk"}
    assert peers == {
        f"tiny-add{kind}{out}": {"torch", "CuPy"} if kind == "-cupy" else {"torch"}
        for kind in ("", "-cupy", "-array")
        for out in ("", "-out")
    }


def test_bench_sets_the_automatic_device_against_each_named_one(tmp_path, cuda):
    printed, [result] = bench(tmp_path, "auto-add-64 --device cuda")
    assert {"cpu", "cuda:0"} <= {peer["name"] for peer in result["peers"]}
    assert result["chosen_device"] == "cpu"
    assert "chose cpu" in printed
