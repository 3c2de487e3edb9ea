import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from support.arithmetic_reference import ON_NUMBERS, OPERATIONS, assert_same_numbers, numpy_s

INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
FLOATS = ["float16", "float32", "float64"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on overflow


def noise(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.normal(size=shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def hard_values(rng, dtype):
    """Every byte. Of a wider integer, the limits and their roots, and values of every size."""
    if dtype in FLOATS:
        info = np.finfo(dtype)
        sizes = [0, 1, 3, 0.1, info.max, info.tiny, info.smallest_subnormal, np.inf, np.nan]
        return np.array([*sizes, *np.negative(sizes), *noise(rng, 50, dtype)], dtype)
    info = np.iinfo(dtype)
    if info.bits == 8:
        return np.arange(info.min, info.max + 1).astype(dtype)
    limits = [info.min, 0, info.max // 2, info.max, int(info.max**0.5), -int(info.max**0.5)]
    near = [it + step for it in limits for step in (-2, -1, 0, 1, 2)]
    spread = [int(it) >> bits for bits, it in enumerate(noise(rng, info.bits, dtype))]
    return np.array([it for it in near + spread if info.min <= it <= info.max], dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("name", ON_NUMBERS)
def test_integers_wrap_or_saturate_at_their_limits(device, rng, name, dtype):
    values, info = hard_values(rng, dtype), np.iinfo(dtype)
    a, b = np.meshgrid(values, values)
    exact = ON_NUMBERS[name](a.astype(object), b.astype(object))
    wrapped = (exact - info.min) % 2**info.bits + info.min
    for saturate, expected in (False, wrapped), (True, np.clip(exact, info.min, info.max)):
        result = getattr(hl, name)(a, b, saturate=saturate, device=device)
        assert_array_equal(result, expected.astype(dtype), strict=True)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", OPERATIONS)
def test_floats_are_numpy_s_for_special_values_too(device, rng, name, dtype):
    a, b = np.meshgrid(*[hard_values(rng, dtype)] * 2)
    assert_array_equal(getattr(hl, name)(a, b, device=device), numpy_s(name, a, b), strict=True)


@pytest.mark.parametrize("name", ["add", "multiply", "divide"])
def test_every_float16_rounds_as_in_numpy(device, rng, name):
    a = np.arange(2**16, dtype=np.uint16).view(np.float16)
    b = np.append(hard_values(rng, "float16"), rng.choice(a, 30))[:, None]
    assert_same_numbers(getattr(hl, name)(a, b, device=device), numpy_s(name, a, b))


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide", "minimum", "maximum"])
def test_bfloat16_rounds_as_in_pytorch(device, rng, torch, name):
    a, b = torch.from_numpy(noise(rng, (2, 1001), "float32")).bfloat16()
    result = getattr(hl, name)(a, b, device=device)
    torch.testing.assert_close(result, getattr(torch, name)(a, b), rtol=0, atol=0)


@pytest.mark.parametrize("number", [3, 0.75, True], ids=repr)
@pytest.mark.parametrize("name", ["add", "multiply", "divide"])
def test_bfloat16_with_a_python_number_stays_bfloat16(device, rng, torch, name, number):
    a = torch.from_numpy(noise(rng, 1001, "float32")).bfloat16()
    b = torch.tensor(number, dtype=torch.bfloat16)
    for given, tensors in ((a, number), (a, b)), ((number, a), (b, a)):
        result = getattr(hl, name)(*given, device=device)
        assert result.dtype == torch.bfloat16
        torch.testing.assert_close(result, getattr(torch, name)(*tensors), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_divide_as_float64_by_zero_too(device, rng, dtype):
    for a, b in np.meshgrid(*[hard_values(rng, dtype)] * 2), noise(rng, (2, 500_000), dtype):
        assert_same_numbers(hl.divide(a, b, device=device), a / b)


@pytest.mark.parametrize("name", [it for it in OPERATIONS if it != "subtract"])
def test_bools_are_true_whatever_their_bits(device, name):
    a, b = np.meshgrid(*[np.uint8([0, 1, 2, 128, 255] * 5)] * 2)
    result = getattr(hl, name)(a.view(bool), b.view(bool), device=device)
    expected = numpy_s(name, a != 0, b != 0)
    assert_array_equal(result, expected, strict=True)
    assert result.dtype != bool or result.view(np.uint8).max() == 1


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64", *FLOATS])
def test_sums_of_any_length_are_numpy_s(device, rng, dtype):
    for count in [0, 1, 2, 3, 5, 15, 16, 17, 33, 63, 1025, 300_007]:
        a, b = noise(rng, (2, count), dtype)
        assert_array_equal(hl.add(a, b, device=device), a + b, strict=True)


@pytest.mark.parametrize(
    "dtypes",
    [(it, it) for it in ("uint8", "float16", "float32", "int64")]
    + [("int8", "int32"), ("float32", "uint8"), ("int16", "float64")],
    ids="-".join,
)
def test_shapes_broadcast_on_either_side(device, rng, dtypes):
    shapes = [((), ()), ((), (37,)), ((5, 1), (1, 37)), ((9, 1), (9, 1)), ((0, 3), (1,))]
    shapes += [((3, 1, 7), (501, 7)), ((4, 1, 3), (4, 700, 1))]
    for width in (2, 3, 8, 9, 37, 64, 513, 5000):
        shapes += [((70, width), (width,)), ((70, width), (70, 1))]
    for pair in shapes:
        a, b = (noise(rng, *it) for it in zip(pair, dtypes, strict=True))
        assert_array_equal(hl.subtract(a, b, device=device), a - b, strict=True)
        assert_array_equal(hl.subtract(b, a, device=device), b - a, strict=True)


@pytest.mark.parametrize("shape", [(400_003, 3), (2**18, 4), (1201, 1001), (300, 4098)])
@pytest.mark.parametrize("dtypes", [("uint8", "uint8"), ("uint8", "float32")], ids="-".join)
def test_a_short_or_odd_row_meets_each_row_of_a_large_array(device, rng, shape, dtypes):
    a, row = noise(rng, shape, dtypes[0]), noise(rng, shape[1], dtypes[1])
    resident = hl.asarray(a, device)
    assert_array_equal(hl.asarray(hl.subtract(row, resident)).to_numpy(), row - a, strict=True)
    assert_array_equal(hl.subtract(resident, row).to_numpy(), a - row, strict=True)
    if dtypes[0] == dtypes[1]:
        assert_array_equal(hl.subtract(resident, row, out=resident).to_numpy(), a - row)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float64"])
@pytest.mark.parametrize("width", [1, 3, 20, 600])
def test_padded_rows_are_written_and_their_padding_is_not(device, rng, dtype, width):
    a, b, padded = noise(rng, (3, 90, width + 2), dtype)
    expected = padded.copy()
    expected[::-1, 1:-1] = a[:, :-2] * b[::-1, 2:]
    hl.multiply(a[:, :-2], b[::-1, 2:], out=padded[::-1, 1:-1], device=device)
    assert_array_equal(padded, expected)


def test_a_result_too_large_for_the_cache_may_have_any_dtype(rng):
    a, b = noise(rng, (2, 9_000_001), "int8")
    for divisor in b, np.float16(3):
        expected = a / divisor
        out = np.ones(len(a) + 1, expected.dtype)[1:]  # touched, and off the start of a line
        assert_array_equal(hl.divide(a, divisor, out=out, device="cpu"), expected, strict=True)


def test_many_alternating_axes_broadcast(device, rng):
    a, b = noise(rng, (2, 1) * 5, "int32"), noise(rng, (1, 2) * 5, "int32")
    assert_array_equal(hl.add(a, b, device=device), a + b)


@pytest.mark.parametrize("name", ["add", "divide"])
def test_dtypes_promote_as_in_numpy(device, rng, name):
    arrays = [noise(rng, 35, dtype) for dtype in INTEGERS + FLOATS] + [rng.random(35) < 0.5]
    # A GPU's OpenCL builds a program for each pair.
    for a, b in itertools.product(arrays, arrays[:: 1 if name == "add" else 5]):
        result = getattr(hl, name)(hl.asarray(a, device), b)
        assert_array_equal(result.to_numpy(), numpy_s(name, a, b), strict=True)


@pytest.mark.parametrize(
    ("name", "a", "b"),
    [
        ("add", np.float32([1]), 0.5),
        ("add", 2, np.int32([1])),
        ("add", np.int32([1]), 0.5),
        ("add", np.bool_([True]), 2),
        ("add", np.uint8([200]), np.int64(100)),
        ("subtract", 2, np.uint8([3])),
        ("subtract", np.uint64([2**64 - 1]), 2**63),
        ("multiply", np.float16([3]), 0.1),
        ("multiply", np.int8([3]), True),
        ("divide", np.uint8([3]), 300),
        ("divide", -1, np.uint8([3])),
        ("divide", np.float32([1]), 3),
        ("divide", 1, 4),
        ("maximum", np.int16([-5, 5]), 0),
    ],
)
def test_numbers_promote_as_in_numpy_2(device, name, a, b):
    assert_array_equal(getattr(hl, name)(a, b, device=device), numpy_s(name, a, b), strict=True)


def test_out_may_overlap_an_input(device):
    x = np.array([1.0, 2, 4, 8])
    hl.add(x[:-1], x[1:], out=x[1:], device=device)
    assert_array_equal(x, [1, 3, 6, 12])
    x = np.arange(100_000)
    hl.add(x[:-1], x[1:], out=x[1:], device=device)
    assert_array_equal(x[1:], 2 * np.arange(1, 100_000) - 1)
    hl.add(x, x[-1:], out=x, device=device)
    assert (x[0], x[-1]) == (199_997, 2 * 199_997)


@pytest.mark.parametrize("length", [1, 15, 55, 1000, 7697, 100_003])
def test_a_sum_in_place_meets_each_element_once(device, length):
    total, ones = (hl.asarray(np.ones(length, np.int32), device) for _ in range(2))
    hl.add(total, ones, out=total)
    assert_array_equal(total.to_numpy(), np.full(length, 2))


@pytest.mark.parametrize("order", [(2, 1, 0), (1, 2, 0), (0, 2, 1)])
def test_arrays_that_are_transposed_alike_give_a_result_that_is_too(device, rng, order):
    a, b = (rng.random((5, 6, 7), np.float32).transpose(order) for _ in range(2))
    for other in (b, 2, b[0], np.ascontiguousarray(b)):
        result = hl.subtract(other, a, device=device)
        np.testing.assert_array_equal(result, other - a, strict=True)
        assert result.strides == (other - a).strides or np.ndim(other) == 2


def test_a_transposed_tensor_gives_a_transposed_result(torch):
    x = torch.arange(12.0).reshape(3, 4).T
    result = hl.add(x, x)
    assert (result.tolist(), result.stride()) == ((x + x).tolist(), x.stride())
