"""The client: it holds the input and the keys, and learns the answer."""

import asyncio
import io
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
from ...recognition.data.queries import Query
from ...storage import PathLike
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

    async def classify(self, source: Any, *, eyes: ArrayLike | None = None) -> Result:
        """Classify a path, a file's bytes, an open file, a Pillow image or an array.

        It is aligned and encoded here, on the client. `eyes` is (left x, left y, right x, right y).
        """
        if _is_pipe(source):
            source = await asyncio.to_thread(source.read)
        while True:
            offer, encoded = await self._prepare(
                lambda offer: asyncio.to_thread(one_blas_thread(_card_of(offer).encode), source, eyes=eyes)
            )
            if results := await self._connected().query(offer, [offer.spec.code.checked(encoded.vector)]):
                results[0].note = encoded.note
                return results[0]

    async def classify_many(self, sources: Iterable[Any]) -> list[Result]:
        """Classify each source, in batches, and return the results in order.

        A DataFrame's rows are matched to the model's columns by name. A source that cannot be read, or has
        no face, gets a result with an `error` and stops no other.
        """
        async with aclosing(self.stream(sources, batch=None)) as results:
            return [result async for result in results]

    async def stream(self, sources: Iterable[Any], *, batch: int | None = 1) -> AsyncGenerator[Result, None]:
        """Yield the results of `classify_many` as they come, from an iterable of any length.

        A query waits for `batch` sources, so 1 suits a camera. None takes as many as a query can carry.
        """
        if isinstance(sources, str | bytes):
            raise UsageError("expected several sources; for one, use `classify`")
        if iterrows := getattr(sources, "iterrows", None):  # a DataFrame would give its columns' names
            sources = (row for _, row in iterrows())
        sources = (source.read() if _is_pipe(source) else source for source in sources)
        async with aclosing(self._pipeline(sources, _read_source, batch)) as answered:
            async for _, result in answered:
                if result.exception and not isinstance(result.exception, UsageError):
                    raise result.exception
                yield result

    def classify_files(
        self, paths: Iterable[PathLike], *, window: int | None = None
    ) -> AsyncGenerator[tuple[Query, Result], None]:
        """Yield each picture, window of frames and table row in the files, with its result.

        This is `deadpan classify`. A failure of the link or the server is the `error` of one batch's results.
        """
        return self._pipeline(paths, lambda card, path: card.queries(path, window), None)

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
            result.note = item.query.note
        return results


def _card_of(offer: Offer) -> Card:
    if offer.card is None:
        raise UsageError("the server has a bare plan, which takes only integer vectors; use `ask`")
    return offer.card


def _is_pipe(source: Any) -> bool:
    """A file that can be read only once is read first, as a change of model would need it again."""
    return isinstance(source, io.IOBase) and not source.closed and not source.seekable()


def _read_source(card: Card, source: Any) -> list[Query]:
    encoded = card.encode(source)
    return [Query("", encoded.vector, encoded.note)]


def _checked(offer: Offer, vector: Any) -> np.ndarray | UsageError:
    try:
        return offer.spec.code.checked(vector)
    except UsageError as error:
        return error
