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

from ....cores import ONE_BLAS_THREAD
from ....errors import LinkError
from ....transport.tcp import TcpLink
from ..accounting.reports import MAX_REPORT_BYTES, Report, Verdict
from .settings import Settings

# With an arena for each thread, glibc cannot reuse on one what another has freed.
ENVIRONMENT = {**ONE_BLAS_THREAD, "MALLOC_ARENA_MAX": "1"}
EXIT_SECONDS = 0.2
SUSPECT_SECONDS = 5.0
"""A worker that has been silent for this long gets no new connection while another can take it."""

_reports = msgspec.msgpack.Decoder(tuple[int, Report])


class WorkerProcess:
    """One worker, in a new interpreter that neither runs the user's script again nor gets its Ctrl-C."""

    def __init__(self, settings: Settings, pickled_model: bytes) -> None:
        self.available = False
        """Whether it takes new connections, as its last heartbeat said."""
        self.generation = 0
        """Which model it serves, as its last heartbeat said."""
        self.load = 0
        """How many connections it holds."""
        self._last_heard = time.monotonic()
        pickled_settings = cloudpickle.dumps(settings)
        self._pipe, childs_pipe = Pipe()
        self._socket, childs_socket = socket.socketpair()
        with childs_pipe, childs_socket:
            descriptors = childs_pipe.fileno(), childs_socket.fileno()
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
        return self.available and time.monotonic() - self._last_heard < SUSPECT_SECONDS

    def take(self, sock: socket.socket) -> None:
        """Hand it an accepted socket."""

        def send() -> None:
            with sock:
                self._pipe.send(None)
                reduction.send_handle(self._pipe, sock.fileno(), self.pid)

        self.load += 1
        self._sender.submit(send)

    def swap(self, pickled_model: bytes) -> None:
        """Send it a pickled pair of a generation's number and a server, for every later socket."""
        self._sender.submit(self._pipe.send_bytes, pickled_model)

    def drain(self) -> None:
        """Tell it to finish its queries and exit."""
        self._sender.submit(self._pipe.close)

    async def answer_reports(self, record: Callable[[Report], Awaitable[Verdict]]) -> int:
        """Answer its reports until it exits or falls silent, and return its exit status."""
        link = None
        answering: set[asyncio.Task[None]] = set()

        async def answer(link: TcpLink, number: int, report: Report) -> None:
            verdict = await record(report)
            with suppress(LinkError):
                await link.send(msgspec.msgpack.encode((number, verdict)))

        try:
            link = await TcpLink.over(self._socket, max_wait=math.inf)
            with suppress(LinkError):
                while True:
                    number, report = _reports.decode(await link.receive(MAX_REPORT_BYTES))
                    self._last_heard = time.monotonic()
                    task = asyncio.create_task(answer(link, number, report))
                    answering.add(task)
                    task.add_done_callback(answering.discard)
            self.available = False
            with suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(self._process.wait, EXIT_SECONDS)
        finally:
            for task in answering:
                task.cancel()
            self._kill()
            if link:
                link.abort()
            else:
                self._socket.close()
        return self._process.returncode

    def _kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._sender.shutdown()
        self._pipe.close()
