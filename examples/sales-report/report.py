"""Summarises a CSV file of sales as a Markdown report."""

import csv
import sys
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path

COLUMNS = ("date", "region", "product", "units", "unit_price")


@dataclass(frozen=True)
class Sale:
    month: str
    region: str
    product: str
    revenue: Decimal


def read_sales(path: Path) -> list[Sale]:
    raw = path.read_bytes()
    try:
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        sys.exit(f"{path} is not UTF-8; save it as CSV UTF-8")
    lines = [line for line in text.splitlines() if line.strip()] or [""]
    rows = csv.DictReader(lines, delimiter=max(",;\t", key=lines[0].count), skipinitialspace=True)
    rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
    if missing := [name for name in COLUMNS if name not in rows.fieldnames]:
        sys.exit(f"{path} has no column {', '.join(missing)}; its first line must name them")
    sales = []
    for number, row in enumerate(rows, 1):
        try:
            revenue = Decimal(row["units"]) * Decimal(row["unit_price"])
        except (InvalidOperation, TypeError):
            sys.exit(f"{path}, sale {number}: units and unit_price must be numbers, like 12.50")
        sales.append(Sale(row["date"].strip()[:7], row["region"].strip(), row["product"].strip(), revenue))
    return sales


def table(sales: list[Sale], field: str) -> str:
    groups: defaultdict[str, list[Decimal]] = defaultdict(list)
    for sale in sales:
        groups[getattr(sale, field)].append(sale.revenue)
    lines = [f"## By {field}", "", f"| {field.title()} | Orders | Revenue |", "|---|--:|--:|"]
    for name, revenues in sorted(groups.items()):
        cell = name.replace("|", r"\|")
        lines.append(f"| {cell} | {len(revenues)} | {sum(revenues):,.2f} |")
    return "\n".join(lines)


def main(source: str, target: str) -> None:
    sales = read_sales(Path(source))
    summary = f"{len(sales)} orders brought in {sum(sale.revenue for sale in sales):,.2f}."
    sections = ["# Sales report", summary, *(table(sales, field) for field in ("region", "product", "month"))]
    Path(target).write_text("\n\n".join(sections) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
