"""The kinds of argument that several calls share."""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, TypeAlias, TypedDict

from .models import MCPServer, Mount, SnapshotInfo

Size: TypeAlias = int | str
"""Bytes, or text such as "512m" or "1.5GiB"."""

Duration: TypeAlias = float | str | timedelta
"""Seconds, a timedelta, or text such as "90s" or "1h30m"."""

RemotePath: TypeAlias = str | bytes | os.PathLike[str]
"""A path in a sandbox. A relative one, or ~, starts from the user's home."""

LocalPath: TypeAlias = str | os.PathLike[str]

Order: TypeAlias = Literal["oldest", "newest"]
"""Which come first in a list."""

ToolFormat: TypeAlias = Literal["anthropic", "openai-chat", "openai-responses"]


class AgentOptions(TypedDict, total=False):
    """Chooses a coding agent. In a create, any of these adds the harness, and grants its model's secret and hosts."""

    harness: str | None
    """A name from the catalogue, or "acp:COMMAND" for any program that speaks ACP."""
    model: str | None
    """As the harness names it; PROVIDER/MODEL for one that has several providers."""
    base_url: str | None
    """Where the model's API is, in place of its provider's."""
    mcp_servers: Sequence[MCPServer] | None


class SandboxOptions(AgentOptions, total=False):
    """Describes a new sandbox, but for its name and its lifetime, which those of a batch do not have."""

    from_snapshot: SnapshotInfo | str | None
    """A snapshot to start from. It gives the template, the sizes and the variables, and no rule or secret."""
    files_only: bool
    """Leave out that snapshot's memory and processes."""
    isolation: Literal["gvisor", "microvm"] | None
    cpus: float | None
    memory: Size | None
    disk: Size | None
    processes: int | None
    max_background: int | None
    ephemeral: bool
    """Take no rolling snapshots, and delete it where another would pause."""
    env: Mapping[str, str] | None
    labels: Mapping[str, str] | None
    volumes: Sequence[Mount | str] | None
    """Each a Mount, or text as for the CLI: "NAME:/PATH" or "NAME:/PATH:ro"."""
    allow: Sequence[str] | None
    """Rules for what it may reach. With no rule and no secret it has no network."""
    deny: Sequence[str] | None
    secrets: Sequence[str] | None
    """Each NAME or VARIABLE=NAME. The variable gets a placeholder, and the secret's scope is allowed."""
    git: str | None
    """The HTTPS URL of a repository to clone into the home."""
    ref: str | None
    max_connections: int | None
    max_names: int | None
    max_bandwidth: Size | None


class CreateOptions(SandboxOptions, total=False):
    """Describes a new sandbox. SandboxOptions and AgentOptions have the rest."""

    name: str | None
    """Works wherever an ID does. If a sandbox has the name, that one is returned."""
    ttl: Duration | None
    """The lifetime; the default is none."""
    idle: Duration | None
    """How long it may be idle before it pauses; the default is 10 minutes, and 0 is for ever."""
    on_expire: Literal["pause", "delete"] | None


TaskFile = TypedDict("TaskFile", {"path": str, "text": str, "from": str}, total=False)
"""What goes to a `path` in a task's sandbox: a `text`, or a file or folder `from` the batch's volume."""


class Task(TypedDict, total=False):
    """One row of a batch. It has an `id`, and a `command` or a `prompt`."""

    id: str
    command: str | None
    """A script."""
    prompt: str | None
    """For the batch's agent."""
    template: str | None
    git: str | None
    """The HTTPS URL of a repository to clone. The task then works in that."""
    ref: str | None
    env: Mapping[str, str] | None
    files: Mapping[str, str] | Sequence[TaskFile] | None
    """Put in place before it starts. A mapping has texts by their paths."""
    outputs: Sequence[str] | None
    """Files and folders to collect when it has finished."""
    timeout: Duration | None
    """Of the command or prompt, and again of the check."""
    check: str | None
    """A script that scores it: 1 if it succeeds and else 0, unless its last line is like "score: 0.5"."""
    check_files: Mapping[str, str] | Sequence[TaskFile] | None
    """Put in place only with the check, so the agent never sees them."""


class RegistryLogin(TypedDict, total=False):
    """As in Docker's configuration. It serves one build, and is not stored."""

    username: str
    password: str
    identity_token: str
    registry_token: str


class BuildOptions(TypedDict, total=False):
    """Describes a version of a template. Its source is a Dockerfile, an image, an archive or a sandbox."""

    dockerfile: str | os.PathLike[str] | None
    """Its text, or a Path to it. The default is the one in `context`."""
    context: LocalPath | None
    """The local folder that it copies from, less what .dockerignore names."""
    contexts: Mapping[str, LocalPath] | None
    """Further folders, by the names that COPY --from gives."""
    target: str | None
    args: Mapping[str, str] | None
    image: str | None
    """A template, or else an image in a registry."""
    archive: LocalPath | None
    """An exported template, what `docker save` writes, or a folder that is an OCI layout."""
    sandbox: str | None
    """The ID or name of one whose files to take."""
    tags: Sequence[str] | None
    description: str | None
    user: str | None
    cwd: str | None
    env: Mapping[str, str] | None
    start: str | None
    """A script that is already running in every new sandbox."""
    ready: str | None
    """A script that is repeated until it succeeds, before any sandbox is handed out."""
    use_cmd: bool
    warm: Mapping[str, str] | None
    """For some languages, a cell that their kernels have already run."""
    cpus: float | None
    memory: Size | None
    disk: Size | None
    processes: int | None
    allow: Sequence[str] | None
    """What its steps may reach beside the package presets."""
    deny: Sequence[str] | None
    secrets: Sequence[str] | None
    offline: bool
    no_cache: bool
    build_memory: Size | None
    registries: Mapping[str, RegistryLogin] | None
    """Logins, by the registry's host."""


class AuditFilter(TypedDict, total=False):
    """Selects audit events."""

    team: str | None
    sandbox: str | None
    types: Sequence[str] | None
    """Such as net.refusal or net.*."""
    actor: str | None
    outcome: Literal["ok", "failed", "allowed", "denied"] | None
    since: datetime | None
    until: datetime | None
    after: int | None
    """A sequence to start after."""
    last: int | None
    """Start at the last so many, within `after` and `before`."""
    before: int | None
    """A sequence to stop short of. With `last`, it pages backward."""
    search: str | None
    """Words, each of which must be in the target or the details."""
