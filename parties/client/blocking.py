"""A client with no `await`, for scripts, notebooks and threaded web servers."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from ...errors import UsageError
from ...protocol.plan.spec import Spec
from ...protocol.suite import Suite
from ...recognition.card import Card
from ...recognition.data.queries import Query
from ...recognition.data.sources import Channels
from .result import Result

T = TypeVar("T")

CLOSED = "a client works only inside its `with` block"


class BlockingClient:
    """A client whose methods need no `await`, as `with deadpan.connect(...)` and `local(...)` give it.

    Threads may share one. It runs a `Client` on an event loop in a thread of its own, so it also works
    inside a running loop.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        self._pid = os.getpid()
        self._closing = False
        self._lock = threading.Lock()
        started = Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]]()

        async def run() -> None:
            stop = asyncio.Event()
            started.set_result((asyncio.get_running_loop(), stop))
            await stop.wait()
            await client.close()

        self._thread = threading.Thread(target=lambda: asyncio.run(run()), name="deadpan-client", daemon=True)
        self._thread.start()
        self._loop, self._stop = started.result()
        try:
            self._call(client.__aenter__)
        except BaseException:
            self.close()
            raise

    @property
    def suite(self) -> Suite:
        """The suite in use."""
        return self._client.suite

    @property
    def key_bits(self) -> int:
        """The size of the client's keys, under a suite that has any."""
        return self._client.key_bits

    @property
    def spec(self) -> Spec:
        """All that the client has learnt of the server's plan."""
        return self._client.spec

    @property
    def card(self) -> Card | None:
        """How the server's model encodes inputs and names answers. A bare plan has none."""
        return self._client.card

    def classify(self, source: Any, *, eyes: ArrayLike | None = None, channels: Channels = "rgb") -> Result:
        """Classify one source, as `Client.classify` does."""
        return self._call(lambda: self._client.classify(source, eyes=eyes, channels=channels))

    def classify_faces(self, source: Any, *, channels: Channels = "rgb") -> list[Result]:
        """Classify every face in a picture, as `Client.classify_faces` does."""
        return self._call(lambda: self._client.classify_faces(source, channels=channels))

    def classify_many(self, sources: Iterable[Any], *, channels: Channels = "rgb") -> list[Result]:
        """Classify each source, as `Client.classify_many` does."""
        return self._call(lambda: self._client.classify_many(sources, channels=channels))

    def stream(
        self, sources: Iterable[Any], *, batch: int | None = 1, channels: Channels = "rgb"
    ) -> Generator[Result, None, None]:
        """Yield each source's result as it comes, as `Client.stream` does."""
        return self._iterate(self._client.stream(sources, batch=batch, channels=channels))

    def track(
        self, frames: Any, *, window: int | None = None, step: int = 1, channels: Channels = "rgb"
    ) -> Generator[Result, None, None]:
        """Follow a face through a video or an iterable of frames, as `Client.track` does."""
        return self._iterate(self._client.track(frames, window=window, step=step, channels=channels))

    def classify_files(
        self, paths: Iterable[Any], *, window: int | None = None, all_faces: bool = False
    ) -> Generator[tuple[Query, Result], None, None]:
        """Yield each input in the files with its result, as `Client.classify_files` does."""
        return self._iterate(self._client.classify_files(paths, window=window, all_faces=all_faces))

    def ask(self, vector: ArrayLike) -> Result:
        """Return the result for an encoded input, as `Client.ask` does."""
        return self._call(lambda: self._client.ask(vector))

    def ask_many(self, vectors: Iterable[ArrayLike]) -> list[Result]:
        """Return the results for encoded inputs, as `Client.ask_many` does."""
        return self._call(lambda: self._client.ask_many(vectors))

    def close(self) -> None:
        """Hang up, and stop the thread. Calls that other threads still wait for fail."""
        if self._pid != os.getpid():
            return
        with self._lock:
            if not self._closing:
                self._closing = True
                self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def _call(self, begin: Callable[[], Awaitable[T]]) -> T:
        """Await `begin()` on the client's loop, and block this thread until that is done."""

        async def run() -> T:
            return await begin()

        if self._pid != os.getpid():
            raise UsageError("a client cannot be used after a fork; connect again in the child")
        with self._lock:
            if self._closing:
                raise UsageError(CLOSED)
            future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        try:
            return future.result()
        except CancelledError:
            raise UsageError(CLOSED) from None
        finally:
            # After Ctrl-C, the query must not go on in the background.
            future.cancel()

    def _iterate(self, items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
        try:
            while (item := self._call(lambda: anext(items, None))) is not None:
                yield item
        except GeneratorExit:
            with suppress(UsageError):
                self._call(items.aclose)
            raise
