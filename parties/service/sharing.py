"""How the connections of one process share its interpreter."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ...protocol.crypto.threads import release_the_lock
from ...transport.host import Host, IdleWork

T = TypeVar("T")

TURN_SECONDS = 0.02
CROWD = 16
"""With more connections than this there is little idle time to use, and pools would only fill memory."""


class Processor:
    """The threads and queues of one worker, which its connections share."""

    def __init__(self, most_connections: int) -> None:
        self.connections = 0
        self.threads = ThreadPoolExecutor(most_connections, "deadpan-step", release_the_lock)
        self.queues: WeakValueDictionary[tuple[str | None, bool], asyncio.Lock] = WeakValueDictionary()

    @contextmanager
    def share(self, client: str) -> Iterator[Host]:
        """Give the host for one connection of a client, and count that connection until the block ends."""
        self.connections += 1
        try:
            yield SharedHost(self, client)
        finally:
            self.connections -= 1


class SharedHost(Host):
    """A host whose steps take turns with other connections', as threads that share the interpreter all lose.

    A client queues one step at a time, however many connections it has. Brief steps have their own queue,
    and a step that outlasts its turn goes on in the background, so that it holds nobody up.
    """

    def __init__(self, processor: Processor, client: str) -> None:
        super().__init__(processor.threads)
        self._processor, self._turn_ends = processor, 0.0
        self._queues = {
            brief: [processor.queues.setdefault((who, brief), asyncio.Lock()) for who in (client, None)]
            for brief in (False, True)
        }

    async def compute(self, work: Callable[[], T], *, brief: bool = False) -> T:
        # Keeping the turn gets a query done and its memory freed, where sharing would hold them all open.
        if brief and self._crowded and self.now() < self._turn_ends:
            return work()
        with ExitStack() as turn:
            for queue in self._queues[brief]:
                await queue.acquire()
                turn.callback(queue.release)
            self._turn_ends = self.now() + TURN_SECONDS
            if not brief:
                turn.callback(asyncio.get_running_loop().call_later(TURN_SECONDS, turn.close).cancel)
            return await super().compute(work, brief=brief)

    async def wait(self, event: Coroutine[Any, Any, T], idle_work: IdleWork) -> T:
        return await (event if self._crowded else super().wait(event, idle_work))

    @property
    def _crowded(self) -> bool:
        return self._processor.connections > CROWD
