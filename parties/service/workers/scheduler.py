"""Gives the connections of one worker turns at its interpreter, so that no client holds up the others."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ....protocol.crypto.threads import release_the_lock
from ....transport.host import Host, IdleWork

T = TypeVar("T")

TURN_SECONDS = 0.02
CROWD = 16
"""With more connections than this, a worker has little idle time and makes no randomness ahead of need."""


class Scheduler:
    """The threads and queues of one worker, which its connections share."""

    def __init__(self, most_connections: int) -> None:
        self.connections = 0
        self.threads = ThreadPoolExecutor(most_connections, "deadpan-step", release_the_lock)
        self._queues: WeakValueDictionary[tuple[str | None, bool], asyncio.Lock] = WeakValueDictionary()
        """The locks by client, or None for the whole worker, and by whether they are for brief steps."""

    def queues(self, client: str, *, brief: bool) -> list[asyncio.Lock]:
        """Return the locks that a step takes in turn: its own client's, and then the whole worker's."""
        return [self._queues.setdefault((owner, brief), asyncio.Lock()) for owner in (client, None)]

    @contextmanager
    def share(self, client: str) -> Iterator[Host]:
        """Give the host for one connection of a client, and count that connection until the block ends."""
        self.connections += 1
        try:
            yield SharedHost(self, client)
        finally:
            self.connections -= 1


class SharedHost(Host):
    """A host whose steps take turns with other connections', since competing threads all run slower.

    A client queues one step at a time, however many connections it has. Brief steps have their own queue,
    and a step that outlasts its turn goes on in the background, so that it holds nobody up.
    """

    def __init__(self, scheduler: Scheduler, client: str) -> None:
        super().__init__(scheduler.threads)
        self._scheduler = scheduler
        self._turn_ends = 0.0
        self._queues = {brief: scheduler.queues(client, brief=brief) for brief in (False, True)}

    async def compute(self, work: Callable[[], T], *, brief: bool = False) -> T:
        # In a crowd, keeping the turn finishes one query and frees its memory before the next begins.
        if brief and self._crowded and self.now() < self._turn_ends:
            return work()
        with ExitStack() as turn:
            for queue in self._queues[brief]:
                await queue.acquire()
                turn.callback(queue.release)
            self._turn_ends = self.now() + TURN_SECONDS
            if not brief:
                end_of_turn = asyncio.get_running_loop().call_later(TURN_SECONDS, turn.close)
                turn.callback(end_of_turn.cancel)
            return await super().compute(work, brief=brief)

    async def wait(self, event: Coroutine[Any, Any, T], idle_work: IdleWork) -> T:
        if self._crowded:
            return await event
        return await super().wait(event, idle_work)

    @property
    def _crowded(self) -> bool:
        return self._scheduler.connections > CROWD
