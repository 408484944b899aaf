"""The Python client for Paddock, which gives AI agents disposable Linux sandboxes.

    with Sandbox.create(template="code") as box:
        print(box.run("python3 -V").stdout)
        png = box.code("import pandas; pandas.Series([1, 4, 9]).plot()").images[0]

A command or cell that fails returns a result instead of raising. Calls are retried and streams are resumed, so your
code does not notice a server restart. The types of replies are in `paddock.models`, and the types of options are in
`paddock.options`.
"""

from . import models, options
from ._async.batches import AsyncBatch
from ._async.cell import AsyncCell
from ._async.client import AsyncClient
from ._async.command import AsyncCommand
from ._async.files import AsyncFiles, AsyncWritableFiles
from ._async.gpus import AsyncGPULease
from ._async.ports import AsyncConnection
from ._async.reading import AsyncReadableFiles
from ._async.sandbox import AsyncSandbox
from ._async.toolbox import AsyncToolbox
from ._async.turns import AsyncTurn
from ._async.watch import AsyncWatch
from ._sync.batches import Batch
from ._sync.cell import Cell
from ._sync.client import Client
from ._sync.command import Command
from ._sync.files import Files, WritableFiles
from ._sync.gpus import GPULease
from ._sync.ports import Connection
from ._sync.reading import ReadableFiles
from ._sync.sandbox import Sandbox
from ._sync.toolbox import Toolbox
from ._sync.turns import Turn
from ._sync.watch import Watch
from ._trace import traceparent
from ._version import __version__
from .errors import (
    APIError,
    AuthenticationError,
    BuildFailedError,
    CellFailedError,
    CommandFailedError,
    ConfigurationError,
    ConflictError,
    ConnectionFailedError,
    ForbiddenError,
    InvalidRequestError,
    LimitError,
    LockedError,
    NoServerError,
    NotFoundError,
    OutputExpiredError,
    PaddockError,
    PathExistsError,
    PathNotFoundError,
    PathPermissionError,
    PortClosedError,
    SandboxInterruptedError,
    SandboxNotFoundError,
    ServerError,
    TransferError,
    UnprocessableError,
)
from .models import (
    BatchInfo,
    CellInfo,
    CellOutput,
    CommandInfo,
    Entry,
    GPULeaseInfo,
    Image,
    MCPServer,
    Mount,
    Output,
    Result,
    Rule,
    SandboxInfo,
    Table,
    TaskResult,
    ToolResult,
    TurnEvent,
    TurnInfo,
)

__all__ = [
    "APIError",
    "AsyncBatch",
    "AsyncCell",
    "AsyncClient",
    "AsyncCommand",
    "AsyncConnection",
    "AsyncFiles",
    "AsyncGPULease",
    "AsyncReadableFiles",
    "AsyncSandbox",
    "AsyncToolbox",
    "AsyncTurn",
    "AsyncWatch",
    "AsyncWritableFiles",
    "AuthenticationError",
    "Batch",
    "BatchInfo",
    "BuildFailedError",
    "Cell",
    "CellFailedError",
    "CellInfo",
    "CellOutput",
    "Client",
    "Command",
    "CommandFailedError",
    "CommandInfo",
    "ConfigurationError",
    "ConflictError",
    "Connection",
    "ConnectionFailedError",
    "Entry",
    "Files",
    "ForbiddenError",
    "GPULease",
    "GPULeaseInfo",
    "Image",
    "InvalidRequestError",
    "LimitError",
    "LockedError",
    "MCPServer",
    "Mount",
    "NoServerError",
    "NotFoundError",
    "Output",
    "OutputExpiredError",
    "PaddockError",
    "PathExistsError",
    "PathNotFoundError",
    "PathPermissionError",
    "PortClosedError",
    "ReadableFiles",
    "Result",
    "Rule",
    "Sandbox",
    "SandboxInfo",
    "SandboxInterruptedError",
    "SandboxNotFoundError",
    "ServerError",
    "Table",
    "TaskResult",
    "ToolResult",
    "Toolbox",
    "TransferError",
    "Turn",
    "TurnEvent",
    "TurnInfo",
    "UnprocessableError",
    "Watch",
    "WritableFiles",
    "__version__",
    "models",
    "options",
    "traceparent",
]
