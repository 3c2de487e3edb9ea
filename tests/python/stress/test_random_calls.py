"""Seeded random calls on every back end, each compared with a reference element by element.

HOTLOOP_RANDOM_CALLS sets the number of calls for each back end, HOTLOOP_RANDOM_SEED the seed, and
HOTLOOP_RANDOM_CASE runs one call alone.
"""

import importlib.util
import os

import numpy as np
import pytest

import hotloop as hl
from random_calls import ROTATION, THEMES, make_case, theme_of

SEED = int(os.environ.get("HOTLOOP_RANDOM_SEED", "0"))
CALLS, CASE = (os.environ.get(f"HOTLOOP_RANDOM_{name}") for name in ("CALLS", "CASE"))
QUICK_CALLS = 10 * len(ROTATION)
# OpenCL takes a second or so to build each program, so its quick slice is a few calls of these.
QUICK_ON_OPENCL = [
    "filter-float32-float32",
    "structured-float32",
    "canberra-float32",
    "image-uint8-uint8",
    "arithmetic-int32-int32",
]
QUICK_CALLS_ON_OPENCL = 10
MOST_REPORTED = 5


def numbers_of(theme, device):
    numbers = [int(CASE)] if CASE else range(int(CALLS or QUICK_CALLS))
    numbers = [it for it in numbers if theme_of(it) == theme]
    if device == "opencl" and not (CALLS or CASE):
        return numbers[:QUICK_CALLS_ON_OPENCL] if theme in QUICK_ON_OPENCL else []
    return numbers


NUMBERS = {
    (device, theme): numbers
    for device in ("cpu", "cuda", "opencl")
    for theme in THEMES
    if (numbers := numbers_of(theme, device))
}


@pytest.mark.parametrize(("device", "theme"), list(NUMBERS), indirect=["device"])
def test_random_calls_match_the_reference(device, theme, request, record_property):
    if "bfloat16" in theme:
        request.getfixturevalue("torch")
    has_cupy = device == "cuda" and importlib.util.find_spec("cupy")
    cupy = request.getfixturevalue("cupy") if has_cupy else None
    numbers, failures = NUMBERS[device, theme], []
    for number in numbers:
        case = make_case(SEED, number)
        try:
            case.run(device, cupy)
        except Exception as error:
            if CASE:
                raise
            failures.append(
                f"{case}\n{type(error).__name__}: {str(error).strip()[:400]}\n"
                f"HOTLOOP_RANDOM_SEED={SEED} HOTLOOP_RANDOM_CASE={number} "
                f"pytest tests/python/stress/test_random_calls.py -k {device}"
            )
    record_property("random calls", (device, len(numbers), len(failures)))
    if failures:
        heading = f"{len(failures)} of {len(numbers)} calls failed"
        pytest.fail("\n\n".join([heading, *failures[:MOST_REPORTED]]), pytrace=False)


def nudge_the_largest(result):
    """By a hundredth of itself, or of 1 if that is more; or an integer by flipping a high bit."""
    result = result.copy()
    sizes = np.abs(result.astype(np.float64))
    at = np.where(np.isfinite(sizes), sizes, -1).argmax()
    value = result.flat[at]
    if result.dtype.kind == "f":
        result.flat[at] = value + max(abs(value), 1) / 100 if np.isfinite(value) else 0
    else:
        result.flat[at] = value ^ 64
    return result


@pytest.mark.parametrize("theme", [*QUICK_ON_OPENCL, "filter-uint8-uint8", "cosine-float64"])
def test_one_wrong_element_is_noticed(theme):
    numbers = [it for it in range(QUICK_CALLS) if theme_of(it) == theme][:10]
    cases = [case for case in (make_case(0, it) for it in numbers) if 0 not in case.shape]
    assert cases
    for case in cases:
        with pytest.raises(AssertionError):
            case.run("cpu", spoil=nudge_the_largest)


def test_most_structured_cases_take_a_transform(device):
    cases = [make_case(0, it) for it in range(3 * len(ROTATION)) if "structured" in theme_of(it)]
    plans = [
        hl.explain(
            case.operation, *(it.values for it in case.arguments), **case.options, device=device
        )
        for case in cases
    ]
    assert sum(plan.method == "fft" for plan in plans) > len(plans) / 3


def test_a_case_depends_only_on_its_seed_and_number():
    def summary(seed, number):
        case = make_case(seed, number)
        return str(case), [it.values.tobytes() for it in case.stored]

    for number in range(0, len(ROTATION), 7):
        assert summary(1, number) == summary(1, number) != summary(2, number)
