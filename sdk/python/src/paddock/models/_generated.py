# Generated from the OpenAPI document by `make generate`. DO NOT EDIT.
"""The server's replies, as frozen dataclasses. Import them from paddock.models."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from . import _mixins
from ._image import Image


@dataclass(frozen=True, kw_only=True)
class Usage:
    """The resources that a sandbox is using now."""

    cpus: float
    """CPUs in use over the last moments; 1 is one whole CPU."""
    cpu_time: float
    """In seconds."""
    memory: int
    """In bytes."""
    disk: int
    """In bytes."""
    processes: int


@dataclass(frozen=True, kw_only=True)
class AuditCheckpoint:
    """A signed commitment to the present contents of a team's audit log."""

    checkpoint: str
    """A signed note. Keep it elsewhere, to check later exports against."""
    events: int
    key: str
    """The server's public key."""


@dataclass(frozen=True, kw_only=True)
class AuditCount:
    """The number of audit events of one type and outcome in one time bucket."""

    start: datetime
    type: str
    outcome: Literal["ok", "failed", "allowed", "denied"] | None
    count: int


@dataclass(frozen=True, kw_only=True)
class AuditCounts:
    """The number of audit events over time."""

    step: float
    """The length of each part of the time. In seconds."""
    items: list[AuditCount]
    """Oldest first. A part with no events has none."""


@dataclass(frozen=True, kw_only=True)
class AuditVerdict:
    """The result of the server's check of its own audit log."""

    verified: bool
    error: str | None
    """What is wrong, if it is not verified."""
    events: int
    """How many were read."""
    checkpoint: str | None
    """Of the log that was verified."""
    key: str
    """The server's public key."""


@dataclass(frozen=True, kw_only=True)
class Tokens:
    """The number of tokens that models read and wrote."""

    input: int
    """With those that were cached."""
    cached: int
    """The part of the input that the provider read from its cache."""
    output: int
    """With reasoning."""


@dataclass(frozen=True, kw_only=True)
class BatchInfo:
    """The state and totals of a batch."""

    id: str
    name: str | None
    state: Literal["running", "completed", "cancelled", "over_budget"]
    """running; then completed, cancelled or over_budget."""
    tasks: int
    repeat: int
    concurrency: int
    total: int
    """How many results it has when it has ended, however it ends."""
    done: int
    running: int
    counts: dict[str, int]
    """How many results have each status."""
    score: float | None
    """The mean of the results that have one."""
    tokens: Tokens
    cost: float
    """Of the results so far."""
    budget: float | None
    max_tokens: int | None
    waiting: str | None
    """What holds it up, while something does."""
    volume: str | None
    created_at: datetime
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Problem(_mixins.ProblemMixin):
    """An error as the server reports it (RFC 9457)."""

    status: int
    title: str
    code: str
    """Stable, for programs to act on. For example, `sandbox_not_found`."""
    detail: str
    """The cause."""
    hint: str | None
    """The next step."""


@dataclass(frozen=True, kw_only=True)
class Build:
    """The state of a template build."""

    id: str
    """Its steps' traffic is in the audit log under this, in place of a sandbox's ID."""
    template: str
    state: Literal["running", "succeeded", "failed"]
    digest: str | None
    error: Problem | None
    created_at: datetime
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Column:
    """A column of a table."""

    name: str
    type: str
    """As its language calls it."""


@dataclass(frozen=True, kw_only=True)
class Table(_mixins.TableMixin):
    """The first rows of a data frame, a query result or an array of objects."""

    columns: list[Column]
    rows: list[list[Any]]
    """Decimals, integers beyond 2^53, NaN, Infinity, -Infinity and times are strings, and a missing value is null."""
    total_rows: int | None
    """Null for a query that has more rows than were read."""
    truncated: bool
    """It has more than these 1000 rows or 200 columns."""


@dataclass(frozen=True, kw_only=True)
class Axis:
    """An axis of a chart."""

    label: str
    scale: str
    """Such as linear, log, datetime or category."""
    ticks: list[float]
    tick_labels: list[str]


@dataclass(frozen=True, kw_only=True)
class Point:
    """A data point. Values are numbers, or strings as in a table. For a bar or a pie slice, `x` is its name or
    position.
    """

    x: Any
    y: Any


@dataclass(frozen=True, kw_only=True)
class Box:
    """One box of a box plot. `min` and `max` are the ends of its whiskers."""

    label: str
    min: float
    first_quartile: float
    median: float
    third_quartile: float
    max: float
    outliers: list[float]


@dataclass(frozen=True, kw_only=True)
class Series:
    """One line, or one set of bars, dots, pie slices or boxes."""

    type: str
    """line, scatter, bar, pie or box."""
    label: str
    points: list[Point]
    """Of a bar or a slice, x is its name or place, and y its length or share."""
    boxes: list[Box]
    truncated: bool
    """It has more than these 10,000 points."""


@dataclass(frozen=True, kw_only=True)
class Chart:
    """The data that was plotted on one pair of axes."""

    type: str
    """That of its series, or mixed, or unknown if none could be read."""
    title: str
    x: Axis
    y: Axis
    series: list[Series]


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(_mixins.ResultMixin):
    """A value that a cell returned or displayed, in every format that the value has."""

    main: bool
    """It is the value of the cell's last expression."""
    text: str | None
    html: str | None
    """The sandbox wrote it, as it did the SVG: show it only in a sandboxed frame."""
    markdown: str | None
    latex: str | None
    svg: str | None
    png: Image | None
    jpeg: bytes | None
    pdf: bytes | None
    json: Any
    table: Table | None
    charts: list[Chart]
    """The data behind a matplotlib figure: one for each of its axes."""
    extra: dict[str, Any]
    """Any other forms, by their media types."""


@dataclass(frozen=True, kw_only=True)
class CellError(_mixins.CellErrorMixin):
    """The reason that a cell failed."""

    name: str
    """As its language calls it; or Timeout, Interrupted, KernelDied, KernelUnavailable or ExitStatus."""
    message: str
    traceback: str = field(repr=False)


@dataclass(frozen=True, kw_only=True, repr=False)
class CellInfo(_mixins.CellInfoMixin):
    """The state of a cell, including how it ended."""

    id: str
    context: str
    language: str
    state: Literal["queued", "running", "ended"]
    count: int
    """Its place among its kernel's cells."""
    stdout: str
    stderr: str
    results: list[Result]
    error: CellError | None
    """Null unless it has failed."""
    exit_code: int | None
    """Of a bash cell's last command."""
    timed_out: bool
    truncated: bool
    """It printed over 8 MiB, or had over 24 MiB of results."""
    restarted: bool
    """The context lost its state, just before this cell or during it."""
    notice: str | None
    """Explains what the error does not."""
    started_at: datetime | None
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Entry(_mixins.EntryMixin):
    """Describes a file, directory or symbolic link."""

    name: str
    path: str
    """Bytes that are not UTF-8 are escaped as `os.listdir` escapes them, so the path works in other calls."""
    raw_path: bytes | None = field(repr=False, metadata={"wire": "path_base64"})
    """The exact bytes of the path. It is None if the path is valid UTF-8."""
    type: Literal["file", "directory", "symlink", "other"]
    size: int
    mode: int = field(metadata={"encoding": "octal"})
    """The permission bits, such as 0o644."""
    owner: str
    group: str
    modified_at: datetime
    link_target: str | None


@dataclass(frozen=True, kw_only=True)
class Change(_mixins.ChangeMixin):
    """A path that differs between two states of a sandbox."""

    path: str
    """Bytes that are not UTF-8 are escaped as `os.listdir` escapes them, so the path works in other calls."""
    raw_path: bytes | None = field(repr=False, metadata={"wire": "path_base64"})
    """The exact bytes of the path. It is None if the path is valid UTF-8."""
    type: Literal["added", "changed", "removed"]
    before: Entry | None
    after: Entry | None
    diff: str | None
    """A unified diff, if they were asked for."""
    binary: bool
    """There is no diff, since a side is not UTF-8 text of up to 1 MiB."""


@dataclass(frozen=True, kw_only=True)
class Collected:
    """The packs that a garbage collection deleted and rewrote, and the bytes that it freed."""

    deleted: int
    """Packs."""
    rewritten: int
    """Packs of which only a part was still needed."""
    freed: int
    """In bytes."""


@dataclass(frozen=True, kw_only=True, repr=False)
class CommandInfo(_mixins.CommandInfoMixin):
    """The state of a command, including how it ended."""

    id: str
    state: Literal["running", "ended"]
    """running or ended."""
    pid: int
    argv: list[str] | None
    """Cut at 2 KiB."""
    script: str | None
    """Cut at 2 KiB."""
    user: str
    cwd: str
    background: bool
    terminal: bool
    started_at: datetime
    ended_at: datetime | None
    exit_code: int | None
    """Null while it runs. As in a shell: 124 is a timeout, 127 no such program, and 128+N signal N."""
    signal: str | None
    """The signal that ended it."""
    timed_out: bool
    out_of_memory: bool
    """One of its processes was killed for memory."""
    notice: str | None
    """Explains an end that the output does not."""
    raw_stdout: bytes = field(metadata={"wire": "stdout"})
    """The exact bytes that `stdout` decodes."""
    raw_stderr: bytes = field(metadata={"wire": "stderr"})
    """The exact bytes that `stderr` decodes."""
    truncated: bool
    """stdout or stderr here is less than the command wrote."""
    stdout_bytes: int
    """All that was written."""
    stderr_bytes: int
    stdout_start: int
    """The offset of the oldest byte that is kept."""
    stderr_start: int
    stdin_bytes: int
    """The offset of the next write to stdin."""


@dataclass(frozen=True, kw_only=True)
class TaskComparison:
    """One task's mean score in each of two batches."""

    id: str
    before: float | None
    """Its mean score; null if it has none."""
    after: float | None
    change: Literal["worse", "better", "same", "unpaired"]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A task-by-task comparison of two batches."""

    before: BatchInfo
    after: BatchInfo
    tasks: list[TaskComparison]
    """Those that got worse come first."""
    better: int
    worse: int
    same: int
    unpaired: int
    """How many have a score in only one of the two, or in neither."""


@dataclass(frozen=True, kw_only=True)
class ContextInfo:
    """Describes a context: an interpreter that keeps its state between cells."""

    id: str
    name: str | None
    language: str
    state: Literal["idle", "busy", "stopped"]
    """One whose kernel has died is stopped until its next cell."""
    user: str
    cwd: str
    """Where its kernel starts."""
    pid: int | None
    cells: int
    """How many its present kernel has run."""
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class FileChange(_mixins.FileChangeMixin):
    """A change that a watch recorded."""

    sequence: int
    type: Literal["create", "write", "remove", "rename", "chmod", "overflow"]
    """A rename gives the old name, and a create the new. After an overflow, list the folder again."""
    path: str
    """Bytes that are not UTF-8 are escaped as `os.listdir` escapes them, so the path works in other calls."""
    raw_path: bytes | None = field(repr=False, metadata={"wire": "path_base64"})
    """The exact bytes of the path. It is None if the path is valid UTF-8."""


@dataclass(frozen=True, kw_only=True)
class GPULeaseInfo(_mixins.GPULeaseInfoMixin):
    """The state of a GPU lease: one command's use of a GPU."""

    id: str
    sandbox: str
    sibling: str | None
    """Where the command runs."""
    state: Literal["queued", "running", "completed", "timed_out", "capped", "cancelled", "failed"]
    """queued or running; then completed, whatever the exit code, timed_out, capped, cancelled or failed."""
    device: str | None
    """The GPU's number on its host, or stand-in-N where there is no device at all."""
    command: str
    """Its start."""
    exit_code: int | None
    error: str | None
    missing: list[str]
    """The outputs that did not come back, and why."""
    kept: bool
    """The sibling is paused and not deleted, since it has outputs that could not come back."""
    max_time: float
    """In seconds."""
    max_spend: float | None
    gpu_seconds: float
    cost: float
    events: int
    """The number of the newest part of its output."""
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Team:
    """A team owns sandboxes and API keys, and cannot see those of other teams."""

    id: str
    name: str
    created_at: datetime
    ceiling: list[str] | None
    """All that its sandboxes may reach; null if there is none."""
    audit_content: bool
    """The audit log keeps output, file bodies and query strings."""
    retention: float
    """How long its automatic snapshots are kept; 0 if the server's schedule says. In seconds."""
    legal_hold: bool
    """None of its sandboxes and snapshots can be deleted or expire."""
    key: str | None
    """Where its own key is, if it has brought one."""
    key_error: str | None
    """Why that key counts as revoked, while it does."""
    require_isolation: str | None
    """The only kind of wall behind which its sandboxes start."""


@dataclass(frozen=True, kw_only=True)
class Ceiling:
    """The upper bound on what the sandboxes of a key or a team may be allowed to reach."""

    of: str
    """The ID of the key or team."""
    rules: list[str]


@dataclass(frozen=True, kw_only=True)
class Key:
    """Describes an API key."""

    id: str
    team: str
    name: str | None
    secret: str | None = field(repr=False)
    """Shown once, when the key is made."""
    hint: str
    """The start of the secret."""
    scopes: list[str]
    ceilings: list[Ceiling]
    """Its own, and those of the keys that it descends from."""
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None
    require_isolation: str | None
    """The only kind of sandbox that it makes or works in."""


@dataclass(frozen=True, kw_only=True)
class Identity:
    """An API key and the team that it belongs to."""

    team: Team
    key: Key


@dataclass(frozen=True, kw_only=True)
class LeaseOutput:
    """A chunk of the output of a GPU lease's command. It may end in the middle of a character."""

    number: int
    """Counts from 1, with no gap."""
    stream: Literal["stdout", "stderr"]
    data: bytes = field(metadata={"wire": "data_base64"})


@dataclass(frozen=True)
class Rule:
    """A rule in a sandbox's network policy."""

    action: Literal["allow", "deny"]
    rule: str
    """For example, `GET,HEAD example.com/api/*`."""


@dataclass(frozen=True, kw_only=True)
class Grant:
    """A secret that a sandbox may use."""

    name: str
    variable: str
    placeholder: str
    """What the variable holds. It is worth nothing outside the sandbox."""
    scope: list[str]


@dataclass(frozen=True, kw_only=True)
class NetworkInfo:
    """What a sandbox is allowed to reach."""

    rules: list[Rule]
    """The first that matches decides. Then come the secrets' scopes, and all else is denied."""
    secrets: list[Grant]
    ceilings: list[Ceiling]
    """Traffic must be within each of them too."""
    presets: dict[str, list[str]]
    """The rules that each preset stands for on this server."""
    max_connections: int
    """Open at once."""
    max_names: int
    """Different names that are ever looked up."""
    max_bandwidth: int
    """Bytes a second, both ways together. In bytes."""


@dataclass(frozen=True, kw_only=True)
class AuditEvent:
    """An entry in the audit log."""

    version: int = field(metadata={"wire": "v"})
    """The version of the event format."""
    sequence: int
    """Counts from 1 in each team's log, in the order of arrival."""
    time: datetime
    team: str
    type: str
    """For example, `net.request`."""
    actor: str
    """The ID of an API key, or sandbox, server or visitor."""
    address: str | None
    """Where the call came from."""
    sandbox: str | None
    target: str | None
    """The command, path, URL or name."""
    outcome: Literal["ok", "failed", "allowed", "denied"] | None
    """ok, failed, allowed or denied."""
    rule: str | None
    """What decided."""
    details: dict[str, Any]
    trace_id: str | None
    span_id: str | None
    parent_id: str | None
    content: dict[str, str]
    """Only where the team keeps content."""
    content_salt: str | None
    content_hash: str | None


@dataclass(frozen=True, kw_only=True)
class Provider:
    """A service that hosts models."""

    name: str
    secret: str
    """The name of the secret with its key, and of the variable that gets the placeholder."""
    url: str


@dataclass(frozen=True, kw_only=True)
class Harness:
    """An entry in the catalog of coding agents."""

    name: str
    title: str
    packages: list[str]
    """What is installed, with its version. It is empty if the template must have the program."""
    command: str
    default: bool
    tested: bool
    """Paddock's own tests run it."""
    limit: str | None
    """What stands in the way of using it, or of keeping its key outside the sandbox."""
    providers: list[Provider]


@dataclass(frozen=True, kw_only=True)
class Refusal:
    """Traffic that the gateway blocked."""

    at: datetime
    target: str
    reason: str
    would_allow: str | None
    """A rule that would have let it pass, if any can."""


@dataclass(frozen=True, kw_only=True)
class HostTraffic:
    """A summary of the traffic to one host, both allowed and refused."""

    host: str
    """A name or an address. It is empty for all beyond the first 1000, and for refusals that were only counted."""
    allowed: int
    """Requests and tunnels."""
    refused: int
    sent: int
    """In bytes."""
    received: int
    """In bytes."""
    secrets: list[str]
    """The names of those that were sent there."""
    last_at: datetime
    refusal: Refusal | None
    """The latest."""


@dataclass(frozen=True, kw_only=True)
class Sample(Usage):
    """A sandbox's resource usage at one time."""

    at: datetime


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """The usage samples of one sandbox since it last started."""

    sandbox: str
    """Its ID."""
    samples: list[Sample]
    """Oldest first, and last one of now."""


@dataclass(frozen=True, kw_only=True)
class Port:
    """A port of a sandbox that has been given a URL."""

    port: int
    url: str
    """With the token in it, so it works as it is."""
    token: str | None = field(repr=False)
    """May be sent in the header Paddock-Token instead."""
    public: bool
    """Anyone who can reach the server may use it, with no token."""


@dataclass(frozen=True, kw_only=True)
class Process:
    """A process in a sandbox."""

    pid: int
    parent: int
    user: str
    argv: list[str]
    memory: int
    """In bytes."""
    command: str | None
    """The command that it descends from."""


@dataclass(frozen=True, kw_only=True)
class Failure:
    """The reason that a sandbox failed."""

    reason: str
    """out_of_memory, crashed, start_failed, start_timeout, shut_down or key_revoked."""
    message: str


@dataclass(frozen=True, kw_only=True)
class Enforcement:
    """How each limit is enforced: cgroup_v1, cgroup_v2, pod, polling, cpu_affinity or file_system_size."""

    cpu: str
    memory: str
    processes: str
    disk: str
    output: str


@dataclass(frozen=True)
class Mount:
    """Attaches a volume to a path in a sandbox."""

    volume: str
    """A name or an ID."""
    path: str
    read_only: bool = False
    """A volume is read-only in many sandboxes, or writable in one."""


@dataclass(frozen=True)
class MCPServer:
    """An MCP server for a coding agent to use. Give its `url`, or a `command` that starts it in the sandbox."""

    name: str
    url: str | None = None
    """Of one that speaks HTTP."""
    command: str | None = None
    """A line of shell that starts one in the sandbox."""


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    """Selects and configures a coding agent."""

    harness: str | None
    """A name from the catalogue, or acp:COMMAND for any program that speaks ACP."""
    model: str | None
    """As the harness names it; PROVIDER/MODEL for one that has several providers. The default is the harness's own."""
    base_url: str | None
    """Where the model's API is, in place of its provider's."""
    mcp_servers: list[MCPServer]
    """Tools for the agent."""


@dataclass(frozen=True, kw_only=True)
class Recovery:
    """An occasion on which a sandbox restarted from an older state and lost work."""

    at: datetime
    reason: str
    """A reason for which a sandbox fails, or fallback if a checkpoint could not be restored."""
    cause: str
    snapshot: str | None
    """What it went back to; absent for its template."""
    from_: datetime
    """The time of that state. What it did afterwards is lost."""
    memory: bool
    """The processes of that time came back too."""
    lost: str
    """All that in a sentence."""


@dataclass(frozen=True, kw_only=True)
class SandboxInfo:
    """The settings and state of a sandbox."""

    id: str
    name: str | None
    state: Literal["starting", "running", "pausing", "paused", "failed"]
    """starting, running, pausing, paused or failed."""
    failure: Failure | None
    """Why it has failed, or if it is paused, why it stopped without being saved."""
    template: str
    image: str
    """The SHA-256 of the template's file system."""
    isolation: str
    wall: str | None
    """What it last started behind: gvisor, firecracker, firecracker_unjailed, qemu, or qemu_emulated, which is not a
    security boundary.
    """
    cpus: float
    memory: int
    """In bytes."""
    disk: int
    """In bytes."""
    processes: int
    max_background: int
    enforcement: Enforcement
    labels: dict[str, str]
    volumes: list[Mount]
    agent: AgentSettings | None
    """The coding agent that it was made for."""
    gpu: str | None
    """The device that it has on lease."""
    ephemeral: bool
    on_expire: Literal["pause", "delete"]
    idle: float
    """0 if it never pauses for being idle. In seconds."""
    lineage: str
    """The ID of its first ancestor, which may be itself."""
    parent: str | None
    """The sandbox that it was forked from, or whose snapshot it was made from."""
    origin: str | None
    """The snapshot of how it began."""
    head: str | None
    """The snapshot of its newest saved state."""
    durable: bool
    """It would come back if its host died. A fork is not until its first snapshot is stored, and an ephemeral one
    never.
    """
    unsaved: str | None
    """Why its automatic snapshots or pauses fail, while they do."""
    recovery: Recovery | None
    """The last time that it lost something."""
    epoch: int
    """Rises with every start."""
    created_at: datetime
    expires_at: datetime | None
    """Null if there is no lifetime."""


@dataclass(frozen=True, kw_only=True)
class Secret:
    """Describes a stored credential. Its value can never be read back."""

    id: str
    name: str
    scope: list[str]
    header: str | None
    version: int
    """Rises each time that it is set."""
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, kw_only=True)
class SnapshotInfo:
    """Describes a snapshot."""

    id: str
    name: str | None
    sandbox: str
    """The sandbox that it was taken of."""
    lineage: str
    """The ID of that sandbox's first ancestor."""
    parent: str | None
    """The nearest earlier snapshot that it descends from and that is still kept."""
    reason: Literal["requested", "rolling", "pause", "fork", "rewind", "start", "turn", "move"]
    """requested; or for an automatic one, rolling, pause, fork, rewind, start, turn or move."""
    memory: bool
    """It is a checkpoint: it has memory and processes, and not only files."""
    durable: bool
    """False for the moment in which that of a fork is still being stored."""
    template: str
    isolation: str
    """Of the sandbox that it was taken of. Its files start under any, and its memory under this alone."""
    image: str
    files: int
    """How many names differ from the template's."""
    unsettled: int
    """How many files kept changing while a rolling snapshot read them."""
    size: int
    """Of its files and memory. In bytes."""
    added: int
    """What it added to the storage when it was taken. In bytes."""
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class TaskResult(_mixins.TaskResultMixin):
    """The result of one run of a task."""

    number: int
    """Counts the batch's results from 1, in the order that they came."""
    id: str
    """The task's."""
    repeat: int
    """Which of its runs this is, from 1."""
    status: Literal["passed", "failed", "timed_out", "error", "cancelled", "skipped"]
    """passed, failed or timed_out; error if it could not be run; cancelled or skipped if the batch was stopped."""
    score: float | None
    """Null unless it passed, failed or timed out, and for a prompt with no check."""
    error: str | None
    exit_code: int | None
    """Of its command."""
    stdout: str
    """Its command's. Of more than 64 KiB, the start and the end."""
    stderr: str
    reply: str
    """Its agent's last message."""
    check_output: str
    """Its check's two streams, each cut likewise at 32 KiB."""
    truncated: bool
    """Some of the command's or the check's output was cut."""
    outputs: str | None
    """The folder of the batch's volume with what was collected, and an agent's transcript."""
    missing: list[str]
    """The outputs that could not be collected, and why."""
    sandbox: str | None
    """Where it ran, for the audit log."""
    turn: str | None
    attempts: int
    """More than 1 only after a failure of Paddock's own."""
    duration: float
    """In seconds."""
    tokens: Tokens
    cost: float


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The progress of a built-in template's build."""

    step: str
    percent: float


@dataclass(frozen=True, kw_only=True)
class Template:
    """One version of a template, which is what a sandbox starts from."""

    name: str
    tags: list[str]
    digest: str | None
    """Of its files and settings together. NAME@DIGEST always means this version."""
    built_in: bool
    description: str
    state: Literal["missing", "building", "ready"]
    """A missing template is built on first use."""
    progress: Progress | None
    """Present while a built-in template is being built."""
    image: str | None
    """The SHA-256 of its file system."""
    user: str
    cwd: str | None
    start: str | None
    ready: str | None
    cpus: float
    memory: int
    """In bytes."""
    disk: int
    """In bytes."""
    created_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Tool:
    """A tool that a model can call in a sandbox."""

    name: str
    description: str
    input_schema: dict[str, Any]
    """A JSON Schema of its arguments."""
    read_only: bool
    """It changes nothing."""
    destructive: bool
    """It may overwrite or remove something in the sandbox."""
    open_world: bool
    """It may reach the hosts that the sandbox's rules allow."""


@dataclass(frozen=True, kw_only=True)
class ToolUse:
    """A coding agent's call to a tool."""

    id: str
    title: str
    kind: str
    """read, edit, delete, move, search, execute, think, fetch or other."""
    status: str
    """pending, in_progress, completed or failed."""
    input: Any
    """Its arguments, in the events that give them, if they are within 64 KiB."""
    output: str | None
    """The first 64 KiB of its result, in the events that give that."""


@dataclass(frozen=True, kw_only=True)
class Permission:
    """A coding agent's request to use a tool."""

    id: str
    tool: ToolUse
    answer: Literal["allowed", "denied", "cancelled"] | None
    """allowed, denied or cancelled; absent while it waits."""
    by: str | None
    """policy, or the ID of the key that answered."""


@dataclass(frozen=True, kw_only=True)
class ChangedFile:
    """A file that a turn changed."""

    path: str
    type: Literal["added", "changed", "removed"]


@dataclass(frozen=True, kw_only=True)
class TurnInfo(_mixins.TurnInfoMixin):
    """The state of a turn: one prompt, and everything that the coding agent does in response."""

    id: str
    sandbox: str
    session: str
    number: int
    """Counts the session's turns, in the sandbox and its kin."""
    name: str | None
    """The ID that its caller gave it."""
    previous: str | None
    """The turn that it went on from, which after a rewind is not the one before."""
    harness: str
    model: str | None
    prompt: str
    """Its start. The first event has all of it."""
    state: Literal["queued", "running", "waiting", "completed", "failed", "cancelled", "timed_out", "lost"]
    """queued, running, or waiting for a person; then completed, failed, cancelled, timed_out or lost."""
    stop_reason: str | None
    """As the agent gave it: end_turn, max_tokens, max_turn_requests, refusal or cancelled."""
    error: str | None
    """Why it did not complete."""
    reply: str
    """The agent's last message, up to 64 KiB."""
    pending: list[Permission]
    """The requests that wait for an answer."""
    files: list[ChangedFile]
    """The first 1000 files that it changed, but for the harness's own, caches and those within .git."""
    more_files: bool
    tokens: Tokens
    """What the gateway counted in the sandbox while it ran."""
    cost: float
    """Of all that the sandbox used while it ran, at the operator's prices."""
    before: str | None
    """The snapshot of the files that it began with; absent for the template's."""
    checkpoint: str | None
    """The snapshot of the machine and the conversation at its end."""
    unsaved: str | None
    """Why it has no checkpoint or list of files, where it should."""
    events: int
    """The number of its newest event."""
    trace_id: str
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Volume:
    """A directory tree that outlives sandboxes."""

    id: str
    name: str | None
    """A fork's branch has none."""
    size: int
    """In bytes."""
    used: int
    """By the files that the storage has, without their holes. In bytes."""
    files: int
    stored_at: datetime
    """When its last change reached the storage."""
    unsaved: str | None
    """Why its changes do not reach the storage, while they do not."""
    parent: str | None
    """The volume that it began as a copy of."""
    branch_of: str | None
    """The fork that it was made for, and is deleted with."""
    sandboxes: list[str]
    """Those that have it, paused ones included."""
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class Webhook:
    """A URL that receives audit events."""

    id: str
    url: str
    events: list[str]
    """Types of audit event, such as net.refusal or sandbox.*."""
    secret: str | None = field(repr=False)
    """Verifies deliveries, as in Standard Webhooks. Shown once."""
    delivered: int
    """The sequence of the last event that was sent, or that came before the webhook."""
    failures: int
    """The tries since the last success."""
    last_error: str | None
    created_at: datetime


@dataclass(frozen=True)
class Quota:
    """Limits the running sandboxes of a team or a key, and its spend in a period. Zero or absent means no limit."""

    sandboxes: int = 0
    """How many may run at once."""
    cpus: float = 0.0
    """Of those together."""
    memory: int = 0
    """Of those together. In bytes."""
    spend: float = 0.0
    """At this cost within a period its sandboxes pause, and none starts."""
    period: str = ""
    """day or month in UTC, or total; the default is month."""


@dataclass(frozen=True, kw_only=True)
class QuotaStatus:
    """A quota, and how much of it is in use."""

    owner: str
    """The ID of a team or key."""
    quota: Quota
    used: Quota
    """The amounts in use. An amount of 0 is omitted."""
    capped: bool
    """The spend has reached its cap."""


@dataclass(frozen=True, kw_only=True)
class Effect:
    """A request or tunnel from a sandbox that may have changed something outside the sandbox."""

    sequence: int
    """Of its event in the audit log."""
    time: datetime
    target: str
    """A method and URL, or the address of a tunnel."""
    status: int | None
    """Of the reply, if there was one."""


@dataclass(frozen=True, kw_only=True)
class RewindResult:
    """What a rewind restored, and what it could not undo."""

    sandbox: SandboxInfo
    snapshot: str
    """Where it went."""
    from_: datetime
    """When that was taken."""
    memory: bool
    """Its processes came back too."""
    undo: str | None
    """The snapshot of what it was before; rewind to that to undo this."""
    effects: list[Effect]
    """The first 1000 requests and tunnels since then that may have changed the world outside. They are not undone."""
    total_effects: int
    volumes: list[str]
    """The paths of the volumes that it can write. They are left as they were."""


@dataclass(frozen=True, kw_only=True)
class Pool:
    """A warm pool: started sandboxes of one template, size and isolation that wait to be claimed."""

    template: str
    isolation: str
    cpus: float
    memory: int
    """In bytes."""
    disk: int
    """In bytes."""
    ready: int
    size: int


@dataclass(frozen=True, kw_only=True)
class ServerInfo:
    """Describes a server and its host."""

    version: str
    max_sandboxes: int
    max_cpus: float
    """Of one sandbox."""
    max_memory: int
    """Of one sandbox. In bytes."""
    enforcement: Enforcement
    pools: list[Pool]
    default_isolation: str


@dataclass(frozen=True, kw_only=True)
class ShutdownResult:
    """How many sandboxes a shutdown stopped, and how many of them it saved in full."""

    stopped: int
    """How many sandboxes were ended."""
    paused: int
    """How many of those were saved whole."""


@dataclass(frozen=True, kw_only=True)
class SignInLink:
    """A single-use URL that signs a browser in to the dashboard."""

    url: str = field(repr=False)
    expires_at: datetime


@dataclass(frozen=True, kw_only=True)
class Tier:
    """A tier of the snapshot schedule. It keeps one snapshot `every` so many seconds, `for` so many seconds."""

    every: float
    """In seconds."""
    for_: float
    """In seconds."""


@dataclass(frozen=True, kw_only=True)
class Stored:
    """The amount of stored data."""

    snapshots: int
    packs: int
    bytes: int
    """In bytes."""


@dataclass(frozen=True, kw_only=True)
class StorageInfo:
    """The snapshot schedule, and the space that snapshots use."""

    schedule: list[Tier]
    """Which automatic snapshots are kept. The first tier is also how often they are taken. Empty if none roll."""
    retention: float
    """The age at which the team's last automatic snapshots go. In seconds."""
    checkpoint_every: float
    """The least time between rolling checkpoints; 0 if there are none. In seconds."""
    checkpoint_max: int
    """The most memory and disk that a sandbox may use and still get them. In bytes."""
    team: Stored
    all: Stored | None
    """Of every team; only an operator sees it."""


@dataclass(frozen=True, kw_only=True)
class StorageProblem:
    """A problem that a storage check found."""

    team: str
    snapshot: str | None
    message: str


@dataclass(frozen=True, kw_only=True)
class StorageReport:
    """The result of a storage check."""

    snapshots: int
    packs: int
    bytes: int
    """In bytes."""
    problems: list[StorageProblem]
    """Empty if every snapshot can be read whole."""
    strays: list[str]
    """Objects that no record knows of. They do no harm, and are never deleted."""


@dataclass(frozen=True, kw_only=True)
class ToolContent:
    """Text or an image in a tool's result."""

    type: Literal["text", "image"]
    text: str | None = None
    data: bytes | None = field(default=None, repr=False)
    mime_type: str | None = None
    """image/png or image/jpeg."""


@dataclass(frozen=True, kw_only=True)
class ToolResult(_mixins.ToolResultMixin):
    """The result of a tool call, to be passed to the model."""

    content: list[ToolContent]
    is_error: bool
    """The call or its code failed, and the text says why."""
    forks: list[str] = field(default_factory=list)
    """The sandboxes that it made."""


@dataclass(frozen=True, kw_only=True)
class PlanStep:
    """A step in a coding agent's plan."""

    text: str
    status: str
    """pending, in_progress or completed."""


@dataclass(frozen=True, kw_only=True)
class Window:
    """The size of a model's context window and how much of it is used, in tokens."""

    used: int
    size: int


@dataclass(frozen=True, kw_only=True)
class TurnEvent:
    """An entry in a turn's log. Only the prompt, notices, token counts and the end come from Paddock; the rest is
    what the coding agent reported.
    """

    number: int
    """Counts from 1, with no gap."""
    time: datetime
    type: str
    """prompt, text, reasoning, plan, tool, diff, permission, usage, notice or end. More may be added."""
    text: str
    """The prompt; the next part of a text or of reasoning; a unified diff; a notice; or at the end, the error."""
    path: str | None
    """Of a diff."""
    plan: list[PlanStep] | None
    """The whole plan, which replaces the last."""
    tool: ToolUse | None
    """A call as it now stands, or that to which a diff belongs."""
    permission: Permission | None
    """A request, and again when it has been answered."""
    context: Window | None
    """In usage: how full the agent says its context is."""
    tokens: Tokens | None
    """In the last usage: what the gateway counted."""
    state: str | None
    """At the end: the turn's."""


@dataclass(frozen=True, kw_only=True)
class Metered:
    """The usage of one group. Only the fields that the report is grouped by identify the group."""

    team: str | None
    team_name: str | None
    key: str | None
    """The key that made the sandbox."""
    key_name: str | None
    sandbox: str | None
    """Storage goes to the first sandbox of a lineage, a volume, or none for templates."""
    sandbox_name: str | None
    """While it exists."""
    model: str | None
    start: datetime | None
    """Of the hour or day, in UTC."""
    seconds: float
    """How long sandboxes ran."""
    cpu_seconds: float
    """That time, by the CPUs that they had."""
    memory_gib_seconds: float
    """That time, by the GiB of memory that they had."""
    storage_gib_seconds: float
    gpu_seconds: float
    egress_bytes: int
    """What the gateway carried, both ways."""
    tokens: Tokens
    cost: float
    """At the operator's prices of the time."""


@dataclass(frozen=True, kw_only=True)
class UsageReport:
    """Metered usage, with its cost at the operator's prices."""

    items: list[Metered]
    total: Metered
    prices: list[str]
    """The operator's, as they were set."""


@dataclass(frozen=True, kw_only=True)
class WatchInfo:
    """Describes a watch."""

    id: str
    path: str
    recursive: bool
