"""Noticing that a video was cut short. FFmpeg stops at the cut without an error."""

import os
from typing import IO, Any

from ..sources import is_pipe

TAIL_BYTES = 1 << 17
"""This much of a file's end is searched. An Ogg page or an MPEG packet is at most about half as long."""

# A track may end this much before the declared length: a few frames, or a share of the whole.
SLACK_FRAMES = 2.5
SLACK_SHARE = 0.02

TRANSPORT_PACKET_SIZES = (188, 192, 204)
MPEG_START_CODE = b"\0\0\1"
MPEG_PACK = MPEG_START_CODE + b"\xba"
OGG_PAGE = b"OggS\0"
OGG_HEADER_BYTES = 27
OGG_END_OF_STREAM = 0x04


def is_cut_short(file: IO[bytes], container: Any, stream: Any, end_time: float) -> bool:
    """Say whether a video that has been read to its end, at `end_time` seconds, should have gone on."""
    kind = container.format.name
    if kind not in ("mpegts", "mpeg", "ogg"):
        declared = _declared_seconds(container, stream)
        frame_rate = float(stream.guessed_rate or 25)
        return declared - end_time > max(SLACK_FRAMES / frame_rate, SLACK_SHARE * declared)

    # These three declare no length, so only their last bytes can show a cut.
    if is_pipe(file):
        return False
    size = file.seek(0, os.SEEK_END)
    if kind == "mpegts":
        return all(size % packet_size != 0 for packet_size in TRANSPORT_PACKET_SIZES)
    file.seek(max(size - TAIL_BYTES, 0))
    tail = file.read()
    return _ogg_is_cut(tail) if kind == "ogg" else _mpeg_is_cut(tail)


def _declared_seconds(container: Any, stream: Any) -> float:
    if container.format.name == "avi":  # FFmpeg shortens the duration of a cut AVI, but not its frame count
        return float(stream.frames * stream.time_base)
    return (container.duration or 0) / 1e6


def _ogg_is_cut(tail: bytes) -> bool:
    """Say whether the last page is incomplete, or lacks the flag that ends a stream (RFC 3533)."""
    start = tail.rfind(OGG_PAGE)
    if start < 0:
        return False
    header, rest = tail[start : start + OGG_HEADER_BYTES], tail[start + OGG_HEADER_BYTES :]
    if len(header) < OGG_HEADER_BYTES:
        return True
    flags, segment_count = header[len(OGG_PAGE)], header[-1]
    segment_sizes = rest[:segment_count]
    return not flags & OGG_END_OF_STREAM or len(rest) < segment_count + sum(segment_sizes)


def _mpeg_is_cut(tail: bytes) -> bool:
    """Say whether a packet in the last pack of a program stream is longer than what is left of the file."""
    pack = tail.rfind(MPEG_PACK)
    if pack < 0:
        return False
    start = tail.find(MPEG_START_CODE, pack + len(MPEG_PACK))
    if start < 0:
        return True
    # A packet has the start code, a byte for its kind, two bytes for the length of its body, and the body.
    while tail.startswith(MPEG_START_CODE, start) and start + 6 <= len(tail):
        start += 6 + int.from_bytes(tail[start + 4 : start + 6])
    return start > len(tail)
