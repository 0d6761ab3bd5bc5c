"""The virtual clock of each party on a simulated network."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from ..host import Host, IdleWork
from .bandwidth import SharedLine

T = TypeVar("T")
ProcessorLocks = WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock]
"""The lock that a party holds while it works. There is one for each event loop on which a network is used."""


class SimulatedHost(Host):
    """A party's virtual clock, and its own line to the network in each direction."""

    virtual = own_clock = True

    def __init__(self, name: str, processors: ProcessorLocks, bandwidth: float) -> None:
        super().__init__()
        self.name, self._processors = name, processors
        self.clock = 0.0
        self.uplink, self.downlink = SharedLine(bandwidth), SharedLine(bandwidth)
        self._busy_since: float | None = None

    def now(self) -> float:
        if self._busy_since is None:
            return self.clock
        return self.clock + (time.perf_counter() - self._busy_since)

    def reach(self, moment: float) -> None:
        self.clock = max(self.clock, moment)

    async def compute(self, work: Callable[[], T], *, brief: bool = False) -> T:
        async with self._processors.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            # Let the party that worked last hand on its frames and events before this one's clock starts.
            await asyncio.sleep(0)
            self._busy_since = time.perf_counter()
            try:
                return work() if brief else await super().compute(work)
            finally:
                self.clock, self._busy_since = self.now(), None

    async def wait(self, event: Coroutine[Any, Any, T], idle_work: IdleWork) -> T:
        """Await the event, then turn the clock back and fill the time that it took with idle work."""
        start = self.clock
        result = await event
        end, self.clock = self.clock, start
        while self.clock < end and (work := idle_work()):
            await work()
        self.reach(end)
        return result


class InstantHost(SimulatedHost):
    """A host whose work takes no virtual time."""

    async def compute(self, work: Callable[[], T], *, brief: bool = False) -> T:
        return work()

    async def wait(self, event: Coroutine[Any, Any, T], idle_work: IdleWork) -> T:
        return await event
