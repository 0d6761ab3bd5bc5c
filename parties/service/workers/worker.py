"""A worker holds many connections, gives them each new model, and ends them when the server stops."""

import asyncio
import socket
from collections import Counter
from itertools import count

from ...server import Server
from ..accounting.reports import Reporter
from .connection import ServedConnection
from .scheduler import Scheduler
from .settings import Settings

MAX_HANDSHAKES = 256
"""How many connections a worker holds that have not yet been admitted."""


class Worker:
    """Holds the connections of one process."""

    def __init__(self, settings: Settings, server: Server, report: Reporter) -> None:
        self.settings, self.server, self.report = settings, server, report
        self.context = settings.identity.context(settings.client_ca)
        self.scheduler = Scheduler(settings.limits.connections)
        self._connections: dict[ServedConnection, asyncio.Task[None]] = {}
        self._numbers = count()

    def take(self, sock: socket.socket) -> None:
        """Begin to serve an accepted socket."""
        self._make_room_for_a_handshake()
        connection = ServedConnection(self, next(self._numbers))
        task = self._connections[connection] = asyncio.create_task(connection.run(sock))
        task.add_done_callback(lambda _: self._connections.pop(connection))

    def swap(self, server: Server) -> None:
        """Serve another model. Each open connection ends between two queries, and its client dials again."""
        self.server = server
        for connection in self._connections:
            connection.retire_if_outdated()

    async def drain(self) -> None:
        """End every connection, but first give the queries under way time to finish."""
        for connection in self._connections:
            connection.dismiss("the server is stopping")
        try:
            if self._connections:
                await asyncio.wait(self._connections.values(), timeout=self.settings.limits.drain_seconds)
        finally:
            for connection, task in self._connections.items():
                connection.link.close_timeout = 0
                task.cancel()
            await asyncio.gather(*self._connections.values(), return_exceptions=True)
            self.scheduler.threads.shutdown(wait=False)

    def _make_room_for_a_handshake(self) -> None:
        """At the limit, drop the oldest handshake from the address that has the most.

        Refusing the new one instead would let a crowd of silent connections lock everyone out.
        """
        handshakes = [other for other in self._connections if not other.admitted and not other.dismissal]
        if len(handshakes) >= MAX_HANDSHAKES:
            by_origin = Counter(other.record.origin for other in handshakes)
            oldest = max(handshakes, key=lambda other: by_origin[other.record.origin])  # the first of equals
            oldest.dismiss("too many handshakes")
