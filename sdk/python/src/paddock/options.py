# Generated from the OpenAPI document by `make generate`. DO NOT EDIT.
"""The types of keyword options, and of the arguments that several calls share."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from ._argument_types import AuditFilter, Duration, LocalPath, Order, RemotePath, Size, StepRef, ToolFormat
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
    "StepRef",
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
    """The coding agent: a name from the catalog, or acp:COMMAND for any program that speaks ACP."""
    model: str | None
    """The model, as the harness names it. Write PROVIDER/MODEL if the harness has several providers. By default the
    harness chooses.
    """
    base_url: str | None
    """The URL of the model's API, if it is not the provider's usual one."""
    mcp_servers: Sequence[MCPServer] | None
    """MCP servers whose tools the coding agent may use."""


class SandboxOptions(AgentOptions, total=False):
    """Describes a new sandbox, except for its name and lifetime, which the sandboxes of a batch do not have."""

    from_snapshot: SnapshotInfo | str | None
    """A snapshot to start from. It provides the template, resources and environment variables, but no network rules
    or secrets.
    """
    files_only: bool
    """Restores only the snapshot's files, without its memory and processes."""
    isolation: Literal["gvisor", "microvm"] | None
    """gvisor or microvm. The default is what the team or API key requires, or else the snapshot's isolation, or else
    the server's default.
    """
    cpus: float | None
    """The number of CPUs, which may be fractional. The default is the template's."""
    memory: Size | None
    """The memory limit. The default is the template's."""
    disk: Size | None
    """The disk space limit. The default is the template's."""
    processes: int | None
    """The most processes and threads that can exist at once. The default is the template's."""
    max_background: int | None
    """The most background commands that can run at once. The default is 32."""
    ephemeral: bool
    """Takes no periodic snapshots, and deletes the sandbox instead of pausing it."""
    env: Mapping[str, str] | None
    """Environment variables for every command."""
    labels: Mapping[str, str] | None
    volumes: Sequence[Mount | str] | None
    """The volumes to mount. Each is a Mount, or text such as "data:/data" or "data:/data:ro"."""
    allow: Sequence[str] | None
    """Network rules that allow traffic, such as pypi or GET example.com/api/*. A sandbox without rules or secrets
    has no network access.
    """
    deny: Sequence[str] | None
    """Network rules that deny traffic. They take priority over the allow rules."""
    secrets: Sequence[str] | None
    """Secrets to grant, each written as NAME or VARIABLE=NAME. The environment variable gets a placeholder, and
    traffic in the secret's scope is allowed.
    """
    git: str | None
    """The HTTPS URL of a repository to clone into the home directory. The sandbox is allowed to fetch from it."""
    ref: str | None
    """The branch, tag or commit to check out."""
    max_connections: int | None
    """The most connections that can be open at once."""
    max_names: int | None
    """The most distinct host names that the sandbox can ever look up."""
    max_bandwidth: Size | None
    """The most bytes per second, counting both directions."""


class CreateOptions(SandboxOptions, total=False):
    """Describes a new sandbox. It inherits most of its options from SandboxOptions and AgentOptions."""

    name: str | None
    """A name that works wherever the sandbox's ID does. If a sandbox already has the name, that sandbox is returned,
    unless its settings differ, in which case the request fails with conflict.
    """
    ttl: Duration | None
    """The sandbox's lifetime. By default it is unlimited."""
    idle: Duration | None
    """How long the sandbox may be idle before it pauses. The default is 10 minutes, and 0 means no limit."""
    on_expire: Literal["pause", "delete"] | None
    """What happens when the lifetime ends: pause (the default) or delete."""


class Task(TypedDict, total=False):
    """A task in a batch. It needs an `id`, and either a `command` or a `prompt`."""

    id: str
    """The task's ID: one line of up to 200 bytes, unique within the batch."""
    command: str | None
    """A shell script to run."""
    prompt: str | None
    """A prompt for the batch's coding agent."""
    template: str | None
    git: str | None
    """The HTTPS URL of a repository to clone. The clone becomes the task's working directory."""
    ref: str | None
    """The branch, tag or commit to check out."""
    env: Mapping[str, str] | None
    files: Mapping[str, str] | Sequence[TaskFile] | None
    """Files to write before the task starts. A mapping goes from each path to its text."""
    outputs: Sequence[str] | None
    """Files and directories to collect when the task has finished."""
    timeout: Duration | None
    """The time limit for the command or prompt. The check gets the same limit separately."""
    check: str | None
    """A script that scores the task: 1 if it succeeds and 0 if it fails, unless its last line gives a score such as
    score: 0.5.
    """
    check_files: Mapping[str, str] | Sequence[TaskFile] | None
    """Files that are written just before the check runs, so that a coding agent never sees them."""


class BuildOptions(TypedDict, total=False):
    """Describes a new version of a template. Give one source: a Dockerfile, `image`, `archive` or `sandbox`."""

    tags: Sequence[str] | None
    """Additional tags for the new version."""
    dockerfile: str | os.PathLike[str] | None
    """The Dockerfile's text, or a Path to it. The default is the Dockerfile in `context`."""
    context: LocalPath | None
    """The local directory that the build copies from. What .dockerignore names is left out."""
    contexts: Mapping[str, LocalPath] | None
    """More local directories, keyed by the names that COPY --from uses."""
    target: str | None
    """The Dockerfile stage to build. The default is the last stage."""
    args: Mapping[str, str] | None
    """Values for the Dockerfile's ARG instructions."""
    image: str | None
    """A template to build from, or else an image in a registry."""
    archive: LocalPath | None
    """An exported template, the output of `docker save`, or a directory that is an OCI layout."""
    sandbox: str | None
    """A sandbox whose files become the template's."""
    devcontainer: str | None
    """The text of a devcontainer.json, whose features, variables, users and commands are applied to the result of
    the Dockerfile. The project is the context named paddock-workspace, and a local feature is the context that has
    its ID as its name.
    """
    description: str | None
    user: str | None
    cwd: str | None
    env: Mapping[str, str] | None
    start: str | None
    """A script that is already running in every new sandbox. It has no network access when it starts."""
    ready: str | None
    """A script that is run repeatedly until it succeeds, before any sandbox is returned."""
    use_cmd: bool
    """Runs the image's ENTRYPOINT and CMD, and waits for its HEALTHCHECK."""
    warm: Mapping[str, str] | None
    """Code to run in advance in each language's kernel, keyed by language."""
    cpus: float | None
    """The default number of CPUs of the template's sandboxes."""
    memory: Size | None
    """The default memory limit of the template's sandboxes."""
    disk: Size | None
    """The default disk space limit of the template's sandboxes."""
    processes: int | None
    """The default process limit of the template's sandboxes."""
    allow: Sequence[str] | None
    """Network rules for the build steps, in addition to the package registry presets."""
    deny: Sequence[str] | None
    secrets: Sequence[str] | None
    """Secrets to grant to the build steps, each written as NAME or VARIABLE=NAME."""
    offline: bool
    """Leaves out the package registry presets."""
    no_cache: bool
    build_memory: Size | None
    """The memory limit of the build steps. The default is 4 GiB."""
    registries: Mapping[str, RegistryLogin] | None
    """Credentials for image registries, keyed by host."""
