"""Reading a data set that has a folder for each class."""

import re
from collections import Counter

from ....errors import UsageError
from ....text import some
from ..dataset import Dataset, unify_spellings
from ..splits import TEST, split_role
from .known_sets import subject_in_name
from .parts import with_note_on_skipped
from .tree import Folder

EXPRESSION = re.compile(
    r"ang(er|ry)|contempt|disgust|fear|happ|joy|neutral|sad(ness)?$|smil|surpri", re.IGNORECASE
)


class Unlabelled(UsageError):
    """Nothing gives the classes of a folder's pictures, as is usual for a competition's test split."""


def class_folders_dataset(folder: Folder, class_level: int | None) -> Dataset:
    """Take the folders `class_level` deep as the classes. With no level, the outermost must clearly be so."""
    has_inner_splits = _has_splits_inside_classes(folder)
    if class_level is None:
        _check_not_splits(folder)
        _check_outer_level(folder, [] if has_inner_splits else _inner_names(folder))
    level = class_level or 1
    files = [file for file in folder.media if len(folder.folders_to(file)) >= level]
    too_shallow = [file for file in folder.media if len(folder.folders_to(file)) < level]
    if not files:
        raise Unlabelled(f"{folder.path} has no images in folders {level} deep")

    layout, subjects = "a folder for each class", None
    known_subjects = list(map(subject_in_name, files))
    if any(known_subjects):
        layout += "; subjects from the file names"
        # A file whose name gives no subject counts as a person of its own.
        subjects = [subject or ascii(file) for subject, file in zip(known_subjects, files, strict=True)]
    dataset = Dataset(
        files,
        labels=unify_spellings([folder.folders_to(file)[level - 1] for file in files]),
        subjects=subjects,
        splits=[folder.folders_to(file)[1] for file in files] if has_inner_splits else None,
        layout=layout,
        notes=folder.notes_on_empty_folders(),
    )
    return with_note_on_skipped(dataset, too_shallow)


def _inner_names(folder: Folder) -> list[str]:
    """Return the names of the folders two levels down, with their repeats."""
    return [inner.path.name for outer in folder.subfolders for inner in outer.subfolders]


def _has_splits_inside_classes(folder: Folder) -> bool:
    """Say whether every picture in a subfolder lies under a split, as in happy/train/ and happy/test/."""
    if any(outer.own_media for outer in folder.subfolders):
        return False
    return all(map(split_role, _inner_names(folder)))


def _check_not_splits(folder: Folder) -> None:
    """Refuse subfolders whose names may well be splits."""
    splits = [subfolder.path.name for subfolder in folder.subfolders if split_role(subfolder.path.name)]
    # `train` among vehicles, or `valid` beside `invalid`, is a class.
    if len(splits) > 1 or TEST in map(split_role, splits):
        raise UsageError(
            f"{folder.path} has {some(splits)} with no folder for each class inside; "
            "list the labels in a CSV, or give --class-level 1 if these are classes"
        )


def _check_outer_level(folder: Folder, inner_names: list[str]) -> None:
    """Refuse subfolders that are too few to be the classes, or whose own subfolders could be."""
    names = [subfolder.path.name for subfolder in folder.subfolders]
    if len(names) == 1 and not inner_names:
        raise Unlabelled(f"training needs at least two classes, and {folder.path} has only {names[0]}")
    inner = Counter(inner_names)
    inner_could_be_classes = any(count > 1 or EXPRESSION.match(name) for name, count in inner.items())
    outer_are_expressions = len(list(filter(EXPRESSION.match, names))) > len(names) / 2
    if inner_could_be_classes and not outer_are_expressions:
        raise UsageError(
            f"in {folder.path}, the classes could be {some(names, 3)} or {some(list(inner), 3)}; "
            "give --class-level 1 for the outer folders or 2 for the inner ones"
        )
