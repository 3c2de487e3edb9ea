"""Follows "Adding a metric" in docs/development.md on a copy of the sources, and tries the metric.

The code and the names of the files come from the page itself.
"""

import re
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hotloop as hl
from support import in_fresh_process, output_of

ROOT = Path(__file__).parents[3]
METRIC = "sqchord"

# A build without optimisation, for one instruction set, spends most of its time reading headers,
# so those are precompiled. A file with options of its own could not use them.
PRECOMPILE = """
function(precompile)
  get_target_property(sources hotloop SOURCES)
  set_property(SOURCE ${sources} TARGET_DIRECTORY hotloop PROPERTY COMPILE_OPTIONS "")
  target_precompile_headers(hotloop PRIVATE <algorithm> <chrono> <cmath> <deque> <map> <mutex>
    <numeric> <sstream> <thread> ${PROJECT_SOURCE_DIR}/src/backends/backend.hpp)
endfunction()
cmake_language(DEFER CALL precompile)
"""

# The test keeps every core busy while it builds.
pytestmark = pytest.mark.alone


def recipe():
    page = (ROOT / "docs/development.md").read_text()
    return page.split("\n## Adding a metric\n")[1].split("\n## ")[0]


def follow_the_recipe(folder):
    """A step's code goes at the end of its file, or if it names lists, one line into each."""
    for step in re.split(r"^\d\. ", recipe(), flags=re.MULTILINE):
        if not (block := re.search(r"```c\n(.*?) *```", step, re.DOTALL)):
            continue
        path, code = folder / re.search(r"`(src/\S+)`", step)[1], textwrap.dedent(block[1])
        text = path.read_text()
        if lists := re.findall(r"`(HL_[A-Z]+S)`", step):
            for name, row in zip(lists, code.splitlines(keepends=True), strict=True):
                opening = f"#define {name}(X) \\\n"
                assert opening in text
                text = text.replace(opening, opening + row)
        else:
            text += code
        path.write_text(text)


@pytest.fixture(scope="session")  # a module's fixture would be built again for each device
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("metric")
    for name in ("cmake", "include", "src"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "CMakeLists.txt", folder)
    follow_the_recipe(folder)
    (folder / "precompile.cmake").write_text(PRECOMPILE)
    options = [
        "-GNinja",
        "-DHOTLOOP_CUDA=OFF",
        "-DCMAKE_CXX_FLAGS_RELEASE=-O0 -DHWY_COMPILE_ONLY_STATIC",
        f"-DCMAKE_PROJECT_INCLUDE={folder}/precompile.cmake",
    ]
    output_of("cmake", "-S", folder, "-B", folder / "build", *options)
    output_of("cmake", "--build", folder / "build")
    return folder / "build/src/libhotloop.so"


def inputs(dtype):
    """Enough rows to fill a tile, with zeros and a duplicate, and weights."""
    rng = np.random.default_rng(0)
    x, y = (rng.random((2, 150, 37)) * (rng.random((2, 150, 37)) < 0.7)).astype(dtype)
    y[3] = x[5]
    return x, y, rng.random(37).astype(dtype)


def results(device, dtype):
    x, y, w = inputs(dtype)
    arrays = {
        "paired": hl.paired_distances(x, y, METRIC, w=w, device=device),
        "cdist": hl.cdist(x, y, METRIC, w=w, device=device),
        "unweighted": hl.cdist(x, y, METRIC, device=device),
        "pdist": hl.pdist(x, METRIC, w=w, device=device),
        "euclidean": hl.cdist(x, y, "euclidean", device=device),
    }
    arrays["nearest"], arrays["indices"] = hl.knn(x, y, 3, METRIC, w=w, device=device)
    return {name: array.tolist() for name, array in arrays.items()}


def squared_chords(x, y, w):
    return (w * (np.sqrt(x[:, None]) - np.sqrt(y)) ** 2).sum(axis=-1)


@pytest.mark.parametrize("device", ["cpu", "opencl"], indirect=True)
def test_the_new_metric_works_in_all_four_calls(library, device):
    # The Python module then uses the new library in place of its own.
    found = in_fresh_process(results, device, "float32", env={"LD_PRELOAD": str(library)})
    x, y, w = (it.astype(float) for it in inputs("float32"))
    matrix = squared_chords(x, y, w)
    expected = {
        "paired": matrix.diagonal(),
        "cdist": matrix,
        "unweighted": squared_chords(x, y, 1),
        "pdist": squared_chords(x, x, w)[np.triu_indices(len(x), 1)],
        "euclidean": np.linalg.norm(x[:, None] - y, axis=-1),
        "nearest": np.sort(matrix)[:, :3],
    }
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=1e-5, err_msg=name)
    assert_array_equal(found["indices"], np.argsort(matrix)[:, :3])


def test_the_metric_is_new_and_the_recipe_names_real_files():
    with pytest.raises(ValueError, match=METRIC):
        hl.pdist([[0], [1]], METRIC)
    paths = re.findall(r"`((?:src|tests|python)/\S+)`", recipe())
    assert paths
    assert [it for it in paths if not (ROOT / it).exists()] == []
