"""Blurs a Zarr image that is larger than both workers' memory together. Usage: dask_zarr.py"""

import tempfile

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import hotloop as hl
import hotloop.dask as hd

SHAPE, CHUNKS = (76_000, 4000), (512, 4000)  # 1,216 MB of float32
# The limit is in bytes for each worker. It leaves room for CuPy, which Dask imports if it is
# installed, and which makes an idle worker hold 300 MB.
WORKERS, MEMORY_LIMIT = 2, 600_000_000
SIGMA, FREQUENCY = 2, 2 * np.pi / 100  # in pixels, and in radians per pixel


def waves():
    """A product of two cosines that continue smoothly into a reflected border.

    A Gaussian blur only scales such an image, so the right answer is known for every pixel.
    """
    down, across = (
        da.cos(FREQUENCY * (da.arange(length, chunks=chunk) + 0.5)).astype(np.float32)
        for length, chunk in zip(SHAPE, CHUNKS, strict=True)
    )
    return da.outer(down, across)


def main():
    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=MEMORY_LIMIT,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster) as client:
        # Dask's workers already use the cores, so each call gets one thread.
        client.register_worker_callbacks(lambda: hl.set_num_threads(1))
        waves().to_zarr(f"{folder}/image.zarr")

        image = da.from_zarr(f"{folder}/image.zarr")
        hd.gaussian_filter(image, SIGMA, truncate=5).to_zarr(f"{folder}/blurred.zarr")

        expected = image * np.float32(np.exp(-((SIGMA * FREQUENCY) ** 2)))
        error = abs(da.from_zarr(f"{folder}/blurred.zarr") - expected).max().compute()

    if not error < 1e-5:
        raise SystemExit(f"a pixel is wrong by {error}")
    print(
        f"blurred {image.nbytes // 10**6} MB on {WORKERS} workers of {MEMORY_LIMIT // 10**6} MB, "
        "and every pixel is within 1e-5"
    )


if __name__ == "__main__":
    main()
