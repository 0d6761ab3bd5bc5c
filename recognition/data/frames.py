"""Videos, folders of frames, and iterables of frames."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from ...errors import UsageError
from ...storage import reading
from .files import entries, is_video
from .images import MAX_PIXELS, begins_as_image, is_image
from .sources import is_file, is_path, is_pipe, name_of, opened

# Containers only: a playlist under a video's name could point to other files or hosts.
CONTAINERS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,flv,ogg"
TRANSPORT_PACKETS = (188, 192, 204)
VIDEO_START = re.compile(
    rb"""
      ....(ftyp(?!hei|mif1|msf1)|moov|mdat|wide|free)  # MP4 and QuickTime, but not HEIC
    | RIFF....AVI | \x1a\x45\xdf\xa3                   # AVI and Matroska
    | \0\0\x01[\xba\xb3] | (....)?G.{187}(....)?G      # MPEG's program, video and transport streams
    | \x30\x26\xb2\x75 | FLV | OggS                    # ASF, Flash and Ogg
    """,
    re.DOTALL | re.VERBOSE,
)
"""How those containers begin, which tells an uploaded video from a damaged picture."""


class Frame(NamedTuple):
    """A picture's pixels or path and, in a video, its time in seconds."""

    picture: Any
    time: float | None = None


def has_frames(source: Any) -> bool:
    """Say whether a source is a folder or a video. A path is known by its name, and the rest by content."""
    if is_path(source):
        return is_video(Path(source)) or Path(source).is_dir()
    if not is_file(source) or is_pipe(source) or begins_as_image(source):
        return False
    with opened(source) as file:
        return VIDEO_START.match(file.read(512)) is not None


def frames(source: Any) -> Iterator[Frame]:
    """Yield the frames of a video, of a folder of pictures, or of any iterable of pictures.

    A video that is cut short raises UsageError after its last frame.
    """
    if is_path(source) and Path(source).is_dir():
        pictures = [file for file in entries(Path(source)) if file.is_file() and is_image(file)]
        if not pictures:
            raise UsageError(f"{source} holds no images")
        yield from map(Frame, pictures)
    elif is_pipe(source):
        with reading(name_of(source)):
            yield from _video(source, name_of(source))  # as it comes, because a live stream has no end
    elif is_file(source):
        with opened(source) as file:
            yield from _video(file, name_of(source))
    elif isinstance(source, Iterable):
        yield from map(Frame, source)
    else:
        raise UsageError(f"expected a video or an iterable of frames, not {type(source).__name__}")


def _video(file: IO[bytes], name: str) -> Iterator[Frame]:
    try:
        import av
    except ImportError:
        raise UsageError(f"{name} is a video, which needs deadpan's `video` extra") from None
    options = {"format_whitelist": CONTAINERS}
    # Before PyAV 19, a title that is not UTF-8 raised an error unless this option was given.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    with av.open(file, "r", container_options=options, **lenient) as video:
        stream = _picture_track(name, video)
        end, last, damaged = 0.0, None, False
        for packet in video.demux():
            if packet.size:
                damaged = packet.is_corrupt
                end = max(end, _end_of(packet))
            if packet.stream.index == stream.index:
                for last in stream.decode(packet):
                    yield Frame(_as_displayed(last, stream.sample_aspect_ratio), last.time)
        if last is None:
            raise UsageError(f"{name} holds no frames")
        if damaged or last.is_corrupt or _ends_early(video, stream, end):
            raise UsageError(f"{name} is cut short after {last.time or 0:.1f} s")


def _end_of(packet: Any) -> float:
    """Return the time at which a packet ends, in seconds. Any of its fields may be missing."""
    start = packet.dts if packet.pts is None else packet.pts
    return float(((start or 0) + (packet.duration or 0)) * (packet.time_base or 0))


def _picture_track(name: str, video: Any) -> Any:
    if not video.streams.video:
        raise UsageError(f"{name} has no picture track")
    stream = video.streams.video[0]
    decoder = stream.codec_context
    if decoder is None:
        raise UsageError(f"{name} uses a codec that PyAV cannot decode; convert it to H.264")
    stretch = float(stream.sample_aspect_ratio or 1)
    if decoder.width * decoder.height * max(stretch, 1 / stretch) > MAX_PIXELS:
        raise UsageError(f"{name} is over the limit of {MAX_PIXELS:,} pixels")
    decoder.thread_type = "AUTO"
    return stream


def _ends_early(video: Any, stream: Any, end: float) -> bool:
    """Say whether the last packet of any track ends well before the length that the header declares."""
    if video.format.name == "mpegts":
        # It declares no length, but is a whole number of packets. A pipe has no size to check.
        return video.size > 0 and all(video.size % size for size in TRANSPORT_PACKETS)
    declared = (video.duration or 0) / 1e6
    if video.format.name == "avi":  # FFmpeg shortens the duration of a cut AVI, but not its count of frames
        declared = float(stream.frames * stream.time_base)
    return declared - end > max(2.5 / float(stream.guessed_rate or 25), 0.02 * declared)


def _as_displayed(frame: Any, pixel_aspect: Any) -> np.ndarray:
    """Return a frame in grey as a player shows it: with square pixels, then turned and mirrored."""
    stretch = float(pixel_aspect or 1)
    width, height = round(frame.width * max(stretch, 1)), round(frame.height / min(stretch, 1))
    pixels = frame.to_ndarray(format="gray", width=width, height=height)
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    # The point (x, y) is shown at (a·x + c·y, b·x + d·y).
    (a, b), (c, d) = np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2].tolist()
    pixels, across, down = (pixels, a, d) if abs(a) >= abs(b) else (pixels.T, c, b)
    return pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
