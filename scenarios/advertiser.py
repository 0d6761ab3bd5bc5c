"""An advertiser learns how people react to a poster, and nobody but the camera sees a face.

The camera encrypts each face under the analyst's public key and sends it to the server, which holds the
model. The analyst holds the private key, helps with the comparisons, and gets only the expressions.
The same three roles run in memory and then over TCP. The setting is that of Aina et al., §1.
"""

import argparse
import asyncio
from collections import Counter
from functools import partial

import numpy as np

import deadpan
from deadpan.protocol import camera

VIEWERS = 4
KEY_BITS = 2048


async def main(faces: deadpan.Dataset, suite: str) -> None:
    """Train on most of the faces, and let the rest walk past the camera."""
    shuffled = np.random.default_rng(0).permutation(len(faces))
    viewers, gallery = faces.take(shuffled[:VIEWERS]), faces.take(shuffled[VIEWERS:])
    model = deadpan.train(gallery, features="pixels", size=32, classifier="nearest-mean", align="none")
    vectors = [model.card.encode(face).vector for face in viewers.inputs]
    in_the_clear = [model.predict(face) for face in viewers.inputs]

    keys = deadpan.Keys.generate(KEY_BITS)
    roles = {
        "camera": partial(camera.camera, pinned=camera.public_key(keys), vectors=vectors, suite=suite),
        "server": partial(camera.server, plan=model.plan, suite=suite),
        "analyst": partial(camera.analyst, keys=keys, suite=suite),
    }
    for name, network in ("in memory", deadpan.MemoryNetwork()), ("over TCP", deadpan.LoopbackNetwork()):
        run = await deadpan.simulate(roles, network=network)
        labels = [model.card.decode(answer) for answer in run.results["analyst"]]
        if labels != in_the_clear:
            raise SystemExit(f"{name}, the analyst got {labels} where the model gives {in_the_clear}")
        counts = Counter(str(label) for label in labels)
        print(f"{name}, in {run.seconds:.1f} s, the analyst counts {dict(counts)}")
    print(f"Both runs agree with the model in the clear. Costs over TCP:\n\n{run.costs.table()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="cropped faces with labels; synthetic ones by default")
    parser.add_argument("--suite", default="paillier", choices=["paillier", "hybrid"])
    arguments = parser.parse_args()
    try:
        faces = deadpan.read_dataset(arguments.data) if arguments.data else deadpan.synthetic_faces()
        asyncio.run(main(faces, arguments.suite))
    except deadpan.DeadpanError as error:
        parser.exit(2, f"error: {error}\n")
