# Generated from the OpenAPI document by `make generate`. DO NOT EDIT.
"""The types of keyword options, and of the arguments that several calls share."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from ._argument_types import AuditFilter, Duration, LocalPath, Order, RemotePath, Size, ToolFormat
from .models import (
    MCPServer,
    Mount,
    SnapshotInfo,
)

__all__ = [
    "AgentOptions",
    "AuditFilter",
    "BuildOptions",
    "CreateOptions",
    "Duration",
    "LocalPath",
    "Order",
    "RegistryLogin",
    "RemotePath",
    "SandboxOptions",
    "Size",
    "Task",
    "TaskFile",
    "ToolFormat",
]


class RegistryLogin(TypedDict, total=False):
    """Credentials for a registry, as in Docker's configuration. They are used for one build and are not stored."""

    username: str
    password: str
    identity_token: str
    registry_token: str


TaskFile = TypedDict("TaskFile", {"path": str, "text": str, "from": str}, total=False)
"""A file or directory to put at `path` in a task's sandbox: a `text`, or a copy `from` the batch's volume."""


class AgentOptions(TypedDict, total=False):
    """Selects a coding agent. In a create, any of these options adds the harness to the template, and grants the
    sandbox the model's secret and hosts.
    """

    harness: str | None
    """A name from the catalogue, or acp:COMMAND for any program that speaks ACP."""
    model: str | None
    """As the harness names it; PROVIDER/MODEL for one that has several providers. The default is the harness's own."""
    base_url: str | None
    """Where the model's API is, in place of its provider's."""
    mcp_servers: Sequence[MCPServer] | None
    """Tools for the agent."""


class SandboxOptions(AgentOptions, total=False):
    """Describes a new sandbox, except for its name and lifetime, which the sandboxes of a batch do not have."""

    from_snapshot: SnapshotInfo | str | None
    """A snapshot to start from. It gives the template, the sizes and the variables, and no rule or secret."""
    files_only: bool
    """Leave out that snapshot's memory and processes."""
    isolation: Literal["gvisor", "microvm"] | None
    """The kind of wall: gvisor or microvm. The default is what the team or key requires, else the snapshot's, else
    the server's.
    """
    cpus: float | None
    """May be a fraction. The sizes default to the template's."""
    memory: Size | None
    disk: Size | None
    processes: int | None
    """The most processes and threads."""
    max_background: int | None
    """The most background commands at once; the default is 32."""
    ephemeral: bool
    """Take no rolling snapshots, and delete it where another would pause."""
    env: Mapping[str, str] | None
    """Variables for every command."""
    labels: Mapping[str, str] | None
    volumes: Sequence[Mount | str] | None
    """The volumes to mount. Each is a Mount, or text such as "data:/data" or "data:/data:ro"."""
    allow: Sequence[str] | None
    """What the sandbox may reach, such as pypi or GET example.com/api/*. With no rule and no secret, it has no
    network.
    """
    deny: Sequence[str] | None
    """Rules that win over those."""
    secrets: Sequence[str] | None
    """Each NAME or VARIABLE=NAME. The variable gets a placeholder, and the secret's scope is allowed."""
    git: str | None
    """The HTTPS URL of a repository to clone into the home. Fetching from it is allowed."""
    ref: str | None
    """The branch, tag or commit to check out."""
    max_connections: int | None
    """Open at once."""
    max_names: int | None
    """Different names that are ever looked up."""
    max_bandwidth: Size | None
    """Bytes a second, both ways together."""


class CreateOptions(SandboxOptions, total=False):
    """Describes a new sandbox. It inherits most of its options from SandboxOptions and AgentOptions."""

    name: str | None
    """Works wherever an ID does. If a sandbox has the name, it is returned, or the create fails with conflict if
    that has other settings.
    """
    ttl: Duration | None
    """The lifetime; the default is none."""
    idle: Duration | None
    """How long it may be idle before it pauses; the default is 10 minutes, and 0 is for ever."""
    on_expire: Literal["pause", "delete"] | None
    """What happens at the end of the lifetime: pause, which is the default, or delete."""


class Task(TypedDict, total=False):
    """A task in a batch. It needs an `id`, and either a `command` or a `prompt`."""

    id: str
    """Any one line of up to 200 bytes, unique in the batch."""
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
    """Files to write before the task starts. A mapping goes from each path to its text."""
    outputs: Sequence[str] | None
    """Files and folders to collect when it has finished."""
    timeout: Duration | None
    """Of the command or prompt, and again of the check."""
    check: str | None
    """A script that scores it: 1 if it succeeds and else 0, unless its last line is like score: 0.5."""
    check_files: Mapping[str, str] | Sequence[TaskFile] | None
    """Files that are written only just before the check, so a coding agent never sees them."""


class BuildOptions(TypedDict, total=False):
    """Describes a new version of a template. Give one source: a Dockerfile, `image`, `archive` or `sandbox`."""

    tags: Sequence[str] | None
    """Further tags."""
    dockerfile: str | os.PathLike[str] | None
    """The Dockerfile's text, or a Path to it. The default is the Dockerfile in `context`."""
    context: LocalPath | None
    """The local directory that the build copies from. What .dockerignore names is left out."""
    contexts: Mapping[str, LocalPath] | None
    """More local directories, keyed by the names that COPY --from uses."""
    target: str | None
    """The stage to build; the default is the last."""
    args: Mapping[str, str] | None
    image: str | None
    """A template, or else an image in a registry."""
    archive: LocalPath | None
    """An exported template, the output of `docker save`, or a directory that is an OCI layout."""
    sandbox: str | None
    """One whose files to take."""
    description: str | None
    user: str | None
    cwd: str | None
    env: Mapping[str, str] | None
    start: str | None
    """A script that is already running in every new sandbox. It starts with no network."""
    ready: str | None
    """A script that is repeated until it succeeds, before any sandbox is handed out."""
    use_cmd: bool
    """Start the image's ENTRYPOINT and CMD, and wait for its HEALTHCHECK."""
    warm: Mapping[str, str] | None
    """For some languages, a cell that their kernels have already run."""
    cpus: float | None
    """The sizes are the defaults of its sandboxes."""
    memory: Size | None
    disk: Size | None
    processes: int | None
    allow: Sequence[str] | None
    """What its steps may reach beside the package presets."""
    deny: Sequence[str] | None
    secrets: Sequence[str] | None
    """As for a sandbox."""
    offline: bool
    """Leave out the package presets."""
    no_cache: bool
    build_memory: Size | None
    """Of its steps; the default is 4 GiB."""
    registries: Mapping[str, RegistryLogin] | None
    """Logins, by the registry's host."""
