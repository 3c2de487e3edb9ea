"""Which file each input becomes. Nothing is written until no file can be lost by mistake."""

import errno
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from hotloop import _image_files


def plan(
    shared: Sequence[str], inputs: Sequence[str], output: str, ending: str | None
) -> dict[str, Path]:
    """The output of each input. `shared` are the other images that the command reads."""
    target = Path(output)
    if len(inputs) == 1 and not (output.endswith(os.sep) or target.is_dir()):
        if ending:
            raise ValueError(f"--format is for a folder of results, but {output} is not a folder")
        _image_files.format_of(target)
        if not target.parent.exists():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), output)
        _confirm_if_a_glob([*shared, *inputs], target)
        return {inputs[0]: target}

    if not target.is_dir() and (target.exists() or _names_an_image(output)):
        raise ValueError(
            f"the last argument, {output}, must be a folder for the results: is OUT missing?"
        )
    originals = {os.path.realpath(path) for path in (*shared, *inputs)}
    claims: dict[str, str] = {}
    outputs = {}
    for source in dict.fromkeys(inputs):
        name = f"{Path(source).stem}.{ending}" if ending else Path(source).name
        outputs[source] = path = target / name
        real = os.path.realpath(path)
        if real in originals:
            raise ValueError(f"{path} is an input, and would be replaced; choose another folder")
        if claims.setdefault(real, source) != source:
            raise ValueError(f"{claims[real]} and {source} would both be written to {path}")
    return outputs


def _names_an_image(text: str) -> bool:
    try:
        _image_files.format_of(text)
    except ValueError:
        return False
    return not text.endswith(os.sep)


def _confirm_if_a_glob(inputs: Sequence[str], target: Path) -> None:
    """`*.png` with two matches looks just like IN OUT, so only the person who typed it can tell."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() and target.is_file()):
        return
    matches = sorted(target.parent.glob(f"[!.]*{target.suffix}"))
    typed = [*map(Path, inputs), target][-len(matches) :]
    orders = (matches, sorted(matches, key=lambda path: path.name.casefold()))
    if len(matches) > 1 and typed in orders:
        question = f"hotloop: OUT may be missing after *{target.suffix}. Replace {target}? [y/N] "
        print(question, end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise ValueError(f"{target} is left as it was")
