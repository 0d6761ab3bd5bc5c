"""The client: it holds the input and the keys, and learns the answer."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from numpy.typing import ArrayLike

from .. import storage
from ..errors import LinkError, PeerError, UsageError
from ..protocol import conversation
from ..protocol.classification import Classification
from ..protocol.core.keys import DEFAULT_KEY_BITS, Keys
from ..protocol.crypto.entropy import Entropy
from ..protocol.plan.spec import Answer, Spec
from ..protocol.suite import Suite, find_suite
from ..recognition.card import Card
from ..transport.host import Host
from ..transport.link import Link
from ..transport.tcp import Unreachable
from .actor import Actor
from .costs import Costs
from .events import Event, Sink
from .workload import check_workload

T = TypeVar("T")
Dial = Callable[[], Awaitable[Link]]

LONGEST_PAUSE = 8


@dataclass(frozen=True)
class Result:
    """The first result of a connection includes its set-up. `rounds` counts one-way flights."""

    label: str | dict[str, float] | None
    answer: Answer
    seconds: float
    rounds: int
    bytes_sent: int
    bytes_received: int
    costs: Costs


class Client:
    """One query at a time. One that fails or is cancelled closes the connection, and the next dials again.

    After a link's failure it tries up to `retries` more times, each on a new connection with new randomness.
    """

    spec: Spec
    card: Card | None

    def __init__(
        self,
        dial: Dial,
        *,
        suite: Suite | str = "paillier",
        key_bits: int | None = None,
        keys: Keys | None = None,
        entropy: Entropy | None = None,
        host: Host | None = None,
        sinks: Iterable[Sink] = (),
        retries: int = 0,
    ) -> None:
        if keys and key_bits not in (None, keys.bits):
            raise UsageError(f"the key has {keys.bits} bits, not the {key_bits} asked for")
        self.suite, self.keys = find_suite(suite), keys
        self.key_bits = keys.bits if keys else DEFAULT_KEY_BITS if key_bits is None else key_bits
        self._dial, self._entropy, self._host = dial, entropy, host or Host()
        self._retries, self._reached = retries, False
        self._sinks = [self._charge, *sinks]
        self._connection: tuple[Actor, Classification] | None = None
        self._costs, self._seconds = Costs(), 0.0
        self._turn, self._wanted = asyncio.Lock(), asyncio.Event()
        self._idling: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        async with self._turn:
            await self._persist(self._connect)
            self._start_idling()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def classify(self, source: Any, *, eyes: ArrayLike | None = None) -> Result:
        """`source` is a path, a Pillow image or an array. It is aligned and encoded here, on the client."""
        if not self._connection:
            raise UsageError("a client works only inside its `async with` block")
        if not (card := self.card):
            raise UsageError("the server has a bare plan, which takes only integer vectors; use `ask`")
        return await self.ask((await asyncio.to_thread(card.encode, source, eyes=eyes)).vector)

    async def ask(self, vector: ArrayLike) -> Result:
        """The answer for an input that is already encoded."""

        async def attempt() -> Answer:
            actor, classification = await self._connect()
            steps = conversation.ask(classification, vector)
            actor.given("input", self.spec.code.checked(vector))
            return await actor.run(steps)

        async with self._turn:
            await self._stop_idling()
            answer = await self._persist(attempt)
            seconds, costs = self._seconds, self._costs
            self._costs, self._seconds = Costs(), 0.0
            self._start_idling()
        own, label = costs.total(), self.card and self.card.decode(answer)
        rounds = own.flights_sent + own.flights_received
        return Result(label, answer, seconds, rounds, own.bytes_sent, own.bytes_received, costs)

    async def close(self) -> None:
        try:
            await self._stop_idling()
        finally:
            if self._connection:
                await self._connection[0].close()

    async def _persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        start, failures = self._host.now(), 0
        while True:
            try:
                result = await attempt()
            except LinkError as error:
                # A server that was there may be restarting. One that was not is a wrong address, or down.
                if failures == self._retries or (isinstance(error, Unreachable) and not self._reached):
                    self._reached = False
                    raise
                await asyncio.sleep(min(2**failures // 2, LONGEST_PAUSE))
                failures += 1
            else:
                self._seconds += self._host.now() - start
                return result

    async def _connect(self) -> tuple[Actor, Classification]:
        if self._connection:
            actor = self._connection[0]
            if not (actor.closed or actor.links["server"].ended):
                return self._connection
            await actor.close()
        link, self._reached = await self._dial(), True
        try:
            actor = Actor(
                "client", {"server": link}, entropy=self._entropy, host=self._host, sinks=self._sinks
            )
            if self.keys:
                actor.given("keys", self.keys.to_record())
            welcome = await actor.run(conversation.greet(actor.party, self.suite, self.key_bits))
            if link.exposed:
                check_workload(welcome.spec, self.suite)
            self._accept(welcome)
            self._connection = (
                actor,
                await actor.run(conversation.join(actor.party, self.suite, welcome, self.keys)),
            )
        except BaseException:
            await link.close()
            raise
        return self._connection

    def _accept(self, welcome: conversation.Welcome) -> None:
        try:
            card = storage.unpack(welcome.card, Card) if welcome.card else None
            if card:
                card.check(welcome.spec)
        except ValueError as error:
            raise PeerError(f"the server's description of its model is not valid: {error}") from None
        # A vector encoded for one model means nothing to another.
        if self._connection and (self.spec, self.card) != (welcome.spec, card):
            raise PeerError("the server now has another model; connect again")
        self.spec, self.card = welcome.spec, card

    def _charge(self, event: Event) -> None:
        self._costs(event)

    def _start_idling(self) -> None:
        if self._connection:
            self._wanted.clear()
            self._idling = asyncio.create_task(self._connection[0].idle_until(self._wanted))

    async def _stop_idling(self) -> None:
        """Waits for the chore in hand, which must never run beside a query."""
        if self._idling:
            self._wanted.set()
            await asyncio.shield(self._idling)
            self._idling = None
