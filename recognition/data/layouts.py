"""Reads a data set in any of the layouts that people keep faces and vectors in."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from math import isqrt
from pathlib import Path

import numpy as np

from ...errors import UsageError
from ...storage import PathLike, read_bytes
from .dataset import Dataset
from .frames import VIDEOS, entries
from .images import is_image
from .tables import SUFFIXES, Table, is_number, key, looks_numeric, read_table
from .vectors import as_rows

PATH = ("path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path", "video")
LABEL = ("label", "class", "emotion", "expression", "category", "target", "labels")
SUBJECT = ("subject", "subject_id", "person", "person_id", "participant", "participant_id")
EYES = ("left_x", "left_y", "right_x", "right_y")
AFFECT = ("valence", "arousal")

CK_FILE = re.compile(r"(S\d{3})_\d{3}_\d{8}", re.IGNORECASE)
CK_SEQUENCE = re.compile(r"(S\d{3})/(\d{3})/\1_\2_\d{8}")
CK_CLASSES = ("neutral", "anger", "contempt", "disgust", "fear", "happiness", "sadness", "surprise")
JAFFE_FILE = re.compile(r"([A-Z]{2})[.-](AN|DI|FE|HA|NE|SA|SU)\d+\.\d+", re.IGNORECASE)
SYNTHETIC_FILE = re.compile(r"(s\d{3})_\d{4}$")
FER_CLASSES = ("anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral")
PICTURES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".pgm", ".bmp", ".webp", ".heic")
SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}


def read_dataset(path: PathLike, target: Sequence[str] = (), *, regression: bool = False) -> Dataset:
    """From a folder, a CSV or a .npz. `target` names a CSV's columns to predict.

    With `regression`, a CSV's numeric targets are read in place of its labels.
    """
    path = Path(path)
    if path.is_dir():
        return _folder(path, target, regression)
    if path.suffix.lower() == ".npz":
        return _archive(path)
    if path.suffix.lower() == ".npy":
        raise UsageError(f"{path} has no labels; put .npy files in a folder for each class, or save a .npz")
    if path.suffix.lower() not in SUFFIXES and is_image(path):
        raise UsageError(f"{path} is one image; give a folder for each class, or a CSV")
    return _table(read_table(path, (*PATH, *LABEL, *SUBJECT, *AFFECT, *target)), target, regression)


def _folder(root: Path, target: Sequence[str], regression: bool) -> Dataset:
    everything = list(_walk(root, set()))
    files = [f for f in everything if f.suffix.lower() in (*VIDEOS, ".npy") or is_image(f)]
    if any(CK_SEQUENCE.search(f.as_posix()) for f in files):
        return _cohn_kanade(root, everything, files)
    classes = _class_folders(root, files)
    labels = _one_spelling(list(classes.values()))
    listings = [f for f in everything if f.parent == root and f.suffix.lower() in SUFFIXES[:2]]
    jaffe = {f: match for f in files if (match := JAFFE_FILE.match(f.name))}
    if jaffe and len(set(labels)) < 2:
        subjects, labels = ([match[part].upper() for match in jaffe.values()] for part in (1, 2))
        return Dataset(list(jaffe), labels, subjects)
    if len(listings) == 1 and (len(set(labels)) < 2 or regression or target):
        return read_dataset(listings[0], target, regression=regression)
    if not classes:
        raise UsageError(f"{root} has no folder of images for each class, and no one CSV that lists them")
    named = [
        CK_FILE.match(f.stem) or JAFFE_FILE.match(f.name) or SYNTHETIC_FILE.match(f.stem) for f in classes
    ]
    subjects = [match[1].upper() if match else str(f) for match, f in zip(named, classes, strict=True)]
    used = {f.relative_to(root).parts[0] for f in classes}
    empty = [path for path in entries(root) if path.is_dir() and path.name not in used]
    notes = [f"the folder {path} holds no images, so it is not a class" for path in empty]
    return Dataset(list(classes), labels, subjects if any(named) else None, notes=notes)


def _class_folders(root: Path, files: list[Path]) -> dict[Path, str]:
    """Each file's top folder, past those that only wrap the classes: an archive's, or train and test."""
    parts = {f: f.relative_to(root).parts[:-1] for f in files if f.parent != root}
    while parts and all(len(folders) > 1 for folders in parts.values()):
        tops = {folders[0].lower() for folders in parts.values()}
        if len(tops) > 1 and not tops <= SPLITS:
            break
        parts = {f: folders[1:] for f, folders in parts.items()}
    return {f: folders[0] for f, folders in parts.items()}


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())
    for path in entries(folder):
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _walk(path, seen)


def _cohn_kanade(root: Path, everything: list[Path], files: list[Path]) -> Dataset:
    """Each labelled sequence gives its last frame, the apex. The labels may lie beside `root`."""
    beside = root.resolve().parent / "Emotion"
    emotions = [f for f in everything if f.match("*_emotion.txt")] or sorted(beside.glob("*/*/*_emotion.txt"))
    apex, rows = {f.name[:8]: f for f in files if CK_FILE.match(f.name)}, []
    for emotion in emotions:
        code = read_bytes(emotion, 100).decode("ascii", "replace")
        if not is_number(code) or float(code) not in range(len(CK_CLASSES)):
            raise UsageError(f"{emotion} does not hold a CK+ emotion code, 0 to 7")
        if image := apex.get(emotion.name[:8]):
            rows.append((image, CK_CLASSES[int(float(code))], emotion.name[:4]))
    if not rows:
        raise UsageError(f"{root} has CK+ images, but the folder Emotion is neither in it nor beside it")
    return Dataset(*map(list, zip(*rows, strict=True)))


def _archive(path: Path) -> Dataset:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = {name.lower(): archive[name] for name in archive.files}
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    if not {"x", "y"} <= set(arrays):
        raise UsageError(f"{path} needs arrays named x and y")
    return Dataset.of(arrays["x"], arrays["y"], arrays.get("subjects"))


def _table(table: Table, target: Sequence[str], regression: bool) -> Dataset:
    if any(Path(name).suffix.lower() in (*PICTURES, *VIDEOS) for name in table.names):
        raise UsageError(f"{table.path} starts with a file name; add a header row, such as path,label")
    path, pixels, subject = table.find(PATH), table.find(["pixels"]), table.find(SUBJECT)
    if pixels is not None and not any(" " in row[pixels] for row in table.rows):
        pixels = None  # one number, and no picture
    eyes = [table.require(name) for name in EYES] if table.find(EYES) is not None else []
    chosen = [table.require(name) for name in target]
    label = chosen[0] if len(chosen) == 1 else None if chosen else table.find(LABEL)
    affect = [column for name in AFFECT if (column := table.find([name])) is not None]
    taken = {path, pixels, subject, label, table.find(["id"]), table.find(["usage"]), *eyes, *chosen, *affect}
    others = [column for column in range(len(table.names)) if column not in taken]
    rows = range(len(table.rows))

    labels, targets = None, {}
    if label is not None and not regression and not _fractional(table, label):
        labels = _one_spelling(table.texts(label))
    else:
        columns = chosen or affect or ([label] if label is not None else others if path is not None else [])
        if not columns:
            raise UsageError(f"{table.path} has no column named label; name the one to predict with --target")
        targets = {_target_name(table.names[c]): [table.number(row, c) for row in rows] for c in columns}

    names, notes = [], []
    if path is not None:
        inputs = [Path(table.path).parent / text.replace("\\", "/") for text in table.texts(path)]
    elif pixels is not None:
        inputs = [_square(table, row, pixels) for row in rows]
        if labels and label == table.find(["emotion"]) and any(map(looks_numeric, labels)):
            codes = [table.number(row, label or 0) for row in rows]
            labels = [FER_CLASSES[int(code)] if code in range(7) else f"{code:g}" for code in codes]
    else:
        numeric = [c for c in others if any(looks_numeric(row[c]) for row in table.rows)]
        if not numeric:
            raise UsageError(f"{table.path} needs a column named path, or else numbers beside the label")
        inputs, names = (
            as_rows([table.numbers(row, numeric) for row in rows]),
            [table.names[c] for c in numeric],
        )
        notes = [
            f"the column {table.names[c]} holds no numbers and is not used"
            for c in set(others) - set(numeric)
        ]
    pupils = [table.numbers(r, eyes) if any(table.rows[r][c] for c in eyes) else [np.nan] * 4 for r in rows]
    subjects = None if subject is None else _one_spelling(table.texts(subject))
    return Dataset(
        inputs, labels, subjects, targets=targets, eyes=np.array(pupils), columns=names, notes=notes
    )


def _target_name(name: str) -> str:
    return key(name) if key(name) in AFFECT else name


def _fractional(table: Table, column: int) -> bool:
    return any(re.fullmatch(r"[-+−]?\d*[.,]\d*[1-9]\d*", row[column]) for row in table.rows)


def _square(table: Table, row: int, column: int) -> np.ndarray:
    try:
        pixels = np.array(table.rows[row][column].split(), np.uint8)
        return pixels.reshape(isqrt(len(pixels)), isqrt(len(pixels)))
    except (ValueError, OverflowError):
        raise UsageError(
            f"{table.path}, line {table.lines[row]}: pixels must be a square of numbers from 0 to 255"
        ) from None


def _one_spelling(names: list[str]) -> list[str]:
    """Names that differ only in letter case, or as 1 and 1.0 do, take their commonest spelling."""
    plain = [re.sub(r"^(-?\d+)[.,]0+$", r"\1", name) for name in names]
    usual = {name.casefold(): name for name, _ in reversed(Counter(plain).most_common())}
    return [usual[name.casefold()] for name in plain]
