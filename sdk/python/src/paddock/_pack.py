"""Writes tar archives as streams of chunks, so that an archive never has to fit in memory."""

import os
import stat
import tarfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from ._body import read_exactly
from ._dockerignore import Ignored

_END = bytes(2 * tarfile.BLOCKSIZE)


def check_readable(directory: Path) -> None:
    """Raises for the first file that cannot be read, so that an upload fails before it sends anything."""
    for path, _, status in _walk(directory, "", Ignored()):
        if stat.S_ISREG(status.st_mode):
            path.open("rb").close()


def pack_directory(directory: Path, ignored: Ignored | None = None) -> Iterator[bytes]:
    """Yields an archive of files, directories and links, with modes and times. It skips sockets, pipes and devices."""
    for path, name, status in _walk(directory, "", ignored or Ignored()):
        entry = tarfile.TarInfo(name)
        entry.mode = status.st_mode & 0o777
        entry.mtime = status.st_mtime
        if stat.S_ISDIR(status.st_mode):
            entry.type = tarfile.DIRTYPE
            yield _header(entry)
        elif stat.S_ISLNK(status.st_mode):
            entry.type = tarfile.SYMTYPE
            entry.linkname = os.readlink(path)  # noqa: PTH115, because Path.readlink would normalize the target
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
        entry.size = len(content)
        entry.mtime = time.time()
        yield from (_header(entry), content, _padding(entry.size))
    yield _END


def coalesce(chunks: Iterator[bytes], size: int = 256 << 10) -> Iterator[bytes]:
    """Merges small chunks, because each chunk costs a system call and, under asyncio, a switch to a thread."""
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        if len(buffer) >= size:
            yield bytes(buffer)
            buffer.clear()
    yield bytes(buffer)


def _walk(directory: Path, prefix: str, ignored: Ignored) -> Iterator[tuple[Path, str, os.stat_result]]:
    for path in sorted(directory.iterdir()):
        name = prefix + path.name
        status = path.lstat()
        included = name not in ignored
        if included:
            yield path, name, status
        if stat.S_ISDIR(status.st_mode) and (included or ignored.may_include_below(name)):
            yield from _walk(path, name + "/", ignored)


def _header(entry: tarfile.TarInfo) -> bytes:
    return entry.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)
