# Generated from _async/undoing.py by generate_sync.py. DO NOT EDIT.
"""Stops work whose caller has gone."""

from collections.abc import Generator
from contextlib import contextmanager, suppress

from ..errors import PaddockError
from . import runtime


@contextmanager
def undoing(stop: runtime.Work) -> Generator[None, None]:
    """Calls `stop` at Ctrl-C, a cancellation, or a failure of the caller's own callback.

    It does not after an error from the server: that would wake a sandbox that was just paused, or wait a second time
    for a server that is away.
    """
    try:
        yield
    except PaddockError:
        raise
    except BaseException:

        def quietly() -> None:
            with suppress(PaddockError):
                stop()

        runtime.finish(quietly)
        raise
