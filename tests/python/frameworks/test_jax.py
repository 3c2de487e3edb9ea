"""JAX's 32-bit results, and its tracers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from hotloop import cv2
from hotloop.scipy import ndimage, signal


@pytest.fixture
def jnp(jax):
    return jax.numpy


def test_an_integer_result_that_might_not_fit_is_refused(jnp):
    a, b = jnp.int32([2**31 - 1]), jnp.uint32([2**31])
    for call in (
        lambda: hl.add(a, b, saturate=True),
        lambda: hl.explain(hl.add, a, b),
        lambda: hl.correlate(a, [2], dtype="int64"),
        lambda: ndimage.correlate(a, [2], output=np.int64),
        lambda: ndimage.correlate(b, [1.5], output=np.uint64),
        lambda: signal.convolve2d(a[None], [[2]]),
    ):
        with pytest.raises(TypeError, match=r"the result is u?int64.*jax_enable_x64"):
            call()


def test_such_a_result_may_go_to_an_out_that_holds_it(jnp):
    out = np.zeros(1, np.int64)
    assert hl.add(jnp.int32([2**31 - 1]), jnp.uint32([2**31]), out=out) == [2**32 - 1]


def test_floats_and_indices_come_in_32_bits_and_explain_says_so(jnp):
    rows = jnp.int32([[0, 0], [3, 4]])
    distances, indices = hl.knn(rows, rows, 2)
    assert_array_equal(np.asarray(distances), np.float32([[0, 5], [0, 5]]), strict=True)
    assert_array_equal(np.asarray(indices), np.int32([[0, 1], [1, 0]]), strict=True)
    plan = hl.explain(hl.cdist, rows, rows)
    assert plan.dtype == hl.cdist(rows, rows).dtype == "float32"
    assert str(plan).endswith("float32 because JAX's 64 bits are off")
    assert "indices int32" in hl.explain(hl.knn, rows, rows, 1).dtype_reason
    assert hl.explain(hl.add, rows, rows).dtype_reason == ""


def test_an_index_s_radius_search_comes_in_32_bits(jnp):
    rows = jnp.int32([[0, 0], [3, 4], [9, 9]])
    expected = np.float32([0, 5, 0, 5, 0]), np.int32([0, 1, 1, 0, 2]), np.int32([0, 2, 4, 5])
    for found, wanted in zip(hl.Index(rows).radius_neighbors(rows, 5), expected, strict=True):
        assert_array_equal(np.asarray(found), wanted, strict=True)


def test_more_rows_than_int32_can_index_are_refused(jnp):
    data = np.broadcast_to(np.float32(0), (2**31 + 1, 1))
    with pytest.raises(ValueError, match="data has more rows than JAX's 32-bit indices"):
        hl.explain(hl.knn, jnp.zeros((1, 1)), data, 1)


def test_bools_and_a_python_integer_give_int32_as_in_jax(jnp):
    assert_array_equal(np.asarray(hl.add(jnp.array([True]), 2)), np.int32([3]), strict=True)


def test_a_drop_in_s_intermediate_result_is_not_narrowed(jnp):
    assert cv2.absdiff(jnp.int32([[2**30 + 3]]), 0.25).tolist() == [[2**30 + 3]]


def test_with_64_bits_on_nothing_is_narrowed(jax, jnp):
    jax.config.update("jax_enable_x64", True)
    try:
        a, b = jnp.int32([2**31 - 1]), jnp.uint32([2**31])
        assert hl.add(a, b).tolist() == [2**32 - 1]
        assert hl.explain(hl.divide, a, b).dtype == hl.divide(a, b).dtype == "float64"
    finally:
        jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize("transform", ["jit", "vmap", "jacfwd", "jacrev"])
def test_a_tracer_is_refused_by_name(jax, jnp, transform):
    for call in (lambda x: hl.add(x, 1), lambda x: hl.pdist([x, x]), ndimage.sobel):
        with pytest.raises(TypeError, match="it is a JAX tracer"):
            getattr(jax, transform)(call)(jnp.ones((2, 2)))
