"""References, in extended precision, that share no code with hotloop; and small helpers."""

import json
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

MODES = {
    "reflect": "symmetric",
    "constant": "constant",
    "nearest": "edge",
    "mirror": "reflect",
    "wrap": "wrap",
}


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def skip_or_fail(kind, reason):
    if kind in os.environ.get("HOTLOOP_REQUIRE", "").replace(" ", "").split(","):
        pytest.fail(f"HOTLOOP_REQUIRE names {kind}, but: {reason}")
    pytest.skip(reason)


def run(*command, env=None, cwd=None):
    return subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        timeout=600,
        env=os.environ | (env or {}),
        cwd=cwd,
    )


def output_of(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python_output(script, **options):
    return output_of(sys.executable, "-c", textwrap.dedent(script), **options)


def in_fresh_process(function, *arguments):
    """Calls a test module's function in a new interpreter. Its result comes back as JSON."""
    script = f"""
        import json, sys
        sys.path.insert(0, {os.path.dirname(os.path.dirname(__file__))!r})
        from {function.__module__} import {function.__name__} as function
        print(json.dumps(function(*{arguments!r})))
    """
    return json.loads(python_output(script))


def correlate_reference(image, weights, mode="reflect", cval=0.0, origin=(0, 0), extent="same"):
    """Over the last two axes. Gives the result and, for each output, sum|w| * max|x|."""
    image, weights = np.asarray(image, np.longdouble), np.asarray(weights, np.longdouble)
    pads = [(0, 0)] * (image.ndim - 2)
    for taps, shift in zip(weights.shape, origin, strict=True):
        before = taps // 2 + shift
        pads.append(
            {"same": (before, taps - 1 - before), "valid": (0, 0), "full": (taps - 1,) * 2}[extent]
        )
    extra = {"constant_values": cval} if mode == "constant" else {}
    padded = np.pad(image, pads, MODES[mode], **extra)
    rows, columns = np.maximum(np.subtract(padded.shape[-2:], weights.shape) + 1, 0)
    total = np.zeros((*image.shape[:-2], rows, columns), np.longdouble)
    sizes, largest = np.abs(padded.astype(np.float64)), np.zeros(total.shape)
    with np.errstate(invalid="ignore"):
        for i, j in np.argwhere(weights).tolist():
            window = np.s_[..., i : i + rows, j : j + columns]
            total += weights[i, j] * padded[window]
            np.fmax(largest, sizes[window], out=largest)
    return total, largest * np.abs(weights).sum()


def assert_within(result, expected, bound):
    """Element by element, with NaN and infinities in the same places."""
    result = np.asarray(result)
    assert result.shape == expected.shape
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(result[~finite], expected[~finite].astype(result.dtype))
    with np.errstate(invalid="ignore"):
        wrong = finite & ~(np.abs(result - expected) <= bound)
    assert not wrong.any(), (
        f"{wrong.sum()} wrong, first at {np.argwhere(wrong)[0]}: "
        f"{result[wrong][0]} for {expected[wrong][0]}"
    )


def assert_filtered(result, image, weights, **options):
    expected, scale = correlate_reference(image, weights, **options)
    assert_within(result, expected, scale * (1e-5 if result.dtype == np.float32 else 1e-13))
