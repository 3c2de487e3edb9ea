"""What the tests of the drop-ins share."""

import numpy as np

from hotloop._compat import replay, sums

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"]
FLOATS = ["float32", "float64", "complex64", "complex128"]


def sample(rng, shape, dtype):
    """Integers fill their type, up to 20 bits."""
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if "int" in dtype:
        limits = np.iinfo(dtype)
        return rng.integers(max(limits.min, -(2**20)), min(limits.max, 2**20), shape, dtype, True)
    values = rng.normal(size=shape) + (1j * rng.normal(size=shape) if "complex" in dtype else 0)
    return np.asarray(values, dtype)


def assert_same(result, expected, off_by=0):
    """Integers are within `off_by`, and floats within the error of their sums."""
    assert type(result) is type(expected)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "fc":
        share = 2e-5 if np.finfo(expected.dtype).bits == 32 else 1e-12
        allowed = share * max(np.abs(np.nan_to_num(expected)).max(initial=0), 1)
        np.testing.assert_allclose(result, expected, rtol=0, atol=allowed)
    elif off_by:
        np.testing.assert_allclose(result.astype(int), expected.astype(int), rtol=0, atol=off_by)
    else:
        np.testing.assert_array_equal(result, expected != 0 if result.dtype == bool else expected)


def assert_agree(ours, peer, name, *args, off_by=0, **options):
    expected = getattr(peer, name)(*args, **options)
    assert_same(getattr(ours, name)(*args, **options), expected, off_by)


def sums_exactly(image, weights, options):
    """Whether hotloop promises exact sums: all is whole, and the result's dtype holds every sum."""
    pixels, weights = np.asarray(image, float), np.asarray(weights, float)
    is_whole = all(
        np.array_equal(x, np.round(x)) for x in (pixels, weights, options.get("cval", 0))
    )
    limit = 2**24 if options["dtype"] == "float32" else 2**53
    return is_whole and np.abs(pixels).max(initial=0) * np.abs(weights).sum() < limit


def spy_on_native_calls(monkeypatch, inexact=False):
    """Lists each native filter's (image, options).

    With `inexact`, "auto" sums come out as low as the contract allows.
    """
    calls = []
    slide = sums.slide

    def watched(image, taps, dtype, method, out=None, **epilogue):
        options = {"dtype": dtype, "cval": taps.cval, "out": out}
        calls.append((image, options))
        if inexact and method == "auto" and not sums_exactly(image, taps.weights, options):
            narrow = {"float32", "uint8", "int8", "uint16", "int16", "bool"}
            is_single = {str(image.dtype), dtype} <= narrow and epilogue.get("margin") is None
            weights = np.asarray(taps.weights, float) * (1 - (5e-7 if is_single else 5e-14))
            taps = taps._replace(weights=weights)
        return slide(image, taps, dtype, method, out, **epilogue)

    monkeypatch.setattr(sums, "slide", watched)
    monkeypatch.setattr(replay, "_MOST_PIXELS", -1)
    return calls
