"""Reading a data set, and turning it into examples and a card."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from ....errors import UsageError
from ....storage import PathLike
from ....text import some
from ...card import UNKNOWN, UNSURE, Card, Target
from ...data.dataset import Dataset
from ...data.layouts import read_dataset
from ...data.ranges import public_range
from ...data.sources import is_path
from ...data.tables import is_number
from ...data.vectors import Vectors
from ...faces.faces import Faces
from ..options import SMALL_FACE, Options, within_limits
from .copies import copy_groups, merge_subjects
from .encoding import (
    encode_all,
    encode_pictures,
    failures,
    holds_vectors,
    left_out_line,
    read_samples,
    remarks,
    usable,
)
from .examples import Examples, table_rounding

TARGET_MARGIN = 0.5
Data = PathLike | Dataset | tuple[Any, ...]
"""Data is a path, a Dataset, or a tuple (inputs, answers) or (inputs, answers, subjects)."""


def load(data: Data, options: Options) -> Dataset:
    """Return the data in any of its forms as a Dataset."""
    if isinstance(data, Dataset):
        return data
    if isinstance(data, tuple) and len(data) in (2, 3):
        return Dataset.of(*data)
    if isinstance(data, tuple) or not is_path(data):
        raise UsageError("the data must be a path, a Dataset or a tuple (inputs, labels)")
    return read_dataset(data, options.target, regression=options.regression, class_level=options.class_level)


def prepare(data: Data, *, contact_sheet: PathLike | None = None, **given: Any) -> Examples:
    """Read and encode the data's training split, or all of it if it has none."""
    asked = Options.parse(given)
    whole = load(data, asked)
    dataset = whole.training_split()
    is_table = holds_vectors(dataset)
    options = asked.with_defaults(vectors=is_table, labelled=dataset.labels is not None)
    targets = target_values(dataset, options.target) if options.regression else {}
    if is_table != (options.features == "vectors"):
        raise UsageError(f"--features {options.features} cannot read {'vectors' if is_table else 'pictures'}")

    classifier_is_open = asked.leaves_classifier_open and not options.regression
    if is_table:
        encoded = _encode_table(dataset, options)
    else:
        may_be_network = classifier_is_open or options.classifier == "mlp"
        encoded = _encode_faces(dataset, options, contact_sheet, may_be_network=may_be_network)

    used, notes = dataset.take(encoded.rows), (*dataset.notes, *encoded.notes)
    if targets:
        used_targets = {name: values[encoded.rows] for name, values in targets.items()}
        card, answers = _regression_card(Card(encoded.inputs), used_targets, options)
    else:
        card, answers = _class_card(Card(encoded.inputs), np.asarray(used.labels), options, encoded.left_out)
        if lost := np.setdiff1d(np.asarray(dataset.labels), card.classes).tolist():
            notes += (f"the class {some(lost)} has no usable image, and is not in the model",)
    copies = copy_groups(encoded.vectors, are_pictures=not is_table)
    subjects = encoded.rows if used.subjects is None else np.unique(used.subjects, return_inverse=True)[1]
    return Examples(
        within_limits(card),
        options,
        encoded.vectors,
        answers,
        merge_subjects(subjects, copies),
        copies,
        encoded.samples,
        encoded.variants,
        subjects_known=used.subjects is not None,
        levels_given=asked.levels is not None,
        classifier_is_open=classifier_is_open,
        description=describe(used, whole, "training on", targets=list(targets)),
        left_out=encoded.left_out,
        notes=notes,
    )


class _EncodedData(NamedTuple):
    """The card's settings for a data set's inputs, the vectors that they give, and each vector's row."""

    inputs: Faces | Vectors
    vectors: np.ndarray
    rows: np.ndarray
    notes: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    samples: np.ndarray | None = None
    variants: np.ndarray | None = None


def _encode_table(dataset: Dataset, options: Options) -> _EncodedData:
    samples, rows = read_samples(dataset)
    bad_rows = np.flatnonzero(~np.isfinite(samples).all(axis=1))
    if bad_rows.size:
        raise UsageError(f"vector {bad_rows[0] + 1} holds a value that is missing or infinite")
    inputs, notes = table_rounding(samples, dataset.columns, options), ()
    if inputs.clipped:
        names = some([inputs.column_name(column) for column in inputs.clipped])
        notes = (f"far values in {names} are taken as the end of the column's range",)
    return _EncodedData(inputs, inputs.rounded(samples), rows, notes, samples=samples)


def _encode_faces(
    dataset: Dataset, options: Options, contact_sheet: PathLike | None, *, may_be_network: bool
) -> _EncodedData:
    inputs = options.fitted_face_settings(list(dataset.inputs))
    # Misaligned copies of large faces would take too long.
    for_network = may_be_network and inputs.eye_regressor is not None and inputs.size == SMALL_FACE
    encodings, variants = encode_pictures(dataset, inputs, contact_sheet, for_network=for_network)
    rows, vectors = usable(encodings)
    return _EncodedData(inputs, vectors, rows, remarks(encodings), failures(encodings), variants=variants)


def describe(part: Dataset, whole: Dataset, use: str, *, targets: list[str]) -> tuple[str, ...]:
    """Say how a data set was understood, and what is in the `part` of it that is put to some `use`."""
    lines = [f"layout: {whole.layout}"] if whole.layout else []
    if whole.splits is not None and part.splits is not None:
        lines.append(f"splits: {_counted(whole.splits)}; {use} {some(np.unique(part.splits).tolist())}")
    lines.append(f"targets: {some(targets)}" if targets else f"classes: {_counted(np.asarray(part.labels))}")
    lines.append(f"subjects: {'not known' if part.subjects is None else len(np.unique(part.subjects))}")
    return tuple(lines)


def aligned_faces(data: Data, size: tuple[int, int] = (150, 150)) -> Dataset:
    """Return the data set with its pictures aligned, for many experiments with `align="none"`.

    Pictures that had to be left out give a warning.
    """
    options = Options.parse({"features": "pixels", "size": size})
    dataset, inputs = load(data, options), options.with_defaults(vectors=False, labelled=True).face_settings()
    encodings = encode_all(dataset, inputs)
    rows, pixels = usable(encodings)
    warn_of(failures(encodings))
    width, height = inputs.size
    faces = list(pixels.astype(np.uint8).reshape(-1, height, width))
    return dataset.take(rows).replace(inputs=faces, eyes=None)


def warn_of(left_out: tuple[str, ...]) -> None:
    """Give one warning for all the inputs that could not be used."""
    if left_out:
        warnings.warn(left_out_line(left_out), stacklevel=3)


def target_values(dataset: Dataset, wanted: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Return the wanted targets as numbers, or else all of them, or else the labels."""
    columns = dataset.targets or {"label": np.asarray(dataset.labels)}
    if dataset.targets and wanted:
        spelled = {name.casefold(): name for name in columns}
        for name in wanted:
            if name.casefold() not in spelled:
                raise UsageError(f"the data set has no target named {name}")
        columns = {spelled[name.casefold()]: columns[spelled[name.casefold()]] for name in wanted}
    for name, values in columns.items():
        for value in map(str, values.astype(int) if values.dtype == bool else values):
            if not is_number(value) or not abs(float(value)) < 1e90:
                raise UsageError(f"regression needs numbers, and the target {name} holds {value!r}")
    return {name: values.astype(float) for name, values in columns.items()}


def _counted(names: np.ndarray) -> str:
    """List the different names, each with its count."""
    distinct, counts = np.unique(names, return_counts=True)
    return some([f"{name} ({count:,})" for name, count in zip(distinct, counts, strict=True)], 12)


def _regression_card(card: Card, targets: dict[str, np.ndarray], options: Options) -> tuple[Card, np.ndarray]:
    """Return the card with its targets, and each example's targets in the card's steps."""
    values = np.column_stack(list(targets.values()))
    low, high = public_range(values, TARGET_MARGIN)
    step = (high - low) / options.declaration.target_steps
    described = tuple(map(Target, targets, low.tolist(), step.tolist()))
    return structs.replace(card, targets=described), (values - low) / step


def _class_card(
    card: Card, labels: np.ndarray, options: Options, left_out: tuple[str, ...]
) -> tuple[Card, np.ndarray]:
    """Return the card with its classes, and each example's place among them."""
    names, answers = np.unique(labels, return_inverse=True)
    classes = names.tolist()
    if len(classes) < 2:
        rest = f" ({left_out_line(left_out)})" if left_out else ""
        raise UsageError(f"training needs at least two classes, and there is only {classes[0]}{rest}")
    if options.top and options.top > len(classes):
        raise UsageError(f"--top {options.top} is more than the {len(classes)} classes")
    if options.rejects or options.unsure:
        extra = UNKNOWN if options.rejects else UNSURE
        if extra in map(str.casefold, classes):
            raise UsageError(f"this model answers {extra!r}, which is also a class; rename that class")
        classes.append(extra)
    return structs.replace(card, classes=tuple(classes)), answers
