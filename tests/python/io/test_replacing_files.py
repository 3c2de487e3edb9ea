"""A file that is replaced keeps its owner and its mode."""

import errno
import os
import stat
import struct
from pathlib import Path

import numpy as np
import pytest

import hotloop as hl
from hotloop._io import files
from support.images import hotloop, load, save

COMMANDS = {
    "out.png": "filter in.png out.png --kernel 1 --overwrite",
    "out.csv": "pdist in.csv -o out.csv",
}


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("in.png", np.uint8([[7]]))
    Path("in.csv").write_text("0,0\n3,4\n")
    for name in COMMANDS:
        Path(name).write_text("old" * 1000)


def rights(path):
    status = os.stat(path)
    return stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid


@pytest.mark.parametrize(("name", "command"), COMMANDS.items())
def test_a_read_only_file_is_refused(capsys, name, command):
    os.chmod(name, 0o444)
    assert hotloop(command) == 1
    assert f"{name}: the file is write-protected" in capsys.readouterr().err
    with pytest.raises(PermissionError):
        files.replace_file(name, b"new")
    assert Path(name).read_text() == "old" * 1000


@pytest.mark.parametrize("mode", [0o600, 0o664])
@pytest.mark.parametrize(("name", "command"), COMMANDS.items())
def test_the_owner_and_mode_stay_and_the_draft_is_never_more_open(monkeypatch, name, command, mode):
    os.chmod(name, mode)
    if os.geteuid() == 0:
        os.chown(name, 1234, 4321)
    before, drafts, create = rights(name), [], os.open

    def watched(path, *rest):
        descriptor = create(path, *rest)
        drafts.append(rights(descriptor)[0])
        return descriptor

    monkeypatch.setattr(os, "open", watched)
    assert hotloop(command) == 0
    assert drafts == [0o600]
    assert rights(name) == before
    assert not Path(name).read_bytes().startswith(b"old")


def test_a_file_that_cannot_be_given_back_to_its_owner_is_rewritten_in_place(monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    before = os.stat("out.png").st_ino, sorted(os.listdir())
    monkeypatch.setattr(os, "fchmod", refuse)
    hl.image.write("out.png", np.uint8([[9]]))
    assert (os.stat("out.png").st_ino, sorted(os.listdir())) == before
    assert load("out.png").tolist() == [[9]]
    assert b"old" not in Path("out.png").read_bytes()


def test_an_access_list_is_kept_and_none_is_gained_from_the_folder():
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]  # 1234 may read
    access_list = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *it) for it in entries)
    try:
        os.setxattr("out.png", "system.posix_acl_access", access_list)
        os.setxattr(".", "system.posix_acl_default", access_list)
    except OSError:
        pytest.skip("this file system has no access lists")
    assert [hotloop(command) for command in COMMANDS.values()] == [0, 0]
    assert os.getxattr("out.png", "system.posix_acl_access") == access_list
    assert "system.posix_acl_access" not in os.listxattr("out.csv")
