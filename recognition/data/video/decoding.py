"""Decoding a video's frames as a player shows them."""

import re
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from ....errors import UsageError
from ..images import MAX_PIXELS
from .truncation import is_cut_short

# Playlists are left out, because one under a video's name could point to other files or hosts.
CONTAINERS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,flv,ogg"
VIDEO_START = re.compile(
    rb"""
      ....(ftyp(?!hei|mif1|msf1)|moov|mdat|wide|free)  # MP4 and QuickTime, but not HEIC
    | RIFF....AVI | \x1a\x45\xdf\xa3                   # AVI and Matroska
    | \0\0\x01[\xba\xb3] | (....)?G.{187}(....)?G      # MPEG's program, video and transport streams
    | \x30\x26\xb2\x75 | FLV | OggS                    # ASF, Flash and Ogg
    """,
    re.DOTALL | re.VERBOSE,
)


def begins_as_video(file: IO[bytes]) -> bool:
    """Say whether a file begins as one of the `CONTAINERS` does, which tells it from a damaged picture."""
    return VIDEO_START.match(file.read(512)) is not None


def decode_video(file: IO[bytes], name: str) -> Iterator[tuple[np.ndarray, float | None]]:
    """Yield each frame's grey pixels and time. A video that is cut short then raises UsageError."""
    with _open_container(file, name) as container:
        stream = _picture_stream(container, name)
        end_time, last_frame, last_packet_is_corrupt = 0.0, None, False
        for packet in container.demux():
            if packet.size:  # an empty packet only flushes the decoder
                last_packet_is_corrupt = packet.is_corrupt
                end_time = max(end_time, _end_time(packet))
            if packet.stream.index == stream.index:
                for frame in stream.decode(packet):
                    last_frame = frame
                    yield _as_displayed(frame, _pixel_aspect(stream)), frame.time
        if last_frame is None:
            raise UsageError(f"{name} holds no frames")
        if last_packet_is_corrupt or last_frame.is_corrupt or is_cut_short(file, container, stream, end_time):
            raise UsageError(f"{name} is cut short after {last_frame.time or 0:.1f} s")


def _open_container(file: IO[bytes], name: str) -> Any:
    try:
        import av
    except ImportError:
        raise UsageError(f"{name} is a video, which needs deadpan's `video` extra") from None
    # Before PyAV 19, a title that is not UTF-8 raised an error unless this option was given.
    major_version = int(av.__version__.split(".")[0])
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if major_version < 19 else {}
    return av.open(file, "r", container_options={"format_whitelist": CONTAINERS}, **lenient)


def _picture_stream(container: Any, name: str) -> Any:
    if not container.streams.video:
        raise UsageError(f"{name} has no picture track")
    stream = container.streams.video[0]
    decoder = stream.codec_context
    if decoder is None:
        raise UsageError(f"{name} uses a codec that PyAV cannot decode; convert it to H.264")
    aspect = _pixel_aspect(stream)
    if decoder.width * decoder.height * max(aspect, 1 / aspect) > MAX_PIXELS:
        raise UsageError(f"{name} is over the limit of {MAX_PIXELS:,} pixels")
    decoder.thread_type = "AUTO"
    return stream


def _pixel_aspect(stream: Any) -> float:
    """Return a pixel's width over its height."""
    return float(stream.sample_aspect_ratio or 1)


def _end_time(packet: Any) -> float:
    """Return the time at which a packet ends, in seconds. Any of its fields may be missing."""
    start = packet.dts if packet.pts is None else packet.pts
    ticks = (start or 0) + (packet.duration or 0)
    return float(ticks * (packet.time_base or 0))


def _as_displayed(frame: Any, pixel_aspect: float) -> np.ndarray:
    """Return a frame in grey as a player shows it: with square pixels, then turned and mirrored."""
    width, height = round(frame.width * max(pixel_aspect, 1)), round(frame.height / min(pixel_aspect, 1))
    pixels = frame.to_ndarray(format="gray", width=width, height=height)
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    # The point (x, y) is shown at (a·x + c·y, b·x + d·y).
    (a, b), (c, d) = np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2].tolist()
    if abs(a) >= abs(b):
        across, down = a, d
    else:  # a quarter turn
        pixels, across, down = pixels.T, c, b
    if across < 0:
        pixels = np.fliplr(pixels)
    if down < 0:
        pixels = np.flipud(pixels)
    return pixels
