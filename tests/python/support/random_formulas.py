"""Seeded random formulas, and how far rounding may move their results."""

import numpy as np

from support.assertions import assert_within

# No result leaves float32's range unless its argument is infinite.
SMOOTH = [
    np.negative,
    np.square,
    np.sin,
    np.cos,
    np.tanh,
    np.arctan,
    np.arcsinh,
    lambda a: np.exp(-a * a / 64),
    lambda a: np.log1p(a * a),
    lambda a: np.sqrt(a * a + 1),
    lambda a: 1 / (2 + a * a),
]
ROUGH = [np.abs, np.sqrt, np.log, np.cbrt, np.reciprocal, lambda a: np.clip(a, -0.5, 1.5)]
OF_TWO = [np.add, np.subtract, np.multiply, np.add, lambda a, b: a / (1 + b * b)]
# NumPy's extreme of 0 and -0 is either one, so 0 is added to it.
ROUGH_OF_TWO = [np.divide, np.hypot] + [
    lambda a, b, extreme=extreme: extreme(a, b) + 0.0
    for extreme in (np.minimum, np.maximum, np.fmax)
]
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0]


def _exactly(value):
    return value


def expression(rng, count, depth, is_smooth=False):
    """A function of `rounded`, which it applies to each result, and of `count` values."""

    def pick(options):
        return options[rng.integers(len(options))]

    def part():
        return expression(rng, count, depth - 1, is_smooth)

    first, second = rng.integers(count, size=2)
    kind = rng.random()
    if depth == 0:
        return lambda rounded, *values: values[first]
    a, b = part(), part()
    if kind < 0.3:
        one = pick(SMOOTH if is_smooth else SMOOTH + ROUGH)
        return lambda rounded, *values: rounded(one(a(rounded, *values)))
    if kind < 0.4:
        number = float(np.float32(rng.normal()))
        return lambda rounded, *values: rounded(number * a(rounded, *values))
    if kind < 0.5 and first != second:
        return lambda rounded, *values: np.where(
            values[first] < values[second], a(rounded, *values), b(rounded, *values)
        )
    two = pick(OF_TWO if is_smooth else OF_TWO + ROUGH_OF_TWO)
    return lambda rounded, *values: rounded(two(a(rounded, *values), b(rounded, *values)))


def metric(rng, features, is_smooth=False):
    """A function of `rounded` and two rows. Some need a pass over each row, or two over a pair."""
    weights = rng.uniform(0.5, 2, features).astype(np.float32)
    terms = [expression(rng, 3, rng.integers(1, 4), is_smooth) for _ in range(2)]
    reductions = [(np.sum, np.mean, np.max, np.min)[it] for it in rng.integers(4, size=2)]
    form, index = rng.integers(5), int(rng.integers(-features, features))

    def function(rounded, u, v):
        def reduced(k, u, v):
            # Each term is moved by itself, as the partial sums are.
            values = rounded(terms[k](rounded, u, v, weights) + 0 * u)
            return rounded(reductions[k](values, axis=-1, keepdims=True))

        if form == 1:
            u = rounded(u - rounded(np.mean(rounded(u), axis=-1, keepdims=True)))
        total = reduced(0, u, v)
        if form == 2:
            total = rounded(total * np.tanh(reduced(1, v, u)))
        elif form == 3:
            total = rounded(np.mean(rounded(np.sin(u - total) * v), axis=-1, keepdims=True))
        elif form == 4:
            total = rounded(total + rounded(u[..., [index]] * v[..., [0]]))
        return total[..., 0]

    return function


def plain(function):
    """As a user would write it."""
    return lambda *values: function(_exactly, *values)


def values_for(rng, shape, dtype, specials=0.0):
    values = rng.uniform(0.25, 3, shape) * rng.choice([-1, 1, 1, 1], shape)
    odd = rng.random(shape) < specials
    return np.where(odd, rng.choice(SPECIAL, shape), values).astype(dtype)


@np.errstate(all="ignore")
def assert_agrees(result, function, *values):
    """With NumPy in float64, as nearly as that agrees with itself when its steps are rounded."""
    result, rng = np.asarray(result), np.random.default_rng(0)
    info = np.finfo(result.dtype)
    values = [np.asarray(it, np.float64) for it in values]
    expected = np.broadcast_to(function(_exactly, *values), result.shape)

    def rounding(signs):
        return lambda value: value * (1 + 4 * float(info.eps) * rng.choice(signs, np.shape(value)))

    trials = [[-1], [1], *[[-1, 1]] * 8]
    others = np.array(
        [np.broadcast_to(function(rounding(it), *values), result.shape) for it in trials]
    )
    spread = np.where(others == expected, 0, abs(others - expected)).max(axis=0)
    is_stable = np.isfinite(spread) | np.isnan(others).all(axis=0) & np.isnan(expected)
    bound = 8 * spread + 8 * float(info.eps) * abs(expected) + 1e-30
    assert_within(result[is_stable], expected[is_stable], bound[is_stable])
