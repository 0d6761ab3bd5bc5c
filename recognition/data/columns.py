"""Data sets in one CSV: a listing of files, FER2013's pixels, or a table of numbers.

A column's name is special only in the layouts that define it.
"""

import re
from collections.abc import Sequence
from math import isqrt
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import UsageError
from ...text import some
from .dataset import Dataset, is_one_hot, one_spelling
from .files import VIDEOS
from .splits import split_role
from .tables import MISSING, Table, key, looks_numeric, read_table

PATH = ("path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path", "video")
LABEL = ("label", "class", "emotion", "expression", "category", "target", "labels")
SUBJECT = ("subject", "subject_id", "person", "person_id", "participant", "participant_id")
SPLIT = ("split", "usage", "set", "subset", "partition")
EYES = ("left_x", "left_y", "right_x", "right_y")
AFFECT = ("valence", "arousal")
PICTURES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".tif",
    ".tiff",
    ".pgm",
    ".ppm",
    ".bmp",
    ".gif",
    ".webp",
    ".heic",
    ".avif",
)
MEDIA = (*PICTURES, *VIDEOS, ".npy")
FER_CLASSES = ("anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral")

ALWAYS_A_COUNTER = re.compile(r"id|unnamed:_\d+(\.\d+)*")
OFTEN_A_COUNTER = re.compile(
    r"#|n[or]\.?|index|idx|level_0|(row|sample|record|line)_?(id|no|num|number)?|.*_id"
)
TOTALS = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
FRACTION = re.compile(r"[-+−]?(\d*[.,]\d*[1-9]\d*|[\d.,]+[eE]-\d+)")
FEWEST_COUNTED_ROWS = 10


class Wanted(NamedTuple):
    """What the user asked to predict: the `target` columns, and whether as numbers."""

    target: Sequence[str] = ()
    regression: bool = False


class _Answers(NamedTuple):
    """The columns to predict, read as `labels` or as `targets`."""

    columns: list[int]
    labels: list[str] | None = None
    targets: dict[str, np.ndarray] | None = None


def open_table(path: Path, wanted: Wanted) -> Table:
    """Read the CSV of a data set."""
    return read_table(path, (*PATH, *LABEL, *SUBJECT, *AFFECT, *wanted.target))


def table_dataset(table: Table, wanted: Wanted) -> Dataset:
    """Read a table in whichever of the three layouts it has."""
    if not table.names or any(name.lower().endswith(MEDIA) for name in table.names):
        raise UsageError(f"{table.path} starts with data; add a header row, such as path,label")
    if TOTALS.fullmatch(table.rows[-1][0]) and table.cells(0).count(table.rows[-1][0]) == 1:
        raise UsageError(f"{table.path}, line {table.lines[-1]} is a row of totals; remove it")
    paths = file_columns(table)
    pixels = [column for column in table.named(["pixels"]) if " " in table.rows[0][column]]
    if len(paths) > 1:
        raise UsageError(f"{table.path} lists files in {_names(table, paths)}; name the one to read `path`")
    if pixels:
        return _pixels(table, pixels[0], wanted)
    return _listing(table, paths[0], wanted) if paths else _numbers(table, wanted)


def file_columns(table: Table) -> list[int]:
    """Return the columns that list files, known by what they hold and then by their names."""

    def names_a_file(cell: str) -> bool:
        return cell.lower().endswith(MEDIA) or ("/" in cell.strip("/") and _exists(table, cell))

    opening = table.rows[:20]
    found = [
        column
        for column in range(len(table.names))
        if 2 * sum(names_a_file(row[column]) for row in opening) > len(opening)
    ]
    named = table.named(PATH)
    if found:
        return [column for column in named if column in found][:1] or found
    # Frame folders and pictures may have no suffix, but a column of numbers called `image` is no path.
    first = table.rows[0]
    return [c for c in named if not looks_numeric(first[c]) or _exists(table, first[c])][:1]


def _file(table: Table, cell: str) -> Path:
    return Path(table.path).parent / cell.replace("\\", "/")


def _exists(table: Table, cell: str) -> bool:
    return len(cell) < 250 and _file(table, cell).exists()


def _listing(table: Table, column: int, wanted: Wanted) -> Dataset:
    cells = table.texts(column)
    eyes = table.require(EYES) if table.named(EYES) else []
    pupils = [
        table.numbers(row, eyes) if any(values[c] for c in eyes) else np.full(4, np.nan)
        for row, values in enumerate(table.rows)
    ]
    answers = _named_answers(table, wanted) or _other_answers(table, _spare(table, [column, *eyes]), wanted)
    layout = f"a list of files in the column {table.names[column]}"
    dataset = _dataset(table, [_file(table, cell) for cell in cells], answers, layout, eyes=np.array(pupils))
    if dataset.splits is None:
        folders = [re.split(r"[/\\]", cell.removeprefix("./"))[:-1] for cell in cells]
        roles = {name: split_role(name) for name in {name for names in folders for name in names}}
        splits = [next((name for name in names if roles[name]), "") for names in folders]
        if all(splits) and len({roles[name] for name in splits}) > 1:
            return dataset.replace(splits=splits)
    return dataset


def _pixels(table: Table, column: int, wanted: Wanted) -> Dataset:
    answers = _named_answers(table, wanted) or _other_answers(table, _spare(table, [column]), wanted)
    if (
        answers.labels
        and answers.columns == table.named(["emotion"])
        and any(map(looks_numeric, answers.labels))
    ):
        codes = [table.number(row, answers.columns[0]) for row in range(len(table.rows))]
        names = [FER_CLASSES[int(code)] if code in range(len(FER_CLASSES)) else f"{code:g}" for code in codes]
        answers = answers._replace(labels=names)
    pictures = [_square(table, row, column) for row in range(len(table.rows))]
    return _dataset(table, pictures, answers, "pictures in the column pixels, as in FER2013")


def _square(table: Table, row: int, column: int) -> np.ndarray:
    try:
        pixels = np.array(table.rows[row][column].split(), np.uint8)
        return pixels.reshape(isqrt(len(pixels)), isqrt(len(pixels)))
    except (ValueError, OverflowError):
        raise UsageError(f"{table.place(row, column)} must be a square of numbers from 0 to 255") from None


def _numbers(table: Table, wanted: Wanted) -> Dataset:
    answers = _named_answers(table, wanted)
    if not answers:
        raise _no_label(table)
    # When valence and arousal are predicted, a label beside them is another answer and no input.
    answered = answers.columns if wanted.target else [*answers.columns, *table.named(LABEL)]
    numeric = [c for c in _spare(table, answered) if any(looks_numeric(row[c]) for row in table.rows)]
    if not numeric:
        raise UsageError(f"{table.path} needs a column named path, or else numbers beside the label")
    rows = np.array([table.numbers(row, numeric) for row in range(len(table.rows))])
    used = {*numeric, *answers.columns, *table.named(SUBJECT)[:1], *_split_column(table)}
    unused = [column for column in range(len(table.names)) if column not in used]
    notes = (
        [f"not inputs, as they hold no numbers or only count rows: {_names(table, unused)}"] if unused else []
    )
    layout, names = f"numbers in {_names(table, numeric)}", [table.names[column] for column in numeric]
    return _dataset(table, rows, answers, layout, columns=names, notes=notes)


def _dataset(table: Table, inputs: Any, answers: _Answers, layout: str, **fields: Any) -> Dataset:
    """Add what all three layouts have: the answers, the subjects and the splits."""
    layout = f"{Path(table.path).name}, {layout}; {'classes' if answers.labels else 'targets'} from "
    layout += _names(table, answers.columns)
    for column in [column for column in table.named(SUBJECT) if column not in answers.columns][:1]:
        fields["subjects"] = one_spelling(table.texts(column, MISSING - {"NA"}))  # NA may be initials
        layout += f"; subjects from {table.names[column]}"
    for column in _split_column(table):
        fields["splits"] = table.texts(column)
    return Dataset(inputs, answers.labels, targets=answers.targets, layout=layout, **fields)


def _named_answers(table: Table, wanted: Wanted) -> _Answers | None:
    """Read the columns that --target names, or else the label, or else valence and arousal."""
    labels, affect = table.named(LABEL), table.named(AFFECT)
    if wanted.target:
        columns = table.require(wanted.target)
    elif affect and (wanted.regression or not labels):
        return _targets(table, affect)
    elif len(labels) > 1:
        raise UsageError(
            f"{table.path} could predict any of {_names(table, labels)}; choose one with --target"
        )
    else:
        columns = labels
    if not columns:
        return None
    fractional = any(map(FRACTION.fullmatch, table.cells(columns[0])))
    if wanted.regression or len(columns) > 1 or fractional:
        return _targets(table, columns)
    return _Answers(columns, one_spelling(table.texts(columns[0], MISSING)))


def _other_answers(table: Table, spare: list[int], wanted: Wanted) -> _Answers:
    """Read what stands beside pictures that have no label: a 0/1 column for each class, or targets."""
    columns = [column for column in spare if any(map(looks_numeric, table.cells(column)))]
    if not columns:
        raise _no_label(table)
    answers = _targets(table, columns)
    values = np.column_stack(list((answers.targets or {}).values()))
    if len(columns) > 1 and is_one_hot(values) and not wanted.regression:
        return _Answers(columns, [table.names[columns[i]] for i in values.argmax(axis=1)])
    if columns != spare:  # the words could be the classes
        raise _no_label(table)
    if wanted.regression or (values % 1).any():
        return answers
    if len(columns) > 1 and np.isin(values, (0, 1)).all():
        line = table.lines[(values.sum(axis=1) != 1).argmax()]
        raise UsageError(f"{table.path}, line {line} is not in exactly one class; mend it, or use --target")
    raise UsageError(
        f"{table.path} has whole numbers in {_names(table, columns)}; name the column of classes with "
        "--target, or predict the numbers with --classifier hi-svr"
    )


def _targets(table: Table, columns: list[int]) -> _Answers:
    values = np.array([table.numbers(row, columns) for row in range(len(table.rows))])
    names = [table.names[column] for column in columns]
    table.require(names)  # no name twice
    names = [key(name) if key(name) in AFFECT else name for name in names]
    return _Answers(columns, targets=dict(zip(names, values.T, strict=True)))


def _spare(table: Table, taken: list[int]) -> list[int]:
    """Return the columns that have no other use and do not count the rows."""
    used = {*taken, *table.named(SUBJECT), *_split_column(table)}
    spare = [
        c for c, name in enumerate(table.names) if c not in used and not ALWAYS_A_COUNTER.fullmatch(key(name))
    ]
    return [column for column in spare if not _counts_rows(table, column)] or spare


def _counts_rows(table: Table, column: int) -> bool:
    """A counter holds each of 0, 1, 2, … or 1, 2, 3, … once, or has a counter's name and never repeats."""
    if not all(row[column].isdecimal() and len(row[column]) < 30 for row in table.rows):
        return False
    numbers = set(map(int, table.cells(column)))
    if len(numbers) < len(table.rows):
        return False
    consecutive = min(numbers) <= 1 and max(numbers) - min(numbers) == len(numbers) - 1
    named = OFTEN_A_COUNTER.fullmatch(key(table.names[column]))
    return bool(named) or (consecutive and len(numbers) >= FEWEST_COUNTED_ROWS)


def _split_column(table: Table) -> list[int]:
    """Return the column that names each row's split, if there is one."""
    for column in table.named(SPLIT):
        names = set(table.cells(column))
        if any(map(split_role, names)):
            for row, name in enumerate(table.cells(column)):
                if name in names and not split_role(name):
                    raise UsageError(f"{table.place(row, column)} is {name!r}, not train, validation or test")
                names.discard(name)
            return [column]
    return []


def _no_label(table: Table) -> UsageError:
    return UsageError(f"{table.path} has no column named label; name the one to predict with --target")


def _names(table: Table, columns: list[int]) -> str:
    return some([table.names[column] for column in columns])
