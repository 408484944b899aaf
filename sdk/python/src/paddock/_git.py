"""Recognises the data of existing git repositories, which a download must leave alone.

Writing there could discard commits, and install hooks or settings that git would then run on this machine.
"""

import os
import re
from pathlib import Path

from .errors import TransferError

TEMPORARY_PREFIX = ".paddock-tmp-"

_IGNORED_BY_HFS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def is_git_name(name: str) -> bool:
    """Reports whether some file system takes a name for ".git"."""
    # NTFS ignores a stream's name and trailing dots and spaces, and has short names.
    return _IGNORED_BY_HFS.sub("", name).partition(":")[0].rstrip(". ").lower() in (".git", "git~1")


def check_outside_git(path: Path) -> None:
    """Raises if a resolved path is, or lies in, the data of an existing repository."""
    for step in (path, *path.parents):
        check_not_git_data(step)
        if os.path.lexists(step / ".git"):
            return  # a work tree, which may itself lie in a bare repository


def check_not_git_data(path: Path) -> None:
    """Judges only the last step of a resolved path."""
    if _is_git_data(path):
        raise TransferError(
            f"the copy would change {path}, the data of an existing git repository, so nothing was copied; "
            "copy to a new folder and `git fetch` from there, or pass force=True"
        )


def _is_git_data(path: Path) -> bool:
    if not is_git_name(path.name):
        # A bare repository, or the folder that a .git file points to.
        return all(os.path.lexists(path / name) for name in ("HEAD", "objects", "refs"))
    if not path.parent.is_dir():
        return False
    siblings = [entry.name for entry in path.parent.iterdir() if not entry.name.startswith(TEMPORARY_PREFIX)]
    if any(map(is_git_name, siblings)):
        return True
    # A new .git among the files of a work tree would take them over from their repository.
    return bool(siblings) and any(os.path.lexists(folder / ".git") for folder in path.parents)
