"""The scripts in benchmarks/, and the manual's tables and charts that they make."""

import fnmatch
import importlib
import json
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import output_of, run

ROOT = Path(__file__).parents[3]
FOLDER = ROOT / "benchmarks"


@pytest.fixture
def script(monkeypatch):
    """Imports a script. Their plain names must not outlive the test and hide other modules."""
    monkeypatch.syspath_prepend(FOLDER)
    yield importlib.import_module
    for path in FOLDER.glob("*.py"):
        sys.modules.pop(path.stem, None)


def row(name, ms, error=0.0, **peers):
    return {
        "row": name,
        "work": f"The job {name}",
        "ms": ms,
        "error": error,
        "error_bound": 1e-5,
        "share_of_copy": None,
        "peers": [{"name": it, "ms": time, "speed_up": time / ms} for it, time in peers.items()],
        "skipped_peers": {},
        "chosen_device": None,
    }


def recording(*rows, device="cpu", missing=()):
    facts = {"model": "a model", "is_gpu": device != "cpu", "quick": False}
    return facts | {"device": device, "results": list(rows), "missing": list(missing)}


def saved(path, *rows, **facts):
    path.write_text(json.dumps(recording(*rows, **facts)))
    return path


def row_names(script, kind):
    device = SimpleNamespace(kind=kind, is_gpu=kind != "cpu")
    return list(script("worker").all_rows(device, quick=False))


def test_the_manual_shows_the_recordings(script):
    found = script("recordings").newest()
    assert {"cuda", "cpu"} <= found.keys(), "run benchmarks/record.py"
    assert script("update_docs").out_of_date(ROOT, found) == [], "run benchmarks/update_docs.py"
    assert "<!-- table: headline -->" in (ROOT / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", ["cuda", "cpu"])
def test_the_manual_has_a_table_for_every_row(script, kind):
    page = (ROOT / "docs/performance.md").read_text(encoding="utf-8")
    globs = " ".join(re.findall(rf"<!-- table: {kind} (.*) -->", page)).split()
    globs += ["auto-*"] * (kind == "cuda" and "<!-- table: auto -->" in page)
    names = row_names(script, kind)
    assert all(fnmatch.filter(names, glob) for glob in globs + script("tables").HEADLINE[kind])
    assert {name for glob in globs for name in fnmatch.filter(names, glob)} == set(names)


@pytest.mark.parametrize(
    ("section", "kind"), [("cuda", "cuda"), ("cpu", "cpu"), ("opencl_gpu", "opencl")]
)
def test_every_target_names_a_row(script, section, kind):
    names, targets = row_names(script, kind), script("judge").TARGETS[section]
    assert "nan-*" in targets
    assert [glob for glob in targets if not fnmatch.filter(names, glob)] == []


def test_a_table_gives_the_fastest_peer_and_the_ratio_of_the_times_shown(script):
    rows = row("tiny", 0.00452, OpenCV=0.004, SciPy=0.02), row("large", 2, 3e-8, OpenCV=9)
    found = {"cpu": recording(*rows, missing=["later"])}
    page = "Before\n<!-- table: cpu * -->\nold text\n<!-- end -->\nAfter"
    assert script("tables").filled(page, found).splitlines() == [
        *("Before", "<!-- table: cpu * -->", ""),
        "| Job | CPU | Fastest peer | Its time | Ratio | Error |",
        "|---|---|---|---|---|---|",
        "| The job tiny | 4.52 µs | OpenCV | 4.00 µs | **0.88x** | 0 |",
        "| The job large | 2.00 ms | OpenCV | 9.00 ms | 4.50x | 3e-8 |",
        *("", "Not recorded on CPU: `later`.", "", "<!-- end -->", "After"),
    ]


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ("<!-- table: cpu wrong -->\n<!-- end -->", "results on cpu are wrong: wrong"),
        ("<!-- table: cpu other -->\n<!-- end -->", "no row that matches other"),
        ("<!-- table: cpu right -->\n", "no line <!-- end -->"),
    ],
)
def test_a_table_that_would_mislead_is_refused(script, page, message):
    found = {"cpu": recording(row("right", 1), row("wrong", 1, error=float("nan")))}
    with pytest.raises(ValueError, match=message):
        script("tables").filled(page, found)


@pytest.mark.slow
def test_a_new_time_puts_the_tables_and_the_charts_out_of_date(script, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "README.md").write_text("<!-- table: cpu filter-* -->\n<!-- end -->\n")
    old, new = (
        {"cpu": recording(row("filter-3x3", ms, OpenCV=3)) | {"side": 64, "cpu_threads": 2}}
        for ms in (1, 2)
    )
    docs = script("update_docs")
    docs.update(tmp_path, old)
    assert docs.out_of_date(tmp_path, old) == []
    stale = [path.name for path in docs.out_of_date(tmp_path, new)]
    assert stale == ["README.md", "speed.svg", "filter-size.svg"]


@pytest.mark.parametrize(
    ("rows", "verdicts", "status"),
    [
        ([row("tiny-add", 0.0014, torch=0.001)], ["met"], 0),
        ([row("tiny-add-out", 0.0016, torch=0.001)], ["MISSED"], 1),
        ([row("tiny-add", 0.0016, CuPy=1)], ["unjudged"], 0),
        ([row("tiny-add", 0.001, error=1, torch=1)], ["WRONG"], 1),
        ([row("knn-euclidean", 6), row("knn-k100", 16)], ["met", "MISSED"], 1),
    ],
)
def test_each_row_is_judged_by_its_target(tmp_path, rows, verdicts, status):
    path = saved(tmp_path / "new.json", *rows, device="cuda:0")
    done = run(sys.executable, FOLDER / "judge.py", path)
    assert re.findall(r" ms +(\w+)", done.stdout) == verdicts
    assert done.returncode == status


@pytest.mark.parametrize(
    ("times", "flagged", "status"),
    [({"a": 1.04, "b": 0.5}, [], 0), ({"a": 1.04, "b": 1.06}, ["b"], 1), ({"c": 1}, [], 1)],
)
def test_a_comparison_flags_the_rows_that_are_slower(tmp_path, times, flagged, status):
    old = saved(tmp_path / "old.json", row("a", 1), row("b", 1))
    new = saved(tmp_path / "new.json", *(row(name, ms) for name, ms in times.items()))
    done = run(sys.executable, FOLDER / "compare.py", old, new)
    assert re.findall(r"^(\w+) .* SLOWER$", done.stdout, re.MULTILINE) == flagged
    assert done.returncode == status, done.stderr


def record(folder, *arguments):
    return sys.executable, FOLDER / "record.py", "cpu", "--quick", "--folder", folder, *arguments


def with_opencv_as(code, folder):
    (folder / "cv2.py").write_text(code)
    return {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}


@pytest.mark.slow
def test_a_row_that_hangs_is_given_up(tmp_path):
    hanging = with_opencv_as("import time; time.sleep(300)", tmp_path)
    done = run(*record(tmp_path, "tiny-filter", "--row-seconds", 3), env=hanging)
    assert done.returncode == 1
    assert "tiny-filter: failed: it took over 3 s" in done.stdout


@pytest.mark.slow
def test_a_recording_survives_a_crash_and_can_be_continued(tmp_path):
    crashing = with_opencv_as("import os; os._exit(9)", tmp_path)
    done = run(*record(tmp_path, "tiny-add", "tiny-filter", "sweep"), env=crashing)
    assert done.returncode == 1
    assert "tiny-filter: failed: its process died" in done.stdout
    [path] = tmp_path.glob("*.json")
    first = json.loads(path.read_text())
    assert [it["row"] for it in first["results"]] == ["tiny-add"]
    assert len(first["sweep"]) == 3
    assert "tiny-filter" in first["missing"]

    output_of(*record(tmp_path, "tiny-filter"))
    second = json.loads(path.read_text())
    assert second["results"][0] == first["results"][0]
    assert second["results"][1]["row"] == "tiny-filter"
    assert second["sweep"] == first["sweep"]
