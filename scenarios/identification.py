"""Who is this? Eigenfaces with a distance threshold, so that a stranger is "unknown".

This is the task of Erkin et al., "Privacy-preserving face recognition" (PETS 2009), with their 12
eigenfaces. The client learns a name or "unknown", and never the distance or the threshold.
Give it the ORL faces, or any folder that has a folder of cropped pictures for each person.
"""

import argparse
import asyncio

import numpy as np

import deadpan

EIGENFACES = 12
SCALE = 1000
ACCEPTED = 0.9


def synthetic_people() -> deadpan.Dataset:
    """Drawn faces look much alike, so each person also gets a pattern of light and shade."""
    faces = deadpan.synthetic_faces(subjects=20, classes=7, size=64)
    patterns = np.kron(np.random.default_rng(0).normal(0, 20, (20, 8, 8)), np.ones((8, 8))).repeat(7, axis=0)
    return deadpan.Dataset(list(np.clip(faces.inputs + patterns, 0, 255).astype(np.uint8)), faces.subjects)


def enrol(gallery: deadpan.Dataset, calibration: deadpan.Dataset) -> deadpan.Model:
    """The threshold is the distance within which nine in ten of the calibration pictures fall."""
    card = deadpan.train(gallery, features="pixels", size="46x56", align="none", threshold=0).card
    faces, others = (
        np.array([card.encode(x).vector for x in data.inputs], int) for data in (gallery, calibration)
    )
    names = [card.classes.index(name) for name in np.asarray(gallery.labels)]

    mean = faces.mean(axis=0).astype(int)
    eigenfaces = np.round(SCALE * np.linalg.svd(faces - mean, full_matrices=False).Vh[:EIGENFACES]).astype(
        int
    )
    points = (faces - mean) @ eigenfaces.T

    def distances(x: np.ndarray) -> np.ndarray:
        return deadpan.squared_distances(points, eigenfaces @ (x - mean))

    threshold = int(np.quantile([distances(x).min() for x in others], ACCEPTED))
    plan = deadpan.trace(
        lambda x: deadpan.vote(distances(x), names, threshold=threshold), shape=len(mean), range=(0, 255)
    )
    return deadpan.Model(card, plan)


async def main(faces: deadpan.Dataset, suite: str) -> None:
    faces = faces.take(np.random.default_rng(0).permutation(len(faces)))
    names, person, counts = np.unique(np.asarray(faces.labels), return_inverse=True, return_counts=True)
    if faces.labels is None or len(names) < 4 or counts.min() < 4:
        raise deadpan.UsageError("this needs at least four people, with four pictures each")
    # A quarter of the people are strangers. Of a member's pictures, one calibrates and two test.
    shot = np.array([np.count_nonzero(person[:i] == p) for i, p in enumerate(person)])
    member = person % 4 > 0
    gallery, tested = faces.take(member & (shot > 2)), shot < 2
    model = enrol(gallery, faces.take(member & (shot == 2)))

    probes = faces.take(tested).inputs
    async with deadpan.local(model, suite=suite) as client:
        results = [await client.classify(face) for face in probes]
    answers, truth, known = np.array([r.label for r in results]), faces.labels[tested], member[tested]
    if answers.tolist() != [model.predict(face) for face in probes]:
        raise SystemExit("a private answer differs from the model's answer in the clear")

    print(f"{len(gallery)} pictures of {len(set(person[member]))} people are enrolled.")
    print(f"{len(probes)} private queries under {suite} equal the model in the clear, and take")
    print(f"{1000 * np.median([r.seconds for r in results]):.0f} ms each (median).\n")
    print(f"{'':20}right name   wrong name   unknown")
    for title, group in (f"{known.sum()} of members", known), (f"{(~known).sum()} of strangers", ~known):
        right, unknown = np.mean(answers[group] == truth[group]), np.mean(answers[group] == "unknown")
        print(f"{title:20}{right:10.0%}{abs(1 - right - unknown):13.0%}{unknown:10.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="a folder for each person; synthetic faces by default")
    parser.add_argument("--suite", default="ot", choices=["paillier", "hybrid", "ot", "lattice"])
    arguments = parser.parse_args()
    try:
        faces = deadpan.read_dataset(arguments.data) if arguments.data else synthetic_people()
        asyncio.run(main(faces, arguments.suite))
    except deadpan.DeadpanError as error:
        parser.exit(2, f"error: {error}\n")
