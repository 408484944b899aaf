# Generated from _async/resource.py by generate_sync.py. DO NOT EDIT.
"""The base of each group of calls."""

from .transport import Transport


class Resource:
    def __init__(self, transport: Transport, path: str) -> None:
        self._transport, self._path = transport, path
