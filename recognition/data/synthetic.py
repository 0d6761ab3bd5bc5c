"""Synthetic faces, drawn from a seed, so that demos, scenarios and tests need no download."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ...errors import UsageError
from ...storage import PathLike
from .dataset import Dataset

# How far each expression curves the mouth, opens it, opens the eyes, lifts the brows and knits them.
EXPRESSIONS = {
    "happiness": (1.0, 0.35, -0.3, 0.1, 0.0),
    "surprise": (0.0, 1.0, 1.0, 1.0, -0.1),
    "anger": (-0.35, 0.0, -0.5, -0.6, 1.0),
    "neutral": (0.0, 0.0, 0.0, 0.0, 0.0),
    "sadness": (-0.9, 0.0, -0.4, 0.1, -0.9),
    "fear": (-0.5, 0.5, 0.8, 0.5, -0.7),
    "disgust": (-0.8, 0.35, -0.9, -0.8, 0.3),
}
# Valence and arousal are these weighted sums of the five movements.
VALENCE = np.array([0.9, 0, 0, 0.1, -0.1])
AROUSAL = np.array([0, 0.5, 0.4, 0, 0.3])
TRAITS = 10
"""A subject's appearance is this many numbers from −1 to 1, which `_draw` names."""


def synthetic_faces(
    subjects: int = 24, classes: int | Sequence[str] = 3, *, size: int = 150, seed: int = 0
) -> Dataset:
    """Draw one aligned face for each subject and class, with its valence and arousal."""
    names = _class_names(classes)
    random = np.random.default_rng(seed)
    appearances = random.uniform(-1, 1, (subjects, TRAITS)).repeat(len(names), axis=0)
    poses = np.tile([EXPRESSIONS[name] for name in names], (subjects, 1))
    intensities = random.uniform(0.5, 1.1, (len(poses), 1))
    poses = poses * intensities + random.normal(0, 0.16, poses.shape)
    return Dataset(
        [_draw(traits, pose, size, random) for traits, pose in zip(appearances, poses, strict=True)],
        labels=names * subjects,
        subjects=[f"s{subject:03}" for subject in range(subjects) for _ in names],
        targets={"valence": poses @ VALENCE, "arousal": poses @ AROUSAL},
    )


def write_faces(faces: Dataset, folder: PathLike) -> Path:
    """Write a folder for each class, and beside them `faces.csv`, whose path is returned."""
    if faces.labels is None or faces.subjects is None:
        raise UsageError("write_faces needs pictures with labels and subjects, as synthetic_faces gives")
    rows: list[list[object]] = [["path", "label", "subject", *faces.targets]]
    for i, (image, label, subject) in enumerate(zip(faces.inputs, faces.labels, faces.subjects, strict=True)):
        path = Path(folder, label, f"{subject}_{i:04}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
        targets = [round(values[i], 4) for values in faces.targets.values()]
        rows.append([f"{label}/{path.name}", label, subject, *targets])
    listing = Path(folder, "faces.csv")
    with listing.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return listing


def _class_names(classes: int | Sequence[str]) -> list[str]:
    if isinstance(classes, int):
        if 0 <= classes <= len(EXPRESSIONS):
            return list(EXPRESSIONS)[:classes]
    elif set(classes) <= set(EXPRESSIONS):
        return list(classes)
    raise UsageError(f"the synthetic classes are {', '.join(EXPRESSIONS)}")


def _draw(traits: np.ndarray, pose: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """Draw a face. Lengths are fractions of the side, and x is counted outwards from the face's middle."""
    skin, jaw, eye_width, brow_height, brow_weight, nose, mouth_width, mouth_height, hair, lips = traits
    curve, gape, stare, lift, knit = pose
    axis = (np.arange(size, dtype=np.float32) + 0.5) / size
    across = axis[None, :] - 0.5 + random.normal(0, 0.006)
    y = axis[:, None] + random.normal(0, 0.006)
    x = abs(across)

    def oval(dx: np.ndarray, dy: np.ndarray, width: float, height: float, edge: float = 0.3) -> np.ndarray:
        """Return a mask that is 1 inside an ellipse and fades to 0 across its edge."""
        return np.clip(0.5 + (1 - np.hypot(dx / width, dy / height)) / edge, 0, 1)

    image = np.full((size, size), 60 + 30 * hair)

    def paint(mask: np.ndarray, shade: float | np.ndarray) -> None:
        image[:] += mask * (shade - image)

    tone = 165 + 35 * skin
    # The head, and the shadows round the eyes.
    paint(oval(x, y - 0.35, 0.53 + 0.03 * jaw, 0.72 + 0.03 * jaw, 0.08), tone * (1.05 - 0.9 * x**2))
    paint(0.45 * oval(x - 0.24, y - 0.25, 0.16, 0.10, 1.2), 0.5 * tone)
    # The eyelids, whites, irises and brows.
    eye = oval(x - 0.25, y - 0.27, 0.095 + 0.01 * eye_width, 0.036 + 0.016 * stare)
    paint(oval(x - 0.25, y - 0.262, 0.105 + 0.01 * eye_width, 0.044 + 0.016 * stare), 0.35 * tone)
    paint(eye, 190)
    paint(eye * oval(x - 0.25, y - 0.27, 0.045, 0.045), 35)
    brow = 0.145 + 0.012 * brow_height - 0.035 * lift - 0.22 * knit * (x - 0.27) + 1.2 * (x - 0.26) ** 2
    paint(oval(x - 0.25, y - brow, 0.15, 0.022 + 0.006 * brow_weight, 0.7), 55 + 25 * hair)
    # The nose and nostrils.
    tip = 0.56 + 0.02 * nose
    paint(0.4 * oval(x, y - tip, 0.13, 0.045, 1.2), 0.5 * tone)
    paint(oval(x - 0.055, y - tip, 0.03, 0.015, 0.8), 0.35 * tone)
    # The lips and the opening between them.
    width = 0.19 + 0.02 * mouth_width + 0.04 * curve - 0.04 * gape
    opening = 0.006 + 0.06 * max(gape, 0)
    line = y - (0.77 + 0.015 * mouth_height + 0.03 * gape - 0.05 * curve * ((x / width) ** 2 - 0.4))
    paint(oval(x, line, width + 0.015, opening + 0.032 + 0.008 * lips), 0.68 * tone)
    paint(oval(x, line, width, opening), 35)
    # Light from one side, and a sensor's noise.
    lit = image * (1 + random.normal(0, 0.15) * across) + random.normal(0, 3, image.shape)
    return np.clip(lit, 0, 255).astype(np.uint8)
