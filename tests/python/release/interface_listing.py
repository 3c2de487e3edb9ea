"""Lists what programs can depend on, in the form of interface.txt.

Run this file to rewrite that one, but only after a change that keeps existing programs working.
"""

import argparse
import importlib
import inspect
import re
import tempfile
from pathlib import Path

import hotloop as hl
from hotloop._cli import _parser
from hotloop._compat.peers import own_names
from support import output_of

PIN = Path(__file__).with_name("interface.txt")
PROTOCOLS = ("__init__", "__array__", "__dlpack__", "__dlpack_device__")


def header():
    text = Path(hl.include_dir(), "hotloop", "hotloop.h").read_text()
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def c_prototypes():
    return [" ".join(it.split()) for it in re.findall(r"^HL_API ([^;]+);", header(), re.MULTILINE)]


def c_functions():
    return [re.search(r"(\w+)\(", prototype)[1] for prototype in c_prototypes()]


def c_types():
    """Each enum and struct, as (keyword, name, body). A union in a struct counts as one field."""
    flat = re.sub(
        r"union \{(.*?)\}",
        lambda it: f"union({it[1].replace(';', ',')})",
        header(),
        flags=re.DOTALL,
    )
    return re.findall(r"typedef (enum|struct) (\w+) \{(.*?)\}", flat, re.DOTALL)


def c_layout():
    """Values, sizes and offsets, as the compiler sees them."""
    facts = [(name, f"(intptr_t){name}") for name in ("HL_MAX_DIMS", "HL_ALL_STREAMS")]
    for keyword, name, body in c_types():
        facts.append((f"{keyword} {name}: size", f"sizeof({name})"))
        if keyword == "enum":
            facts += [(f"  {member} =", member) for member in re.findall(r"HL_\w+", body)]
            continue
        for field in (" ".join(it.split()) for it in body.split(";")[:-1]):
            member = re.search(r"(\w+)(\[|\)\(|$)", field)[1]
            facts.append((f"  {field} at", f"offsetof({name}, {member})"))
    prints = "".join(f'printf("{label} %ld\\n", (long){value});\n' for label, value in facts)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "layout.c")
        source.write_text(
            f"#include <hotloop/hotloop.h>\n#include <stdio.h>\nint main() {{{prints}}}"
        )
        output_of("cc", source, "-I", hl.include_dir(), "-o", source.with_suffix(""))
        return output_of(source.with_suffix("")).splitlines()


def public_modules():
    """Found from the files, so that one whose library is missing still counts."""
    root = Path(hl.__file__).parent
    paths = (path.relative_to(root.parent).with_suffix("").parts for path in root.rglob("*.py"))
    names = (".".join(parts).removesuffix(".__init__") for parts in paths)
    return sorted(name for name in names if "._" not in name)


def bare_signature(function):
    """Without annotations, whose spelling changes with Python and NumPy."""
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([it.replace(annotation=it.empty) for it in parameters])


def _class_lines(name, kind):
    """The members of a private base class are listed as the class's own."""
    private = [it for it in kind.__mro__[:0:-1] if re.match(r"hotloop.*\._", it.__module__)]
    bases = [it for owner in [kind, *private] for it in owner.__bases__ if it not in private]
    bases = [it.__name__ for it in dict.fromkeys(bases) if it is not object] or ["object"]
    members = {label: it for owner in [*private, kind] for label, it in vars(owner).items()}
    yield f"class {name}({', '.join(bases)})"
    yield from (f"  {attribute}" for attribute in inspect.get_annotations(kind))
    for label, member in sorted(members.items()):
        if label.startswith("_") and label not in PROTOCOLS:
            continue
        if isinstance(member, property):
            yield f"  {label}"
        elif inspect.isfunction(member):
            yield f"  {label}{bare_signature(member)}"


def _module_lines(module):
    for name in sorted(own_names(module)):
        value = getattr(module, name)
        if inspect.isclass(value):
            yield from _class_lines(name, value)
        elif callable(value):
            yield f"{name}{bare_signature(value)}"
        else:
            yield f"{name} = {value}" if isinstance(value, int) else name


def _operator_lines():
    import torch

    import hotloop.torch  # noqa: F401

    names = torch._C._dispatch_get_all_op_names()
    for name in sorted(it.removeprefix("hotloop::") for it in names if it.startswith("hotloop::")):
        yield str(getattr(torch.ops.hotloop, name).default._schema)


def _argument_line(action):
    value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
    forms = {0: "", None: value, "?": f"[{value}]", "*": f"[{value} ...]", "+": f"{value} ..."}
    line = f"{', '.join(action.option_strings)} {forms[action.nargs]}".strip()
    if action.option_strings and action.required:
        return f"{line} (required)"
    return f"{line} = {action.default}" if action.nargs != 0 and action.default else line


def _command_lines(parser):
    yield parser.prog
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from _command_lines(command)
        elif action.dest != "help":
            yield f"  {_argument_line(action)}"


_NOT_MODULES = {
    "C functions": c_prototypes,
    "C types": c_layout,
    "command line": lambda: _command_lines(_parser()),
    "torch.ops.hotloop": _operator_lines,
}


def sections():
    return [*_NOT_MODULES, *public_modules()]


def listed(section):
    if section in _NOT_MODULES:
        return list(_NOT_MODULES[section]())
    return list(_module_lines(importlib.import_module(section)))


def pinned():
    parts = (part.splitlines() for part in PIN.read_text().split("\n\n")[1:])
    return {title.strip("[]"): lines for title, *lines in parts}


if __name__ == "__main__":
    note = "# What programs depend on. interface_listing.py writes it. It may grow, but not break."
    parts = ("\n".join([f"[{section}]", *listed(section)]) for section in sections())
    PIN.write_text("\n\n".join([note, *parts]) + "\n")
