"""Videos and folders of frames."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import UsageError
from .images import MAX_PIXELS, is_image

VIDEOS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".3gp", ".ogv")
# Containers only: a playlist under one of these names could point to other files or hosts.
CONTAINERS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,flv,ogg"


class Frame(NamedTuple):
    picture: Any
    time: float | None = None


def has_frames(source: Any) -> bool:
    return isinstance(source, str | Path) and (Path(source).suffix.lower() in VIDEOS or Path(source).is_dir())


def frames(path: Path) -> Iterator[Frame]:
    if not path.is_dir():
        yield from _video(path)
    elif pictures := [file for file in entries(path) if file.is_file() and is_image(file)]:
        yield from map(Frame, pictures)
    else:
        raise UsageError(f"{path} holds no images")


def entries(folder: Path) -> list[Path]:
    """What a folder holds, without hidden files, and with frame 2 before frame 10."""
    try:
        paths = [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX", "@eaDir"))]
    except OSError as error:
        raise UsageError(f"cannot read {folder}: {error.strerror}") from error
    return sorted(paths, key=lambda path: (re.sub(r"\d+", lambda run: run[0].zfill(20), path.name), path))


def _video(path: Path) -> Iterator[Frame]:
    try:
        import av
        from av.error import FFmpegError
    except ImportError:
        raise UsageError(f"{path} is a video, which needs deadpan's `video` extra") from None
    try:
        with path.open("rb") as file, av.open(file, "r", options={"format_whitelist": CONTAINERS}) as video:
            if not video.streams.video:
                raise UsageError(f"{path} has no picture track")
            stream = video.streams.video[0]
            if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
                raise UsageError(f"{path} is over the limit of {MAX_PIXELS:,} pixels")
            stream.codec_context.thread_type = "AUTO"
            for frame in video.decode(stream):
                yield Frame(np.rot90(frame.to_ndarray(format="gray"), round(frame.rotation / 90)), frame.time)
    except (OSError, FFmpegError) as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
