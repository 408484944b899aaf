"""Reads the data back out of a matplotlib figure."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

CHART = "application/vnd.paddock.chart+json"
MAX_POINTS = 10_000


def charts_of(value: Any) -> list[dict[str, Any]] | None:
    """Gives a chart for each of a figure's axes."""
    figures = sys.modules.get("matplotlib.figure")
    if not figures or not isinstance(value, figures.Figure):
        return None
    return [_chart(axes) for axes in value.get_axes() if axes.get_visible() and axes.get_label() != "<colorbar>"]


def _chart(axes: Any) -> dict[str, Any]:
    series = _slices(axes) or _boxes(axes) or [*_bars(axes), *_lines(axes), *_dots(axes)]
    kinds = {one["type"] for one in series}
    return {
        "type": "mixed" if len(kinds) > 1 else next(iter(kinds), "unknown"),
        "title": axes.get_title() or axes.get_title("left"),
        "figure_title": getattr(axes.figure, "get_suptitle", str)(),
        "x": _axis(axes.xaxis),
        "y": _axis(axes.yaxis),
        "series": series,
    }


def _ticks(axis: Any) -> dict[float, str]:
    places = axis.get_majorticklocs()
    return {float(place): label.get_text() for place, label in zip(places, axis.get_majorticklabels())}  # noqa: B905


def _axis(axis: Any) -> dict[str, Any]:
    ticks = _ticks(axis)
    scale = "datetime" if _is_time(axis) else "category" if _is_category(axis) else axis.get_scale()
    return {
        "label": axis.get_label_text(),
        "scale": scale,
        "ticks": list(ticks),
        "tick_labels": list(ticks.values()),
        "tick_values": [_value(axis, tick) for tick in ticks],
    }


def _converter(axis: Any) -> str:
    return type(axis.get_converter() if hasattr(axis, "get_converter") else axis.converter).__name__


def _is_time(axis: Any) -> bool:
    return "Date" in _converter(axis) or "Period" in _converter(axis)


def _is_category(axis: Any) -> bool:
    return "Category" in _converter(axis)


def _value(axis: Any, number: float) -> Any:
    """Turns a place on an axis back into what was plotted."""
    if number != number or not _is_time(axis):
        return float(number)
    if "Period" in _converter(axis):
        return sys.modules["pandas"].Period(ordinal=round(number), freq=axis.freq).to_timestamp()
    return sys.modules["matplotlib.dates"].num2date(number).replace(tzinfo=None)


def _series(kind: str, artist: Any, points: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    label = str(artist.get_label() or "")
    kept: list[dict[str, Any]] = []
    for point in points:
        if len(kept) == MAX_POINTS:
            return {"type": kind, "label": label.partition("_child")[0], "points": kept, "truncated": True}
        kept.append({"x": point[0], "y": point[1]})
    return {"type": kind, "label": "" if label.startswith("_") else label, "points": kept}


def _points(axes: Any, places: Any) -> Iterable[tuple[Any, Any]]:
    names = _ticks(axes.xaxis) if _is_category(axes.xaxis) else {}
    return ((names.get(x) or _value(axes.xaxis, x), _value(axes.yaxis, y)) for x, y in places[: MAX_POINTS + 1])


def _lines(axes: Any) -> Iterable[dict[str, Any]]:
    for line in axes.get_lines():
        if line.get_transform() is axes.transData and len(line.get_xydata()):  # not a rule across the chart
            kind = "scatter" if line.get_linestyle() == "None" else "line"
            yield _series(kind, line, _points(axes, line.get_xydata()))


def _dots(axes: Any) -> Iterable[dict[str, Any]]:
    for dots in axes.collections:
        if type(dots).__name__ == "PathCollection":
            yield _series("scatter", dots, _points(axes, dots.get_offsets().tolist(float("nan"))))


def _place(axis: Any, ticks: dict[float, str], middle: float) -> Any:
    """Names a bar or a box by its tick, where the ticks are names."""
    if ticks and (_is_category(axis) or type(axis.get_major_locator()).__name__ == "FixedLocator"):
        nearest = min(ticks, key=lambda tick: abs(tick - middle))
        if abs(nearest - middle) <= 0.5:
            return ticks[nearest]
    return _value(axis, middle)


def _bars(axes: Any) -> Iterable[dict[str, Any]]:
    for bars in axes.containers:
        if type(bars).__name__ != "BarContainer":
            continue
        if bars.orientation == "horizontal":
            axis, sizes = axes.yaxis, [(bar.get_y() + bar.get_height() / 2, bar.get_width()) for bar in bars]
        else:
            axis, sizes = axes.xaxis, [(bar.get_x() + bar.get_width() / 2, bar.get_height()) for bar in bars]
        ticks = _ticks(axis)
        yield _series("bar", bars, ((_place(axis, ticks, middle), size) for middle, size in sizes))


def _slices(axes: Any) -> list[dict[str, Any]]:
    wedges = [patch for patch in axes.patches if type(patch).__name__ == "Wedge"]
    points = [{"x": w.get_label(), "y": round(float(abs(w.theta2 - w.theta1)) / 360, 6)} for w in wedges]
    return [{"type": "pie", "label": "", "points": points, "radii": [w.r for w in wedges]}] if points else []


def _boxes(axes: Any) -> list[dict[str, Any]]:
    """Knows a box plot by its lines: for each box two whiskers, two caps, the median and the outliers."""
    lines = [line.get_xydata() for line in axes.get_lines()]
    outlines = [patch for patch in axes.patches if type(patch).__name__ == "PathPatch"]
    step = 6 if outlines else 7
    groups = [lines[start : start + step] for start in range(0, len(lines), step)]
    shape = [5, 2, 2, 2, 2, 2][7 - step :]
    if not groups or any([len(line) for line in group[:-1]] != shape for group in groups):
        return []
    boxes = []
    for *_, low, high, _, _, median, outliers in groups:
        along = 1 if median[0][1] == median[1][1] else 0
        axis = axes.xaxis if along else axes.yaxis
        boxes.append(
            {
                "label": str(_place(axis, _ticks(axis), low[0][1 - along])),
                "min": low[1][along],
                "first_quartile": low[0][along],
                "median": median[0][along],
                "third_quartile": high[0][along],
                "max": high[1][along],
                "outliers": [point[along] for point in outliers[:MAX_POINTS]],
            }
        )
    return [{"type": "box", "label": "", "points": [], "boxes": boxes}]
