"""A limit on how often each client may do something."""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable

MINUTE = 60 * 10**9  # in nanoseconds


class RateLimiter:
    """A token bucket for each key, kept as the time at which it will be full again.

    Times are whole nanoseconds, so that rounding never holds back the last of a burst.
    """

    def __init__(self, per_minute: int, clock: Callable[[], int] = time.monotonic_ns) -> None:
        self.per_minute = per_minute
        self._interval, self._clock = MINUTE // per_minute, clock
        self._full_at: OrderedDict[Hashable, int] = OrderedDict()

    def reserve(self, key: Hashable, longest_wait: float, count: int = 1) -> float:
        """Return the seconds that the key must wait for `count` more turns.

        The turns are taken, unless that wait is over `longest_wait`.
        """
        now = self._clock()
        # A full bucket is the same as a new one, so forgetting it keeps memory bounded.
        while self._full_at and next(iter(self._full_at.values())) <= now:
            self._full_at.popitem(last=False)
        full_at = max(self._full_at.get(key, now), now) + count * self._interval
        wait = max(0, full_at - now - MINUTE) / 1e9
        if wait <= longest_wait:
            self._full_at[key] = full_at
            self._full_at.move_to_end(key)
        return wait
