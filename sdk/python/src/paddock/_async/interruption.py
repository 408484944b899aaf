"""Stops work on the server when the caller stops waiting for it."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress

from ..errors import PaddockError
from . import runtime


@asynccontextmanager
async def stop_if_interrupted(stop: runtime.Work) -> AsyncGenerator[None, None]:
    """Calls `stop` if the block is left by Ctrl-C, a cancellation, or an exception from the caller's own callback.

    It does not call `stop` after a PaddockError. Doing so would resume a sandbox that was just paused, or wait a second
    time for a server that is unreachable.
    """
    try:
        yield
    except PaddockError:
        raise
    except BaseException:

        async def quietly() -> None:
            with suppress(PaddockError):
                await stop()

        await runtime.run_cleanup(quietly)
        raise
