"""Decoding video files with PyAV, and noticing when one is cut short."""

from .decoding import begins_as_video, decode_video

__all__ = ["begins_as_video", "decode_video"]
