"""Reading and encoding every input of a data set."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from .... import cores, executors
from ....arithmetic import ceil_div
from ....errors import UsageError
from ....storage import PathLike, check_not_read
from ....text import progress, some
from ...card import Card
from ...data.dataset import Dataset
from ...data.frames import has_frames
from ...data.queries import Query
from ...data.rows import as_rows, read_vectors
from ...data.sources import is_path
from ...data.tables import match_columns
from ...data.vectors import Vectors
from ...faces.alignment import resize
from ...faces.faces import Faces
from ..plots import SHEET_FACES, THUMBNAIL, write_contact_sheet
from .variants import misaligned_vectors

MOST_REMARKS = 6
PICTURES_PER_TASK = 200
NAMED_FAILURES = 3
Encodings = list[tuple[int, Query]]
"""Each query comes with its row of the data set. A video, or a file of vectors, gives several."""


def holds_vectors(dataset: Dataset) -> bool:
    """Say whether the inputs are rows of numbers, and not pictures."""
    first = dataset.inputs[0]
    return Path(first).suffix.lower() == ".npy" if is_path(first) else np.ndim(first) == 1


def read_samples(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return a data set's vectors as one matrix, and the data set's row for each."""
    if not is_path(dataset.inputs[0]):
        return as_rows(dataset.inputs), np.arange(len(dataset))
    blocks = [np.array(read_vectors(path)) for path in dataset.inputs]
    for path, block in zip(dataset.inputs, blocks, strict=True):
        if block.shape[1] != blocks[0].shape[1]:
            raise UsageError(f"{path} has vectors of {block.shape[1]} values, not {blocks[0].shape[1]}")
    return np.concatenate(blocks), np.arange(len(blocks)).repeat([len(block) for block in blocks])


def encode_all(dataset: Dataset, inputs: Faces | Vectors, contact_sheet: PathLike | None = None) -> Encodings:
    """Encode each input as a client would. One that cannot be encoded is a query with an error."""
    if holds_vectors(dataset) != isinstance(inputs, Vectors):
        takes = "vectors" if isinstance(inputs, Vectors) else "pictures"
        raise UsageError(f"the model takes {takes}, and the data set holds none")
    if isinstance(inputs, Vectors):
        return _encode_vectors(dataset, inputs)
    return encode_pictures(dataset, inputs, contact_sheet)[0]


def _encode_vectors(dataset: Dataset, inputs: Vectors) -> Encodings:
    samples, rows = read_samples(dataset)
    if inputs.columns and dataset.columns:
        samples = samples[:, match_columns(inputs.columns, dataset.columns, "the data set")]

    def encode(row: int, sample: np.ndarray) -> Query:
        try:
            encoded = inputs.encode(sample)
        except UsageError as error:
            return Query(f"vector {row + 1}", error=str(error))
        return Query(f"vector {row + 1}", encoded.vector, encoded.note)

    return [(row, encode(row, sample)) for row, sample in zip(rows.tolist(), samples, strict=True)]


def encode_pictures(
    dataset: Dataset, inputs: Faces, contact_sheet: PathLike | None, *, for_network: bool = False
) -> tuple[Encodings, np.ndarray | None]:
    """Encode each picture or video. `for_network` also asks for each usable picture's misaligned vectors.

    Notes on small crops are then left out, because they would cost a search of every one.
    """
    if contact_sheet and Path(contact_sheet).exists():
        check_not_read(contact_sheet, dataset.inputs)
    stride = ceil_div(len(dataset), SHEET_FACES)

    def encode(item: _Item) -> _Picture:
        row, source, eyes = item
        name = str(source) if is_path(source) else f"image {row + 1}"
        if has_frames(source):
            return _Picture(list(Card(inputs).queries(source, inputs.window)))
        given_eyes = None if np.isnan(eyes).all() else eyes
        try:
            face, note, _ = inputs.aligned(source, given_eyes, with_note=not for_network)
        except UsageError as error:
            return _Picture([Query(name, error=str(error))])
        return _Picture(
            [Query(name, inputs.vector([face]), note)],
            resize(face, THUMBNAIL) if contact_sheet and row % stride == 0 else None,
            misaligned_vectors(face, inputs, seed=row) if for_network else None,
        )

    items = list(map(_Item, range(len(dataset)), dataset.inputs, dataset.eyes))
    results = _map_pictures(encode, items, small=inputs.eye_regressor is not None)
    pictures = list(progress(results, "Reading", len(dataset)))
    thumbnails = [picture.thumbnail for picture in pictures if picture.thumbnail is not None]
    if contact_sheet and thumbnails:
        write_contact_sheet(thumbnails, contact_sheet)
    encodings = [(row, query) for row, picture in enumerate(pictures) for query in picture.queries]
    variants = [pictures[row].variants for row, query in encodings if not query.error]
    all_vary = all(vectors is not None for vectors in variants)  # a video's windows do not
    return encodings, np.array(variants) if all_vary else None


class _Item(NamedTuple):
    row: int
    source: Any
    eyes: np.ndarray  # NaN where the data set gives none


class _Picture(NamedTuple):
    queries: list[Query]
    thumbnail: np.ndarray | None = None
    variants: np.ndarray | None = None


def _map_pictures(
    encode: Callable[[_Item], _Picture], items: list[_Item], *, small: bool
) -> Iterator[_Picture]:
    """Encode on every core.

    Pillow, OpenCV and numpy release the interpreter's lock, so threads suit most pictures. Small ones spend
    their time in Python, and need processes.
    """
    can_be_sent = all(is_path(item.source) or isinstance(item.source, np.ndarray) for item in items)
    if small and can_be_sent and cores.threads() > 1:
        with executors.executor() as pool:
            yield from pool.map(encode, items, chunksize=PICTURES_PER_TASK)
    else:
        with threadpool_limits(1):
            yield from cores.map_ahead(encode, items)


def usable(encodings: Encodings) -> tuple[np.ndarray, np.ndarray]:
    """Return the data set's row and the vector of each query that has one."""
    encoded = [(row, query.vector) for row, query in encodings if not query.error]
    if not encoded:
        reason = failures(encodings)[0]
        hint = "; for ready crops, try --align none" if "no face" in reason else ""
        raise UsageError(f"no input could be used ({reason}){hint}")
    return np.array([row for row, _ in encoded]), np.array([vector for _, vector in encoded])


def failures(encodings: Encodings) -> tuple[str, ...]:
    """Return the reason for each input that has no vector."""
    return tuple(query.named(query.error) for _, query in encodings if query.error)


def remarks(encodings: Encodings) -> tuple[str, ...]:
    """Return a line for each distinct note on the inputs, with the first few that it is about."""
    titles = defaultdict(list)
    for _, query in encodings:
        if query.note:
            titles[re.sub(r"^\d+ faces", "several faces", query.note)].append(query.title)
    return tuple(f"{some(names, 2)}: {note}" for note, names in list(titles.items())[:MOST_REMARKS])


def left_out_line(left_out: tuple[str, ...]) -> str:
    """Sum up the inputs that could not be used."""
    rest = "; …" if len(left_out) > NAMED_FAILURES else ""
    return f"left out {len(left_out):,}: {'; '.join(left_out[:NAMED_FAILURES])}{rest}"
