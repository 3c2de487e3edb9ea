"""The hotloop command."""

import argparse
import contextlib
import re
import signal
import sys
import threading
from collections.abc import Iterator, Sequence

import hotloop as hl
from hotloop import _devices
from hotloop._cli import distances, images
from hotloop._cli.jobs import add_job, report

_SIGNALLED = 128  # a shell adds the signal's number to this


def _list_devices(_: argparse.Namespace) -> int:
    found = hl.devices()
    for device in found:
        notes = [device.model, f"{device.memory / 2**30:.0f} GiB"]
        if device.kind == "cpu":
            notes.append(f"{hl.get_num_threads()} threads")
        if not device.has_float64:
            notes.append("no float64")
        if fault := _devices.fault_of(device):
            notes.append(f"not usable now: {fault}")
        print(f"{device:<10}{', '.join(notes)}")
    for kind in _devices.KINDS:
        try:
            _devices.find(kind)
        except hl.DeviceError as error:
            print(str(error).removeprefix("devices: "))
    return 0


def _demo(arguments: argparse.Namespace) -> int:
    try:
        from hotloop._cli import demo
    except ModuleNotFoundError as error:
        raise ValueError(
            f"demo: {error.name} is missing; run: pip install scipy scikit-image scikit-learn"
        ) from None
    return 0 if demo.run(arguments.device, arguments.output) else 1


def _bench(arguments: argparse.Namespace) -> int:
    from hotloop import _bench

    if arguments.list:
        print("\n".join(_bench.row_names(arguments.device)))
        return 0
    if arguments.sweep:
        if arguments.rows:
            raise ValueError("bench: --sweep has its own sizes, so it takes no ROW")
        _bench.run_sweep(arguments.device, arguments.sweep, arguments.json, arguments.quick)
        return 0
    is_right = _bench.run(
        arguments.rows, arguments.device, arguments.json, arguments.quick, not arguments.no_peers
    )
    return 0 if is_right else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hotloop", description=hl.__doc__)
    parser.add_argument("--version", action="version", version=f"hotloop {hl.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("devices", help="list the devices").set_defaults(run=_list_devices)

    images.add_commands(commands)
    distances.add_commands(commands)

    command = add_job(commands, "demo", "run each job on real data, and check it against SciPy")
    command.add_argument("-o", "--output", default="hotloop-demo.png", help="the picture to save")
    command.set_defaults(run=_demo)

    command = add_job(commands, "bench", "time each job beside the peers that are installed")
    command.add_argument("rows", nargs="*", metavar="ROW", help="a name, its start, or a glob")
    command.add_argument("--list", action="store_true", help="list the rows")
    command.add_argument("--json", metavar="FILE", help="also write the results as JSON")
    command.add_argument("--quick", action="store_true", help="use small sizes")
    command.add_argument("--no-peers", action="store_true", help="time only hotloop and the copy")
    command.add_argument(
        "--sweep",
        nargs="?",
        const="float32",
        choices=("float32", "float64"),
        help="instead of the rows, time each filter method over the filter's size",
    )
    command.set_defaults(run=_bench)
    return parser


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    words: list[str] = []
    for word in argv:
        # argparse would take -5,10 for an option, unless it is joined to the option before it.
        if words and words[-1] in images.SIGNED_OPTIONS and re.match(r"-[\d.]", word):
            words[-1] += f"={word}"
        else:
            words.append(word)
    parser = _parser()
    arguments, rest = parser.parse_known_args(words)
    if rest and "inputs" in arguments and not any(word.startswith("-") for word in rest):
        # An option stood between the files, as in: *.png --kernel K OUT.
        arguments.inputs += [arguments.output, *rest[:-1]]
        arguments.output = rest[-1]
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return arguments


@contextlib.contextmanager
def _unwinding_when_killed() -> Iterator[None]:
    """Makes these signals unwind the stack, as Ctrl-C does, so that a draft file is removed."""

    def stop(number: int, _: object) -> None:
        raise SystemExit(_SIGNALLED + number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    with contextlib.ExitStack() as restore:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if is_main_thread and signal.getsignal(number) == signal.SIG_DFL:
                restore.callback(signal.signal, number, signal.signal(number, stop))
        yield


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    try:
        with _unwinding_when_killed():
            return int(arguments.run(arguments))
    except (OSError, ValueError, TypeError, MemoryError, hl.DeviceError) as error:
        report(error)
    except KeyboardInterrupt:
        return _SIGNALLED + signal.SIGINT
    return 1
