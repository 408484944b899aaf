"""The server and its storage."""

from dataclasses import dataclass

from .sandboxes import Enforcement


@dataclass(frozen=True, kw_only=True)
class Pool:
    """Sandboxes of one kind that have started and wait to be claimed."""

    template: str
    isolation: str
    cpus: float
    memory: int
    disk: int
    ready: int
    size: int


@dataclass(frozen=True, kw_only=True)
class ServerInfo:
    """Describes a server and its host."""

    version: str
    max_sandboxes: int
    max_cpus: float
    max_memory: int
    enforcement: Enforcement
    pools: list[Pool]
    default_isolation: str


@dataclass(frozen=True, kw_only=True)
class ShutdownResult:
    """How many sandboxes a shutdown ended, and how many of those it saved whole."""

    stopped: int
    paused: int


@dataclass(frozen=True, kw_only=True)
class Tier:
    """Keeps one snapshot of `every` so many seconds, until it is as old as `for_`."""

    every: float
    for_: float


@dataclass(frozen=True, kw_only=True)
class Stored:
    """How much is in the storage."""

    snapshots: int
    packs: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class StorageInfo:
    """How snapshots are kept, and how much they take."""

    schedule: list[Tier]
    retention: float
    checkpoint_every: float
    checkpoint_max: int
    team: Stored
    all: Stored | None


@dataclass(frozen=True, kw_only=True)
class StorageProblem:
    """Something wrong with the storage."""

    team: str
    snapshot: str | None
    message: str


@dataclass(frozen=True, kw_only=True)
class StorageReport:
    """What a check of the storage found."""

    snapshots: int
    packs: int
    bytes: int
    problems: list[StorageProblem]
    strays: list[str]


@dataclass(frozen=True, kw_only=True)
class Collected:
    """The packs that a collection deleted and rewrote, and the bytes that it freed."""

    deleted: int
    rewritten: int
    freed: int
