# Generated from _async/files.py by generate_sync.py. DO NOT EDIT.
"""Changes the files of a sandbox or a volume."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from .._body import Body, as_bytes
from .._pack import check_folder, joined, pack_contents, pack_folder
from .._request import Request, octal
from ..errors import ForbiddenError
from ..models import (
    Entry,
    WatchInfo,
)
from ..options import LocalPath, RemotePath
from . import runtime
from .reading import ReadableFiles
from .watch import Watch


class WritableFiles(ReadableFiles):
    """Files that can be changed too."""

    def write(self, path: RemotePath, data: runtime.Data, *, mode: int | None = None) -> Entry:
        """Replaces a file at once, and makes its parents. Text is written as UTF-8.

        The mode defaults to that of the old file, or 0o644. Data that can be read only once is not sent again if
        the connection breaks.
        """
        return self._transport.fetch(Entry, self._request("PUT", "", path, Body.of(data), mode=octal(mode)))

    def write_many(self, files: Mapping[str, str | bytes], *, folder: RemotePath = ".") -> Entry:
        """Writes files in one call, by their paths within a folder, each new file with the mode 0o644."""
        contents = {name: as_bytes(data) for name, data in files.items()}
        body = Body(lambda: joined(pack_contents(contents)))
        return self._transport.fetch(Entry, self._request("PUT", "/archive", folder, body))

    def upload(self, local: LocalPath, remote: RemotePath | None = None) -> Entry:
        """Copies a local file to the path `remote`, or merges a local folder into the folder `remote`.

        The default is the same name, in the home. New files get the local modes, and existing files keep their own.
        Links within a folder are copied as links.
        """
        source = Path(local)
        if remote is None:
            remote = "./" + Path(os.path.normpath(source.absolute())).name
        if not source.is_dir():
            with source.open("rb") as file:
                mode: int | None = source.stat().st_mode & 0o777
                with suppress(ForbiddenError):  # a key may write without being allowed to read
                    if self.exists(remote):
                        mode = None
                return self.write(remote, file, mode=mode)
        runtime.blocking(lambda: check_folder(source))
        body = Body(lambda: joined(pack_folder(source)))
        return self._transport.fetch(Entry, self._request("PUT", "/archive", remote, body))

    def mkdir(self, path: RemotePath, *, mode: int | None = None) -> Entry:
        """Makes a folder and its parents, unless it exists."""
        return self._transport.fetch(Entry, self._request("POST", "/mkdir", path, mode=octal(mode)))

    def chmod(self, path: RemotePath, mode: int) -> Entry:
        return self._transport.fetch(Entry, self._request("POST", "/chmod", path, mode=octal(mode)))

    def move(self, path: RemotePath, to: RemotePath, *, overwrite: bool = False) -> Entry:
        return self._transport.fetch(Entry, self._request("POST", "/move", path, to=to, overwrite=overwrite))

    def remove(self, path: RemotePath, *, recursive: bool = False) -> None:
        """Deletes a file, a link or an empty folder, or with `recursive` a folder and all below it."""
        self._transport.send(self._request("DELETE", "", path, recursive=recursive))


class Files(WritableFiles):
    """A sandbox's files, with the rights of its default user."""

    def as_user(self, user: str) -> "Files":
        """Returns the same files, with the rights and the home of another user."""
        return Files(self._transport, self._owner_path, user)

    def watch(self, path: RemotePath = ".", *, recursive: bool = False) -> Watch:
        """Starts recording changes. None that is made after it returns is missed."""
        query = {"path": path, "user": self._user, "recursive": recursive}
        info = self._transport.fetch(WatchInfo, Request("POST", self._owner_path + "/watches", query=query))
        return Watch(self._transport, self._owner_path, info)
