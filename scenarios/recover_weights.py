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

SIDE, ZOOM, MARGIN = 16, 12, 28


async def read_weights(plan: Plan, suite: deadpan.Suite | str) -> np.ndarray:
    opened = []

    def listen(event: Any) -> None:
        if isinstance(event, deadpan.Opened) and (event.party, event.name) == ("client", "slots"):
            opened.append(event.values)

    network, pixels = deadpan.MemoryNetwork(inline=True), SIDE * SIDE
    async with deadpan.local(plan, suite=suite, key_bits=384, network=network, sinks=[listen]) as client:
        for picture in np.eye(pixels + 1, pixels, -1, int):
            await client.ask(picture)
        rows = client.spec.first.rows
    # Each row of W has a run of slots, with the projected coordinate in the middle.
    slots = np.array(opened, object).reshape(pixels + 1, rows, -1)
    coordinates = slots[:, :, slots.shape[2] // 2]
    return (coordinates[1:] - coordinates[0]).T.astype(float)


def draw(matrices: dict[str, np.ndarray], path: Path) -> None:
    step, rows = SIDE * ZOOM + MARGIN, len(next(iter(matrices.values())))
    sheet = Image.new("L", (len(matrices) * step + MARGIN, rows * step + MARGIN), "white")
    for column, (title, matrix) in enumerate(matrices.items()):
        left = column * step + MARGIN
        ImageDraw.Draw(sheet).text((left, 6), title, font_size=14)
        for row, weights in enumerate(matrix):
            grey = np.interp(weights, (weights.min(), weights.max()), (0, 255)).astype(np.uint8)
            tile = Image.fromarray(grey.reshape(SIDE, SIDE).repeat(ZOOM, 0).repeat(ZOOM, 1))
            sheet.paste(tile, (left, row * step + MARGIN))
    sheet.save(path)


def main(figure: Path) -> None:
    flawed = deadpan.flawed("no-mask")
    pair = next(pair for pair in deadpan.suite_pairs(flawed) if "packed" in pair.name)
    report = deadpan.find_leaks(pair, runs=64, seed=0)
    print(
        "The audit finds:", *(leak for leak in report.leaks if leak.subprotocol == "projection"), sep="\n  "
    )

    faces = np.reshape(deadpan.synthetic_faces(size=SIDE).inputs, (-1, SIDE * SIDE)).astype(int)
    true = np.round(1000 * np.linalg.svd(faces - faces.mean(axis=0), full_matrices=False).Vh[:2]).astype(int)
    # The gallery has no part in the leak, and a small one keeps the queries quick.
    plan = Plan(
        256, Euclidean(faces[:2] @ true.T), Vote(2), Affine(true, np.zeros(2, int)), tags=np.arange(2)
    )
    matrices = {"the server's W": true}
    for title, suite in ("read from no-mask", flawed), ("read from the sound suite", "paillier"):
        matrices[title] = asyncio.run(read_weights(plan, suite))
        right = np.count_nonzero(matrices[title] == true)
        print(f"{title}, in {SIDE * SIDE + 1} queries: {right} of {true.size} weights are right")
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
