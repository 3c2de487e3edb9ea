"""Whatever a table or a --kernel holds, it is read, or refused in one line that says why.

HOTLOOP_EXAMPLES sets the number of examples for each test.
"""

import codecs
import csv
import io
import os
import struct

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from hotloop._cli import kernels
from hotloop._io.tables import Options, read_table
from hotloop._io.tables.names import to_cell
from hotloop._io.tables.sheet import SEPARATORS
from hotloop._io.tables.table import TableError
from hotloop._runtime import memory

pytestmark = pytest.mark.filterwarnings("error")  # a user would see it above the message
many = settings(max_examples=int(os.environ.get("HOTLOOP_EXAMPLES", "100")))

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
ODD_ENCODINGS = ["cp1252", "shift_jis", "utf-7", "idna", "punycode", "raw_unicode_escape", "cp037"]
WORDS = [
    *["0", "1", "2", "3", "007", "-4", "2020", "2021", "1.5", "1,5", "1.234", "1,234", "1.234,5"],
    *["1,234.5", "1e5", "1e999", ".5", "5.", "1_0", "nan", "-inf", "TRUE", "NA", "#DIV/0!", "x"],
    *["y", "id", "name", "Total", "year", "5%", "2020-01-02", "sep=;", "#", "'", '"', '""'],
    *["", "", " ", "a b", "# a", "1 234", "Unnamed: 0", '"1"', '"a\nb"', '"\n"', '" "', "\t"],
    *["\u22121", "\u0131nf", "\u0130nf", "fal\u017fe", "+2AA-", "\\ud800"],
    *"\u0663\xb2\ufeff\xa0\x0b\x0c\x1c\x85\u2028\x1a",
]


@pytest.fixture(scope="module", autouse=True)
def _in_an_empty_folder_with_little_memory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("readers"))
        patch.setattr(memory, "_available", lambda: 2**24)
        yield


def saved(content, name):
    with open(name, "wb") as file:
        file.write(content)
    return name


def maybe(strategy):
    return st.one_of(st.none(), st.none(), strategy)


flags = st.builds(
    Options,
    header=maybe(st.booleans()),
    row_names=maybe(st.booleans()),
    separator=maybe(st.sampled_from(list(SEPARATORS.values()))),
    decimal=maybe(st.sampled_from(".,")),
    encoding=maybe(maybe(st.sampled_from(ENCODINGS + ODD_ENCODINGS))),
    skip_first=maybe(st.sampled_from([0, 1, 2, 10**17])),
    skip_last=maybe(st.sampled_from([0, 1, 2, 10**17])),
    transpose=st.booleans(),
    keep=st.lists(st.sampled_from(["1", "id"]), max_size=1).map(tuple),
    ignore=st.lists(st.sampled_from(["1", "2", "x", "id", ""]), max_size=2).map(tuple),
)
any_options = st.sampled_from([None, Options()]) | flags


@st.composite
def damaged(draw, contents):
    content = bytearray(draw(contents))
    for _ in range(draw(st.sampled_from([0, 0, 1, 3]))):
        start = draw(st.integers(0, len(content)))
        removed = draw(st.sampled_from([0, 1, 1, 4, len(content)]))
        added = st.binary(max_size=2) | st.sampled_from([b'"', b"\n", b",", b" ", b"(", b"9"])
        content[start : start + removed] = draw(added)
    return bytes(content)


@st.composite
def near_tables(draw):
    width, separator = draw(st.integers(1, 5)), draw(st.sampled_from([*",,;\t| ", ", ", "  "]))
    number, word = st.integers(0, 9).map(str) | st.floats().map(repr), st.sampled_from(WORDS)
    row = st.one_of(
        st.lists(number, min_size=width, max_size=width),
        st.tuples(word, *[number] * (width - 1)),
        st.lists(word, min_size=width, max_size=width),
        st.lists(number | word | st.text(max_size=3), max_size=width + 2),
    )
    lines = [separator.join(it) for it in draw(st.lists(row, min_size=1, max_size=7))]
    lines += lines[-1:] * draw(st.sampled_from([0, 0, 0, 3, 210]))
    lines = [""] * draw(st.sampled_from([0, 0, 0, 1, 210])) + lines
    text = draw(st.sampled_from(["\n", "\n", "\r\n", "\r"])).join(
        lines + [""] * draw(st.booleans())
    )
    return text.encode(draw(st.sampled_from(["utf-8"] * 8 + [*ENCODINGS, "cp1252"])), "replace")


def npy_of(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


real_dtypes = st.sampled_from(["?", "u1", ">i2", "<u8", "<f2", ">f4", "<f8", "g"])
real_arrays = arrays.arrays(real_dtypes, arrays.array_shapes(max_dims=2, max_side=4))


@st.composite
def forged_npy(draw):
    """A header that Python can parse, or nearly, with anything for its values."""
    literals = st.recursive(
        st.sampled_from([None, True, -1, 0, 1, 2, 10**30, 1.5, "", "<f8", "a", b"f4"]),
        lambda inner: st.lists(inner, max_size=3) | st.lists(inner, max_size=3).map(tuple),
        max_leaves=4,
    ).map(repr)
    types = ["<f8", ">i2", "g", "O", "c8", "U1", "M8[s]", "V0", "2f4", "f4,f4", "a1", "(2,", "T"]
    extremes = ["(2L, 2L)", "(" * 300, "-" * 4000 + "1", "1+" * 3000 + "1", "'\\d'", "{[]: 1}"]
    odd = literals | st.sampled_from([*extremes, "(True, 2)", f"(2, 0x{'f' * 4000})"])
    fields = {
        "descr": draw(st.sampled_from(types).map(repr) | odd),
        "fortran_order": draw(st.sampled_from(["True", "False", "False", "0"])),
        "shape": draw(st.sampled_from(["(2, 2)", "(3,)", "()", "(2, 0)", "(1, 1, 1)"]) | odd),
    }
    header = ("{" + "".join(f"'{key}': {value}, " for key, value in fields.items()) + "}").encode()
    version = draw(st.sampled_from([1, 1, 2, 3, 4]))
    length = draw(st.sampled_from([len(header)] * 5 + [0, 2**16 - 1, 2**32 - 1]))
    size = struct.pack("<H", length % 2**16) if version == 1 else struct.pack("<I", length)
    body = draw(st.binary(min_size=64, max_size=64))
    return b"\x93NUMPY" + bytes([version, 0]) + size + header + body


npy_files = damaged(real_arrays.map(npy_of) | forged_npy())


def assert_deliberate(error, subjects):
    """Python's and NumPy's own ValueErrors name nothing that the user gave."""
    message = str(error)
    assert message.startswith(subjects), message
    assert message.isprintable(), message
    assert len(message) < 600, message
    assert message.startswith("--kernel") or isinstance(error.__context__, TableError), message


def assert_read_or_refused(content, name, options):
    try:
        table = read_table(saved(content, name), options)
    except ValueError as error:
        return assert_deliberate(error, f"{name}: ")
    rows, columns = table.values.shape
    assert min(rows, columns) > 0
    assert table.values.dtype.kind in "biuf"
    assert table.row_names is None or len(table.row_names) == rows
    assert table.column_names is None or len(table.column_names) == columns


@many
@given(
    st.sampled_from([b"", b"", codecs.BOM_UTF8, codecs.BOM_UTF16, b"\x93NUMPY\1\0", b"1,2\n"]),
    st.binary(max_size=60) | st.text('012.,; \t|\n\r"#-ex', max_size=40).map(str.encode),
    any_options,
)
def test_arbitrary_bytes_are_read_or_refused(start, rest, options):
    assert_read_or_refused(start + rest, "t.csv", options)


@many
@given(damaged(near_tables()), any_options)
def test_text_that_is_nearly_a_table_is_read_or_refused(content, options):
    assert_read_or_refused(content, "t.csv", options)


@many
@given(npy_files)
def test_a_damaged_npy_file_is_read_or_refused(content):
    assert_read_or_refused(content, "t.npy", Options())


@many
@given(real_arrays, st.sampled_from("CF"))
def test_any_real_array_comes_back_from_npy(array, order):
    values = read_table(saved(npy_of(np.asarray(array, order=order)), "t.npy")).values
    with np.errstate(all="ignore"):
        assert_array_equal(values, np.atleast_2d(array).astype(values.dtype))
    assert values.dtype == array.dtype or array.dtype == np.longdouble


matrices = arrays.arrays(np.float64, arrays.array_shapes(min_dims=2, max_dims=2, max_side=5))
printable = st.characters(categories=["L", "M", "N", "P", "S"]) | st.sampled_from(" ,;\"'#=1")
names = (st.text(printable, min_size=1, max_size=6) | st.sampled_from(WORDS[:30])).filter(
    lambda it: it == it.strip()
)


@many
@given(st.data(), matrices, st.sampled_from(",;\t|"), st.sampled_from(".,"))
def test_any_numbers_come_back_from_any_dialect(data, values, separator, mark):
    file = io.StringIO()
    quoting = data.draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    line_end = data.draw(st.sampled_from(["\n", "\r\n", "\r"]))
    writer = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator=line_end)
    writer.writerows([repr(it).replace(".", mark) for it in row] for row in values.tolist())
    content = file.getvalue().encode(data.draw(st.sampled_from(ENCODINGS)))
    options = Options(header=False, row_names=False, separator=separator, decimal=mark)
    assert_array_equal(read_table(saved(content, "t.csv"), options).values, values, strict=True)


@many
@given(st.data(), matrices)
def test_any_names_come_back_as_hotloop_writes_them(data, values):
    rows, columns = (data.draw(st.lists(names, min_size=n, max_size=n)) for n in values.shape)
    columns = [f"{name}.2" for name in columns]  # one called "id" or the like would hold labels
    lines = [["", *map(to_cell, columns)]]
    lines += [
        [to_cell(name), *map(repr, row)] for name, row in zip(rows, values.tolist(), strict=True)
    ]
    content = "".join(",".join(line) + "\n" for line in lines).encode()
    table = read_table(saved(content, "t.csv"), Options(header=True, skip_last=0))
    assert (table.row_names, table.column_names) == (rows, columns)
    assert_array_equal(table.values, values, strict=True)


@pytest.mark.parametrize("separator", ",;\t| ")
def test_a_line_break_in_a_quoted_cell_loses_no_cell_after_it(separator):
    content = separator.join(["1", "2", "3", '"a\nb"', "4", "5", "6", "7"]).encode()
    options = Options(header=False, separator=separator, ignore=("4",))
    assert read_table(saved(content, "t.csv"), options).values.tolist() == [[1, 2, 3, 4, 5, 6, 7]]


def npy_with(header):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + bytes(64)


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("1,2\n3,fal\u017fe\n".encode(), None),
        ("1,2\n3,\u0131nf\n".encode(), None),
        (b"1 2 \f \f \f \f 3\n", None),
        (b"1,2\n", "punycode"),
        (b"1,+2AA-\n", "utf-7"),
        (b"1,\\u12\n", "raw_unicode_escape"),
        (npy_with("{'descr': (), 'fortran_order': False, 'shape': (2,)}"), None),
        (npy_with("{'descr': '<f8', 'fortran_order': False, 'shape': (True, 2)}"), None),
        (npy_with(f"{{'descr': '<f8', 'fortran_order': False, 'shape': (0x{'f' * 4000},)}}"), None),
        (npy_with("-" * 9000 + "1"), None),
    ],
    ids=range(10),
)
def test_what_upsets_a_decoder_or_a_parser_is_refused_by_name(content, encoding):
    with pytest.raises(ValueError, match=r"^t\.csv: ") as caught:
        read_table(saved(content, "t.csv"), Options(encoding=encoding))
    assert_deliberate(caught.value, "t.csv: ")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("box:" + "9" * 200, "side from 1 to"),
        ("box:" + "9" * 5000, "side from 1 to"),
        ("gaussian:1e18", "GiB of memory"),
        ("1e308,1e308", "so must their sum"),
        ("x" * 5000, "is none of these"),
    ],
    ids=range(5),
)
def test_a_kernel_of_absurd_size_is_refused_by_name(text, message):
    with pytest.raises((ValueError, MemoryError), match=f"^--kernel .{{1,250}}{message}"):
        kernels.parse(text, True)


def assert_parsed_or_refused(text, normalize):
    try:
        kernel = kernels.parse(text, normalize)
    except OSError as error:
        assert error.filename == text  # noqa: PT017
    except MemoryError as error:
        assert str(error).startswith("--kernel")  # noqa: PT017
    except ValueError as error:
        assert_deliberate(error, ("--kernel", f"{text}: "))
    else:
        assert kernel.blur_gain is None or 0 < kernel.blur_gain < np.inf
        assert kernel.apply(np.ones((2, 3), np.float32), device="cpu").shape == (2, 3)


pieces = st.sampled_from(
    [
        *"01-+.eE/,,;;[]:_~",
        *["25", "1e308", "-1e308", "1e-320", "nan", "inf", ".csv"],
        *["box:", "gaussian:", "sobel-x", " ", "\n", "\t", "9" * 200, "9" * 5000],
        *"\u2212\u0663\xb2\xa0\x1c",
    ]
)


@many
@given(
    st.sampled_from(["", "", "box:", "gaussian:", "1e308,"]),
    st.lists(pieces, max_size=2) | st.lists(pieces | st.text(max_size=2), max_size=8),
    st.booleans(),
)
def test_any_kernel_argument_is_parsed_or_refused(start, rest, normalize):
    text = start + "".join(rest)
    # No argument holds a zero byte, and these paths would lead out of the folder.
    assume("\0" not in text and not text.startswith(("/", "..")))
    assert_parsed_or_refused(text, normalize)


@many
@given(damaged(near_tables()) | npy_files, st.booleans())
def test_any_kernel_file_is_parsed_or_refused(content, normalize):
    assert_parsed_or_refused(saved(content, "k.csv"), normalize)


@many
@given(
    arrays.arrays(np.float64, (2, 3), elements=st.floats(-1e300, 1e300)),
    st.sampled_from([(",", ";"), (" ", "\n"), (", ", "], [")]),
)
def test_any_finite_matrix_comes_back_from_its_text(weights, separators):
    text = separators[1].join(separators[0].join(map(repr, row)) for row in weights.tolist())
    assert_array_equal(kernels.parse(text, False).apply.keywords["weights"], weights)
