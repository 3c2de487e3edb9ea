"""Where the C library and its headers are."""

from pathlib import Path

from hotloop import _core


def library_path() -> str:
    """Finds the C library, for ctypes or a linker.

    Returns
    -------
    str
        The path of the file.

    Examples
    --------
    >>> hl.library_path().rpartition("/")[2]
    'libhotloop.so.1'
    """
    return str(Path(_core.__file__).parent / "lib" / "libhotloop.so.1")


def include_dir() -> str:
    """Finds the C headers, for a compiler.

    Returns
    -------
    str
        The folder that holds hotloop/hotloop.h.

    Examples
    --------
    >>> hl.include_dir().endswith("include")
    True
    """
    return str(Path(_core.__file__).parent / "include")
