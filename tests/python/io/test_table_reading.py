"""Each file gives the clean file's table, or one line that says where and why not."""

import gzip
import io
import os
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hotloop._io.tables import Options, blocks, read_table, text
from hotloop._runtime import memory

VALUES = [[5.125, -3.5, 1400.25], [4.0, 0.25, 12.0], [7.5, 3.0, 1.5]]
ROWS, COLUMNS = ["Zoë", "b c", "d"], ["x", "y", "z"]
BARE = "5.125,-3.5,1400.25\n4,0.25,12\n7.5,3,1.5\n"
HEADED = "x,y,z\n" + BARE
NAMED = "Zoë,5.125,-3.5,1400.25\nb c,4,0.25,12\nd,7.5,3,1.5\n"
FULL = "name,x,y,z\n" + NAMED
SPACED_QUOTES = 'x, y, z, name\n5.125, -3.5, 1400.25, "Zoë"\n4, .25, 12, "b c"\n7.5, 3, 1.5, "d"'
GERMAN = FULL.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, Options(**options))

    return read


def parts(table):
    return table.values.tolist(), table.row_names, table.column_names


def npy(array, **options):
    file = io.BytesIO()
    np.save(file, array, **options)
    return file.getvalue()


SAME_AS_FULL = {
    "clean": FULL,
    "bom": FULL.encode("utf-8-sig"),
    "utf-16": FULL.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + FULL).encode("utf-16-be"),
    "gzip": gzip.compress(FULL.encode(), mtime=0),
    "crlf": FULL.replace("\n", "\r\n"),
    "cr": FULL.replace("\n", "\r"),
    "blank-rows": "\n" + FULL.replace("\n", "\n\n,,,\n  \n"),
    "no-last-line-end": FULL.strip(),
    "title": "Trial 7\n" + FULL,
    "padded-title": "Trial 7,,,\n,,,\n" + FULL,
    "title-with-commas": "One, two, three, four, five\n" + FULL,
    "export-details": "Rows,3\nSaved,2024-01-02\n\n" + FULL,
    "comments": "# a, b\n" + FULL + "# end\n",
    "decimal-commas": GERMAN,
    "sep-line": "sep=;\n" + GERMAN,
    "thousands-points": GERMAN.replace("1400", "1.400"),
    "thousands-spaces": GERMAN.replace("1400", "1\xa0400"),
    "thousands-commas": FULL.replace("1400.25", '"1,400.25"'),
    "quoted-decimal-commas": "".join(f'"{r}"\n' for r in GERMAN.replace(";", '","').splitlines()),
    "quotes-after-spaces": SPACED_QUOTES,
    "bars": FULL.replace(",", "|"),
    "spaces-after-commas": FULL.replace(",", ", "),
    "trailing-commas": FULL.replace("\n", ",\n"),
    "empty-first-column": "".join(f",{line}\n" for line in FULL.splitlines()),
    "typographic-minus": FULL.replace("-", "\u2212"),
    "empty-corner": FULL.removeprefix("name"),
    "r-short-header": FULL.removeprefix("name,"),
    "r-write-table": '"x" "y" "z"\n"Zoë" 5.125 -3.5 1400.25\n"b c" 4 0.25 12\n"d" 7.5 3 1.5\n',
    "names-last": pd.DataFrame(VALUES, columns=COLUMNS).assign(kind=ROWS).to_csv(index=False),
    "index-and-names": pd.read_csv(io.StringIO(FULL)).to_csv(),
}


@pytest.mark.parametrize("content", SAME_AS_FULL.values(), ids=SAME_AS_FULL)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    assert parts(read(content)) == (VALUES, ROWS, COLUMNS)


@pytest.mark.parametrize(
    ("content", "rows", "columns"),
    [
        (BARE, None, None),
        ("Trial\n" + BARE, None, None),
        ("Our trial of May\n\n" + BARE.replace(",", "  "), None, None),
        (HEADED, None, COLUMNS),
        ("# x y z\n" + BARE.replace(",", " "), None, COLUMNS),
        (NAMED, ROWS, None),
        ("Trial\n" + NAMED, ROWS, None),
        (pd.DataFrame(VALUES).to_csv(), ["0", "1", "2"], ["0", "1", "2"]),
        (pd.DataFrame(VALUES, [9, 4, 6], COLUMNS).to_csv(), ["9", "4", "6"], COLUMNS),
        (pd.DataFrame(VALUES, ROWS, [2020, 2010, 5]).to_csv(), ROWS, ["2020", "2010", "5"]),
        (
            pd.DataFrame(VALUES, ["007", "12", "1e5"], COLUMNS).to_csv(index_label="Patient ID"),
            ["007", "12", "1e5"],
            COLUMNS,
        ),
        ('"x","y","z"\n"1",5.125,-3.5,1400.25\n"2",4,.25,12\n"3",7.5,3,1.5', list("123"), COLUMNS),
    ],
)
def test_the_header_and_the_row_names_are_each_optional(read, content, rows, columns):
    assert parts(read(content)) == (VALUES, rows, columns)


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("7", [[7]]),
        ("1\n2\n3\n4\n5\n", [[1], [2], [3], [4], [5]]),
        ("1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
        ("0,1,2\n3,4,5\n", [[0, 1, 2], [3, 4, 5]]),
        ("0,0\n1,1\n2,2\n3,3\n4,4\n", [[i, i] for i in range(5)]),
        ("1.234,2.345\n", [[1.234, 2.345]]),
        ("1,234;0,5\n", [[1.234, 0.5]]),
        ('"1,234","2,345.5"\n', [[1234, 2345.5]]),
        ("a,b\nTrue,FALSE\n", [[1, 0]]),
        ("x,acid,refractive index\n1.5,2,1.3\n", [[1.5, 2, 1.3]]),
        ("nan,-inf\n", [[np.nan, -np.inf]]),
    ],
)
def test_plain_numbers_raise_no_question(read, content, values):
    assert_array_equal(read(content).values, np.array(values, float), strict=True)


@pytest.mark.parametrize(
    ("content", "message", "option", "values"),
    [
        ("0,1\n.5,2\n", "line 1 .* --header yes", {"header": True}, [[0.5, 2]]),
        ("0,1\n.5,2\n", "--header no", {"header": False}, [[0, 1], [0.5, 2]]),
        ("2019,2021\n5,2\n", "--header yes", {"header": True}, [[5, 2]]),
        ("gene,3,1\nabc,5,2\n", "--header yes", {"header": True}, [[5, 2]]),
        ("x,10\n5,2\n", "line 1, column 1: .* --header yes", {"header": True}, [[5, 2]]),
        ("0,.5\n1,9\n2,4\n", "column 1 .* --row-names", {"row_names": True}, [[0.5], [9], [4]]),
        ("subject,x\n17,5\n4,2\n", "--row-names no", {"row_names": False}, [[17, 5], [4, 2]]),
        ("ID,OD\n1.5,2\n", "column 1 .* --keep", {"keep": ("id",)}, [[1.5, 2]]),
        ("007,5\n012,2\n", "--row-names yes", {"row_names": True}, [[5], [2]]),
        ("x y\n7 5 2\n", "2 names, .* --row-names yes", {"row_names": True}, [[5, 2]]),
        ("x\n1,5\n2,25\n", "--separator semicolon", {"separator": ";"}, [[1.5], [2.25]]),
        ("5;1.234\n", "line 1, column 2: .* --decimal", {"decimal": ","}, [[5, 1234]]),
        ("5\t1,234\n", "'1,234' may mark decimals or thousands", {"decimal": ","}, [[5, 1.234]]),
        ("0,5;1.234\n", "column 2: .* --decimal", {"decimal": ","}, [[0.5, 1234]]),
        ('0.5,"1,234"\n', "column 2: .* --decimal", {"decimal": "."}, [[0.5, 1234]]),
        ("x\né,1\n".encode("cp1252"), "line 2 .* --encoding", {"encoding": "cp1252"}, [[1]]),
        ("a,1\nb,4\nTotal,5\n", "line 3 .* --skip-last 1", {"skip_last": 1}, [[1], [4]]),
        ("a,1\nb,4\nTotal,5\n", "--skip-last 0", {"skip_last": 0}, [[1], [4], [5]]),
        ("x,y\n5,2\nSource: us\n\n", "line 3, .* --skip-last 1", {"skip_last": 1}, [[5, 2]]),
        ("Rows,1\nx,y\n5,2\n", "line 2, column 2", {"skip_first": 1}, [[5, 2]]),
        ("x,y\n5,2 cm\n", "--ignore 2", {"ignore": ("Y",)}, [[5]]),
    ],
)
def test_an_ambiguity_names_the_flag_that_settles_it(read, content, message, option, values):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **option).values.tolist() == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BARE.replace("-3.5", "-3.S"), "line 1, column 2: '-3.S' is not a number"),
        (BARE.replace("5.125", "S.125"), "line 1, column 1: 'S.125' is not a number"),
        (BARE.replace("5.125", ""), "line 1, column 1: the value is missing"),
        (BARE.replace(",1400.25", ""), "line 1, column 3: the value is missing"),
        (NAMED.replace("-3.5", "x"), "line 1, column 3: 'x' is not a number"),
        ("a,1.o\nb,2\nc,3\n", "line 1, column 2: '1.o' is not a number"),
        ("1.o\n2\n3\n", "line 1, column 1: '1.o' is not a number"),
        ("NA,NA,NA\n" + BARE, r"line 1, column 1: the value is missing \('NA'\)"),
        ("a,,,\n" + NAMED, "line 1, column 2: the value is missing"),
        ("T\n\n" + FULL.replace("0.25,12", ",12"), r"line 5, column 3 \('y'\): .* missing"),
        ('n,x\n"two\nlines",1\nb,?\n', "line 4, column 2"),
        (FULL[:-5], r"line 4, column 4 \('z'\): the value is missing"),
        (HEADED + "1,2,3,4\n", "line 5, column 4: '4' lies outside the table"),
        ("x,y,z\n1,2\n3,4\n", r"line 2, column 3 \('z'\): the value is missing"),
        ("x,y\n1,5,2,5\n", "line 1 has 2 names, but line 2 has 4 cells"),
        ("x;y;\n7;5;2\n", "line 1 has 2 names, but line 2 has 3 cells"),
        ("name,x\na,1,5\n", "line 1 has 2 names, but line 2 has 3 cells"),
        ("x,y,z\ncm,cm,g\n" + BARE, "line 2, column 1 .* 'cm' is not a number"),
        ("x,y\n5%,1\n7%,2\n", "'5%' is not a number"),
        ("x,y\n1,yes\n2,no\n", "'yes' is not a number"),
        ("x,y\n1,2\n3,1_0\n", "'1_0' is not a number"),
        ("0,5;2.5\n", "'2.5' does not fit the file's decimal comma"),
        (FULL + '"e,1', "quote in line 5 is never closed"),
        ('n,x\n"a,1\n"b",2\n', "stray quote in line 2"),
        (FULL.encode("utf-16")[:-1], "line 4 is truncated"),
        (BARE + "\0\0", "line 4 holds a zero byte"),
        (gzip.compress(FULL.encode(), mtime=0)[:-9], "gzip data is truncated"),
        (b"PK\3\4\xff", "workbook"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
        (npy(np.ones((9, 9)))[:-1], "truncated"),
        (npy(np.ones((9, 9)))[:30], "truncated"),
        (npy(np.ones((9, 9))).replace(b"(9, 9), }" + b" " * 12, b"(9999999, 9999999), }"), "trunc"),
        (npy(np.ones((2, 2, 2))), r"shape is \(2, 2, 2\)"),
        (npy(np.ones((0, 2))), r"shape is \(0, 2\)"),
        (npy(np.ones(2, complex)), "complex128"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_in_one_line_that_says_where(read, content, message):
    with pytest.raises(ValueError, match=r"t\.csv: .*" + message) as refusal:
        read(content)
    assert "\n" not in str(refusal.value)


def test_npy_is_never_unpickled(read, tmp_path):
    class Folder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    with pytest.raises(ValueError, match="pickled"):
        read(npy(np.array([Folder()]), allow_pickle=True), "t.npy")
    with pytest.raises(ValueError, match=r"not a \.npy file"):
        read(pickle.dumps(Folder()), "t.npy")
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("dtype", ["f2", "<f4", ">f8", "u1", "i8", "?"])
def test_npy_keeps_its_values_and_a_vector_is_one_row(read, dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype, order="F")
    assert_array_equal(read(npy(array)).values, array, strict=True)
    assert read(npy(array[0])).values.shape == (1, 3)


@pytest.mark.parametrize("style", ["%.18e", "%.17g"])
def test_savetxt_reads_back_exactly(read, rng, style):
    values = rng.normal(size=(300, 5)) * 10.0 ** rng.integers(-320, 300, (300, 5))
    file = io.BytesIO()
    np.savetxt(file, values, style, header="saved today", footer="the end")
    assert_array_equal(read(file.getvalue()).values, values)


def test_lines_and_the_decimal_mark_carry_across_blocks(read, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CELLS", 1)
    start = "name;x\n" + "".join(f"r{i};{i}\n\n" for i in range(500))
    table = read(start + "last;0,5\n")
    assert table.values[:, 0].tolist() == [*range(500), 0.5]
    assert table.row_names[-2:] == ["r499", "last"]
    with pytest.raises(ValueError, match=r"line 1002, column 2 .* --decimal"):
        read(start + "last;1.234\n")


@pytest.mark.parametrize("separator", [",", " "])
def test_blank_rows_may_fall_anywhere_in_a_table_of_any_width(read, rng, separator):
    for width in (2, 3, 9, 40, 300):
        values = rng.integers(0, 10, (60, width))
        lines = (separator.join(map(str, row)) + "\n" * rng.integers(1, 30) for row in values)
        assert_array_equal(read("".join(lines), header=False, row_names=False).values, values)


@pytest.mark.parametrize("content", [FULL, GERMAN, "n\tx\ta\nv1.0\t3\t4\n", BARE.replace(",", " ")])
def test_plain_numbers_are_not_read_cell_by_cell(read, monkeypatch, content):
    expected = parts(read(content))
    monkeypatch.delattr(blocks.BlockReader, "_read_cells")
    assert parts(read(content)) == expected


def test_names_keep_their_points_and_commas_under_any_decimal_mark(read):
    for number, value in (("1,5", 1.5), ("1.5", 1.5), ("15", 15)):
        assert parts(read(f"n;x\na.b, c;{number}\n")) == ([[value]], ["a.b, c"], ["x"])


def test_a_grid_may_count_down_its_first_column_and_its_errors_name_no_flag(tmp_path):
    path = tmp_path / "kernel.csv"
    path.write_text("1,.5\n2,0\n3,.5\n")
    assert read_table(path).values.tolist() == [[1, 0.5], [2, 0], [3, 0.5]]
    path.write_text("0,-1,0\n-1,S,-1\n")
    with pytest.raises(ValueError, match=r"line 2, column 2: 'S' is not a number$"):
        read_table(path)


@pytest.mark.parametrize("content", [FULL, npy(np.ones(50))], ids=["text", "npy"])
def test_a_file_too_large_for_memory_is_refused(read, monkeypatch, content):
    monkeypatch.setattr(memory, "_available", lambda: 100)
    with pytest.raises(MemoryError, match=r"t\.csv needs"):
        read(content)


@pytest.mark.parametrize("value", [2**53 + 1, -(2**60) - 1, 2**63 - 1, 2**64 - 1])
@pytest.mark.parametrize("form", ["{},2.0", '"{:,}",2', " {:+} ;2"])
def test_whole_numbers_that_float64_would_round_stay_exact(read, value, form):
    rest = "x;y\n7;1e3\n" if ";" in form else "x,y\n7,1e3\n"
    assert read(rest + form.format(value)).values.tolist() == [[7, 1000], [value, 2]]


@pytest.mark.parametrize("cell", ["1e20", f"{2**60 + 1}.0", f"{2**60 + 1}e0", str(2**70), "inf"])
def test_other_large_numbers_are_floats(read, cell):
    assert read(f"x,y\n0.5,1\n{cell},2").values.tolist() == [[0.5, 1], [float(cell), 2]]


@pytest.mark.parametrize("other", ["0.5", "nan", "inf", "1e20", "-1"])
def test_a_whole_number_that_no_dtype_keeps_is_named(read, other):
    with pytest.raises(ValueError, match=rf"line 3, column 2 \('y'\): '{2**63 + 1}' would be"):
        read(f"x,y\n{other},1\n3,{2**63 + 1}")


def test_a_whole_number_that_is_left_out_does_no_harm(read):
    table = read(f"name,a,b\nwhen,{2**60 + 1},1\nx,0.5,2", transpose=True, ignore=("when",))
    assert table.values.tolist() == [[0.5], [2]]
