"""The server's listening socket."""

import asyncio
import ipaddress
import logging
import socket

import psutil

from ...errors import UsageError
from ...transport.endpoints import MAX_PORT, explain, format_endpoint
from .workers.pool import InProcess, Pool

LOOPBACK = "127.0.0.1"
BACKLOG = 1024

log = logging.getLogger("deadpan.service")


def listen(host: str, port: int) -> socket.socket:
    """Return a socket that listens there. Port 0 picks a free one."""
    if not 0 <= port <= MAX_PORT:
        raise UsageError(f"{port} is not a port: use 0 to 65535")
    try:
        # IPv4 first, so that `localhost` means the same on every machine.
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, place = min(found, key=lambda entry: entry[0])
        listener = socket.create_server(place, family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot listen on {format_endpoint(host, port)}: {explain(error)}") from None
    listener.setblocking(False)
    return listener


async def accept_forever(listener: socket.socket, pool: Pool | InProcess) -> None:
    """Hand each new connection to the pool, until this task is cancelled."""
    while True:
        try:
            sock, _ = await asyncio.get_running_loop().sock_accept(listener)
        except ConnectionError:
            continue
        except OSError as error:
            log.warning("cannot accept a connection: %s", error.strerror)
            await asyncio.sleep(1)
        else:
            await pool.take(sock)
            # With a backlog, neither await above lets anything else run.
            await asyncio.sleep(0)


def own_address() -> str:
    """Return the first IPv4 address that another machine might reach."""
    up = [name for name, state in psutil.net_if_stats().items() if state.isup]
    for name, entries in psutil.net_if_addrs().items():
        for entry in entries:
            if name in up and entry.family == socket.AF_INET:
                address = ipaddress.ip_address(entry.address)
                if not (address.is_loopback or address.is_link_local):
                    return entry.address
    return LOOPBACK
