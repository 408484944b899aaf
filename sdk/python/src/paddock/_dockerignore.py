"""Matches names against a .dockerignore."""

import posixpath
import re

_TOKEN = re.compile(r"\*\*/?|\\.|\[\^?(?:\\.|[^]\\])+]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Ignored:
    """The last line that matches a name, or a folder above it, decides."""

    def __init__(self, text: str = "") -> None:
        self._rules: list[tuple[re.Pattern[str], bool]] = []
        self._kept: list[str] = []
        for line in text.splitlines():
            pattern = line.strip().removeprefix("!").strip()
            if not pattern or line.startswith("#"):
                continue
            pattern, keeps = posixpath.normpath(pattern).lstrip("/"), line.strip().startswith("!")
            try:
                self._rules.append((re.compile(_TOKEN.sub(_translate, pattern) + "(?:/.*)?", re.DOTALL), keeps))
            except re.error as error:
                raise ValueError(f".dockerignore has the bad pattern {line!r}: {error}; correct it") from None
            if keeps:
                self._kept.append(re.split(r"[*?[\\]", pattern)[0])

    def __contains__(self, name: str) -> bool:
        return next((not keeps for pattern, keeps in reversed(self._rules) if pattern.fullmatch(name)), False)

    def may_keep_below(self, folder: str) -> bool:
        return any(start.startswith(folder + "/") or folder.startswith(start) for start in self._kept)


def _translate(match: re.Match[str]) -> str:
    token = match[0]
    if token.startswith("[") and len(token) > 1:
        return token
    return _WILDCARDS.get(token) or re.escape(token[-1])
