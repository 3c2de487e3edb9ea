"""Runs every fenced example in the manual, follows its links, and checks its Python reference.

- A comment after a line that prints states its output.
- In Python, each value given to `after` must equal `before`.
- A block continues its page's first block if it sets `before`, if it is Python that does not import
  hotloop, or if it is C with no `main`.
"""

import ast
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hotloop as hl
from conftest import present
from hotloop import _cli
from interface_listing import bare_signature
from support import output_of
from support.manual import (
    BLOCKS,
    PAGES,
    ROOT,
    first_on_page,
    headings_of,
    links_of,
    quoted_in,
    shell_lines,
    stated_output,
    text_of,
    transcript,
)

PACKAGE = Path(hl.__file__).parent
PICTURES = ROOT / "docs" / "pictures"

# The commands that are not run, as patterns for their first words, with the reasons.
NOT_RUN = {
    r"make|apt|pip install": "installs or builds",
    r"hotloop bench": "takes minutes, and most rows need a GPU",
    r"(python )?(tools|benchmarks)/\S+": "is for maintainers, and builds or measures",
    r"(python -m )?pytest|compute-sanitizer": "runs tests",
    r"dask (scheduler|worker)": "serves a cluster until it is stopped",
}
RUN = r"hotloop|python -c|python -m hotloop.accel|cmake (-S examples|--build build/examples)"
# The blocks that are not programs, by page and first word, with the reasons.
FRAGMENTS = {
    ("docs/development.md", "HL_STEP"): "a formula, which compiles only inside the library",
    ("docs/development.md", "X"): "its lines in the library's lists",
}
OPTIONAL_LIBRARIES = {
    "cv2",
    "dask",
    "jax",
    "pandas",
    "pycuda",
    "pyopencl",
    "scipy",
    "sklearn",
    "torch",
}
DEVICES_OF_LIBRARIES = {"pycuda": "cuda", "pyopencl": "opencl"}
COMPILERS = {"c": ("cc", "-std=c99"), "cpp": ("c++", "-std=c++17")}
REFERENCE = [
    f"docs/{name}.md"
    for name in (
        "filters",
        "rank-filters",
        "distances",
        "neighbours",
        "formulas",
        "arithmetic",
        "arrays",
        "image-files",
    )
]
PUBLIC = {name: getattr(hl, name) for name in hl.__all__ if name != "image"} | {
    f"image.{name}": getattr(hl.image, name) for name in hl.image.__all__
}
FUNCTIONS = {name: it for name, it in PUBLIC.items() if inspect.isroutine(it)}
LANGUAGES = ("python", *COMPILERS, "sh", "console", "text")  # the last is for diagrams


def key_of(block):
    return block.page, re.match(r"\w*", block.code)[0]


def begins_with(pattern, words):
    return re.match(rf"({pattern})( |$)", " ".join(words).removeprefix(".venv/bin/"))


def lines_to_run(block):
    return [
        line
        for line, commands in shell_lines(block.code)
        if commands
        and all(begins_with(RUN, it) and not begins_with("|".join(NOT_RUN), it) for it in commands)
    ]


def each_block(*languages, where=lambda block: True):
    chosen = [it for it in BLOCKS if it.language in languages and key_of(it) not in FRAGMENTS]
    return pytest.mark.parametrize("block", list(filter(where, chosen)), ids=str)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A reader's home, with the files that the examples name and with hotloop installed."""
    for name in ("cat.jpg", "rocket.jpg", "galaxies.jpg", "horse.png"):
        shutil.copy(PICTURES / name, tmp_path)
    shutil.copy(PICTURES / "horse.png", tmp_path / "logo.png")
    cat = hl.image.read(PICTURES / "cat.jpg")
    for name in ("photo.png", "photos/a.jpg", "photos/b.jpg", "scans/a.tif", "scans/b.tif"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        hl.image.write(tmp_path / name, cat)
    (tmp_path / "samples.csv").write_text("name,x,y\na,1.5,2\nb,0.5,7\nc,3,3\n")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / ".local").symlink_to(PACKAGE)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def shell(line, folder):
    """What it prints on both streams, and its status."""
    commands = f'python() {{ "{sys.executable}" "$@"; }}; hotloop() {{ python -m hotloop "$@"; }}'
    done = subprocess.run(
        ["sh", "-c", f"{commands}\nHOME={folder}\n{line}"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    return done.stdout, done.returncode


@pytest.fixture
def client():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as client:
        yield client
    hl.set_num_threads(0)  # its worker was this process


def require_imports(code, request):
    for name in re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE):
        if name in OPTIONAL_LIBRARIES:
            pytest.importorskip(name)
        if name in DEVICES_OF_LIBRARIES:
            present(DEVICES_OF_LIBRARIES[name])
        if name == "cupy":
            request.getfixturevalue("cupy")


def assert_same(after, before, place):
    assert (type(after), after.dtype) == (type(before), before.dtype), place
    after, before = (hl.asarray(it, "cpu").to_numpy() for it in (after, before))
    assert after.shape == before.shape, place
    bound = 1e-5 * np.abs(before).max() if before.dtype.kind == "f" else 0
    np.testing.assert_allclose(after, before, rtol=0, atol=bound, err_msg=place)


def execute(block, names):
    module = ast.increment_lineno(ast.parse(block.code), block.line)
    for statement in module.body:
        exec(compile(ast.Module([statement], []), ROOT / block.page, "exec"), names)
        if "after" in names:
            assert_same(names.pop("after"), names.pop("before"), f"line {statement.lineno}")
    assert "before" not in names


@each_block("python")
def test_python_gives_what_the_page_says(block, folder, request, capsys):
    imports_hotloop = re.search(r"^(import|from) hotloop", block.code, re.MULTILINE)
    is_whole = imports_hotloop and "before = " not in block.code
    blocks = [block] if is_whole else [first_on_page(block), block]
    code = "".join(it.code for it in blocks)
    require_imports(code, request)
    names = {"client": request.getfixturevalue("client")} if "client." in code else {}
    for each in blocks:
        execute(each, names)
    assert capsys.readouterr().out == stated_output(code)


@each_block(*COMPILERS)
def test_c_and_cpp_compile_and_print_what_the_page_says(block, tmp_path):
    code = block.code
    if "main(" not in code:
        start, end = first_on_page(block).code.rsplit("  return 0;", 1)
        code = f"{start}{code}  return 0;{end}"
    source = tmp_path / f"example.{block.language}"
    source.write_text(code)
    library = Path(hl.library_path())
    flags = [
        "-pedantic",
        "-Wall",
        "-Werror",
        "-I",
        hl.include_dir(),
        f"-Wl,-rpath,{library.parent}",
    ]
    output_of(*COMPILERS[block.language], source, library, *flags, "-o", tmp_path / "example")
    assert output_of(tmp_path / "example") == stated_output(code)


@each_block("sh", where=lines_to_run)
def test_commands_make_their_files_and_the_pictures_shown(block, folder):
    if "sklearn" in block.code:
        pytest.importorskip("sklearn")
    given = set(folder.rglob("*"))
    for line in lines_to_run(block):
        earlier = set(folder.rglob("*"))
        printed, status = shell(line, folder)
        assert status == 0, f"{line}{printed}"
        assert printed or set(folder.rglob("*")) > earlier, f"this did nothing: {line}"
    if block.page == "docs/command-line.md":
        for made in set(folder.glob("*.*")) - given:
            shown = hl.image.read(PICTURES / made.name)
            assert np.abs(hl.image.read(made) - shown.astype(int)).mean() < 1, made.name


@each_block("console")
def test_a_session_prints_what_the_page_shows(block, folder):
    for line, shown in transcript(block.code):
        if line.startswith("cat "):
            (folder / line.removeprefix("cat ")).write_text(shown)
        else:
            assert shell(line, folder) == (shown, 1 if shown.startswith("hotloop: ") else 0)


def check_without_running(words):
    assert begins_with("|".join(NOT_RUN), words), f"{words} is neither in RUN nor in NOT_RUN"
    if begins_with("make", words):
        targets = {word for word in words[1:] if re.fullmatch(r"[a-z][\w-]*", word)}
        rules = re.findall(r"^([\w -]+):(?!=)", text_of("Makefile"), re.MULTILINE)
        assert targets <= set(" ".join(rules).split())
    if begins_with("hotloop bench", words):
        _cli._parse(words[1:])  # exits if it cannot
    for word in words:
        if word.startswith(("tools/", "tests/", "benchmarks/")):
            assert list(ROOT.glob(word.partition("::")[0])), f"{word} is missing"


@each_block("sh")
def test_commands_that_are_not_run_have_a_reason_and_name_real_things(block):
    run = lines_to_run(block)
    for line, commands in shell_lines(block.code):
        if line not in run:
            for words in commands:
                check_without_running(words)


def test_every_block_is_run_or_is_a_listed_fragment():
    assert [str(it) for it in BLOCKS if it.language not in LANGUAGES] == []
    assert sorted(key_of(it) for it in BLOCKS if key_of(it) in FRAGMENTS) == sorted(FRAGMENTS)


@pytest.mark.parametrize("page", PAGES)
def test_every_link_reaches_its_file_and_heading(page):
    for path, heading in links_of(page):
        assert path.exists(), path
        assert not heading or heading in headings_of(path), f"{path}#{heading}"


def test_the_readme_links_to_every_page():
    others = {ROOT / page for page in PAGES if page != "README.md"}
    assert {path for path, _ in links_of("README.md")} >= others


def quoted_in_the_reference():
    return [code for page in REFERENCE for code in quoted_in(page)]


def test_the_python_reference_has_every_name_and_no_other():
    assert set(re.findall(r"\bhl\.([\w.]+)", " ".join(quoted_in_the_reference()))) == set(PUBLIC)


def test_the_python_reference_has_each_function_s_whole_signature():
    calls = (re.fullmatch(r"hl\.([\w.]+)\((.*)\)", it) for it in quoted_in_the_reference())
    shown = {it[1]: inspect.signature(eval(f"lambda {it[2]}: 0")) for it in calls if it}
    called = FUNCTIONS | {"Index": hl.Index}
    assert shown == {name: bare_signature(function) for name, function in called.items()}


def test_the_python_reference_has_an_example_of_each_function():
    examples = "".join(it.code for it in BLOCKS if it.page in REFERENCE)
    assert [name for name in FUNCTIONS if f"hl.{name}(" not in examples] == []
