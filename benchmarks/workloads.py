"""The models that are timed, each with inputs that it was not trained on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from shapes import SHAPES

import deadpan

QUERIES = 24


@dataclass(frozen=True)
class Workload:
    """The files of a model and of encoded inputs for it."""

    model: Path
    vectors: Path


def trained_flda(folder: Path, real: Path | None) -> Workload:
    """Train FLDA-72, on real faces if there are any and otherwise on synthetic ones."""
    if real:
        training, wild = deadpan.read_dataset(real / "wild-72.csv"), deadpan.read_dataset(real / "wild.csv")
        strangers = [face for face in wild.inputs if face not in training.inputs][:QUERIES]
    else:
        training = deadpan.synthetic_faces(24, 3)
        strangers = deadpan.synthetic_faces(QUERIES // 3, 3, seed=1).inputs
    model = deadpan.train(training, features="pixels", reduce="flda", k=1, size="90x90", align="none")
    return _saved(folder / "trained-FLDA-72", model, [model.card.encode(face).vector for face in strangers])


def default_model(folder: Path) -> tuple[Path, Path]:
    """Return the files of the model that `train` builds with no options, and of a synthetic stranger."""
    model, picture = folder / "default.model", folder / "stranger.png"
    deadpan.train(deadpan.synthetic_faces(20, 4)).save(model)
    Image.fromarray(np.asarray(deadpan.synthetic_faces(1, seed=1).inputs[0])).save(picture)
    return model, picture


def gallery(entries: int, folder: Path) -> Workload:
    """Train a nearest-neighbour model on random points of six dimensions."""
    random = np.random.default_rng(entries)
    rows, labels = random.uniform(-1, 1, (entries, 6)), random.integers(0, 7, entries).astype(str)
    model = deadpan.train((rows, labels), features="vectors", reduce="none", k=1, levels=65536, range="-1:1")
    vectors = [model.card.encode(row).vector for row in random.uniform(-1, 1, (QUERIES, 6))]
    return _saved(folder / f"gallery-{entries}", model, vectors)


def shape(name: str, folder: Path, seed: int) -> Workload:
    """Draw one of `SHAPES`, under a card that passes whole numbers through."""
    random = np.random.default_rng(seed)
    plan = SHAPES[name](random)
    inputs, levels, classes = plan.spec.code.inputs, plan.levels, plan.spec.nodes[-1].high + 1
    vectors = random.integers(levels, size=(64, inputs))
    examples = vectors[:classes], np.arange(classes).astype(str)
    card = deadpan.train(
        examples, features="vectors", reduce="none", k=1, levels=levels, range=f"0:{levels - 1}"
    ).card
    return _saved(folder / f"random-{name}", deadpan.Model(card, plan), list(vectors))


def _saved(stem: Path, model: deadpan.Model, vectors: list[np.ndarray]) -> Workload:
    workload = Workload(stem.with_suffix(".model"), stem.with_suffix(".npy"))
    model.save(workload.model)
    np.save(workload.vectors, vectors)
    return workload
