"""Every decoder of outside bytes, with valid inputs to start from. Only deadpan's own errors may come out.

hypothesis drives these in the tests. For coverage-guided fuzzing, install atheris and run

    python tests/service/fuzz_decoders.py -max_total_time=60
"""

import asyncio
import sys
import tempfile
import warnings
import zlib
from contextlib import nullcontext, suppress
from functools import cache, partial
from pathlib import Path

if __name__ == "__main__":
    import atheris

with atheris.instrument_imports(include=["deadpan"]) if __name__ == "__main__" else nullcontext():
    import msgpack
    import numpy as np
    from phe.util import int_to_base64

    from deadpan import (
        DeadpanError,
        Keys,
        MemoryNetwork,
        Model,
        Recording,
        Sent,
        Transcript,
        inspect,
        local,
        packing,
        synthetic_faces,
        train,
    )
    from deadpan.parties.service.access import admission
    from deadpan.parties.service.access.address import Address
    from deadpan.parties.service.access.identity import Identity
    from deadpan.protocol.conversation import Welcome
    from deadpan.protocol.core.messages import Message, Refusal, decode, encode
    from deadpan.protocol.crypto.entropy import Seeded
    from deadpan.protocol.suite import refusals
    from deadpan.recognition.card import Card
    from deadpan.transport import tcp

FOLDER = tempfile.TemporaryDirectory()
FILE = Path(FOLDER.name, "input")
FIRST_FORMAT = Path(__file__).parents[1] / "formats" / "1-vectors.model"


class Wire(asyncio.Transport):
    def ignore(self, *_):
        pass

    set_write_buffer_limits = pause_reading = resume_reading = abort = ignore


def frames(data):
    async def read():
        link = tcp.TcpLink()
        link.connection_made(Wire())
        for start in range(0, len(data), 7):
            piece = data[start : start + 7]
            link.get_buffer(-1)[: len(piece)] = piece
            link.buffer_updated(len(piece))
        link.connection_lost(None)
        while True:
            assert 0 < len(await link.receive(100)) <= 100

    asyncio.run(read())


def kinds(base=Message):
    return {kind for child in base.__subclasses__() for kind in (child, *kinds(child))}


KINDS = sorted((kind for kind in kinds() if kind.__module__.startswith("deadpan.")), key=str)


def message(data):
    for kind in KINDS:
        with suppress(DeadpanError):
            decode(data, kind)


def welcome(data):
    """With all that a client does to it before it agrees to go on."""
    received = decode(data, Welcome)
    refusals(received.spec)
    with suppress(ValueError):
        packing.unpack(received.card, Card).check(received.spec)


def stored(load, kind=None):
    """With `kind`, the bytes go in a sound envelope, since its checksum would stop nearly all of them."""

    def target(data):
        FILE.write_bytes(msgpack.packb([f"deadpan {kind}", 1, zlib.crc32(data), data]) if kind else data)
        load(FILE)

    return target


def use_model(path):
    model = Model.load(path)
    if model.plan.spec.code.inputs < 1 << 16:
        model.card.decode(model.plan.evaluate(np.zeros(model.plan.spec.code.inputs, int)))


def read_transcript(path):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        list(Transcript(path))
        str(inspect(path))


TARGETS = {
    "frames": frames,
    "message": message,
    "welcome": welcome,
    "address": lambda data: Address.parse(data.decode(errors="replace")),
    "model-file": stored(use_model),
    "model": stored(use_model, "model"),
    "key-file": stored(Keys.load),
    "key": stored(Keys.load, "key"),
    "identity": stored(Identity.kept_in, "identity"),
    "transcript": stored(read_transcript),
}


def feed(name, data):
    with suppress(DeadpanError):
        TARGETS[name](data)


@cache
def seeds():
    """Valid inputs for each target."""
    faces, keys, sent, transcripts = synthetic_faces(3, size=24), Keys.generate(256, Seeded("fuzz")), {}, []
    pixels = partial(train, faces, features="pixels", size=(4, 4), align="none")
    models = [pixels(reduce="flda", k=3), pixels(reduce="none", k=1)]
    models += [pixels(reduce="pca", components=2, classifier=kind) for kind in ("linear-svm", "rbf-svm")]

    def keep(event):
        if isinstance(event, Sent) and len(event.frame) < 2000:
            sent[event.kind] = event.frame

    async def query(model, suite, view):
        network = MemoryNetwork(inline=True)
        with Recording(FILE, view) as recording:
            async with local(
                model, suite=suite, keys=keys, network=network, seed=1, sinks=[keep, recording]
            ) as c:
                await c.classify(faces.inputs[0])
        transcripts.append(FILE.read_bytes())

    for suite, view in (("paillier", None), ("paillier", "client"), ("ot", None)):
        asyncio.run(
            query(pixels(reduce="pca", components=1, classifier="nearest-mean", scale=10), suite, view)
        )

    def saved(value):
        value.save(FILE)
        return FILE.read_bytes()

    private = keys.paillier.private
    numbers = (int_to_base64(x).encode() for x in (private.p, private.q, private.p * private.q))
    return {
        "frames": [b"\x00\x00\x00\x02ab" + tcp.HEARTBEAT + b"\x00\x00\x00\x01c" + tcp.GOODBYE],
        "message": [*sent.values(), encode(Refusal("no")), encode(admission.Token(bytes(16)))],
        "welcome": [encode(Welcome(1, "ot", 3072, m.plan.spec, packing.pack(m.card))) for m in models],
        "address": [Address(host, 1, bytes(16), "f" * 64).reveal().encode() for host in ("localhost", "::1")],
        "model-file": [saved(models[0])],
        "model": [msgpack.unpackb(file)[3] for file in (*map(saved, models), FIRST_FORMAT.read_bytes())],
        "key-file": [saved(keys), b'{"p": "%s", "q": "%s", "pub": {"n": "%s"}}' % tuple(numbers)],
        "key": [packing.pack(keys.to_record())],
        "identity": [packing.pack(Identity.generate())],
        "transcript": transcripts[:2],
    }


if __name__ == "__main__":
    names = list(TARGETS)
    with tempfile.TemporaryDirectory() as corpus:
        for index, name in enumerate(names):
            for number, seed in enumerate(seeds()[name]):
                Path(corpus, f"{name}-{number}").write_bytes(bytes([index]) + seed)
        atheris.Setup([*sys.argv, corpus], lambda data: data and feed(names[data[0] % len(names)], data[1:]))
        atheris.Fuzz()
