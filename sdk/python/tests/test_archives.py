"""Unpacking hostile archives. Code that has taken over the guest agent can send any archive that it likes."""

import io
import os
import tarfile

import pytest

import paddock
from paddock._dockerignore import Ignored
from paddock._pack import pack_directory
from paddock._unpack import unpack

FILE, DIRECTORY, LINK, HARD = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


def archive(*entries, mode=0o644):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for kind, name, *link in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.mode, entry.size = kind, "".join(link), mode, 4 * (kind == FILE)
            tar.addfile(entry, io.BytesIO(b"evil"))
    return io.BytesIO(out.getvalue())


@pytest.fixture
def target(tmp_path):
    (tmp_path / "target").mkdir()
    (precious := tmp_path / "precious").write_text("mine")
    before = precious.stat()
    yield tmp_path / "target"
    after = precious.stat()
    assert sorted(os.listdir(tmp_path)) == ["precious", "target"] and precious.read_text() == "mine"
    assert (after.st_nlink, after.st_mode, after.st_mtime) == (1, before.st_mode, before.st_mtime)


@pytest.mark.parametrize(
    "entries",
    [
        [(FILE, "../precious")],
        [(FILE, "a/../../precious")],
        [(FILE, "{outside}/precious")],
        [(LINK, "up", ".."), (FILE, "up/precious")],
        [(LINK, "up", ".."), (FILE, "up/new/file")],
        [(LINK, "up", ".."), (DIRECTORY, "up")],
        [(HARD, "copy", "../precious")],
        [(LINK, "up", ".."), (HARD, "copy", "up/precious")],
    ],
)
def test_entries_that_escape_the_target_are_refused(target, entries):
    with pytest.raises(paddock.TransferError):
        unpack(archive(*[(kind, name.format(outside=target.parent), *link) for kind, name, *link in entries]), target)


def test_a_link_is_replaced_and_not_written_through(target):
    unpack(archive((LINK, "a", "../precious"), (HARD, "b", "a"), (FILE, "a"), (FILE, "b"), (HARD, "c", "b")), target)
    assert [(target / name).read_text() for name in sorted(os.listdir(target))] == ["evil"] * 3


def test_devices_and_set_id_bits_are_dropped(target):
    unpack(archive((tarfile.CHRTYPE, "device"), (tarfile.FIFOTYPE, "pipe"), (FILE, "program"), mode=0o6755), target)
    assert os.listdir(target) == ["program"] and (target / "program").stat().st_mode & 0o7100 == 0o100


@pytest.mark.parametrize("length", [0, 514, 1024, 1100])
def test_a_truncated_archive_is_an_error(target, length):
    with pytest.raises(paddock.TransferError, match="damaged"):
        unpack(io.BytesIO(archive((FILE, "a"), (FILE, "b")).read(length)), target)
    assert [path.read_text() for path in target.iterdir()] == ["evil"] * (length >= 1024)


def test_dockerignore(tmp_path):
    kept = ["#x", "README.md", "docs/a.md", "keys/public", "src/a.py", "x10"]
    for name in [*kept, ".env", "a.md", "keys/private", "src/deep/a.pyc", "b.pyc", "x1", "y2", "build/out"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    ignored = Ignored("#x\n/.env\n*.md\n!README.md\n keys/ \n!keys/public\n**/*.pyc\nx?\ny[0-9]\n./build\n")
    with tarfile.open(fileobj=io.BytesIO(b"".join(pack_directory(tmp_path, ignored)))) as tar:
        assert [entry.name for entry in tar if entry.isfile()] == kept
