"""Finding what each column of a data set's CSV is for: files, subjects, splits, or counting the rows."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ....errors import UsageError
from ....text import some
from ..files import VIDEOS
from ..splits import split_role
from ..tables import Table, looks_numeric, normal_name

PATH = ("path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path", "video")
LABEL = ("label", "class", "emotion", "expression", "category", "target", "labels")
SUBJECT = ("subject", "subject_id", "person", "person_id", "participant", "participant_id")
SPLIT = ("split", "usage", "set", "subset", "partition")
EYES = ("left_x", "left_y", "right_x", "right_y")
AFFECT = ("valence", "arousal")

MEDIA_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".tif", ".tiff", ".pgm", ".ppm", ".bmp", ".gif", ".webp", ".heic", ".avif"),
    *VIDEOS,
    ".npy",
)
SAMPLED_ROWS = 20

ALWAYS_A_COUNTER = re.compile(r"id|unnamed:_\d+(\.\d+)*")
OFTEN_A_COUNTER = re.compile(
    r"#|n[or]\.?|index|idx|level_0|(row|sample|record|line)_?(id|no|num|number)?|.*_id"
)
FEWEST_COUNTED_ROWS = 10
MOST_COUNTER_DIGITS = 29


def names_of(table: Table, columns: Iterable[int]) -> str:
    """Name some columns for a message."""
    return some([table.names[column] for column in columns])


def has_media_suffix(cell: str) -> bool:
    """Say whether a cell ends as the name of a picture, a video or an array does."""
    return cell.lower().endswith(MEDIA_SUFFIXES)


def listed_path(table: Table, cell: str) -> Path:
    """Return the path in a cell, which is relative to the table and may have Windows's backslashes."""
    return Path(table.path).parent / cell.replace("\\", "/")


def file_columns(table: Table) -> list[int]:
    """Return the columns that list files. They are known by what they hold, and then by their names."""
    named = table.find(PATH)
    holding_files = [column for column in range(len(table.names)) if _holds_files(table, column)]
    if holding_files:
        for column in named:
            if column in holding_files:
                return [column]
        return holding_files
    # Frame folders and pictures may have no suffix, but a column of numbers called `image` is no path.
    for column in named:
        first = table.rows[0][column]
        if not looks_numeric(first) or _exists(table, first):
            return [column]
    return []


def subject_column(table: Table, answer_columns: list[int]) -> int | None:
    """Return the column that names each row's subject, unless the subject is what is predicted."""
    return next((column for column in table.find(SUBJECT) if column not in answer_columns), None)


def split_column(table: Table) -> int | None:
    """Return the column that names each row's split. One that also holds other words is refused."""
    for column in table.find(SPLIT):
        cells = table.cells(column)
        names = dict.fromkeys(cells)
        others = [name for name in names if not split_role(name)]
        if not others:
            return column
        if len(others) < len(names):
            place = table.place(cells.index(others[0]), column)
            raise UsageError(f"{place} is {others[0]!r}, not train, validation or test")
    return None


def free_columns(table: Table, taken: Iterable[int]) -> list[int]:
    """Return the columns that are not `taken`, and hold no subjects, splits or row numbers."""
    used = {*taken, *table.find(SUBJECT), split_column(table)}
    free = [
        column
        for column, name in enumerate(table.names)
        if column not in used and not ALWAYS_A_COUNTER.fullmatch(normal_name(name))
    ]
    without_counters = [column for column in free if not _counts_rows(table, column)]
    # If nothing else is left, what looked like a counter must be the data.
    return without_counters if without_counters else free


def holds_numbers(table: Table, column: int) -> bool:
    """Say whether any cell in a column is a number."""
    return any(looks_numeric(row[column]) for row in table.rows)


def _holds_files(table: Table, column: int) -> bool:
    """Say whether most of a column's first cells name files."""
    cells = [row[column] for row in table.rows[:SAMPLED_ROWS]]
    files = [
        cell for cell in cells if has_media_suffix(cell) or ("/" in cell.strip("/") and _exists(table, cell))
    ]
    return len(files) > len(cells) / 2


def _exists(table: Table, cell: str) -> bool:
    # Path.exists raises an error for text that is too long to be a file's name.
    return os.path.exists(listed_path(table, cell))  # noqa: PTH110


def _counts_rows(table: Table, column: int) -> bool:
    """Say whether a column's whole numbers never repeat, and run up from 0 or 1 or have a counter's name."""
    if not all(row[column].isdecimal() and len(row[column]) <= MOST_COUNTER_DIGITS for row in table.rows):
        return False
    numbers = set(map(int, table.cells(column)))
    if len(numbers) < len(table.rows):
        return False
    if OFTEN_A_COUNTER.fullmatch(normal_name(table.names[column])):
        return True
    is_consecutive = max(numbers) - min(numbers) == len(numbers) - 1
    return is_consecutive and min(numbers) <= 1 and len(numbers) >= FEWEST_COUNTED_ROWS
