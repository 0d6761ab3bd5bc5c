"""Reads a data set in any of the layouts that people keep faces and vectors in."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import UsageError
from ...storage import PathLike, reading
from .columns import Wanted, open_table, table_dataset
from .dataset import Dataset
from .folders import folder_dataset
from .images import is_image
from .tables import SUFFIXES


def read_dataset(
    path: PathLike, target: Sequence[str] = (), *, regression: bool = False, class_level: int | None = None
) -> Dataset:
    """Read a folder, a CSV or a .npz, with all of its splits.

    `target` names a CSV's columns to predict. With `regression`, its numeric targets are read in place of
    its labels. `class_level` says which level of nested folders names the classes, from 1 for the outermost.
    """
    path, wanted = Path(path), Wanted([target] if isinstance(target, str) else target, regression)
    with reading(path):
        is_folder, suffix = path.is_dir(), path.suffix.lower()
    if is_folder:
        return folder_dataset(path, wanted, class_level)
    if suffix == ".npz":
        return _archive(path)
    if suffix == ".npy":
        raise UsageError(f"{path} has no labels; put .npy files in a folder for each class, or save a .npz")
    if suffix == ".zip":
        raise UsageError(f"{path} is an archive; unpack it and give the folder")
    if suffix not in SUFFIXES and is_image(path):
        raise UsageError(f"{path} is one image; give a folder for each class, or a CSV")
    return table_dataset(open_table(path, wanted), wanted)


def _archive(path: Path) -> Dataset:
    with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        arrays = {name.lower(): np.asarray(archive[name]) for name in archive.files}
    if not {"x", "y"} <= set(arrays) or not arrays["x"].ndim:
        raise UsageError(f"{path} needs arrays named x and y")
    dataset = Dataset.of(arrays["x"], arrays["y"], arrays.get("subjects"))
    return dataset.replace(layout=f"{path.name}, inputs from x and answers from y")
