"""Where experiments run: this machine's cores, or a Dask cluster."""

import asyncio
import logging
import os
import signal
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from contextlib import contextmanager, suppress
from typing import Any

import loky

from . import cores
from .errors import DeadpanError, LinkError, UsageError

CONNECT_SECONDS = 10


@contextmanager
def executor(scheduler: str | None = None) -> Iterator[Executor]:
    """Give an executor with a process for each core, or one on the Dask cluster at `scheduler`.

    Both take closures and lambdas.
    """
    with _dask(scheduler) if scheduler else _processes() as pool:
        yield pool


class _Pool(loky.ProcessPoolExecutor):
    """A pool whose futures cannot be cancelled.

    When loky kills its workers it sets an error on every waiting future, which fails on a cancelled one.
    """

    def submit(self, *task: Any, **options: Any) -> Any:
        future = super().submit(*task, **options)
        future.cancel = lambda: False
        return future


@contextmanager
def _processes() -> Iterator[Executor]:
    """Start loky's workers, which do not run the user's script again, so it needs no `__main__` guard."""
    pool = _Pool(cores.available(), env=cores.ONE_CORE, initializer=_end_with, initargs=(os.getpid(),))
    try:
        with warnings.catch_warnings():
            # loky replaces a worker that has grown, between two tasks, and calls that a leak.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            yield pool
    except BrokenExecutor as error:
        raise DeadpanError("a worker process died; the machine may be out of memory") from error
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


@contextmanager
def _dask(scheduler: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
        from distributed.comm.core import CommClosedError
    except ImportError:
        raise UsageError("--scheduler needs Dask: install deadpan with its `dask` extra") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise LinkError(f"no Dask scheduler answered at {scheduler} in {CONNECT_SECONDS} s") from None
    except ValueError as error:
        raise UsageError(f"{scheduler} is not a Dask scheduler's address: {error}") from None
    logging.getLogger("distributed.client").addFilter(_is_not_a_lost_link)
    with client:
        if not client.nthreads():
            logging.getLogger("deadpan").warning("waiting for a worker: run `dask worker %s`", scheduler)
        # Dask would otherwise run equal calls once, though each draws its own randomness.
        pool = client.get_executor(pure=False)
        try:
            yield pool
        except KilledWorker as error:
            raise DeadpanError("a task killed each Dask worker that ran it; they may lack memory") from error
        except Exception as error:
            # Dask cancels the tasks under way, and refuses new ones with errors of several types.
            if isinstance(error, CancelledError | CommClosedError) or client.status != "running":
                raise LinkError(f"the Dask scheduler at {scheduler} was lost") from error
            raise
        pool.shutdown()


def _is_not_a_lost_link(record: logging.LogRecord) -> bool:
    """Filter out Dask's tracebacks for a scheduler it cannot reach, which `_dask` reports in one line."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, OSError | asyncio.CancelledError)


def _end_with(parent: int) -> None:
    """Make this worker leave Ctrl-C to its parent, and exit if the parent is killed."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
