"""Decides whether a call is tried again, and when."""

import random
import ssl
import time

from .errors import APIError, ConnectionFailedError

RETRY_FOR = 60.0
# A server that has never answered is not waited for long, since the likely cause is a wrong address.
FIRST_CONTACT = 2.0
# A try that lasted this long, on a server that was up, was waiting and not failing. So a long command outlives any
# number of restarts, and a proxy's limit on quiet requests.
SETTLED = 5.0


class Retry:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Gives a stream that has made progress its full patience back."""
        self._since: float | None = None
        self._pause = 0.02
        self._up_at: float | None = None

    def trying(self, *, up: bool) -> None:
        self._up_at = time.monotonic() if up else None

    def pause_after(self, error: Exception, patience: float) -> float | None:
        """Returns the seconds until the next try, or None if the error is final."""
        now = time.monotonic()
        if self._up_at is not None and now - self._up_at >= SETTLED:
            self.reset()
        if self._since is None:
            self._since = now
        if not _transient(error) or now - self._since >= patience:
            return None
        pause, self._pause = self._pause * random.uniform(0.75, 1), min(2 * self._pause, 1)
        return pause


def _transient(error: BaseException) -> bool:
    if isinstance(error, APIError):
        return error.code == "unavailable" or (not error.code and 502 <= error.status <= 504)
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    return isinstance(error, ConnectionFailedError) and cause is None
