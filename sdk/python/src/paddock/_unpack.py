"""Writes what a sandbox sent to the local disk. All of it is taken for hostile."""

import functools
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import IO

from ._stage import resolved, staged, temporary_beside
from .errors import TransferError


@contextmanager
def whole_file(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Opens a file that appears whole or not at all, and is never written through a link."""
    opener = functools.partial(os.open, mode=mode & 0o777)
    with _replacing(path) as temporary, open(temporary, "xb", opener=opener) as file:
        yield file


@contextmanager
def destination(path: Path, mode: int = 0o666, *, force: bool = False) -> Iterator[IO[bytes]]:
    """Is whole_file for a path that the user named, which may lack its parents, or be /dev/null or its like.

    The mode is for a new file, since an existing file keeps its own.
    """
    if _is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    if path.is_dir() and not path.is_symlink():
        raise IsADirectoryError(f"{path} is a folder; name the file to write in it")
    with staged(resolved(path), force=force) as copy, whole_file(copy, mode) as file:
        yield file


def _is_stream(path: Path) -> bool:
    if path.is_symlink():  # only the system's own, such as /dev/stdout: a sandbox may have aimed any other
        return str(path.parent) in ("/dev", "/dev/fd", "/proc/self/fd")
    return path.is_char_device() or path.is_block_device() or path.is_fifo()


def save_folder(archive: IO[bytes], target: Path, *, force: bool) -> None:
    """Merges a tar archive into a resolved target, wholly or not at all."""
    with staged(target, force=force) as copy:
        copy.mkdir()
        unpack(archive, copy)


def unpack(archive: IO[bytes], folder: Path) -> None:
    """Merges a tar archive into a folder.

    No link is followed, whether the archive or the folder has it, so nothing is written outside. Owners, set-ID
    bits, devices and pipes are dropped, the umask applies, and folders that already exist keep their modes.
    """
    made: list[tuple[Path, tarfile.TarInfo]] = []
    try:
        with tarfile.open(fileobj=archive, mode="r:", encoding="utf-8") as tar:
            for entry in tar:
                path = _inside(folder, entry.name)
                if path != folder and _place(tar, entry, folder, path):
                    made.append((path, entry))
            # tarfile takes a damaged or missing header for the end.
            archive.seek(tar.offset)
            if archive.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it has no proper end")
    except (tarfile.TarError, ValueError) as error:
        raise TransferError(f"the archive is damaged: {error}; copy the folder again") from error
    # New folders get their modes last, as those may forbid writing.
    for path, entry in reversed(made):
        _set_time(path, entry)
        path.chmod(stat.S_IMODE(path.stat().st_mode) & (entry.mode | ~0o700))


def _inside(folder: Path, name: str) -> Path:
    """Returns where a name belongs, after making its parents."""
    relative = PurePath(name)
    if relative.anchor or ".." in relative.parts or "\0" in name or (os.name == "nt" and ":" in name):
        raise TransferError(f"the archive's {name!r} is outside the target folder; do not trust that sandbox")
    for part in relative.parts[:-1]:
        _ensure_folder(folder := folder / part, 0o755)
    return folder / relative.name


def _ensure_folder(path: Path, mode: int) -> bool:
    if path.is_symlink():
        raise TransferError(f"{path} is a link, and nothing is copied through one; remove it, or copy elsewhere")
    if path.is_dir():
        return False
    path.mkdir(mode)
    return True


def _place(tar: tarfile.TarFile, entry: tarfile.TarInfo, folder: Path, path: Path) -> bool:
    """Reports whether it made a folder."""
    if entry.isdir():
        return _ensure_folder(path, entry.mode & 0o777 | 0o700)
    if entry.issym():
        with _replacing(path) as temporary:
            temporary.symlink_to(entry.linkname)
    elif entry.islnk():
        first = _inside(folder, entry.linkname)
        with _replacing(path) as temporary:
            if first.is_symlink():  # link(2) follows it on some systems
                temporary.symlink_to(first.readlink())
            else:
                temporary.hardlink_to(first)
    elif entry.isreg() and (content := tar.extractfile(entry)):
        with whole_file(path, entry.mode) as file:
            shutil.copyfileobj(content, file)
        _set_time(path, entry)
    return False


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    temporary = temporary_beside(path)
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _set_time(path: Path, entry: tarfile.TarInfo) -> None:
    with suppress(OverflowError, ValueError):
        os.utime(path, (entry.mtime, entry.mtime))
