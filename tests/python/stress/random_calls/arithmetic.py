"""Random calls of add, subtract, multiply, divide, absdiff, minimum and maximum."""

import functools

import numpy as np
from numpy.testing import assert_array_equal

import hotloop as hl
from random_calls import draws
from random_calls.case import Case, Theme
from random_calls.draws import pick
from random_calls.layouts import Stored
from support.arithmetic_reference import ON_NUMBERS, OPERATIONS, assert_same_numbers, numpy_s

ELEMENTS = 10_000  # in a case of the least effort
MIXED = [
    ("bool", "int8"),
    ("uint8", "int8"),
    ("uint8", "float32"),
    ("int8", "float16"),
    ("uint16", "int32"),
    ("int16", "float16"),
    ("uint32", "int64"),
    ("uint64", "int32"),
    ("int64", "float32"),
    ("float16", "float64"),
    ("bfloat16", "float32"),
]
ALL = ["bool", *draws.INTEGERS, "float16", "bfloat16", "float32", "float64"]


def random_operand(rng, shape, dtype):
    if dtype == "bool" or rng.random() < 0.4:
        return draws.sometimes_repeated(rng, draws.any_bits(rng, shape, dtype))
    values = np.asarray(rng.normal(size=shape) * pick(rng, 3, 200, 1e5, 4e9))
    extremes = [np.nan, *draws.extremes(dtype)] if "float" in dtype else [1, -1]
    draws.sprinkle(rng, values, [0.0, -0.0, np.inf, -np.inf, *extremes])
    return draws.sometimes_repeated(rng, draws.to_nearest(values, dtype))


def expected_of(name, a, b, saturate):
    wrapped = np.asarray(numpy_s(name, a, b))
    if not saturate or wrapped.dtype.kind not in "iu":
        return wrapped
    whole = [np.atleast_1d(it).astype(wrapped.dtype).astype(object) for it in (a, b)]
    limits = np.iinfo(wrapped.dtype)
    exact = np.clip(ON_NUMBERS[name](*whole), limits.min, limits.max)
    return exact.astype(wrapped.dtype).reshape(wrapped.shape)


def make(rng, dtypes):
    dtypes = dtypes[:: pick(rng, 1, -1)]
    name = pick(rng, *(it for it in OPERATIONS if (it, *dtypes) != ("subtract", "bool", "bool")))
    options = {"saturate": True} if name != "divide" and rng.random() < 0.4 else {}
    rank = pick(rng, 0, 1, 1, 2, 2, 2, 3, 3, 4, 6)
    shape = draws.lengths(rng, rank, 10**6, ELEMENTS * draws.effort(rng))
    if shape and rng.random() < 0.02:
        shape[rng.integers(rank)] = 0
    shapes = [
        pick(rng, shape, [pick(rng, it, 1) for it in shape][rng.integers(rank + 1) :])
        for _ in dtypes
    ]
    values = [random_operand(rng, *it) for it in zip(shapes, dtypes, strict=True)]
    arguments = [Stored(rng, *it) for it in zip(values, dtypes, strict=True)]
    if dtypes[0] == dtypes[1] not in ("bool", "bfloat16") and rng.random() < 0.1:
        side = pick(rng, 0, 1)
        values[side] = arguments[side] = random_operand(rng, (), dtypes[0]).item()
    expected = expected_of(name, *values, saturate=bool(options))
    dtype = expected.dtype.name
    if dtypes == ("bfloat16", "bfloat16"):
        dtype, expected = "bfloat16", draws.to_nearest(expected, "bfloat16")

    def check(result, _):
        # Either zero is the smaller of 0 and -0.
        same = assert_array_equal if name in ("minimum", "maximum") else assert_same_numbers
        same(result, expected)

    return Case(rng, getattr(hl, name), arguments, options, expected.shape, dtype, check)


THEMES = {
    f"arithmetic-{a}-{b}": Theme(functools.partial(make, dtypes=(a, b)), 1)
    for a, b in [(it, it) for it in ALL] + MIXED
}
