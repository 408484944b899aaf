"""Tries three fixes for a failing test in parallel, each in a fork, and shows the diff of the fix that passes."""

import asyncio

from paddock import AsyncSandbox

PROJECT = {
    "stats.py": "def median(values):\n    return values[len(values) // 2]\n",
    "test_stats.py": "from stats import median\n\nassert median([9, 1, 5]) == 5\nassert median([4, 1, 3, 2]) == 2.5\n",
}
FIXES = [
    "def median(values):\n    return sum(values) / len(values[1:])\n",
    "def median(values):\n    return sorted(values)[len(values) // 2]\n",
    "from statistics import median\n",
]


async def passes(fork: AsyncSandbox, fix: str) -> bool:
    await fork.files.write("project/stats.py", fix)
    return (await fork.run(["python3", "-B", "test_stats.py"], cwd="project", timeout="1m")).ok


async def main() -> None:
    async with AsyncSandbox.create() as box:
        await box.files.write_many(PROJECT, folder="project")
        forks = await box.fork(len(FIXES))
        results = await asyncio.gather(*map(passes, forks, FIXES))
        print("Passed:", results)
        for change in await forks[results.index(True)].changes("project", diffs=True):
            print(change.diff or "", end="")


asyncio.run(main())
