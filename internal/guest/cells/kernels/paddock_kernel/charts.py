"""Extracts the plotted data from a matplotlib figure, so that a program can read a chart as well as display it.

It recognizes matplotlib's classes by name, so that the kernel never imports matplotlib itself.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from typing import Any

CHART_TYPE = "application/vnd.paddock.chart+json"
MAX_POINTS = 10_000


def to_charts(value: Any) -> list[dict[str, Any]] | None:
    """Returns a chart for each of a figure's axes, or None if the value is not a figure."""
    figure_module = sys.modules.get("matplotlib.figure")
    if not figure_module or not isinstance(value, figure_module.Figure):
        return None
    return [_chart(axes) for axes in value.get_axes() if axes.get_visible() and axes.get_label() != "<colorbar>"]


def _chart(axes: Any) -> dict[str, Any]:
    series = _pie_series(axes) or _box_series(axes) or [*_bar_series(axes), *_line_series(axes), *_scatter_series(axes)]
    figure = axes.figure
    return {
        "type": _chart_type(series),
        "title": axes.get_title() or axes.get_title("left"),
        "figure_title": figure.get_suptitle() if hasattr(figure, "get_suptitle") else "",
        "x": _describe_axis(axes.xaxis),
        "y": _describe_axis(axes.yaxis),
        "series": series,
    }


def _chart_type(series: list[dict[str, Any]]) -> str:
    types: set[str] = {item["type"] for item in series}
    if not types:
        return "unknown"
    return types.pop() if len(types) == 1 else "mixed"


def _describe_axis(axis: Any) -> dict[str, Any]:
    ticks = _tick_labels(axis)
    return {
        "label": axis.get_label_text(),
        "scale": _scale(axis),
        "ticks": list(ticks),
        "tick_labels": list(ticks.values()),
        "tick_values": [_plotted_value(axis, position) for position in ticks],
    }


def _tick_labels(axis: Any) -> dict[float, str]:
    """Returns the label of each major tick, by its position."""
    ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels())  # noqa: B905 (Python 3.9 has no `strict`)
    return {float(position): label.get_text() for position, label in ticks}


def _scale(axis: Any) -> Any:
    if _is_datetime(axis):
        return "datetime"
    return "category" if _is_category(axis) else axis.get_scale()


def _converter_name(axis: Any) -> str:
    """Returns the class name of the converter that turns the axis's values, such as dates, into positions."""
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    return type(converter).__name__


def _is_datetime(axis: Any) -> bool:
    converter = _converter_name(axis)
    return "Date" in converter or "Period" in converter


def _is_category(axis: Any) -> bool:
    return "Category" in _converter_name(axis)


def _plotted_value(axis: Any, position: float) -> Any:
    """Converts a position on an axis back into the number or the time that was plotted."""
    if math.isnan(position) or not _is_datetime(axis):
        return float(position)
    if "Period" in _converter_name(axis):
        return sys.modules["pandas"].Period(ordinal=round(position), freq=axis.freq).to_timestamp()
    return sys.modules["matplotlib.dates"].num2date(position).replace(tzinfo=None)


def _make_series(series_type: str, artist: Any, points: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    # matplotlib gives an unlabeled artist a name that starts with an underscore, such as "_child0".
    label = str(artist.get_label() or "")
    kept: list[dict[str, Any]] = []
    for x, y in points:
        if len(kept) == MAX_POINTS:
            return {"type": series_type, "label": label.partition("_child")[0], "points": kept, "truncated": True}
        kept.append({"x": x, "y": y})
    return {"type": series_type, "label": "" if label.startswith("_") else label, "points": kept}


def _plotted_points(axes: Any, positions: Any) -> Iterable[tuple[Any, Any]]:
    """Converts positions back into what was plotted. It yields MAX_POINTS + 1, to show that there are more."""
    categories = _tick_labels(axes.xaxis) if _is_category(axes.xaxis) else {}
    for x, y in positions[: MAX_POINTS + 1]:
        yield categories.get(x) or _plotted_value(axes.xaxis, x), _plotted_value(axes.yaxis, y)


def _line_series(axes: Any) -> Iterable[dict[str, Any]]:
    for line in axes.get_lines():
        # A line across the whole chart, as from axhline, has another transform and is not data.
        if line.get_transform() is axes.transData and len(line.get_xydata()):
            series_type = "scatter" if line.get_linestyle() == "None" else "line"
            yield _make_series(series_type, line, _plotted_points(axes, line.get_xydata()))


def _scatter_series(axes: Any) -> Iterable[dict[str, Any]]:
    for collection in axes.collections:
        if type(collection).__name__ == "PathCollection":
            positions = collection.get_offsets().tolist(math.nan)  # Masked values become NaN.
            yield _make_series("scatter", collection, _plotted_points(axes, positions))


def _label_at(axis: Any, ticks: dict[float, str], position: float) -> Any:
    """Identifies the bar or the box at a position: by the nearest tick if the ticks are names, or else by its value."""
    ticks_are_names = _is_category(axis) or type(axis.get_major_locator()).__name__ == "FixedLocator"
    if ticks and ticks_are_names:
        nearest = min(ticks, key=lambda tick: abs(tick - position))
        if abs(nearest - position) <= 0.5:
            return ticks[nearest]
    return _plotted_value(axis, position)


def _bar_series(axes: Any) -> Iterable[dict[str, Any]]:
    for container in axes.containers:
        if type(container).__name__ != "BarContainer":
            continue
        if container.orientation == "horizontal":
            axis = axes.yaxis
            bars = [(bar.get_y() + bar.get_height() / 2, bar.get_width()) for bar in container]
        else:
            axis = axes.xaxis
            bars = [(bar.get_x() + bar.get_width() / 2, bar.get_height()) for bar in container]
        ticks = _tick_labels(axis)
        yield _make_series("bar", container, ((_label_at(axis, ticks, center), length) for center, length in bars))


def _pie_series(axes: Any) -> list[dict[str, Any]]:
    """Returns the series of a pie chart, with each wedge's share of the circle, or [] for any other chart."""
    wedges = [patch for patch in axes.patches if type(patch).__name__ == "Wedge"]
    if not wedges:
        return []
    points = [
        {"x": wedge.get_label(), "y": round(float(abs(wedge.theta2 - wedge.theta1)) / 360, 6)} for wedge in wedges
    ]
    return [{"type": "pie", "label": "", "points": points, "radii": [wedge.r for wedge in wedges]}]


def _box_series(axes: Any) -> list[dict[str, Any]]:
    """Returns the series of a box plot, or [] for any other chart.

    matplotlib does not mark a box plot, so it is recognized by its lines. Each box has an outline of five points,
    unless it is filled and so is a patch. Then come two whiskers, two caps and the median, of two points each, and
    last the outliers.
    """
    boxes_are_patches = any(type(patch).__name__ == "PathPatch" for patch in axes.patches)
    expected_lengths = [2, 2, 2, 2, 2] if boxes_are_patches else [5, 2, 2, 2, 2, 2]
    lines_per_box = len(expected_lengths) + 1

    lines = [line.get_xydata() for line in axes.get_lines()]
    groups = [lines[start : start + lines_per_box] for start in range(0, len(lines), lines_per_box)]
    if not groups or any([len(line) for line in group[:-1]] != expected_lengths for group in groups):
        return []
    return [{"type": "box", "label": "", "points": [], "boxes": [_describe_box(axes, group) for group in groups]}]


def _describe_box(axes: Any, lines: list[Any]) -> dict[str, Any]:
    # Each whisker runs from a quartile to an extreme.
    *_, low_whisker, high_whisker, _, _, median, outliers = lines
    is_vertical = median[0][1] == median[1][1]
    value = 1 if is_vertical else 0  # This is the index of the coordinate that has the values.
    label_axis = axes.xaxis if is_vertical else axes.yaxis
    return {
        "label": str(_label_at(label_axis, _tick_labels(label_axis), low_whisker[0][1 - value])),
        "min": low_whisker[1][value],
        "first_quartile": low_whisker[0][value],
        "median": median[0][value],
        "third_quartile": high_whisker[0][value],
        "max": high_whisker[1][value],
        "outliers": [point[value] for point in outliers[:MAX_POINTS]],
    }
