"""The experiments of Sariyanidi et al., "Local Zernike moment representation for facial affect recognition".

Prints Table 2a (if the data has classes) and Table 2b (if it has numeric targets), and draws Figures 1,
2 and 4 in the current folder. The figures need matplotlib.
"""

import argparse
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import deadpan

NAMES = {"pmh": "PMH-LZM", "qlzm": "H-QLZM", "qlzm-no": "H-NO-QLZM", "lbp": "LBP"}
ZERNIKE_FEATURES = ("pmh", "qlzm", "qlzm-no")
# These are the paper's grid M and block N for naturalistic video. For posed faces, it uses the defaults.
VIDEO_SETTINGS = {"pmh": (7, 7), "qlzm": (7, 7), "qlzm-no": (5, 7), "lbp": (10, None)}
GRIDS, BLOCKS = (3, 5, 7, 9), (5, 7, 9)
SUBSET = 300

Score = Callable[..., Any]
"""`deadpan.evaluate`, with the settings that every experiment shares."""


def print_row(name: str, cells: Iterable[str]) -> None:
    """Print one line of a table."""
    print(f"{name:10}" + "".join(f"{cell:>16}" for cell in cells))


def table_2a(faces: deadpan.Dataset, score: Score) -> None:
    """Print the accuracy of each kind of feature with each classifier."""
    columns: dict[str, Any] = {f"kNN k={k}": {"k": k} for k in (5, 7, 9)}
    columns["linear SVM"] = {"classifier": "linear-svm"}
    columns["RBF SVM"] = {"classifier": "rbf-svm"}
    print("Table 2a: unweighted accuracy and its standard error, %, with subjects held out")
    print_row("", columns)
    for features in ZERNIKE_FEATURES:
        cells = []
        for options in columns.values():
            result = score(faces, features=features, **options)
            cells.append(
                f"{100 * result.unweighted_accuracy:.1f} ± {100 * result.unweighted_standard_error:.1f}"
            )
        print_row(NAMES[features], cells)
    print()


def table_2b(faces: deadpan.Dataset, score: Score) -> None:
    """Print how well each kind of feature predicts the numeric targets, with each regressor."""
    # A fold must have at least k faces to train on.
    usable = [k for k in (25, 35, 45) if k <= 0.6 * len(faces)]
    columns: dict[str, Any] = {f"kNN k={k}": {"classifier": "knn-regression", "k": k} for k in usable}
    columns["HI-SVR"] = {"classifier": "hi-svr"}
    print(f"Table 2b: Pearson correlation for {' and '.join(faces.targets)}, with subjects held out")
    print_row("", columns)
    for features, (grid, block) in VIDEO_SETTINGS.items():
        cells = []
        for options in columns.values():
            result = score(faces, features=features, grid=grid, block=block, **options)
            cells.append(" ".join(f"{value:.3f}" for value in result.correlation.values()))
        print_row(NAMES[features], cells)
    print()


def draw_moments(panels: Any, face: np.ndarray, name: str, order: int, block: int) -> None:
    """Fill three panels: some bases, a histogram of the moments, and the face rebuilt from them."""
    bases_panel, histogram_panel, face_panel = panels
    bases = [np.real(deadpan.zernike_basis(n, m, block)) for n, m in ((1, 1), (2, 2), (3, 1), (3, 3))]
    bases_panel.imshow(np.block([bases[:2], bases[2:]]), cmap="gray")
    bases_panel.set(title=f"{name} bases", xticks=[], yticks=[])

    moments = deadpan.zernike_moments(face, order, block)
    imaginary = np.imag(moments)
    histogram_panel.hist(imaginary[imaginary != 0], bins=60, log=True)
    histogram_panel.set(title=f"{name} moments, imaginary parts")

    face_panel.imshow(deadpan.reconstruct(moments, order, block), cmap="gray", vmin=0, vmax=255)
    face_panel.set(title=f"rebuilt from {name}, n = {order}", xticks=[], yticks=[])


def figure_1(face: np.ndarray) -> Figure:
    """Show that global moments blur the wrinkles that a few local ones keep."""
    figure = Figure(figsize=(10, 6), layout="constrained")
    top, bottom = figure.subplots(2, 3)
    draw_moments(top, face, "global", order=35, block=len(face))
    draw_moments(bottom, face, "local", order=3, block=5)
    return figure


def figure_2(face: np.ndarray) -> Figure:
    """Show a face's QLZM codes, and each of their four bits."""
    codes = deadpan.qlzm_codes(face)
    panels = {"face": face, "QLZM codes": codes}
    for bit in range(4):
        panels[f"bit {bit}"] = (codes >> bit) & 1
    figure = Figure(figsize=(12, 2.3), layout="constrained")
    for axes, (title, picture) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(picture, cmap="gray")
        axes.set(title=title, xticks=[], yticks=[])
    return figure


def figure_4(faces: deadpan.Dataset, score: Score) -> Figure:
    """Show how the score depends on the grid M and the block N, with 5 neighbours on a subset."""
    subset = faces.take(np.random.default_rng(0).permutation(len(faces))[:SUBSET])
    measure = "mean correlation" if faces.labels is None else "accuracy"

    def score_at(features: str, grid: int, block: int) -> float:
        result = score(subset, folds=2, features=features, grid=grid, block=block, k=5)
        return fmean(result.correlation.values()) if faces.labels is None else result.accuracy

    figure = Figure(figsize=(12, 3.5), layout="constrained")
    for axes, features in zip(figure.subplots(1, 3, sharey=True), ZERNIKE_FEATURES, strict=True):
        for block in BLOCKS:
            scores = [score_at(features, grid, block) for grid in GRIDS]
            axes.plot(GRIDS, scores, "o-", label=f"N = {block}")
        axes.set(title=NAMES[features], xlabel="M", xticks=GRIDS, ylabel=measure)
        axes.legend()
    return figure


def main(faces: deadpan.Dataset, folds: str | None, executor: Executor) -> None:
    """Print the tables that the data allows, and save the figures."""
    score = partial(deadpan.evaluate, folds=folds, align="none", reduce="none", executor=executor)
    if faces.labels is not None:
        table_2a(faces, score)
    if faces.targets:
        table_2b(faces, score)
    face = faces.inputs[0]
    figures = {1: figure_1(face), 2: figure_2(face), 4: figure_4(faces, score)}
    for number, figure in figures.items():
        figure.savefig(f"qlzm-figure-{number}.png")
        print(f"Figure {number}: qlzm-figure-{number}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="a data set of faces; synthetic ones by default")
    parser.add_argument("--folds", help="a number, or `subjects` as in the paper")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the folds on this Dask cluster")
    arguments = parser.parse_args()
    try:
        with deadpan.executor(arguments.scheduler) as pool:
            if arguments.data:
                main(deadpan.aligned_faces(arguments.data), arguments.folds, pool)
            else:
                main(deadpan.synthetic_faces(15, 3), arguments.folds or "3", pool)
    except deadpan.DeadpanError as error:
        parser.exit(2, f"error: {error}\n")
