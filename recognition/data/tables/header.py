"""Telling a table's header from the titles above it and from the data below it."""

from collections import Counter
from typing import NamedTuple

from ....errors import UsageError
from ....storage import PathLike
from .cells import MISSING, is_number, looks_numeric
from .names import normal_name


class Row(NamedTuple):
    """A row's cells, and the number of the line on which it ends."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell]


def find_header(path: PathLike, rows: list[Row], expected: set[str]) -> Row | None:
    """Return the header among a table's opening rows, or None if it has none.

    The header is the first row with an `expected` name, or else the first full row if that is made of words.
    """
    full_rows = _full_rows(rows)
    # A title has a single cell, and may well be a word such as "Labels".
    not_titles = [row for row in rows if len(row.filled) > 1]
    for row in full_rows + not_titles:
        if has_expected_name(row.cells, expected):
            return row

    first = full_rows[0]
    data_starts_earlier = any(row.line < first.line and not is_mostly_words(row.cells) for row in not_titles)
    if data_starts_earlier:
        return None
    if len(full_rows) > 1 and _is_numbered_header(path, first, below=full_rows[1]):
        return first
    return first if is_mostly_words(first.filled) else None


def has_expected_name(cells: list[str], expected: set[str]) -> bool:
    """Say whether a row holds any of the names, which are in their normal form."""
    if not expected:
        return False
    if any(normal_name(cell) in expected for cell in cells if not looks_numeric(cell)):
        return True
    # Names that are numbers could be a row's values, so they count only when all of them are there.
    return len(cells) >= len(expected) and expected <= set(cells)


def is_mostly_words(cells: list[str]) -> bool:
    """Say whether a row reads as a title or a header, and not as numbers."""
    values = [cell for cell in cells if cell not in MISSING]
    words = [cell for cell in values if not looks_numeric(cell) and not is_number(cell)]
    # A title such as "Sizes, 2024," is only half words, but it starts with one and leaves cells empty.
    if words and values[0] == words[0] and len(values) < len(cells):
        return len(words) >= len(values) / 2
    return len(words) > len(values) / 2


def _full_rows(rows: list[Row]) -> list[Row]:
    """Return the rows that fill at least as many cells as most rows do."""
    frequency = Counter(len(row.filled) for row in rows)
    usual = max(frequency, key=lambda count: (frequency[count], count))
    # pandas and R leave the cell above their index empty.
    return [row for row in rows if len(row.filled) >= (usual if row.cells[0] else usual - 1)]


def _is_numbered_header(path: PathLike, row: Row, below: Row) -> bool:
    """Say whether a row is the 0, 1, 2, … that pandas writes over columns with no names."""
    count = len(row.filled)
    if count < 3 or row.filled != [str(number) for number in range(count)]:
        return False
    # pandas writes a point in every float, so whole numbers above such a row are not data.
    if all("." in cell for cell in below.cells[-count:]):
        return True
    if count > 3:  # 0, 1, 2 is a likely row of data, but a longer run is not
        raise UsageError(f"{path}, line {row.line} may be a header or a row; put a row of names on top")
    return False
