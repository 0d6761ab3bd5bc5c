"""A client's connection to its server, which is made again whenever it is lost."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ... import packing
from ...errors import DeadpanError, LinkError, PeerError, UsageError
from ...protocol import conversation
from ...protocol.classification import Classification
from ...protocol.core.keys import Keys
from ...protocol.crypto.entropy import Entropy
from ...protocol.plan.spec import Answer, Spec
from ...protocol.suite import Suite
from ...recognition.card import Card
from ...transport.host import Host
from ...transport.link import Link
from ...transport.tcp import Unreachable
from ..actor import Actor
from ..events import Event, Received, Sink
from .result import Account, Result

T = TypeVar("T")
Dial = Callable[[], Awaitable[Link]]

LONGEST_PAUSE = 8


@dataclass(frozen=True)
class Offer:
    """What the server offered when the client last connected."""

    suite: Suite
    spec: Spec
    card: Card | None
    most_at_once: int

    def encodes_like(self, other: "Offer") -> bool:
        """Say whether a vector that was encoded for one of the two models means the same to the other."""
        if self.card is None or other.card is None:
            return self.card is other.card
        return self.card is other.card or self.card.inputs == other.card.inputs


class Connection:
    """Runs one query at a time. A query that fails or is cancelled closes the link, and the next dials.

    After a link's failure it tries up to `retries` more times, each on a new link with new randomness.
    """

    offer: Offer

    def __init__(
        self,
        dial: Dial,
        suites: Sequence[Suite],
        key_bits: int,
        keys: Keys | None,
        entropy: Entropy | None,
        host: Host,
        sinks: Iterable[Sink],
        retries: int,
    ) -> None:
        self._dial, self._suites, self._key_bits, self._keys = dial, suites, key_bits, keys
        self._entropy, self._host, self._retries = entropy, host, retries
        self._account = Account()
        self._sinks = [self._account, self._notice_reply, *sinks]
        self._current: tuple[Actor, Classification] | None = None
        self._reached = self._awaiting_reply = self._closed = False
        self._turn, self._wanted = asyncio.Lock(), asyncio.Event()
        self._idling: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """Connect, unless the link is up."""
        await self._in_turn(lambda: self._connect(asking=False))

    async def look_for_new_model(self) -> None:
        """Bring `offer` up to date if the server has hung up, as it does when its model changes.

        Without this, a client whose inputs fit only the new model would never send one, and never move.
        """
        if not self._is_up():
            with suppress(DeadpanError):
                await self.open()

    async def query(self, encoded_for: Offer, vectors: Sequence[np.ndarray]) -> list[Result]:
        """Ask about as many of the vectors as one query carries, and return their results.

        It returns none, and sends none, if the server has moved to a model that needs them prepared again.
        """

        async def attempt() -> list[Answer]:
            self._awaiting_reply = False
            try:
                return await self._ask(encoded_for, vectors)
            except LinkError:
                if not self._awaiting_reply:
                    raise
            # A server hangs up between queries when its model changes or a token is revoked, and this
            # query may have crossed that on the way. It is no fault, so it does not count as a try.
            return await self._ask(encoded_for, vectors)

        answers = await self._in_turn(attempt)
        return self._account.settle(answers, self.offer.card) if answers else []

    async def close(self) -> None:
        """Hang up for good."""
        self._closed = True
        try:
            await self._stop_idling()
        finally:
            if self._current:
                await self._current[0].close()

    async def _ask(self, encoded_for: Offer, vectors: Sequence[np.ndarray]) -> list[Answer]:
        promised = not self._is_up()
        actor, classification = await self._connect(asking=True)
        if not (batch := self._first_batch(encoded_for, vectors)):
            if promised:
                # The server would keep this model for the query that it expects, through any later change.
                await actor.close()
            return []
        for vector in batch:
            actor.given("input", vector)
        self._account.begin_query()
        self._awaiting_reply = True
        return await self._timed(actor.run(conversation.ask_many(classification, batch)))

    def _first_batch(self, encoded_for: Offer, vectors: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        """Return the vectors for the next query, or none if they do not suit the model now on offer."""
        batch = vectors[: self.offer.most_at_once]
        if self.offer is encoded_for:
            return batch
        if self.offer.encodes_like(encoded_for):
            with suppress(UsageError):
                return [self.offer.spec.code.checked(vector) for vector in batch]
        return []

    async def _in_turn(self, attempt: Callable[[], Awaitable[T]]) -> T:
        async with self._turn:
            await self._stop_idling()
            result = await self._retrying(attempt)
            self._start_idling()
            return result

    async def _retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        failures = 0
        while True:
            try:
                return await attempt()
            except LinkError as error:
                # A server that was there may be restarting. One that never was is a wrong address, or down.
                never_there = isinstance(error, Unreachable) and not self._reached
                if failures == self._retries or never_there or self._closed:
                    self._reached = False
                    raise
                await self._timed(asyncio.sleep(min(2**failures // 2, LONGEST_PAUSE)))
                failures += 1

    async def _timed(self, work: Awaitable[T]) -> T:
        start = self._host.now()
        try:
            return await work
        finally:
            self._account.seconds += self._host.now() - start

    def _is_up(self) -> bool:
        if self._current is None:
            return False
        actor = self._current[0]
        return not (actor.closed or actor.links["server"].ended)

    async def _connect(self, *, asking: bool) -> tuple[Actor, Classification]:
        if self._current and self._is_up():
            return self._current
        if self._current:
            await self._current[0].close()
        if self._closed:
            raise LinkError("the client was closed")
        link = await self._timed(self._dial())
        self._reached = True
        try:
            self._current = await self._timed(self._set_up(link, asking))
            if self._closed:
                raise LinkError("the client was closed")
        except BaseException:
            await link.close()
            raise
        return self._current

    async def _set_up(self, link: Link, asking: bool) -> tuple[Actor, Classification]:
        card, most_at_once = None, 1

        def review(suite: Suite, welcome: conversation.Welcome) -> None:
            nonlocal card, most_at_once
            if link.exposed:
                suite.check_workload(welcome.spec)
            card, most_at_once = _card_of(welcome), welcome.most_at_once

        actor = Actor("client", {"server": link}, entropy=self._entropy, host=self._host, sinks=self._sinks)
        if self._keys:
            actor.given("keys", self._keys.to_record())
        classification = await actor.run(
            conversation.connect(
                actor.party, self._suites, self._key_bits, self._keys, asking=asking, review=review
            )
        )
        most_at_once = min(most_at_once, classification.most_at_once)
        self.offer = Offer(classification.suite, classification.spec, card, most_at_once)
        return actor, classification

    def _notice_reply(self, event: Event) -> None:
        if isinstance(event, Received):
            self._awaiting_reply = False

    def _start_idling(self) -> None:
        if self._current and not self._closed:
            self._wanted.clear()
            self._idling = asyncio.create_task(self._current[0].idle_until(self._wanted))

    async def _stop_idling(self) -> None:
        """Wait for the precomputation in hand, which must never run beside a query."""
        if self._idling:
            self._wanted.set()
            await asyncio.shield(self._idling)
            self._idling = None


def _card_of(welcome: conversation.Welcome) -> Card | None:
    if not welcome.card:
        return None
    try:
        card = packing.unpack(welcome.card, Card)
        card.check(welcome.spec)
    except ValueError as error:
        raise PeerError(f"the server's description of its model is not valid: {error}") from None
    return card
