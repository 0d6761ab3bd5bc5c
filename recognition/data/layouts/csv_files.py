"""Reading a data set from one CSV: a listing of files, FER2013's pixels, or a table of numbers.

A column's name is special only in the layouts that define it.
"""

import re
from contextlib import suppress
from dataclasses import replace
from math import isqrt
from pathlib import Path

import numpy as np

from ....errors import UsageError
from ....storage import reading
from ..dataset import Dataset, unify_spellings
from ..splits import split_role
from ..tables import MISSING, Table, open_text, read_table
from .answers import Answers, Task, answers_for_numbers, answers_for_pictures
from .columns import (
    AFFECT,
    EYES,
    LABEL,
    MEDIA_SUFFIXES,
    PATH,
    SUBJECT,
    file_columns,
    free_columns,
    has_media_suffix,
    holds_numbers,
    listed_path,
    names_of,
    split_column,
    subject_column,
)

USUAL_NAMES = (*PATH, *LABEL, *SUBJECT, *AFFECT)
FER_CLASSES = ("anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral")
TOTALS = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


def csv_dataset(path: Path, task: Task) -> Dataset:
    """Read a CSV in whichever of the three layouts it has."""
    table = read_table(path, (*USUAL_NAMES, *task.target))
    if not table.names or any(map(has_media_suffix, table.names)):
        raise UsageError(f"{path} starts with data; add a header row, such as path,label")
    last_row_name = table.rows[-1][0]
    if TOTALS.fullmatch(last_row_name) and table.cells(0).count(last_row_name) == 1:
        raise UsageError(f"{path}, line {table.lines[-1]} is a row of totals; remove it")

    files = file_columns(table)
    if len(files) > 1:
        raise UsageError(f"{path} lists files in {names_of(table, files)}; name the one to read `path`")
    pixels = [column for column in table.find(["pixels"]) if " " in table.rows[0][column]]
    if pixels:
        return _pixels_dataset(table, pixels[0], task)
    if files:
        return _listing_dataset(table, files[0], task)
    return _numbers_dataset(table, task)


def is_listing(path: Path) -> bool:
    """Say whether a CSV lists pictures, videos or arrays, even if it has a fault."""
    try:
        table = read_table(path, USUAL_NAMES)
    except UsageError:
        # A fault in a listing must be reported, while any other broken table can be passed over.
        return _mentions_media(path)
    return bool(file_columns(table)) or any(map(has_media_suffix, table.names + table.rows[0]))


def _mentions_media(path: Path) -> bool:
    try:
        with reading(path), open_text(path) as file:
            text = file.read().lower()
    except UsageError:
        return True  # it may be a listing, and reading it as one will say what is wrong
    return any(suffix in text for suffix in MEDIA_SUFFIXES)


def _listing_dataset(table: Table, column: int, task: Task) -> Dataset:
    cells = table.filled_cells(column)
    eye_columns = table.require(EYES) if table.find(EYES) else []
    eyes = [_eyes(table, row, eye_columns) for row in range(len(table.rows))] if eye_columns else None
    answers = answers_for_pictures(table, task, [column, *eye_columns])
    inputs = Dataset(
        [listed_path(table, cell) for cell in cells],
        eyes=eyes,
        splits=_splits_in_paths(cells),
        layout=f"a list of files in the column {table.names[column]}",
    )
    return _with_annotations(inputs, table, answers)


def _eyes(table: Table, row: int, columns: list[int]) -> np.ndarray:
    """Return a row's pupil positions, or NaN if it leaves them all to the detector."""
    if all(table.rows[row][column] in MISSING for column in columns):
        return np.full(len(columns), np.nan)
    return table.numbers(row, columns)


def _splits_in_paths(paths: list[str]) -> list[str] | None:
    """Return the folder, such as `train`, that names each path's split, if all have one and they differ."""
    splits = []
    for path in paths:
        *folders, _ = re.split(r"[/\\]", path)
        split = next(filter(split_role, folders), None)
        if split is None:
            return None
        splits.append(split)
    roles = set(map(split_role, splits))
    return splits if len(roles) > 1 else None


def _pixels_dataset(table: Table, column: int, task: Task) -> Dataset:
    answers = answers_for_pictures(table, task, [column])
    is_emotion = answers.labels is not None and answers.columns == table.find(["emotion"])
    if is_emotion and holds_numbers(table, answers.columns[0]):
        codes = table.matrix(answers.columns).ravel().tolist()
        answers = replace(answers, labels=list(map(_fer_class, codes)))
    pictures = [_square_picture(table, row, column) for row in range(len(table.rows))]
    inputs = Dataset(pictures, layout="pictures in the column pixels, as in FER2013")
    return _with_annotations(inputs, table, answers)


def _fer_class(code: float) -> str:
    return FER_CLASSES[int(code)] if code in range(len(FER_CLASSES)) else f"{code:g}"


def _square_picture(table: Table, row: int, column: int) -> np.ndarray:
    cell = table.rows[row][column]
    with suppress(ValueError):
        pixels = np.loadtxt([cell], np.int64, comments=None, ndmin=1) if cell else np.zeros(0)
        side = isqrt(len(pixels))
        if side > 0 and pixels.min() >= 0 and pixels.max() <= 255:
            return pixels.astype(np.uint8).reshape(side, side)
    raise UsageError(f"{table.place(row, column)} must be a square of numbers from 0 to 255")


def _numbers_dataset(table: Table, task: Task) -> Dataset:
    answers = answers_for_numbers(table, task)
    # When valence and arousal are predicted, a label beside them is another answer and no input.
    not_inputs = answers.columns if task.target else answers.columns + table.find(LABEL)
    columns = [column for column in free_columns(table, not_inputs) if holds_numbers(table, column)]
    if not columns:
        raise UsageError(f"{table.path} needs a column named path, or else numbers beside the label")

    used = {*columns, *answers.columns, subject_column(table, answers.columns), split_column(table)}
    unused = [column for column in range(len(table.names)) if column not in used]
    notes = []
    if unused:
        notes.append(f"not inputs, as they hold no numbers or only count rows: {names_of(table, unused)}")
    inputs = Dataset(
        table.matrix(columns),
        columns=[table.names[column] for column in columns],
        layout=f"numbers in {names_of(table, columns)}",
        notes=notes,
    )
    return _with_annotations(inputs, table, answers)


def _with_annotations(inputs: Dataset, table: Table, answers: Answers) -> Dataset:
    """Add to the inputs what all three layouts have: the answers, the subjects and the splits."""
    kind = "classes" if answers.labels else "targets"
    layout = f"{Path(table.path).name}, {inputs.layout}; {kind} from {names_of(table, answers.columns)}"
    subjects, splits = None, inputs.splits
    if (column := subject_column(table, answers.columns)) is not None:
        subjects = unify_spellings(table.filled_cells(column, MISSING - {"NA"}))  # NA may be initials
        layout += f"; subjects from {table.names[column]}"
    if (column := split_column(table)) is not None:
        splits = table.cells(column)
    return inputs.replace(
        labels=answers.labels, targets=answers.targets, subjects=subjects, splits=splits, layout=layout
    )
