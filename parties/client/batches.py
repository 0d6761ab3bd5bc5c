"""Sends a client's inputs to the server in batches, and follows any change of model on the way."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...cores import one_blas_thread
from ...errors import DeadpanError, ModelChanged, NoFaceError, UsageError
from ...recognition.card import Card
from ...recognition.data.queries import Encoded, Query
from .connection import Connection, Offer
from .encoding import Encoder, Input, Reader
from .result import Result, failure

Checked = np.ndarray | UsageError
"""A vector that the model takes, or the reason why it does not."""


async def answer_vectors(connection: Connection, vectors: Iterable[ArrayLike]) -> list[Result]:
    """Return a result for each vector. Raise `ModelChanged` if a new model would read them differently."""
    encoded_for = connection.offer
    remaining = iter(vectors)
    results: list[Result] = []
    while batch := list(islice(remaining, connection.offer.most_at_once)):
        while batch:
            offer = connection.offer
            checked = [_check(offer, vector) for vector in batch]
            if all(isinstance(item, UsageError) for item in checked):
                await connection.look_for_new_model()
            if not connection.offer.encodes_like(encoded_for):
                raise ModelChanged(
                    "the server now has another model, with another encoding; encode with `client.card`"
                )
            if connection.offer is offer:
                answered = await _query(connection, offer, checked)
                results += answered
                del batch[: len(answered)]
    return results


async def answer_source(connection: Connection, encode: Callable[[Card], list[Encoded]]) -> list[Result]:
    """Return a result for each input that `encode` makes of one source.

    If the model changes part of the way through, all of them are encoded and asked again.
    """
    while True:
        offer, inputs = await _encode(connection, encode)
        vectors = [offer.spec.code.checked(item.vector) for item in inputs]
        results: list[Result] = []
        while answered := await connection.query(offer, vectors[len(results) :]):
            results += answered
            if len(results) == len(inputs):
                for item, result in zip(inputs, results, strict=True):
                    result.note, result.box = item.note, item.box
                return results


async def answer_sources(
    connection: Connection, sources: Iterable[Any], read: Reader, batch_size: int | None
) -> AsyncGenerator[tuple[Query, Result], None]:
    """Yield each input that `read` finds in the sources, with its result.

    Each batch is encoded while the one before it is with the server, and again if the model changes.
    """
    if batch_size is not None and batch_size < 1:
        raise UsageError("a batch holds at least one input")
    if connection.offer.card is None:
        await connection.look_for_new_model()
    with closing(Encoder(sources, read)) as encoder:
        while True:
            offer = connection.offer
            encoder.start(offer.required_card(), batch_size or offer.most_at_once)
            while connection.offer.encodes_like(offer):
                if (batch := await encoder.next_batch()) is None:
                    return
                for item, result in zip(batch, await _answer_batch(connection, offer, batch), strict=False):
                    encoder.mark_answered(item)
                    yield item.query, result
            await encoder.pause()


async def _encode(
    connection: Connection, encode: Callable[[Card], list[Encoded]]
) -> tuple[Offer, list[Encoded]]:
    """Encode for the last model that was offered. Dialling first would let the server time the encoding."""
    while True:
        offer = connection.offer
        try:
            return offer, await asyncio.to_thread(one_blas_thread(encode), offer.required_card())
        except NoFaceError:
            raise
        except UsageError:
            await connection.look_for_new_model()
            if connection.offer.encodes_like(offer):
                raise


async def _answer_batch(connection: Connection, offer: Offer, batch: list[Input]) -> list[Result]:
    """Return the results of the whole batch, or of those inputs that went before a change of encoding."""
    connection.check_open()
    results: list[Result] = []
    try:
        if all(item.error and not isinstance(item.error, NoFaceError) for item in batch):
            await connection.look_for_new_model()
        while len(results) < len(batch) and connection.offer.encodes_like(offer):
            rest = batch[len(results) :]
            checked = [item.error or _check(connection.offer, item.query.vector) for item in rest]
            results += await _query(connection, connection.offer, checked)
    except DeadpanError as error:
        results += [failure(item.error or error) for item in batch[len(results) :]]
    for item, result in zip(batch, results, strict=False):
        result.note, result.box = item.query.note, item.query.box
        if "frames" in item.query.place:
            result.frames = tuple(item.query.place["frames"])
    return results


async def _query(connection: Connection, offer: Offer, items: Sequence[Checked]) -> list[Result]:
    """Make at most one query, and return the results of the items up to the first that it left out."""
    vectors = [item for item in items if isinstance(item, np.ndarray)]
    answered = iter(await connection.query(offer, vectors) if vectors else [])
    results = []
    for item in items:
        result = failure(item) if isinstance(item, UsageError) else next(answered, None)
        if result is None:
            break
        results.append(result)
    return results


def _check(offer: Offer, vector: Any) -> Checked:
    try:
        return offer.spec.code.checked(vector)
    except UsageError as error:
        return error
