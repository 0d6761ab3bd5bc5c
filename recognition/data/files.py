"""Finding the pictures, videos and arrays in a folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...storage import reading

VIDEOS = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".ogv"),
    *(".mpg", ".mpeg", ".vob", ".m2v", ".mts", ".m2ts", ".ts"),
)
HIDDEN = (".", "__MACOSX", "@eaDir")  # the last two hold what macOS and Synology drives keep about files


def is_video(path: Path) -> bool:
    """Say whether a file's name is that of a video."""
    return path.suffix.lower() in VIDEOS


def entries(folder: Path) -> list[Path]:
    """List what a folder holds, without hidden files, and with frame 2 before frame 10."""
    with reading(folder):
        paths = [path for path in folder.iterdir() if not path.name.startswith(HIDDEN)]
    return sorted(paths, key=_natural_order)


def _natural_order(path: Path) -> tuple[str, str]:
    with_padded_numbers = re.sub(r"\d+", lambda number: number[0].zfill(20), path.name)
    return with_padded_numbers, path.name


def walk(folder: Path, seen: set[Path] | None = None) -> Iterator[Path]:
    """Yield every file under a folder. A folder that links lead to twice is entered once."""
    seen = set() if seen is None else seen
    seen.add(folder.resolve())
    for path in entries(folder):
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from walk(path, seen)
