"""Six plans of random integers, in the shapes on which deadpan is timed beside its peers."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from deadpan import l1_distances, public, squared_distances, trace, vote
from deadpan.protocol import Plan

Random = np.random.Generator


def nearest(random: Random, pixels: int, dimensions: int, reach: int, rows: int, classes: int) -> Plan:
    """Return a projection with weights up to `reach`, and the nearest of a gallery of so many rows."""
    weights = random.integers(-reach, reach + 1, (dimensions, pixels))
    faces = random.integers(256, size=(rows, pixels))
    mean, labels = faces.sum(axis=0) // rows, random.integers(classes, size=rows)
    gallery = (faces - mean) @ weights.T

    def classify(x: np.ndarray) -> Any:
        return vote(squared_distances(gallery, weights @ (x - mean)), labels, classes=classes)

    return trace(classify, shape=pixels, range=(0, 255))


def histograms(random: Random) -> Plan:
    """Return a vote of the five nearest by L1 distance."""
    gallery, labels = random.integers(16, size=(327, 1360)), random.integers(7, size=327)
    return trace(lambda x: vote(l1_distances(gallery, x), labels, k=5, classes=7), shape=1360, range=(0, 15))


def network(random: Random, levels: int, *sizes: int) -> Plan:
    """Return a network with layers of these sizes, from the input to the scores."""
    shapes = [(outputs, inputs) for inputs, outputs in pairwise(sizes)]
    layers = [(random.integers(-127, 128, shape), random.integers(-9999, 9999, shape[0])) for shape in shapes]

    def classify(x: np.ndarray) -> Any:
        for weights, offsets in layers[:-1]:
            x = np.clip((weights @ x + offsets) >> 9, public(0), public(255))
        weights, offsets = layers[-1]
        return np.argmax(weights @ x + offsets)

    return trace(classify, shape=sizes[0], range=(0, levels - 1))


def forest(random: Random, trees: int = 50, depth: int = 6) -> Plan:
    """Return full trees, whose nodes are numbered level by level, with two scores at each leaf."""
    columns, thresholds = (random.integers(top, size=(trees, 2**depth - 1)) for top in (30, 4096))
    leaves = random.integers(256, size=(trees * 2**depth, 2))

    def classify(x: np.ndarray) -> Any:
        right, reached = x[columns] > thresholds, np.ones((trees, 1), bool)
        for level in range(depth):
            turned = reached & right[:, 2**level - 1 : 2 ** (level + 1) - 1]
            reached = np.stack([reached ^ turned, turned], axis=2).reshape(trees, -1)
        return np.argmax(reached.ravel() @ leaves)

    return trace(classify, shape=30, range=(0, 4095))


SHAPES: dict[str, Callable[[Random], Plan]] = {
    "LINEAR-3456": lambda random: network(random, 32, 3456, 7),
    "FLDA-72": lambda random: nearest(random, 8100, 2, 300, 72, 3),
    "EIGEN-320": lambda random: nearest(random, 10304, 12, 50, 320, 40),
    "QLZM-327": histograms,
    "MLP-784": lambda random: network(random, 256, 784, 128, 128, 10),
    "FOREST-50": forest,
}
