#!/bin/sh
# Has an untrusted Python program summarise a CSV file in a sandbox, and brings
# the report back to the current folder. Usage: run.sh [FILE.csv]
set -eu
here=$(cd "$(dirname "$0")" && pwd)
PATH=$here/../../bin:$PATH
csv=${1:-$here/sales.csv}

paddock run --in "$here/report.py" --in "$csv" --out report.md -- python3 report.py "$(basename "$csv")" report.md

cat report.md
echo >&2
echo "That ran in a gVisor sandbox, which is now gone. The report is in report.md." >&2
