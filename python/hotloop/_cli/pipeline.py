"""Takes images from file to file, several at a time.

Other threads decode and encode. This one runs the kernels and replaces the files, so an interrupt
reaches both, and nothing that is left running can touch the disk.
"""

import collections
import dataclasses
import os
import queue
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from hotloop._cli.jobs import progress, report
from hotloop._io import images
from hotloop._io.files import check_replaceable, replace_file
from hotloop._io.images import ImageFile
from hotloop._io.images.pages import Page
from hotloop._runtime import memory

_T = TypeVar("_T")

_BUDGET = 2**31  # bytes for all images in progress; one that needs more runs alone
_PER_FILE_ERRORS = (OSError, ValueError, MemoryError)


def in_background(step: Callable[[], _T]) -> Future[_T]:
    """Runs `step` in a daemon thread. An executor would wait at exit for a codec to finish."""
    future: Future[_T] = Future()

    def work() -> None:
        try:
            future.set_result(step())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


@dataclasses.dataclass
class _Job:
    source: str
    target: Path
    file: ImageFile | None = None
    cost: int = 0


@dataclasses.dataclass
class Pipeline:
    open: Callable[[str], ImageFile]
    cost: Callable[[ImageFile], int]  # the peak memory that one image needs
    transform: Callable[[list[Page]], list[Page]]
    quality: int
    strips: bool

    def __post_init__(self) -> None:
        self._waiting: collections.deque[_Job] = collections.deque()
        self._running: dict[str, int] = {}  # the cost, by source
        self._finished_steps: queue.SimpleQueue[tuple[_Job, Future[Any]]] = queue.SimpleQueue()
        self._most_running = len(os.sched_getaffinity(0)) + 1
        self._failures = 0

    def run(self, label: str, outputs: Mapping[str, Path]) -> int:
        """Reports each file that fails, does the rest, and returns how many failed."""
        self._waiting.extend(_Job(source, target) for source, target in outputs.items())
        with progress(label, len(outputs) if len(outputs) > 1 else None) as self._advance:
            while self._waiting or self._running:
                self._start_those_that_fit()
                if self._running:
                    self._next_step(*self._finished_steps.get())
        return self._failures

    def _start_those_that_fit(self) -> None:
        while self._waiting and len(self._running) < self._most_running:
            job = self._waiting[0]
            try:
                if job.file is None:
                    job.file = self.open(job.source)
                    job.cost = self.cost(job.file)
                    images.check_fits(job.target, job.file.headers, job.file.is_animation)
                    if job.target.exists():
                        check_replaceable(job.target)
                if self._running and not _fits_in_memory(job.cost + sum(self._running.values())):
                    return
                memory.require(job.cost, job.source)
            except _PER_FILE_ERRORS as error:
                self._finish(job, error)
            else:
                self._running[job.source] = job.cost
                self._start(job, job.file.decode)
            self._waiting.popleft()

    def _next_step(self, job: _Job, step: Future[Any]) -> None:
        """Takes a job on from `step`, which has either decoded its input or encoded its result."""
        try:
            outcome = step.result()
            if isinstance(outcome, bytes):
                job.target.parent.mkdir(parents=True, exist_ok=True)
                replace_file(job.target, outcome)
                self._finish(job)
                return
            pages = self.transform(outcome)
            if self.strips:
                pages = [page._replace(metadata=page.metadata.stripped()) for page in pages]
            self._start(job, lambda: images.encode(job.target, pages, self.quality))
        except _PER_FILE_ERRORS as error:
            self._finish(job, error)

    def _start(self, job: _Job, step: Callable[[], Any]) -> None:
        in_background(step).add_done_callback(lambda done: self._finished_steps.put((job, done)))

    def _finish(self, job: _Job, error: Exception | None = None) -> None:
        if error is not None:
            self._failures += 1
            report(error, about=job.source)
            error.__traceback__ = error.__cause__ = error.__context__ = None  # they hold pixels
        self._running.pop(job.source, None)
        self._advance(1)


def _fits_in_memory(size: int) -> bool:
    try:
        memory.require(size, "")
    except MemoryError:
        return False
    return size <= _BUDGET
