"""The models that are timed, each with inputs that it was not trained on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from shapes import SHAPES

import deadpan

QUERIES = 24
SETTINGS: dict[str, dict[str, Any]] = {
    "FLDA-72": {"features": "pixels", "reduce": "flda", "k": 1, "size": "90x90"},
    "EIGEN-320": {"features": "pixels", "reduce": "pca", "components": 12, "k": 1, "size": "92x112"},
    "QLZM-327": {"features": "qlzm", "reduce": "none", "k": 5, "levels": 16},
    "QLZM-MEAN": {"features": "qlzm", "reduce": "flda", "classifier": "nearest-mean"},
    "DEFAULT": {},
}


@dataclass(frozen=True)
class Workload:
    model: Path
    vectors: Path
    picture: Path | None = None


def faces(name: str, folder: Path, real: Path | None) -> Workload:
    training, strangers = _real(name, real) if real else _synthetic(name)
    model = deadpan.train(training, **SETTINGS[name], **({} if name == "DEFAULT" else {"align": "none"}))
    return _saved(folder / name, model, [model.card.encode(face).vector for face in strangers], strangers[0])


def gallery(entries: int, folder: Path) -> Workload:
    """Six dimensions, nearest neighbour."""
    random = np.random.default_rng(entries)
    rows, labels = random.uniform(-1, 1, (entries, 6)), random.integers(0, 7, entries).astype(str)
    model = deadpan.train((rows, labels), features="vectors", reduce="none", k=1, levels=65536, range="-1:1")
    vectors = [model.card.encode(row).vector for row in random.uniform(-1, 1, (QUERIES, 6))]
    return _saved(folder / f"gallery-{entries}", model, vectors, None)


def shape(name: str, folder: Path, seed: int) -> Workload:
    """One of `SHAPES`, under a card that passes whole numbers through."""
    random = np.random.default_rng(seed)
    plan = SHAPES[name](random)
    inputs, levels, classes = plan.spec.code.inputs, plan.levels, plan.spec.nodes[-1].high + 1
    vectors = random.integers(levels, size=(64, inputs))
    examples = vectors[:classes], np.arange(classes).astype(str)
    card = deadpan.train(
        examples, features="vectors", reduce="none", k=1, levels=levels, range=f"0:{levels - 1}"
    ).card
    return _saved(folder / f"random-{name}", deadpan.Model(card, plan), list(vectors), None)


def _real(name: str, folder: Path) -> tuple[deadpan.Dataset, Any]:
    if name == "EIGEN-320":
        pictures = [
            (folder / "orl" / f"s{s}" / f"{i}.pgm", f"s{s}") for i in range(1, 10) for s in range(1, 41)
        ]
        paths, people = zip(*pictures, strict=True)
        return deadpan.Dataset(paths[:320], labels=people[:320]), paths[320 : 320 + QUERIES]
    wild = deadpan.read_dataset(folder / "wild.csv")
    order = np.random.default_rng(0).permutation(len(wild))
    if name == "FLDA-72":
        training = deadpan.read_dataset(folder / "wild-72.csv")
        return training, [face for face in wild.take(order).inputs if face not in training.inputs][:QUERIES]
    size = 327 if name == "QLZM-327" else len(wild) - QUERIES
    return wild.take(order[:size]), wild.take(order[-QUERIES:]).inputs


def _synthetic(name: str) -> tuple[deadpan.Dataset, Any]:
    subjects, classes = {"FLDA-72": (24, 3), "EIGEN-320": (80, 4), "QLZM-327": (109, 3)}.get(name, (140, 4))
    return deadpan.synthetic_faces(subjects, classes), deadpan.synthetic_faces(QUERIES // 3, 3, seed=1).inputs


def _saved(stem: Path, model: deadpan.Model, vectors: list[np.ndarray], picture: Any) -> Workload:
    workload = Workload(stem.with_suffix(".model"), stem.with_suffix(".npy"), picture)
    model.save(workload.model)
    np.save(workload.vectors, vectors)
    if isinstance(picture, np.ndarray):
        Image.fromarray(picture).save(stem.with_suffix(".png"))
        return Workload(workload.model, workload.vectors, stem.with_suffix(".png"))
    return workload
