"""Chooses the proxy and the trusted certificates for connections to a server."""

import ipaddress
import os
import socket
import ssl
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import httpx

from .errors import ConfigurationError

# A call may wait for hours with no timeout, so only TCP keep-alives can detect that the peer has vanished.
KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), value)
    for name, value in (("TCP_KEEPIDLE", 15), ("TCP_KEEPINTVL", 15), ("TCP_KEEPCNT", 4))
    if hasattr(socket, name)
]
# The number of connections is unlimited, because open streams would otherwise block other calls.
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=30)


@dataclass(frozen=True)
class Route:
    secure: bool
    proxy: str | None
    ca_file: str | None

    @staticmethod
    def to(url: str) -> "Route":
        parsed = httpx.URL(url)
        proxy = None
        if not _is_local(parsed.host) and not urllib.request.proxy_bypass(parsed.netloc.decode()):
            proxies = urllib.request.getproxies()
            proxy = proxies.get(parsed.scheme) or proxies.get("all")
        if proxy and "://" not in proxy:
            proxy = "http://" + proxy
        return Route(parsed.scheme == "https", proxy, os.environ.get("PADDOCK_CA_FILE") or None)

    def ssl_context(self) -> ssl.SSLContext:
        if not self.secure:  # loading the root certificates takes longer than creating a sandbox
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context = httpx.create_ssl_context()
        context.load_default_certs()
        if self.ca_file:
            try:
                context.load_verify_locations(cadata=Path(self.ca_file).read_text("ascii", errors="ignore"))
            except (OSError, ValueError) as error:
                raise ConfigurationError(
                    f"cannot use PADDOCK_CA_FILE: {error}; set it to the path of a PEM certificate"
                ) from error
        return context


def _is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified
