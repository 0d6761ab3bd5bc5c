"""Times every feature kind, classifier, suite and command at a usual size and at ten times that.

    python benchmarks/sweep.py [models] [commands]

A row whose larger run takes much over ten times as long, or that stands out from its neighbours, is a gap.
"""

import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from queries import served

import deadpan

SUBJECTS = 20, 200
SUITES = "ot", "lattice", "hybrid", "paillier"
MODELS: dict[str, dict[str, Any]] = {
    **{kind: {"features": kind} for kind in ("soft-pmh", "pixels", "qlzm", "qlzm-no", "pmh", "lbp")},
    **{
        f"qlzm {classifier}": {"features": "qlzm", "classifier": classifier}
        for classifier in ("knn", "nearest-mean", "mlp", "linear-svm", "rbf-svm", "knn-regression", "hi-svr")
    },
    "qlzm knn, L1": {"features": "qlzm", "reduce": "none", "k": 5},
}
Rows = Iterator[tuple[str, float]]


def models(faces: deadpan.Dataset, folder: Path) -> Rows:
    """Time each model through the API, with its queries on a warm connection over TLS."""
    stranger, path = deadpan.synthetic_faces(1, seed=9).inputs[0], folder / "model"
    for name, options in MODELS.items():
        start = time.perf_counter()
        deadpan.train(faces, align="none", **options).save(path)
        yield f"{name}: train", time.perf_counter() - start
        yield f"{name}: load and plain", seconds(lambda: deadpan.Model.load(path).predict(stranger))
        with served(path, *(f"--suite={suite}" for suite in SUITES)) as (address, _):
            for suite in SUITES:
                # Paillier cannot run a kernel table or a division.
                with suppress(deadpan.PeerError):
                    yield f"{name}: {suite}", asyncio.run(second_query(address, suite, stranger))


async def second_query(address: str, suite: str, face: Any) -> float:
    async with deadpan.connect(address, suite=suite, key_bits=2048) as client:
        await client.classify(face)
        return (await client.classify(face)).seconds


def commands(faces: deadpan.Dataset, folder: Path) -> Rows:
    """Time each command from start to exit. `classify` gets a quarter of the faces."""
    listing, model, transcript = deadpan.write_faces(faces, folder), folder / "model", folder / "transcript"
    inputs, recording = sorted(folder.glob("anger/*")), ("--transcript", transcript, "--view", "client")
    timed: dict[str, Callable[[], object]] = {
        "train": command("train", listing, "-o", model),
        "evaluate": command("evaluate", listing),
        "evaluate, ot": command("evaluate", listing, "--suite", "ot"),
        "classify, plain": command("classify", *inputs, "--model", model, "--suite", "plain"),
        "classify, ot": command("classify", *inputs, "--model", model, "--suite", "ot"),
        "classify, ot, simulated": command(
            "classify", *inputs, "--model", model, "--suite=ot", "--network=wan"
        ),
        "classify, ot, recorded": command("classify", *inputs, "--model", model, "--suite=ot", *recording),
        "inspect": command("inspect", transcript, "--html", folder / "page.html"),
        "replay": command("replay", transcript),
        "audit of a transcript": command("audit", transcript),
    }
    for name, work in timed.items():
        yield name, seconds(work)
    with served(model) as (address, _):
        over_tls = command("classify", *inputs, "--connect", address, "--suite=ot")
        yield "classify, ot, TLS", seconds(over_tls)


def command(*arguments: object) -> Callable[[], object]:
    """Return a function that runs `deadpan` with these arguments."""
    line = [Path(sys.executable).with_name("deadpan"), *map(str, arguments)]
    return lambda: subprocess.run(line, check=True, capture_output=True)


def seconds(work: Callable[[], object]) -> float:
    """Return how long the work takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare_sizes(sweep: Callable[[deadpan.Dataset, Path], Rows]) -> None:
    """Print each row's seconds at both sizes."""
    print(f"{'seconds':36}", *(f"{4 * subjects:>4} faces" for subjects in SUBJECTS), "     ratio")
    few, many = (deadpan.synthetic_faces(subjects, 4, seed=subjects) for subjects in SUBJECTS)
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        for (name, usual), (_, tenfold) in zip(
            sweep(few, Path(small)), sweep(many, Path(large)), strict=True
        ):
            print(f"{name:36} {usual:10.3f} {tenfold:10.3f} {tenfold / usual:10.1f}", flush=True)


if __name__ == "__main__":
    sweeps = {"models": models, "commands": commands}
    for chosen in sys.argv[1:] or sweeps:
        compare_sizes(sweeps[chosen])
