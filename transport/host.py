"""The machine that a party runs on: its clock and its processor."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
IdleWork = Callable[[], Callable[[], Awaitable[None]] | None]
"""A function that returns a short piece of work to do while waiting, or None when there is no more."""

TURN_SECONDS = 0.002
"""How long brief steps may follow each other before the loop's other tasks get a turn."""


class Host:
    """The clock and executor of one party. Work runs on a thread, so that the event loop keeps answering."""

    virtual = False
    """Whether its clock can jump ahead, so that a deadline needs no sleep."""
    own_clock = False
    """Whether its clock runs apart from the other parties', so that a frame may come from its future."""

    def __init__(self, executor: Executor | None = None) -> None:
        _keep_freed_memory()
        self._executor = executor
        self._turn_over_at = 0.0

    def now(self) -> float:
        """Return the time in seconds, from an arbitrary start."""
        return time.perf_counter()

    def reach(self, moment: float) -> None:
        """Move a virtual clock on to `moment`, if that is later than now."""

    async def compute(self, work: Callable[[], T], *, brief: bool = False) -> T:
        """Run `work`. If it is `brief` it stays on the loop, as the trip to a thread would cost as much."""
        if not brief:
            return await asyncio.get_running_loop().run_in_executor(self._executor, work)
        if time.perf_counter() > self._turn_over_at:
            await asyncio.sleep(0)
            self._turn_over_at = time.perf_counter() + TURN_SECONDS
        return work()

    async def wait(self, event: Coroutine[Any, Any, T], idle_work: IdleWork) -> T:
        """Await `event`, and do idle work until it comes."""
        if not idle_work():
            return await event
        task = asyncio.ensure_future(event)
        try:
            while True:
                await asyncio.wait([task], timeout=0)  # lets the loop read what has come
                if task.done() or not (work := idle_work()):
                    return await task
                await work()
        finally:
            task.cancel()


class OneThreadHost(Host):
    """A host with a thread of its own, for a party that answers query after query.

    An allocator keeps freed memory for the thread that used it, so steps that moved among the threads of a
    pool would leave a batch's worth behind in each.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="deadpan-party")
        super().__init__(self._thread)

    def close(self) -> None:
        """Let the thread end, once it has finished any step that was cancelled."""
        self._executor = None  # A query under way still needs a step, in which it learns of the end.
        self._thread.shutdown(wait=False)


class InlineHost(Host):
    """A host that works on the event loop and does no idle work, which is quickest for toy-sized runs."""

    virtual = True
    _skipped = 0.0

    def now(self) -> float:
        return super().now() + self._skipped

    def reach(self, moment: float) -> None:
        self._skipped += max(0.0, moment - self.now())

    async def compute(self, work: Callable[[], T], *, brief: bool = False) -> T:
        return work()

    async def wait(self, event: Coroutine[Any, Any, T], idle_work: IdleWork) -> T:
        return await event


@cache
def _keep_freed_memory() -> None:
    """Make glibc keep the blocks that one query frees for the next, which saves it page faults.

    It returns large blocks to the system until it has seen a larger one freed (M_MMAP_THRESHOLD in
    mallopt(3)). The block here is never touched, and under another allocator it has no effect.
    """
    bytes(1 << 24)
