"""How many runs of a pair fit in a given time."""

import time

from .checks.features import FULL_RUNS, most_items
from .pair import SecretPair
from .runs import Connection

DEFAULT_RUNS, MOST_BY_DEFAULT = 256, 1 << 13
DEFAULT_SECONDS = 8.0
TRIAL_RUNS = 3
SECONDS_A_SERIES, SECONDS_A_NUMBER, SECONDS_A_BYTE = 2e-5, 3e-6, 1e-7
"""Roughly what it takes to test what one run showed."""


def affordable_runs(pair: SecretPair, seconds: float) -> int:
    """Time a few runs, and return how many to make: a power of two, so that it seldom changes by chance."""
    connection, times = Connection(pair, "trial", 0), []
    for _ in range(TRIAL_RUNS):
        start = time.perf_counter()
        series, _ = connection.run(0)
        times.append(time.perf_counter() - start)
        if times[-1] > seconds:
            return DEFAULT_RUNS
    each, most = min(times), MOST_BY_DEFAULT
    for values in series.values():  # pyright: ignore[reportPossiblyUnboundVariable]
        kept = min(len(values), most_items(values))
        each += SECONDS_A_SERIES + kept * (SECONDS_A_NUMBER if values.dtype == object else SECONDS_A_BYTE)
        # Past this many runs, fewer of a long series's items would be tested.
        most = min(most, FULL_RUNS * most_items(values) // max(1, kept))
    runs = max(DEFAULT_RUNS, min(most, int(seconds / each)))
    return 1 << runs.bit_length() - 1
