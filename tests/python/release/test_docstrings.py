"""help() gives every public function's parameters, its result, and an example that is true."""

import doctest
import importlib.util
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import hotloop as hl
from hotloop._compat.peers import own_names
from support import python_output

OPTIONAL_LIBRARIES = ("dask", "jax", "sklearn", "torch")


def public_modules():
    root = Path(hl.__file__).parent
    sources = [*root.glob("*.py"), *(it for top in root.glob("*/") for it in top.rglob("*.py"))]
    names = (".".join(path.relative_to(root.parent).with_suffix("").parts) for path in sources)
    names = (name.removesuffix(".__init__") for name in names)
    return sorted(name for name in names if "._" not in name)


def library_of(module):
    return next((it for it in OPTIONAL_LIBRARIES if module == f"hotloop.{it}"), "numpy")


def is_called_by_users(module, value):
    """hotloop's own classes, such as Array and Device, are results, and so are errors."""
    if inspect.isclass(value):
        return module is not hl and not issubclass(value, Exception)
    return callable(value)


def public_callables():
    for name in public_modules():
        if importlib.util.find_spec(library_of(name)) is None:
            skip = pytest.mark.skip(reason=f"{library_of(name)} is not installed")
            yield pytest.param(None, id=name, marks=skip)
            continue
        module = importlib.import_module(name)
        for label in own_names(module):
            if is_called_by_users(module, value := getattr(module, label)):
                yield pytest.param(value, id=f"{name}.{label}")


CALLABLES = list(public_callables())
each_callable = pytest.mark.parametrize("function", CALLABLES)


def sections_of(function):
    """The text under each of numpydoc's headings. The description has the key ""."""
    description, *rest = re.split(r"^(\w[\w ]*)\n-{3,}$", inspect.getdoc(function), flags=re.M)
    return {"": description} | dict(zip(rest[::2], rest[1::2], strict=True))


def test_every_public_module_is_found():
    assert {it.id.rpartition(".")[0] for it in CALLABLES} >= {
        "hotloop",
        "hotloop.cv2",
        "hotloop.image",
        "hotloop.scipy.ndimage",
        "hotloop.scipy.signal",
        "hotloop.scipy.spatial.distance",
    }


@each_callable
def test_each_parameter_has_an_entry_and_nothing_else_does(function):
    entries = re.findall(
        r"^(\S[^:\n]*?)(?: :.*)?\n +\S", sections_of(function).get("Parameters", ""), re.M
    )
    described = [name.strip(" *") for entry in entries for name in entry.split(",")]
    assert sorted(described) == sorted(inspect.signature(function).parameters)


@each_callable
def test_the_purpose_and_the_result_are_described(function):
    sections = sections_of(function)
    assert sections[""].strip()
    returns_nothing = inspect.signature(function).return_annotation in (None, "None")
    assert returns_nothing or sections.get("Returns", "").strip()


@each_callable
def test_the_example_calls_the_function_and_gives_its_output(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = sections_of(function).get("Examples", "")
    example = doctest.DocTestParser().get_doctest(text, {"np": np, "hl": hl}, "example", None, 0)
    assert any(f"{function.__name__}(" in step.source for step in example.examples)
    assert any(step.want for step in example.examples)
    report, threads = [], hl.get_num_threads()
    try:
        failures = doctest.DocTestRunner(verbose=False).run(example, out=report.append).failed
    finally:
        hl.set_num_threads(threads)
    assert failures == 0, "".join(report)


@pytest.mark.parametrize("name", ["sklearn.KNeighborsTransformer", "torch.PairedDistances"])
def test_the_methods_of_a_class_name_their_parameters(name):
    library, label = name.split(".")
    pytest.importorskip(library)
    kind = getattr(importlib.import_module(f"hotloop.{library}"), label)
    methods = [it for it in vars(kind).values() if inspect.isfunction(it) and it.__name__[0] != "_"]
    assert methods
    for method in methods:
        for parameter in list(inspect.signature(method).parameters)[1:]:
            assert f"`{parameter}`" in method.__doc__, method


def test_the_drop_ins_work_when_python_strips_docstrings():
    script = """
        from hotloop import cv2
        from hotloop.scipy import ndimage, signal
        from hotloop.scipy.spatial import distance
        print(cv2.add.__doc__, distance.cityblock([0], [2]), ndimage.laplace([0, 1, 0]))
    """
    output = python_output(script, env={"PYTHONOPTIMIZE": "2"})
    assert output == "None 2.0 [ 1 -2  1]\n"
