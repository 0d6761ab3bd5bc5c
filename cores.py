"""The one budget of cores, which worker processes and their threads share."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

MOST_THREADS = 8
"""More threads than this mostly wait for the interpreter's lock."""
ONE_BLAS_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
"""The environment of a process that runs beside others, with which more BLAS threads would only compete."""
ONE_CORE = {**ONE_BLAS_THREAD, "LOKY_MAX_CPU_COUNT": "1"}
"""The environment of a worker in a pool that has a process for each core."""

_share: int | None = None


@cache
def available() -> int:
    """Count the cores that this process may use, within its affinity and its container's quota."""
    from loky import cpu_count

    return cpu_count()


def threads() -> int:
    """Return the number of threads over which this process should spread a job now."""
    return min(_share or available(), MOST_THREADS)


def use(count: int | None) -> None:
    """Limit this process to `count` cores, or lift the limit with None. No result depends on it."""
    global _share
    _share = None if count is None else max(1, count)


def map_ahead(function: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    """Yield `function` of each item in order, while threads work on the next few.

    Unlike `Executor.map`, it reads only a few items ahead, so memory stays flat however many there are.
    """
    count = threads()
    pool, pending = ThreadPoolExecutor(count, "deadpan-ahead"), deque[Future[R]]()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
