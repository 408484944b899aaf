"""What the server replies. Sizes are bytes, durations are seconds, and times have a zone."""

from .access import Identity, Key, Team
from .agents import AgentSettings, Harness, MCPServer, Provider
from .audit import AuditCheckpoint, AuditEvent, Webhook
from .batches import BatchInfo, Comparison, TaskComparison, TaskResult
from .cells import CellError, CellInfo, CellOutput, ContextInfo
from .commands import CommandInfo, Output
from .files import Change, Entry, FileChange, WatchInfo
from .gpus import GPULeaseInfo, LeaseOutput
from .metering import Metered, Quota, QuotaStatus, Tokens, UsageReport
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
from .turns import ChangedFile, Permission, PlanStep, ToolUse, TurnEvent, TurnInfo, Window
from .volumes import Mount, Volume

__all__ = [
    "AgentSettings",
    "AuditCheckpoint",
    "AuditEvent",
    "Axis",
    "BatchInfo",
    "Box",
    "Build",
    "Ceiling",
    "CellError",
    "CellInfo",
    "CellOutput",
    "Change",
    "ChangedFile",
    "Chart",
    "Collected",
    "Column",
    "CommandInfo",
    "Comparison",
    "ContextInfo",
    "Effect",
    "Enforcement",
    "Entry",
    "Failure",
    "FileChange",
    "GPULeaseInfo",
    "Grant",
    "Harness",
    "Identity",
    "Image",
    "Key",
    "LeaseOutput",
    "MCPServer",
    "Metered",
    "Mount",
    "NetworkInfo",
    "Output",
    "Permission",
    "PlanStep",
    "Point",
    "Pool",
    "Port",
    "Problem",
    "Process",
    "Progress",
    "Provider",
    "Quota",
    "QuotaStatus",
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
    "TaskComparison",
    "TaskResult",
    "Team",
    "Template",
    "Tier",
    "Tokens",
    "Tool",
    "ToolContent",
    "ToolResult",
    "ToolUse",
    "TurnEvent",
    "TurnInfo",
    "Usage",
    "UsageReport",
    "Volume",
    "WatchInfo",
    "Webhook",
    "Window",
]
