import argparse
import atexit
import os
import runpy
import sys

from hotloop import accel


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m hotloop.accel",
        usage="%(prog)s [--report] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description="Runs a program with hotloop under scipy.ndimage, scipy.signal, "
        "scipy.spatial.distance and cv2.",
    )
    add = parser.add_argument
    add("--report", action="store_true", help="at exit, list what was taken and what was passed on")
    add("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as python -m does")
    add("script", nargs=argparse.REMAINDER, metavar="SCRIPT", help="with its arguments")
    given = parser.parse_args()
    sys.argv[:] = [*(given.module or []), *given.script]
    if not sys.argv:
        parser.error("give a script, or -m and a module")
    if not given.module and not os.path.exists(sys.argv[0]):
        parser.error(f"there is no file {sys.argv[0]!r}")
    if given.report:
        atexit.register(lambda: print(accel.report(), file=sys.stderr))
    accel.install()
    if given.module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
