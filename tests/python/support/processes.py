"""One job of each kind, and forked children, for the tests of threads and memory."""

import os
import traceback

import numpy as np

import hotloop as hl

WEIGHTS = np.arange(81).reshape(9, 9) / 7
# Each takes a float32 matrix, which may be resident, and a device.
JOBS = [
    lambda x, device: hl.correlate(x, WEIGHTS, method="direct", device=device),
    lambda x, device: hl.correlate(x, WEIGHTS[:3, :3], device=device),
    lambda x, device: hl.correlate(x, WEIGHTS, method="fft", device=device),
    lambda x, device: hl.gaussian_filter(x, 2, device=device),
    lambda x, device: hl.cdist(x, np.eye(90, x.shape[1], dtype="f4"), "canberra", device=device),
    lambda x, device: hl.paired_distances(x, np.ones(x.shape[1], "f4"), device=device),
    lambda x, device: hl.paired_distances(*np.asarray(x).reshape(2, -1), device=device),
    lambda x, device: hl.pdist(x, "correlation", device=device),
    lambda x, device: hl.knn(np.eye(9, x.shape[1], dtype="f4"), x, 5, "canberra", device=device)[0],
    lambda x, device: hl.knn(np.eye(9, x.shape[1], dtype="f4"), x, 5, "canberra", device=device)[1],
    lambda x, device: hl.add(x, x, device=device),
]


def every_job(x, device):
    return [np.asarray(job(x, device)) for job in JOBS]


def status_of_fork(child):
    """What `child` returns in a forked process: 255 if it raises, or minus a fatal signal."""
    if (process := os.fork()) == 0:
        try:
            os._exit(child())
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(255)
    return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
