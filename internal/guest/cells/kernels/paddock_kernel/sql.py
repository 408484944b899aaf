"""The SQL kernel: DuckDB, over the sandbox's files."""

from __future__ import annotations

import contextlib
import csv
import io
import os
import random
import re
import select
import signal
import sqlite3
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb

from . import channel
from .values import MAX_ROWS, TABLE, table

ATTACH = re.compile(
    r"(?:\s|--.*\n|/\*[\s\S]*?\*/)*ATTACH\s+(?:DATABASE\s+)?(IF\s+NOT\s+EXISTS\s+)?"
    r"""'(?:sqlite:)?((?:[^']|'')+)'(?:\s+AS\s+("(?:[^"]|"")+"|\w+))?""",
    re.IGNORECASE,
)
# These give rows. The others give at most a count.
QUERIES = ("SELECT", "EXPLAIN", "CALL", "PRAGMA", "EXECUTE")


def _name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _is_sqlite(file: Path) -> bool:
    with contextlib.suppress(OSError), file.open("rb") as content:
        return content.read(16) == b"SQLite format 3\0"
    return False


def _copy_table(source: sqlite3.Connection, target: Any, name: str, staging: Path) -> None:
    """Types each column by what it holds, since SQLite does not hold one to its declared type."""
    columns = [column[0] for column in source.execute(f"SELECT * FROM {_name(name)} LIMIT 0").description]
    kinds, selected = [], []
    for column in map(_name, columns):
        held = {row[0] for row in source.execute(f"SELECT DISTINCT typeof({column}) FROM {_name(name)}")} - {"null"}
        numbers = "BIGINT" if held == {"integer"} else "DOUBLE" if held and held <= {"integer", "real"} else ""
        kinds.append(numbers or ("BLOB" if "blob" in held else "VARCHAR"))
        selected.append(f"CASE WHEN {column} IS NOT NULL THEN hex({column}) END" if "blob" in held else column)
    fields = ", ".join(f"{_name(column)} {kind}" for column, kind in zip(columns, kinds))  # noqa: B905
    target.execute(f"CREATE TABLE {_name(name)} ({fields})")
    with staging.open("w", encoding="utf-8", errors="replace", newline="") as out:
        for row in source.execute(f"SELECT {', '.join(selected)} FROM {_name(name)}"):
            out.write(",".join("" if value is None else _name(str(value)) for value in ("", *row)) + "\n")
    if staging.stat().st_size:
        values = ", ".join(f"unhex(c{i})" if kind == "BLOB" else f"c{i}" for i, kind in enumerate(kinds, 1))
        target.execute(
            f"INSERT INTO {_name(name)} SELECT {values} FROM read_csv(?, columns=?, header=false, auto_detect=false,"
            """ quote='"', escape='"', new_line='\\n', allow_quoted_nulls=false, max_line_size=100000000)""",
            [str(staging), {f"c{i}": "VARCHAR" for i in range(len(kinds) + 1)}],
        )


def _attach_copy(database: Any, statement: str) -> bool:
    """Attaches a SQLite file as a read-only copy, since DuckDB would download its reader for those."""
    match = ATTACH.match(statement)
    if not match or not _is_sqlite(file := Path(match[2].replace("''", "'")).expanduser()):
        return False
    with contextlib.suppress(duckdb.Error):
        database.execute("LOAD sqlite")
        return False
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy.duckdb")
        source = sqlite3.connect(file.resolve().as_uri() + "?mode=ro", uri=True)
        source.text_factory = lambda text: text.decode(errors="replace")
        with contextlib.closing(source), duckdb.connect(str(copy)) as target:
            tables = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
            for (name,) in source.execute(tables).fetchall():
                _copy_table(source, target, name, Path(folder, "rows.csv"))
        database.execute(f"ATTACH {match[1] or ''} '{copy}' AS {match[3] or _name(file.stem)} (READ_ONLY)")
    return True


def _bundle(cursor: Any) -> dict[str, Any]:
    rows, total = cursor.fetchmany(MAX_ROWS), None
    if len(rows) < MAX_ROWS or not cursor.fetchone():
        total = len(rows)
    result = table([column[:2] for column in cursor.description], rows, total)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
        [[column["name"] for column in result["columns"]], *result["rows"]]
    )
    return {"text/plain": text.getvalue().rstrip("\n"), TABLE: result}


def _relay_interrupts(database: Any) -> Callable[[], None]:
    """Has a thread stop the query at a signal, since a handler cannot run while DuckDB has the main one.

    It returns a function that forgets the signals so far.
    """
    signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    turn = threading.Lock()

    def take(then: Callable[[], object] = lambda: None) -> None:
        with turn, contextlib.suppress(BlockingIOError):
            os.read(signals, 4096)
            then()

    def watch() -> None:
        while select.select([signals], [], []):
            take(database.interrupt)

    threading.Thread(target=watch, daemon=True).start()
    return take


def serve() -> None:
    database = duckdb.connect(config={"python_enable_replacements": False, "autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    forget_interrupts = _relay_interrupts(database)

    def run(request: dict[str, Any]) -> dict[str, str] | None:
        forget_interrupts()
        try:
            if request["reseed"]:
                with contextlib.suppress(duckdb.Error):  # as in a transaction that has failed
                    database.execute("SELECT setseed(?)", [random.uniform(-1, 1)])
            statements = database.extract_statements(request["code"])
            for statement in statements:
                if _attach_copy(database, statement.query):
                    continue
                cursor = database.execute(statement)
                if statement.type.name in QUERIES or [c[0] for c in cursor.description] not in (["Count"], ["Success"]):
                    channel.show(_bundle(cursor), main=statement is statements[-1])
        except (duckdb.Error, sqlite3.Error, RuntimeError) as error:
            return channel.describe(error, [str(error)])
        return None

    channel.serve(run)
