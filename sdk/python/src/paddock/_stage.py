"""Keeps a download apart from its target until all of it has come, and merging it is known to harm nothing."""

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
    """Returns the absolute form of a path, with no links before its last step."""
    return path.parent.resolve() / path.name if path.is_symlink() else path.resolve()


def scratch_folder(target: Path) -> Path | None:
    """Returns a folder on the target's disk for temporary files, or None for the system's, which may be memory."""
    nearest = next(folder for folder in (target, *target.parents) if _is_folder(folder))
    # The folders below a read-only target may still be writable.
    return None if nearest == target and not os.access(target, os.W_OK) else nearest


@contextmanager
def staged(target: Path, *, force: bool) -> Iterator[Path]:
    """Yields a path at which to make a file or folder, and then moves or merges that into a resolved target.

    A refusal or a failure changes nothing there. No link is followed, and a file that is replaced keeps its mode.
    """
    if not force:
        check_outside_git(target)
    stage = Path(tempfile.mkdtemp(prefix=TEMPORARY_PREFIX, dir=scratch_folder(target)))
    try:
        # If this process is killed, git must not offer to commit what it leaves behind.
        (stage / ".gitignore").write_text("*\n", encoding="utf-8")
        yield stage / "copy"
        moves = list(_plan(stage / "copy", target, force=force))
        target.parent.mkdir(parents=True, exist_ok=True)
        _carry_out(moves)
    finally:
        _remove(stage)


def temporary_beside(path: Path) -> Path:
    return path.parent / f"{TEMPORARY_PREFIX}{secrets.token_hex(8)}"


def _is_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def _plan(source: Path, target: Path, *, force: bool) -> Iterator[tuple[Path, Path]]:
    """Yields each file, link and whole new folder that has to move, with its place."""
    if not force and (is_git_name(target.name) or _is_folder(target)):
        check_not_git_data(target)
    if not os.path.lexists(target):
        yield source, target
    elif _is_folder(source) and _is_folder(target):
        source.chmod(0o700)  # it is about to be emptied
        for child in sorted(source.iterdir()):
            yield from _plan(child, target / child.name, force=force)
    elif _is_folder(target):
        raise IsADirectoryError(f"{target} is a folder, and the copy has a file there; remove it, or copy elsewhere")
    elif _is_folder(source) and target.is_symlink():
        # An earlier download may have left the link, aimed wherever its sandbox chose.
        raise TransferError(f"{target} is a link, and nothing is copied through one; remove it, or copy elsewhere")
    elif _is_folder(source):
        raise FileExistsError(f"{target} is a file, and the copy has a folder there; remove it, or copy elsewhere")
    else:
        if not source.is_symlink() and target.is_file():
            _inherit(source, target.stat())
        yield source, target


def _inherit(file: Path, old: os.stat_result) -> None:
    """Gives a file the mode of the file that it replaces and, as far as this user may, the group and the owner."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(file, -1, old.st_gid)
            os.chown(file, old.st_uid, -1)
    file.chmod(old.st_mode & 0o777)


def _carry_out(moves: list[tuple[Path, Path]]) -> None:
    """Moves everything beside its place first, which finds a read-only folder or a full disk before any change."""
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
    if read_only:  # moving a folder rewrites its ".."
        source.chmod(mode | stat.S_IWUSR)
    shutil.move(source, target)
    if read_only:
        target.chmod(mode)


def _remove(path: Path) -> None:
    """Removes a copy of our own, whose folders may forbid writing."""
    if not _is_folder(path):
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for child in path.iterdir():
        _remove(child)
    path.rmdir()
