"""Matches paths against the patterns of a .dockerignore file."""

import posixpath
import re

_TOKEN = re.compile(r"\*\*/?|\\.|\[\^?(?:\\.|[^]\\])+]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Ignored:
    """The paths that a .dockerignore excludes. The last pattern that matches a path or a parent directory wins."""

    def __init__(self, text: str = "") -> None:
        self._rules: list[tuple[re.Pattern[str], bool]] = []
        self._negated_prefixes: list[str] = []
        for line in text.splitlines():
            pattern = line.strip().removeprefix("!").strip()
            if not pattern or line.startswith("#"):
                continue
            pattern = posixpath.normpath(pattern).lstrip("/")
            negated = line.strip().startswith("!")
            try:
                self._rules.append((re.compile(_TOKEN.sub(_translate, pattern) + "(?:/.*)?", re.DOTALL), negated))
            except re.error as error:
                raise ValueError(f".dockerignore has the invalid pattern {line!r}: {error}; correct it") from None
            if negated:
                self._negated_prefixes.append(re.split(r"[*?[\\]", pattern)[0])

    def __contains__(self, name: str) -> bool:
        return next((not negated for pattern, negated in reversed(self._rules) if pattern.fullmatch(name)), False)

    def may_include_below(self, directory: str) -> bool:
        """Reports whether a "!" pattern could include something inside an excluded directory."""
        return any(start.startswith(directory + "/") or directory.startswith(start) for start in self._negated_prefixes)


def _translate(match: re.Match[str]) -> str:
    token = match[0]
    if token.startswith("[") and len(token) > 1:
        return token
    return _WILDCARDS.get(token) or re.escape(token[-1])
