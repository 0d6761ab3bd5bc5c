"""The one budget of cores, which worker processes and their threads share."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator
from functools import cache
from typing import Any, TypeVar

from loky import cpu_count

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 8
"""More threads than this mostly wait for the interpreter's lock."""
ONE_BLAS_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
"""The environment of a process that runs beside others, with which more BLAS threads would only compete."""
ONE_CORE = {**ONE_BLAS_THREAD, "LOKY_MAX_CPU_COUNT": "1"}
"""The environment of a worker in a pool that has a process for each core."""

_share: int | None = None
"""The number of cores to which `use` has limited this process."""


@cache
def available() -> int:
    """Count the cores that this process may use, within its affinity and its container's quota."""
    return cpu_count()


def threads() -> int:
    """Return the number of threads over which this process should spread a job now."""
    return min(_share or available(), MAX_THREADS)


def use(count: int | None) -> None:
    """Limit this process to `count` cores, or lift the limit with None. No result depends on it."""
    global _share
    _share = None if count is None else max(1, count)


class _OneBlasThread(ContextDecorator):
    """Keeps BLAS to one thread for as long as any thread is inside one of its blocks.

    Between small products BLAS's other threads spin, which nearly doubles the work of encoding a picture.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _BlasLimit()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.lift()


class _BlasLimit:
    """Holds the limit on a thread of its own, as threadpoolctl lets only the thread that set one lift it."""

    def __init__(self) -> None:
        self._is_set, self._is_over = threading.Event(), threading.Event()
        self._holder = threading.Thread(target=self._hold, args=(_libraries(),), daemon=True)
        self._holder.start()
        self._is_set.wait()

    def lift(self) -> None:
        """Give BLAS its threads back."""
        self._is_over.set()
        self._holder.join()

    def _hold(self, libraries: Any) -> None:
        try:
            with libraries.limit(limits=1, user_api="blas"):
                self._is_set.set()
                self._is_over.wait()
        finally:
            self._is_set.set()


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


one_blas_thread = _OneBlasThread()
"""Use it in a `with` statement, or call it on a function to wrap that."""


def map_ahead(function: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    """Yield `function` of each item in order, while threads work on the next few.

    Unlike `Executor.map`, it reads only a few items ahead, so memory stays flat however many there are.
    """
    count = threads()
    pool = ThreadPoolExecutor(count, thread_name_prefix="deadpan-ahead")
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(one_blas_thread(function), item))
            if len(pending) > 2 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
