"""Reads the files of a sandbox, a volume or a snapshot."""

import tempfile
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

from .._body import Body
from .._git import check_outside_git
from .._request import Request, path_text
from .._stage import resolved, scratch_folder
from .._unpack import destination, save_folder
from ..errors import (
    InvalidRequestError,
    PathNotFoundError,
    TransferError,
)
from ..models import Entry
from ..options import LocalPath, RemotePath
from . import runtime
from .transport import AsyncTransport

# A path that lies below a file is an invalid request.
_ABSENT = (PathNotFoundError, InvalidRequestError)


class AsyncReadableFiles:
    """Files that can be read. In a sandbox or a snapshot, relative paths and ~ start from the user's home."""

    def __init__(self, transport: AsyncTransport, owner_path: str, user: str | None = None) -> None:
        self._transport, self._owner_path, self._user = transport, owner_path, user

    async def read(self, path: RemotePath, *, offset: int = 0, length: int | None = None) -> bytes:
        """Returns a file, or a part of it."""
        return b"".join([chunk async for chunk in self.stream(path, offset=offset, length=length)])

    async def read_text(self, path: RemotePath, *, encoding: str = "utf-8", errors: str = "strict") -> str:
        return (await self.read(path)).decode(encoding, errors)

    async def stream(
        self, path: RemotePath, *, offset: int = 0, length: int | None = None
    ) -> AsyncGenerator[bytes, None]:
        """Yields a file in chunks. A read that cannot finish raises; it never ends early."""
        if length == 0:  # which to the server is all of it
            return
        async with aclosing(
            self._transport.chunks(self._request("GET", "", path, offset=offset, length=length))
        ) as chunks:
            async for chunk in chunks:
                yield chunk

    async def stat(self, path: RemotePath) -> Entry:
        """Describes a path. It does not follow a final link."""
        return await self._transport.fetch(Entry, self._request("GET", "/stat", path))

    async def exists(self, path: RemotePath) -> bool:
        try:
            await self.stat(path)
        except _ABSENT:
            return False
        return True

    async def is_dir(self, path: RemotePath) -> bool:
        """Reports whether a path is a folder or a link to one."""
        try:
            return await self._leads_to_folder(path, await self.stat(path))
        except _ABSENT:
            return False

    async def download(self, remote: RemotePath, local: LocalPath, *, force: bool = False) -> Path:
        """Copies a file to the path `local`, or merges a folder into the folder `local`.

        Whatever the sandbox sends, nothing else is written. A download that is refused or cut off changes nothing.
        Existing files keep their modes, and without `force` nothing is written into an existing .git.
        """
        target, entry = Path(local), await self.stat(remote)
        if not await self._leads_to_folder(remote, entry):
            with destination(target, 0o644 if entry.type == "symlink" else entry.mode, force=force) as file:
                await self._transport.save(self._request("GET", "", remote), file)
            return target
        # An earlier download may have left a link there, aimed wherever its sandbox chose.
        if target.is_symlink():
            raise TransferError(f"{target} is a link; remove it, or name the folder itself")
        folder = resolved(target)
        if not force:
            check_outside_git(folder)
            # The merge would refuse one clone over another too, but only after the whole transfer.
            if (folder / ".git").exists() and await self.exists(path_text(remote) + "/.git"):
                check_outside_git(folder / ".git")
        with tempfile.TemporaryFile(dir=scratch_folder(folder)) as archive:
            await self._transport.save(self._request("GET", "/archive", remote), archive)
            archive.seek(0)
            await runtime.blocking(lambda: save_folder(archive, folder, force=force))
        return target

    async def _leads_to_folder(self, path: RemotePath, entry: Entry) -> bool:
        if entry.type != "symlink":
            return entry.type == "directory"
        try:
            await self.stat(path_text(path) + "/.")
        except _ABSENT:
            return False
        return True

    def _request(self, method: str, route: str, path: RemotePath, body: Body | None = None, **query: object) -> Request:
        return Request(
            method, f"{self._owner_path}/files{route}", query={"path": path, "user": self._user, **query}, body=body
        )

    async def list(self, path: RemotePath = ".", *, depth: int = 1) -> list[Entry]:
        """Returns what a folder holds, down to `depth` levels."""
        request = self._request("GET", "/list", path, depth=depth, limit=1000)
        return await self._transport.items(Entry, request.path, request.query)
