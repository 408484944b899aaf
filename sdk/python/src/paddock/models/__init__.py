"""What the server replies. Sizes are bytes, durations are seconds, and times have a zone."""

from .access import Identity, Key, Team
from .audit import AuditCheckpoint, AuditEvent, Webhook
from .cells import CellError, CellInfo, CellOutput, ContextInfo
from .commands import CommandInfo, Output
from .files import Change, Entry, FileChange, WatchInfo
from .network import Ceiling, Grant, NetworkInfo, Port, Rule, Secret
from .results import Axis, Box, Chart, Column, Image, Point, Result, Series, Table
from .sandboxes import Enforcement, Failure, Process, Recovery, SandboxInfo, Usage
from .server import (
    Collected,
    Pool,
    ServerInfo,
    ShutdownResult,
    StorageInfo,
    StorageProblem,
    StorageReport,
    Stored,
    Tier,
)
from .snapshots import Effect, RewindResult, SnapshotInfo
from .templates import Build, Problem, Progress, Template
from .tools import Tool, ToolContent, ToolResult
from .volumes import Mount, Volume

__all__ = [
    "AuditCheckpoint",
    "AuditEvent",
    "Axis",
    "Box",
    "Build",
    "Ceiling",
    "CellError",
    "CellInfo",
    "CellOutput",
    "Change",
    "Chart",
    "Collected",
    "Column",
    "CommandInfo",
    "ContextInfo",
    "Effect",
    "Enforcement",
    "Entry",
    "Failure",
    "FileChange",
    "Grant",
    "Identity",
    "Image",
    "Key",
    "Mount",
    "NetworkInfo",
    "Output",
    "Point",
    "Pool",
    "Port",
    "Problem",
    "Process",
    "Progress",
    "Recovery",
    "Result",
    "RewindResult",
    "Rule",
    "SandboxInfo",
    "Secret",
    "Series",
    "ServerInfo",
    "ShutdownResult",
    "SnapshotInfo",
    "StorageInfo",
    "StorageProblem",
    "StorageReport",
    "Stored",
    "Table",
    "Team",
    "Template",
    "Tier",
    "Tool",
    "ToolContent",
    "ToolResult",
    "Usage",
    "Volume",
    "WatchInfo",
    "Webhook",
]
