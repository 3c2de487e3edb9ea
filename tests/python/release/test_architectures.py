"""Which CUDA architectures a build chooses, with made-up nvcc and nvidia-smi."""

import os
import shutil
from pathlib import Path

import pytest

from support import output_of

MODULE = Path(__file__).parents[3] / "cmake/CudaArchitectures.cmake"
CODES = {
    "12.0": "50 60 61 70 72 75 80 86 87 89 90",
    "13.0": "75 80 86 87 88 89 90 100 110 103 120 121",
}


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
@pytest.mark.parametrize(
    ("nvcc", "smi", "expected"),
    [
        ("13.0", "echo 8.6; echo 9.0; echo 8.6", "86;90"),
        ("12.0", "echo 12.0", "90-virtual"),
        ("13.0", "echo 7.0; echo 8.9", "89"),
        ("13.0", "echo 6.1", "75-real;80-real;90;100-real;120-real"),
        ("12.0", "echo 6.1", "70-real;75-real;80-real;90"),
        ("12.0", "echo Driver 535.104 has a mismatch; exit 18", "70-real;75-real;80-real;90"),
    ],
)
def test_nvcc_is_given_only_what_it_knows(tmp_path, nvcc, smi, expected):
    for name, text in (("nvcc", f"printf 'sm_%s\\n' {CODES[nvcc]}"), ("nvidia-smi", smi)):
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "choose.cmake").write_text(
        f"cmake_minimum_required(VERSION 3.22)\ninclude({MODULE})\n"
        'choose_cuda_architectures(nvcc chosen)\nmessage(STATUS "${chosen}")\n'
    )
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert output_of("cmake", "-P", tmp_path / "choose.cmake", env=env).split()[-1] == expected
