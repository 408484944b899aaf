"""Writes downloads to the local disk. Everything that a sandbox sends is treated as hostile."""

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
def atomic_file(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Opens a file that appears either complete or not at all, and that is never written through a symbolic link."""
    opener = functools.partial(os.open, mode=mode & 0o777)
    with _replacing(path) as temporary, open(temporary, "xb", opener=opener) as file:
        yield file


@contextmanager
def open_download(path: Path, mode: int = 0o666, *, force: bool = False) -> Iterator[IO[bytes]]:
    """Like atomic_file, but for a path that the user chose, which may lack parents or be a device such as /dev/null.

    The mode applies only to a new file. An existing file keeps its own mode.
    """
    if _is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    if path.is_dir() and not path.is_symlink():
        raise IsADirectoryError(f"{path} is a directory; name the file to write inside it")
    with staged(resolved(path), force=force) as copy, atomic_file(copy, mode) as file:
        yield file


def _is_stream(path: Path) -> bool:
    # Follow only the system's own links, such as /dev/stdout. A sandbox may have chosen any other link's target.
    if path.is_symlink():
        return str(path.parent) in ("/dev", "/dev/fd", "/proc/self/fd")
    return path.is_char_device() or path.is_block_device() or path.is_fifo()


def save_directory(archive: IO[bytes], target: Path, *, force: bool) -> None:
    """Merges a tar archive into a resolved target, either completely or not at all."""
    with staged(target, force=force) as copy:
        copy.mkdir()
        unpack(archive, copy)


def unpack(archive: IO[bytes], directory: Path) -> None:
    """Merges a tar archive into a directory.

    No symbolic link is followed, whether it is in the archive or in the directory, so nothing is written outside the
    directory. Owners, set-ID bits, devices and pipes are dropped, the umask applies, and existing directories keep
    their modes.
    """
    new_directories: list[tuple[Path, tarfile.TarInfo]] = []
    try:
        with tarfile.open(fileobj=archive, mode="r:", encoding="utf-8") as tar:
            for entry in tar:
                path = _entry_path(directory, entry.name)
                if path != directory and _write_entry(tar, entry, directory, path):
                    new_directories.append((path, entry))
            # tarfile treats a damaged or missing header as the end of the archive, so check for the real end marker.
            archive.seek(tar.offset)
            if archive.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("the end marker is missing")
    except (tarfile.TarError, ValueError) as error:
        raise TransferError(f"the archive is damaged: {error}; copy the directory again") from error
    # New directories get their modes last, because a mode may forbid writing.
    for path, entry in reversed(new_directories):
        _set_time(path, entry)
        path.chmod(stat.S_IMODE(path.stat().st_mode) & (entry.mode | ~0o700))


def _entry_path(directory: Path, name: str) -> Path:
    """Returns the path for an entry's name after creating its parents. Raises if the name escapes the directory."""
    relative = PurePath(name)
    if relative.anchor or ".." in relative.parts or "\0" in name or (os.name == "nt" and ":" in name):
        raise TransferError(f"the archive's {name!r} is outside the target directory; do not trust that sandbox")
    for part in relative.parts[:-1]:
        directory = directory / part
        _ensure_directory(directory, 0o755)
    return directory / relative.name


def _ensure_directory(path: Path, mode: int) -> bool:
    if path.is_symlink():
        raise TransferError(f"{path} is a link, and downloads do not follow links; remove it, or copy elsewhere")
    if path.is_dir():
        return False
    path.mkdir(mode)
    return True


def _write_entry(tar: tarfile.TarFile, entry: tarfile.TarInfo, directory: Path, path: Path) -> bool:
    """Writes one entry of the archive, and reports whether that created a directory."""
    if entry.isdir():
        return _ensure_directory(path, entry.mode & 0o777 | 0o700)
    if entry.issym():
        with _replacing(path) as temporary:
            temporary.symlink_to(entry.linkname)
    elif entry.islnk():
        first = _entry_path(directory, entry.linkname)
        with _replacing(path) as temporary:
            if first.is_symlink():  # on some systems, link(2) would follow the symbolic link
                temporary.symlink_to(first.readlink())
            else:
                temporary.hardlink_to(first)
    elif entry.isreg() and (content := tar.extractfile(entry)):
        with atomic_file(path, entry.mode) as file:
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
