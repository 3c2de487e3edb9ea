"""An ordinary scikit-image pipeline, which knows nothing of hotloop. Compare the times of:

    python examples/count_coins.py
    python -m hotloop.accel --report examples/count_coins.py

It counts the coins in a mosaic of scikit-image's photograph (Brooklyn Museum, no known copyright
restrictions). An argument sets how many copies lie along each side.
"""

import sys
import time

import numpy as np
from scipy import ndimage
from skimage import data, feature, filters, measure, morphology

copies = int(sys.argv[1]) if len(sys.argv) > 1 else 5
image = np.tile(data.coins(), (copies, copies))
start = time.perf_counter()

smooth = filters.median(image, morphology.disk(3))
flat = morphology.white_tophat(smooth, morphology.footprint_rectangle((71, 71)))
coins = morphology.opening(flat > filters.threshold_otsu(flat), morphology.disk(5))
coins = morphology.closing(coins, morphology.disk(3))
heights = filters.gaussian(coins, sigma=12)
centres = feature.peak_local_max(heights, min_distance=20, threshold_abs=0.3, exclude_border=False)
sizes = np.bincount(measure.label(ndimage.binary_dilation(coins)).ravel())[1:]

print(f"{image.shape[0]} x {image.shape[1]} pixels in {time.perf_counter() - start:.2f} s")
print(f"{len(centres)} coins, whose regions have a median area of {np.median(sizes):.0f} pixels")
