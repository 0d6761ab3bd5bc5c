"""The Viola–Jones cascades that OpenCV ships.

A cascade slides windows of growing size over a picture, and a window that it accepts is a hit. One hit is
coarse, but the mean of the dozens that surround a true face or eye is not.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ....errors import DeadpanError

_idle: defaultdict[str, list[Any]] = defaultdict(list)
_lock = threading.Lock()


def hits(image: np.ndarray, cascade: str, growth: float, smallest: int, largest: int = 0) -> np.ndarray:
    """Return a row of (middle x, middle y, side) for each hit, in a fixed order.

    The windows' sides grow by the factor `growth`, from `smallest` to `largest`, where 0 means no limit.
    """
    with _borrowed(cascade) as classifier:
        found = classifier.detectMultiScale(
            image, growth, minNeighbors=0, minSize=(smallest, smallest), maxSize=(largest, largest)
        )
    boxes = np.array(found, np.float32).reshape(-1, 4)
    boxes = boxes[np.lexsort(boxes.T[::-1])]  # OpenCV's threads report them in any order
    corners, sizes = boxes[:, :2], boxes[:, 2:]
    return np.column_stack([corners + sizes / 2, sizes[:, 0]])


@contextmanager
def _borrowed(name: str) -> Iterator[Any]:
    """Lend a cascade to one thread.

    Threads cannot share one, because it holds the picture that it is searching. It is slow to load, so it is
    kept for the next search.
    """
    with _lock:
        classifier = _idle[name].pop() if _idle[name] else _load(name)
    try:
        yield classifier
    finally:
        with _lock:
            _idle[name].append(classifier)


def _load(name: str) -> Any:
    path = Path(cv2.__file__).with_name("data") / f"haarcascade_{name}.xml"
    if not path.exists() or not hasattr(cv2, "CascadeClassifier"):
        raise DeadpanError(
            "another OpenCV has replaced the one with the face detector; "
            "run `pip install --force-reinstall --no-deps opencv-contrib-python-headless`"
        )
    return cv2.CascadeClassifier(str(path))  # pyright: ignore[reportAttributeAccessIssue]
