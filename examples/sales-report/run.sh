#!/bin/sh
# Analyses a CSV file in a sandbox with pandas and SQL, forks the sandbox to try two charts, and copies the charts and a
# report to the current directory.
#
# Usage: run.sh [FILE.csv]
set -eu
here=$(cd "$(dirname "$0")" && pwd)
PATH=$here/../../bin:$PATH
say() { printf '\n== %s\n' "$*" >&2; }

say "A sandbox, with no network"
box=$(paddock create --template code --ttl 1h --on-expire delete)
forks=
# shellcheck disable=SC2086 # a list of IDs
trap 'paddock rm "$box" $forks >/dev/null' EXIT
trap 'exit 130' INT TERM
paddock cp "$here/sales.py" "$box:"
paddock cp "${1:-$here/sales.csv}" "$box:sales.csv"

say "pandas reads the file"
paddock code "$box" '
import pandas as pd, pathlib, sales
df = pd.DataFrame(sales.read_sales(pathlib.Path("sales.csv")))
df.head()'

say "The next cell still has it, and gives each name its commonest spelling"
summary=$(paddock code "$box" '
for column in "region", "product":
    df[column] = df.groupby(df[column].str.casefold())[column].transform(lambda names: names.value_counts().idxmax())
df.to_parquet("sales.parquet")
print(f"{len(df)} orders brought in {df.revenue.sum():,.2f}.")')
echo "$summary"

say "SQL adds it up"
paddock code "$box" --lang sql "
CREATE MACRO totals(field) AS TABLE
    SELECT field AS name, count(*) AS orders, format('{:,.2f}', sum(revenue)) AS revenue FROM 'sales.parquet' GROUP BY 1 ORDER BY 1"
report=$(
    printf '# Sales report\n\n%s\n' "$summary"
    for field in region product month; do
        printf '\n## By %s\n\n' $field
        paddock code "$box" --lang sql "SELECT name AS $field, orders, revenue FROM totals($field)"
    done
)
echo "$report"

say "Two forks, each with the data frame in its memory, try a chart each"
forks=$(paddock fork "$box" -n 2)
# shellcheck disable=SC2086
set -- $forks
chart() {
    paddock code "$1" "
import matplotlib.pyplot as plt
df = df.astype({'revenue': float}).groupby('$2').revenue.sum()
df.plot(kind='$3', title='Revenue by $2', rot=0, figsize=(8, 4.5)).figure.savefig('chart.png', bbox_inches='tight')
plt.close()"
    paddock cp "$1:chart.png" "by-$2.png"
}
chart "$1" region bar
chart "$2" month line

printf '%s\n\n![Revenue by region](by-region.png)\n\n![Revenue by month](by-month.png)\n' "$report" >report.md
say "Here are report.md, by-region.png and by-month.png. The three sandboxes are now removed."
