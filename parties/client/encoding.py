"""Turns a client's sources into batches of vectors, on all cores and ahead of the queries that carry them."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import chain, islice
from queue import SimpleQueue
from typing import Any

from ... import cores
from ...errors import UsageError
from ...recognition.card import Card
from ...recognition.data.queries import Query

Reader = Callable[[Card, Any], Iterable[Query]]
"""A function that gives the inputs in one source: one for a picture, and many for a video or a table."""

MAX_FAILURES = 1024
"""A batch ends after this many failed inputs, so that they are reported even if no good one follows."""


@dataclass(frozen=True)
class Input:
    """An encoded input, or the error that it gave."""

    query: Query
    error: UsageError | None
    source: int
    """The position of its source."""


Batch = list[Input]


class Encoder:
    """Encodes sources in order, one batch ahead. It keeps the unanswered ones, in case the model changes."""

    def __init__(self, sources: Iterable[Any], read: Reader) -> None:
        self._sources, self._read = enumerate(sources), read
        self._unanswered: deque[tuple[int, Any]] = deque()
        """The position and the source of each that has been read, from the one being answered on."""
        self._answered_of_first = 0
        """How many inputs of the first of those sources have been answered."""
        self._requests = SimpleQueue[tuple[Iterator[Batch], Future[Batch | None]] | None]()
        # A source may block for ever, and at exit the interpreter would wait for an executor's thread.
        threading.Thread(target=self._work, name="deadpan-encode", daemon=True).start()

    def start(self, card: Card, size: int) -> None:
        """Begin to encode for this card, from the first unanswered input on."""
        self._current = self._batches(card, size, list(self._unanswered), self._answered_of_first)
        self._request_next()

    async def next_batch(self) -> Batch | None:
        """Return the next batch, or None at the end, and begin on the one after it."""
        if (batch := await asyncio.wrap_future(self._next)) is not None:
            self._request_next()
        return batch

    def mark_answered(self, item: Input) -> None:
        """Note that this input, like all before it, need not be encoded again."""
        while self._unanswered[0][0] < item.source:
            self._unanswered.popleft()
            self._answered_of_first = 0
        self._answered_of_first += 1

    async def pause(self) -> None:
        """Wait for the batch in hand, and drop it. Its sources are read again after the next `start`."""
        await asyncio.wrap_future(self._next)

    def close(self) -> None:
        """Let the thread end."""
        self._requests.put(None)

    def _request_next(self) -> None:
        self._next = Future[Batch | None]()
        self._requests.put((self._current, self._next))

    def _work(self) -> None:
        for batches, future in iter(self._requests.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    with cores.one_blas_thread:
                        future.set_result(next(batches, None))
                except BaseException as error:
                    future.set_exception(error)

    def _batches(self, card: Card, size: int, again: list[tuple[int, Any]], skip: int) -> Iterator[Batch]:
        """Yield batches of inputs with `size` vectors each, from the sources in `again` and then new ones.

        Failed inputs take no place in a batch, so the size of a query does not tell the server of them.
        With a size of 1 nothing waits for a later source, as a live camera needs.
        """
        sources = chain(again, self._new_sources())

        def begin(source: tuple[int, Any]) -> Iterator[Input]:
            # Only the first input is encoded ahead, because a video or a table may have very many.
            inputs = self._inputs(card, *source)
            return chain(list(islice(inputs, 1)), inputs)

        begun = map(begin, sources) if size == 1 else cores.map_ahead(begin, sources)
        batch, failures = [], 0
        for item in islice(chain.from_iterable(begun), skip, None):
            batch.append(item)
            if item.error:
                failures += 1
            vectors = len(batch) - failures
            # A failure with no vector before it need not wait for a query.
            if vectors in (0, size) or failures == MAX_FAILURES:
                yield batch
                batch, failures = [], 0
        if batch:
            yield batch

    def _new_sources(self) -> Iterator[tuple[int, Any]]:
        for source in self._sources:
            self._unanswered.append(source)
            yield source

    def _inputs(self, card: Card, position: int, source: Any) -> Iterator[Input]:
        try:
            for query in self._read(card, source):
                yield Input(query, query.exception, position)
        except UsageError as error:
            yield Input(Query.failed("", error), error, position)
