"""Where a connection comes from, as the name that its limits are kept under."""

import asyncio
import ipaddress
import socket
import struct
from collections.abc import Sequence

from ....errors import LinkError, PeerError

IpNetwork = ipaddress.IPv4Network | ipaddress.IPv6Network
IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address

# HAProxy's PROXY protocol, version 2: a signature, a command, a family, a length, then the source.
SIGNATURE = b"\r\n\r\n\x00\r\nQUIT\n"
LOCAL, PROXY = 0x20, 0x21
SOURCE_BYTES = {0x11: 4, 0x21: 16}
"""The size of the source address in each family: TCP over IPv4, and TCP over IPv6."""


async def origin(sock: socket.socket, proxies: Sequence[IpNetwork]) -> str:
    """Return the client's address. A trusted proxy says whom it speaks for, before TLS begins."""
    try:
        source = _unmapped(ipaddress.ip_address(sock.getpeername()[0]))
        if any(source in network for network in proxies):
            source = await _read_proxy_header(sock) or source
    except OSError:
        raise LinkError("the client hung up") from None
    if source.version == 4:
        return str(source)
    # One IPv6 subscriber has a whole /64 to choose from.
    return str(ipaddress.IPv6Network((int(source), 64), strict=False))


async def _read_proxy_header(sock: socket.socket) -> IpAddress | None:
    """Read the proxy's header, and return the client's address if it has one."""
    header = await _read(sock, 16)
    signature, command, family, length = struct.unpack("!12sBBH", header)
    if signature != SIGNATURE or command not in (LOCAL, PROXY):
        raise PeerError("the proxy sent no PROXY header; set send-proxy-v2 in HAProxy")
    body = await _read(sock, length)
    size = SOURCE_BYTES.get(family)
    if command == LOCAL or not size or len(body) < size:
        return None
    return _unmapped(ipaddress.ip_address(body[:size]))


async def _read(sock: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (piece := await asyncio.get_running_loop().sock_recv(sock, size - len(data))):
            raise ConnectionResetError
        data += piece
    return data


def _unmapped(address: IpAddress) -> IpAddress:
    """Return the IPv4 address that an IPv6 one such as ::ffff:192.0.2.1 stands for, or else the same."""
    return getattr(address, "ipv4_mapped", None) or address
