"""Coding agents, and their settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MCPServer:
    """Tools for an agent. It has a `url`, or a `command` that starts it in the sandbox."""

    name: str
    url: str | None = None
    command: str | None = None


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    """The coding agent that a sandbox was made for."""

    harness: str | None
    model: str | None
    base_url: str | None
    mcp_servers: list[MCPServer]


@dataclass(frozen=True, kw_only=True)
class Provider:
    """A service that has models."""

    name: str
    secret: str
    """The name of the secret with its key."""
    url: str


@dataclass(frozen=True, kw_only=True)
class Harness:
    """An entry of the catalogue of coding agents."""

    name: str
    title: str
    packages: list[str]
    """What is installed. It is empty if the template must have the program."""
    command: str
    default: bool
    tested: bool
    limit: str | None
    """What stands in the way of using it, or of keeping its key outside the sandbox."""
    providers: list[Provider]
