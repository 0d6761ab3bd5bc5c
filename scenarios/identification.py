"""Who is this? Eigenfaces with a distance threshold, so that a stranger is "unknown".

This is the task of Erkin et al., "Privacy-preserving face recognition" (PETS 2009), with their 12
eigenfaces. The client learns a name or "unknown", and never the distance or the threshold.
Give it the ORL faces, or any folder that has a folder of cropped pictures for each person.
"""

import argparse
import asyncio
from typing import Any

import numpy as np

import deadpan

EIGENFACES = 12
SCALE = 1000  # The eigenfaces are multiplied by this, and rounded to integers.
ACCEPTED = 0.9  # The threshold lets in this share of the calibration pictures.


def synthetic_people() -> deadpan.Dataset:
    """Draw faces, labelled by person. They look much alike, so each person gets a pattern of shade too."""
    people, pictures_each = 20, 7
    faces = deadpan.synthetic_faces(subjects=people, classes=pictures_each, size=64)
    coarse = np.random.default_rng(0).normal(0, 20, (people, 8, 8))
    patterns = coarse.repeat(8, axis=1).repeat(8, axis=2)
    pictures = np.array(faces.inputs) + patterns.repeat(pictures_each, axis=0)
    return deadpan.Dataset(list(np.clip(pictures, 0, 255).astype(np.uint8)), faces.subjects)


def enrol(gallery: deadpan.Dataset, calibration: deadpan.Dataset) -> deadpan.Model:
    """Build a model that names the nearest face in the gallery, unless it is too far away."""
    # A trained model lends its card, which turns a picture into pixels and an answer into a name.
    card = deadpan.train(gallery, features="pixels", size="46x56", align="none", threshold=0).card
    names = [card.classes.index(name) for name in np.asarray(gallery.labels)]

    def pixels(faces: deadpan.Dataset) -> np.ndarray:
        return np.array([card.encode(face).vector for face in faces.inputs], int)

    enrolled = pixels(gallery)
    mean = enrolled.mean(axis=0).astype(int)
    components = np.linalg.svd(enrolled - mean, full_matrices=False).Vh[:EIGENFACES]
    eigenfaces = np.round(SCALE * components).astype(int)
    points = (enrolled - mean) @ eigenfaces.T

    def distances(x: np.ndarray) -> np.ndarray:
        return deadpan.squared_distances(points, eigenfaces @ (x - mean))

    nearest = [distances(x).min() for x in pixels(calibration)]
    threshold = int(np.quantile(nearest, ACCEPTED))

    def identify(x: np.ndarray) -> Any:
        return deadpan.vote(distances(x), names, threshold=threshold)

    return deadpan.Model(card, deadpan.trace(identify, shape=len(mean), range=(0, 255)))


def split(faces: deadpan.Dataset) -> tuple[deadpan.Dataset, ...]:
    """Return the gallery, the calibration pictures, and the test pictures of members and of strangers."""
    if faces.labels is None:
        raise deadpan.UsageError("this needs a label that says who is in each picture")
    shuffled = np.random.default_rng(0).permutation(len(faces))
    by_person = [shuffled[faces.labels[shuffled] == name] for name in np.unique(faces.labels)]
    if len(by_person) < 4 or any(len(pictures) < 4 for pictures in by_person):
        raise deadpan.UsageError("this needs at least four people, with four pictures each")

    gallery, calibration, members, strangers = [], [], [], []
    for number, pictures in enumerate(by_person):
        if number % 4 == 0:  # Every fourth person is a stranger.
            strangers.extend(pictures[:2])
        else:
            members.extend(pictures[:2])
            calibration.append(pictures[2])
            gallery.extend(pictures[3:])
    return tuple(faces.take(np.array(rows)) for rows in (gallery, calibration, members, strangers))


async def main(faces: deadpan.Dataset, suite: str) -> None:
    """Enrol some people, and ask privately about new pictures of them and of strangers."""
    gallery, calibration, members, strangers = split(faces)
    model = enrol(gallery, calibration)
    print(f"{len(gallery)} pictures of {len(calibration)} people are enrolled.\n")
    print(f"{'':20}right name   wrong name   unknown")

    seconds = []
    async with deadpan.local(model, suite=suite) as client:
        for group, probes in {"members": members, "strangers": strangers}.items():
            results = [await client.classify(face) for face in probes.inputs]
            seconds += [result.seconds for result in results]
            answers = np.array([result.label for result in results])
            if answers.tolist() != [model.predict(face) for face in probes.inputs]:
                raise SystemExit("a private answer differs from the model's answer in the clear")

            right = answers == probes.labels
            unknown = answers == "unknown"
            wrong = ~right & ~unknown
            title = f"{len(probes)} of {group}"
            print(f"{title:20}{right.mean():10.0%}{wrong.mean():13.0%}{unknown.mean():10.0%}")

    print(f"\nAll {len(seconds)} private queries under {suite} equal the model in the clear.")
    print(f"Their median time is {1000 * np.median(seconds):.0f} ms.")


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
