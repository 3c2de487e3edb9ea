"""Data that could defeat a screen or a tree. Each function gives `count` float64 rows."""

import numpy as np


def noise(rng, count, features):
    return rng.normal(size=(count, features))


def clusters(rng, count, features):
    centres = noise(rng, 30, features)
    return centres[rng.integers(30, size=count)] + 0.3 * noise(rng, count, features)


def tight_clusters_far_away(rng, count, features):
    centres = 1e4 + 100 * noise(rng, 12, features)
    return centres[rng.integers(12, size=count)] + 0.01 * noise(rng, count, features)


def duplicates(rng, count, features):
    """Groups of every size, from single rows to half of them."""
    return noise(rng, count, features)[rng.zipf(1.7, count) % count]


def all_the_same(rng, count, features):
    return np.tile(noise(rng, 1, features), (count, 1))


def lattice(rng, count, features):
    return rng.integers(0, 3 if features > 8 else 12, (count, features)).astype(float)


def huge_rows(rng, count, features):
    rows = noise(rng, count, features)
    rows[[1, count // 2, -3]] *= [[1e30], [1e7], [3e3]]
    return rows


def scales_far_apart(rng, count, features):
    return noise(rng, count, features) * 10.0 ** rng.integers(-25, 25, (count, 1))


def tiny(rng, count, features):
    return noise(rng, count, features) * 1e-30


def sorted_rows(rng, count, features):
    return noise(rng, count, features).cumsum(0)[::-1]


def nan_and_infinity(rng, count, features):
    rows = noise(rng, count, features)
    rows[::7, -1], rows[3::500, 0], rows[5::600, 1], rows[4::50] = np.nan, np.inf, -np.inf, 0
    return rows


def nearly_all_nan(rng, count, features):
    rows = noise(rng, count, features)
    rows[rng.permutation(count)[6:], 0] = np.nan
    return rows


def last_bits(rng, count, features):
    """Groups of rows that differ by a few units in float32's last place."""
    rows = noise(rng, count // 20, features)[rng.integers(count // 20, size=count)]
    return rows * (1 + 2.0**-23 * rng.integers(-2, 3, rows.shape))


KINDS = [
    noise,
    clusters,
    tight_clusters_far_away,
    duplicates,
    all_the_same,
    lattice,
    huge_rows,
    scales_far_apart,
    tiny,
    sorted_rows,
    nan_and_infinity,
    nearly_all_nan,
    last_bits,
]
