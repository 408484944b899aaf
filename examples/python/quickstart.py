"""Reads a CSV file with pandas, forks the sandbox to try two charts, and saves them in the current directory."""

from pathlib import Path

from paddock import Sandbox

SALES = Path(__file__).resolve().parents[1] / "sales-report" / "sales.csv"

with Sandbox.create(template="code") as box:
    box.files.upload(SALES)
    box.code("import pandas as pd; df = pd.read_csv('sales.csv')", check=True)

    query = "SELECT region, sum(units * unit_price) AS revenue FROM 'sales.csv' GROUP BY 1 ORDER BY 1"
    for row in box.code(query, language="sql", check=True).tables[0].records():
        print(f"{row['region']}: {row['revenue']:,.2f}")

    # Each fork already has df in memory.
    for fork, column in zip(box.fork(2), ["region", "product"], strict=True):
        chart = fork.code(f"df.groupby({column!r}).units.sum().plot.bar()", check=True)
        chart.images[0].save(f"units-by-{column}.png")
        print(f"Saved units-by-{column}.png")
