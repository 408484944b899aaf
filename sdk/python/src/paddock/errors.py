"""The SDK's exceptions. A command or cell that fails returns a result, and raises only if you check the result."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .models import Build, CellInfo, CommandInfo


class PaddockError(Exception):
    """The base class of every exception that the SDK defines."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Process pools and task queues pickle exceptions, and the default would call __init__ with only the message.
        return _restore, (type(self), self.args), self.__dict__


def _restore(kind: type[PaddockError], args: tuple[object, ...]) -> PaddockError:
    error = kind.__new__(kind)
    error.args = args
    return error


class ConfigurationError(PaddockError):
    """The client's settings, or the environment variables that supply them, are invalid."""


class NoServerError(ConfigurationError):
    """No server was named, and no server is running in the Paddock home."""


class ConnectionFailedError(PaddockError, ConnectionError):
    """The server could not be reached, or the connection stayed broken, for longer than `retry_for`."""


class TransferError(PaddockError):
    """A file changed during a copy, an archive is damaged or unsafe, or a download would change a git repository."""


class APIError(PaddockError):
    """The server refused the request or failed to carry it out."""

    def __init__(
        self, status: int, code: str, detail: str, hint: str | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(f"{detail}; {hint}" if hint else detail)
        self.status = status
        self.code = code
        """A stable identifier for programs to act on. It is empty if a proxy answered instead of the server."""
        self.detail = detail
        """What went wrong."""
        self.hint = hint
        """What to do next."""
        self.retry_after = retry_after
        """The number of seconds after which the same call may succeed."""


class InvalidRequestError(APIError):
    """The request is invalid."""


class AuthenticationError(APIError):
    """The API key is unknown, expired or revoked."""


class ForbiddenError(APIError):
    """The API key lacks a scope, a network rule exceeds a ceiling, or the sandbox's user lacks permission."""


class PathPermissionError(ForbiddenError, PermissionError):
    """The sandbox's user lacks permission for that file operation."""


class NotFoundError(APIError):
    """The resource does not exist, or belongs to another team."""


class SandboxNotFoundError(NotFoundError):
    """The sandbox does not exist, or has been deleted."""


class PathNotFoundError(NotFoundError, FileNotFoundError):
    """The file or directory does not exist."""


class ConflictError(APIError):
    """The resource's present state does not allow the call."""


class PathExistsError(ConflictError, FileExistsError):
    """A file or directory already exists at the path."""


class SandboxInterruptedError(ConflictError):
    """The sandbox was paused, rewound or recovered during the call."""


class OutputExpiredError(APIError):
    """The requested output has been discarded, or dates from before a rewind."""


class LimitError(APIError):
    """A size limit, quota or spend cap was exceeded, or a disk or the host is full."""


class UnprocessableError(APIError):
    """The request is valid, but it depends on something that failed.

    That may be a git clone, a snapshot, a template, a kernel, an isolation backend or a GPU.
    """


class LockedError(APIError):
    """The team's encryption key is unavailable, or the team is under a legal hold."""


class PortClosedError(APIError, ConnectionRefusedError):
    """Nothing in the sandbox is listening on that port."""


class ServerError(APIError):
    """The server or the sandbox failed while handling the request."""


class CommandFailedError(PaddockError):
    """A checked command did not exit with status 0."""

    def __init__(self, result: CommandInfo) -> None:
        outcome = "timed out" if result.timed_out else f"exited with status {result.exit_code}"
        if result.exit_code is None:
            outcome = "is still running"
        output = (result.stderr or result.stdout).strip()[-2000:]
        super().__init__("\n".join(filter(None, [f"the command {outcome}", result.notice, output])))
        self.result = result


class CellFailedError(PaddockError):
    """A checked cell failed."""

    def __init__(self, result: CellInfo) -> None:
        what = [f"the cell failed with {result.error}", result.error.traceback] if result.error else []
        super().__init__("\n".join(filter(None, [*what, result.notice])) or "the cell is still running")
        self.result = result


class BuildFailedError(PaddockError):
    """A template build failed."""

    def __init__(self, build: Build, log: str) -> None:
        super().__init__(f"the build of {build.template} failed: {build.error}\n{log[-2000:]}".rstrip())
        self.build = build
        self.log = log
        """The last 64 KiB of the build's log."""
