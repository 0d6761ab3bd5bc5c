"""Reading the data sets whose file names give the subject or the class: CK+ and JAFFE."""

import re
from pathlib import Path

from ....errors import UsageError
from ....storage import read_bytes
from ..dataset import Dataset
from ..tables import is_number
from .parts import with_note_on_skipped
from .tree import Folder

CK_FILE = re.compile(r"(?P<sequence>(?P<subject>S\d{3})_\d{3})_\d{8}", re.IGNORECASE)  # S005_001_00000011
CK_FILE_IN_PLACE = re.compile(r"(S\d{3})/(\d{3})/\1_\2_\d{8}")  # S005/001/S005_001_00000011
CK_CLASSES = ("neutral", "anger", "contempt", "disgust", "fear", "happiness", "sadness", "surprise")
JAFFE_FILE = re.compile(  # KA.AN1.39
    r"(?P<subject>[A-Z]{2})[.-](?P<label>AN|DI|FE|HA|NE|SA|SU)\d+\.\d+", re.IGNORECASE
)
SYNTHETIC_FILE = re.compile(r"(?P<subject>s\d{3})_\d{4}\.\w+$")  # s003_0010.png, from `write_faces`


def subject_in_name(file: Path) -> str | None:
    """Return the subject of a file from CK+, JAFFE or the synthetic faces, and None for any other file."""
    for pattern in CK_FILE, JAFFE_FILE, SYNTHETIC_FILE:
        if match := pattern.match(file.name):
            return match["subject"].upper()
    return None


def is_jaffe(folder: Folder) -> bool:
    """Say whether pictures with JAFFE's names lie directly in a folder."""
    return any(JAFFE_FILE.match(file.name) for file in folder.own_media)


def jaffe_dataset(folder: Folder) -> Dataset:
    """Read JAFFE, whose file names give the classes and the subjects."""
    matches = {file: match for file in folder.media if (match := JAFFE_FILE.match(file.name))}
    dataset = Dataset(
        list(matches),
        labels=[match["label"].upper() for match in matches.values()],
        subjects=[match["subject"].upper() for match in matches.values()],
        layout="JAFFE; classes and subjects from the file names",
    )
    return with_note_on_skipped(dataset, [file for file in folder.media if file not in matches])


def is_cohn_kanade(folder: Folder) -> bool:
    """Say whether a folder holds CK+ frames in that data set's own subfolders."""
    return any(CK_FILE_IN_PLACE.search(file.as_posix()) for file in folder.media)


def cohn_kanade_dataset(folder: Folder) -> Dataset:
    """Read the last frame of each labelled CK+ sequence, which shows the expression at its peak."""
    last_frames = {}
    for file in folder.media:  # in order, so a later frame replaces an earlier one
        if match := CK_FILE.match(file.name):
            last_frames[match["sequence"]] = file
    images, labels, subjects = [], [], []
    for file in _emotion_files(folder):
        label, match = _read_emotion(file), CK_FILE.match(file.name)
        if match and match["sequence"] in last_frames:
            images.append(last_frames[match["sequence"]])
            labels.append(label)
            subjects.append(match["subject"])
    if not images:
        raise UsageError(
            f"{folder.path} has CK+ images, but the folder Emotion is neither in it nor beside it"
        )
    return Dataset(images, labels, subjects, layout="CK+; the last frame of each labelled sequence")


def _emotion_files(folder: Folder) -> list[Path]:
    """Return the files that hold the labels of CK+, which lie in the folder or beside it."""
    inside = [file for file in folder.other_files if file.match("*_emotion.txt")]
    if inside:
        return inside
    return sorted(folder.path.resolve().parent.glob("Emotion/*/*/*_emotion.txt"))


def _read_emotion(file: Path) -> str:
    code = read_bytes(file, limit=100).decode("ascii", "replace")
    if not is_number(code) or float(code) not in range(len(CK_CLASSES)):
        raise UsageError(f"{file} does not hold a CK+ emotion code, 0 to 7")
    return CK_CLASSES[int(float(code))]
