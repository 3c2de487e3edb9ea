"""Keeps daemon threads out of PyTorch while the interpreter ends.

PyTorch aborts the process if such a thread is inside it then, and a call on tensors goes there to
make its result. So those threads are first given time to reach the core, where they wait.
"""

import sys
import threading
import time

from hotloop import _core

_SECONDS_TO_ARRIVE = 0.05
# Enough for the remaining exit handlers. It ends because one of them may be joining the thread.
_SECONDS_HELD = 2.0


def hold_daemon_threads() -> None:
    if "torch" in sys.modules and threading.active_count() > 1:
        _core.hold_other_threads(_SECONDS_HELD)
        time.sleep(_SECONDS_TO_ARRIVE)
