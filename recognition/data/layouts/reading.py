"""Choosing the reader for a data set's path."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ....errors import UsageError
from ....storage import PathLike, reading
from ..dataset import Dataset
from ..images import is_image
from ..tables import SUFFIXES
from .answers import Task
from .csv_files import csv_dataset
from .folders import folder_dataset
from .tree import Folder


def read_dataset(
    path: PathLike, target: Sequence[str] = (), *, regression: bool = False, class_level: int | None = None
) -> Dataset:
    """Read a folder, a CSV or a .npz, with all of its splits.

    `target` names a CSV's columns to predict. With `regression`, its numeric targets are read in place of
    its labels. `class_level` says which level of nested folders names the classes, from 1 for the outermost.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    task = Task([target] if isinstance(target, str) else target, regression, class_level)
    with reading(path):
        is_folder = path.is_dir()
    if is_folder:
        return folder_dataset(Folder.scan(path), task)
    if suffix == ".npz":
        return _npz_dataset(path)
    if suffix == ".npy":
        raise UsageError(f"{path} has no labels; put .npy files in a folder for each class, or save a .npz")
    if suffix == ".zip":
        raise UsageError(f"{path} is an archive; unpack it and give the folder")
    if suffix not in SUFFIXES and is_image(path):
        raise UsageError(f"{path} is one image; give a folder for each class, or a CSV")
    return csv_dataset(path, task)


def _npz_dataset(path: Path) -> Dataset:
    with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        arrays = {name.lower(): np.asarray(archive[name]) for name in archive.files}
    if "x" not in arrays or "y" not in arrays or arrays["x"].ndim == 0:
        raise UsageError(f"{path} needs arrays named x and y")
    dataset = Dataset.of(arrays["x"], arrays["y"], arrays.get("subjects"))
    return dataset.replace(layout=f"{path.name}, inputs from x and answers from y")
