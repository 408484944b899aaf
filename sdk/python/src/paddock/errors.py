"""What the SDK raises. A command or a cell that fails is a result, and raises only when it is checked."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .models import Build, CellInfo, CommandInfo


class PaddockError(Exception):
    """The base of every error here."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Errors cross processes in pools and task queues, and the default would call __init__ with the message alone.
        return _restore, (type(self), self.args), self.__dict__


def _restore(kind: type[PaddockError], args: tuple[object, ...]) -> PaddockError:
    error = kind.__new__(kind)
    error.args = args
    return error


class ConfigurationError(PaddockError):
    """The client's settings, or the variables that stand for them, cannot be used."""


class NoServerError(ConfigurationError):
    """No server is named, and none runs in the home."""


class ConnectionFailedError(PaddockError, ConnectionError):
    """The server could not be reached, or the connection broke, for longer than `retry_for`."""


class TransferError(PaddockError):
    """Data changed while it was copied, or an archive is damaged or leads outside its folder."""


class APIError(PaddockError):
    """A refusal or a failure that the server reported."""

    def __init__(
        self, status: int, code: str, detail: str, hint: str | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(f"{detail}; {hint}" if hint else detail)
        self.status = status
        self.code = code
        """Stable, for programs to act on. It is empty if a proxy answered in the server's place."""
        self.detail = detail
        """The cause."""
        self.hint = hint
        """The next step."""
        self.retry_after = retry_after
        """The seconds after which the same call may work."""


class InvalidRequestError(APIError):
    """The request is wrong as it stands."""


class AuthenticationError(APIError):
    """The key is unknown, expired or revoked."""


class ForbiddenError(APIError):
    """The key lacks a scope, a rule is beyond a ceiling, or the sandbox's user may not."""


class PathPermissionError(ForbiddenError, PermissionError):
    """The sandbox's user may not do that to the file."""


class NotFoundError(APIError):
    """There is no such thing, or it is another team's."""


class SandboxNotFoundError(NotFoundError):
    """The sandbox does not exist, or no longer does."""


class PathNotFoundError(NotFoundError, FileNotFoundError):
    """There is no such file or folder."""


class ConflictError(APIError):
    """The thing is not in a state that allows the call."""


class PathExistsError(ConflictError, FileExistsError):
    """A file or folder is in the way."""


class SandboxInterruptedError(ConflictError):
    """The sandbox was paused, rewound or recovered while the call was under way."""


class OutputExpiredError(APIError):
    """That output has been dropped, or is from before a rewind."""


class LimitError(APIError):
    """A size, a quota, a spend cap, a disk or the host's room has been passed."""


class UnprocessableError(APIError):
    """The request is sound, but a clone, a snapshot, a template, a kernel, a wall or a GPU that it needs has failed."""


class LockedError(APIError):
    """The team's key is unavailable, or it is under a legal hold."""


class PortClosedError(APIError, ConnectionRefusedError):
    """Nothing in the sandbox listens on that port."""


class ServerError(APIError):
    """The server or the sandbox has failed to do it."""


class CommandFailedError(PaddockError):
    """A command that was checked did not end with status 0."""

    def __init__(self, result: CommandInfo) -> None:
        how = "timed out" if result.timed_out else f"ended with status {result.exit_code}"
        if result.exit_code is None:
            how = "has not ended"
        said = (result.stderr or result.stdout).strip()[-2000:]
        super().__init__("\n".join(filter(None, [f"the command {how}", result.notice, said])))
        self.result = result


class CellFailedError(PaddockError):
    """A cell that was checked has an error."""

    def __init__(self, result: CellInfo) -> None:
        what = [f"the cell failed with {result.error}", result.error.traceback] if result.error else []
        super().__init__("\n".join(filter(None, [*what, result.notice])) or "the cell has not ended")
        self.result = result


class BuildFailedError(PaddockError):
    """A template could not be built."""

    def __init__(self, build: Build, log: str) -> None:
        super().__init__(f"the build of {build.template} failed: {build.error}\n{log[-2000:]}".rstrip())
        self.build = build
        self.log = log
        """The last 64 KiB of it."""
