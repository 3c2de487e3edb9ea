"""Where the C library and its headers are."""

from pathlib import Path

from hotloop import _core


def library_path() -> str:
    """The path of libhotloop.so, for ctypes or a linker."""
    return str(Path(_core.__file__).parent / "lib" / "libhotloop.so")


def include_dir() -> str:
    """The folder that holds hotloop/hotloop.h."""
    return str(Path(_core.__file__).parent / "include")
