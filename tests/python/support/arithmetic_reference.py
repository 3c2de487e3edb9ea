"""The arithmetic operations, as Python and NumPy compute them."""

import operator

import numpy as np
from numpy.testing import assert_array_equal

ON_NUMBERS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "absdiff": lambda a, b: abs(a - b),
    "minimum": np.minimum,
    "maximum": np.maximum,
}
OPERATIONS = [*ON_NUMBERS, "divide"]


def numpy_s(name, a, b):
    if name != "absdiff":
        return getattr(np, name)(a, b)
    dtype = np.result_type(a, b)
    if dtype.kind == "f":
        return np.abs(a - b)
    return a != b if dtype.kind == "b" else np.maximum(a, b) - np.minimum(a, b)


def assert_same_numbers(result, expected):
    assert_array_equal(result, expected, strict=True)
    assert_array_equal(np.signbit(result[expected == 0]), np.signbit(expected[expected == 0]))
