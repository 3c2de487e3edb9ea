"""hotloop demo: each job on real data, checked against SciPy and timed beside it."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import distance
from skimage import data
from sklearn.datasets import load_digits

import hotloop as hl
from hotloop import _devices
from hotloop._io import images

_SIDE = 400  # of each panel in the picture
_DIGITS_SHOWN = 8  # along each side


def _timed(call: Callable[[], Any], device: hl.Device) -> tuple[Any, float]:
    """The result, and the best time of a few runs."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        result = call()
        _devices.synchronize(device)
        times.append(time.perf_counter() - start)
    return result, min(times)


class _Report:
    def __init__(self, device: hl.Device) -> None:
        self.device = device
        self.all_right = True
        print(
            f"hotloop {hl.__version__} on {device} ({device.model}), with the data already there\n"
        )
        print(f"{'job':<44}{'hotloop':>10}{'peer':>18}{'speed-up':>10}  largest error")

    def compare(
        self, job: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any], bound: float
    ) -> NDArray[Any]:
        resident, our_time = _timed(ours, self.device)
        expected, their_time = _timed(theirs, self.device)
        result: NDArray[Any] = resident.to_numpy()
        error = np.abs(result.astype(np.float64) - expected).max() / np.abs(expected).max()
        self.all_right &= bool(error <= bound)
        print(
            f"{job:<44}{our_time * 1e3:7.2f} ms  {peer} {their_time * 1e3:7.2f} ms"
            f"{their_time / our_time:9.1f}x  {error:.1e} {'ok' if error <= bound else 'WRONG'}"
        )
        return result


def _filter(report: _Report) -> tuple[NDArray[Any], NDArray[Any]]:
    photo = data.astronaut()
    planes = np.ascontiguousarray(photo.transpose(2, 0, 1), np.float32)
    taps = np.exp(-0.5 * (np.arange(-3, 4) / 1.5) ** 2)
    unsharp = -2 * np.outer(taps, taps) / taps.sum() ** 2
    unsharp[3, 3] += 3
    resident = hl.asarray(planes, report.device)
    sharp = report.compare(
        "sharpen a 512 x 512 colour photo, 7 x 7",
        lambda: hl.correlate(resident, unsharp, axes=(-2, -1)),
        "SciPy",
        lambda: ndimage.correlate(planes, unsharp[np.newaxis]),
        bound=1e-5,
    )
    return photo, np.clip(np.rint(sharp), 0, 255).astype(np.uint8).transpose(1, 2, 0)


def _add(report: _Report) -> tuple[NDArray[Any], NDArray[Any]]:
    coffee, rocket = data.coffee(), data.rocket()[:400, :600].copy()
    a, b = hl.asarray(coffee, report.device), hl.asarray(rocket, report.device)
    total = report.compare(
        "add two 600 x 400 photos, saturating",
        lambda: hl.image.add(a, b),
        "NumPy",
        lambda: coffee + np.minimum(rocket, 255 - coffee),
        bound=0,
    )
    return coffee[:, 100:], total[:, 100:]


def _neighbours(report: _Report) -> tuple[NDArray[Any], NDArray[Any], float]:
    digits, labels = load_digits(return_X_y=True)
    resident = hl.asarray(digits.astype(np.float32), report.device)
    distances = report.compare(
        f"Canberra distances among {len(digits):,} digits",
        lambda: hl.cdist(resident, resident, "canberra"),
        "SciPy",
        lambda: distance.cdist(digits, digits, "canberra"),
        bound=1e-5,
    )
    np.fill_diagonal(distances, np.inf)
    nearest = distances.argmin(axis=1)

    def sheet(rows: NDArray[Any]) -> NDArray[Any]:
        cells = digits[rows[: _DIGITS_SHOWN**2]].reshape(_DIGITS_SHOWN, _DIGITS_SHOWN, 8, 8)
        spaced = np.pad(cells, ((0, 0), (0, 0), (1, 1), (1, 1)))
        grey = 255 - np.block([list(row) for row in spaced]) * 255 / 16
        zoom = _SIDE // len(grey)
        return np.kron(grey[:, :, np.newaxis], np.ones((zoom, zoom, 3))).astype(np.uint8)

    return sheet(np.arange(len(digits))), sheet(nearest), np.mean(labels[nearest] == labels)


def run(device_name: str | None, picture: str) -> bool:
    """Returns whether every result was right."""
    images.format_of(picture)
    report = _Report(_devices.named_or_best(device_name))
    photos = [_filter(report), _add(report)]
    digits, neighbours, agreement = _neighbours(report)
    columns = [np.vstack([panel[:_SIDE, :_SIDE] for panel in pair]) for pair in photos]
    hl.image.write(picture, np.hstack([*columns, np.vstack([digits, neighbours])]))
    print(f"\n{agreement:.1%} of the digits have the same label as their nearest neighbour.")
    print(f"Saved {picture}: before above; sharpened, added and nearest neighbours below.")
    return report.all_right
