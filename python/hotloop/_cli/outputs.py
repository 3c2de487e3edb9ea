"""Chooses each image's output file, and refuses any choice that would lose a file by mistake."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from hotloop._io import files
from hotloop._io.images.writing import EXTENSIONS, format_of


def plan(
    shared: Sequence[str], inputs: Sequence[str], output: str, extension: str | None
) -> dict[str, Path]:
    """The output of each input. `shared` are the other images that the command reads."""
    target = Path(output)
    if len(inputs) == 1 and not (output.endswith(os.sep) or target.is_dir()):
        if extension:
            raise ValueError(f"--format is for a folder of results, but {output} is not a folder")
        format_of(target)
        files.check_replaceable(output)
        return {inputs[0]: target}

    names_an_image = target.suffix[1:].lower() in EXTENSIONS and not output.endswith(os.sep)
    if not target.is_dir() and (target.exists() or names_an_image):
        raise ValueError(
            f"the last argument, {output}, must be a folder for the results: is OUT missing?"
        )
    originals = {os.path.realpath(path) for path in (*shared, *inputs)}
    claims: dict[str, str] = {}
    outputs = {}
    for source in dict.fromkeys(inputs):
        name = f"{Path(source).stem}.{extension}" if extension else Path(source).name
        outputs[source] = path = target / name
        real = os.path.realpath(path)
        if real in originals:
            raise ValueError(f"{path} is an input, and would be replaced; choose another folder")
        if claims.setdefault(real, source) != source:
            raise ValueError(f"{claims[real]} and {source} would both be written to {path}")
    return outputs


def confirm_replacing(targets: Iterable[Path]) -> None:
    """Refuses to replace a file, unless someone at a terminal agrees."""
    if not (existing := [path for path in targets if path.is_file()]):
        return
    names = str(existing[0]) + f" and {len(existing) - 1} more" * (len(existing) > 1)
    if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
        print(f"hotloop: replace {names}? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() in ("y", "yes"):
            return
    verb, pronoun = ("exist", "them") if existing[1:] else ("exists", "it")
    raise ValueError(f"{names} already {verb}; to replace {pronoun}, use --overwrite")
