"""Finds the server in the same way as the CLI, but never starts a server."""

import json
import os
import re
import struct
import sys
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from .errors import ConfigurationError, NoServerError

# The server holds a lock on this byte of server.json for as long as the file's contents are valid.
_READY_BYTE = 1
# Linux's struct flock.
_FLOCK = struct.Struct("hhqqi4x")


@dataclass(frozen=True)
class Endpoint:
    url: str
    api_key: str = field(repr=False)
    home: Path | None = None
    """The Paddock home in which the server was found, if any. Such a server may restart on another port."""


def find(url: str | None, api_key: str | None, home: str | os.PathLike[str] | None) -> Endpoint:
    if url is not None or api_key is not None:
        return _validated(url or "", api_key or "", "url", "api_key")
    if home is not None:
        return in_home(Path(home).expanduser().absolute())
    url = os.environ.get("PADDOCK_URL", "")
    api_key = os.environ.get("PADDOCK_API_KEY", "")
    if url or api_key:
        return _validated(url, api_key, "PADDOCK_URL", "PADDOCK_API_KEY")
    return in_home(_default_home())


def in_home(home: Path) -> Endpoint:
    try:
        with (home / "server.json").open("rb") as file:
            # Trust the file only while the server holds its lock. Otherwise the key could go to whichever process has
            # the port now.
            if _is_locked(file.fileno()):
                announced = json.load(file)
                return Endpoint(announced["url"], announced["api_key"], home)
    except (FileNotFoundError, ValueError):
        pass
    except OSError as error:
        raise ConfigurationError(f"{error}; set PADDOCK_HOME to a directory that you own") from error
    raise NoServerError(
        f"no Paddock server is running in {home}; start one with `paddock env`, or set PADDOCK_URL and PADDOCK_API_KEY"
    )


def _validated(url: str, api_key: str, url_name: str, key_name: str) -> Endpoint:
    url = url.strip().rstrip("/")
    api_key = api_key.strip()
    if not url or not api_key:
        missing = key_name if url else url_name
        raise ConfigurationError(
            f"{missing} is not set; set both {url_name} and {key_name}, or neither to use this machine's server"
        )
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or "?" in url or "#" in url:
        raise ConfigurationError(f"{url_name} is {url!r}; write it like https://paddock.example.com")
    if not re.fullmatch(r"[!-~]+", api_key):
        raise ConfigurationError(f"{key_name} contains characters that are not valid in an API key; copy the key again")
    return Endpoint(url, api_key)


def _default_home() -> Path:
    if home := os.environ.get("PADDOCK_HOME"):
        return Path(home).absolute()
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else Path.home() / ".local" / "state") / "paddock"


def _is_locked(descriptor: int) -> bool:
    if sys.platform != "linux":  # a server runs only on Linux
        return False
    import fcntl

    found = fcntl.fcntl(descriptor, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, _READY_BYTE, 1, 0))
    return bool(_FLOCK.unpack(found)[0] != fcntl.F_UNLCK)
