"""The supervisor's end of a worker process. Models and sockets go down a pipe, and reports come on a link."""

import asyncio
import math
import os
import socket
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import Pipe, reduction

import cloudpickle
import msgspec

from ...cores import ONE_BLAS_THREAD
from ...errors import LinkError
from ...transport.tcp import TcpLink
from .reports import MAX_REPORT_BYTES, Report, Verdict
from .worker import Settings

# With an arena for each thread, glibc cannot reuse on one what another has freed.
ENVIRONMENT = {**ONE_BLAS_THREAD, "MALLOC_ARENA_MAX": "1"}
EXIT_SECONDS = 0.2
SUSPECT_SECONDS = 5.0
"""A worker that has been silent for this long gets no new connection while another can take it."""

_reports = msgspec.msgpack.Decoder(tuple[int, Report])


class WorkerProcess:
    """A new interpreter, which does not run the user's script again. Ctrl-C does not reach its session."""

    def __init__(self, settings: Settings, pickled_model: bytes) -> None:
        self.available, self.load, self.generation = False, 0, 0
        self._heard, pickled_settings = time.monotonic(), cloudpickle.dumps(settings)
        (self._pipe, pipe), (self._line, line) = Pipe(), socket.socketpair()
        with pipe, line:
            descriptors = pipe.fileno(), line.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.child", *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                env={**os.environ, **ENVIRONMENT, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                pass_fds=descriptors,
                start_new_session=True,
            )
        self.pid = self._process.pid
        # Writing to a worker that has stopped must not stop the supervisor.
        self._sender = ThreadPoolExecutor(1, "deadpan-hand-over")
        self._sender.submit(self._pipe.send_bytes, pickled_settings)
        self.swap(pickled_model)

    @property
    def responsive(self) -> bool:
        """Whether it takes connections, and has been heard from lately."""
        return self.available and time.monotonic() - self._heard < SUSPECT_SECONDS

    def take(self, sock: socket.socket) -> None:
        """Hand it an accepted socket."""

        def send() -> None:
            with sock:
                self._pipe.send(None)
                reduction.send_handle(self._pipe, sock.fileno(), self.pid)

        self.load += 1
        self._sender.submit(send)

    def swap(self, pickled_model: bytes) -> None:
        """Send it a generation's number and server, which every later socket gets."""
        self._sender.submit(self._pipe.send_bytes, pickled_model)

    def drain(self) -> None:
        """Tell it to finish its queries and exit."""
        self._sender.submit(self._pipe.close)

    async def attend(self, record: Callable[[Report], Awaitable[Verdict]]) -> int:
        """Answer its reports until it exits or falls silent, and return its exit status."""
        link, answering = None, set[asyncio.Task[None]]()

        async def answer(link: TcpLink, number: int, report: Report) -> None:
            verdict = await record(report)
            with suppress(LinkError):
                await link.send(msgspec.msgpack.encode((number, verdict)))

        try:
            link = await TcpLink.over(self._line, patience=math.inf)
            with suppress(LinkError):
                while True:
                    number, report = _reports.decode(await link.receive(MAX_REPORT_BYTES))
                    self._heard = time.monotonic()
                    answering.add(task := asyncio.create_task(answer(link, number, report)))
                    task.add_done_callback(answering.discard)
            self.available = False
            with suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(self._process.wait, EXIT_SECONDS)
        finally:
            for task in answering:
                task.cancel()
            self._process.kill()
            self._process.wait()
            self._sender.shutdown()
            self._pipe.close()
            if link:
                link.abort()
            else:
                self._line.close()
        return self._process.returncode
