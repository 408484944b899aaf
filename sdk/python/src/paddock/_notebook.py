"""Renders results for notebooks.

A script in a notebook's page can run code as the user, so nothing that a sandbox produced is trusted.
"""

from __future__ import annotations

import base64
import re
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .models import CellInfo, Result, Table

# Without these classes MathJax would interpret text between dollar signs, and MathJax can create links.
_NO_MATH = 'class="tex2jax_ignore mathjax_ignore"'
_NO_REQUESTS = (
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
)
_COLOR_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_MAX_ROWS = 60


def table_html(table: Table) -> str:
    head = "".join(f"<th>{escape(column.name)}</th>" for column in table.columns)
    body = "".join(
        "<tr>" + "".join(f"<td>{escape('' if value is None else str(value))}</td>" for value in row) + "</tr>"
        for row in table.rows[:_MAX_ROWS]
    )
    shown = min(len(table.rows), _MAX_ROWS)
    note = "" if shown == table.total_rows else f"<caption>{shown} of {table.total_rows or 'more'} rows</caption>"
    return f"<table {_NO_MATH}>{note}<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def result_bundle(result: Result) -> dict[str, str]:
    bundle = {"text/plain": str(result)}
    if result.png:
        return bundle | {"image/png": _base64(result.png)}
    if result.jpeg:
        return bundle | {"image/jpeg": _base64(result.jpeg)}
    return bundle | {"text/html": _result_html(result)}


def cell_html(cell: CellInfo) -> str:
    failure = (cell.error.traceback or str(cell.error)) if cell.error else None
    parts = [_text(cell.stdout), _text(cell.stderr), *map(_result_html, cell.results)]
    return "".join([*parts, _text(failure), _text(cell.notice)])


def _result_html(result: Result) -> str:
    if result.table:
        return table_html(result.table)
    # An SVG inside an img element can neither run scripts nor make requests.
    for kind, content in (("png", result.png), ("jpeg", result.jpeg), ("svg+xml", (result.svg or "").encode())):
        if content:
            return f'<img src="data:image/{kind};base64,{_base64(content)}">'
    if result.html:
        page = escape(_NO_REQUESTS + result.html)
        return f'<iframe sandbox="" style="width:100%;height:24em;border:0;resize:vertical" srcdoc="{page}"></iframe>'
    # Markdown and LaTeX can contain HTML and links, so they are shown as source text.
    return _text(result.markdown or result.latex or result.text)


def _text(text: str | None) -> str:
    return f"<pre {_NO_MATH}>{escape(_COLOR_CODES.sub('', text))}</pre>" if text else ""


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
