"""The released interface stays as interface.txt has it. Its references and types are true."""

import ast
import inspect
import re
import sys
from pathlib import Path

import pytest

import hotloop as hl
import interface_listing as listing
from hotloop import _core
from support import output_of, run
from support.manual import text_of

PACKAGE = Path(hl.__file__).parent
LIBRARIES = {
    "hotloop.dask": "dask",
    "hotloop.sklearn": "sklearn",
    "hotloop.torch": "torch",
    "torch.ops.hotloop": "torch",
}


@pytest.mark.parametrize("section", listing.sections())
def test_the_interface_is_as_pinned(section):
    if section in LIBRARIES:
        pytest.importorskip(LIBRARIES[section])
    assert listing.listed(section) == listing.pinned().get(section), listing.__doc__


def test_no_pinned_module_is_gone():
    assert list(listing.pinned()) == listing.sections()


def test_the_library_exports_the_header_s_functions_and_nothing_else():
    lines = output_of("nm", "-D", "--defined-only", hl.library_path()).splitlines()
    assert sorted(line.split()[-1] for line in lines) == sorted(listing.c_functions())


def quoted_in(page):
    """The page's `code`, outside its examples."""
    prose = re.sub(r"```.*?```", "", text_of(page), flags=re.DOTALL)
    return [" ".join(it.split()) for it in re.findall(r"`([^`]+)`", prose)]


def test_the_c_reference_names_every_function_and_type_and_no_other():
    named = set(re.findall(r"\bhl_\w+", " ".join(quoted_in("docs/c.md"))))
    assert named == {*listing.c_functions(), *(name for _, name, _ in listing.c_types())}


def test_the_python_reference_has_every_name_and_no_other():
    named = set(re.findall(r"\bhl\.([\w.]+)", " ".join(quoted_in("docs/python.md"))))
    assert named == {*hl.__all__, *(f"image.{name}" for name in hl.image.__all__)} - {"image"}


def test_the_python_reference_has_each_function_s_signature():
    calls = (re.fullmatch(r"hl\.([\w.]+)\((.*)\)", it) for it in quoted_in("docs/python.md"))
    shown = {it[1]: inspect.signature(eval(f"lambda {it[2]}: 0")) for it in calls if it}
    shown["convolve"] = shown["correlate"]
    told_once = ("out", "device", "p", "w", "V", "VI")
    real = {}
    for prefix, module in ("", hl), ("image.", hl.image):
        for name in module.__all__:
            if inspect.isfunction(function := getattr(module, name)):
                given = listing.bare_signature(function).parameters.values()
                own = [it for it in given if it.kind != it.KEYWORD_ONLY or it.name not in told_once]
                real[prefix + name] = inspect.Signature(own)
    assert shown == real


def stub_members(body):
    """By name, with `convolve = correlate` followed."""
    members = {}
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            members[node.name] = node
        elif isinstance(node, ast.AnnAssign):
            members[node.target.id] = node
        elif isinstance(node, ast.Assign):
            members[node.targets[0].id] = members[node.value.id]
    return members


STUB = stub_members(ast.parse((PACKAGE / "_core.pyi").read_text()).body)
STUBBED = {"_core": (_core, STUB)} | {
    name: (getattr(_core, name), stub_members(STUB[name].body)) for name in ("View", "Call")
}


def spelled(annotation):
    """With the stub's aliases written out, and no module's name."""
    text = re.sub(r"\b_[A-Z]\w+", lambda it: spelled(STUB[it[0]].value), ast.unparse(annotation))
    return re.sub(r"\w+\.", "", text)


def types_of(function, count=0):
    """Of the result, and then of the arguments. `*settings` fills those up to `count`."""
    arguments = function.args
    given = [it for it in arguments.posonlyargs + arguments.args if it.arg != "self"]
    given += [arguments.vararg] * (count - len(given)) if arguments.vararg else []
    return [spelled(function.returns), *(spelled(it.annotation) for it in given)]


def agree(stubbed, bound):
    """The stub may know more than the binding says of a plain Python object."""
    is_plain = bound.startswith("object") or (bound == "tuple" and stubbed.startswith("tuple["))
    return is_plain or stubbed in (bound, "Any") or (stubbed, bound) == ("float", "int")


@pytest.mark.parametrize("owner", STUBBED)
def test_the_stub_has_the_extension_s_names(owner):
    real, members = STUBBED[owner]
    assert {it for it in members if it[0] != "_"} == {it for it in dir(real) if it[0] != "_"}


@pytest.mark.parametrize("owner", STUBBED)
def test_the_stub_has_the_extension_s_argument_and_result_types(owner):
    real, members = STUBBED[owner]
    for name, node in members.items():
        if not isinstance(node, ast.FunctionDef):
            continue
        member = getattr(real, name)
        # nanobind's docstring is the signature.
        text = (member.fget if inspect.isdatadescriptor(member) else member).__doc__
        arguments = text[text.index("(") :].replace("[]", "")
        bound = types_of(ast.parse(f"def f{arguments}: ...").body[0])
        stubbed = types_of(node, len(bound) - 1)
        assert len(stubbed) == len(bound), text
        assert all(map(agree, stubbed, bound)), f"{text}, but the stub has {stubbed}"


def test_a_strictly_checked_program_sees_the_package_s_types(tmp_path):
    pytest.importorskip("mypy")
    program = Path(__file__).with_name("typed_program.py")
    # As an installed package, which counts only with its py.typed.
    env = {"PYTHONPATH": str(PACKAGE.parent)}
    done = run(sys.executable, "-m", "mypy", "--strict", program, env=env, cwd=tmp_path)
    assert done.stdout.startswith("Success"), done.stdout + done.stderr
