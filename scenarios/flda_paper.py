"""The experiments of Aina et al., "Spontaneous expression classification in the encrypted domain".

Prints Table 1, the PCA column of Table 2 and Table 3, and draws Figure 1 in the current folder.
"""

import argparse
import asyncio
from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np
from PIL import Image
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import deadpan

SIZE = (90, 90)
PAPER: dict[str, Any] = {"features": "pixels", "k": 1, "size": SIZE, "align": "none"}
SAMPLE = 72
SCALES = (1, 10, 100, 1000, 10_000)
FIGURE = "flda-figure-1.png"
FIGURE_FACES, FIGURE_SIDE, ZOOM = 3, 20, 8


def leave_one_out(
    title: str, faces: deadpan.Dataset, reduce: Literal["flda", "pca"], executor: Executor
) -> None:
    """Print the accuracy of one reduction in the clear, as in Tables 1 and 2."""
    print(f"{title} + nearest neighbour, leaving one out within each of ten subsets")
    print(deadpan.evaluate(faces, folds="subsets", reduce=reduce, executor=executor, **PAPER), end="\n\n")


async def accuracies(faces: deadpan.Dataset, splits: list, scale: int, suite: str) -> tuple[float, float]:
    """Return the accuracy of private queries, and of the same integer model in the clear."""
    truth, private, plain = [], [], []
    for train, test in splits:
        model = deadpan.train(faces.take(train), scale=scale, **PAPER)
        held_out = faces.take(test)
        truth.extend(np.asarray(held_out.labels))
        async with deadpan.local(model, suite=suite) as client:
            for face in held_out.inputs:
                result = await client.classify(face)
                private.append(result.label)
                plain.append(model.predict(face))
    return float(accuracy_score(truth, private)), float(accuracy_score(truth, plain))


async def table_3(faces: deadpan.Dataset, suite: str) -> None:
    """Print the accuracy at each scale factor S, by which the weights are multiplied before rounding."""
    sample = faces.take(np.random.default_rng(0).permutation(len(faces))[:SAMPLE])
    pixels = np.reshape(sample.inputs, (len(sample), -1))
    subjects = np.arange(len(sample)) if sample.subjects is None else sample.subjects
    splits = list(GroupKFold(2).split(pixels, groups=subjects))

    print(f"Table 3: accuracy against the scale factor, on {len(sample)} faces in 2 folds")
    print(f"{'S':>14}{suite:>10}{'plain':>10}")
    for scale in SCALES:
        try:
            private, plain = await accuracies(sample, splits, scale, suite)
            print(f"{scale:>14,}{private:>10.1%}{plain:>10.1%}")
        except deadpan.UsageError as error:
            print(f"{scale:>14,}   refused: {error}")

    unrounded = make_pipeline(deadpan.FLDA(shrinkage=0), KNeighborsClassifier(1))
    predicted = cross_val_predict(unrounded, pixels, sample.labels, cv=splits)
    print(f"floating point{accuracy_score(sample.labels, predicted):>20.1%}")


async def figure_1(faces: deadpan.Dataset) -> None:
    """Draw some faces above what the server receives: a ciphertext for each pixel, shown by one byte."""
    _, first_of_each_class = np.unique(np.asarray(faces.labels), return_index=True)
    shown = faces.take(first_of_each_class[:FIGURE_FACES])
    shape = (FIGURE_SIDE, FIGURE_SIDE)
    options: dict[str, Any] = {**PAPER, "size": shape}
    model = deadpan.train(shown, **options)

    received = bytearray()

    def keep_input(event: Any) -> None:
        if isinstance(event, deadpan.Received) and event.kind == "Input":
            _, fields = event.message()
            received.extend(fields["values"])

    async with deadpan.local(model, suite="paillier-unpacked", key_bits=2048, sinks=[keep_input]) as client:
        for face in shown.inputs:
            await client.classify(face)

    ciphertexts = np.frombuffer(received, np.uint8).reshape(len(shown), *shape, -1)
    middle_bytes = ciphertexts[..., ciphertexts.shape[-1] // 2]
    pixels = [model.card.encode(face).vector.reshape(shape) for face in shown.inputs]
    sheet = np.vstack([np.hstack(pixels), np.hstack(list(middle_bytes))]).astype(np.uint8)
    Image.fromarray(sheet.repeat(ZOOM, axis=0).repeat(ZOOM, axis=1)).save(FIGURE)
    print(f"\nFigure 1, faces above their Paillier ciphertexts: {FIGURE}")


async def main(faces: deadpan.Dataset, suite: str, executor: Executor) -> None:
    """Run each experiment in the paper's order."""
    if faces.labels is None:
        raise deadpan.UsageError("these experiments need class labels")
    leave_one_out("Table 1: FLDA", faces, "flda", executor)
    leave_one_out("Table 2: PCA", faces, "pca", executor)
    await table_3(faces, suite)
    await figure_1(faces)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="a data set of faces; synthetic ones by default")
    parser.add_argument("--suite", default="ot", choices=["paillier", "hybrid", "ot"], help="for Table 3")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the folds on this Dask cluster")
    arguments = parser.parse_args()
    try:
        if arguments.data:
            faces = deadpan.aligned_faces(arguments.data, size=SIZE)
        else:
            faces = deadpan.synthetic_faces(15, ["disgust", "fear", "happiness"], size=SIZE[0])
        with deadpan.executor(arguments.scheduler) as pool:
            asyncio.run(main(faces, arguments.suite, pool))
    except deadpan.DeadpanError as error:
        parser.exit(2, f"error: {error}\n")
