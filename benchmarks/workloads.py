"""The models that are timed, each with inputs that it was not trained on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from shapes import SHAPES
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

import deadpan

QUERIES = 24
ESTIMATORS = {
    "logistic regression": LogisticRegression(),
    "MLP of 100 units": MLPClassifier(early_stopping=True),
    "RBF SVM": SVC(),
    "kNN": KNeighborsClassifier(),
    "forest of 100, depth 8": RandomForestClassifier(max_depth=8),
    "histogram boosting": HistGradientBoostingClassifier(),
}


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


def gallery(entries: int, folder: Path) -> Workload:
    """Train a nearest-neighbour model on random points of six dimensions."""
    random = np.random.default_rng(entries)
    rows, labels = random.uniform(-1, 1, (entries, 6)), random.integers(0, 7, entries).astype(str)
    model = deadpan.train((rows, labels), features="vectors", reduce="none", k=1, levels=65536, range="-1:1")
    vectors = [model.card.encode(row).vector for row in random.uniform(-1, 1, (QUERIES, 6))]
    return _saved(folder / f"gallery-{entries}", model, vectors)


def converted(name: str, folder: Path, seed: int) -> Workload:
    """Fit one of `ESTIMATORS` to 1,000 random rows of 30 columns, and convert it."""
    rows, labels = map(np.asarray, make_classification(1000 + QUERIES, 30, random_state=seed))
    model = deadpan.from_sklearn(ESTIMATORS[name].fit(rows[QUERIES:], labels[QUERIES:]), rows[QUERIES:])
    return _saved(folder / name, model, [model.card.encode(row).vector for row in rows[:QUERIES]])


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
