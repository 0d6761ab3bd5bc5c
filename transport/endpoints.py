"""Hosts and ports as text, and the words for a failure to reach one or to listen at one."""

import os
import re
import socket

from ..errors import UsageError

ENDPOINT = re.compile(
    r"(?:\[(?P<ipv6>[0-9a-f]*:[\w:.%-]+)\]|(?P<host>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?", re.IGNORECASE
)
MAX_PORT = 65535


def parse_endpoint(text: str, default_port: int) -> tuple[str, int]:
    """Read HOST or HOST:PORT, with an IPv6 host in brackets."""
    match = ENDPOINT.fullmatch(text)
    if not match or int(match["port"] or 0) > MAX_PORT:
        raise UsageError("expected HOST or HOST:PORT, with a port below 65536 and an IPv6 host in brackets")
    return match["ipv6"] or match["host"], int(match["port"] or default_port)


def format_endpoint(host: str, port: int) -> str:
    """Write a host and a port as `parse_endpoint` reads them."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def explain(error: Exception) -> str:
    """Return the system's words for a socket's error, which asyncio replaces with its own."""
    number = getattr(error, "errno", None) or 0
    # `os.strerror` knows neither Windows's numbers nor the resolver's, which on macOS are positive too.
    is_foreign = isinstance(error, socket.gaierror) or getattr(error, "winerror", None)
    if number > 0 and not is_foreign:
        return os.strerror(number)
    return getattr(error, "strerror", None) or str(error)
