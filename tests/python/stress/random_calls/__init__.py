"""Random calls of every operation. Case N is a pure function of the seed and N.

A theme fixes what OpenCL compiles a program for, which is the dtypes or the metric. The cases take
the themes in turn, and one test runs one theme, so few programs are built by two workers.
"""

import numpy as np

from random_calls import arithmetic, distances, filters, images, ranks, structured_filters

THEMES = filters.THEMES | distances.THEMES | images.THEMES | arithmetic.THEMES
THEMES |= structured_filters.THEMES | ranks.THEMES
ROTATION = [name for name, theme in THEMES.items() for _ in range(theme.share)]


def theme_of(number):
    return ROTATION[number % len(ROTATION)]


@np.errstate(all="ignore")
def make_case(seed, number):
    return THEMES[theme_of(number)].make(np.random.default_rng([seed, number]))
