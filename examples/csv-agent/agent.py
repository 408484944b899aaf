"""An agent that analyses a CSV file in a sandbox with no network, and downloads a report with charts.

It needs the anthropic and paddock-sdk packages, ANTHROPIC_API_KEY, and a running server (`paddock env`).
"""

import argparse
import sys
from pathlib import Path

from anthropic import Anthropic, AnthropicError
from anthropic.types import MessageParam

from paddock import PaddockError, Sandbox, Toolbox

SALES = Path(__file__).resolve().parents[1] / "sales-report" / "sales.csv"
TOOLS = ["run_code", "read_file", "write_file", "edit_file", "list_files"]
SYSTEM = (
    "You are a data analyst with a Linux sandbox that has pandas, matplotlib and DuckDB, and no network. "
    "The user's file is data.csv. Look at it before you trust it, and take every figure from code that you ran. "
    "Write your report to report/report.md, with its charts as PNG files beside it. Then answer in two sentences."
)


def converse(box: Sandbox, model: str, question: str, turns: int) -> str:
    """Lets the model work until it stops calling tools, and returns its answer."""
    messages: list[MessageParam] = [{"role": "user", "content": question}]
    with Anthropic() as anthropic, Toolbox(box, only=TOOLS) as tools:
        for _ in range(turns):
            reply = anthropic.messages.create(
                model=model, max_tokens=8192, system=SYSTEM, tools=tools.definitions("anthropic"), messages=messages
            )
            if reply.stop_reason == "max_tokens":
                sys.exit("the model's reply was cut off; ask for a shorter report")
            for block in reply.content:
                if block.type == "tool_use":
                    print(f"{block.name} {block.input!r:.100}", file=sys.stderr)
            results = tools.dispatch(reply)
            if not results:
                return "".join(block.text for block in reply.content if block.type == "text")
            messages += [{"role": "assistant", "content": reply.content}, *results]
    sys.exit(f"the model was not done after {turns} turns; raise --turns")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=SALES)
    parser.add_argument("--model", required=True, help="the ID of a model that can use tools")
    parser.add_argument("--question", default="What stands out in this data?")
    parser.add_argument("--out", type=Path, default=Path("report"), help="the directory to save the report in")
    parser.add_argument("--turns", type=int, default=30)
    args = parser.parse_args()

    # The ttl makes the server delete the sandbox even if this program is killed.
    with Sandbox.create(template="code", ttl="1h", on_expire="delete") as box:
        box.files.upload(args.file, "data.csv")
        box.files.mkdir("report")
        print(converse(box, args.model, args.question, args.turns))
        if not box.files.exists("report/report.md"):
            sys.exit("the model wrote no report; run it again, or try another model")
        print(box.files.download("report", args.out) / "report.md")


if __name__ == "__main__":
    try:
        main()
    except (PaddockError, AnthropicError, OSError) as error:
        sys.exit(str(error))
