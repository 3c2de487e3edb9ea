"""cdist, pdist, paired and knn, from files to files."""

import csv
import errno
import io
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.spatial import distance

import hotloop as hl
from hotloop._cli import distance_results, distances, heat_map, main
from hotloop._ops.distances import FORMULA_METRICS
from support import python_output
from support.distance_reference import default_parameters, reference

HOTLOOP = (sys.executable, "-m", "hotloop")


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    Path("towns.csv").write_text("name,x,y\nAsh,0,0\nBay,3,4\nCove,6,8\n")
    Path("walkers.csv").write_text("name,x,y\nDee,3,0\nEli,6,8\n")
    a, b = rng.random((7, 4)), rng.random((7, 4))
    np.savetxt("a.csv", a, delimiter=",")
    np.save("b.npy", b)
    return a, b


@pytest.fixture
def hotloop(capsys):
    def output_of(command):
        status = main(command.split())
        out, err = capsys.readouterr()
        assert (status, err) == (0, "")
        return out

    return output_of


def numbers(text):
    return np.loadtxt(io.StringIO(text), delimiter=",")


@pytest.mark.parametrize(
    ("flags", "metric", "keywords"),
    [("", "euclidean", {}), ("--metric minkowski -p 3", "minkowski", {"p": 3})],
)
def test_each_command_agrees_with_scipy(hotloop, tables, device, flags, metric, keywords):
    a, b = tables
    flags += f" --device {device}"
    matrix = distance.cdist(a, b, metric, **keywords)
    assert_allclose(numbers(hotloop(f"cdist a.csv b.npy {flags}")), matrix, 1e-12)
    assert_allclose(numbers(hotloop(f"paired a.csv b.npy {flags}")), matrix.diagonal(), 1e-12)
    pairs = distance.pdist(a, metric, **keywords)
    assert_allclose(numbers(hotloop(f"pdist a.csv {flags}")), pairs, 1e-12)
    assert_allclose(numbers(hotloop(f"cdist a.csv {flags}")), distance.squareform(pairs), 1e-12)
    hotloop(f"knn a.csv b.npy -k 3 -o near.npy {flags}")
    assert_array_equal(np.load("near.npy")["index"], matrix.argsort()[:, :3])
    assert_allclose(np.load("near.npy")["distance"], np.sort(matrix)[:, :3], 1e-12)


@pytest.mark.parametrize(
    ("command", "lines"),
    [
        ("cdist walkers.csv towns.csv", ",Ash,Bay,Cove Dee,3.0,4.0,11.0 Eli,14.0,7.0,0.0"),
        ("cdist point.npy towns.csv", ",Ash,Bay,Cove 0,3.0,4.0,11.0"),
        ("pdist towns.csv", "a,b,distance Ash,Bay,7.0 Ash,Cove,14.0 Bay,Cove,7.0"),
        ("paired walkers.csv point.npy", "a,b,distance Dee,0,0.0 Eli,0,11.0"),
        (
            "knn walkers.csv towns.csv -k 2",
            "query,rank,neighbour,distance "
            "Dee,1,Ash,3.0 Dee,2,Bay,4.0 Eli,1,Cove,0.0 Eli,2,Bay,7.0",
        ),
    ],
)
def test_row_names_are_carried_to_the_output(hotloop, monkeypatch, command, lines):
    monkeypatch.setattr(distance_results, "_BATCH", 2)
    np.save("point.npy", [3, 0])
    assert hotloop(f"{command} --metric cityblock").splitlines() == lines.split()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("command", ["cdist t.npy", "pdist t.npy", "paired t.npy b.npy"])
def test_csv_holds_exactly_the_numbers_of_npy(hotloop, tables, command, dtype):
    np.save("t.npy", tables[0].astype(dtype))
    assert hotloop(f"{command} -o out.csv") == hotloop(f"{command} -o out.npy") == ""
    assert_array_equal(numbers(Path("out.csv").read_text()), np.load("out.npy"))


@pytest.mark.parametrize(
    "content",
    [
        "Towns;;\r\n\r\nname;x;y\r\nAsh;0,0;0\r\n\r\nBay;3,0;4\r\nCove;6;8\r\n;;".encode(
            "utf-8-sig"
        ),
        "name\tx\ty\r\nAsh\t0\t0\r\nBay\t3\t4\r\nCove\t6\t8\r\n".encode("utf-16"),
        b"Y,name,X\n0,Ash,0\n4,Bay,3\n8,Cove,6\n",
    ],
    ids=["german-excel", "unicode-text", "other-column-order"],
)
def test_a_table_saved_another_way_gives_the_same_result(hotloop, content):
    Path("saved.csv").write_bytes(content)
    assert hotloop("cdist walkers.csv saved.csv") == hotloop("cdist walkers.csv towns.csv")


def test_flags_apply_to_every_file_or_to_one_each(hotloop):
    Path("old.csv").write_bytes("id;2020;2021;note\nZoë;1.000;0;5 kg\n".encode("cp1252"))
    Path("new.csv").write_text("0,0\n")
    flags = "--encoding cp1252 --header yes,no --decimal comma,auto --ignore note"
    assert hotloop(f"cdist old.csv new.csv {flags}") == ",0\nZoë,1000.0\n"


def test_by_position_overrides_the_names(hotloop):
    Path("other.csv").write_text("name,y,x\nEli,3,0\nDee,6,8\n")
    output = hotloop("paired walkers.csv other.csv --by-position")
    assert output == "a,b,distance\nDee,Eli,0.0\nEli,Dee,0.0\n"


def test_a_second_column_of_labels_is_left_out_with_a_note(capsys):
    Path("t.csv").write_text("Id,x,Species\n1,5,oak\n2,7,elm\n")
    assert main(["pdist", "t.csv"]) == 0
    out, err = capsys.readouterr()
    assert out == "a,b,distance\n1,2,2.0\n"
    assert err == "hotloop: t.csv: column 3 ('Species') holds labels, and is left out\n"


def test_names_stay_text_in_a_spreadsheet_and_read_back_unchanged(hotloop):
    risky = ["=1+1", "+a", "-b", "@c", "007", "1-2", "1e5", "SEPT2", "TRUE", "123456789012"]
    safe = ["17", 'a, "b"', "a;=b", "two\nlines", "Zoë", "Marble 2"]
    with open("t.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("name", "x"), *((name, 1) for name in risky + safe)])
    hotloop("cdist t.csv -o once.csv")
    hotloop("cdist once.csv -o twice.csv")
    expected = ["", *("'" + name for name in risky), *safe]
    for path in ("once.csv", "twice.csv"):
        text = Path(path).read_text("utf-8")
        assert text.startswith("\ufeff")
        assert '"a;=b"' in text
        rows = list(csv.reader(io.StringIO(text[1:])))
        assert rows[0] == [row[0] for row in rows] == expected


@pytest.mark.parametrize("metric", ["cosine", "seuclidean", "mahal"])
def test_long_work_in_chunks_gives_the_whole_result(hotloop, tables, monkeypatch, metric):
    monkeypatch.setattr(distances, "_CHUNK_TERMS", 1)
    monkeypatch.setattr(distances, "_CHUNK_ROWS", 2)
    matrix = distance.cdist(*tables, metric)
    assert_allclose(numbers(hotloop(f"cdist a.csv b.npy --metric {metric}")), matrix, atol=1e-12)
    hotloop(f"knn a.csv b.npy -k 2 --metric {metric} -o near.npy")
    if metric != "cosine":  # knn takes its scales from the data alone
        name = "mahalanobis" if metric == "mahal" else metric
        matrix = reference(
            tables[0][:, None], tables[1], name, **default_parameters(name, tables[1])
        )
    assert_array_equal(np.load("near.npy")["index"], matrix.argsort()[:, :2])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("cdist a.csv none.csv", "none.csv: No such file"),
        ("cdist a.csv towns.csv", "a.csv has 4 columns of values and towns.csv has 2"),
        ("cdist towns.csv renamed.csv", "column 'y' that renamed.csv lacks; "),
        ("cdist gap.csv", "gap.csv: line 3, column 2 ('y'): the value is missing"),
        ("cdist cut.npy", "cut.npy: the file is truncated"),
        ("cdist tall.npy", "a result of 3,000,000 x 3,000,000 distances needs"),
        ("pdist tall.npy", "distances needs"),
        ("knn tall.npy tall.npy -k 3000000", "distances needs"),
        ("pdist renamed.csv", "renamed.csv has one row"),
        ("paired towns.csv walkers.csv", "towns.csv has 3 rows and walkers.csv has 2"),
        ("paired walkers.csv swapped.csv", "'Dee' would be paired with 'Eli'"),
        ("knn a.csv b.npy -k 8", "-k is 8, but must be from 1 to 7"),
        ("cdist a.csv --metric nearness", "nearness"),
        ("cdist a.csv --metric minkowski -p 0", "p must be greater than 0"),
        ("cdist a.csv --device cuda:99", "cuda"),
        ("cdist towns.csv --ignore z", "no text table has a column 'z'"),
        ("cdist towns.csv --keep z", "--keep: no text table has a column 'z'"),
        ("pdist a.csv --header no,no", "--header has more values than there are files"),
        ("cdist a.csv --plot map.doc", "must end in .png, .svg or .pdf"),
        ("cdist a.csv --plot nowhere/map.png", "nowhere/map.png: No such file"),
        ("cdist a.csv -o out.xlsx", "must end in .csv, .tsv or .npy"),
        ("cdist a.csv -o a.csv", "a.csv is an input"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_the_output_alone(capsys, command, message):
    Path("renamed.csv").write_text("x,height\n1,2\n")
    Path("swapped.csv").write_text("name,x,y\nEli,6,8\nDee,3,0\n")
    Path("gap.csv").write_text("x,y\n1,2\n3,\n")
    Path("cut.npy").write_bytes(Path("b.npy").read_bytes()[:-8])
    np.save("tall.npy", np.zeros((3_000_000, 1), "u1"))
    Path("out.csv").write_text("old")
    name, *rest = command.split()
    assert main([name, "-o", "out.csv", *rest]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("error", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space"), 1)]
)
def test_a_write_cut_short_leaves_both_outputs_and_no_draft(monkeypatch, error, status):
    def cut_short(*_):
        yield "1,2\n", 1
        raise error

    monkeypatch.setattr(distance_results.Matrix, "csv", cut_short)
    for name in ("out.csv", "map.png"):
        Path(name).write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["cdist", "a.csv", "-o", "out.csv", "--plot", "map.png"]) == status
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_heat_map_is_dark_for_near_rows_and_bright_for_far_ones(hotloop):
    Path("t.csv").write_text("name,x\n$\\bad$,0\n東京,1\n", "utf-8")
    hotloop("cdist t.csv --plot map.png")
    with Image.open("map.png") as picture:
        grey = np.asarray(picture.convert("L").resize((10, 10), Image.Resampling.NEAREST))
    assert max(grey[2, 2], grey[7, 6]) < 50
    assert 200 < min(grey[2, 6], grey[7, 2]) <= max(grey[2, 6], grey[7, 2]) < 240


def test_a_large_heat_map_draws_a_sample_of_the_rows(hotloop, tables, monkeypatch):
    drawn = []
    monkeypatch.setattr(heat_map, "_MOST_CELLS", 3)
    monkeypatch.setattr(heat_map, "draw", lambda values, *_: drawn.append(values) or b"")
    hotloop("pdist a.csv --plot map.png")
    hotloop("cdist a.csv --plot map.png")
    assert_allclose(drawn, [distance.cdist(tables[0][::3], tables[0][::3])] * 2)


@pytest.mark.parametrize(
    ("command", "name", "start"),
    [
        ("pdist towns.csv --metric cosine", "map.svg", b"<?xml"),
        ("paired a.csv b.npy", "map.pdf", b"%PDF"),
        ("knn a.csv b.npy -k 2", "map.png", b"\x89PNG"),
    ],
)
def test_every_command_draws_and_still_prints(hotloop, command, name, start):
    assert hotloop(f"{command} --plot {name}") == hotloop(command)
    assert Path(name).read_bytes().startswith(start)


def test_a_table_is_piped_in_and_a_closed_pipe_is_quiet(rng):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*HOTLOOP, "cdist", "-"], **pipes) as process:
        np.savetxt(process.stdin, rng.random((500, 2)))
        process.stdin.close()
        assert process.stdout.readline().startswith(b"0.0,")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_slow_output_shows_a_bar_on_a_terminal(rng):
    np.save("t.npy", rng.random((500, 2)))
    screen, terminal = pty.openpty()
    streams = {"stdout": subprocess.PIPE, "stderr": terminal, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen([*HOTLOOP, "cdist", "t.npy"], **streams) as process:
        os.close(terminal)
        shown = b""
        while b"Writing" not in shown and len(shown) < 10**5:  # it waits on the full pipe
            shown += os.read(screen, 4096)
        assert numbers(process.stdout.read().decode()).shape == (500, 500)
    os.close(screen)
    assert b"Writing" in shown


def test_npy_needs_neither_pandas_nor_matplotlib():
    script = """
        import sys
        from hotloop._cli import main
        main(["pdist", "b.npy", "-o", "out.npy"])
        print(sorted({"pandas", "matplotlib"} & set(sys.modules)))
    """
    assert python_output(script) == "[]\n"


def test_whole_numbers_in_text_are_not_rounded(hotloop, capsys, device):
    Path("times.csv").write_text(f"name,x,y\nAsh,{2**60},5\nBay,{2**60 + 1},5\n")
    hotloop(f"pdist times.csv --metric hamming --device {device} -o found.npy")
    assert np.load("found.npy").tolist() == [0.5]
    assert main(["pdist", "times.csv", "--device", str(device)]) != 0
    assert f"{2**60 + 1}, which float64 cannot hold" in capsys.readouterr().err


def test_radius_lists_each_query_s_neighbours(hotloop):
    header = "query,rank,neighbour,distance\n"
    assert (
        hotloop("radius walkers.csv towns.csv -r 4")
        == header + "Dee,1,Ash,3.0\nDee,2,Bay,4.0\nEli,1,Cove,0.0\n"
    )
    hotloop("radius walkers.csv towns.csv -r 3 -o near.npy")
    assert np.load("near.npy").tolist() == [(0, 0, 3), (1, 2, 0)]
    assert hotloop("radius towns.csv towns.csv -r 1 --exclude-self") == header
    hotloop("radius towns.csv towns.csv -r 1 --exclude-self -o none.npy")
    assert np.load("none.npy").shape == (0,)


def test_knn_can_exclude_self_and_take_inner_products(hotloop):
    printed = hotloop("knn towns.csv towns.csv -k 1 --exclude-self --metric neg_inner_product")
    assert printed.splitlines()[1:] == ["Ash,1,Bay,0.0", "Bay,1,Cove,-50.0", "Cove,1,Bay,-50.0"]


def test_packed_tables_hold_bytes(hotloop, capsys):
    assert hotloop("pdist walkers.csv --packed") == "a,b,distance\nDee,Eli,0.1875\n"
    assert main(["pdist", "a.csv", "--packed"]) == 1
    assert "takes bytes, from 0 to 255" in capsys.readouterr().err


def test_an_index_keeps_its_names_and_its_metric(hotloop, capsys):
    hotloop("index towns.csv --metric minkowski -p 1 -o towns.npz")
    Path("swapped.csv").write_text("name,y,x\nDee,0,3\n")
    assert hotloop("knn swapped.csv towns.npz -k 2").splitlines()[1:] == [
        "Dee,1,Ash,3.0",
        "Dee,2,Bay,4.0",
    ]
    Path("cut.npz").write_bytes(Path("towns.npz").read_bytes()[:-30])
    np.savez("other.npz", rows=np.ones((2, 2)))
    for command, words in [
        ("knn walkers.csv towns.npz -k 1 --metric cosine", "made for metric=minkowski"),
        ("knn walkers.csv cut.npz -k 1", "damaged"),
        ("knn walkers.csv other.npz -k 1", "not made by 'hotloop index'"),
        ("index towns.csv -o towns.csv", "must end in .npz"),
        ("index towns.csv --metric nearest -o new.npz", "unknown metric"),
    ]:
        assert main(command.split()) == 1
        assert words in capsys.readouterr().err


@pytest.mark.parametrize("metric", FORMULA_METRICS)
def test_the_metrics_that_are_formulas(hotloop, tables, metric):
    rows = tables[0][:, :2]
    np.save("two.npy", rows)
    printed = numbers(hotloop(f"cdist two.npy --metric {metric}"))
    assert_allclose(printed, hl.cdist(rows, rows, metric), 1e-6)


def test_nan_euclidean_skips_missing_cells(hotloop):
    Path("gaps.csv").write_text("0,0,nan,0\n3,nan,9,4\n")
    assert_allclose(numbers(hotloop("cdist gaps.csv --metric nan_euclidean"))[0, 1], 5 * 2**0.5)


def test_haversine_refuses_degrees(capsys):
    assert main(["pdist", "towns.csv", "--metric", "haversine"]) != 0
    assert "row 2 holds 3" in capsys.readouterr().err
