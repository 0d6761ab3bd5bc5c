"""The client: it holds the input and the keys, and learns the answer."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import aclosing, closing
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...cores import one_blas_thread
from ...errors import DeadpanError, ModelChanged, NoFaceError, UsageError
from ...protocol.core.keys import DEFAULT_KEY_BITS, Keys
from ...protocol.crypto.entropy import Entropy
from ...protocol.plan.spec import Spec
from ...protocol.suite import SUITES, Suite, find_suite
from ...recognition.card import Card
from ...recognition.data.queries import Encoded, Query
from ...recognition.data.sources import Channels, as_rgb, is_file, is_pipe, read_pipe
from ...recognition.faces.windows import NumberedFrame, Windows, numbered_frames
from ...transport.host import Host
from ..events import Sink
from .blocking import BlockingClient
from .connection import Connection, Dial, Offer
from .encoding import Encoder, Input, Reader
from .result import Result, failure


def preferred_suites(suite: Suite | str | None, *, keyed: bool) -> list[Suite]:
    """List the suites that a client takes, the best first.

    That is the one named, or else all of them by speed. A client that is `keyed`, because it was given a
    key or a key size, means to use it, so it asks for `paillier` and then for the others that use keys.
    """
    if suite is not None:
        return [find_suite(suite)]
    if not keyed:
        return list(SUITES.values())
    return sorted(SUITES.values(), key=lambda suite: (suite.name != "paillier", not suite.uses_paillier))


class Client:
    """Asks one server for answers. `deadpan.connect` and `deadpan.local` make one.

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
        self._suites = preferred_suites(suite, keyed=keys is not None or key_bits is not None)
        if key_bits is None:
            key_bits = keys.bits if keys else DEFAULT_KEY_BITS
        if keys and keys.bits != key_bits:
            raise UsageError(f"the key has {keys.bits} bits, not the {key_bits} asked for")
        self.keys, self.key_bits = keys, key_bits
        self._new_connection = partial(
            Connection, dial, self._suites, key_bits, keys, entropy, host or Host(), list(sinks), retries
        )
        self._connection: Connection | None = None
        self._is_open = False

    async def __aenter__(self) -> Self:
        if self._is_open:
            raise UsageError("this client is open already")
        connection = self._new_connection()
        try:
            await connection.open()
        except BaseException:
            await self.close()
            raise
        self._connection, self._is_open = connection, True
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
        return (self._connection or self._connected()).offer.spec

    @property
    def card(self) -> Card | None:
        """How the server's model encodes inputs and names answers. A bare plan has none."""
        return (self._connection or self._connected()).offer.card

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
        if iterrows := getattr(sources, "iterrows", None):  # a DataFrame would give its columns' names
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

        windows: Windows | None = None

        def read(card: Card, item: NumberedFrame) -> list[Query]:
            nonlocal windows
            if windows is None or windows.faces is not card.inputs:  # a new model starts its windows afresh
                windows = Windows(card.faces, "", window or card.faces.window, step, tracked=True)
            return windows.add(*item)

        _ = _card_of(self._connected().offer).faces  # a model of vectors fails now, and not on every frame
        return self._results(numbered_frames(frames), read, 1)

    def classify_files(
        self, paths: Iterable[Any], *, window: int | None = None, all_faces: bool = False
    ) -> AsyncGenerator[tuple[Query, Result], None]:
        """Yield each picture, window of frames and table row in the files, with its result.

        This is `deadpan classify`. A picture or a video may also be bytes or an open file. A failure of the
        link or the server is the `error` of one batch's results.
        """
        if is_file(paths):
            raise UsageError("expected several files; put one in a list")
        return self._pipeline(
            map(_rereadable, paths), lambda card, file: card.queries(file, window, all_faces=all_faces), None
        )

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
        connection, remaining = self._connected(), iter(vectors)
        encoded_for, results = connection.offer, []
        while batch := list(islice(remaining, connection.offer.most_at_once)):
            while batch:
                offer, checked = connection.offer, [_checked(connection.offer, vector) for vector in batch]
                if not any(isinstance(item, np.ndarray) for item in checked):
                    await connection.look_for_new_model()
                if not connection.offer.encodes_like(encoded_for):
                    raise ModelChanged(
                        "the server now has another model, with another encoding; encode with `client.card`"
                    )
                if connection.offer is offer:
                    answered = await self._query(offer, checked)
                    results += answered
                    del batch[: len(answered)]
        return results

    async def close(self) -> None:
        """Hang up. Leaving the client's block does this."""
        self._is_open = False
        if self._connection:
            await self._connection.close()

    def _connected(self) -> Connection:
        if self._connection is None or not self._is_open:
            raise UsageError("a client works only inside its `with` or `async with` block")
        return self._connection

    async def _classify(
        self, source: Any, channels: Channels, encode: Callable[[Card, Any], list[Encoded]]
    ) -> list[Result]:
        """Return a result for each input that `encode` makes of one source, all from one encoding."""
        if is_pipe(source):
            source = await asyncio.to_thread(read_pipe, source)
        source = as_rgb(source, channels)
        while True:
            offer, inputs = await self._prepare(
                lambda offer: asyncio.to_thread(one_blas_thread(encode), _card_of(offer), source)
            )
            vectors, results = [offer.spec.code.checked(item.vector) for item in inputs], []
            while answered := await self._connected().query(offer, vectors[len(results) :]):
                results += answered
                if len(results) == len(inputs):
                    for item, result in zip(inputs, results, strict=True):
                        result.note, result.box = item.note, item.box
                    return results

    async def _prepare(self, encode: Callable[[Offer], Any]) -> tuple[Offer, Any]:
        """Encode for the last model that was offered, before any dialling, which the server could time."""
        connection = self._connected()
        while True:
            offer = connection.offer
            try:
                return offer, await encode(offer)
            except NoFaceError:
                raise
            except UsageError:
                await connection.look_for_new_model()
                if connection.offer.encodes_like(offer):
                    raise

    async def _query(self, offer: Offer, items: Sequence[np.ndarray | UsageError]) -> list[Result]:
        """Make at most one query, and return the results of the items up to the first that it left out."""
        vectors = [item for item in items if isinstance(item, np.ndarray)]
        answered = iter(await self._connected().query(offer, vectors) if vectors else [])
        results = []
        for item in items:
            result = failure(item) if isinstance(item, UsageError) else next(answered, None)
            if result is None:
                break
            results.append(result)
        return results

    async def _results(
        self, sources: Iterable[Any], read: Reader, size: int | None
    ) -> AsyncGenerator[Result, None]:
        """Yield the pipeline's results, but raise a failure of the link or the server."""
        async with aclosing(self._pipeline(sources, read, size)) as answered:
            async for _, result in answered:
                if result.exception and not isinstance(result.exception, UsageError):
                    raise result.exception
                yield result

    async def _pipeline(
        self, sources: Iterable[Any], read: Reader, size: int | None
    ) -> AsyncGenerator[tuple[Query, Result], None]:
        """Encode each batch while the one before it is with the server, and again if the model changes."""
        if size is not None and size < 1:
            raise UsageError("a batch holds at least one input")
        connection, encoder = self._connected(), Encoder(sources, read)
        if connection.offer.card is None:
            await connection.look_for_new_model()
        with closing(encoder):
            while True:
                offer = connection.offer
                encoder.start(_card_of(offer), size or offer.most_at_once)
                while connection.offer.encodes_like(offer):
                    if (batch := await encoder.next_batch()) is None:
                        return
                    for item, result in zip(batch, await self._answer(offer, batch), strict=False):
                        encoder.mark_answered(item)
                        yield item.query, result
                await encoder.pause()

    async def _answer(self, offer: Offer, batch: list[Input]) -> list[Result]:
        """Return the results of the whole batch, or of those inputs that went before a change of encoding."""
        connection, results = self._connected(), []
        try:
            if all(item.error and not isinstance(item.error, NoFaceError) for item in batch):
                await connection.look_for_new_model()
            while len(results) < len(batch) and connection.offer.encodes_like(offer):
                rest = batch[len(results) :]
                items = [item.error or _checked(connection.offer, item.query.vector) for item in rest]
                results += await self._query(connection.offer, items)
        except DeadpanError as error:
            results += [failure(item.error or error) for item in batch[len(results) :]]
        for item, result in zip(batch, results, strict=False):
            result.note, result.box = item.query.note, item.query.box
            if "frames" in item.query.place:
                result.frames = tuple(item.query.place["frames"])
        return results


def _card_of(offer: Offer) -> Card:
    if offer.card is None:
        raise UsageError("the server has a bare plan, which takes only integer vectors; use `ask`")
    return offer.card


def _rereadable(source: Any) -> Any:
    """Return a pipe's contents, as a change of model would need them again, and any other source as it is."""
    return read_pipe(source) if is_pipe(source) else source


def _read_source(card: Card, source: Any) -> list[Query]:
    encoded = card.encode(source)
    return [Query("", encoded.vector, encoded.note, box=encoded.box)]


def _checked(offer: Offer, vector: Any) -> np.ndarray | UsageError:
    try:
        return offer.spec.code.checked(vector)
    except UsageError as error:
        return error
