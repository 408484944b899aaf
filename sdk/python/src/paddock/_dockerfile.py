"""Reads the Dockerfile and .dockerignore of a template build from this machine."""

import codecs
import os
from pathlib import Path

from ._dockerignore import Ignored

_NAMES = ("Dockerfile", "dockerfile", "Containerfile")


def read_dockerfile(dockerfile: str | os.PathLike[str] | None, context: Path | None) -> tuple[str | None, Ignored]:
    """Returns the Dockerfile's text, and the paths to exclude from the build context."""
    if dockerfile is None and context is not None:
        dockerfile = next((context / name for name in _NAMES if (context / name).is_file()), None)
        if dockerfile is None:
            raise FileNotFoundError(f"{context} has no Dockerfile; pass its text or its Path as dockerfile")
    if dockerfile is None or isinstance(dockerfile, str):
        return dockerfile, ignored_in(context)
    return _read_text(Path(dockerfile)), ignored_in(context, Path(f"{os.fspath(dockerfile)}.dockerignore"))


def ignored_in(directory: Path | None, *preferred: Path) -> Ignored:
    files = [*preferred, directory / ".dockerignore"] if directory else []
    return Ignored(next((_read_text(file) for file in files if file.is_file()), ""))


def _read_text(file: Path) -> str:
    raw = file.read_bytes()
    try:
        text = raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{file} is not UTF-8; save it as UTF-8") from None
    return text.replace("\r\n", "\n")
