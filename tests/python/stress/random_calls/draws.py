"""Random choices, lengths and values."""

import numpy as np

INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def length(rng, most):
    """From 1 to `most`: as often beside the edge of a vector or a tile as anywhere else."""
    most = max(most, 1)
    found = int((most + 1) ** rng.random() ** 0.6)
    if rng.random() < 0.5:
        edge = 2 ** (found.bit_length() - 1)
        found = edge * pick(rng, 1, 1, 2, 3) + pick(rng, -1, 0, 0, 1)
    return min(max(found, 1), most)


def lengths(rng, count, most, elements):
    """`count` lengths of at most `most`, whose product is at most `elements`."""
    found = []
    for _ in range(count):
        found.append(length(rng, min(most, elements)))
        elements //= found[-1]
    return [found[i] for i in rng.permutation(count)]


def effort(rng):
    """A factor for a case's size. Most are small, so that there can be many."""
    return int(rng.choice([1, 4, 40], p=[0.8, 0.19, 0.01]))


def holder(dtype):
    """NumPy has no bfloat16, so its values are held as float32."""
    return np.dtype("float32" if dtype == "bfloat16" else dtype)


def to_nearest(values, dtype):
    """Rounds half to even. Integers saturate, and take NaN as 0."""
    if dtype == "bfloat16":
        exponents = np.maximum(np.frexp(values)[1], -125) - 8
        values = np.ldexp(np.rint(np.ldexp(values, -exponents)), exponents)
    elif dtype in INTEGERS:
        whole = np.rint(np.where(np.isnan(values), 0, values).astype(np.longdouble))
        values = np.clip(whole, *np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], whole.dtype))
    return np.asarray(values).astype(holder(dtype))


def any_bits(rng, shape, dtype):
    """Every value of the dtype is as likely as any other."""
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    size = holder(dtype).itemsize
    bits = rng.integers(0, 256**size, shape, f"u{size}")
    if dtype == "bfloat16":
        bits &= 0xFFFF0000
    return bits.view(holder(dtype))


def extremes(dtype):
    """The huge and the subnormal."""
    info = np.finfo(holder(dtype))
    sizes = [
        0.99 * float(info.max),
        info.max / 7,
        info.tiny,
        info.tiny / 8,
        info.smallest_subnormal,
    ]
    return [sign * float(size) for size in sizes for sign in (1, -1)]


def sprinkle(rng, values, specials):
    """Puts a few of `specials` in random places."""
    if values.size:
        for _ in range(pick(rng, 1, 1, 2, 6)):
            values.flat[rng.integers(values.size)] = pick(rng, *specials)


def sometimes_repeated(rng, values):
    """Now and then gives one axis a stride of 0."""
    if values.ndim == 0 or rng.random() > 0.06:
        return values
    first = (slice(None),) * rng.integers(values.ndim) + (slice(1),)
    return np.broadcast_to(values[first], values.shape)
