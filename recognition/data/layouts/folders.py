"""Working out which layout a folder has. A folder that could be read in two ways is refused."""

import re
from pathlib import Path

from ....errors import UsageError
from ....text import some
from ..dataset import Dataset
from ..splits import TRAINING, split_role
from .answers import Task
from .class_folders import Unlabelled, class_folders_dataset
from .csv_files import csv_dataset
from .known_sets import cohn_kanade_dataset, is_cohn_kanade, is_jaffe, jaffe_dataset
from .parts import as_split, concatenate, with_note_on_skipped
from .tree import Folder

UNREADABLE_LISTING = re.compile(r"(metadata|labels?|annotations?)\.(jsonl?|parquet|xlsx?|ods)", re.IGNORECASE)


def folder_dataset(folder: Folder, task: Task) -> Dataset:
    """Read a folder in the first layout that fits it. A table outranks the names of folders."""
    own_tables = folder.directly_inside(folder.listings if folder.media else folder.tables)
    if own_tables:
        return _from_own_tables(folder, own_tables, task)
    if not task.class_level:
        _check_no_unreadable_listing(folder)
    if is_cohn_kanade(folder):
        return cohn_kanade_dataset(folder)
    _check_no_listing_apart_from_media(folder)

    subfolders = folder.subfolders
    if any(split_role(subfolder.path.name) and _could_be_dataset(subfolder) for subfolder in subfolders):
        return _from_split_folders(folder, task)
    if is_jaffe(folder) and len(subfolders) < 2:
        return jaffe_dataset(folder)
    if len(subfolders) == 1 and _could_be_dataset(subfolders[0]):  # as an unpacked archive often has
        return with_note_on_skipped(folder_dataset(subfolders[0], task), folder.own_media)
    if not subfolders:
        raise Unlabelled(f"{folder.path} has no folder of images for each class, and no CSV that lists them")
    if all(subfolder.listings for subfolder in subfolders):
        return concatenate([folder_dataset(subfolder, task) for subfolder in subfolders])
    if folder.listings:
        raise _listing_or_folders(folder.listings[0])
    return class_folders_dataset(folder, task.class_level)


def _could_be_dataset(folder: Folder) -> bool:
    """Say whether a folder has something that could label its pictures."""
    return bool(folder.subfolders or folder.listings) or is_jaffe(folder)


def _check_no_unreadable_listing(folder: Folder) -> None:
    for file in folder.directly_inside(folder.other_files):
        if UNREADABLE_LISTING.fullmatch(file.name):
            raise UsageError(
                f"{file} may hold the labels; save it as CSV, or give --class-level 1 to ignore it"
            )


def _check_no_listing_apart_from_media(folder: Folder) -> None:
    """Refuse a listing in a folder without media, such as annotations/, which would never be read."""
    with_media = {subfolder.path for subfolder in folder.subfolders}
    for file in folder.listings:
        if with_media.isdisjoint(file.parents):
            raise _listing_or_folders(file)


def _listing_or_folders(listing: Path) -> UsageError:
    return UsageError(
        f"{listing} lists files, but the folders could name the classes too; give it, or move it away"
    )


def _from_own_tables(folder: Folder, tables: list[Path], task: Task) -> Dataset:
    """Read the folder's one table, or its table for each split, such as train.csv and test.csv."""
    if len(tables) == 1:
        dataset = csv_dataset(tables[0], task)
    elif all(split_role(table.stem) for table in tables):
        dataset = concatenate([as_split(csv_dataset(table, task), table.stem) for table in tables])
    else:
        names = some([table.name for table in tables])
        raise UsageError(f"{folder.path} has several tables ({names}); give one of them")
    dataset = dataset.replace(notes=(*dataset.notes, *folder.notes_on_empty_folders()))
    listed = {source for source in dataset.inputs if isinstance(source, Path)}
    unlisted = [file for file in folder.media if file not in listed and file.parent not in listed]
    return with_note_on_skipped(dataset, unlisted, "that no table lists")


def _from_split_folders(folder: Folder, task: Task) -> Dataset:
    """Read each subfolder that names a split. Only the training split must have labels."""
    parts, skipped = [], list(folder.own_media)
    for subfolder in folder.subfolders:
        name = subfolder.path.name
        if not split_role(name):
            skipped += subfolder.media
            continue
        try:
            parts.append(as_split(folder_dataset(subfolder, task), name))
        except Unlabelled:
            if split_role(name) == TRAINING:
                raise
            skipped += subfolder.media
    roles = {split_role(subfolder.path.name) for subfolder in folder.subfolders}
    others_could_be_training = None in roles and TRAINING not in roles
    if not parts or others_could_be_training:
        raise UsageError(
            f"{folder.path} mixes splits with other folders; give the folder that holds the classes"
        )
    return with_note_on_skipped(concatenate(parts), skipped)
