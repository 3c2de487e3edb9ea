"""From a file's bytes to numbered lines, and from a line to its cells."""

import csv
import itertools
import json
import re

from hotloop._io.tables.numbers import is_number
from hotloop._io.tables.table import Options, TableError

# In order of precedence: the cells between an earlier separator often hold a later one.
SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
SAMPLE_ROWS = 200  # the separator and the layout are judged from these
COMMENT = ("#", "# ")  # the first two characters of a comment line

_ARCHIVES = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x89HDF")  # zip, old Office files and HDF5
_WHITE_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))


class Sheet:
    """The text of a table. `lines[n]` is line n, with the lines that a quoted cell joins to it."""

    def __init__(self, data: bytes, options: Options) -> None:
        text = "\n" + _decode(data, options.encoding)
        if options.skip_last:
            text = text.rstrip("\n" + "".join(SEPARATORS.values()))
            text = text.rsplit("\n", options.skip_last)[0]
        lines = text.split("\n")
        skipped = min(1 + (options.skip_first or 0), len(lines))
        lines[:skipped] = [""] * skipped
        if declared := re.match(r'\n"?sep=([\t;|, ])"?\n', text):  # Excel's way to name it
            lines[1] = ""
        self.separator = options.separator or (declared[1] if declared else _find_separator(lines))
        self.lines = [line.replace("\t", " ") for line in lines] if self.separator == " " else lines
        for n, line in enumerate(self.lines):
            if '"' in line and line.count('"') % 2 and line[:2] not in COMMENT:
                self._join_from(n)
        blank = f'{self.separator}"{_WHITE_SPACE}'
        self.filled = [n for n, line in enumerate(self.lines) if line.strip(blank)]

    def cells(self, number: int) -> list[str]:
        try:
            return split(self.lines[number], self.separator)
        except csv.Error:
            raise TableError(f"line {number} has a stray quote or too long a cell") from None

    def _join_from(self, n: int) -> None:
        rest = itertools.chain(map(self.lines.__getitem__, range(n, len(self.lines))), [""])
        reader = csv.reader(rest, delimiter=self.separator, skipinitialspace=True)
        try:
            next(reader)
            end = n + reader.line_num - 1
        except csv.Error:  # the cell has run past the module's limit
            end = len(self.lines)
        if end == len(self.lines):
            raise TableError(f"a quote in line {n} is never closed, so the file may be truncated")
        self.lines[n : end + 1] = ["\n".join(self.lines[n : end + 1])] + [""] * (end - n)
        if re.search(rf"[{self.separator}]-?[\d.,]*\d\n", self.lines[n]):
            raise TableError(f"a stray quote in line {n} joins it to the next")


def split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _find_separator(lines: list[str]) -> str:
    """The separator that splits the most lines into cells with a number among them."""
    for skipped in (COMMENT, ()):
        starts = (line[:1000] for line in lines if line.strip() and line[:2] not in skipped)
        sample, votes = list(itertools.islice(starts, SAMPLE_ROWS)), {}
        for separator in SEPARATORS.values():
            rows = (list(filter(None, split(line, separator))) for line in sample)
            votes[separator] = sum(len(row) > 1 and any(map(is_number, row)) for row in rows)
        if (alone := sum(map(is_number, sample))) > votes[" "] and 2 * votes[" "] <= len(sample):
            votes[" "] = 0  # a single column, under a title with a number in it
        if (most := max(votes.values())) or alone:
            break
    return next((separator for separator, count in votes.items() if 2 * count > most), ",")


def _decode(data: bytes, encoding: str | None) -> str:
    if data.startswith(_ARCHIVES):
        raise TableError("it is a workbook or an archive, but a table must be CSV or .npy")
    encoding = encoding or json.detect_encoding(data)  # UTF-8, UTF-16 or UTF-32
    try:
        text = data.decode(encoding)
        text.encode()  # some decoders let half of a surrogate pair through
    except UnicodeError as error:
        line = 1 + data.count(b"\n", 0, getattr(error, "start", 0))
        remedy = "name its encoding, such as --encoding cp1252 for a Western European Windows file"
        raise TableError(f"line {line} is truncated, or is not {encoding} text", remedy) from None
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = 1 + text.count("\n", 0, text.index("\0"))
        raise TableError(f"line {line} holds a zero byte, so the file is damaged or is not text")
    return text
