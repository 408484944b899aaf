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
    """The recent CPU usage, where 1 means one whole CPU."""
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
    """The signed statement. Store it somewhere else, and use it to verify later exports."""
    events: int
    """How many events the checkpoint covers."""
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
    """The length of each time interval. In seconds."""
    items: list[AuditCount]
    """The counts, oldest first. Intervals without events are left out."""


@dataclass(frozen=True, kw_only=True)
class AuditVerdict:
    """The result of the server's check of its own audit log."""

    verified: bool
    error: str | None
    """Why the verification failed."""
    events: int
    """How many events were read."""
    checkpoint: str | None
    """A signed checkpoint of the log that was verified."""
    key: str
    """The server's public key."""


@dataclass(frozen=True, kw_only=True)
class Tokens:
    """The number of tokens that models read and wrote."""

    input: int
    """Input tokens, including cached tokens."""
    cached: int
    """Input tokens that the provider read from its cache."""
    output: int
    """Output tokens, including reasoning."""


@dataclass(frozen=True, kw_only=True)
class BatchInfo:
    """The state and totals of a batch."""

    id: str
    name: str | None
    state: Literal["running", "completed", "cancelled", "over_budget"]
    """running while the batch is active; then completed, cancelled or over_budget."""
    tasks: int
    repeat: int
    concurrency: int
    total: int
    """How many results the batch will have when it ends, even if it is stopped early."""
    done: int
    """How many results the batch has so far."""
    running: int
    counts: dict[str, int]
    """How many results have each status."""
    score: float | None
    """The mean score of the results that have a score."""
    tokens: Tokens
    cost: float
    """The total cost of the results so far."""
    budget: float | None
    max_tokens: int | None
    waiting: str | None
    """What the batch is waiting for, if it cannot start more tasks."""
    volume: str | None
    created_at: datetime
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Problem(_mixins.ProblemMixin):
    """An error as the server reports it (RFC 9457)."""

    status: int
    """The HTTP status code."""
    title: str
    code: str
    """A stable identifier of the kind of error, for programs to check. For example, `sandbox_not_found`."""
    detail: str
    """What went wrong."""
    hint: str | None
    """What to do about the error."""


@dataclass(frozen=True, kw_only=True)
class Build:
    """The state of a template build."""

    id: str
    """The build's ID. The audit log records the build's network traffic under this ID, in place of a sandbox's."""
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
    """The column's type, as the cell's language names it."""


@dataclass(frozen=True, kw_only=True)
class Table(_mixins.TableMixin):
    """The first rows of a data frame, a query result or an array of objects."""

    columns: list[Column]
    rows: list[list[Any]]
    """The rows. Decimals, integers beyond 2^53, NaN, Infinity, -Infinity and times are strings. Missing values are
    null.
    """
    total_rows: int | None
    """The total number of rows, or null if a query has more rows than were read."""
    truncated: bool
    """Whether the table was cut to 1000 rows or 200 columns."""


@dataclass(frozen=True, kw_only=True)
class Axis:
    """An axis of a chart."""

    label: str
    scale: str
    """The axis scale, such as linear, log, datetime or category."""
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
    """The data points. For a bar or a pie slice, x is its name or position, and y is its length or share."""
    boxes: list[Box]
    truncated: bool
    """Whether the series was cut to 10,000 points."""


@dataclass(frozen=True, kw_only=True)
class Chart:
    """The data that was plotted on one pair of axes."""

    type: str
    """The type of the chart's series, mixed if they differ, or unknown if none could be read."""
    title: str
    x: Axis
    y: Axis
    series: list[Series]


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(_mixins.ResultMixin):
    """A value that a cell returned or displayed, in every format that the value has."""

    main: bool
    """Whether this result is the value of the cell's last expression."""
    text: str | None
    html: str | None
    """The result as HTML. It comes from the sandbox and is untrusted, so display it only in a sandboxed frame."""
    markdown: str | None
    latex: str | None
    svg: str | None
    """The result as SVG. It comes from the sandbox and is untrusted, so display it only in a sandboxed frame."""
    png: Image | None
    jpeg: bytes | None
    pdf: bytes | None
    json: Any
    table: Table | None
    charts: list[Chart]
    """The data behind a matplotlib figure, with one chart for each pair of axes."""
    extra: dict[str, Any]
    """Any other formats, keyed by media type."""


@dataclass(frozen=True, kw_only=True)
class CellError(_mixins.CellErrorMixin):
    """The reason that a cell failed."""

    name: str
    """The error's name in the cell's language, or one of Timeout, Interrupted, KernelDied, KernelUnavailable and
    ExitStatus.
    """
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
    """The cell's position among the cells that its kernel has run."""
    stdout: str
    stderr: str
    results: list[Result]
    error: CellError | None
    """Why the cell failed, or null if it has not."""
    exit_code: int | None
    """The exit code of a bash cell's last command."""
    timed_out: bool
    truncated: bool
    """Whether output was dropped because the cell printed more than 8 MiB or produced more than 24 MiB of results."""
    restarted: bool
    """Whether the context lost its variables just before this cell or while it ran."""
    notice: str | None
    """An explanation of anything that the error does not cover."""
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
    """A unified diff, if diffs were requested."""
    binary: bool
    """Whether the diff was left out because one version is not UTF-8 text or exceeds 1 MiB."""


@dataclass(frozen=True, kw_only=True)
class Collected:
    """The packs that a garbage collection deleted and rewrote, and the bytes that it freed."""

    deleted: int
    """How many packs were deleted."""
    rewritten: int
    """How many packs were rewritten because only part of them was still needed."""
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
    """The program and its arguments, shortened to 2 KiB."""
    script: str | None
    """The script, shortened to 2 KiB."""
    user: str
    cwd: str
    background: bool
    terminal: bool
    started_at: datetime
    ended_at: datetime | None
    exit_code: int | None
    """The exit code, or null while the command runs. As in a shell, 124 means a timeout, 127 a missing program, and
    128+N signal N.
    """
    signal: str | None
    """The signal that ended the command."""
    timed_out: bool
    out_of_memory: bool
    """Whether one of the command's processes was killed for lack of memory."""
    notice: str | None
    """An explanation of why the command ended, if its output does not show that."""
    raw_stdout: bytes = field(metadata={"wire": "stdout"})
    """The exact bytes that `stdout` decodes."""
    raw_stderr: bytes = field(metadata={"wire": "stderr"})
    """The exact bytes that `stderr` decodes."""
    truncated: bool
    """Whether the command wrote more than stdout and stderr contain here."""
    stdout_bytes: int
    """How many bytes the command has written to stdout in total."""
    stderr_bytes: int
    """How many bytes the command has written to stderr in total."""
    stdout_start: int
    """The offset of the oldest byte of stdout that is still available."""
    stderr_start: int
    """The offset of the oldest byte of stderr that is still available."""
    stdin_bytes: int
    """The offset of the next write to stdin."""


@dataclass(frozen=True, kw_only=True)
class TaskComparison:
    """One task's mean score in each of two batches."""

    id: str
    before: float | None
    """The task's mean score in the first batch, or null if it has none."""
    after: float | None
    """The task's mean score in the second batch, or null if it has none."""
    change: Literal["worse", "better", "same", "unpaired"]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A task-by-task comparison of two batches."""

    before: BatchInfo
    after: BatchInfo
    tasks: list[TaskComparison]
    """The comparison of each task. Tasks that got worse come first."""
    better: int
    worse: int
    same: int
    unpaired: int
    """How many tasks lack a score in one batch or in both."""


@dataclass(frozen=True, kw_only=True)
class ContextInfo:
    """Describes a context: an interpreter that keeps its state between cells."""

    id: str
    name: str | None
    language: str
    state: Literal["idle", "busy", "stopped"]
    """idle, busy or stopped. A context whose kernel has died is stopped until its next cell."""
    user: str
    cwd: str
    """The directory in which the context's kernel starts."""
    pid: int | None
    cells: int
    """How many cells the current kernel has run."""
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class FileChange(_mixins.FileChangeMixin):
    """A change that a watch recorded."""

    sequence: int
    type: Literal["create", "write", "remove", "rename", "chmod", "overflow"]
    """The kind of change. A move is reported as a rename with the old name and a create with the new name. After an
    overflow, list the directory again.
    """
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
    """The ID of the sandbox in which the command runs."""
    state: Literal["queued", "running", "completed", "timed_out", "capped", "cancelled", "failed"]
    """queued or running while the lease is active; then completed (whatever the exit code), timed_out, capped,
    cancelled or failed.
    """
    device: str | None
    """The GPU's number on its host, or stand-in-N if the server simulates its GPUs."""
    command: str
    """The beginning of the command."""
    exit_code: int | None
    error: str | None
    missing: list[str]
    """The outputs that could not be copied back, each with the reason."""
    kept: bool
    """Whether the sibling sandbox was paused instead of deleted, because it holds outputs that could not be copied
    back.
    """
    max_time: float
    """In seconds."""
    max_spend: float | None
    gpu_seconds: float
    cost: float
    events: int
    """The number of the latest piece of output."""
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
    """The most network access that the team's sandboxes can be given, as a list of rules. Null means no ceiling."""
    audit_content: bool
    """Whether the audit log also records command output, file contents and query strings."""
    retention: float
    """How long the team's automatic snapshots are kept. 0 means that the server's schedule decides. In seconds."""
    legal_hold: bool
    """Whether the team's sandboxes and snapshots are protected from deletion and expiry."""
    key: str | None
    """The location of the team's own encryption key, if it has one."""
    key_error: str | None
    """Why the team's encryption key is treated as revoked. Absent while the key works."""
    require_isolation: str | None
    """The only isolation that the team's sandboxes may use."""


@dataclass(frozen=True, kw_only=True)
class Ceiling:
    """The upper bound on what the sandboxes of a key or a team may be allowed to reach."""

    of: str
    """The ID of the API key or team that has the ceiling."""
    rules: list[str]


@dataclass(frozen=True, kw_only=True)
class Key:
    """Describes an API key."""

    id: str
    team: str
    name: str | None
    secret: str | None = field(repr=False)
    """The credential itself. It is returned only when the key is created."""
    hint: str
    """The first characters of the secret, for recognizing the key."""
    scopes: list[str]
    ceilings: list[Ceiling]
    """The network ceilings of this key and of the keys that it descends from."""
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None
    require_isolation: str | None
    """The only isolation of the sandboxes that the key may create or use."""


@dataclass(frozen=True, kw_only=True)
class Identity:
    """An API key and the team that it belongs to."""

    team: Team
    key: Key


@dataclass(frozen=True, kw_only=True)
class LeaseOutput:
    """A chunk of the output of a GPU lease's command. It may end in the middle of a character."""

    number: int
    """The position of this piece of output, counted from 1 without gaps."""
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
    """The environment variable that holds the placeholder."""
    placeholder: str
    """The dummy value that the sandbox sees instead of the secret. It is useless outside the sandbox."""
    scope: list[str]


@dataclass(frozen=True, kw_only=True)
class NetworkInfo:
    """What a sandbox is allowed to reach."""

    rules: list[Rule]
    """The network rules. The first matching rule decides. Traffic that matches none is allowed if it is in a
    secret's scope, and denied otherwise.
    """
    secrets: list[Grant]
    ceilings: list[Ceiling]
    """The network ceilings. Traffic must also be allowed by every ceiling."""
    presets: dict[str, list[str]]
    """The rules that each preset expands to on this server."""
    max_connections: int
    """The most connections that can be open at once."""
    max_names: int
    """The most distinct host names that the sandbox can ever look up."""
    max_bandwidth: int
    """The most bytes per second, counting both directions. In bytes."""


@dataclass(frozen=True, kw_only=True)
class AuditEvent:
    """An entry in the audit log."""

    version: int = field(metadata={"wire": "v"})
    """The version of the event format."""
    sequence: int
    """The event's position in its team's log, counted from 1 in order of arrival."""
    time: datetime
    team: str
    type: str
    """For example, `net.request`."""
    actor: str
    """Who caused the event: the ID of an API key, or one of the words sandbox, server and visitor."""
    address: str | None
    """The network address that the request came from."""
    sandbox: str | None
    target: str | None
    """The command, path, URL or name that the event is about."""
    outcome: Literal["ok", "failed", "allowed", "denied"] | None
    """The result: ok, failed, allowed or denied."""
    rule: str | None
    """The rule that decided the outcome."""
    details: dict[str, Any]
    trace_id: str | None
    span_id: str | None
    parent_id: str | None
    content: dict[str, str]
    """Command output, file contents or query strings. Present only if the team's audit log records content."""
    content_salt: str | None
    content_hash: str | None


@dataclass(frozen=True, kw_only=True)
class Provider:
    """A service that hosts models."""

    name: str
    secret: str
    """The name of the secret that holds the provider's API key. The environment variable of the same name gets the
    placeholder.
    """
    url: str


@dataclass(frozen=True, kw_only=True)
class Harness:
    """An entry in the catalog of coding agents."""

    name: str
    title: str
    packages: list[str]
    """The packages that are installed, with their versions. If the list is empty, the template must already contain
    the program.
    """
    command: str
    default: bool
    """Whether this harness is used when none is named."""
    tested: bool
    """Whether Paddock's own tests run this harness."""
    limit: str | None
    """A known obstacle to using the harness, or to keeping its API key outside the sandbox."""
    providers: list[Provider]


@dataclass(frozen=True, kw_only=True)
class Refusal:
    """Traffic that the gateway blocked."""

    at: datetime
    target: str
    reason: str
    would_allow: str | None
    """A rule that would have allowed the traffic, if there is one."""


@dataclass(frozen=True, kw_only=True)
class HostTraffic:
    """A summary of the traffic to one host, both allowed and refused."""

    host: str
    """The host's name or address. It is empty for the entry that combines the hosts beyond the first 1000 and the
    refusals that were only counted.
    """
    allowed: int
    """How many requests and tunnels were allowed."""
    refused: int
    sent: int
    """In bytes."""
    received: int
    """In bytes."""
    secrets: list[str]
    """The names of the secrets that were sent to the host."""
    last_at: datetime
    refusal: Refusal | None
    """The most recent refusal."""


@dataclass(frozen=True, kw_only=True)
class Sample(Usage):
    """A sandbox's resource usage at one time."""

    at: datetime


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """The usage samples of one sandbox since it last started."""

    sandbox: str
    """The sandbox's ID."""
    samples: list[Sample]
    """The samples, oldest first. The last sample is the current usage."""


@dataclass(frozen=True, kw_only=True)
class Port:
    """A port of a sandbox that has been given a URL."""

    port: int
    url: str
    """The port's URL. It includes the token, so it needs no other credential."""
    token: str | None = field(repr=False)
    """The access token, which can also be sent in the Paddock-Token header."""
    public: bool
    """Whether anyone who can reach the server may use the port without a token."""


@dataclass(frozen=True, kw_only=True)
class Process:
    """A process in a sandbox."""

    pid: int
    parent: int
    """The PID of the parent process."""
    user: str
    argv: list[str]
    memory: int
    """In bytes."""
    command: str | None
    """The ID of the command that the process descends from."""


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
    """The volume's ID or name."""
    path: str
    read_only: bool = False
    """Mounts the volume read-only. A volume can be read-only in many sandboxes, or writable in one."""


@dataclass(frozen=True)
class MCPServer:
    """An MCP server for a coding agent to use. Give its `url`, or a `command` that starts it in the sandbox."""

    name: str
    url: str | None = None
    """The URL of an MCP server that uses HTTP."""
    command: str | None = None
    """A shell command that starts an MCP server in the sandbox."""


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    """Selects and configures a coding agent."""

    harness: str | None
    """The coding agent: a name from the catalog, or acp:COMMAND for any program that speaks ACP."""
    model: str | None
    """The model, as the harness names it. Write PROVIDER/MODEL if the harness has several providers. By default the
    harness chooses.
    """
    base_url: str | None
    """The URL of the model's API, if it is not the provider's usual one."""
    mcp_servers: list[MCPServer]
    """MCP servers whose tools the coding agent may use."""


@dataclass(frozen=True, kw_only=True)
class Recovery:
    """An occasion on which a sandbox restarted from an older state and lost work."""

    at: datetime
    reason: str
    """The reason for the sandbox's failure, or fallback if a checkpoint could not be restored."""
    cause: str
    snapshot: str | None
    """The snapshot that was restored. Absent if the sandbox restarted from its template."""
    from_: datetime
    """When the restored state was saved. Everything that the sandbox did afterwards was lost."""
    memory: bool
    """Whether memory and processes were restored as well as files."""
    lost: str
    """A sentence that describes what was lost."""


@dataclass(frozen=True, kw_only=True)
class SandboxInfo:
    """The settings and state of a sandbox."""

    id: str
    name: str | None
    state: Literal["starting", "running", "pausing", "paused", "failed"]
    """starting, running, pausing, paused or failed."""
    failure: Failure | None
    """Why the sandbox failed. For a paused sandbox, why it stopped without being saved."""
    template: str
    image: str
    """The SHA-256 of the template's root file system."""
    isolation: str
    wall: str | None
    """The isolation backend that last ran the sandbox: gvisor, firecracker, firecracker_unjailed, qemu or
    qemu_emulated. qemu_emulated is not a security boundary.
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
    """The coding agent that the sandbox was created for."""
    gpu: str | None
    """The GPU that the sandbox has leased."""
    ephemeral: bool
    on_expire: Literal["pause", "delete"]
    idle: float
    """How long the sandbox may be idle before it pauses. 0 means no limit. In seconds."""
    lineage: str
    """The ID of the sandbox's first ancestor, or its own ID if it has no parent."""
    parent: str | None
    """The sandbox that this sandbox was forked from, or whose snapshot it was created from."""
    origin: str | None
    """The snapshot that the sandbox started from."""
    head: str | None
    """The snapshot that holds the sandbox's latest saved state."""
    durable: bool
    """Whether the sandbox would survive the loss of its host. A fork becomes durable once its first snapshot is
    stored. An ephemeral sandbox never does.
    """
    unsaved: str | None
    """Why the sandbox's automatic snapshots or pauses are failing. Absent while they work."""
    recovery: Recovery | None
    """The most recent recovery in which the sandbox lost state."""
    epoch: int
    """A number that increases each time the sandbox starts."""
    created_at: datetime
    expires_at: datetime | None
    """When the sandbox's lifetime ends, or null if it is unlimited."""


@dataclass(frozen=True, kw_only=True)
class Secret:
    """Describes a stored credential. Its value can never be read back."""

    id: str
    name: str
    scope: list[str]
    header: str | None
    version: int
    """A number that increases each time the secret is set."""
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, kw_only=True)
class SnapshotInfo:
    """Describes a snapshot."""

    id: str
    name: str | None
    sandbox: str
    """The ID of the sandbox that the snapshot was taken of."""
    lineage: str
    """The ID of the sandbox's first ancestor."""
    parent: str | None
    """The nearest ancestor of this snapshot that still exists."""
    reason: Literal[
        "requested", "rolling", "pause", "fork", "rewind", "start", "turn", "move", "before-step", "after-step"
    ]
    """Why the snapshot was taken: requested, or for an automatic snapshot rolling (periodic), pause, fork, rewind,
    start, turn, move, before-step or after-step.
    """
    steps: list[str]
    """The IDs of the steps that ended with this snapshot."""
    memory: bool
    """Whether the snapshot is a checkpoint, which contains memory and processes as well as files."""
    durable: bool
    """Whether the snapshot is in storage. It is false only briefly, while the snapshot of a fork is being stored."""
    template: str
    isolation: str
    """The isolation of the sandbox that the snapshot was taken of. The files can be restored under any isolation,
    but the memory only under this one.
    """
    image: str
    files: int
    """How many paths differ from the template."""
    unsettled: int
    """How many files kept changing while a periodic snapshot read them."""
    size: int
    """The size of the snapshot's files and memory. In bytes."""
    added: int
    """How much storage the snapshot added when it was taken. In bytes."""
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class StepInfo:
    """A command, a cell, a command line in a terminal, a tool call, a file call or an undo."""

    id: str
    """For a command or a cell, its own ID."""
    kind: Literal["command", "cell", "terminal", "tool", "file", "undo"]
    """What the step was: a command, a cell, a command line in a terminal, a coding agent's tool call, a file call or
    an undo.
    """
    text: str
    """The start of what the step ran or did. For a command line it is only the program's name, and for an undo the
    ID of the step that it took back.
    """
    sandbox: str
    """The ID of the sandbox that the step ran in, which may be an ancestor."""
    within: str | None
    """The terminal's command for a command line, and the turn for a tool call."""
    started_at: datetime
    ended_at: datetime
    before: str
    """The snapshot of the files when the step started."""
    after: str
    """The snapshot of the files when the step ended."""
    overlapped: list[str]
    """The steps that were running while files changed during this step. Any of those changes may be theirs."""
    merged: bool
    """Whether the two snapshots also have the changes of neighboring steps, because no snapshot could be kept in
    between.
    """
    undone_by: str | None
    """The undo that has taken this step back."""


@dataclass(frozen=True, kw_only=True)
class TaskResult(_mixins.TaskResultMixin):
    """The result of one run of a task."""

    number: int
    """The result's position in the batch, counted from 1 in order of completion."""
    id: str
    """The task's ID."""
    repeat: int
    """Which run of the task this is, counted from 1."""
    status: Literal["passed", "failed", "timed_out", "error", "cancelled", "skipped"]
    """passed, failed or timed_out if the task ran; error if it could not be run; cancelled or skipped if the batch
    was stopped.
    """
    score: float | None
    """The task's score. Null if the status is not passed, failed or timed_out, or if the task is a prompt without a
    check.
    """
    error: str | None
    exit_code: int | None
    """The exit code of the task's command."""
    stdout: str
    """The command's standard output. If it exceeds 64 KiB, only its beginning and end are kept."""
    stderr: str
    """The command's standard error, shortened in the same way as its standard output."""
    reply: str
    """The coding agent's last message."""
    check_output: str
    """The check's standard output and standard error. If either exceeds 32 KiB, only its beginning and end are kept."""
    truncated: bool
    """Whether any output of the command or the check was shortened."""
    outputs: str | None
    """The directory in the batch's volume that holds the collected outputs and the coding agent's transcript."""
    missing: list[str]
    """The outputs that could not be collected, each with the reason."""
    sandbox: str | None
    """The ID of the sandbox that ran the task, for searching the audit log."""
    turn: str | None
    attempts: int
    """How many times the run was attempted. It exceeds 1 only after a failure in Paddock itself."""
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
    """A hash of the template's files and settings. NAME@DIGEST always refers to this version."""
    built_in: bool
    description: str
    state: Literal["missing", "building", "ready"]
    """missing, building or ready. A missing template is built when it is first used."""
    progress: Progress | None
    """The progress of the build, while a built-in template is being built."""
    image: str | None
    """The SHA-256 of the template's root file system."""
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
    """The JSON Schema of the tool's arguments."""
    read_only: bool
    """Whether the tool never changes anything."""
    destructive: bool
    """Whether the tool can overwrite or remove something in the sandbox."""
    open_world: bool
    """Whether the tool can reach the hosts that the sandbox's network rules allow."""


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
    """The tool's arguments. Present only in the events that report them, and only up to 64 KiB."""
    output: str | None
    """The first 64 KiB of the tool's result. Present only in the events that report it."""


@dataclass(frozen=True, kw_only=True)
class Permission:
    """A coding agent's request to use a tool."""

    id: str
    tool: ToolUse
    answer: Literal["allowed", "denied", "cancelled"] | None
    """allowed, denied or cancelled. Absent while the request is pending."""
    by: str | None
    """Who answered: the ID of an API key, or the word policy."""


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
    """The turn's position in its session, counted across the sandbox's lineage."""
    name: str | None
    """The ID that the caller gave the turn."""
    previous: str | None
    """The turn that this turn continued from. After a rewind, that is not the preceding turn."""
    harness: str
    model: str | None
    prompt: str
    """The beginning of the prompt. The turn's first event has the full text."""
    state: Literal["queued", "running", "waiting", "completed", "failed", "cancelled", "timed_out", "lost"]
    """queued, running or waiting (for a person) while the turn is active; then completed, failed, cancelled,
    timed_out or lost.
    """
    stop_reason: str | None
    """Why the coding agent says it stopped: end_turn, max_tokens, max_turn_requests, refusal or cancelled."""
    error: str | None
    """Why the turn did not complete."""
    reply: str
    """The coding agent's last message, up to 64 KiB."""
    pending: list[Permission]
    """The permission requests that are waiting for an answer."""
    files: list[ChangedFile]
    """The first 1000 files that the turn changed, excluding the harness's own files, caches and files in .git."""
    more_files: bool
    """Whether the turn changed more files than are listed."""
    tokens: Tokens
    """The model tokens that the gateway counted for the sandbox during the turn."""
    cost: float
    """The cost of everything that the sandbox used during the turn, at the operator's prices."""
    before: str | None
    """The snapshot of the files at the start of the turn. Absent if they were still the template's."""
    checkpoint: str | None
    """The snapshot of the sandbox and the conversation at the end of the turn."""
    unsaved: str | None
    """Why the turn's checkpoint or list of files could not be saved."""
    events: int
    """The number of the turn's latest event."""
    trace_id: str
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Volume:
    """A directory tree that outlives sandboxes."""

    id: str
    name: str | None
    """The volume's name. A branch that was created for a fork has no name."""
    size: int
    """In bytes."""
    used: int
    """The size of the files in storage, not counting holes in sparse files. In bytes."""
    files: int
    stored_at: datetime
    """When the volume's latest change was stored."""
    unsaved: str | None
    """Why the volume's changes cannot be stored. Absent while they can."""
    parent: str | None
    """The volume that this volume was copied from."""
    branch_of: str | None
    """The forked sandbox that this volume was created for. Deleting the sandbox deletes the volume."""
    sandboxes: list[str]
    """The sandboxes that have mounted the volume, including paused sandboxes."""
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class Webhook:
    """A URL that receives audit events."""

    id: str
    url: str
    events: list[str]
    """The types of audit event to send, such as net.refusal or sandbox.*."""
    secret: str | None = field(repr=False)
    """The key for verifying deliveries, as specified by Standard Webhooks. It is returned only when the webhook is
    created.
    """
    delivered: int
    """The sequence number of the last event that was delivered, or of the last event before the webhook was created."""
    failures: int
    """How many attempts have failed since the last successful delivery."""
    last_error: str | None
    created_at: datetime


@dataclass(frozen=True)
class Quota:
    """Limits the running sandboxes of a team or a key, and its spend in a period. Zero or absent means no limit."""

    sandboxes: int = 0
    """The number of sandboxes running at once."""
    cpus: float = 0.0
    """The total CPUs of the running sandboxes."""
    memory: int = 0
    """The total memory of the running sandboxes. In bytes."""
    spend: float = 0.0
    """The cost within one period. When it reaches the quota, running sandboxes pause and no others start."""
    period: str = ""
    """The period over which cost is counted: day or month (in UTC), or total. The default is month."""


@dataclass(frozen=True, kw_only=True)
class QuotaStatus:
    """A quota, and how much of it is in use."""

    owner: str
    """The ID of the team or API key that the quota applies to."""
    quota: Quota
    used: Quota
    """The amounts in use. An amount of 0 is omitted."""
    capped: bool
    """Whether spending has reached the quota."""


@dataclass(frozen=True, kw_only=True)
class RewindPreview:
    """What a rewind would restore, and which processes it would end."""

    snapshot: str
    """The snapshot that would be restored."""
    from_: datetime
    """When that snapshot was taken."""
    memory: bool
    """Whether memory and processes would be restored as well as files."""
    ends_processes: bool
    """Whether the rewind would end any process. For a paused sandbox, it says whether the rewind may do so."""
    processes: list[Process]
    """The processes that would end: all of them without memory, and otherwise those of the commands that started
    after the snapshot. A paused sandbox's are not listed.
    """


@dataclass(frozen=True, kw_only=True)
class Effect:
    """A request or tunnel from a sandbox that may have changed something outside the sandbox."""

    sequence: int
    """The sequence number of the effect's event in the audit log."""
    time: datetime
    target: str
    """The method and URL of a request, or the address of a tunnel."""
    status: int | None
    """The HTTP status of the response, if there was a response."""


@dataclass(frozen=True, kw_only=True)
class RewindResult:
    """What a rewind restored, and what it could not undo."""

    sandbox: SandboxInfo
    snapshot: str
    """The snapshot that was restored."""
    from_: datetime
    """When the restored snapshot was taken."""
    memory: bool
    """Whether memory and processes were restored as well as files."""
    undo: str | None
    """A snapshot of the state just before the rewind. Rewind to it to undo this rewind."""
    effects: list[Effect]
    """The first 1000 requests and tunnels since the snapshot that may have changed something outside the sandbox.
    The rewind did not undo them.
    """
    total_effects: int
    volumes: list[str]
    """The paths of the sandbox's writable volumes. The rewind did not change them."""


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
    """How many sandboxes are waiting to be claimed."""
    size: int
    """How many sandboxes the server tries to have ready."""


@dataclass(frozen=True, kw_only=True)
class ServerInfo:
    """Describes a server and its host."""

    version: str
    max_sandboxes: int
    """The most sandboxes that can run at once."""
    max_cpus: float
    """The most CPUs that one sandbox can have."""
    max_memory: int
    """The most memory that one sandbox can have. In bytes."""
    enforcement: Enforcement
    pools: list[Pool]
    default_isolation: str


@dataclass(frozen=True, kw_only=True)
class ShutdownResult:
    """How many sandboxes a shutdown stopped, and how many of them it saved in full."""

    stopped: int
    """How many sandboxes were stopped."""
    paused: int
    """How many of the stopped sandboxes were saved with their memory."""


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
    """Which automatic snapshots are kept. The first tier also sets how often they are taken. Empty if periodic
    snapshots are off.
    """
    retention: float
    """The age at which the team's oldest automatic snapshots are deleted. In seconds."""
    checkpoint_every: float
    """The minimum time between periodic checkpoints. 0 means that none are taken. In seconds."""
    checkpoint_max: int
    """The most memory and disk space that a microVM can use and still get periodic checkpoints. In bytes."""
    team: Stored
    all: Stored | None
    """The totals for all teams. Only an operator sees them."""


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
    """The problems found. Empty if every snapshot can be read in full."""
    strays: list[str]
    """Objects in storage that the database does not know about. They are harmless, and are never deleted."""


@dataclass(frozen=True, kw_only=True)
class ToolContent:
    """Text or an image in a tool's result."""

    type: Literal["text", "image"]
    text: str | None = None
    data: bytes | None = field(default=None, repr=False)
    mime_type: str | None = None
    """The type of an image: image/png or image/jpeg."""


@dataclass(frozen=True, kw_only=True)
class ToolResult(_mixins.ToolResultMixin):
    """The result of a tool call, to be passed to the model."""

    content: list[ToolContent]
    is_error: bool
    """Whether the tool call, or the code that it ran, failed. The text explains why."""
    forks: list[str] = field(default_factory=list)
    """The IDs of the sandboxes that the tool call created."""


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
    """The event's position in the turn's log, counted from 1 without gaps."""
    time: datetime
    type: str
    """prompt, text, reasoning, plan, tool, diff, permission, usage, notice or end. Later servers may send other
    types.
    """
    text: str
    """Depending on the type: the prompt, the next piece of text or reasoning, a unified diff, a notice, or the error
    that ended the turn.
    """
    path: str | None
    """The file that a diff applies to."""
    plan: list[PlanStep] | None
    """The coding agent's whole plan, which replaces any earlier plan."""
    tool: ToolUse | None
    """The current state of a tool call, or the tool call that a diff belongs to."""
    permission: Permission | None
    """A permission request. It appears once when it is made and again when it is answered."""
    context: Window | None
    """In a usage event, how full the coding agent says its context window is."""
    tokens: Tokens | None
    """In the last usage event, the model tokens that the gateway counted."""
    state: str | None
    """In the end event, the turn's final state."""


@dataclass(frozen=True, kw_only=True)
class UndoChange:
    """A path that an undo changed."""

    path: str
    path_base64: bytes | None
    """The exact bytes of the path. Present only if the path is not valid UTF-8."""
    type: Literal["added", "changed", "removed"]
    """What the undo did, so a file that the step had deleted is added."""
    directory: bool
    contents: int
    """How many paths within the directory were copied back or removed with it."""


@dataclass(frozen=True, kw_only=True)
class UndoResult:
    """What an undo took back, and what it could not."""

    id: str
    """The ID of the undo itself, which is a step too. Undo it to bring the changes back."""
    undone: StepInfo
    """The step that was taken back."""
    changes: list[UndoChange]
    """The first 1000 paths that the undo changed. A directory that was added or removed stands for its contents."""
    total_changes: int
    kept: list[str]
    """The logs that were left alone: files that only grew during the step, and that a process still has open for
    writing.
    """
    effects: list[Effect]
    """The first 1000 requests and tunnels during the step that may have changed something outside the sandbox. They
    were not undone.
    """
    total_effects: int
    volumes: list[str]
    """The paths of the sandbox's writable volumes. The undo did not change them."""


@dataclass(frozen=True, kw_only=True)
class Metered:
    """The usage of one group. Only the fields that the report is grouped by identify the group."""

    team: str | None
    team_name: str | None
    key: str | None
    """The ID of the API key that created the sandbox."""
    key_name: str | None
    sandbox: str | None
    """The sandbox's ID. Storage is attributed to the first sandbox of a lineage or to a volume. The storage of
    templates has no sandbox.
    """
    sandbox_name: str | None
    """The sandbox's name, unless the sandbox has been deleted."""
    model: str | None
    start: datetime | None
    """The start of the hour or day, in UTC."""
    seconds: float
    """How long the sandboxes ran, in seconds."""
    cpu_seconds: float
    """The running time multiplied by the number of CPUs allocated."""
    memory_gib_seconds: float
    """The running time multiplied by the GiB of memory allocated."""
    storage_gib_seconds: float
    gpu_seconds: float
    egress_bytes: int
    """How many bytes the gateway carried, in both directions."""
    tokens: Tokens
    cost: float
    """The cost, at the prices that the operator had set at the time."""


@dataclass(frozen=True, kw_only=True)
class UsageReport:
    """Metered usage, with its cost at the operator's prices."""

    items: list[Metered]
    total: Metered
    prices: list[str]
    """The current prices, as the operator wrote them."""


@dataclass(frozen=True, kw_only=True)
class WatchInfo:
    """Describes a watch."""

    id: str
    path: str
    recursive: bool
