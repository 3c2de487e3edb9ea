"""A user's program, for `mypy --strict` and not to be run. An ignore that is not needed fails."""

from pathlib import Path
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop import cv2
from hotloop.scipy import ndimage, signal
from hotloop.scipy.spatial import distance

pixels = assert_type(hl.image.read(Path("in.png"), page=0), NDArray[Any])
hl.image.write("out.png", hl.image.composite(pixels, pixels, offset=(1, 2)))

device = assert_type(hl.devices(), list[hl.Device])[0]
assert_type((device.kind, device.memory, device.is_gpu), tuple[str, int, bool])
resident = assert_type(hl.asarray(pixels, device), hl.Array)
assert_type((resident.shape, resident.device), tuple[tuple[int, ...], hl.Device])
assert_type(resident.to_numpy(), NDArray[Any])
assert_type((hl.__version__, hl.library_path(), hl.get_num_threads()), tuple[str, str, int])
assert_type(hl.explain(hl.add, pixels, 1).shape, tuple[int, ...])
failure: RuntimeError = hl.DeviceError()

# A result's kind depends on where the arguments lie, so it may be declared as any.
edges: NDArray[np.float32] = hl.correlate(pixels, [[-1, 0, 1]], mode="wrap", axes=(0, 1))
blurred: hl.Array = hl.gaussian_filter(resident, (1, 2.5), dtype=np.float32, device="cpu")
assert_type(hl.knn(edges, edges, 3, "minkowski", p=3), tuple[Any, Any])

ndimage.sobel(signal.convolve2d(edges, [[1]], "same"), axis=0)
cv2.GaussianBlur(pixels, (5, 5), 0, borderType=assert_type(cv2.BORDER_REPLICATE, int))
assert_type(distance.directed_hausdorff(edges, edges), tuple[float, int, int])
assert_type(distance.is_valid_y(distance.pdist(edges, distance.canberra)), bool)

hl.correlate(pixels, [1], border="wrap")  # type: ignore[call-arg]
hl.knn(edges, edges, "cosine")  # type: ignore[arg-type]
hl.image.blend(pixels, pixels, "half")  # type: ignore[arg-type]
hl.no_such_filter(pixels)  # type: ignore[attr-defined]
