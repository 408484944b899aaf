"""Converts the server's RFC 9457 problem documents to exceptions."""

import json
from collections.abc import Mapping
from typing import Any

import httpx

from . import errors

_BY_CODE: dict[str, type[errors.APIError]] = {
    "sandbox_not_found": errors.SandboxNotFoundError,
    "sandbox_paused": errors.SandboxInterruptedError,
    "sandbox_restarted": errors.SandboxInterruptedError,
    "file_not_found": errors.PathNotFoundError,
    "file_exists": errors.PathExistsError,
    "permission_denied": errors.PathPermissionError,
    "port_closed": errors.PortClosedError,
}
_BY_STATUS: dict[int, type[errors.APIError]] = {
    400: errors.InvalidRequestError,
    401: errors.AuthenticationError,
    402: errors.LimitError,
    403: errors.ForbiddenError,
    404: errors.NotFoundError,
    409: errors.ConflictError,
    410: errors.OutputExpiredError,
    413: errors.LimitError,
    422: errors.UnprocessableError,
    423: errors.LockedError,
    429: errors.LimitError,
    507: errors.LimitError,
}


def from_problem(problem: Mapping[str, Any], retry_after: float | None = None) -> errors.APIError:
    status = problem.get("status", 500)
    code = problem.get("code", "")
    kind = _BY_CODE.get(code) or _BY_STATUS.get(status, errors.ServerError if status >= 500 else errors.APIError)
    return kind(status, code, problem.get("detail", ""), problem.get("hint"), retry_after)


def from_response(response: httpx.Response) -> errors.APIError:
    seconds = response.headers.get("Retry-After", "")
    retry_after = float(seconds) if seconds.isdecimal() else None
    try:
        problem = json.loads(response.content)
    except ValueError:
        problem = None
    if isinstance(problem, dict) and isinstance(problem.get("code"), str) and "detail" in problem:
        return from_problem({**problem, "status": response.status_code}, retry_after)
    return not_paddock(response, retry_after)


def not_paddock(response: httpx.Response, retry_after: float | None = None) -> errors.APIError:
    """Returns the error for a response that did not come from Paddock.

    A proxy's 404 says nothing about a sandbox, so the error has none of the specific classes such as NotFoundError.
    """
    status = response.status_code
    detail = f"{response.url.netloc.decode()} answered {status}: {response.text.strip()[:200]!r}"
    kind = errors.ServerError if status >= 500 else errors.APIError
    return kind(status, "", detail, "check that the URL is a Paddock server's, and that it is running", retry_after)
