"""The server's memory budget, for which queries wait their turn."""

import asyncio
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

CGROUP_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def default_budget() -> int:
    """Return half of the machine's memory, or half of the container's if that is less."""
    sizes = [psutil.virtual_memory().total]
    for path in CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            sizes.append(int(Path(path).read_text()))
    return min(sizes) // 2


def resident() -> int:
    """Return the bytes of memory that this process holds."""
    return psutil.Process().memory_info().rss


@dataclass(eq=False)
class Claim:
    """One query's need of memory. `granted` is set once it may begin."""

    client: str
    size: int
    granted: asyncio.Event


class MemoryBudget:
    """Lets a query begin when it fits beside the queries under way and what the processes hold already.

    Claims are granted in order. One query may always run, so the server never stops altogether. No client
    gets over half of the budget, so one that stalls in its queries does not hold up the rest.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.waiting: list[Claim] = []
        self._held: Counter[str] = Counter()
        self._resident: dict[Hashable, int] = {}

    @property
    def reserved(self) -> int:
        """The bytes that are set aside for the queries under way."""
        return self._held.total()

    def claim(self, client: str, size: int) -> Claim:
        """Join the queue. The claim must be released, whether or not it was granted."""
        claim = Claim(client, size, asyncio.Event())
        self.waiting.append(claim)
        self._grant()
        return claim

    def release(self, claim: Claim) -> None:
        """Give back the memory, or the place in the queue."""
        if claim.granted.is_set():
            self._held -= Counter({claim.client: claim.size})
        else:
            self.waiting.remove(claim)
        self._grant()

    def observe(self, process: Hashable, size: int) -> None:
        """Note the memory that one of the server's processes holds, which is 0 once it has ended."""
        if size:
            self._resident[process] = size
        else:
            self._resident.pop(process, None)
        self._grant()

    def _grant(self) -> None:
        room = self.size - sum(self._resident.values())
        for claim in list(self.waiting):
            held = self._held[claim.client]
            if held and held + claim.size > room // 2:
                continue  # This client waits for its own queries, and the others may pass it.
            if self.reserved and self.reserved + claim.size > room:
                return  # Nobody passes, or small queries could keep a large one waiting for ever.
            self.waiting.remove(claim)
            self._held[claim.client] += claim.size
            claim.granted.set()
