import re

import numpy as np
import pytest

import hotloop as hl
from hotloop._ops.distances import FORMULA_METRICS
from support.distance_reference import METRICS, WEIGHTED

IMAGE, TAPS, BYTES = np.ones((4, 5)), np.ones((3, 3)), np.ones((4, 5, 4), np.uint8)
OVERLAPPING = np.lib.stride_tricks.as_strided(np.ones(8), (4, 5), (8, 8))
UNALIGNED = np.zeros(161, np.uint8)[1:].view(np.float64).reshape(4, 5)


def correlate(**options):
    return lambda: hl.correlate(IMAGE, TAPS, **options)


def add_into(out):
    return lambda: hl.add(IMAGE, IMAGE, out=out)


WRONG_VALUES = {
    "correlate: weights must have an axis": lambda: hl.correlate(BYTES, 1),
    "not be empty, but have shape (0, 3)": lambda: hl.correlate(IMAGE, np.ones((0, 3))),
    "not be empty, but have shape ()": lambda: hl.correlate(IMAGE, 2),
    "convolve: image of shape (2,) has fewer axes": lambda: hl.convolve([1, 2], TAPS),
    "(0, 1) for H x W x C, or (-2, -1) for a batch": lambda: hl.correlate(BYTES, TAPS),
    "axes names axis 1 twice": correlate(axes=(1, -1)),
    "axes holds 2 but image has 2 axes": correlate(axes=(0, 2)),
    "axes has 3 values, but weights has 2 axes": correlate(axes=(0, 1, 2)),
    "axes is empty": correlate(axes=()),
    "origin is 2 but must be from -1 to 1": correlate(origin=2),
    "origin has 3 values": correlate(origin=(0, 0, 0)),
    "origin applies only to the extent 'same'": correlate(origin=1, extent="full"),
    "mode is 'edge'; use one of reflect": correlate(mode="edge"),
    "extent is 'all'": correlate(extent="all"),
    "method is 'magic'": correlate(method="magic"),
    "device is 'gpu'; use 'cpu', 'cuda' or 'opencl'": correlate(device="gpu"),
    "device is 'cuda:x'": correlate(device="cuda:x"),
    "device is 'cuda:-1'": correlate(device="cuda:-1"),
    "cdist: x must be 2-D": lambda: hl.cdist([1, 2], IMAGE),
    "(4, 5) and y of shape (3, 3) differ in the number": lambda: hl.cdist(IMAGE, TAPS),
    "pdist: x must be 2-D": lambda: hl.pdist([1, 2]),
    "knn: queries must be 2-D": lambda: hl.knn([1, 2], IMAGE, 1),
    "(4, 5) and data of shape (3, 3) differ in the number": lambda: hl.knn(IMAGE, TAPS, 1),
    "out has shape (4,) but the result has shape (6,)": lambda: hl.pdist(IMAGE, out=np.ones(4)),
    "paired_distances: y is a scalar": lambda: hl.paired_distances([1], 1),
    "(4, 5) and y of shape (3, 5) do not broadcast": lambda: hl.paired_distances(IMAGE, IMAGE[1:]),
    "unknown metric 'cosh'; the metrics are braycurtis": lambda: hl.cdist(IMAGE, IMAGE, "cosh"),
    "unknown metric ''": lambda: hl.cdist(IMAGE, IMAGE, ""),
    "add: a of shape (4, 5) and b of shape (3, 3)": lambda: hl.add(IMAGE, TAPS),
    "b is 4294967296, which does not fit": lambda: hl.add(np.int32([1]), 2**32),
    "cannot use a: it has masked cells": lambda: hl.add(np.ma.array([1], mask=[True]), 1),
    "cannot use b: setting an array element": lambda: hl.add(IMAGE, [[1], [1, 2]]),
    "cannot use a: it has more than 16 axes": lambda: hl.add(np.ones((1,) * 17), 1),
    "out has shape (5, 4) but the result has shape (4, 5)": add_into(np.ones((5, 4))),
    "out is read-only": add_into(np.broadcast_to(IMAGE, (4, 5))),
    "not in the machine's byte order": add_into(IMAGE.astype(">f8")),
    "out has strides that put several elements in one place": add_into(OVERLAPPING),
    "out is not aligned": add_into(UNALIGNED),
    "a is 4 x 5 and b is 3 x 5": lambda: hl.image.add(BYTES, BYTES[1:]),
    "b must be H x W, or H x W x C with 1 to 4": lambda: hl.image.add(BYTES, BYTES.swapaxes(1, 2)),
    "image.blend: the images differ in size": lambda: hl.image.blend(BYTES, BYTES[1:], 0.5),
    "t is nan, but must be finite": lambda: hl.image.blend(BYTES, BYTES, np.nan),
    "top must be H x W": lambda: hl.image.composite(BYTES[0, 0], BYTES),
    "subtract: b is -1, which does not fit": lambda: hl.subtract(BYTES, -1),
    "alpha is 'over'": lambda: hl.image.add(BYTES, BYTES, alpha="over"),
    "the count is negative": lambda: hl.set_num_threads(-1),
}
WRONG_TYPES = {
    "cannot use image: its dtype, complex128": lambda: hl.correlate(IMAGE + 1j, TAPS),
    "cannot use weights: its dtype, <U4": lambda: hl.correlate(IMAGE, "blur"),
    "cannot use x: its dtype, object": lambda: hl.cdist(None, IMAGE),
    "dtype must be an integer or float type": correlate(dtype=bool),
    "dtype differs from out's, float64": correlate(dtype="f4", out=IMAGE.copy()),
    "out has dtype bool": correlate(out=IMAGE > 0),
    "bfloat16, which NumPy lacks": correlate(dtype="bfloat16"),
    "cval must be a real number": correlate(cval="0"),
    "origin must hold integers": correlate(origin=0.5),
    "metric must be a name": lambda: hl.cdist(IMAGE, IMAGE, 3),
    "out has dtype int32 but the result has dtype float64": add_into(IMAGE.astype("i4")),
    "pdist: out has dtype float32": lambda: hl.pdist(IMAGE, out=np.ones(6, "f4")),
    "out must be an array, not a list": add_into(IMAGE.tolist()),
    "subtract: a and b both have dtype bool": lambda: hl.subtract([True], [True]),
    "t must be a number, not a str": lambda: hl.image.blend(BYTES, BYTES, "half"),
    "offset must be two integers": lambda: hl.image.composite(BYTES, BYTES, offset=(1.5, 2)),
    "image.add: a has dtype float64": lambda: hl.image.add(IMAGE, BYTES),
    "is not one of hotloop's operations": lambda: hl.explain(print),
}


ROWS = np.random.default_rng(0).random((9, 3))
DISTANCE_CALLS = {
    "paired_distances": lambda x, metric, **given: hl.paired_distances(x, x, metric, **given),
    "cdist": lambda x, metric, **given: hl.cdist(x, x, metric, **given),
    "pdist": hl.pdist,
    "knn": lambda x, metric, **given: hl.knn(x, x, 1, metric, **given),
}
WRONG_PARAMETERS = [
    ("cityblock", "w", [1, 2]),
    ("cityblock", "w", 2),
    ("cityblock", "w", [[1, 2, 3]]),
    ("cityblock", "w", [1, -1, 1]),
    ("jaccard", "w", np.float16([1, 1, -1])),
    ("seuclidean", "V", [1, 2, 3, 4]),
    ("seuclidean", "V", [1, -1e-300, 1]),
    ("mahalanobis", "VI", np.ones(3)),
    ("mahalanobis", "VI", np.eye(3, 4)),
    ("mahalanobis", "VI", np.eye(2)),
    ("minkowski", "p", 0),
    ("minkowski", "p", -1),
    ("minkowski", "p", np.nan),
]
PARAMETERS = {
    "w": (np.ones(3), WEIGHTED),
    "p": (2, ["minkowski"]),
    "V": (np.ones(3), ["seuclidean"]),
    "VI": (np.eye(3), ["mahalanobis"]),
}
each_distance_call = pytest.mark.parametrize("call", DISTANCE_CALLS)


@each_distance_call
@pytest.mark.parametrize(("metric", "name", "value"), WRONG_PARAMETERS)
def test_a_wrong_parameter_is_named(call, metric, name, value):
    with pytest.raises(ValueError, match=rf"^{call}: .*\b{name}\b"):
        DISTANCE_CALLS[call](ROWS, metric, **{name: value})


@each_distance_call
@pytest.mark.parametrize("name", PARAMETERS)
def test_a_parameter_that_the_metric_does_not_take_is_refused(call, name):
    value, takers = PARAMETERS[name]
    for metric in sorted(set(METRICS) - set(takers)):
        with pytest.raises(TypeError, match=rf"^{call}: (?=.*{metric}).*\b{name}\b"):
            DISTANCE_CALLS[call](ROWS, metric, **{name: value})


@each_distance_call
@pytest.mark.parametrize(
    ("metric", "name", "value"), [("minkowski", "p", "3"), ("cosine", "w", [1j, 1, 1])]
)
def test_a_parameter_of_the_wrong_type_is_named(call, metric, name, value):
    with pytest.raises(TypeError, match=rf"^{call}: .*\b{name}\b"):
        DISTANCE_CALLS[call](ROWS, metric, **{name: value})


@each_distance_call
def test_an_unknown_metric_lists_them_all(call):
    names = ", ".join(sorted([*METRICS, *FORMULA_METRICS, "neg_inner_product"]))
    with pytest.raises(ValueError, match=rf"^{call}: unknown metric.*{names}"):
        DISTANCE_CALLS[call](ROWS, "kulsinski")


@each_distance_call
@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(np.eye(2, 9), id="too few rows"),
        pytest.param(ROWS * [1, 0, 1] + 0.1, id="a constant feature"),
        pytest.param(ROWS[:, [0, 1, 0]], id="a repeated feature"),
    ],
)
def test_a_covariance_with_no_inverse_asks_for_vi(device, call, rows):
    with pytest.raises(ValueError, match=rf"^{call}: .*\bVI\b"):
        DISTANCE_CALLS[call](rows, "mahalanobis", device=device)


@pytest.mark.parametrize(
    ("k", "error"), [(-1, ValueError), (10, ValueError), (2**70, ValueError), (2.0, TypeError)]
)
def test_a_wrong_k_is_named(k, error):
    with pytest.raises(error, match=r"^knn: .*\bk\b"):
        hl.knn(ROWS, ROWS, k)


def test_a_device_that_contradicts_a_parameter_is_refused(accelerator):
    with pytest.raises(ValueError, match=f"device is 'cpu' but w is on {accelerator}:"):
        hl.pdist(ROWS, w=hl.asarray(np.ones(3), accelerator), device="cpu")


@pytest.mark.parametrize("message", WRONG_VALUES)
def test_a_wrong_value_is_named(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        WRONG_VALUES[message]()


@pytest.mark.parametrize("message", WRONG_TYPES)
def test_a_wrong_type_is_named(message):
    with pytest.raises(TypeError, match=re.escape(message)):
        WRONG_TYPES[message]()


@pytest.mark.parametrize("name", ["cpu:1", "cuda:99", "opencl:99"])
def test_a_missing_device_is_never_replaced(name):
    with pytest.raises(hl.DeviceError, match=f"no device {name}|is not available: .*; "):
        hl.add([1], [2], device=name)


def test_a_device_that_contradicts_the_arrays_is_refused(accelerator):
    with pytest.raises(ValueError, match=f"device is 'cpu' but b is on {accelerator}:"):
        hl.add([1], hl.asarray([2], accelerator), device="cpu")


def test_arrays_on_two_devices_are_refused(cuda, accelerator):
    others = [it for it in hl.devices() if it.kind == accelerator and it != "cuda:0"]
    if not others:
        pytest.skip("there is only one CUDA device")
    with pytest.raises(ValueError, match=f"a is on cuda:0 but b is on {others[0]}"):
        hl.add(hl.asarray([1], "cuda:0"), hl.asarray([2], others[0]))


def test_the_library_works_after_running_out_of_memory(device):
    with pytest.raises(MemoryError):
        hl.asarray(np.broadcast_to(1.0, (2**22, 2**22)), device)
    assert hl.add([1], [2], device=device) == [3]
