"""hotloop.jax under jit, grad and vmap."""

import functools
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hotloop as hl
from support import output_of, python_output
from support.training import CALLS, FILTERS, call_and_inputs, each_of

jax = pytest.importorskip("jax")
hj = pytest.importorskip("hotloop.jax")
check_grads = pytest.importorskip("jax.test_util").check_grads
jnp = jax.numpy


@pytest.fixture(params=["cpu", "cuda"])
def platform(request):
    if request.param == "cuda":
        request.getfixturevalue("cuda_jax")
    with jax.default_device(jax.devices(request.param)[0]):
        yield request.param


@pytest.fixture
def wide():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


def assert_same(found, expected):
    for result, native in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        native = native.astype(jax.dtypes.canonicalize_dtype(native.dtype))
        assert_array_equal(np.asarray(result), native, strict=True)


USES = {
    "correlate": lambda on, x: on.correlate(x, np.eye(3) / 7, mode="constant", cval=np.nan),
    "bytes": lambda on, x: on.convolve(x.astype("uint8"), [1, -2], axes=0, dtype="int16"),
    "gaussian": lambda on, x: on.gaussian_filter(
        x.astype("int32"), (1, 0), order=1, dtype="float32"
    ),
    "uniform": lambda on, x: on.uniform_filter(x, 4, origin=(1, -1), nodata=3, nan_policy="omit"),
    "median": lambda on, x: on.median_filter(x.astype("uint16"), 3, mode="wrap"),
    "percentile": lambda on, x: on.percentile_filter(x, 30, footprint=[[1, 0, 1], [0, 1, 1]]),
    "minimum": lambda on, x: on.minimum_filter(x > 4, footprint=x[:2, :2] >= 0),
    "maximum": lambda on, x: on.maximum_filter(x, 2, axes=1, origin=-1),
    "integer rows": lambda on, x: on.cdist(x.astype("int8"), x[:3].astype("int8"), "cityblock"),
    "halves": lambda on, x: on.pdist(x.astype("float16"), "minkowski", p=3, w=np.arange(9.0)),
    "packed": lambda on, x: on.pdist(x.astype("uint8"), "jaccard", packed=True),
    "knn": lambda on, x: on.knn(x, x, 3, "seuclidean", exclude_self=1.0),
    "no rows": lambda on, x: on.knn(x[:0], x, 2),
    "one pair": lambda on, x: on.paired_distances(x[0].astype("int32"), x[1]),
    "function": lambda on, x: on.cdist(x, x, lambda u, v: np.max(abs(u - v) * np.arange(9))),
    "map": lambda on, x: on.map(lambda a, b: (a * b + 0.5, a > b), x, x[0]),
    "subnormal": lambda on, x: on.map(lambda a: a * 1e-41, x),
    "stencil": lambda on, x: on.stencil(lambda w: w[0] - w[1], x, (2, 3), mode="mirror"),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_results_are_the_native_calls_alone_compiled_and_batched(rng, platform, use):
    class Native:
        def __getattr__(self, name):
            return functools.partial(getattr(hl, name), device=platform)

    samples = rng.integers(0, 9, (2, 8, 9)).astype(np.float32)
    expected = [use(Native(), it) for it in samples]
    call = functools.partial(use, hj)
    assert_same(call(jnp.asarray(samples[0])), expected[0])
    stacked = jax.tree.map(lambda *it: np.stack(it), *expected)
    assert_same(jax.jit(jax.vmap(call))(samples), stacked)


@each_of(CALLS)
def test_check_grads(rng, platform, wide, name):
    call, inputs = call_and_inputs(name, hj, rng)
    order = 2 if name in FILTERS else 1
    check_grads(jax.jit(call), [jnp.asarray(it) for it in inputs], order, ["rev"], eps=1e-6)


@each_of(CALLS)
def test_vmap_of_grad_in_32_bits_is_a_loop_s(rng, platform, name):
    call, inputs = call_and_inputs(name, hj, rng, batch=(2,))
    step = jax.jit(jax.value_and_grad(lambda *it: (call(*it) ** 2).sum(), range(len(inputs))))
    shared = [None if k == 1 else 0 for k in range(len(inputs))]
    for axes in {(0,) * len(inputs), tuple(shared)}:
        given = [it if at == 0 else it[1] for it, at in zip(inputs, axes, strict=True)]
        found, expected = jax.vmap(step, axes)(*given), step(*(it[1] for it in inputs))
        for result, alone in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
            assert_allclose(result[1], alone, atol=1e-4 * abs(alone).max())


def test_vmap_is_one_call_and_no_loop():
    step = jax.vmap(jax.grad(lambda x, w: (hj.correlate(x, w) ** 2).sum(), 1), (0, None))
    text = jax.jit(step).lower(jnp.ones((5, 8, 8)), jnp.ones((3, 3))).compile().as_text()
    assert (text.count('"hotloop_correlate"'), text.count(" while(")) == (2, 0)


def test_two_like_calls_that_need_different_gradients_get_both():
    x, y = jnp.array([[3.0, 4.0]]), jnp.zeros((1, 2))
    found = jax.grad(lambda it: (hj.cdist(it, y) + 2 * hj.cdist(y, it)).sum())(x)
    assert_allclose(found, [[1.8, 2.4]], rtol=1e-6)


def test_grad_of_vmap_and_of_scan(rng, platform):
    images, weights = jnp.asarray(rng.normal(size=(3, 6, 7))), jnp.ones((2, 2))
    whole = jax.grad(lambda w: (hj.correlate(images, w, axes=(1, 2)) ** 2).sum())(weights)
    for over in (lambda function: jax.vmap(function)(images), lambda it: jax.lax.map(it, images)):
        loss = lambda w, over=over: (over(lambda x: hj.correlate(x, w)) ** 2).sum()  # noqa: E731
        assert_allclose(jax.grad(loss)(weights), whole, rtol=1e-5)


def test_bfloat16_has_gradients_of_its_own_dtype(platform):
    x = jnp.array([[3, 4], [0, 0]], jnp.bfloat16)
    for call in hj.pdist, lambda it: hj.uniform_filter(it, 2), lambda it: hj.map(np.exp, it):
        found = jax.grad(lambda it, call=call: call(it).sum())(x)
        expected = jax.grad(lambda it, call=call: call(it).sum())(x.astype(jnp.float32))
        assert found.dtype == jnp.bfloat16
        assert_allclose(found.astype(jnp.float32), expected, rtol=0.01)


def test_an_array_that_jit_captures_may_be_a_setting():
    sigma, image = jnp.array([1.0, 2.0]), jnp.eye(5)
    found = jax.jit(lambda it: hj.gaussian_filter(it, sigma))(image)
    assert_array_equal(found, hj.gaussian_filter(image, (1, 2)))


def test_sigma_needs_a_radius_only_where_it_has_no_value():
    peak = lambda sigma, **it: hj.gaussian_filter(np.eye(9)[4], sigma, **it)[4]  # noqa: E731
    assert jax.grad(peak)(1.0) == jax.grad(functools.partial(peak, radius=4))(1.0)
    with pytest.raises(TypeError, match="pass radius"):
        jax.jit(peak)(1.0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: hj.correlate(x, [[1]], mode="symmetric"), ValueError, "^correlate: mode is"),
        (lambda x: hj.correlate(x, [1]), ValueError, "^correlate: .* axes is required"),
        (lambda x: hj.correlate(x, x, cval=x[0, 0]), TypeError, "^correlate: cval is traced"),
        (lambda x: hj.correlate(x, x, dtype="int64"), TypeError, "jax_enable_x64"),
        (lambda x: hj.median_filter(x), TypeError, "^median_filter: give size or footprint"),
        (lambda x: hj.cdist(x, x.T), ValueError, "^cdist: .* differ in the number of features"),
        (lambda x: hj.cdist(x, x * 1j), TypeError, "^cdist: cannot use y: .*complex64"),
        (
            lambda x: hj.cdist(x, [[2**40] * 3]),
            ValueError,
            "^cdist: y has integers that do not fit",
        ),
        (lambda x: hj.cdist(x, np.ma.masked_all((1, 3))), ValueError, "^cdist: .* masked cells"),
        (lambda x: hj.knn(x, x, 5), ValueError, "^knn: k is 5"),
        (
            lambda x: hj.pdist(x, lambda u, v: u @ v, p=2),
            TypeError,
            "^pdist: a function takes no p",
        ),
        (lambda x: hj.map(lambda a: a if a > 0 else -a, x), TypeError, "^map: the formula"),
        (lambda x: hl.pdist(x), TypeError, "use hotloop.jax"),
    ],
)
def test_bad_arguments_are_named_while_the_function_is_traced(call, error, message):
    with pytest.raises(error, match=message):
        jax.eval_shape(call, jnp.ones((4, 3)))


def test_a_bad_value_that_only_the_run_finds_is_an_error():
    rows = jax.device_put(np.ones((2, 2), np.float32), jax.devices("cpu")[0])
    with pytest.raises(Exception, match="pdist: w must be non-negative"):
        hj.pdist(rows, w=-rows[0]).block_until_ready()


def test_what_has_no_gradient_says_so():
    x = jnp.ones((3, 2))
    for call in (lambda it: hj.pdist(it, "hamming"), lambda it: hj.median_filter(it, 3)):
        with pytest.raises(NotImplementedError, match="has no gradient"):
            jax.grad(lambda it, call=call: call(it).sum())(x)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        jax.jacrev(jax.grad(lambda it: hj.pdist(it).sum()))(x)


def test_sharded_images_have_the_gradients_of_whole_ones():
    script = """
        import jax, numpy as np, hotloop.jax as hj
        images, weights = np.random.default_rng(0).random((2, 4, 5, 5), np.float32)
        loss = lambda x, w: (hj.correlate(x, w, axes=(1, 2)) ** 2).sum()
        expected = jax.grad(loss, (0, 1))(images, weights[0])
        in_parts = lambda x, w: jax.lax.psum(loss(x, w), "parts")
        specs = {"in_specs": (jax.P("parts"), jax.P()), "out_specs": jax.P()}
        for kind in jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit:
            with jax.set_mesh(jax.make_mesh([2], ["parts"], axis_types=(kind,))):
                sharded = jax.device_put(images, jax.P("parts"))
                for function in loss, jax.shard_map(in_parts, **specs):
                    found = jax.jit(jax.grad(function, (0, 1)))(sharded, weights[0])
                    print(all(map(np.allclose, found, expected)))
    """
    env = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    assert python_output(script, env=env).split() == ["True"] * 4


@pytest.mark.alone
def test_results_and_scratch_come_from_the_memory_that_xla_holds(cuda_jax):
    script = """
        import jax, jax.numpy as jnp, hotloop.jax as hj
        side = int((0.3 * jax.devices()[0].memory_stats()["bytes_limit"] / 0.75 / 4) ** 0.5)
        rows = jnp.arange(side, dtype=jnp.float32)[:, None]
        print(int(jax.jit(lambda it: hj.cdist(it, it, "cityblock").max())(rows)) == side - 1)
        image = jnp.ones((side // 2, side // 2))
        total = lambda it: hj.uniform_filter(it, 3, mode="mirror").sum()
        print(float(jax.grad(total)(image)[9, 9]))
    """
    found = python_output(script, env={"XLA_PYTHON_CLIENT_PREALLOCATE": "true"})
    assert found.split()[-2:] == ["True", "1.0"]


def test_the_chamfer_example_fits_its_points(platform):
    example = Path(__file__).parents[3] / "examples" / "chamfer_loss.py"
    output = output_of(sys.executable, example, "300", env={"JAX_PLATFORMS": platform})
    losses = [[float(it) for it in line.split()[2:5:2]] for line in output.splitlines()[-2:]]
    assert_allclose(losses[0], losses[1], rtol=0.05)
    assert losses[0][1] < losses[0][0] / 5
