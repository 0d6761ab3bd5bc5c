"""Where accepted sockets go: to worker processes, or to a worker in this one."""

import asyncio
import logging
import socket
from functools import partial

import cloudpickle

from ....errors import UsageError
from ...server import Server
from ..accounting import memory
from ..accounting.ledger import Ledger
from ..accounting.reports import Heartbeat, Left, Report, Verdict
from .process import WorkerProcess
from .settings import Settings
from .worker import Worker

RESTART_SECONDS = 1.0
EXIT_SECONDS = 3.0

log = logging.getLogger("deadpan.service")


class InProcess:
    """One worker in the calling process, with the methods of a `Pool`."""

    def __init__(self, settings: Settings, server: Server, ledger: Ledger) -> None:
        self._worker = Worker(settings, server, partial(ledger.record, self))
        # The memory that the application held before is not the server's, so it is subtracted.
        ledger.memory.observe("application", -memory.resident())
        ledger.memory.observe(self, memory.resident())
        self.healthy = False

    async def start(self) -> None:
        """Begin to report good health."""
        self.healthy = True

    async def take(self, sock: socket.socket) -> None:
        """Begin to serve an accepted socket."""
        self._worker.take(sock)

    async def swap(self, server: Server) -> None:
        """Serve another model."""
        self._worker.swap(server)

    async def drain(self) -> None:
        """Let the queries under way finish."""
        self.healthy = False
        await self._worker.drain()


class Pool:
    """Keeps `size` worker processes alive, all with the same model."""

    def __init__(self, settings: Settings, server: Server, ledger: Ledger, size: int) -> None:
        self._settings, self._ledger, self._size = settings, ledger, size
        self._generation = 0
        """How many times the model has been swapped."""
        self._pickled_model = cloudpickle.dumps((self._generation, server))
        self._workers: list[WorkerProcess] = []
        self._supervisors: list[asyncio.Task[None]] = []
        self._running = False
        self._changed = asyncio.Event()
        """Set at each heartbeat, and whenever a worker ends."""

    @property
    def healthy(self) -> bool:
        """Whether a new connection would be served."""
        # The list is copied because the health check asks from another thread.
        return self._running and any(worker.responsive for worker in list(self._workers))

    async def start(self) -> None:
        """Start the workers, and wait until all are ready."""
        self._supervisors = [asyncio.create_task(self._supervise()) for _ in range(self._size)]
        while len(self._available()) < self._size:
            await self._next_change()
            for supervisor in self._supervisors:
                if supervisor.done():
                    raise UsageError("a worker process could not start") from supervisor.exception()
        self._running = True

    async def take(self, sock: socket.socket) -> None:
        """Give a socket to the responsive worker that has the fewest."""
        while not (available := self._available()):
            await self._next_change()
        responsive = [worker for worker in available if worker.responsive]
        min(responsive or available, key=lambda worker: worker.load).take(sock)

    async def swap(self, server: Server) -> None:
        """Send every worker a new model, and wait until each has it or has been replaced."""
        self._generation += 1
        generation = self._generation
        self._pickled_model = cloudpickle.dumps((generation, server))
        for worker in self._workers:
            worker.swap(self._pickled_model)
        while any(worker.generation < generation for worker in self._available()):
            await self._next_change()

    async def drain(self) -> None:
        """Let the workers finish their queries, and end those that take too long."""
        self._running = False
        for worker in self._workers:
            worker.drain()
        try:
            await asyncio.wait(self._supervisors, timeout=self._settings.limits.drain_seconds + EXIT_SECONDS)
        finally:
            for supervisor in self._supervisors:
                supervisor.cancel()
            await asyncio.gather(*self._supervisors, return_exceptions=True)

    async def _supervise(self) -> None:
        """Run one worker after another, until the pool stops."""
        while True:
            next_start = asyncio.get_running_loop().time() + RESTART_SECONDS
            try:
                ending = await self._run(WorkerProcess(self._settings, self._pickled_model))
            except OSError as error:
                ending = f"a worker could not start: {error.strerror}"
            finally:
                self._changed.set()
            if not self._running:
                return
            log.warning("%s; starting another", ending)
            self._ledger.metrics.restarts.inc()
            await asyncio.sleep(next_start - asyncio.get_running_loop().time())
            if not self._running:
                return

    async def _run(self, worker: WorkerProcess) -> str:
        """Supervise one worker for as long as it lives, and return a line for the log on how it ended."""
        self._workers.append(worker)
        try:
            status = await worker.answer_reports(partial(self._record, worker))
            return f"worker {worker.pid} ended with status {status}"
        finally:
            self._workers.remove(worker)
            self._ledger.forget(worker)

    async def _record(self, worker: WorkerProcess, report: Report) -> Verdict:
        if isinstance(report, Heartbeat):
            worker.available, worker.generation = report.available, report.generation
            self._ledger.memory.observe(self, memory.resident())
            self._changed.set()
        elif isinstance(report, Left):
            worker.load -= 1
        return await self._ledger.record(worker, report)

    def _available(self) -> list[WorkerProcess]:
        return [worker for worker in self._workers if worker.available]

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()
