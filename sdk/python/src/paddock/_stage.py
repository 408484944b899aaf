"""Stages a download beside its target, and merges it only when it is complete and known to be harmless."""

import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ._git import TEMPORARY_PREFIX, check_not_git_data, check_outside_git, is_git_name
from .errors import TransferError


def resolved(path: Path) -> Path:
    """Returns the absolute path, with every symbolic link resolved except the last component."""
    return path.parent.resolve() / path.name if path.is_symlink() else path.resolve()


def scratch_directory(target: Path) -> Path | None:
    """Returns a directory on the target's disk for temporary files.

    None means the system's temporary directory, which is the last resort because it may be backed by memory.
    """
    nearest = next(directory for directory in (target, *target.parents) if _is_real_directory(directory))
    # A read-only target is not an error, because the directories below it may still be writable.
    return None if nearest == target and not os.access(target, os.W_OK) else nearest


@contextmanager
def staged(target: Path, *, force: bool) -> Iterator[Path]:
    """Yields a path at which to create a file or directory, then moves or merges the result into a resolved target.

    If the download is refused or fails, the target is unchanged. No symbolic link is followed, and a replaced file
    keeps its mode.
    """
    if not force:
        check_outside_git(target)
    stage = Path(tempfile.mkdtemp(prefix=TEMPORARY_PREFIX, dir=scratch_directory(target)))
    try:
        # If this process is killed, git must not offer to commit the files that it leaves behind.
        (stage / ".gitignore").write_text("*\n", encoding="utf-8")
        yield stage / "copy"
        moves = list(_plan_moves(stage / "copy", target, force=force))
        target.parent.mkdir(parents=True, exist_ok=True)
        _apply_moves(moves)
    finally:
        _remove(stage)


def temporary_beside(path: Path) -> Path:
    return path.parent / f"{TEMPORARY_PREFIX}{secrets.token_hex(8)}"


def _is_real_directory(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def _plan_moves(source: Path, target: Path, *, force: bool) -> Iterator[tuple[Path, Path]]:
    """Yields the source and the destination of each file, link and entirely new directory that has to move."""
    if not force and (is_git_name(target.name) or _is_real_directory(target)):
        check_not_git_data(target)
    if not os.path.lexists(target):
        yield source, target
    elif _is_real_directory(source) and _is_real_directory(target):
        source.chmod(0o700)  # moving its children out needs write permission
        for child in sorted(source.iterdir()):
            yield from _plan_moves(child, target / child.name, force=force)
    elif _is_real_directory(target):
        raise IsADirectoryError(f"cannot replace the directory {target} with a file; remove it, or copy elsewhere")
    elif _is_real_directory(source) and target.is_symlink():
        # An earlier download may have left this link, pointing wherever its sandbox chose.
        raise TransferError(f"{target} is a link, and downloads do not follow links; remove it, or copy elsewhere")
    elif _is_real_directory(source):
        raise FileExistsError(f"cannot replace the file {target} with a directory; remove it, or copy elsewhere")
    else:
        if not source.is_symlink() and target.is_file():
            _copy_mode_and_owner(source, target.stat())
        yield source, target


def _copy_mode_and_owner(file: Path, old: os.stat_result) -> None:
    """Gives a file the mode of the file that it replaces, and also the group and owner if this user is allowed to."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(file, -1, old.st_gid)
            os.chown(file, old.st_uid, -1)
    file.chmod(old.st_mode & 0o777)


def _apply_moves(moves: list[tuple[Path, Path]]) -> None:
    """Performs the moves in two passes.

    The first pass puts everything beside its destination, so a read-only directory or a full disk is found before any
    existing file is replaced.
    """
    waiting: list[tuple[Path, Path]] = []
    try:
        for source, target in moves:
            beside = temporary_beside(target)
            waiting.append((beside, target))
            _relocate(source, beside)
        while waiting:
            beside, target = waiting[-1]
            beside.replace(target)
            waiting.pop()
    finally:
        for beside, _ in waiting:
            _remove(beside)


def _relocate(source: Path, target: Path) -> None:
    mode = source.lstat().st_mode
    read_only = stat.S_ISDIR(mode) and not mode & stat.S_IWUSR
    if read_only:  # moving a directory rewrites its ".." entry, which needs write permission
        source.chmod(mode | stat.S_IWUSR)
    shutil.move(source, target)
    if read_only:
        target.chmod(mode)


def _remove(path: Path) -> None:
    """Removes a staged copy, even if its directories are read-only."""
    if not _is_real_directory(path):
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for child in path.iterdir():
        _remove(child)
    path.rmdir()
