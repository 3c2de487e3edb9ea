"""Deconvolves a volume by Richardson-Lucy, beside scikit-image. Usage: deconvolve.py [DEVICE]"""

import sys
import time

import numpy as np
from skimage import restoration

import hotloop as hl

ITERATIONS = 10
device = sys.argv[1] if len(sys.argv) > 1 else "cpu"

# Beads, seen through a microscope whose blur is a double cone along the depth.
z, y, x = np.mgrid[-7:8, -7:8, -7:8]
widths = 1 + z**2 / 6
psf = np.exp(-(y**2 + x**2) / widths) / widths
psf = (psf / psf.sum()).astype(np.float32)
random = np.random.default_rng(0)
beads = np.where(random.random((48, 128, 128)) < 1e-3, 20_000, 20).astype(np.float32)
seen = random.poisson(hl.convolve(beads, psf, mode="constant")).astype(np.float32)


def richardson_lucy(observed):
    estimate = hl.asarray(np.full(observed.shape, 0.5, np.float32), device)
    observed = hl.asarray(observed, device)
    for _ in range(ITERATIONS):
        ratio = hl.divide(observed, hl.convolve(estimate, psf, mode="constant"))
        hl.multiply(estimate, hl.correlate(ratio, psf, mode="constant"), out=estimate)
    return estimate.to_numpy()


def timed(function):
    function()  # loads the kernels
    start = time.perf_counter()
    return function(), time.perf_counter() - start


ours, our_time = timed(lambda: richardson_lucy(seen))
theirs, their_time = timed(lambda: restoration.richardson_lucy(seen, psf, ITERATIONS, clip=False))
difference = np.abs(ours - theirs).max() / theirs.max()
print(f"The results differ by {difference:.1e} of the brightest voxel.")
print(f"hotloop on {device}: {our_time:.3f} s; scikit-image: {their_time:.3f} s")
