"""Speed, memory and accuracy of the plaintext side, as JSON.

    python benchmarks/recognition.py [DATA] [--only PART ...]

DATA is a folder with wild.csv, london.csv and london-eyes.csv. Without it, the faces are synthetic.
"""

import argparse
import csv
import json
import multiprocessing
import resource
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from scipy.signal import correlate2d
from skimage.data import astronaut
from threadpoolctl import threadpool_limits

import deadpan
from deadpan.recognition.data.images import read_image
from deadpan.recognition.faces.detector import largest_face
from deadpan.recognition.faces.faces import Faces
from deadpan.recognition.faces.features import FEATURES, Pixels

PIPELINES: dict[str, dict[str, Any]] = {
    "pixels, FLDA, 1-NN": {"features": "pixels", "k": 1},
    "pixels, FLDA with shrinkage, 1-NN": {"features": "pixels", "k": 1, "shrinkage": 0.5},
    "H-QLZM, 5-NN": {"features": "qlzm", "reduce": "none", "k": 5},
    "H-QLZM, linear SVM": {"features": "qlzm", "classifier": "linear-svm"},
    "H-QLZM, RBF SVM": {"features": "qlzm", "classifier": "rbf-svm"},
    "H-NO-QLZM, 5-NN": {"features": "qlzm-no", "reduce": "none", "k": 5},
    "PMH-LZM, 5-NN": {"features": "pmh", "reduce": "none", "k": 5},
    "PMH-LZM, RBF SVM": {"features": "pmh", "classifier": "rbf-svm"},
    "H-QLZM, FLDA with shrinkage, 5-NN": {"features": "qlzm", "k": 5},
    "default": {},
}


def least_seconds(work: Callable[[], object], number: int = 1) -> float:
    """Return the time of one call, in the best of five runs of `number` calls."""
    return min(timeit.repeat(work, number=number, repeat=5)) / number


def features(_: Path | None) -> dict[str, Any]:
    """Time the features of 200×200 pixels on one core, beside scipy's correlation with their filters."""
    face, figures = deadpan.synthetic_faces(1, 1, size=200).inputs[0], {}
    with threadpool_limits(1):
        for name in "qlzm", "pmh", "qlzm-no", "soft-pmh":
            kind: Any = FEATURES[name]
            bases = [deadpan.zernike_basis(m, m, kind.block) for m in (1, 2)]
            filters = [part(basis) for basis in bases for part in (np.real, np.imag)]
            ours = least_seconds(lambda kind=kind: kind.describe([face]), 20)
            direct = least_seconds(lambda filters=filters: [correlate2d(face, f, "valid") for f in filters])
            figures[name] = {"ms": 1000 * ours, "scipy_ms": 1000 * direct, "times_faster": direct / ours}
    return figures


def alignment(data: Path | None) -> dict[str, Any]:
    """Time a phone's photograph, and measure the pupils that are found in london."""
    with tempfile.TemporaryDirectory() as folder:
        pixels = np.array(Image.fromarray(astronaut()).resize((4000, 4000)).crop((0, 0, 3000, 4000)))
        grainy = (pixels + np.random.default_rng(0).normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)
        path, exif = Path(folder, "photograph.jpg"), Image.Exif()
        exif[ExifTags.Base.Orientation] = 6  # stored on its side
        Image.fromarray(np.rot90(grainy)).save(path, quality=92, exif=exif)
        faces = Faces(Pixels(), (150, 150), align=True, levels=256, window=1, search="quick")
        figures = {"12_megapixel_seconds": least_seconds(lambda: faces.aligned(path))}
    if data:
        found = {
            path: largest_face(read_image(path), quick=True)
            for path in deadpan.read_dataset(data / "london.csv").inputs
        }
        errors = []
        for name, *numbers in list(csv.reader((data / "london-eyes.csv").read_text().splitlines()))[1:]:
            truth, face = np.array(numbers, float).reshape(2, 2), found[data / name]
            error = np.linalg.norm(face.eyes.pupils - truth, axis=1).max() if face else np.inf
            errors.append(error / np.linalg.norm(truth[1] - truth[0]))
        figures |= {"photographs": len(found), "found": sum(map(bool, found.values()))}
        figures |= {"median_eye_error": float(np.median(errors)), "worst_eye_error": float(max(errors))}
    return figures


def leave_one_subject_out(data: Path | None) -> dict[str, Any]:
    """Time a cross-validation with a fold for each subject, from the files."""
    faces = data / "wild.csv" if data else deadpan.synthetic_faces(146, 4)
    start = time.perf_counter()
    result = deadpan.evaluate(faces, folds="subjects", **PIPELINES["H-QLZM, 5-NN"])
    return {"seconds": time.perf_counter() - start, "folds": result.folds, "accuracy": result.accuracy}


def trained(count: int, options: dict[str, Any]) -> dict[str, float]:
    """Train on synthetic crops, and return the time and this process's peak memory."""
    faces = deadpan.synthetic_faces(count // 4, 4, size=64)
    start = time.perf_counter()
    deadpan.train(faces, align="none", **options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"images": count, "seconds": time.perf_counter() - start, "peak_gb": peak / 1e9}


def memory(_: Path | None) -> dict[str, Any]:
    """Train three pipelines on thousands of faces, each in a process of its own."""
    sizes = {"default": 10_000, "pixels, FLDA, 1-NN": 6000, "H-QLZM, RBF SVM": 6000}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        return {name: pool.submit(trained, count, PIPELINES[name]).result() for name, count in sizes.items()}


def accuracy(data: Path | None) -> dict[str, Any]:
    """Score each pipeline by the mean of three draws of ten folds that never split a subject."""
    sets = {name: data / f"{name}.csv" for name in ("wild", "london")} if data else {}
    figures = {}
    for name, source in (sets or {"synthetic": deadpan.synthetic_faces(20, 7)}).items():
        faces = deadpan.aligned_faces(source)
        figures[name] = {
            title: np.mean(
                [deadpan.evaluate(faces, seed=s, align="none", **options).accuracy or 0 for s in range(3)]
            )
            for title, options in PIPELINES.items()
        }
    return figures


PARTS = {part.__name__: part for part in (features, alignment, leave_one_subject_out, memory, accuracy)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    print(json.dumps({name: PARTS[name](arguments.data) for name in arguments.only}, indent=2))
