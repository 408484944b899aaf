"""Converts the server's JSON to models, guided by the models' type annotations."""

import base64
import dataclasses
import functools
import re
import types
import typing
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

T = TypeVar("T")
Reader = Callable[[Any], Any]


def load(kind: type[T], data: object) -> T:
    """Builds a model from JSON. It ignores fields that a newer server adds, and leaves missing fields empty."""
    return typing.cast(T, _reader(typing.cast(Any, kind))(data))


def wire_name(field: "dataclasses.Field[Any]") -> str:
    return str(field.metadata.get("wire", field.name.rstrip("_")))


def _time(text: str) -> datetime:
    # Python 3.10 accepts neither "Z" nor a fraction of a second with other than three or six digits.
    text = re.sub(r"\.(\d+)", lambda match: "." + match[1][:6].ljust(6, "0"), text)
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


@functools.cache
def _reader(kind: Any) -> Reader:
    origin = typing.get_origin(kind)
    args = typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        present = _reader(args[0])
        return lambda value: None if value is None else present(value)
    if origin is list:
        item = _reader(args[0])
        return lambda value: [item(each) for each in value or ()]
    if origin is dict:
        item = _reader(args[1])
        return lambda value: {key: item(each) for key, each in (value or {}).items()}
    if kind is datetime:
        return lambda value: _time(value or "0001-01-01T00:00:00Z")
    if kind in (str, int, float, bool):
        return lambda value: kind() if value is None else value
    if isinstance(kind, type) and issubclass(kind, bytes):
        return lambda value: kind(base64.b64decode(value or ""))
    if dataclasses.is_dataclass(kind):
        return _model_reader(kind)
    return lambda value: value


def _field_reader(field: "dataclasses.Field[Any]", annotation: Any) -> Reader:
    if field.metadata.get("encoding") == "octal":
        return lambda text: int(text or "0", 8)
    return _reader(annotation)


def _model_reader(kind: Any) -> Reader:
    hints = typing.get_type_hints(kind)
    fields = [
        (field.name, wire_name(field), _field_reader(field, hints[field.name])) for field in dataclasses.fields(kind)
    ]
    return lambda value: kind(**{name: read((value or {}).get(wire)) for name, wire, read in fields})
