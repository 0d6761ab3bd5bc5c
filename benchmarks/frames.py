"""Time a 720p stream of frames, and compare its labels with those of a whole search of every frame.

python benchmarks/frames.py MODEL FOLDER

Each scene is one of the folder's photographs, which drifts, sways and grows over a background with noise.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import click
import cv2
import numpy as np
from skimage import data as samples

import deadpan
from deadpan.recognition.faces.windows import Windows, numbered_frames

SIZE = (1280, 720)
SCENE = 30
WINDOW = 8


def film(photographs: list[Path | None]) -> Iterator[np.ndarray]:
    """Yield BGR frames, with a scene for each photograph and an empty one for each None."""
    random = np.random.default_rng(0)
    background = cv2.resize(samples.stereo_motorcycle()[0], SIZE)
    grain = random.integers(0, 6, (7, *background.shape), np.uint8)
    for path in photographs:
        photograph, zoom = cv2.imread(str(path)) if path else None, random.uniform(0.6, 1.5)
        for number in range(SCENE):
            frame = background.copy()
            if photograph is not None:
                middle = np.array(photograph.shape[1::-1]) / 2
                scale = (zoom + number / 300) * 450 / photograph.shape[0]
                motion = cv2.getRotationMatrix2D(middle.tolist(), 8 * np.sin(number / 5), scale)
                motion[:, 2] += np.array([500 + 6 * number, 360]) - middle
                cv2.warpAffine(photograph, motion, SIZE, frame, borderMode=cv2.BORDER_TRANSPARENT)
            yield cv2.add(frame, grain[number % len(grain)])


def untracked_labels(model: deadpan.Model, frames: list[np.ndarray]) -> list[object]:
    """Return the label after each BGR frame, with a whole search of every one."""
    windows = Windows(model.card.faces, "", WINDOW, 1, tracked=False)
    labels = []
    for number, frame in numbered_frames(frame[..., ::-1] for frame in frames):
        for query in windows.add(number, frame):
            answer = None if query.vector is None else model.plan.evaluate(query.vector)
            labels.append(None if answer is None else model.card.decode(answer))
    return labels


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("folder", type=Path)
@click.option("--scenes", default=6, help="Each has 30 frames, and takes 80 MB.")
@click.option("--compare", is_flag=True, help="Also search every frame whole.")
def main(model_path: str, folder: Path, scenes: int, compare: bool) -> None:
    """Print the frames a second with one face and with none."""
    model, paths = deadpan.Model.load(model_path), sorted(folder.rglob("*.jpg"))
    chosen = [paths[row] for row in np.random.default_rng(0).permutation(len(paths))[:scenes]]
    with deadpan.local(model) as client:
        for name, scenery in ("no face", [None] * 2), ("one face", chosen):
            frames = list(film(list(scenery)))
            start = time.perf_counter()
            labels = [result.label for result in client.track(frames, window=WINDOW, channels="bgr")]
            rate = len(frames) / (time.perf_counter() - start)
            print(f"{name}: {rate:.1f} frames a second; {sum(map(bool, labels))} of {len(frames)} labelled")
    if compare:
        whole = untracked_labels(model, frames)
        print(f"{np.mean(np.array(whole) == np.array(labels)):.1%} of windows have the untracked label")


if __name__ == "__main__":
    main()
