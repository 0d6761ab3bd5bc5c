"""Finding faces and their eyes. Importing this loads OpenCV, so the modules above it do so only on use."""

from .finding import (
    Detection,
    every_face,
    face_in_small_crop,
    hints_at_turned_head,
    largest_face,
    search_and_cache,
)
from .tracking import Tracker

__all__ = [
    "Detection",
    "Tracker",
    "every_face",
    "face_in_small_crop",
    "hints_at_turned_head",
    "largest_face",
    "search_and_cache",
]
