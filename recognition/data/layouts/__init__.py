"""Reading a data set in any of the layouts that people keep faces and vectors in."""

from .reading import read_dataset

__all__ = ["read_dataset"]
