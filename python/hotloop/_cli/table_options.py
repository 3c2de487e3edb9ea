"""The flags that say how to read a table. Most take one value, or one for each file."""

import argparse
import codecs
from collections.abc import Callable, Mapping

from hotloop._io.tables import Options
from hotloop._io.tables.numbers import MARKS
from hotloop._io.tables.sheet import SEPARATORS

_ANSWERS = {"yes": True, "no": False}


def _one_of(choices: Mapping[str, object]) -> Callable[[str], object]:
    def parse(word: str) -> object:
        if word not in choices:
            raise argparse.ArgumentTypeError(f"{word!r} is not one of {', '.join(choices)}, auto")
        return choices[word]

    return parse


def _count(word: str) -> int:
    if not word.isdecimal() or len(word) > 18:
        raise argparse.ArgumentTypeError(f"{word!r} is not a number of lines")
    return int(word)


def _encoding(word: str) -> str:
    try:
        "".encode(codecs.lookup(word).name)
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError(f"{word!r} is not a text encoding") from None
    return word


_FLAGS: dict[str, tuple[Callable[[str], object], str, str]] = {
    "header": (_one_of(_ANSWERS), "yes|no", "whether the first row holds column names"),
    "row_names": (_one_of(_ANSWERS), "yes|no", "whether the first column holds row names"),
    "separator": (_one_of(SEPARATORS), "NAME", ", ".join(SEPARATORS)),
    "decimal": (_one_of(MARKS), "point|comma", "the decimal mark; the other marks thousands"),
    "encoding": (_encoding, "NAME", "such as cp1252, if the file is not UTF-8 or UTF-16"),
    "skip_first": (_count, "N", "leave out the first N lines"),
    "skip_last": (_count, "N", "leave out the last N lines"),
}


def _for_each_file(parse: Callable[[str], object]) -> Callable[[str], list[object]]:
    def parse_all(text: str) -> list[object]:
        words = text.split(",") if text != "," else [text]
        return [None if word == "auto" else parse(word) for word in words]

    return parse_all


def add_table_options(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group(
        "reading tables",
        "A message asks for these when a file needs them. A value applies to every file; "
        "two, as in --header yes,auto, apply to one each.",
    )
    for name, (parse, metavar, summary) in _FLAGS.items():
        flag = "--" + name.replace("_", "-")
        group.add_argument(flag, type=_for_each_file(parse), metavar=metavar, help=summary)
    group.add_argument(
        "--transpose", action="store_true", help="measure between columns, as in a count table"
    )
    for flag, summary in (
        ("--keep", "take this column for a feature, though it looks like labels; may be repeated"),
        ("--ignore", "leave out the column with this name or number (from 1); may be repeated"),
    ):
        group.add_argument(flag, action="append", default=[], metavar="COLUMN", help=summary)


def table_options(arguments: argparse.Namespace, count: int) -> list[Options]:
    """The options for each of `count` files."""
    given = {name: values for name in _FLAGS if (values := getattr(arguments, name))}
    for name, values in given.items():
        if len(values) > count:
            raise ValueError(f"--{name.replace('_', '-')} has more values than there are files")
    return [
        Options(
            transpose=arguments.transpose,
            ignore=tuple(arguments.ignore),
            keep=tuple(arguments.keep),
            **{name: values[i % len(values)] for name, values in given.items()},
        )
        for i in range(count)
    ]
