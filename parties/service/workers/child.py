"""The program of a worker process. It lives no longer than its link to the supervisor."""

import asyncio
import math
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from itertools import count
from multiprocessing import reduction
from multiprocessing.connection import Connection

import msgspec

from .... import cores
from ....errors import LinkError
from ....transport.tcp import TcpLink
from ...server import Server
from ..accounting import memory
from ..accounting.reports import MAX_REPORT_BYTES, Heartbeat, Report, Verdict
from .settings import Settings
from .worker import Worker

HEARTBEAT_SECONDS = 1.0

_verdicts = msgspec.msgpack.Decoder(tuple[int, Verdict])


class Child:
    """A worker whose ledger is in the supervisor. Reports are numbered, as verdicts come in any order."""

    def __init__(self, settings: Settings, generation: int, server: Server, link: TcpLink) -> None:
        self._worker = Worker(settings, server, self._report)
        self._generation, self._link = generation, link
        self._numbers = count()
        self._pending: dict[int, asyncio.Future[Verdict]] = {}
        self._stopping = asyncio.Event()
        self._changed = asyncio.Event()
        """Set when the next heartbeat has news, and should not wait its second."""

    async def run(self, pipe: Connection) -> None:
        """Work until told to stop. It leaves by `os._exit`, as a plain exit would wait for long steps."""
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stop)
        threading.Thread(target=self._read_pipe, args=(pipe, loop), daemon=True).start()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._receive_verdicts())
            tasks.create_task(self._send_heartbeats())
            await self._stopping.wait()
            with suppress(LinkError):
                await self._worker.drain()
            os._exit(0)

    async def _report(self, report: Report) -> Verdict:
        number = next(self._numbers)
        self._pending[number] = asyncio.get_running_loop().create_future()
        try:
            await self._link.send(msgspec.msgpack.encode((number, report)))
            return await self._pending[number]
        finally:
            del self._pending[number]

    async def _receive_verdicts(self) -> None:
        with suppress(LinkError):
            while True:
                number, verdict = _verdicts.decode(await self._link.receive(MAX_REPORT_BYTES))
                if verdict.cores:
                    cores.use(verdict.cores)
                if number in self._pending and not self._pending[number].done():
                    self._pending[number].set_result(verdict)
        os._exit(1)

    async def _send_heartbeats(self) -> None:
        with suppress(LinkError):
            while True:
                self._changed.clear()
                available = not self._stopping.is_set()
                await self._report(Heartbeat(available, self._generation, memory.resident()))
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), HEARTBEAT_SECONDS)

    def _read_pipe(self, pipe: Connection, loop: asyncio.AbstractEventLoop) -> None:
        """Read the pipe until it closes. It brings either a new model, or None and then a socket."""
        # With no descriptor left, `recv_handle` raises OSError or RuntimeError, and a new worker takes over.
        with suppress(EOFError, OSError, RuntimeError):
            while True:
                if new_model := pipe.recv():
                    loop.call_soon_threadsafe(self._swap, *new_model)
                else:
                    sock = socket.socket(fileno=reduction.recv_handle(pipe))
                    loop.call_soon_threadsafe(self._worker.take, sock)
        loop.call_soon_threadsafe(self._stop)

    def _swap(self, generation: int, server: Server) -> None:
        self._generation = generation
        self._worker.swap(server)
        self._changed.set()

    def _stop(self) -> None:
        self._stopping.set()
        self._changed.set()


async def main(pipe: Connection, reports: socket.socket) -> None:
    """Read the settings and the first model from the pipe, and work."""
    settings = pipe.recv()
    generation, server = pipe.recv()
    link = await TcpLink.over(reports, math.inf, math.inf)
    await Child(settings, generation, server, link).run(pipe)


if __name__ == "__main__":
    # While a long step runs in pure Python, the event loop waits this long for each turn at the GIL.
    sys.setswitchinterval(0.0005)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the supervisor reloads the model
    pipe_descriptor, socket_descriptor = map(int, sys.argv[1:])
    with suppress(EOFError):
        asyncio.run(main(Connection(pipe_descriptor), socket.socket(fileno=socket_descriptor)))
