"""Videos and folders of frames."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import UsageError
from ...storage import reading
from .files import entries, is_video
from .images import MAX_PIXELS, is_image

# Containers only: a playlist under a video's name could point to other files or hosts.
CONTAINERS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,flv,ogg"
TRANSPORT_PACKETS = (188, 192, 204)


class Frame(NamedTuple):
    """A picture's pixels or path and, in a video, its time in seconds."""

    picture: Any
    time: float | None = None


def has_frames(source: Any) -> bool:
    """Say whether a source is the path of a video or of a folder."""
    return isinstance(source, str | Path) and (is_video(Path(source)) or Path(source).is_dir())


def frames(path: Path) -> Iterator[Frame]:
    """Yield the frames of a video or a folder. A video that is cut short raises after its last frame."""
    if not path.is_dir():
        yield from _video(path)
    elif pictures := [file for file in entries(path) if file.is_file() and is_image(file)]:
        yield from map(Frame, pictures)
    else:
        raise UsageError(f"{path} holds no images")


def _video(path: Path) -> Iterator[Frame]:
    try:
        import av
    except ImportError:
        raise UsageError(f"{path} is a video, which needs deadpan's `video` extra") from None
    options = {"format_whitelist": CONTAINERS}
    with (
        reading(path),
        path.open("rb") as file,
        av.open(file, "r", container_options=options, metadata_errors="replace") as video,
    ):
        stream = _picture_track(path, video)
        end, last, damaged = 0.0, None, False
        for packet in video.demux():
            if packet.size:
                damaged = packet.is_corrupt
                start = packet.dts if packet.pts is None else packet.pts
                end = max(end, float(((start or 0) + (packet.duration or 0)) * (packet.time_base or 0)))
            if packet.stream.index == stream.index:
                for last in stream.decode(packet):
                    yield Frame(_as_displayed(last, stream.sample_aspect_ratio), last.time)
        if last is None:
            raise UsageError(f"{path} holds no frames")
        if damaged or last.is_corrupt or _ends_early(path, video, stream, end):
            raise UsageError(f"{path} is cut short after {last.time or 0:.1f} s")


def _picture_track(path: Path, video: Any) -> Any:
    if not video.streams.video:
        raise UsageError(f"{path} has no picture track")
    stream = video.streams.video[0]
    decoder = stream.codec_context
    if decoder is None:
        raise UsageError(f"{path} uses a codec that PyAV cannot decode; convert it to H.264")
    stretch = float(stream.sample_aspect_ratio or 1)
    if decoder.width * decoder.height * max(stretch, 1 / stretch) > MAX_PIXELS:
        raise UsageError(f"{path} is over the limit of {MAX_PIXELS:,} pixels")
    decoder.thread_type = "AUTO"
    return stream


def _ends_early(path: Path, video: Any, stream: Any, end: float) -> bool:
    """Say whether the last packet of any track ends well before the length that the header declares."""
    if video.format.name == "mpegts":  # it declares no length, but is a whole number of packets
        return all(path.stat().st_size % size for size in TRANSPORT_PACKETS)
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
