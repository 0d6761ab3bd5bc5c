"""The ways in which a cell may spell a number or a missing value."""

import re

MISSING = frozenset(["", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "?"])
"""Programs write these marks in place of a value."""

COMMA_DECIMAL = re.compile(r"[-+]?(\d*|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?")  # 0,5 or 1.200,5
COMMA_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")  # 1,200 or 1,200.5
POINT_DECIMAL = re.compile(r"[-+]?[\d,]*\.\d+([eE][-+]?\d+)?")  # 0.5 or 1,200.5
POINT_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+")  # 1.200
_ANY_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?")
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}", "-", "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}")


def looks_numeric(cell: str) -> bool:
    """Say whether a cell is a number in some country's spelling."""
    return bool(_ANY_NUMBER.fullmatch(cell))


def is_number(cell: str) -> bool:
    """Say whether a cell is a number as programs write them."""
    try:
        float(cell)
    except ValueError:
        return False
    return "_" not in cell  # Python alone reads 1_000 as a number


def without_typography(cell: str) -> str:
    """Replace a typeset minus sign with a hyphen, and drop the fixed spaces between thousands."""
    return cell if cell.isascii() else cell.translate(_TYPOGRAPHY)


def proves_decimal_comma(cell: str) -> bool:
    """Say whether a cell's comma can only be a decimal mark, as in 0,5 but not in 1,500."""
    text = without_typography(cell)
    return bool(COMMA_DECIMAL.fullmatch(text)) and not COMMA_THOUSANDS.fullmatch(text)


def proves_decimal_point(cell: str) -> bool:
    """Say whether a cell's point can only be a decimal mark, as in 0.5 but not in 1.500."""
    text = without_typography(cell)
    return bool(POINT_DECIMAL.fullmatch(text)) and not POINT_THOUSANDS.fullmatch(text)
