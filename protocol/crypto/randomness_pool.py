"""One-time values made ahead of need, while a party would otherwise wait."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from .entropy import Unshared

Batch = TypeVar("Batch", list, np.ndarray)


class RandomnessPool(Unshared, Generic[Batch]):
    """Hands out what `make` makes, in order and once each.

    It aims to hold what the rest of the query will take, judging by the previous query, or `guess`
    before there has been one, and never more than `most`. Making more would compete with the peer for a
    shared machine, so only a `brief` pool also gets ready for the next query. One refill makes `step` values.
    """

    def __init__(
        self, make: Callable[[int], Batch], *, step: int, guess: int, most: int, brief: bool = False
    ) -> None:
        super().__init__()
        self._make: Callable[[int], Batch] = make
        self._step, self._guess, self._most = step, guess, most
        self.brief = brief
        """Whether every refill is quick. One that may first enlarge a table is not."""
        self._batches: deque[Batch] = deque()
        self.refills = 0
        """How often it has been refilled in this query, so that a party's pools can take turns."""
        self._held = self._taken = 0
        self._taken_last_query: int | None = None

    def take(self, count: int) -> list[Batch]:
        """Remove the next `count` values, making any that are lacking, and return them in batches."""
        self.refuse_forks()
        if self._held < count:
            self._add(max(count - self._held, min(self._lacking(self._rest_of_query), self._step)))
        self._held -= count
        self._taken += count
        taken = []
        while count:
            batch = self._batches.popleft()
            if len(batch) > count:
                self._batches.appendleft(batch[count:])
            taken.append(batch[:count])
            count -= len(taken[-1])
        return taken

    @property
    def shortfall(self) -> int:
        """How many more values it aims to hold."""
        if self.brief and self._taken_last_query is not None:
            return self._lacking(self._taken_last_query)
        return self._lacking(self._rest_of_query)

    def refill(self) -> None:
        """Make a few more values. It takes milliseconds, so that no message waits long behind it."""
        self.refuse_forks()
        self.refills += 1
        self._add(min(self.shortfall, self._step))

    def end_query(self) -> None:
        """Note how many values this query took, as the estimate for the next."""
        self._taken_last_query = self._taken
        self._taken = self.refills = 0

    @property
    def _rest_of_query(self) -> int:
        return self._guess if self._taken_last_query is None else self._taken_last_query - self._taken

    def _lacking(self, wanted: int) -> int:
        return max(0, min(wanted, self._most) - self._held)

    def _add(self, count: int) -> None:
        self._batches.append(self._make(count))
        self._held += count
