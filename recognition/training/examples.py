"""A data set turned, once, into the integer vectors that a client would send."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ...errors import UsageError
from ...storage import PathLike
from ...text import progress
from ..card import Card, Target
from ..data.dataset import Dataset
from ..data.frames import has_frames
from ..data.layouts import read_dataset
from ..data.queries import Query, narrow
from ..data.tables import is_number
from ..data.vectors import Vectors, as_rows, read_vectors
from ..faces.alignment import resize
from ..faces.faces import Faces
from .options import Options, within_limits
from .plots import SHEET_FACES, THUMBNAIL, write_contact_sheet

UNKNOWN = "unknown"
TARGET_STEPS = {"knn-regression": (1 << 10) - 1, "hi-svr": 1 << 16}


@dataclass(frozen=True, repr=False)
class Examples:
    """`answers` holds a class index for each vector, or a row of targets in the card's steps."""

    card: Card
    options: Options
    vectors: np.ndarray
    answers: np.ndarray
    subjects: np.ndarray
    left_out: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def take(self, rows: np.ndarray) -> "Examples":
        return replace(
            self, vectors=self.vectors[rows], answers=self.answers[rows], subjects=self.subjects[rows]
        )


def prepare(data: Any, *, contact_sheet: PathLike | None = None, **given: Any) -> Examples:
    """`data` is a path, a Dataset, or a tuple (inputs, answers) or (inputs, answers, subjects)."""
    options = Options.parse(given)
    dataset = _dataset(data, options)
    first = dataset.inputs[0]
    vectors = Path(first).suffix.lower() == ".npy" if _is_path(first) else np.ndim(first) == 1
    options = options.settled(vectors=vectors, labelled=dataset.labels is not None)
    targets = _targets(dataset, options) if options.regression else {}
    if vectors != (options.features == "vectors"):
        raise UsageError(f"--features {options.features} cannot read {'vectors' if vectors else 'pictures'}")
    if vectors:
        inputs, matrix, rows = _vectors(dataset, options)
        left_out, notes = (), dataset.notes
    else:
        inputs = options.faces()
        rows, matrix, left_out, notes = _faces(dataset, inputs, contact_sheet)
        notes = dataset.notes + notes
    subjects = rows if dataset.subjects is None else np.unique(dataset.subjects, return_inverse=True)[1][rows]
    if targets:
        values = np.column_stack(list(targets.values()))[rows]
        low, step = _target_steps(values, TARGET_STEPS[str(options.classifier)])
        card = Card(inputs, targets=tuple(map(Target, targets, low.tolist(), step.tolist())))
        answers = (values - low) / step
    else:
        classes, answers = np.unique(np.asarray(dataset.labels)[rows], return_inverse=True)
        if len(classes) < 2:
            rest = f" ({len(left_out)} images were left out, such as {left_out[0]})" if left_out else ""
            raise UsageError(f"training needs at least two classes, and there is only {classes[0]}{rest}")
        lost = np.setdiff1d(np.asarray(dataset.labels), classes)
        notes = (*notes, *(f"the class {name} has no usable image, and is not in the model" for name in lost))
        card = Card(inputs, (*classes.tolist(), *[UNKNOWN] * (options.threshold is not None)))
    return Examples(within_limits(card), options, matrix, answers, subjects, left_out, notes)


def aligned_faces(data: Any, size: tuple[int, int] = (150, 150)) -> Dataset:
    """The data set with its pictures aligned, for many experiments with `align="none"`.

    Each picture that had to be left out gives a warning.
    """
    options = Options.parse({"features": "pixels", "size": size})
    dataset = _dataset(data, options)
    inputs = options.settled(vectors=False, labelled=True).faces()
    rows, pixels, left_out, _ = _faces(dataset, inputs, None)
    warn_of(left_out)
    kept, faces = dataset.take(rows), list(pixels.astype(np.uint8).reshape(-1, *inputs.size[::-1]))
    return Dataset(faces, kept.labels, kept.subjects, targets=kept.targets)


def warn_of(left_out: tuple[str, ...]) -> None:
    for reason in left_out:
        warnings.warn(f"left out: {reason}", stacklevel=3)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _dataset(data: Any, options: Options) -> Dataset:
    if _is_path(data):
        return read_dataset(data, options.target, regression=options.regression)
    if isinstance(data, tuple) and len(data) in (2, 3):
        return Dataset.of(*data)
    if not isinstance(data, Dataset):
        raise UsageError("the data must be a path, a Dataset or a tuple (inputs, labels)")
    return data


def _targets(dataset: Dataset, options: Options) -> dict[str, np.ndarray]:
    columns = dataset.targets or {"label": np.asarray(dataset.labels)}
    for name in options.target if dataset.targets else ():
        if name.casefold() not in map(str.casefold, columns):
            raise UsageError(f"the data set has no target named {name}")
    wanted = [name.casefold() for name in options.target]
    columns = {name: values for name, values in columns.items() if name.casefold() in wanted} or columns
    for name, values in columns.items():
        for value in map(str, values * 1 if values.dtype == bool else values):
            if not is_number(value) or not abs(float(value)) < 1e90:
                raise UsageError(f"{options.classifier} needs numbers, and the target {name} holds {value!r}")
    return {name: values.astype(float) for name, values in columns.items()}


def _target_steps(values: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The public range of each target, rounded outwards so that it quotes no example."""
    span = np.ptp(values, axis=0)
    unit = 2 ** np.floor(np.log2(np.where(span > 0, span, 1)) - 2)
    low, high = np.floor(values.min(axis=0) / unit), np.floor(values.max(axis=0) / unit) + 1
    return low * unit, (high - low) * unit / steps


def _vectors(dataset: Dataset, options: Options) -> tuple[Vectors, np.ndarray, np.ndarray]:
    """The rounding, the rounded vectors, and the data set's row for each: a file may hold several."""
    if _is_path(dataset.inputs[0]):
        blocks = [np.array(read_vectors(path)) for path in dataset.inputs]
        for path, block in zip(dataset.inputs, blocks, strict=True):
            if block.shape[1] != blocks[0].shape[1]:
                raise UsageError(f"{path} has vectors of {block.shape[1]} values, not {blocks[0].shape[1]}")
        samples, rows = np.concatenate(blocks), np.arange(len(blocks)).repeat([len(b) for b in blocks])
    else:
        samples, rows = as_rows(dataset.inputs), np.arange(len(dataset))
    for row in np.flatnonzero(~np.isfinite(samples).all(axis=1)):
        raise UsageError(f"vector {row + 1} holds a value that is missing or infinite")
    assert options.levels
    inputs = Vectors.covering(
        samples, options.levels, dataset.columns, limits=options.range, one_step=not options.rescale
    )
    blocks = np.array_split(samples, -(-samples.size // (1 << 22)))
    return inputs, narrow(np.concatenate([inputs.rounded(block) for block in blocks])), rows


def _faces(
    dataset: Dataset, inputs: Faces, contact_sheet: PathLike | None
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...], tuple[str, ...]]:
    """Each vector's row (a video gives one for each window), the vectors, the failures and the notes."""
    thumbnails: dict[int, np.ndarray] = {}
    stride = -(-len(dataset) // SHEET_FACES)

    def read(row: int) -> list[Query]:
        source, eyes = dataset.inputs[row], dataset.eyes[row]
        name = str(source) if _is_path(source) else f"image {row + 1}"
        if has_frames(source):
            return list(Card(inputs).queries(source))
        try:
            face, note = inputs.face(source, None if np.isnan(eyes).all() else eyes)
        except UsageError as error:
            return [Query(name, error=str(error))]
        if contact_sheet and row % stride == 0:
            thumbnails[row] = resize(face, THUMBNAIL)
        return [Query(name, inputs.vector([face]), note)]

    # Pillow, OpenCV and numpy release the interpreter's lock, so threads keep the cores busy.
    with threadpool_limits(1), ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        try:
            results = progress(pool.map(read, range(len(dataset))), "Reading", len(dataset))
            found = [(row, query) for row, queries in enumerate(results) for query in queries]
        finally:
            pool.shutdown(cancel_futures=True)
    if contact_sheet and thumbnails:
        write_contact_sheet([thumbnails[row] for row in sorted(thumbnails)], contact_sheet)
    left_out = tuple(query.named(query.error) for _, query in found if query.error)
    notes = tuple(f"{query.title}: {query.note}" for _, query in found if query.note)
    usable = [(row, query.vector) for row, query in found if not query.error]
    if not usable:
        hint = "; for ready crops, try --align none" if "no face" in left_out[0] else ""
        raise UsageError(f"no image could be used ({left_out[0]}){hint}")
    return np.array([row for row, _ in usable]), np.array([vector for _, vector in usable]), left_out, notes
