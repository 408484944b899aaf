"""Writes SQLite, PostgreSQL and git in tight loops, and checks what a crash has left of them.

Usage: workloads.py create|write|check DIRECTORY KIND... [options]

Every transaction moves an amount between two accounts and counts itself. So the total never changes, and any state
that mixes two instants shows in the total or in the program's own check of its files.
"""

import argparse
import fcntl
import json
import multiprocessing.connection
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

BALANCE = 1000


def run(*argv: str | Path, cwd: Path | None = None) -> str:
    result = subprocess.run(argv, cwd=cwd, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{argv} ended with {result.returncode}: {result.stdout[-1000:]}{result.stderr[-1000:]}")
    return result.stdout.strip()


def expect(what: str, got: object, want: object) -> None:
    if got != want:
        raise RuntimeError(f"{what} is {str(got)[:1000]}, and should be {want}")


def transfers(accounts: int, pause: float) -> Iterator[tuple[int, int, int]]:
    while True:
        source, target = random.sample(range(accounts), 2)
        yield source, target, random.randint(1, 100)
        if pause:
            time.sleep(pause)


class SQLite:
    def __init__(self, path: Path, journal_mode: str) -> None:
        self.path = path
        self.journal_mode = journal_mode

    def connect(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.path / "db", isolation_level=None))

    def create(self, accounts: int) -> None:
        with self.connect() as db:
            db.execute(f"PRAGMA journal_mode = {self.journal_mode}")
            db.execute("BEGIN")
            db.execute("CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER, filler BLOB)")
            db.execute("CREATE INDEX by_balance ON accounts (balance)")
            db.execute("CREATE TABLE totals AS SELECT ? AS accounts, 0 AS commits", [accounts])
            db.executemany(f"INSERT INTO accounts VALUES (?, {BALANCE}, randomblob(800))", zip(range(accounts)))
            db.execute("COMMIT")

    def write(self, pause: float) -> None:
        with self.connect() as db:
            db.execute("PRAGMA wal_autocheckpoint = 50")
            (accounts,) = db.execute("SELECT accounts FROM totals").fetchone()
            for source, target, amount in transfers(accounts, pause):
                db.execute("BEGIN")
                db.execute("UPDATE accounts SET balance = balance - ? WHERE id = ?", [amount, source])
                db.execute("UPDATE accounts SET balance = balance + ? WHERE id = ?", [amount, target])
                db.execute("UPDATE totals SET commits = commits + 1")
                db.execute("COMMIT")
                announce(self.path)

    def check(self) -> int:
        with self.connect() as db:
            expect("the integrity check", db.execute("PRAGMA integrity_check").fetchall(), [("ok",)])
            accounts, commits = db.execute("SELECT accounts, commits FROM totals").fetchone()
            expect("the total", db.execute("SELECT sum(balance) FROM accounts").fetchone()[0], accounts * BALANCE)
            return int(commits)


class Git:
    ACCOUNTS = 8

    def __init__(self, path: Path) -> None:
        self.path = path

    def git(self, *args: str) -> str:
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.test"]
        return run("git", *identity, "-c", "gc.auto=0", "-c", "maintenance.auto=false", *args, cwd=self.path)

    def create(self, accounts: int) -> None:
        library = Path(os.__file__).parent
        for source in sorted(library.glob("*.py"))[: accounts // 500]:
            shutil.copy(source, self.path)
        for number in range(self.ACCOUNTS):
            (self.path / f"account{number}").write_text(f"{BALANCE}\n")
        self.git("init", "--quiet")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message=0")

    def recover(self) -> None:
        """Does what git asks of a user after a crash, and drops the transfer that was not committed."""
        for lock in (self.path / ".git").rglob("*.lock"):
            lock.unlink()
        self.git("reset", "--quiet", "--hard")

    def write(self, pause: float) -> None:
        self.recover()
        commits = int(self.git("log", "-1", "--format=%s"))
        for source, target, amount in transfers(self.ACCOUNTS, pause):
            for number, change in (source, -amount), (target, amount):
                account = self.path / f"account{number}"
                account.write_text(f"{int(account.read_text()) + change}\n")
            commits += 1
            self.git("commit", "--quiet", "--all", f"--message={commits}")
            announce(self.path)
            if commits % 20 == 0:
                self.git("repack", "--quiet", "-a", "-d")

    def check(self) -> int:
        self.git("fsck", "--full", "--no-dangling")
        self.recover()
        expect("the total", sum(int(f.read_text()) for f in self.path.glob("account*")), self.ACCOUNTS * BALANCE)
        commits = int(self.git("log", "-1", "--format=%s"))
        expect("the length of the history", int(self.git("rev-list", "--count", "HEAD")), commits + 1)
        return commits


class PostgreSQL:
    # A small cache and a short log make it write its tables and take checkpoints all the time.
    SETTINGS = """
        listen_addresses = ''
        shared_buffers = 1MB
        min_wal_size = 2MB
        max_wal_size = 3MB
        max_connections = 10
        autovacuum = off
        jit = off
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = path / "data"
        self.sockets = Path("/dev/shm") / str(path).replace("/", "_")
        self.psql = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-h", str(self.sockets), "postgres"]

    @contextmanager
    def server(self) -> Iterator[None]:
        """Starts the server, which recovers from any crash, and shuts it down cleanly afterwards."""
        shutil.rmtree(self.sockets, ignore_errors=True)
        self.sockets.mkdir()
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        log = self.sockets / "log"
        # Syncing the whole directory before each recovery would only take time.
        options = ["-D", self.data, "-k", self.sockets, "-c", "recovery_init_sync_method=syncfs"]
        with log.open("w") as output, subprocess.Popen(["postgres", *options], stderr=output) as process:
            try:
                while "ready to accept connections" not in log.read_text():
                    if process.poll() is not None:
                        raise RuntimeError(f"PostgreSQL did not start: {log.read_text()[-2000:]}")
                    time.sleep(0.02)
                yield
            finally:
                process.send_signal(signal.SIGINT)

    def query(self, statements: str) -> str:
        return run(*self.psql, "-c", statements)

    def create(self, accounts: int) -> None:
        run("initdb", "--no-sync", "--data-checksums", "--wal-segsize=1", "--locale=C", "--auth=trust", self.data)
        with (self.data / "postgresql.conf").open("a") as settings:
            settings.write(self.SETTINGS)
        with self.server():
            self.query(f"""
                CREATE EXTENSION amcheck;
                CREATE TABLE accounts (id int PRIMARY KEY, balance int, filler char(100));
                CREATE INDEX by_balance ON accounts (balance);
                CREATE TABLE history (id serial PRIMARY KEY);
                CREATE TABLE totals AS SELECT {accounts} AS accounts, 0 AS commits;
                INSERT INTO accounts SELECT n, {BALANCE}, '' FROM generate_series(0, {accounts - 1}) n
            """)
            self.query("ALTER DATABASE template0 IS_TEMPLATE false; ALTER DATABASE template1 IS_TEMPLATE false")
            self.query("DROP DATABASE template0")
            self.query("DROP DATABASE template1")

    def write(self, pause: float) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with self.server(), subprocess.Popen(self.psql, text=True, **pipes) as psql:
            for source, target, amount in transfers(int(self.query("SELECT accounts FROM totals")), pause):
                statements = f"""BEGIN;
                    UPDATE accounts SET balance = balance - {amount} WHERE id = {source};
                    UPDATE accounts SET balance = balance + {amount} WHERE id = {target};
                    UPDATE totals SET commits = commits + 1;
                    INSERT INTO history DEFAULT VALUES;
                    COMMIT; SELECT 'done';"""
                print(statements, file=psql.stdin, flush=True)
                expect("the answer to a commit", psql.stdout.readline(), "done\n")
                announce(self.path)

    def check(self) -> int:
        """Reading a page also verifies its checksum."""
        with self.server():
            accounts, commits = map(int, self.query("SELECT accounts, commits FROM totals").split("|"))
            got = self.query("""
                SELECT count(*), sum(balance), (SELECT count(*) FROM history),
                    (SELECT count(*) FROM verify_heapam('accounts')),
                    (SELECT count(bt_index_parent_check(name, true))
                     FROM unnest('{accounts_pkey, by_balance, history_pkey}'::regclass[]) name)
                FROM accounts
            """)
            want = f"{accounts}|{accounts * BALANCE}|{commits}|0|3"
            expect("rows|total|history|damaged rows|sound indexes", got, want)
        return commits


Workload = SQLite | Git | PostgreSQL
announced: set[Path] = set()


def announce(path: Path) -> None:
    """Tells the test of a writer's first commit."""
    if path not in announced:
        announced.add(path)
        os.write(sys.stdout.fileno(), f"writing {path.name}\n".encode())


def workload(directory: Path, kind: str) -> Workload:
    path = directory / kind
    if kind.startswith("sqlite-"):
        return SQLite(path, kind.removeprefix("sqlite-"))
    return {"git": Git, "postgres": PostgreSQL}[kind](path)


def write(workloads: list[Workload], pause: float, seconds: float | None) -> None:
    """Runs the writers until one fails or the time is over, and then kills them as a crash would."""
    context = multiprocessing.get_context("fork")
    writers = [context.Process(target=w.write, args=[pause]) for w in workloads]
    for writer in writers:
        writer.start()
    multiprocessing.connection.wait([writer.sentinel for writer in writers], seconds)
    # PostgreSQL's processes leave the process group, but nothing leaves the command's cgroup.
    cgroup = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    members = Path(f"/sys/fs/cgroup{cgroup}/cgroup.procs")
    while others := {int(pid) for pid in members.read_text().split()} - {os.getpid()}:
        for pid in others:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        multiprocessing.active_children()
        time.sleep(0.02)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("action", choices=["create", "write", "check"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("kinds", nargs="+", choices=["sqlite-delete", "sqlite-wal", "git", "postgres"])
    parser.add_argument("--accounts", type=int, default=20_000, help="20,000 make an SQLite database of 17 MB")
    parser.add_argument("--pause", type=float, default=0, help="seconds between commits")
    parser.add_argument("--seconds", type=float, help="how long to write; the default is for ever")
    args = parser.parse_args()
    workloads = [workload(args.directory, kind) for kind in args.kinds]
    with ExitStack() as locks:
        for kind in args.kinds:
            lock = locks.enter_context((Path("/dev/shm") / f"{args.directory.name}-{kind}.lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX)  # a check waits for the writers to end
        if args.action == "create":
            for w in workloads:
                w.path.mkdir(parents=True)
                w.create(args.accounts)
        elif args.action == "write":
            write(workloads, args.pause, args.seconds)
        else:
            print(json.dumps({w.path.name: w.check() for w in workloads}))


main()
