"""Writes tar archives as streams, so that none is ever held whole."""

import os
import stat
import tarfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from ._body import read_exactly
from ._dockerignore import Ignored

_END = bytes(2 * tarfile.BLOCKSIZE)


def check_folder(folder: Path) -> None:
    """Raises for the first thing that cannot be read, so that a copy is refused before it has sent a byte."""
    for path, _, status in _walk(folder, "", Ignored()):
        if stat.S_ISREG(status.st_mode):
            path.open("rb").close()


def pack_folder(folder: Path, ignored: Ignored | None = None) -> Iterator[bytes]:
    """Yields files, folders and links, with their modes and times. Sockets, pipes and devices are left out."""
    for path, name, status in _walk(folder, "", ignored or Ignored()):
        entry = tarfile.TarInfo(name)
        entry.mode, entry.mtime = status.st_mode & 0o777, status.st_mtime
        if stat.S_ISDIR(status.st_mode):
            entry.type = tarfile.DIRTYPE
            yield _header(entry)
        elif stat.S_ISLNK(status.st_mode):
            entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)  # noqa: PTH115, which would tidy the text
            yield _header(entry)
        elif stat.S_ISREG(status.st_mode):
            entry.size = status.st_size
            with path.open("rb") as file:
                yield _header(entry)
                yield from read_exactly(file, entry.size)
            yield _padding(entry.size)
    yield _END


def pack_contents(contents: Mapping[str, bytes]) -> Iterator[bytes]:
    for name, content in contents.items():
        entry = tarfile.TarInfo(name)
        entry.size, entry.mtime = len(content), time.time()
        yield from (_header(entry), content, _padding(entry.size))
    yield _END


def joined(chunks: Iterator[bytes], size: int = 256 << 10) -> Iterator[bytes]:
    """Gathers small chunks, since each costs a system call and, under asyncio, a trip to a thread."""
    held = bytearray()
    for chunk in chunks:
        held += chunk
        if len(held) >= size:
            yield bytes(held)
            held.clear()
    yield bytes(held)


def _walk(folder: Path, prefix: str, ignored: Ignored) -> Iterator[tuple[Path, str, os.stat_result]]:
    for path in sorted(folder.iterdir()):
        name, status = prefix + path.name, path.lstat()
        if kept := name not in ignored:
            yield path, name, status
        if stat.S_ISDIR(status.st_mode) and (kept or ignored.may_keep_below(name)):
            yield from _walk(path, name + "/", ignored)


def _header(entry: tarfile.TarInfo) -> bytes:
    return entry.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)
