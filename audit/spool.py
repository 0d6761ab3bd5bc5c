"""Writes a file from a thread of its own, so that a run does not wait for the disk."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from .. import storage
from ..errors import UsageError

BATCH_BYTES = 1 << 20
MAX_BATCHES = 16


class Spool:
    """An open file that is written in batches. `size` counts the bytes handed to it so far."""

    def __init__(self, path: storage.PathLike, file: IO[bytes], thread: ThreadPoolExecutor) -> None:
        self.size = 0
        self._path, self._file, self._thread = path, file, thread
        self._batch: list[bytes] = []
        self._submitted = 0
        """How many bytes have been passed to the thread."""
        self._writes: deque[Future[None]] = deque()

    def write(self, data: bytes) -> None:
        """Add the bytes to the end of the file."""
        self._batch.append(data)
        self.size += len(data)
        if self.size - self._submitted >= BATCH_BYTES:
            self._submit(self._store_and_sync, self.size)
            self._wait(backlog=MAX_BATCHES)

    def flush(self) -> None:
        """Return once everything has been written."""
        self._submit(self._store)
        self._wait(backlog=0)

    def share(self) -> None:
        """Give the file the mode that any new file would have."""
        # The mask can be read only by setting it, so it is set to the strictest for that moment.
        mask = os.umask(0o077)
        os.umask(mask)
        Path(self._file.name).chmod(0o666 & ~mask)

    def _submit(self, store: Callable[..., None], *arguments: int) -> None:
        self._submitted = self.size
        self._writes.append(self._thread.submit(store, self._batch, *arguments))
        self._batch = []

    def _wait(self, backlog: int) -> None:
        """Wait until at most `backlog` batches are unwritten, and raise the error of any that failed."""
        try:
            while self._writes and (len(self._writes) > backlog or self._writes[0].done()):
                # A failed write stays first in line, so a file with a gap is never kept.
                self._writes[0].result()
                self._writes.popleft()
        except OSError as error:
            raise UsageError(f"cannot write {self._path}: {error.strerror}") from error

    def _store(self, batch: list[bytes]) -> None:
        self._file.write(b"".join(batch))

    def _store_and_sync(self, batch: list[bytes], end: int) -> None:
        self._store(batch)
        # Syncing whenever no other batch is waiting leaves little to sync when the file is closed.
        if end == self._submitted:
            self._file.flush()
            os.fsync(self._file.fileno())


@contextmanager
def spooled(path: storage.PathLike) -> Iterator[Spool]:
    """Open a file that only its owner can read, and that takes the place of `path` if the block succeeds."""
    with (
        storage.atomic_write(path, private=True) as file,
        ThreadPoolExecutor(1, "deadpan-spool") as thread,
    ):
        spool = Spool(path, file, thread)
        yield spool
        spool.flush()
