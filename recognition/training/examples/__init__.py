"""From a data set to the integer vectors that a client would send."""

from .examples import Examples
from .preparation import Data, aligned_faces, load, prepare

__all__ = ["Data", "Examples", "aligned_faces", "load", "prepare"]
