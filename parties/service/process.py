"""The supervisor's end of a worker process. Sockets go to it down a pipe, and reports come back on a link."""

import asyncio
import math
import os
import socket
import subprocess
import sys
from collections.abc import Callable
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

_reports = msgspec.msgpack.Decoder(Report)


class WorkerProcess:
    """A new interpreter, which does not run the user's script again. Ctrl-C does not reach its session."""

    def __init__(self, settings: Settings) -> None:
        self.available, self.load, parcel = False, 0, cloudpickle.dumps(settings)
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
        self._sender.submit(self._pipe.send_bytes, parcel)

    def take(self, sock: socket.socket) -> None:
        self.load += 1
        sending = self._sender.submit(reduction.send_handle, self._pipe, sock.fileno(), self.pid)
        sending.add_done_callback(lambda _: sock.close())

    def drain(self) -> None:
        self._sender.submit(self._pipe.close)

    async def attend(self, record: Callable[[Report], Verdict]) -> int:
        """Answers its reports until it exits or falls silent, and gives its exit status."""
        link = None
        try:
            link = await TcpLink.over(self._line, patience=math.inf)
            with suppress(LinkError):
                while True:
                    verdict = record(_reports.decode(await link.receive(MAX_REPORT_BYTES)))
                    await link.send(msgspec.msgpack.encode(verdict))
            self.available = False
            with suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(self._process.wait, EXIT_SECONDS)
        finally:
            self._process.kill()
            self._process.wait()
            self._sender.shutdown()
            self._pipe.close()
            link.abort() if link else self._line.close()
        return self._process.returncode
