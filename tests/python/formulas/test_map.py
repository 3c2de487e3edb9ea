"""map gives what NumPy gives, in NumPy's dtypes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from skimage import data

import hotloop as hl
from support.devices import skip_on_pocl

FLOATS = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 1.5, 7, 1e-3, -100.25, 0.999, np.inf, -np.inf, np.nan]
EXACT = """add subtract multiply minimum maximum fmin fmax negative absolute sign square less
    less_equal greater equal not_equal logical_and logical_xor logical_not floor_divide remainder
    fmod isnan isinf isfinite"""
OF_FLOATS = "copysign floor ceil trunc rint signbit heaviside"
OF_INTEGERS = "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift"
ROUNDED = """divide reciprocal sqrt cbrt power hypot arctan2 exp exp2 expm1 log log2 log10 log1p sin
    cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh logaddexp logaddexp2
    deg2rad"""
VECTORISED = """hypot arctan2 exp expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh
    cosh tanh arcsinh arccosh arctanh"""
SCIPY = "erf erfc expit xlogy xlog1py entr rel_entr kl_div"
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


# NumPy gives either zero for these.
ANY_ZERO = "minimum maximum fmin fmax"


def assert_signs_of_zeros(ufunc, result, expected):
    if ufunc.__name__ not in ANY_ZERO.split():
        both = (result == 0) & (expected == 0)
        assert_array_equal(np.signbit(result[both]), np.signbit(expected[both]), ufunc.__name__)


def edge_values(dtype):
    if np.dtype(dtype).kind == "f":
        return np.array(FLOATS, dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([0, 1, 2, 3, 7, 33, 100, high, high - 1, low, low + 1, low and -1], dtype)


def results_of(ufuncs, dtype, device):
    """Each ufunc on every pair of edge values, with NumPy's result. A kernel takes eight."""
    a, b = (it.copy() for it in np.meshgrid(edge_values(dtype), edge_values(dtype)))
    for first in range(0, len(ufuncs), 8):
        some = ufuncs[first : first + 8]

        def function(a, b, some=some):
            return tuple(it(*(a, b)[: it.nin]) for it in some)

        with np.errstate(all="ignore"):
            expected = function(a, b)
        yield from zip(some, hl.map(function, a, b, device=device), expected, strict=True)


@pytest.mark.parametrize("dtype", [*INTEGERS, "float16", "float32", "float64"])
def test_exact_ufuncs_are_exact(device, dtype):
    skip_on_pocl(device, dtype not in ("int8", "float32"))
    names = f"{EXACT} {OF_INTEGERS if dtype in INTEGERS else OF_FLOATS}".split()
    for ufunc, result, expected in results_of([getattr(np, it) for it in names], dtype, device):
        assert_array_equal(result, expected, ufunc.__name__, strict=True)
        assert_signs_of_zeros(ufunc, result, expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_other_ufuncs_are_within_a_few_units_of_the_last_place(device, dtype):
    skip_on_pocl(device, dtype == "float64")
    ufuncs = [getattr(np, it) for it in ROUNDED.split()]
    ufuncs += [getattr(special, it) for it in SCIPY.split()]
    info = np.finfo(dtype)
    for ufunc, result, expected in results_of(ufuncs, dtype, device):
        assert result.dtype == expected.dtype
        cancels = ufunc.__name__ in ("logaddexp", "logaddexp2", "rel_entr", "kl_div")
        atol = 8 * info.eps if cancels else info.tiny
        assert_allclose(result, expected, 16 * info.eps, atol, err_msg=ufunc.__name__)
        assert_signs_of_zeros(ufunc, result, expected)


def hard_floats(dtype, count=4000):
    """Any bits, ordinary values, and those near 0, 1 and the multiples of a right angle."""
    random = np.random.default_rng(0)
    any_bits = random.integers(0, 256, count * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    small = np.exp2(-random.uniform(0, np.finfo(dtype).nmant + 2, count))
    ordinary = [random.normal(size=count), random.uniform(-100, 100, count)]
    near = [small, -small, 1 + small, 1 - small, small - 1, np.arange(-700, 700) * np.pi / 2]
    return np.concatenate([any_bits, *ordinary, *near, FLOATS * 10], dtype=dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", VECTORISED.split())
def test_the_cpus_vectorised_functions_are_accurate_at_every_size(name, dtype):
    ufunc, info = getattr(np, name), np.finfo(dtype)
    with np.errstate(all="ignore"):
        a = hard_floats(dtype)
        b = np.where(np.arange(a.size) % 2, a * np.cos(np.arange(a.size), dtype=dtype), a[::-1])
        expected = ufunc(*np.array([a, b][: ufunc.nin], np.longdouble)).astype(dtype)
    result = hl.map(lambda a, b: ufunc(*(a, b)[: ufunc.nin]), a, b, device="cpu")
    assert_allclose(result, expected, 5 * info.eps, 5 * info.smallest_subnormal)
    assert_signs_of_zeros(ufunc, result, expected)


def test_the_cpus_hypot_gives_the_same_bits_in_either_order(rng):
    a, b = rng.normal(size=(2, 1000))
    assert_array_equal(*hl.map(lambda a, b: (np.hypot(a, b), np.hypot(b, a)), a, b, device="cpu"))


@pytest.mark.parametrize(
    ("first", "second"),
    [("uint8", "int8"), ("bool", "bool"), ("int64", "uint64"), ("float16", "int16"), ("f4", "i4")],
)
def test_dtypes_are_promoted_as_numpy_promotes_them(device, first, second):
    skip_on_pocl(device, first != "uint8")
    a, b = np.arange(100, 140).astype(first), np.arange(-20, 20).astype(second)

    def function(a, b):
        return a + b, a * 2, a * 0.5, a < b, np.where(a > 120, a, b), a + np.float32(1), a < 1000

    for result, expected in zip(hl.map(function, a, b, device=device), function(a, b), strict=True):
        assert_array_equal(result, expected, strict=True)


def changed_in_place(pixel):
    pixel = pixel.astype(np.float32)
    pixel *= 2
    pixel[..., 0] = pixel[..., 1] + 1
    pixel[pixel > 300] = 0
    return pixel


PER_PIXEL = {
    "grey": lambda p: np.rint(p @ np.array([0.25, 0.5, 0.25])).astype(np.uint8),
    "shares": lambda p: p / (p.sum(-1, keepdims=True) + 1),
    "swapped": lambda p: p[..., ::-1],
    "stacked": lambda p: np.stack([p.max(-1), p.min(-1)], -1),
    "mixed": lambda p: p @ np.array([[1, 0], [0.5, 2], [0, -1]], np.float32),
    "scaled": lambda p: (p - np.array([1.0, 2, 3])) * np.linalg.norm(p, axis=-1)[..., None],
    "in place": changed_in_place,
}


@pytest.mark.parametrize("name", PER_PIXEL)
def test_a_pixel_is_computed_from_its_channels(device, name):
    skip_on_pocl(device, name != "shares")
    for image in (data.astronaut()[:64, :128].copy(), data.astronaut()[:37, :45]):
        result, expected = hl.map(PER_PIXEL[name], image, device=device), PER_PIXEL[name](image)
        assert result.dtype == expected.dtype
        assert_allclose(result, expected, 1e-14)


def test_a_long_array_with_an_odd_length(device):
    a = np.arange(2**20 + 3, dtype=np.int32)
    assert_array_equal(hl.map(lambda a, b: a + b, a, a[::-1], device=device), len(a) - 1)
    assert_array_equal(hl.map(lambda a, b: a + b, a, a, device=device), 2 * a)


def test_numbers_empty_arrays_and_scalars():
    assert hl.map(lambda a, k: a * k if k > 1 else a, np.ones(2, "f4"), 3).tolist() == [3, 3]
    assert hl.map(np.add, np.empty((0, 3)), np.ones(3)).shape == (0, 3)
    assert hl.map(np.negative, np.array(2.0)) == -2
    assert hl.map(lambda a: (a,), np.ones(1))[0].tolist() == [1]


def test_out_may_be_an_input_or_overlap_one(device):
    a = np.arange(5000.0)
    assert hl.map(np.square, a, out=a, device=device) is a
    hl.map(np.sqrt, a[:-1], out=a[1:], device=device)
    assert_array_equal(a[1:], np.arange(4999))


def test_resident_arrays_stay_on_their_device(accelerator):
    a = hl.asarray(np.arange(5.0), accelerator)
    for result in hl.map(lambda a: (a + 1, a + np.ones(5)), a):
        assert result.device == a.device
        assert_array_equal(result, np.arange(1, 6))


def test_many_captured_numbers(device):
    coefficients = np.linspace(-1, 1, 200).tolist()

    def polynomial(x):
        total = 0
        for coefficient in coefficients:
            total = total * x + coefficient
        return total

    x = np.linspace(-0.9, 0.9, 101)
    assert_allclose(hl.map(polynomial, x, device=device), polynomial(x), 1e-12)
