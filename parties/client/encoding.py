"""Turns a client's sources into batches of vectors, on all cores and ahead of the queries that carry them."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from ... import cores
from ...errors import UsageError
from ...recognition.card import Card
from ...recognition.data.queries import Query

Reader = Callable[[Card, Any], Iterable[Query]]
"""Gives the inputs that one source holds: one for a picture, and many for a video or a table."""

MOST_FAILURES = 1024
"""A batch ends after this many failed inputs, so that they are reported even if no good one follows."""


@dataclass(frozen=True)
class Input:
    """An encoded input, or the error that it gave."""

    query: Query
    error: UsageError | None
    source: int
    """The position of its source."""


class Encoder:
    """Reads sources in order. It keeps those that are not yet answered, in case the model changes."""

    def __init__(self, sources: Iterable[Any], read: Reader) -> None:
        self._sources, self._read = enumerate(sources), read
        self._unanswered: deque[tuple[int, Any]] = deque()
        self._answered_of_first = 0

    def batches(self, card: Card, size: int) -> Generator[list[Input], None, None]:
        """Encode from the first unanswered input on, and yield runs that hold `size` vectors each.

        Failed inputs take no place in a run, so the size of a query does not tell the server of them.
        With a size of 1 nothing waits for a later source, as a live camera needs.
        """
        sources = chain(list(self._unanswered), self._new_sources())

        def begin(source: tuple[int, Any]) -> Iterator[Input]:
            inputs = self._inputs(card, *source)
            return chain(list(islice(inputs, 1)), inputs)

        begun = map(begin, sources) if size == 1 else cores.map_ahead(begin, sources)
        batch, failures = [], 0
        for item in islice(chain.from_iterable(begun), self._answered_of_first, None):
            batch.append(item)
            if item.error:
                failures += 1
            if len(batch) - failures == size or failures in (len(batch), MOST_FAILURES):
                yield batch
                batch, failures = [], 0
        if batch:
            yield batch

    def mark_answered(self, item: Input) -> None:
        """Note that this input, like all before it, need not be encoded again."""
        while self._unanswered[0][0] < item.source:
            self._unanswered.popleft()
            self._answered_of_first = 0
        self._answered_of_first += 1

    def _new_sources(self) -> Iterator[tuple[int, Any]]:
        for source in self._sources:
            self._unanswered.append(source)
            yield source

    def _inputs(self, card: Card, position: int, source: Any) -> Iterator[Input]:
        try:
            for query in self._read(card, source):
                yield Input(query, UsageError(query.error) if query.error else None, position)
        except UsageError as error:
            yield Input(Query("", error=str(error)), error, position)
