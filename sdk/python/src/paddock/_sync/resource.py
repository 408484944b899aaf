# Generated from _async/resource.py by generate_sync.py. DO NOT EDIT.
"""The base class for a group of calls under one URL path."""

from .transport import Transport


class Resource:
    def __init__(self, transport: Transport, path: str) -> None:
        self._transport = transport
        self._path = path
