"""What cells give and display."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import _notebook


class Image(bytes):
    """The bytes of a PNG, which a notebook shows as the picture."""

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(self)

    def __repr__(self) -> str:
        return f"<Image: PNG, {len(self)} bytes>"

    def _repr_png_(self) -> bytes:
        return bytes(self)


@dataclass(frozen=True, kw_only=True)
class Column:
    """One of a table's."""

    name: str
    type: str


@dataclass(frozen=True, kw_only=True)
class Table:
    """The start of a data frame, of a query's rows, or of an array of objects."""

    columns: list[Column]
    rows: list[list[Any]]
    """Decimals, integers beyond 2^53, NaN, the infinities and times are strings, and a missing value is None."""
    total_rows: int | None
    truncated: bool

    def records(self) -> list[dict[str, Any]]:
        """Returns each row by its columns' names, as `pandas.DataFrame` and `csv.DictWriter` take them."""
        return [{column.name: value for column, value in zip(self.columns, row, strict=False)} for row in self.rows]

    def _repr_html_(self) -> str:
        return _notebook.table_html(self)


@dataclass(frozen=True, kw_only=True)
class Axis:
    """One of a chart's."""

    label: str
    scale: str
    ticks: list[float]
    tick_labels: list[str]


@dataclass(frozen=True, kw_only=True)
class Point:
    """Has numbers, or strings as in a table. Of a bar or a slice, x is its name or place."""

    x: Any
    y: Any


@dataclass(frozen=True, kw_only=True)
class Box:
    """One of a box plot's. `min` and `max` are the ends of its whiskers."""

    label: str
    min: float
    first_quartile: float
    median: float
    third_quartile: float
    max: float
    outliers: list[float]


@dataclass(frozen=True, kw_only=True)
class Series:
    """One line, or one set of bars, dots, slices or boxes."""

    type: str
    label: str
    points: list[Point]
    boxes: list[Box]
    truncated: bool


@dataclass(frozen=True, kw_only=True)
class Chart:
    """What was plotted on one pair of axes."""

    type: str
    title: str
    x: Axis
    y: Axis
    series: list[Series]


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """Something that a cell gave or displayed, in each form that it has."""

    main: bool
    """It is the value of the cell's last expression."""
    text: str | None
    html: str | None
    """The sandbox wrote it, as it did the SVG: show it only in a sandboxed frame."""
    markdown: str | None
    latex: str | None
    svg: str | None
    png: Image | None
    jpeg: bytes | None
    pdf: bytes | None
    json: Any
    table: Table | None
    charts: list[Chart]
    extra: dict[str, Any]
    """Any other forms, by their media types."""

    @property
    def forms(self) -> list[str]:
        """The names of the forms that it has."""
        named = ("text", "html", "markdown", "latex", "svg", "png", "jpeg", "pdf", "json", "table")
        return (
            [name for name in named if getattr(self, name) is not None] + ["charts"] * bool(self.charts) + [*self.extra]
        )

    def __str__(self) -> str:
        return self.text or ""

    def __repr__(self) -> str:
        return f"Result(text={str(self)[:200]!r}, forms={self.forms})"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return _notebook.result_bundle(self)
