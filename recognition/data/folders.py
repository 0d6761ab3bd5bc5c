"""Data sets in a folder. Each layout has a test that it fits and a reader; a doubtful folder is refused."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ...errors import UsageError
from ...storage import read_bytes
from ...text import some
from .columns import MEDIA, Wanted, file_columns, open_table, table_dataset
from .dataset import Dataset, one_spelling
from .files import entries, is_video, walk
from .images import is_image
from .splits import TEST, TRAINING, split_role
from .tables import is_number, match_columns

CK_FILE = re.compile(r"(S\d{3})_\d{3}_\d{8}", re.IGNORECASE)
CK_SEQUENCE = re.compile(r"(S\d{3})/(\d{3})/\1_\2_\d{8}")
CK_CLASSES = ("neutral", "anger", "contempt", "disgust", "fear", "happiness", "sadness", "surprise")
JAFFE_FILE = re.compile(r"([A-Z]{2})[.-](AN|DI|FE|HA|NE|SA|SU)\d+\.\d+", re.IGNORECASE)
SYNTHETIC_FILE = re.compile(r"(s\d{3})_\d{4}$")
EXPRESSION = re.compile(
    r"ang(er|ry)|contempt|disgust|fear|happ|joy|neutral|sad(ness)?$|smil|surpri", re.IGNORECASE
)
UNREAD_LISTING = re.compile(r"(metadata|labels?|annotations?)\.(jsonl?|parquet|xlsx?|ods)", re.IGNORECASE)
MOST_TABLES_TRIED = 50


class _Unlabelled(UsageError):
    """Nothing gives the classes of a folder's pictures, as is usual for a competition's test split."""


@dataclass(frozen=True)
class _Folder:
    """A folder with every picture, video and array (`media`) and every other file anywhere under it."""

    path: Path
    media: list[Path]
    others: list[Path]

    @cached_property
    def children(self) -> list["_Folder"]:
        """The folders directly inside that hold media."""
        depth, media, others = len(self.path.parts), defaultdict(list), defaultdict(list)
        for files, groups in (self.media, media), (self.others, others):
            for file in files:
                if len(file.parts) > depth + 1:
                    groups[file.parts[depth]].append(file)
        return [_Folder(self.path / name, files, others[name]) for name, files in media.items()]

    @cached_property
    def loose(self) -> list[Path]:
        """The media directly inside."""
        return [file for file in self.media if len(file.parts) == len(self.path.parts) + 1]

    @cached_property
    def tables(self) -> list[Path]:
        """The CSV files anywhere under the folder, the nearest first."""
        tables = [file for file in self.others if file.suffix.lower() in (".csv", ".tsv")]
        return sorted(tables, key=lambda file: len(file.parts))[:MOST_TABLES_TRIED]

    @cached_property
    def listings(self) -> list[Path]:
        """The tables that list files."""
        return [file for file in self.tables if _lists_files(file)]

    @property
    def notes(self) -> list[str]:
        """A note on the folders inside that look like classes, but are empty."""
        full = {child.path for child in self.children}
        empty = [path.name for path in entries(self.path) if path.is_dir() and path not in full]
        return [f"the folder {some(empty)} holds no images, so it is not a class"] if full and empty else []

    @property
    def is_jaffe(self) -> bool:
        """Whether the folder holds pictures with JAFFE's names."""
        return any(JAFFE_FILE.match(file.name) for file in self.loose)

    @property
    def is_labelled(self) -> bool:
        """Whether the folder could be a data set by itself, and not just a heap of pictures."""
        return bool(self.children or self.listings)


def folder_dataset(root: Path, wanted: Wanted, class_level: int | None) -> Dataset:
    """Read a folder. `class_level` says which level of nested folders names the classes."""
    media, others = [], []
    for file in walk(root):
        (media if is_video(file) or file.suffix.lower() == ".npy" or is_image(file) else others).append(file)
    return _read(_Folder(root, media, others), wanted, class_level)


def _read(folder: _Folder, wanted: Wanted, class_level: int | None) -> Dataset:
    tables = folder.listings if folder.media else folder.tables
    if own := [file for file in tables if file.parent == folder.path]:
        return _listed(folder, own, wanted)
    for file in folder.others:
        if file.parent == folder.path and UNREAD_LISTING.fullmatch(file.name) and not class_level:
            raise UsageError(
                f"{file} may hold the labels; save it as CSV, or give --class-level 1 to ignore it"
            )
    if any(CK_SEQUENCE.search(file.as_posix()) for file in folder.media):
        return _cohn_kanade(folder)

    children = folder.children
    holding = {child.path for child in children}
    for file in folder.listings:
        if holding.isdisjoint(file.parents):
            raise _listing_passed_over(file)
    if any(split_role(child.path.name) and (child.is_labelled or child.is_jaffe) for child in children):
        return _splits(folder, wanted, class_level)
    if folder.is_jaffe and len(children) < 2:
        return _jaffe(folder)
    if len(children) == 1 and (children[0].is_labelled or children[0].is_jaffe):  # an archive's wrapper
        return _noting_strays(_read(children[0], wanted, class_level), folder.loose)
    if not children:
        raise _Unlabelled(f"{folder.path} has no folder of images for each class, and no CSV that lists them")
    if folder.listings:
        if not all(child.listings for child in children):
            raise _listing_passed_over(folder.listings[0])
        return _joined([_read(child, wanted, class_level) for child in children])
    return _class_folders(folder, class_level)


def _lists_files(path: Path) -> bool:
    try:
        table = open_table(path, Wanted())
    except UsageError:
        # A listing with a fault must be reported, where any other broken table is none of our business.
        text = read_bytes(path).lower()
        return any(suffix.encode() in text for suffix in MEDIA)
    return bool(file_columns(table)) or any(
        cell.lower().endswith(MEDIA) for cell in table.names + table.rows[0]
    )


def _listing_passed_over(file: Path) -> UsageError:
    return UsageError(
        f"{file} lists files, but the folders could name the classes too; give it, or move it away"
    )


def _listed(folder: _Folder, tables: list[Path], wanted: Wanted) -> Dataset:
    """Read the folder's one table, or its table for each split, such as train.csv and test.csv."""
    if len(tables) == 1:
        dataset = table_dataset(open_table(tables[0], wanted), wanted)
    elif all(split_role(file.stem) for file in tables):
        parts = {file.stem: table_dataset(open_table(file, wanted), wanted) for file in tables}
        dataset = _joined([part.replace(splits=[name] * len(part)) for name, part in parts.items()])
    else:
        raise UsageError(
            f"{folder.path} has several tables ({some([t.name for t in tables])}); give one of them"
        )
    listed = {source for source in dataset.inputs if isinstance(source, Path)}
    unlisted = [file for file in folder.media if file not in listed and file.parent not in listed]
    dataset = dataset.replace(notes=(*dataset.notes, *folder.notes))
    return _noting_strays(dataset, unlisted, "that no table lists")


def _splits(folder: _Folder, wanted: Wanted, class_level: int | None) -> Dataset:
    parts, strays = [], list(folder.loose)
    for child in folder.children:
        name = child.path.name
        if not split_role(name):
            strays += child.media
            continue
        try:
            part = _read(child, wanted, class_level)
        except _Unlabelled:
            if split_role(name) == TRAINING:
                raise
            strays += child.media
        else:
            parts.append(part.replace(splits=[name] * len(part)))
    roles = {split_role(child.path.name) for child in folder.children}
    if not parts or (None in roles and TRAINING not in roles):
        raise UsageError(
            f"{folder.path} mixes splits with other folders; give the folder that holds the classes"
        )
    return _noting_strays(_joined(parts), strays)


def _class_folders(folder: _Folder, class_level: int | None) -> Dataset:
    names = [child.path.name for child in folder.children]
    inner = Counter(inside.path.name for child in folder.children for inside in child.children)
    by_split = bool(inner) and all(map(split_role, inner)) and not any(c.loose for c in folder.children)
    if class_level is None:
        _check_classes(folder, names, Counter() if by_split else inner)
    level = len(folder.path.parts) + (class_level or 1) - 1
    files = [file for file in folder.media if len(file.parts) > level + 1]
    if not files:
        raise _Unlabelled(f"{folder.path} has no images in folders {class_level} deep")

    people = [
        CK_FILE.match(f.stem) or JAFFE_FILE.match(f.name) or SYNTHETIC_FILE.match(f.stem) for f in files
    ]
    subjects = [match[1].upper() if match else ascii(file) for match, file in zip(people, files, strict=True)]
    dataset = Dataset(
        files,
        one_spelling([file.parts[level] for file in files]),
        subjects if any(people) else None,
        splits=[file.parts[len(folder.path.parts) + 1] for file in files] if by_split else None,
        layout="a folder for each class" + ("; subjects from the file names" if any(people) else ""),
        notes=folder.notes,
    )
    return _noting_strays(dataset, [file for file in folder.media if len(file.parts) <= level + 1])


def _check_classes(folder: _Folder, names: list[str], inner: Counter[str]) -> None:
    """Refuse folders that may well be splits or people. `inner` counts the names one level further down."""
    splits = [name for name in names if split_role(name)]
    # `train` among vehicles, or `valid` beside `invalid`, is a class.
    if len(splits) > 1 or TEST in map(split_role, splits):
        raise UsageError(
            f"{folder.path} has {some(splits)} with no folder for each class inside; "
            "list the labels in a CSV, or give --class-level 1 if these are classes"
        )
    if len(names) == 1 and not inner:
        raise _Unlabelled(f"training needs at least two classes, and {folder.path} has only {names[0]}")
    inner_could_be_classes = any(count > 1 or EXPRESSION.match(name) for name, count in inner.items())
    if inner_could_be_classes and 2 * sum(bool(EXPRESSION.match(name)) for name in names) <= len(names):
        raise UsageError(
            f"in {folder.path}, the classes could be {some(names, 3)} or {some(list(inner), 3)}; "
            "give --class-level 1 for the outer folders or 2 for the inner ones"
        )


def _jaffe(folder: _Folder) -> Dataset:
    matches = {file: match for file in folder.media if (match := JAFFE_FILE.match(file.name))}
    subjects, labels = ([match[part].upper() for match in matches.values()] for part in (1, 2))
    dataset = Dataset(
        list(matches), labels, subjects, layout="JAFFE; classes and subjects from the file names"
    )
    return _noting_strays(dataset, [file for file in folder.media if file not in matches])


def _cohn_kanade(folder: _Folder) -> Dataset:
    """Each labelled sequence gives its last frame, the apex. The labels may lie beside the folder."""
    beside = folder.path.resolve().parent / "Emotion"
    emotions = [file for file in folder.others if file.match("*_emotion.txt")]
    apex, rows = {file.name[:8]: file for file in folder.media if CK_FILE.match(file.name)}, []
    for emotion in emotions or sorted(beside.glob("*/*/*_emotion.txt")):
        code = read_bytes(emotion, 100).decode("ascii", "replace")
        if not is_number(code) or float(code) not in range(len(CK_CLASSES)):
            raise UsageError(f"{emotion} does not hold a CK+ emotion code, 0 to 7")
        if image := apex.get(emotion.name[:8]):
            rows.append((image, CK_CLASSES[int(float(code))], emotion.name[:4]))
    if not rows:
        raise UsageError(
            f"{folder.path} has CK+ images, but the folder Emotion is neither in it nor beside it"
        )
    images, labels, subjects = map(list, zip(*rows, strict=True))
    return Dataset(images, labels, subjects, layout="CK+; the last frame of each labelled sequence")


def _noting_strays(dataset: Dataset, files: list[Path], why: str = "that are in no class") -> Dataset:
    if not files:
        return dataset
    note = f"passed over {len(files):,} files {why}: {some(list(map(str, files)), 3)}"
    return dataset.replace(notes=(*dataset.notes, note))


def _joined(parts: list[Dataset]) -> Dataset:
    """Put the parts of a data set end to end. They must have the same columns and kind of answer."""
    first = parts[0]
    if len({(part.labels is None, frozenset(part.targets), bool(part.columns)) for part in parts}) > 1:
        raise UsageError(f"the parts of the data set differ: {some([part.layout for part in parts])}")

    def inputs(part: Dataset) -> list:
        if not first.columns:
            return list(part.inputs)
        return list(np.asarray(part.inputs)[:, match_columns(first.columns, part.columns, part.layout)])

    def column(name: str) -> list[str] | None:
        values = [getattr(part, name) for part in parts]
        return None if any(v is None for v in values) else one_spelling(np.concatenate(values).tolist())

    return Dataset(
        [source for part in parts for source in inputs(part)],
        column("labels"),
        column("subjects"),
        targets={name: np.concatenate([part.targets[name] for part in parts]) for name in first.targets},
        eyes=np.concatenate([part.eyes for part in parts]),
        splits=column("splits"),
        columns=first.columns,
        layout=first.layout,
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
    )
