"""Replaces a file so that a failure leaves the old one intact, and success keeps permissions."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_ACCESS_LIST = "system.posix_acl_access"


def replace_file(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Opens a temporary draft, which replaces `path` unless the block raises."""
    check_replaceable(path)
    target = Path(os.path.realpath(path))  # a link's target is replaced, and the link stays
    draft = target.with_name(f".hotloop-{os.urandom(8).hex()}.tmp")
    try:
        if _is_special(path):
            with open(path, "wb") as stream:  # a pipe or a device cannot be replaced
                yield stream
            return
        is_new = not target.exists()
        mode = 0o666 if is_new else target.stat().st_mode & 0o600
        with open(draft, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            can_move = is_new or _copy_permissions(file.fileno(), target)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if can_move:
                draft.replace(target)
            else:
                _copy_into(target, file)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft), str(target)):
            raise  # it is not about this file, or has its own message
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def _copy_permissions(draft: int, target: Path) -> bool:
    """Gives the draft the target's owner, access list and mode. Returns whether that worked."""
    old, new = target.stat(), os.fstat(draft)
    with contextlib.suppress(OSError):  # it has a list only if it inherited the folder's
        os.removexattr(draft, _ACCESS_LIST)
    try:
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.fchown(draft, old.st_uid, old.st_gid)
        if access_list := _access_list(target):
            os.setxattr(draft, _ACCESS_LIST, access_list)
        os.fchmod(draft, stat.S_IMODE(old.st_mode))
    except OSError:
        return False
    return True


def _access_list(path: Path) -> bytes | None:
    try:
        return os.getxattr(path, _ACCESS_LIST)
    except OSError:
        return None


def _copy_into(target: Path, draft: BinaryIO) -> None:
    """Only root may give a file away, so another user's file is rewritten from the whole draft."""

    def copy() -> None:
        draft.seek(0)
        file.seek(0)
        shutil.copyfileobj(draft, file)
        file.truncate()
        os.fsync(file.fileno())

    with target.open("r+b") as file:
        old_size = os.fstat(file.fileno()).st_size
        try:  # a full disk must show before the first old byte is lost
            os.posix_fallocate(file.fileno(), 0, max(1, os.fstat(draft.fileno()).st_size))
        except OSError:
            file.truncate(old_size)
            raise
        try:
            copy()
        except (KeyboardInterrupt, SystemExit):
            copy()  # half of each file would be of no use
            raise


def _is_special(path: str | os.PathLike[str]) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


def _is_protected(path: str | os.PathLike[str]) -> bool:
    """Root may write anything, but a file with no write permission at all is meant to stay."""
    return os.path.exists(path) and not (os.access(path, os.W_OK) and os.stat(path).st_mode & 0o222)


def check_replaceable(path: str | os.PathLike[str]) -> None:
    """Raises the most common errors of `replacing`, so that a caller can fail before long work."""
    folder = Path(os.path.realpath(path)).parent
    if os.path.isdir(path):
        code = errno.EISDIR
    elif _is_special(path):
        return
    elif not folder.is_dir():
        code = errno.ENOENT
    elif _is_protected(path):
        raise PermissionError(errno.EACCES, "the file is write-protected", os.fspath(path))
    elif not os.access(folder, os.W_OK):
        code = errno.EACCES
    else:
        return
    raise OSError(code, os.strerror(code), os.fspath(path))
