"""A client's connection to its server, which is made again whenever it is lost."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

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
from ...transport.host import Host, OneThreadHost
from ...transport.link import Link
from ...transport.tcp import Unreachable
from ..actor import Actor
from ..events import Event, Received, Sink
from .result import CostTally, Result

T = TypeVar("T")
Dial = Callable[[], Awaitable[Link]]

MAX_RETRY_PAUSE = 8
NOT_OPEN = "a client works only inside its `with` or `async with` block"


@dataclass(frozen=True)
class Offer:
    """What the server offered when the client last connected."""

    suite: Suite
    spec: Spec
    card: Card | None
    most_at_once: int

    def required_card(self) -> Card:
        """Return the card, or raise `UsageError` if the server has none."""
        if self.card is None:
            raise UsageError("the server has a bare plan, which takes only integer vectors; use `ask`")
        return self.card

    def encodes_like(self, other: "Offer") -> bool:
        """Say whether a vector that was encoded for one of the two models means the same to the other."""
        if self.card is None or other.card is None:
            return self.card is other.card
        return self.card is other.card or self.card.inputs == other.card.inputs


class _Dialled(NamedTuple):
    """The state that lasts as long as one link does."""

    actor: Actor
    classification: Classification


class Connection:
    """A connection runs one query at a time, and precomputes between two of them.

    A query that fails or is cancelled closes the link, and the next one dials again. After a link's failure
    it tries up to `retries` more times, each on a new link with new randomness.
    """

    offer: Offer

    def __init__(
        self,
        dial: Dial,
        suites: Sequence[Suite],
        key_bits: int,
        keys: Keys | None,
        entropy: Entropy | None,
        host: Host | None,
        sinks: Iterable[Sink],
        retries: int,
    ) -> None:
        self._dial, self._suites, self._key_bits, self._keys = dial, suites, key_bits, keys
        self._entropy, self._retries = entropy, retries
        self._host = host or OneThreadHost()
        self.closed = False
        self._tally = CostTally()
        self._sinks = [self._tally, self._notice_reply, *sinks]
        self._current: _Dialled | None = None
        self._server_was_reached = False
        self._awaiting_reply = False
        """Whether a query has been sent, and nothing has come since."""
        self._turn = asyncio.Lock()
        self._precomputing: asyncio.Task[None] | None = None
        self._stop_signal = asyncio.Event()

    def check_open(self) -> None:
        """Raise `UsageError` if the client has been closed."""
        if self.closed:
            raise UsageError(NOT_OPEN)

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

        self.check_open()
        answers = await self._in_turn(attempt)
        return self._tally.share_out(answers, self.offer.card) if answers else []

    async def close(self) -> None:
        """Hang up for good."""
        self.closed = True
        try:
            await self._stop_precomputing()
        finally:
            if self._current:
                await self._current.actor.close()
            if isinstance(self._host, OneThreadHost):
                self._host.close()

    async def _ask(self, encoded_for: Offer, vectors: Sequence[np.ndarray]) -> list[Answer]:
        is_new_link = not self._is_up()
        actor, classification = await self._connect(asking=True)
        if not (batch := self._first_batch(encoded_for, vectors)):
            if is_new_link:
                # The server would keep this model for the query that it expects, through any later change.
                await actor.close()
            return []
        for vector in batch:
            actor.report_input("input", vector)
        self._tally.begin_query()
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
        """Run the attempt, with retries, once no other query and no precomputation is under way."""
        async with self._turn:
            await self._stop_precomputing()
            result = await self._retrying(attempt)
            self._start_precomputing()
            return result

    async def _retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        failures = 0
        while True:
            try:
                return await attempt()
            except LinkError as error:
                # A server that was there may be restarting. One that never was is a wrong address, or down.
                never_there = isinstance(error, Unreachable) and not self._server_was_reached
                if failures == self._retries or never_there or self.closed:
                    self._server_was_reached = False
                    raise
                pause = 0 if failures == 0 else min(2 ** (failures - 1), MAX_RETRY_PAUSE)
                await self._timed(asyncio.sleep(pause))
                failures += 1

    async def _timed(self, work: Awaitable[T]) -> T:
        start = self._host.now()
        try:
            return await work
        finally:
            self._tally.seconds += self._host.now() - start

    def _is_up(self) -> bool:
        if self._current is None:
            return False
        actor = self._current.actor
        return not (actor.closed or actor.links["server"].ended)

    async def _connect(self, *, asking: bool) -> _Dialled:
        """Dial and set up, unless the link is up. `asking` tells the server that a query will follow."""
        if self._current and self._is_up():
            return self._current
        if self._current:
            await self._current.actor.close()
        if self.closed:
            raise LinkError("the client was closed")
        link = await self._timed(self._dial())
        self._server_was_reached = True
        try:
            self._current = await self._timed(self._set_up(link, asking))
            if self.closed:
                raise LinkError("the client was closed")
        except BaseException:
            await link.close()
            raise
        return self._current

    async def _set_up(self, link: Link, asking: bool) -> _Dialled:
        card, most_at_once = None, 1

        def review(suite: Suite, welcome: conversation.Welcome) -> None:
            nonlocal card, most_at_once
            if link.exposed:
                suite.check_workload(welcome.spec)
            card, most_at_once = _card_of(welcome), welcome.most_at_once

        actor = Actor("client", {"server": link}, entropy=self._entropy, host=self._host, sinks=self._sinks)
        if self._keys:
            actor.report_input("keys", self._keys.to_record())
        classification = await actor.run(
            conversation.connect(
                actor.party, self._suites, self._key_bits, self._keys, asking=asking, review=review
            )
        )
        most_at_once = min(most_at_once, classification.most_at_once)
        self.offer = Offer(classification.suite, classification.spec, card, most_at_once)
        return _Dialled(actor, classification)

    def _notice_reply(self, event: Event) -> None:
        if isinstance(event, Received):
            self._awaiting_reply = False

    def _start_precomputing(self) -> None:
        if self._current and not self.closed:
            self._stop_signal.clear()
            self._precomputing = asyncio.create_task(self._current.actor.idle_until(self._stop_signal))

    async def _stop_precomputing(self) -> None:
        """Wait for the precomputation in hand, which must never run beside a query."""
        if self._precomputing:
            self._stop_signal.set()
            await asyncio.shield(self._precomputing)
            self._precomputing = None


def _card_of(welcome: conversation.Welcome) -> Card | None:
    if not welcome.card:
        return None
    try:
        card = packing.unpack(welcome.card, Card)
        card.check(welcome.spec)
    except ValueError as error:
        raise PeerError(f"the server's description of its model is not valid: {error}") from None
    return card
