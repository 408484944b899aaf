"""Reads a CSV file of sales, in the forms that spreadsheets save. It rejects ambiguous values instead of guessing."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path

COLUMNS = ("date", "region", "product", "units", "unit_price")


@dataclass(frozen=True)
class Sale:
    month: str
    region: str
    product: str
    revenue: Decimal


def read_rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields each row below the header, with its line number."""
    raw = path.read_bytes()
    try:
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8; save it as CSV UTF-8") from None
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        rows = ([" ".join(unicodedata.normalize("NFC", cell).split()) for cell in row] for row in reader)
        headers = ([cell.lower().replace(" ", "_") for cell in row] for row in rows)
        if header := next((names for names in headers if set(COLUMNS) <= set(names)), None):
            yield from ((reader.line_num, dict(zip_longest(header, row, fillvalue=""))) for row in rows if any(row))
            return
    raise ValueError(f"{path} has no line that names the columns {', '.join(COLUMNS)}; add one above the sales")


def read_sales(path: Path) -> list[Sale]:
    sales = []
    for line, row in read_rows(path):
        if not (day := re.match(r"(\d{4})[-/](\d\d)[-/]\d\d", row["date"])):
            raise ValueError(f"{path}, line {line}: the date {row['date']!r} must be written like 2026-01-31")
        for name in ("units", "unit_price"):
            if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", row[name]):
                raise ValueError(f"{path}, line {line}: {name} {row[name]!r} must be a number, like 12.50")
        revenue = Decimal(row["units"]) * Decimal(row["unit_price"])
        sales.append(Sale(f"{day[1]}-{day[2]}", row["region"], row["product"], revenue))
    return sales
