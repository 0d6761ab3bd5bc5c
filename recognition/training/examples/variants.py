"""Slightly misaligned copies of each face, which teach a network to ignore small errors of alignment."""

import numpy as np

from ...faces.alignment import eye_places
from ...faces.faces import Faces

VARIANTS = 3
JITTER = 0.03
"""Each eye is moved, and then both together, by about this share of the distance between them."""


def misaligned_vectors(face: np.ndarray, inputs: Faces, seed: int) -> np.ndarray:
    """Return the vectors of VARIANTS copies of an aligned face, each turned, scaled and moved a little."""
    from ...faces.geometry import distance, warp

    places, random = eye_places(inputs.size), np.random.default_rng(seed)
    moves = random.normal(size=(VARIANTS, 2, 2)) + random.normal(size=(VARIANTS, 1, 2))
    copies = [warp(face, places + JITTER * distance(places) * move, places, inputs.size) for move in moves]
    return np.array([inputs.vector([copy]) for copy in copies])
