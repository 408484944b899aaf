"""What the server replies. Sizes are bytes, durations are seconds, and times have a zone."""

from .access import Identity, Key, SignInLink, Team
from .agents import AgentSettings, Harness, MCPServer, Provider
from .audit import AuditCheckpoint, AuditCount, AuditCounts, AuditEvent, AuditVerdict, HostTraffic, Refusal, Webhook
from .batches import BatchInfo, Comparison, TaskComparison, TaskResult
from .cells import CellError, CellInfo, CellOutput, ContextInfo
from .commands import CommandInfo, Output
from .files import Change, Entry, FileChange, WatchInfo
from .gpus import GPULeaseInfo, LeaseOutput
from .metering import Metered, Quota, QuotaStatus, Tokens, UsageReport
from .network import Ceiling, Grant, NetworkInfo, Port, Rule, Secret
from .results import Axis, Box, Chart, Column, Image, Point, Result, Series, Table
from .sandboxes import Enforcement, Failure, Measurements, Process, Recovery, Sample, SandboxInfo, Usage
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
    "AuditCount",
    "AuditCounts",
    "AuditEvent",
    "AuditVerdict",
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
    "HostTraffic",
    "Identity",
    "Image",
    "Key",
    "LeaseOutput",
    "MCPServer",
    "Measurements",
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
    "Refusal",
    "Result",
    "RewindResult",
    "Rule",
    "Sample",
    "SandboxInfo",
    "Secret",
    "Series",
    "ServerInfo",
    "ShutdownResult",
    "SignInLink",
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
