"""Recognizes the data directories of existing git repositories, which a download must not change.

Writing there could discard commits, or install hooks and settings that git would then run on this machine.
"""

import os
import re
from pathlib import Path

from .errors import TransferError

TEMPORARY_PREFIX = ".paddock-tmp-"

_IGNORED_BY_HFS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def is_git_name(name: str) -> bool:
    """Reports whether any file system treats the name as ".git"."""
    # NTFS ignores an alternate stream's name and trailing dots and spaces, and also accepts 8.3 short names.
    return _IGNORED_BY_HFS.sub("", name).partition(":")[0].rstrip(". ").lower() in (".git", "git~1")


def check_outside_git(path: Path) -> None:
    """Raises if a resolved path is the data directory of an existing repository, or is inside such a directory."""
    for ancestor in (path, *path.parents):
        check_not_git_data(ancestor)
        if os.path.lexists(ancestor / ".git"):
            return  # this is a work tree, which may legitimately be inside a bare repository


def check_not_git_data(path: Path) -> None:
    """Like check_outside_git, but checks only the last component of the resolved path."""
    if _is_git_data(path):
        raise TransferError(
            f"the copy would change {path}, which belongs to an existing git repository, so nothing was copied; "
            "copy to a new directory and `git fetch` from there, or pass force=True"
        )


def _is_git_data(path: Path) -> bool:
    if not is_git_name(path.name):
        # A bare repository, or the directory that a .git file points to.
        return all(os.path.lexists(path / name) for name in ("HEAD", "objects", "refs"))
    if not path.parent.is_dir():
        return False
    siblings = [entry.name for entry in path.parent.iterdir() if not entry.name.startswith(TEMPORARY_PREFIX)]
    if any(map(is_git_name, siblings)):
        return True
    # A new .git among the files of a work tree would take those files away from their repository.
    return bool(siblings) and any(os.path.lexists(directory / ".git") for directory in path.parents)
