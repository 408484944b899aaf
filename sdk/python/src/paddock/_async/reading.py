"""Reads the files of a sandbox, a volume or a snapshot."""

import tempfile
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

from .._body import Body
from .._git import check_outside_git
from .._request import Request, path_text
from .._stage import resolved, scratch_directory
from .._unpack import open_download, save_directory
from ..errors import (
    InvalidRequestError,
    PathNotFoundError,
    TransferError,
)
from ..models import Entry
from ..options import LocalPath, RemotePath
from . import runtime
from .transport import AsyncTransport

# The server reports a path that continues below a regular file as an invalid request.
_NOT_FOUND_ERRORS = (PathNotFoundError, InvalidRequestError)


class AsyncReadableFiles:
    """Reads files. In a sandbox or a snapshot, relative paths and ~ are resolved from the user's home directory."""

    def __init__(self, transport: AsyncTransport, owner_path: str, user: str | None = None) -> None:
        self._transport = transport
        self._owner_path = owner_path
        self._user = user

    async def read(self, path: RemotePath, *, offset: int = 0, length: int | None = None) -> bytes:
        """Returns the bytes of a file, or of part of a file."""
        return b"".join([chunk async for chunk in self.stream(path, offset=offset, length=length)])

    async def read_text(self, path: RemotePath, *, encoding: str = "utf-8", errors: str = "strict") -> str:
        """Returns a file as text. `encoding` and `errors` are as for `bytes.decode`."""
        return (await self.read(path)).decode(encoding, errors)

    async def stream(
        self, path: RemotePath, *, offset: int = 0, length: int | None = None
    ) -> AsyncGenerator[bytes, None]:
        """Yields a file in chunks. If the read cannot finish it raises, so the data is never silently truncated."""
        if length == 0:  # the server would treat 0 as the whole file
            return
        request = self._request("GET", "", path, offset=offset, length=length)
        async with aclosing(self._transport.chunks(request)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def stat(self, path: RemotePath) -> Entry:
        """Describes a path. If the last component is a symbolic link, it describes the link itself."""
        return await self._transport.fetch(Entry, self._request("GET", "/stat", path))

    async def exists(self, path: RemotePath) -> bool:
        """Reports whether a path exists. A dangling symbolic link counts."""
        try:
            await self.stat(path)
        except _NOT_FOUND_ERRORS:
            return False
        return True

    async def is_dir(self, path: RemotePath) -> bool:
        """Reports whether a path is a directory, or a symbolic link to a directory."""
        try:
            return await self._resolves_to_directory(path, await self.stat(path))
        except _NOT_FOUND_ERRORS:
            return False

    async def download(self, remote: RemotePath, local: LocalPath, *, force: bool = False) -> Path:
        """Copies a file to the path `local`, or merges a directory into the directory `local`.

        Nothing is written outside `local`, whatever the sandbox sends. A download that is refused or cut off changes
        nothing. Existing files keep their modes. Without `force`, nothing is written into an existing .git.
        """
        target = Path(local)
        entry = await self.stat(remote)
        if not await self._resolves_to_directory(remote, entry):
            with open_download(target, 0o644 if entry.type == "symlink" else entry.mode, force=force) as file:
                await self._transport.save(self._request("GET", "", remote), file)
            return target
        # An earlier download may have left a link here, pointing wherever its sandbox chose.
        if target.is_symlink():
            raise TransferError(f"{target} is a link; remove the link, or give the path of the directory itself")
        directory = resolved(target)
        if not force:
            check_outside_git(directory)
            # The merge would also refuse to put one clone over another, but only after the whole transfer.
            if (directory / ".git").exists() and await self.exists(path_text(remote) + "/.git"):
                check_outside_git(directory / ".git")
        with tempfile.TemporaryFile(dir=scratch_directory(directory)) as archive:
            await self._transport.save(self._request("GET", "/archive", remote), archive)
            archive.seek(0)
            await runtime.run_blocking(lambda: save_directory(archive, directory, force=force))
        return target

    async def _resolves_to_directory(self, path: RemotePath, entry: Entry) -> bool:
        if entry.type != "symlink":
            return entry.type == "directory"
        try:
            await self.stat(path_text(path) + "/.")
        except _NOT_FOUND_ERRORS:
            return False
        return True

    def _request(self, method: str, route: str, path: RemotePath, body: Body | None = None, **query: object) -> Request:
        return Request(
            method, f"{self._owner_path}/files{route}", query={"path": path, "user": self._user, **query}, body=body
        )

    async def list(self, path: RemotePath = ".", *, depth: int = 1) -> list[Entry]:
        """Lists the contents of a directory, down to `depth` levels."""
        request = self._request("GET", "/list", path, depth=depth, limit=1000)
        return await self._transport.items(Entry, request.path, request.query)
