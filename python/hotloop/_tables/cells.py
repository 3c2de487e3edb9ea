"""From a file's bytes to rows of cells, each row with the number of its line."""

import csv
import dataclasses
import io
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop._tables.numbers import is_number
from hotloop._tables.table import Options, TableError

# In order of precedence: cells parted by an earlier one often hold a later one.
SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}

HEAD_ROWS = 200  # the separator and the layout are judged from these
_BLOCK_CELLS = 500_000  # a cell is a Python string until its block is converted
_ARCHIVES = (b"PK\3\4", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")  # zip, gzip and old Office files
_COMMENT = re.compile(r"\n#(?: (.*)|(?=\n))")


@dataclasses.dataclass(frozen=True)
class Block:
    """Rows that are not blank. Short ones are filled out with empty cells."""

    lines: NDArray[Any]
    cells: NDArray[Any]


class _LineByLine(io.TextIOBase):
    """pandas 2 overruns its buffer, and gives up, if one read brings many short or blank rows."""

    def __init__(self, data: bytes) -> None:
        self._lines = io.BytesIO(data)

    def read(self, size: int | None = -1, /) -> str:
        return self._lines.readline().decode()


class Sheet:
    """The text of a table. Comments and skipped lines are blanked, so lines keep their numbers."""

    def __init__(self, data: bytes, options: Options) -> None:
        text = _trim(_decode(data, options.encoding), options)
        declared = re.match(r'"?sep=([\t;|, ])"?\n', text)  # Excel's way to name the separator
        text = "\n" + text[declared.end() - 1 if declared else 0 :]
        opening = re.match(r"(?:\n(?:#(?: .*)?)?(?=\n))*", text)
        comments = _COMMENT.findall(opening[0] if opening else "")
        self._data = _COMMENT.sub("\n", text)[1:].encode()
        self.line_count = self._data.count(b"\n")
        self.separator = options.separator or (declared[1] if declared else self._find_separator())
        # The last comment above the table is where numpy.savetxt puts a header.
        self.comment = _split(comments[-1], self.separator) if comments else []

    def line(self, number: int) -> str:
        return next(itertools.islice(io.BytesIO(self._data), number - 1, None)).decode().strip("\n")

    def _find_separator(self) -> str:
        filled = (line for line in io.BytesIO(self._data) if line.strip())
        starts = [
            line[:2000].decode(errors="ignore") for line in itertools.islice(filled, HEAD_ROWS)
        ]
        votes = {}
        for separator in SEPARATORS.values():
            rows = ([cell for cell in _split(line, separator) if cell] for line in starts)
            votes[separator] = sum(len(row) > 1 and any(map(is_number, row)) for row in rows)
        if 2 * votes[" "] <= len(starts) and sum(is_number(line) for line in starts) > votes[" "]:
            votes[" "] = 0  # a single column, under a title with a number in it
        most = max(votes.values())
        return next((separator for separator, count in votes.items() if 2 * count > most), ",")

    def _most_cells(self) -> int:
        """In any row, which goes on past the end of its line inside a quoted cell."""
        data, mark = self._data, re.escape(self.separator.encode())
        if b'"' in data:
            start = rb"(?<![^ \t\n])" if self.separator == " " else rb"(?<![^%b\n]) *" % mark
            data = re.sub(start + rb'(?:"[^"]*")+', b"x", data)
        if self.separator == " ":  # pandas parts cells at no other white space
            lines = io.BytesIO(data.translate(bytes.maketrans(b"\v\f", b"xx")))
            return 1 + max(len(line.split()) for line in lines)
        return 1 + max(line.count(self.separator.encode()) for line in io.BytesIO(data))

    def blocks(self) -> Iterator[Block]:
        import pandas as pd

        # Wider than any row, so that pandas neither drops cells nor makes an index of them.
        width = 1 + self._most_cells()
        line = 1
        try:
            for frame in pd.read_csv(
                _LineByLine(self._data),
                sep=r"\s+" if self.separator == " " else self.separator,
                header=None,
                names=range(width),
                index_col=False,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=max(HEAD_ROWS, _BLOCK_CELLS // width),
            ):
                cells = np.ascontiguousarray(frame.to_numpy())
                rows = ["".join(row) for row in cells.tolist()]
                heights = np.array([1 + row.count("\n") for row in rows])
                is_filled = np.array([bool(row.strip()) for row in rows])
                starts = line + np.cumsum(heights) - heights
                line += int(heights.sum())
                for i in np.flatnonzero(heights > 1):
                    if re.search(rf"[{self.separator}]-?[\d.,]*\d\n", rows[i]):
                        raise TableError(f"a stray quote in line {starts[i]} joins it to the next")
                if is_filled.any():
                    yield Block(starts[is_filled], cells[is_filled])
        except pd.errors.ParserError as error:
            if "EOF inside string" not in str(error):
                raise TableError(" ".join(str(error).split())) from None
            line = 1 + self._data.count(b"\n", 0, self._data.rfind(b'"'))
            raise TableError(
                f"a quote on or before line {line} is never closed, so the file may be truncated"
            ) from None


def _decode(data: bytes, encoding: str | None) -> str:
    if data.startswith(_ARCHIVES):
        raise TableError("it is a workbook or an archive, but a table must be CSV or .npy")
    try:
        text = data.decode(encoding or json.detect_encoding(data))  # UTF-8, UTF-16 or UTF-32
        text.encode()  # some decoders let half of a surrogate pair through
    except UnicodeError as error:
        place = "it"
        if isinstance(error, UnicodeDecodeError):
            codec = error.encoding if error.encoding.startswith("utf") else "latin-1"
            before = error.object[: error.start].decode(codec, "replace")
            place = f"line {len((before + '.').encode(errors='replace').splitlines())}"
            if error.reason in ("truncated data", "unexpected end of data"):
                raise TableError(f"the file is truncated in {place}") from None
            encoding = encoding or error.encoding.upper()
        raise TableError(
            f"{place} is not {encoding} text",
            "name its encoding, such as --encoding cp1252 for a Western European Windows file",
        ) from None
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = 1 + text.count("\n", 0, text.index("\0"))
        raise TableError(f"line {line} holds a zero byte, so the file is damaged or is not text")
    return text


def _trim(text: str, options: Options) -> str:
    if options.skip_last:
        text = text.rstrip("\n" + "".join(SEPARATORS.values()))
        text = ("\n" + text).rsplit("\n", options.skip_last)[0][1:]
    if options.skip_first:
        *skipped, rest = (text + "\n").split("\n", options.skip_first)
        text = "\n" * len(skipped) + rest
    return text + "\n"


def _split(line: str, separator: str) -> list[str]:
    """One line's cells, for judging the file before pandas reads it."""
    line = line.replace("\t", " ") if separator == " " else line
    try:
        cells = next(csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell too long to be a name or a number
        return []
    return [cell.strip() for cell in cells]
