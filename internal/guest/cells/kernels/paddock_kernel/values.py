"""Turns values into JSON that every parser reads exactly."""

from __future__ import annotations

import datetime
import math
import sys
from collections.abc import Iterable, Mapping
from typing import Any

TABLE = "application/vnd.paddock.table+json"
MAX_ROWS, MAX_COLUMNS = 1000, 200
MAX_DEPTH = 40
SAFE_INTEGER = 2**53 - 1


def plain(value: Any, parents: tuple[int, ...] = ()) -> Any:
    """Gives a string for whatever a JSON number could not say exactly, and for what JSON does not have."""
    library = type(value).__module__.partition(".")[0] if isinstance(type(value).__module__, str) else ""
    if library == "pandas" and type(value).__name__ in ("NAType", "NaTType"):
        return None
    if library == "numpy" and hasattr(value, "tolist") and not parents[MAX_DEPTH:]:
        if value.ndim == 0 and value.dtype.kind in "mMf":
            return _numpy_scalar(value[()])
        return plain(value.tolist(), (*parents, id(value)))
    if value is None or isinstance(value, (bool, str)):
        return value
    if isinstance(value, int):
        return int(value) if abs(value) <= SAFE_INTEGER else _text(value)
    if isinstance(value, float):
        if math.isfinite(value):
            return value
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, (bytes, bytearray)):
        return "\\x" + value.hex()
    if not isinstance(value, (Mapping, list, tuple, set, frozenset)):
        return _text(value)
    if id(value) in parents or parents[MAX_DEPTH:]:
        return "…"
    parents = (*parents, id(value))
    if isinstance(value, Mapping):
        return {_text(key): plain(item, parents) for key, item in value.items()}
    return [plain(item, parents) for item in value]


def _numpy_scalar(value: Any) -> Any:
    if value.dtype.kind == "f":
        return plain(float(str(value)))  # by its own digits, so that a float32 0.1 stays 0.1
    return None if str(value) == "NaT" else str(value)


def _text(value: Any) -> str:
    try:
        if type(value).__name__ == "Decimal":
            return format(value, "f")
        return str(value)
    except Exception:
        return f"<{type(value).__name__}>"


def table(columns: Iterable[tuple[Any, Any]], rows: Iterable[Iterable[Any]], total: int | None) -> dict[str, Any]:
    """Makes a table of its first rows. The total is None if it is not known."""
    heads = [{"name": _name(name), "type": str(kind)} for name, kind in columns]
    cells = [[plain(value) for value in row][:MAX_COLUMNS] for row in rows]
    truncated = total != len(cells) or len(heads) > MAX_COLUMNS
    return {"columns": heads[:MAX_COLUMNS], "rows": cells, "total_rows": total, "truncated": truncated}


def _name(name: Any) -> str:
    if isinstance(name, tuple):
        return " ".join(filter(None, map(_name, name)))
    return "" if name is None else _text(name)


def table_of(value: Any) -> dict[str, Any] | None:
    """Makes a table of a frame or series of pandas or Polars."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if polars and isinstance(value, polars.DataFrame):
        return table(value.schema.items(), value.head(MAX_ROWS).rows(), len(value))
    if not pandas or not isinstance(value, (pandas.DataFrame, pandas.Series)):
        return None
    head = value.iloc[:MAX_ROWS]
    if isinstance(head, pandas.Series):
        head = head.to_frame("value" if head.name is None else head.name)
    # Column by column, since a row of mixed types would turn its integers into floats.
    columns = [head.iloc[:, i] for i in range(min(head.shape[1], MAX_COLUMNS + 1))]
    index = head.index
    if index.names != [None] or not index.equals(pandas.RangeIndex(len(head))):
        columns[:0] = [index.get_level_values(level) for level in range(index.nlevels)]
    return table([(c.name, c.dtype) for c in columns], zip(*(c.array for c in columns)), len(value))  # noqa: B905
