"""Adds, measures and filters lists and NumPy arrays. NumPy arrays are used without a copy."""

import numpy as np

import hotloop as hl

print(hl.add([1, 2, 3], [10, 20, 30]))
print(hl.paired_distances([2, -1], [-2, -3], "canberra"))

image = np.array([[1, 2, 4, 8]], np.float32)
hl.correlate(image, [[1, 1, 1]], mode="constant", out=image)
print(image)

red = np.array([[[200, 1, 2, 20]]], np.uint8)
print(hl.image.add(red, red, alpha="opaque"))
