"""Describes an API request, and encodes the caller's values so that they reach the server unchanged."""

import dataclasses
import json
import os
import secrets
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

from ._body import Body
from ._wire import wire_name


class Request:
    """An API request, which is the same for every attempt. None values are omitted from `query` and `json`."""

    def __init__(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, object] | None = None,
        json: Mapping[str, object] | None = None,
        body: Body | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = False,
    ) -> None:
        self.method = method
        self.path = path
        self.body = body
        self.query = dict(query or {})
        self.headers = dict(headers or {})
        if json is not None:
            self.body = Body.of(encode_json(without_none(json)))
            self.headers["Content-Type"] = "application/json"
        if method != "GET" and not repeatable:
            self.headers["Idempotency-Key"] = secrets.token_hex(16)

    def target(self) -> str:
        pairs = [
            f"{name}={_escape(_query_text(value))}"
            for name, values in self.query.items()
            for value in (values if isinstance(values, list) else [values])
            if value is not None
        ]
        return self.path + ("?" + "&".join(pairs) if pairs else "")


def segment(text: str) -> str:
    """Escapes an ID or name as one segment of a URL path, with its leading slash.

    An empty segment would address the whole collection, and "." or ".." would address another route.
    """
    if not isinstance(text, str):
        raise TypeError(f"{text!r:.80} is not an ID or a name; pass a string")
    return "/" + {"": "%20", ".": "%2E", "..": "%2E%2E"}.get(text, _escape(text))


def string_list(values: Iterable[str] | None) -> list[str] | None:
    """Returns the values as a list. A single string counts as one value, not as a sequence of letters."""
    if values is None:
        return None
    return [values] if isinstance(values, str) else list(values)


def without_none(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def path_text(path: str | bytes | os.PathLike[str]) -> str:
    if isinstance(path, os.PathLike):
        return os.fsdecode(path).replace(os.sep, "/")
    return path.decode(errors="surrogateescape") if isinstance(path, bytes) else path


def octal(mode: int | None) -> str | None:
    return None if mode is None else f"{mode:04o}"


def encode_json(value: object) -> bytes:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_json_value).encode()
    except UnicodeEncodeError:
        # Hide the original exception, because it shows the text, which may be a secret.
        raise ValueError(
            "a string is not valid Unicode; convert it, or pass it as bytes on stdin or in a file"
        ) from None


def _json_value(value: object) -> object:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, os.PathLike):
        return path_text(value)
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return without_none({wire_name(field): getattr(value, field.name) for field in dataclasses.fields(value)})
    raise TypeError(f"a {type(value).__name__} cannot be sent; pass text or a number")


def _query_text(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.astimezone()).isoformat()
    return path_text(value) if isinstance(value, os.PathLike | bytes) else str(value)


def _escape(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")
