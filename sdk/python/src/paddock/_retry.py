"""Decides whether and when to retry a failed request."""

import random
import ssl
import time

from .errors import APIError, ConnectionFailedError

RETRY_FOR = 60.0
# How many seconds to retry a server that has never answered. This is short because the likely cause is a wrong address.
FIRST_CONTACT_WINDOW = 2.0
# An attempt that lasted this many seconds against a live server was waiting, not failing, so it restarts the retry
# window. This lets a long command outlive any number of server restarts, and a proxy's timeout for idle requests.
LONG_ATTEMPT = 5.0


class Retry:
    """The retry state of one call: exponential backoff with jitter, within a window of time."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Restarts the retry window and the backoff. A stream calls this whenever it makes progress."""
        self._failing_since: float | None = None
        self._delay = 0.02
        self._healthy_at: float | None = None

    def start_attempt(self, *, server_is_up: bool) -> None:
        """Records that an attempt is starting, and whether the server has just answered a health check."""
        self._healthy_at = time.monotonic() if server_is_up else None

    def next_delay(self, error: Exception, window: float) -> float | None:
        """Returns the seconds to wait before the next attempt, or None if there should be no more attempts."""
        now = time.monotonic()
        if self._healthy_at is not None and now - self._healthy_at >= LONG_ATTEMPT:
            self.reset()
        if self._failing_since is None:
            self._failing_since = now
        if not _is_retryable(error) or now - self._failing_since >= window:
            return None

        delay = self._delay * random.uniform(0.75, 1)
        self._delay = min(2 * self._delay, 1)
        return delay


def _is_retryable(error: BaseException) -> bool:
    if isinstance(error, APIError):
        return error.code == "unavailable" or (not error.code and 502 <= error.status <= 504)

    # A retry cannot fix an untrusted certificate.
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    return isinstance(error, ConnectionFailedError) and cause is None
