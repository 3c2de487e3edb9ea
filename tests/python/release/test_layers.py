"""No layer uses one above it. docs/architecture.md describes the layers."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
SOURCES, BINDING, PACKAGE = ROOT / "src", ROOT / "python/binding", ROOT / "python/hotloop"
C_HEADER = ROOT / "include/hotloop/hotloop.h"
C_SUFFIXES = {".c", ".cl", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".inc"}

# Both lists start at the bottom. The modules of one Python layer may import each other.
LAYERS = ["core", "formulas", "backends", "runtime", "ops"]
PYTHON_LAYERS = [
    {"_core"},
    {"_devices", "_runtime"},
    {"_formulas"},
    {"_ops"},
    {"_io"},
    {"__init__", "image"},
    {"_autodiff", "_compat"},
    {"accel", "cv2", "dask", "jax", "scipy", "sklearn", "torch"},
    {"_bench"},
    {"_cli", "__main__"},
]
PYTHON_LEVELS = {name: level for level, names in enumerate(PYTHON_LAYERS) for name in names}


def includes_under(folder):
    """Pairs of a file under `folder` and a file of the project that it includes."""
    pairs = []
    for path in sorted(it for it in folder.rglob("*") if it.suffix in C_SUFFIXES):
        for name in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', path.read_text(), re.MULTILINE):
            places = (it / name for it in (path.parent, SOURCES, ROOT / "include"))
            pairs += [(path, it.resolve()) for it in places if it.is_file()][:1]
    assert pairs, f"found no includes under {folder}"
    return pairs


def includes_outside(folder, allowed):
    return [
        f"{path.relative_to(ROOT)} includes {included}"
        for path, included in includes_under(folder)
        if not any(included.is_relative_to(it.resolve()) for it in allowed)
    ]


def imports_of(path):
    """The full name of everything that a module imports, inside its functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path}:{node.lineno} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def part_of(path):
    """The module or subpackage of hotloop that holds a file."""
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def test_every_folder_and_module_has_a_layer():
    assert {it.name for it in SOURCES.iterdir() if it.is_dir()} == set(LAYERS)
    assert {part_of(it) for it in PACKAGE.rglob("*.py")} | {"_core"} == set(PYTHON_LEVELS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_itself_and_those_below(layer):
    allowed = [SOURCES / it for it in LAYERS[: LAYERS.index(layer) + 1]]
    assert includes_outside(SOURCES / layer, [*allowed, C_HEADER]) == []


def test_the_binding_sees_only_the_c_header():
    assert includes_outside(BINDING, [BINDING, C_HEADER]) == []


def test_a_python_layer_imports_none_above_it():
    uses = set()
    for path in PACKAGE.rglob("*.py"):
        for name in imports_of(path):
            package, used, *_ = f"{name}.".split(".")
            if package == "hotloop":
                uses.add((path, used if used in PYTHON_LEVELS else "__init__"))
    assert uses
    upward = [
        f"{path.relative_to(ROOT)} imports {used}"
        for path, used in sorted(uses)
        if PYTHON_LEVELS[used] > PYTHON_LEVELS[part_of(path)]
    ]
    assert upward == []


def test_no_test_module_is_imported():
    """What tests share is in support/, so that each folder can run alone."""
    paths = sorted((ROOT / "tests/python").rglob("*.py"))
    assert paths
    imported = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in paths
        for name in imports_of(path)
        if re.search(r"(^|\.)test_", name)
    ]
    assert imported == []
