"""The released interface stays as interface.txt has it. Its references and types are true."""

import re
import sys
from pathlib import Path

import pytest

import hotloop as hl
import interface_listing as listing
from support import output_of, run
from support.manual import quoted_in

PACKAGE = Path(hl.__file__).parent
LIBRARIES = {
    "hotloop.dask": "dask",
    "hotloop.sklearn": "sklearn",
    "hotloop.jax": "jax",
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


def test_the_c_reference_names_every_function_and_type_and_no_other():
    named = set(re.findall(r"\bhl_\w+", " ".join(quoted_in("docs/c.md"))))
    types = re.findall(r"typedef (?:enum|struct) (\w+)", listing.header())
    assert named == {*listing.c_functions(), *types}


@pytest.mark.slow
def test_a_strictly_checked_program_sees_the_package_s_types(tmp_path):
    pytest.importorskip("mypy")
    program = Path(__file__).with_name("typed_program.py")
    # As an installed package, which counts only with its py.typed.
    env = {"PYTHONPATH": str(PACKAGE.parent)}
    done = run(sys.executable, "-m", "mypy", "--strict", program, env=env, cwd=tmp_path)
    assert done.stdout.startswith("Success"), done.stdout + done.stderr
