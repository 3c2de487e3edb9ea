"""Completes the docstrings of a family of functions, so that shared text is written once.

In the source, a docstring has its description, then optionally a paragraph of fields, then an
example. A field is `name: text`, or `name, name: text`, and may go on in indented lines. Its name
is a parameter's, or "returns". `complete` turns the fields into numpydoc's sections.
"""

import inspect
import itertools
import re
import sys
import textwrap

_FIELD = re.compile(r"^(\w+(?:, \w+)*): (.*(?:\n +.*)*)", re.MULTILINE)


def complete(module: str, shared: str, setup: str = "import hotloop as hl") -> None:
    """Completes the module's public functions. `shared` has the fields that they leave out.

    Each example gains the line `setup`.
    """
    members, common = vars(sys.modules[module]), _fields(textwrap.dedent(shared))
    for function in filter(inspect.isfunction, map(members.get, members["__all__"])):
        prose, prompt, example = (inspect.getdoc(function) or "").partition(">>>")
        if not prompt or "Parameters\n-" in prose:  # python -OO has dropped it, or it is complete
            continue
        fields, lines = common | _fields(prose), ["", "Parameters", "----------"]
        described = filter(fields.get, inspect.signature(function).parameters)
        for text, names in itertools.groupby(described, fields.__getitem__):
            lines += [", ".join(names), _indented(text)]
        lines += ["", "Returns", "-------", "result", _indented(fields["returns"])]
        lines += ["", "Examples", "--------", f">>> {setup}", prompt + example]
        function.__doc__ = "\n".join([_FIELD.sub("", prose).strip(), *lines])


def _fields(source: str) -> dict[str, str]:
    return {name: text for names, text in _FIELD.findall(source) for name in names.split(", ")}


def _indented(text: str) -> str:
    return "\n".join(f"    {line.strip()}" for line in text.splitlines())
