"""Writing a file so that a failure leaves the old one as it was."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def replace_file(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Gives a draft to write, which takes the place of `path` if the block ends well."""
    target = Path(os.path.realpath(path))  # a link's target is replaced, and the link stays
    draft = target.with_name(f".hotloop-{os.urandom(8).hex()}.tmp")
    try:
        if _is_special(path):
            with open(path, "wb") as stream:  # a pipe or a device cannot be replaced
                yield stream
            return
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft), str(target)):
            raise  # it is not about this file, or has its own words
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def _is_special(path: str | os.PathLike[str]) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


def check_replaceable(path: str | os.PathLike[str]) -> None:
    """Raises the commonest of `replacing`'s errors, so that they can come before long work."""
    folder = Path(os.path.realpath(path)).parent
    if os.path.isdir(path):
        code = errno.EISDIR
    elif _is_special(path):
        return
    elif not folder.is_dir():
        code = errno.ENOENT
    elif not os.access(folder, os.W_OK):
        code = errno.EACCES
    else:
        return
    raise OSError(code, os.strerror(code), os.fspath(path))
