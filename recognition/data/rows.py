"""Reading rows of values from arrays, pandas objects, mappings and .npy files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UsageError
from ...storage import PathLike, reading
from .dataset import column_names, dense
from .tables import match_columns


def select_columns(source: Any, columns: tuple[str, ...]) -> Any:
    """Return a source's values. If it names them, they are those of the given `columns`, in that order."""
    is_series = hasattr(source, "iloc") and source.ndim == 1
    if isinstance(source, Mapping) or is_series:
        names, values = list(source.keys()), [value for _, value in source.items()]
        if columns and all(isinstance(name, str) for name in names):
            return [values[position] for position in match_columns(columns, names, "the input")]
        return values
    if not columns:
        return source
    if names := column_names(source):
        return dense(source)[:, match_columns(columns, names, "the input")]
    if isinstance(source, np.ndarray | np.void) and (fields := source.dtype.names):  # NumPy's records
        found = [fields[position] for position in match_columns(columns, fields, "the input")]
        return np.column_stack([source[field].astype(object) for field in found])
    if hasattr(source, "_asdict"):  # a row of `DataFrame.itertuples`
        return select_columns(source._asdict(), columns)  # pyright: ignore[reportAttributeAccessIssue]
    return source


def as_cells(values: Any) -> np.ndarray:
    """Return one row or several as a matrix in which each cell keeps its own type."""
    cells = np.array(values, object) if isinstance(values, list | tuple) else dense(values)
    return np.atleast_2d(cells)


def as_rows(values: Any) -> np.ndarray:
    """Return one vector or several as a matrix of real numbers."""
    not_real = UsageError("vectors must be rows of real numbers, all of one length")
    try:
        rows = np.atleast_2d(dense(values))
        if rows.dtype.kind not in "buifc":
            rows = rows.astype(float)
    except (TypeError, ValueError):
        raise not_real from None
    if np.iscomplexobj(rows):
        raise not_real
    if rows.ndim != 2 or not rows.size:
        raise UsageError(f"vectors must be rows of numbers, not an array of shape {rows.shape}")
    return rows


def read_vectors(path: PathLike) -> np.ndarray:
    """Read the rows of a .npy file."""
    with reading(path):
        with Path(path).open("rb") as file:
            if not file.read(8).startswith(np.lib.format.MAGIC_PREFIX):
                raise UsageError(f"the model takes vectors, and {path} is not a CSV or a .npy of numbers")
        # The file is mapped, so that its header cannot claim more than it holds.
        array = np.lib.format.open_memmap(path, "r")
    try:
        return as_rows(array)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
