"""What a leak costs: a client recovers the server's eigenfaces, W, from a suite whose masks are left out.

The audit names the value that leaks. The client then follows the protocol to the letter, and only reads that
value: for a black picture, and for each picture with one pixel at 1. The differences are W's columns. The
same reading of the sound suite gives noise.
"""

import argparse
import asyncio
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import deadpan
from deadpan.protocol import Affine, Euclidean, Plan, Vote

SIDE = 16
PIXELS = SIDE * SIDE
EIGENFACES = 2
ZOOM, MARGIN = 12, 28


def eigenface_model() -> tuple[Plan, np.ndarray]:
    """Return the server's plan, and its secret projection W."""
    faces = np.reshape(deadpan.synthetic_faces(size=SIDE).inputs, (-1, PIXELS)).astype(int)
    components = np.linalg.svd(faces - faces.mean(axis=0), full_matrices=False).Vh[:EIGENFACES]
    weights = np.round(1000 * components).astype(int)
    # The gallery has no part in the leak, and one of two faces keeps the queries quick.
    plan = Plan(
        levels=256,
        projection=Affine(weights, offsets=np.zeros(EIGENFACES, int)),
        scores=Euclidean(faces[:2] @ weights.T),
        selection=Vote(2),
        tags=np.arange(2),
    )
    return plan, weights


async def read_weights(plan: Plan, suite: deadpan.Suite | str) -> np.ndarray:
    """Make honest queries, and work out W from the slots that the client decrypts."""
    opened = []

    def keep_slots(event: Any) -> None:
        if isinstance(event, deadpan.Opened) and event.party == "client" and event.name == "slots":
            opened.append(event.values)

    pictures = [np.zeros(PIXELS, int), *np.eye(PIXELS, dtype=int)]
    network = deadpan.MemoryNetwork(inline=True)
    async with deadpan.local(plan, suite=suite, key_bits=384, network=network, sinks=[keep_slots]) as client:
        for picture in pictures:
            await client.ask(picture)

    # Each row of W has a run of slots, with the projected coordinate in the middle.
    slots = np.array(opened, object).reshape(len(pictures), EIGENFACES, -1)
    coordinates = slots[:, :, slots.shape[2] // 2]
    of_black, of_each_pixel = coordinates[0], coordinates[1:]
    return (of_each_pixel - of_black).T.astype(float)


def draw(matrices: dict[str, np.ndarray], path: Path) -> None:
    """Draw the matrices side by side, with each row as a picture."""
    step = SIDE * ZOOM + MARGIN
    sheet = Image.new("L", (len(matrices) * step + MARGIN, EIGENFACES * step + MARGIN), "white")
    for column, (title, matrix) in enumerate(matrices.items()):
        left = column * step + MARGIN
        ImageDraw.Draw(sheet).text((left, 6), title, font_size=14)
        for row, weights in enumerate(matrix):
            grey = np.interp(weights, (weights.min(), weights.max()), (0, 255)).astype(np.uint8)
            tile = Image.fromarray(grey.reshape(SIDE, SIDE).repeat(ZOOM, axis=0).repeat(ZOOM, axis=1))
            sheet.paste(tile, (left, row * step + MARGIN))
    sheet.save(path)


def main(figure: Path) -> None:
    """Audit the flawed suite, then try to read W from it and from the sound one."""
    flawed = deadpan.flawed("no-mask")
    pair = next(pair for pair in deadpan.suite_pairs(flawed) if "packed" in pair.name)
    print("The audit finds:")
    for leak in deadpan.find_leaks(pair, runs=64, seed=0).leaks:
        if leak.subprotocol == "projection":
            print(f"  {leak}")

    plan, weights = eigenface_model()
    matrices = {"the server's W": weights}
    for title, suite in {"read from no-mask": flawed, "read from the sound suite": "paillier"}.items():
        matrices[title] = asyncio.run(read_weights(plan, suite))
        right = np.count_nonzero(matrices[title] == weights)
        print(f"{title}, in {PIXELS + 1} queries: {right} of {weights.size} weights are right")
    draw(matrices, figure)
    print(f"wrote {figure}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("recovered-weights.png"))
    output = parser.parse_args().output
    try:
        main(output)
    except (OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")
