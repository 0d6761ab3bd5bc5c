"""The experiments of Aina et al., "Spontaneous expression classification in the encrypted domain".

Prints Table 1, the PCA column of Table 2 and Table 3, and draws Figure 1 in the current folder.
"""

import argparse
import asyncio
from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np
from PIL import Image
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import deadpan

SIZE = (90, 90)
PAPER: dict[str, Any] = {"features": "pixels", "k": 1, "size": SIZE, "align": "none"}
SAMPLE = 72


async def accuracies(faces: deadpan.Dataset, splits: list, scale: int, suite: str) -> list[str]:
    """Of private queries, and of the same integer plan in the clear."""
    right = []
    for train, test in splits:
        model, held_out = deadpan.train(faces.take(train), scale=scale, **PAPER), faces.take(test)
        async with deadpan.local(model, suite=suite) as client:
            for face, label in zip(held_out.inputs, np.asarray(held_out.labels), strict=True):
                right.append([(await client.classify(face)).label == label, model.predict(face) == label])
    return [f"{share:.1%}" for share in np.mean(right, axis=0)]


async def table_3(faces: deadpan.Dataset, suite: str) -> None:
    sample = faces.take(np.random.default_rng(0).permutation(len(faces))[:SAMPLE])
    pixels = np.reshape(sample.inputs, (len(sample), -1))
    groups = np.arange(len(sample)) if sample.subjects is None else sample.subjects
    splits = list(GroupKFold(2).split(pixels, groups=groups))
    print(f"\nTable 3: accuracy against the scale factor, on {len(sample)} faces in 2 folds")
    print(f"{'S':>14}{suite:>10}{'plain':>10}")
    for scale in 1, 10, 100, 1000, 10_000:
        try:
            private, plain = await accuracies(sample, splits, scale, suite)
            print(f"{scale:>14,}{private:>10}{plain:>10}")
        except deadpan.UsageError as error:
            print(f"{scale:>14,}   refused: {error}")
    unrounded = make_pipeline(deadpan.FLDA(shrinkage=0), KNeighborsClassifier(1))
    scores = cross_val_score(unrounded, pixels, sample.labels, cv=splits)
    print(f"floating point{np.average(scores, weights=[len(test) for _, test in splits]):>20.1%}")


async def figure_1(faces: deadpan.Dataset, side: int = 20) -> None:
    """Each pixel's own ciphertext, as the server receives it, drawn by its middle byte."""
    firsts = np.unique(np.asarray(faces.labels), return_index=True)[1][:3]
    options: dict[str, Any] = PAPER | {"size": (side, side)}
    model, events = deadpan.train(faces.take(firsts), **options), []
    shown = [faces.inputs[row] for row in firsts]
    async with deadpan.local(
        model, suite="paillier-unpacked", key_bits=2048, sinks=[events.append]
    ) as client:
        for face in shown:
            await client.classify(face)
    received = [
        event for event in events if event.party == "server" and getattr(event, "kind", "") == "Input"
    ]
    wire = b"".join(event.message()[1]["values"] for event in received)
    ciphertexts = np.frombuffer(wire, np.uint8).reshape(len(shown), side, side, -1)
    plain = [model.card.encode(face).vector.reshape(side, side).astype(np.uint8) for face in shown]
    sheet = np.block([plain, list(ciphertexts[..., ciphertexts.shape[-1] // 2])])
    Image.fromarray(sheet.repeat(8, axis=0).repeat(8, axis=1)).save("flda-figure-1.png")
    print("\nFigure 1, faces above their Paillier ciphertexts: flda-figure-1.png")


async def main(faces: deadpan.Dataset, suite: str, executor: Executor) -> None:
    if faces.labels is None:
        raise deadpan.UsageError("these experiments need class labels")
    tables: dict[str, Literal["flda", "pca"]] = {"Table 1: FLDA": "flda", "\nTable 2: PCA": "pca"}
    for title, reduce in tables.items():
        print(f"{title} + nearest neighbour, leaving one out within each of ten subsets")
        print(deadpan.evaluate(faces, folds="subsets", reduce=reduce, executor=executor, **PAPER))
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
