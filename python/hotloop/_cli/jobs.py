"""What the commands that do work have in common."""

import argparse
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

_BAR_DELAY = 0.5  # seconds: shorter work shows no bar


def add_job(commands: Commands, name: str, summary: str) -> argparse.ArgumentParser:
    command = commands.add_parser(name, help=summary, description=summary)
    command.add_argument("--device", help="cpu, cuda, opencl, or a name from 'hotloop devices'")
    return command


def report(error: Exception, about: str = "") -> None:
    """Prints a failure as one line, which names the file that it is `about`."""
    cause = str(error) or ("out of memory" if isinstance(error, MemoryError) else repr(error))
    if isinstance(error, OSError) and error.filename:
        cause = f"{error.filename}: {error.strerror}"
    elif about not in cause:
        cause = f"{about}: {cause}"
    print("hotloop:", " ".join(cause.splitlines()), file=sys.stderr)


@contextlib.contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function that counts steps done. With no `total`, the bar only pulses.

    The bar is on standard error, if that is a terminal and the work is long enough.
    """
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(
        console=Console(stderr=True, soft_wrap=True), transient=True, redirect_stdout=False
    )
    task = bar.add_task(label, total=total)
    timer = threading.Timer(_BAR_DELAY, bar.start)
    timer.start()
    try:
        yield lambda steps: bar.advance(task, steps)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
