"""Writes the generated files, or with --check fails if any is out of date.

Run it from the repository's root as `python3 -m sdk.generator`. It needs Go, ruff and prettier.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from . import python, typescript
from .schema import Api

HEADER = "Generated from the OpenAPI document by `make generate`. DO NOT EDIT."
PRETTIER = "tools/node/node_modules/.bin/prettier"


def run(*argv: str, stdin: str = "") -> str:
    return subprocess.run(argv, input=stdin, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def finish(path: str, source: str) -> str:
    """Adds the header to a generated file, and formats the file as the linters expect."""
    if path.endswith(".ts"):
        return run(PRETTIER, "--print-width=120", f"--stdin-filepath={path}", stdin=f"// {HEADER}\n\n{source}")

    # The templates import every name that a file may need, and ruff drops the unused ones.
    source = f"# {HEADER}\n{source}"
    source = run("ruff", "check", "--quiet", "--fix-only", "--select=I,F401", f"--stdin-filename={path}", stdin=source)
    return run("ruff", "format", "--quiet", f"--stdin-filename={path}", stdin=source)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if a file is out of date")
    check_only = parser.parse_args().check

    api = Api(json.loads(run("go", "run", "./internal/server/api/openapi")))
    stale = []
    for name, source in (python.generate(api) | typescript.generate(api)).items():
        path = Path(name)
        wanted = finish(name, source)
        if path.exists() and path.read_text(encoding="utf-8") == wanted:
            continue
        stale.append(name)
        if not check_only:
            path.write_text(wanted, encoding="utf-8")

    if check_only and stale:
        sys.exit(f"out of date: {', '.join(stale)}; run make generate")


if __name__ == "__main__":
    main()
