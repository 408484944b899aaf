"""The SQL kernel. It runs cells in an in-memory DuckDB database, which can query the sandbox's files."""

from __future__ import annotations

import contextlib
import csv
import io
import os
import random
import select
import signal
import sqlite3
import threading
from typing import Any

import duckdb

from . import channel
from .sqlite_attach import attach_sqlite_copy
from .values import MAX_ROWS, TABLE_TYPE, make_table

# These types of statement always return rows.
QUERY_TYPES = ("SELECT", "EXPLAIN", "CALL", "PRAGMA", "EXECUTE")
# Any other statement returns one of these columns, which is not worth showing, unless it has a RETURNING clause.
STATUS_COLUMNS = (["Count"], ["Success"])


def _has_rows(statement: Any, cursor: Any) -> bool:
    return statement.type.name in QUERY_TYPES or [column[0] for column in cursor.description] not in STATUS_COLUMNS


def _to_mime_bundle(cursor: Any) -> dict[str, Any]:
    """Returns a query's first rows, as a table and as CSV. It does not fetch the rest just to count them."""
    rows = cursor.fetchmany(MAX_ROWS)
    has_more = len(rows) == MAX_ROWS and cursor.fetchone()
    table = make_table([column[:2] for column in cursor.description], rows, None if has_more else len(rows))

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(column["name"] for column in table["columns"])
    writer.writerows(table["rows"])
    return {"text/plain": text.getvalue().rstrip("\n"), TABLE_TYPE: table}


class QueryInterrupter:
    """Interrupts the running query when a signal arrives.

    Python's signal handlers cannot run while DuckDB has the main thread, so another thread watches the wakeup pipe.
    """

    def __init__(self, database: Any) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        threading.Thread(target=self._watch, daemon=True).start()

    def discard_signals(self) -> None:
        """Forgets the signals so far, so that an interrupt that was meant for the last cell does not stop the next."""
        with self._lock, contextlib.suppress(BlockingIOError):
            os.read(self._signals, 4096)

    def _watch(self) -> None:
        while True:
            select.select([self._signals], [], [])
            with self._lock, contextlib.suppress(BlockingIOError):
                os.read(self._signals, 4096)
                self._database.interrupt()


def _run_statements(database: Any, code: str) -> None:
    statements = database.extract_statements(code)
    for statement in statements:
        if attach_sqlite_copy(database, statement.query):
            continue
        cursor = database.execute(statement)
        if _has_rows(statement, cursor):
            channel.send_result(_to_mime_bundle(cursor), main=statement is statements[-1])


def serve() -> None:
    """Runs the kernel."""
    database = duckdb.connect(config={"python_enable_replacements": False, "autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    interrupter = QueryInterrupter(database)

    def run_cell(request: dict[str, Any]) -> dict[str, str] | None:
        interrupter.discard_signals()
        try:
            if request["reseed"]:
                with contextlib.suppress(duckdb.Error):  # This fails inside a transaction that has been aborted.
                    database.execute("SELECT setseed(?)", [random.uniform(-1, 1)])
            _run_statements(database, request["code"])
        except (duckdb.Error, sqlite3.Error, RuntimeError) as error:
            return channel.describe_error(error, [str(error)])
        return None

    channel.serve(run_cell)
