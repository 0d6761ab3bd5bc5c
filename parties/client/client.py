"""The client: it holds the input and the keys, and learns the answer."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from functools import partial
from typing import Any, Self

from numpy.typing import ArrayLike

from ...errors import UsageError
from ...protocol.core.keys import DEFAULT_KEY_BITS, Keys
from ...protocol.crypto.entropy import Entropy
from ...protocol.plan.spec import Spec
from ...protocol.suite import SUITES, Suite, find_suite
from ...recognition.card import Card
from ...recognition.data.queries import Encoded, Query
from ...recognition.data.sources import Channels, as_rgb, is_file, is_pipe, name_of, read_pipe
from ...recognition.faces.windows import numbered_frames
from ...transport.host import Host
from ..events import Sink
from . import batches
from .blocking import BlockingClient
from .connection import NOT_OPEN, Connection, Dial
from .encoding import Reader
from .result import Result, failure
from .streams import UnbufferedPipe, WindowReader, is_live_video


def preferred_suites(suite: Suite | str | None, *, has_keys: bool) -> list[Suite]:
    """List the suites that a client takes, the best first.

    That is the one named, or else all of them by speed. A client that was given keys or a key size means
    to use them, so it asks for `paillier` and then for the other suites that use keys.
    """
    if suite is not None:
        return [find_suite(suite)]
    by_speed = [suite.cautious() for suite in SUITES.values()]
    if not has_keys:
        return by_speed
    return sorted(by_speed, key=lambda suite: (suite.name != "paillier", not suite.uses_paillier))


class Client:
    """A client asks one server for answers. `deadpan.connect` and `deadpan.local` make one.

    Use it in an `async with` block. A plain `with` block gives a `BlockingClient`, which needs no `await`.
    It connects again by itself when its link breaks or the server's model changes.
    """

    def __init__(
        self,
        dial: Dial,
        *,
        suite: Suite | str | None = None,
        key_bits: int | None = None,
        keys: Keys | None = None,
        entropy: Entropy | None = None,
        host: Host | None = None,
        sinks: Iterable[Sink] = (),
        retries: int = 0,
    ) -> None:
        self._suites = preferred_suites(suite, has_keys=keys is not None or key_bits is not None)
        if key_bits is None:
            key_bits = keys.bits if keys else DEFAULT_KEY_BITS
        if keys and keys.bits != key_bits:
            raise UsageError(f"the key has {keys.bits} bits, not the {key_bits} asked for")
        self.keys, self.key_bits = keys, key_bits
        self._new_connection = partial(
            Connection, dial, self._suites, key_bits, keys, entropy, host, list(sinks), retries
        )
        self._connection: Connection | None = None

    async def __aenter__(self) -> Self:
        if self._connection and not self._connection.closed:
            raise UsageError("this client is open already")
        connection = self._new_connection()
        try:
            await connection.open()
        except BaseException:
            await connection.close()
            await self.close()
            raise
        self._connection = connection
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __enter__(self) -> BlockingClient:
        self._blocking = self.open()
        return self._blocking

    def __exit__(self, *_: object) -> None:
        self._blocking.close()

    def open(self) -> BlockingClient:
        """Connect with no `with` block, for a client that lives until its `close` or the process's end."""
        return BlockingClient(self)

    @property
    def suite(self) -> Suite:
        """The suite in use, or the one that the client will ask for first."""
        return self._connection.offer.suite if self._connection else self._suites[0]

    @property
    def spec(self) -> Spec:
        """All that the client has learnt of the server's plan."""
        return self._last_connection().offer.spec

    @property
    def card(self) -> Card | None:
        """How the server's model encodes inputs and names answers. A bare plan has none."""
        return self._last_connection().offer.card

    async def classify(
        self, source: Any, *, eyes: ArrayLike | None = None, channels: Channels = "rgb"
    ) -> Result:
        """Classify a path, a file's bytes, an open file, a Pillow image or an array.

        It is aligned and encoded here, on the client. `eyes` is (left x, left y, right x, right y).
        `channels` is the order of a colour array's channels, which for OpenCV's is "bgr".
        """
        (result,) = await self._classify(source, channels, lambda card, read: [card.encode(read, eyes=eyes)])
        return result

    async def classify_faces(self, source: Any, *, channels: Channels = "rgb") -> list[Result]:
        """Classify every face in a picture, largest first. Each result has its face's `box`.

        A picture with no face raises NoFaceError. The server learns how many faces there are.
        """
        return await self._classify(source, channels, lambda card, read: card.faces.encode_all(read))

    async def classify_many(self, sources: Iterable[Any], *, channels: Channels = "rgb") -> list[Result]:
        """Classify each source, in batches, and return the results in order.

        A DataFrame's rows are matched to the model's columns by name. A source that cannot be read, or has
        no face, gets a result with an `error` and stops no other.
        """
        async with aclosing(self.stream(sources, batch=None, channels=channels)) as results:
            return [result async for result in results]

    async def stream(
        self, sources: Iterable[Any], *, batch: int | None = 1, channels: Channels = "rgb"
    ) -> AsyncGenerator[Result, None]:
        """Yield the results of `classify_many` as they come, from an iterable of any length.

        A query waits for `batch` sources, so 1 answers each at once. None takes as many as a query can carry.
        """
        if isinstance(sources, str | bytes):
            raise UsageError("expected several sources; for one, use `classify`")
        # Iterating over a DataFrame would give the names of its columns.
        if iterrows := getattr(sources, "iterrows", None):
            sources = (row for _, row in iterrows())
        sources = (as_rgb(_rereadable(source), channels) for source in sources)
        async with aclosing(self._results(sources, _read_source, batch)) as results:
            async for result in results:
                yield result

    def track(
        self, frames: Any, *, window: int | None = None, step: int = 1, channels: Channels = "rgb"
    ) -> AsyncGenerator[Result, None]:
        """Follow the largest face through a video or any iterable of frames, and yield results as they come.

        After every `step` frames comes the result for the last `window`, which by default is the model's. It
        has an `error` if those `step` frames have no face. A video that breaks off raises UsageError.
        """
        if not is_file(frames) and isinstance(frames, Iterable):
            frames = (as_rgb(frame, channels) for frame in frames)
        if step < 1 or (window is not None and window < 1):
            raise UsageError("a window, and a step, holds at least one frame")
        # A model that takes no faces is refused now, and not at every frame.
        _ = self._open_connection().offer.required_card().faces
        return self._results(numbered_frames(frames), WindowReader("", window, step), batch_size=1)

    async def classify_files(
        self, paths: Iterable[Any], *, window: int | None = None, all_faces: bool = False
    ) -> AsyncGenerator[tuple[Query, Result], None]:
        """Yield each picture, window of frames and table row in the files, with its result.

        This is `deadpan classify`. A picture or a video may also be bytes or an open file. A failure of the
        link or the server is the `error` of one batch's results.

        If `paths` is a list of one pipe with a Matroska, MPEG-TS or FLV video, each window is answered as
        soon as it has come. Any other pipe is first read to its end.
        """
        if is_file(paths):
            raise UsageError("expected several files; put one in a list")
        if window is not None and window < 1:
            raise UsageError("a window holds at least one frame")

        def read(card: Card, file: Any) -> Iterable[Query]:
            return card.queries(file, window, all_faces=all_faces)

        match paths:
            case [pipe] if not all_faces and await asyncio.to_thread(is_live_video, pipe):
                answers = self._answer_live_video(pipe, window)
            case _:
                answers = batches.answer_sources(self._open_connection(), map(_rereadable, paths), read, None)
        async with aclosing(answers):
            async for answer in answers:
                yield answer

    async def ask(self, vector: ArrayLike) -> Result:
        """Return the result for an input that is already encoded."""
        (result,) = await self.ask_many([vector])
        if result.exception:
            raise result.exception
        return result

    async def ask_many(self, vectors: Iterable[ArrayLike]) -> list[Result]:
        """Return the results for inputs that are already encoded, in order. They travel in batches.

        A vector that the model does not take gets a result with an `error`, and stops no other.
        """
        return await batches.answer_vectors(self._open_connection(), vectors)

    async def close(self) -> None:
        """Hang up. Leaving the client's block does this."""
        if self._connection:
            await self._connection.close()

    def _last_connection(self) -> Connection:
        if self._connection is None:
            raise UsageError(NOT_OPEN)
        return self._connection

    def _open_connection(self) -> Connection:
        connection = self._last_connection()
        connection.check_open()
        return connection

    async def _classify(
        self, source: Any, channels: Channels, encode: Callable[[Card, Any], list[Encoded]]
    ) -> list[Result]:
        if is_pipe(source):
            source = await asyncio.to_thread(read_pipe, source)
        source = as_rgb(source, channels)
        return await batches.answer_source(self._open_connection(), lambda card: encode(card, source))

    async def _results(
        self, sources: Iterable[Any], read: Reader, batch_size: int | None
    ) -> AsyncGenerator[Result, None]:
        """Yield each input's result, but raise a failure of the link or the server."""
        answers = batches.answer_sources(self._open_connection(), sources, read, batch_size)
        async with aclosing(answers):
            async for _, result in answers:
                if result.exception and not isinstance(result.exception, UsageError):
                    raise result.exception
                yield result

    async def _answer_live_video(
        self, pipe: Any, window: int | None
    ) -> AsyncGenerator[tuple[Query, Result], None]:
        """Yield each window with its result. A video that breaks off ends with a failed one, as in a file."""
        connection, name = self._open_connection(), name_of(pipe)
        frames = numbered_frames(UnbufferedPipe(pipe))
        read = WindowReader(name, window, step=None)
        try:
            _ = connection.offer.required_card().faces
            async with aclosing(batches.answer_sources(connection, frames, read, batch_size=1)) as answers:
                async for answer in answers:
                    yield answer
        except UsageError as error:
            yield Query.failed(name, error), failure(error)


def _rereadable(source: Any) -> Any:
    """Return a pipe's contents, as a change of model would need them again, and any other source as it is."""
    return read_pipe(source) if is_pipe(source) else source


def _read_source(card: Card, source: Any) -> list[Query]:
    encoded = card.encode(source)
    return [Query("", encoded.vector, encoded.note, box=encoded.box)]
