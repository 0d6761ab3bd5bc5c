"""One count of all connections and queries, so that limits hold across workers and reconnections."""

import asyncio
import logging
import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from .... import cores
from ....text import printable
from ..access.tokens import Grant, Tokens
from ..limits import Limits
from .memory import Claim, MemoryBudget, default_budget
from .metrics import Metrics
from .needs import CONNECTION_BYTES
from .rate import RateLimiter
from .reports import Answered, Asked, Entered, Heartbeat, Left, Report, Verdict

MAX_HOLD = 5.0
"""Seconds that a single input over the rate may wait for its turn. One that would wait longer is refused."""
MAX_BATCH_HOLD = 1800.0
"""The same for a batch, whose sender would sooner be slowed than stopped. A link waits twice as long."""
MAX_MEMORY_WAIT = 600.0
WARNINGS_A_MINUTE = 60
DENIED = Verdict("the token is wrong, or has been revoked", denied=True)

log = logging.getLogger("deadpan.service")


@dataclass
class Entry:
    """An admitted connection."""

    client: str
    """The name under which its limits are kept."""
    title: str
    """Its name in the log."""
    token_digest: str
    grant: Grant | None
    """What its token stands for, unless that is the server's own."""
    connection_bytes: int
    """The memory that is counted for it between queries."""
    has_batched: bool = False
    """Whether any of its queries has carried several inputs."""
    waiting: asyncio.Task[Verdict] | None = None
    """The task that holds its query back, while the rate limit or the memory budget does."""
    claim: Claim | None = None
    """The memory of its current query."""


class Ledger:
    """The ledger answers the workers' reports. `own_token` is the digest of the server's own token."""

    def __init__(self, limits: Limits, own_token: str, tokens: Tokens) -> None:
        self.limits, self._own_token, self._tokens = limits, own_token, tokens
        self.memory = MemoryBudget(limits.memory_bytes or default_budget())
        self.new_connection_bytes = CONNECTION_BYTES
        """The memory that is counted for a connection until its first query shows which suite it uses."""
        self.metrics = Metrics()
        self.metrics.connections.set_function(lambda: len(self._entries))
        self.metrics.waiting.set_function(lambda: len(self.memory.waiting))
        self._rates: dict[int, RateLimiter] = {}
        self._warnings = RateLimiter(WARNINGS_A_MINUTE)
        self._entries: dict[tuple[Hashable, int], Entry] = {}
        """The admitted connections, by their worker and their number within it."""
        self._connections: Counter[str] = Counter()
        """How many of them each client has."""

    async def record(self, worker: Hashable, report: Report) -> Verdict:
        """Take a report into account, and return the verdict. Only the verdict on a query may take time."""
        match report:
            case Entered():
                return self._enter(worker, report)
            case Asked() if entry := self._entries.get((worker, report.connection)):
                entry.waiting = asyncio.current_task()
                try:
                    return await self._ask(worker, entry, report)
                finally:
                    entry.waiting = None
            case Answered() if entry := self._entries.get((worker, report.connection)):
                self.memory.observe(worker, report.resident)
                self._end_query(entry)
                self.metrics.count_query(report.suite, entry.grant, report.count, report.seconds)
            case Left():
                self._leave(worker, report)
            case Heartbeat():
                self.memory.observe(worker, report.resident)
        return Verdict()

    def forget(self, worker: Hashable) -> None:
        """Close the entries of a worker that has ended."""
        for owner, connection in list(self._entries):
            if owner == worker:
                self._close((owner, connection))
        self.memory.observe(worker, 0)

    def _enter(self, worker: Hashable, entered: Entered) -> Verdict:
        if entered.token_digest == self._own_token:
            client, title, grant = entered.origin, entered.origin, None
        elif grant := self._tokens.find(entered.token_digest):
            client = f"token {grant.name}"
            title = f"{client} from {entered.origin}"
        else:
            return DENIED
        entry = Entry(client, title, entered.token_digest, grant, self.new_connection_bytes)
        if refusal := self._reason_not_to_admit(entry):
            return Verdict(refusal)
        self._entries[worker, entered.connection] = entry
        self._connections[entry.client] += 1
        log.info("%s: admitted", printable(entry.title))
        return Verdict()

    def _reason_not_to_admit(self, entry: Entry) -> str | None:
        if self._connections[entry.client] >= self.limits.connections_per_client:
            return f"this client is at its limit of {self.limits.connections_per_client} connections"
        if len(self._entries) >= self.limits.connections:
            return f"it is at its limit of {self.limits.connections} connections"
        in_use = sum(other.connection_bytes for other in self._entries.values())
        if self._entries and in_use + entry.connection_bytes > self.memory.size:
            return f"its memory budget allows only {len(self._entries)} connections"
        return None

    async def _ask(self, worker: Hashable, entry: Entry, asked: Asked) -> Verdict:
        """Hold a query back until the rate limit and the memory budget allow it, or refuse it."""
        if self._is_revoked(entry):
            return DENIED
        if asked.connection_bytes is not None:
            entry.connection_bytes = asked.connection_bytes
        # The last query of a long batch may hold a single input.
        entry.has_batched = entry.has_batched or asked.count > 1
        longest = MAX_BATCH_HOLD if entry.has_batched else MAX_HOLD
        rate = self._rate_of(entry)
        if wait := rate.reserve(entry.client, longest, asked.count):
            self.metrics.count_over_rate(entry.grant)
            if wait > longest:
                limit = f"{rate.per_minute:,} queries a minute"
                return Verdict(f"over the limit of {limit}; try again in {math.ceil(wait)} s")
            await asyncio.sleep(wait)
            if self._is_revoked(entry):
                return DENIED
        entry.claim = self.memory.claim(entry.client, asked.memory)
        try:
            async with asyncio.timeout(MAX_MEMORY_WAIT):
                await entry.claim.granted.wait()
        except TimeoutError:
            return Verdict(f"it had no memory for this query in {MAX_MEMORY_WAIT:g} s; try again later")
        return Verdict(cores=self._share_of_cores(worker))

    def _is_revoked(self, entry: Entry) -> bool:
        return entry.grant is not None and self._tokens.find(entry.token_digest) is None

    def _rate_of(self, entry: Entry) -> RateLimiter:
        own = entry.grant.queries_per_minute if entry.grant else None
        per_minute = own or self.limits.queries_per_minute
        if per_minute not in self._rates:
            self._rates[per_minute] = RateLimiter(per_minute)
        return self._rates[per_minute]

    def _share_of_cores(self, worker: Hashable) -> int:
        """Divide the cores among the workers with a query, so that a lone query has them all."""
        busy = {owner for (owner, _), entry in self._entries.items() if entry.claim}
        return max(1, cores.available() // len(busy | {worker}))

    def _end_query(self, entry: Entry) -> None:
        if entry.claim:
            self.memory.release(entry.claim)
            entry.claim = None

    def _close(self, key: tuple[Hashable, int]) -> Entry | None:
        if entry := self._entries.pop(key, None):
            self._connections -= Counter([entry.client])
            self._end_query(entry)
            if entry.waiting:
                entry.waiting.cancel()
        return entry

    def _leave(self, worker: Hashable, left: Left) -> None:
        entry = self._close((worker, left.connection))
        self.metrics.count_closed(left, entry.grant if entry else None)
        parts = [entry.title if entry else left.origin, left.outcome, left.reason]
        line = printable(": ".join(part for part in parts if part))
        if left.outcome in ("finished", "abandoned"):
            log.log(logging.INFO if entry else logging.DEBUG, "%s", line)
            return
        # Warnings are limited so that nobody can fill the disk. Each kind has a limit of its own, so that
        # a flood of other failures cannot hide a cheat.
        kind = (entry is not None, left.outcome == "cheated")
        if self._warnings.reserve(kind, longest_wait=0) == 0:
            log.warning("%s", line)
