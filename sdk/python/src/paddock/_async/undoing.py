"""Stops work whose caller has gone."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress

from ..errors import PaddockError
from . import runtime


@asynccontextmanager
async def undoing(stop: runtime.Work) -> AsyncGenerator[None, None]:
    """Calls `stop` at Ctrl-C, a cancellation, or a failure of the caller's own callback.

    It does not after an error from the server: that would wake a sandbox that was just paused, or wait a second time
    for a server that is away.
    """
    try:
        yield
    except PaddockError:
        raise
    except BaseException:

        async def quietly() -> None:
            with suppress(PaddockError):
                await stop()

        await runtime.finish(quietly)
        raise
