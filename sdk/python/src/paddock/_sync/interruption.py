# Generated from _async/interruption.py by generate_sync.py. DO NOT EDIT.
"""Stops work on the server when the caller stops waiting for it."""

from collections.abc import Generator
from contextlib import contextmanager, suppress

from ..errors import PaddockError
from . import runtime


@contextmanager
def stop_if_interrupted(stop: runtime.Work) -> Generator[None, None]:
    """Calls `stop` if the block is left by Ctrl-C, a cancellation, or an exception from the caller's own callback.

    It does not call `stop` after a PaddockError. Doing so would resume a sandbox that was just paused, or wait a second
    time for a server that is unreachable.
    """
    try:
        yield
    except PaddockError:
        raise
    except BaseException:

        def quietly() -> None:
            with suppress(PaddockError):
                stop()

        runtime.run_cleanup(quietly)
        raise
