"""Filters a CuPy array on the current stream, without copying it or waiting for the GPU."""

import cupy

import hotloop as hl

with cupy.cuda.Stream(non_blocking=True):
    image = cupy.ones((2048, 2048), cupy.float32)
    sums = hl.correlate(image, [[1, 1, 1]] * 3, mode="constant")  # the result is a CuPy array
    print(type(sums).__module__, sums[0, 0], sums[1, 1])
