"""Generates the blocking client, paddock/_sync, from the asynchronous client, paddock/_async.

With --check it changes nothing, and fails if a file is out of date. It needs ruff.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent / "src" / "paddock"
SETTINGS = PACKAGE.parents[3] / "ruff.toml"
# Code that cannot be translated is in runtime.py, which is written by hand for each client.
HAND_WRITTEN = {"__init__.py", "runtime.py"}
RULES = {
    r"^ *@runtime\.awaitable_context\n": "",
    r"\basync (def|with|for)\b": r"\1",
    r"\bawait ": "",
    r"\bAsync(?=[A-Z])": "",
    r"\basynccontextmanager\b": "contextmanager",
    r"\b__a(enter|exit|iter)__\b": r"__\1__",
    r"\ba(closing|close|read|next|iter_bytes)\b": r"\1",
}


def translate(source: Path) -> str:
    text = source.read_text(encoding="utf-8")
    for pattern, replacement in RULES.items():
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    if left := re.search(r".*\b(async|await|asyncio)\b.*", text):
        sys.exit(f"{source}: cannot translate {left[0].strip()!r}; move what differs to runtime.py")
    return f"# Generated from _async/{source.name} by generate_sync.py. DO NOT EDIT.\n{text}"


def generate() -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as directory:
        for source in (PACKAGE / "_async").glob("*.py"):
            if source.name not in HAND_WRITTEN:
                Path(directory, source.name).write_text(translate(source), encoding="utf-8")
        for step in (["check", "--fix-only", "--select=I,F401"], ["format"]):
            subprocess.run(["ruff", *step, "--quiet", "--no-cache", f"--config={SETTINGS}", directory], check=True)
        return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def main() -> None:
    wanted, target = generate(), PACKAGE / "_sync"
    present = {path.name: path.read_bytes() for path in target.glob("*.py") if path.name not in HAND_WRITTEN}
    stale = sorted(name for name in wanted | present if wanted.get(name) != present.get(name))
    if stale and "--check" in sys.argv:
        sys.exit(f"in {target}, these are out of date: {', '.join(stale)}; run make generate")
    for name in stale:
        if name in wanted:
            (target / name).write_bytes(wanted[name])
        else:
            (target / name).unlink()


if __name__ == "__main__":
    main()
