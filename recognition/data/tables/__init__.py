"""Reading CSV files as spreadsheets save them: with any common separator, a title or decimal commas."""

from .cells import MISSING, is_number, looks_numeric
from .names import match_columns, normal_name
from .reading import SPREADSHEETS, SUFFIXES, open_text, read_table
from .table import Table

__all__ = [
    "MISSING",
    "SPREADSHEETS",
    "SUFFIXES",
    "Table",
    "is_number",
    "looks_numeric",
    "match_columns",
    "normal_name",
    "open_text",
    "read_table",
]
