"""Lets the SQL kernel attach a SQLite file without DuckDB's sqlite extension, which DuckDB would have to download."""

from __future__ import annotations

import contextlib
import re
import sqlite3
import tempfile
from pathlib import Path
from typing import Any

import duckdb

ATTACH_STATEMENT = re.compile(
    r"(?:\s|--.*\n|/\*[\s\S]*?\*/)*"  # Leading white space and comments.
    r"ATTACH\s+(?:DATABASE\s+)?(?P<if_not_exists>IF\s+NOT\s+EXISTS\s+)?"
    r"'(?:sqlite:)?(?P<path>(?:[^']|'')+)'"
    r"""(?:\s+AS\s+(?P<alias>"(?:[^"]|"")+"|\w+))?""",
    re.IGNORECASE,
)
LIST_TABLES = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"


def attach_sqlite_copy(database: Any, statement: str) -> bool:
    """Carries out a statement that attaches a SQLite file, by attaching a read-only DuckDB copy of the file.

    Returns False, and leaves the statement to DuckDB, if it is any other statement or if the extension is installed.
    """
    match = ATTACH_STATEMENT.match(statement)
    if not match:
        return False
    file = Path(match["path"].replace("''", "'")).expanduser()
    if not _is_sqlite(file) or _load_extension(database):
        return False

    # DuckDB keeps the copy open, so the directory can be removed as soon as it has been attached.
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory, "copy.duckdb")
        _copy_database(file, copy, Path(directory, "rows.csv"))
        alias = match["alias"] or _quote(file.stem)
        database.execute(f"ATTACH {match['if_not_exists'] or ''} '{copy}' AS {alias} (READ_ONLY)")
    return True


def _quote(text: str) -> str:
    """Quotes an SQL identifier or a CSV field. The rules are the same."""
    return '"' + text.replace('"', '""') + '"'


def _is_sqlite(file: Path) -> bool:
    try:
        with file.open("rb") as content:
            return content.read(16) == b"SQLite format 3\0"
    except OSError:
        return False


def _load_extension(database: Any) -> bool:
    try:
        database.execute("LOAD sqlite")
    except duckdb.Error:
        return False
    return True


def _copy_database(file: Path, copy: Path, staging: Path) -> None:
    source = sqlite3.connect(file.resolve().as_uri() + "?mode=ro", uri=True)
    source.text_factory = lambda text: text.decode(errors="replace")
    with contextlib.closing(source), duckdb.connect(str(copy)) as target:
        for (name,) in source.execute(LIST_TABLES).fetchall():
            _copy_table(source, target, _quote(name), staging)


def _infer_type(source: sqlite3.Connection, table: str, column: str) -> str:
    """Chooses a column's DuckDB type from its values, because SQLite does not enforce the declared type."""
    types = {row[0] for row in source.execute(f"SELECT DISTINCT typeof({column}) FROM {table}")} - {"null"}
    if types == {"integer"}:
        return "BIGINT"
    if types and types <= {"integer", "real"}:
        return "DOUBLE"
    return "BLOB" if "blob" in types else "VARCHAR"


def _copy_table(source: sqlite3.Connection, target: Any, table: str, staging: Path) -> None:
    """Copies a table, whose name is already quoted, through a CSV file. That is far quicker than inserting its rows."""
    description = source.execute(f"SELECT * FROM {table} LIMIT 0").description
    columns = [_quote(column[0]) for column in description]
    column_types = {column: _infer_type(source, table, column) for column in columns}
    definitions = ", ".join(f"{column} {column_type}" for column, column_type in column_types.items())
    target.execute(f"CREATE TABLE {table} ({definitions})")

    _export_csv(source, table, column_types, staging)
    if staging.stat().st_size:
        _import_csv(target, table, list(column_types.values()), staging)


def _export_csv(source: sqlite3.Connection, table: str, column_types: dict[str, str], staging: Path) -> None:
    """Writes a table as CSV, with blobs in hex and with NULL as the only unquoted field.

    Each line starts with an extra empty field, so that a row with a single NULL is not a blank line.
    """
    selected = ", ".join(
        f"CASE WHEN {column} IS NOT NULL THEN hex({column}) END" if column_type == "BLOB" else column
        for column, column_type in column_types.items()
    )
    with staging.open("w", encoding="utf-8", errors="replace", newline="") as out:
        for row in source.execute(f"SELECT {selected} FROM {table}"):
            fields = ("" if value is None else _quote(str(value)) for value in ("", *row))
            out.write(",".join(fields) + "\n")


def _import_csv(target: Any, table: str, types: list[str], staging: Path) -> None:
    """Inserts the rows that _export_csv has written. Its extra field is c0."""
    csv_columns = {f"c{i}": "VARCHAR" for i in range(len(types) + 1)}
    values = ", ".join(f"unhex(c{i})" if column_type == "BLOB" else f"c{i}" for i, column_type in enumerate(types, 1))
    target.execute(
        f"INSERT INTO {table} SELECT {values} FROM read_csv(?, columns=?, header=false, auto_detect=false,"
        """ quote='"', escape='"', new_line='\\n', allow_quoted_nulls=false, max_line_size=100000000)""",
        [str(staging), csv_columns],
    )
