"""A server for one local connection, in a second process at the far end of a socket pair."""

import asyncio
import math
import os
import pickle
import signal
import socket
from contextlib import suppress

from loky.backend.process import LokyProcess

from ..cores import ONE_BLAS_THREAD
from ..errors import DeadpanError
from ..transport.link import Link
from ..transport.tcp import TcpLink
from .server import Server

MAX_SERVER_BYTES = (1 << 32) - 1


class ServerProcess:
    """A process that runs one server for one client.

    loky starts it, because loky passes sockets on every system and does not run the user's script again.
    """

    def __init__(self, server: Server) -> None:
        self._server = server
        self._socket, far = socket.socketpair()
        with far:
            self._process = LokyProcess(target=_main, args=(far,), daemon=True, env=ONE_BLAS_THREAD)
            self._process.start()

    async def link(self) -> Link:
        """Send the process its server, and return the client's end of the link."""
        link = await _private_link(self._socket)
        try:
            await link.send(pickle.dumps(self._server))
        except BaseException:
            link.abort()
            raise
        return link

    def stop(self) -> None:
        """End the process at once, as it may be in the middle of a long step."""
        self._process.terminate()
        self._process.join()


async def _private_link(end: socket.socket) -> TcpLink:
    # It needs no TLS and no timeout: nobody else can reach a socket pair, and it closes if the peer dies.
    link = await TcpLink.over(end, math.inf, math.inf)
    link.exposed = False
    return link


def _main(end: socket.socket) -> None:
    async def serve() -> None:
        link = await _private_link(end)
        with suppress(DeadpanError):  # the client is told, and reports it
            await pickle.loads(await link.receive(MAX_SERVER_BYTES)).serve(link)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the client
    asyncio.run(serve())
