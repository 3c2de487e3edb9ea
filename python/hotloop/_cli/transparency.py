"""Filtering a picture that may have an alpha channel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop._cli.kernels import Kernel
from hotloop._image_files.appearance import has_alpha, rounded

BLUR_BYTES = 22  # for each pixel: four float planes, the filter's own, and two masks
_FAINTEST_FLOAT = 1e-6  # alpha below this may be an FFT's rounding


def filter_image(image: NDArray[Any], kernel: Kernel, mode: str, device: object) -> NDArray[Any]:
    """A blur spreads alpha along with the colours. Other kernels leave alpha as it is."""
    if not has_alpha(image):
        result = np.empty_like(image)
        kernel.apply(image, mode=mode, out=result, device=device)
        return result
    result = image.copy()
    if kernel.blur_gain is None:
        kernel.apply(image[:, :, :-1], mode=mode, out=result[:, :, :-1], device=device)
        return result

    # Each colour counts in proportion to its alpha, so an unseen one cannot leak into view.
    alpha = image[:, :, -1].astype(np.float32)
    cover = kernel.apply(alpha, mode=mode, device=device)
    cover /= kernel.blur_gain
    is_seen = cover > (_FAINTEST_FLOAT if image.dtype.kind == "f" else 0.5)
    for channel in range(image.shape[2] - 1):
        light = kernel.apply(image[:, :, channel] * alpha, mode=mode, device=device)
        np.divide(light, cover, out=light, where=is_seen)
        np.copyto(result[:, :, channel], rounded(light, image.dtype), where=is_seen)
    if image.dtype.kind == "f":
        np.minimum(cover, alpha.max(), out=cover)  # rounding must not take it past opaque
    result[:, :, -1] = rounded(cover, image.dtype)
    return result
