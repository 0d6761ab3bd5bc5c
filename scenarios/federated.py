"""Ten sites train one expression model without pooling their faces, and it is then served privately.

Each site adds up its faces' features by class. A coordinator learns only the sum over all sites, by the
secure aggregation of Bonawitz et al. (CCS 2017) in its form for parties that follow the protocol. The class
means follow from that sum. Every party is a process, and the second run loses two sites half-way.

`deadpan run` takes this file as its script, to put the parties on separate machines.
"""

import argparse
import asyncio
import os
import signal
from collections.abc import Collection
from functools import partial

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

import deadpan
from deadpan.protocol import Euclidean, Message, Party, Plan, Role, ShamirSharing, Steps, Vote

SITES = [f"site-{number}" for number in range(10)]
THRESHOLD = 7
"""So many sites must stay. Fewer, even with the coordinator, learn nothing but the sum of the others."""
SHARING = ShamirSharing(SITES, THRESHOLD, prime=2**521 - 1)
KEY_BYTES, SHARE_BYTES, NONCE_BYTES = 32, 66, 12
ROOM, PATIENCE = 1 << 12, 60.0
LEVELS, SIZE = 256, (32, 32)


class PublicKeys(Message, frozen=True):
    """One key is for the channels between sites, and one for their pairwise masks."""

    channel: bytes
    mask: bytes


class Directory(Message, frozen=True):
    """The keys of the sites that came."""

    keys: dict[str, PublicKeys]


class Envelopes(Message, frozen=True):
    """Encrypted shares: by their receiver on the way to the coordinator, and by their sender from it."""

    sealed: dict[str, bytes]


class Masked(Message, frozen=True):
    """A site's vector under all its masks, modulo 2^64."""

    vector: np.ndarray


class Survivors(Message, frozen=True):
    """The sites whose vectors arrived."""

    names: list[str]


class Unmasking(Message, frozen=True):
    """By site: a share of a survivor's own seed, or of a lost site's mask key. Never both."""

    shares: dict[str, int]


def agree(private: bytes, public: bytes) -> bytes:
    """Return the key that two sites share, by Diffie–Hellman."""
    secret = X25519PrivateKey.from_private_bytes(private).exchange(X25519PublicKey.from_public_bytes(public))
    return HKDF(SHA256(), KEY_BYTES, None, b"secure aggregation").derive(secret)


def public(private: bytes) -> bytes:
    """Return the public key of a private one."""
    return X25519PrivateKey.from_private_bytes(private).public_key().public_bytes_raw()


def expand(seed: bytes, length: int) -> np.ndarray:
    """Stretch a seed into a mask."""
    stream = Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor()
    return np.frombuffer(stream.update(bytes(8 * length)), "<u8")


def pairwise_masks(name: str, private: bytes, others: dict[str, PublicKeys], length: int) -> np.ndarray:
    """Add up a site's masks. Of each pair, one site adds the mask and the other subtracts it."""
    total = np.zeros(length, np.uint64)
    for other, keys in others.items():
        mask = expand(agree(private, keys.mask), length)
        total += mask if name < other else -mask
    return total


def contribute(party: Party, vector: np.ndarray, *, dies: bool = False) -> Steps[None]:
    """A site's side of the aggregation."""
    channel_key, mask_key, seed = (party.entropy.read(KEY_BYTES) for _ in range(3))
    with party.phase("advertise"):
        yield from party.send("coordinator", PublicKeys(public(channel_key), public(mask_key)))
        directory = (yield from party.receive("coordinator", Directory, ROOM)).keys
        channels = {name: AESGCM(agree(channel_key, keys.channel)) for name, keys in directory.items()}

    with party.phase("share"):
        shares = SHARING.split([int.from_bytes(seed), int.from_bytes(mask_key)], party.entropy)
        sealed = {}
        for name in (name for name in directory if name != party.name):
            nonce, both = (
                party.entropy.read(NONCE_BYTES),
                b"".join(x.to_bytes(SHARE_BYTES) for x in shares[name]),
            )
            sealed[name] = nonce + channels[name].encrypt(nonce, both, f"{party.name} to {name}".encode())
        yield from party.send("coordinator", Envelopes(sealed))
        held = {party.name: list(shares[party.name])}
        for name, data in (yield from party.receive("coordinator", Envelopes, ROOM)).sealed.items():
            both = channels[name].decrypt(
                data[:NONCE_BYTES], data[NONCE_BYTES:], f"{name} to {party.name}".encode()
            )
            held[name] = party.opened(
                "shares", [int.from_bytes(both[:SHARE_BYTES]), int.from_bytes(both[SHARE_BYTES:])]
            )

    if dies:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    with party.phase("mask"):
        others = {name: directory[name] for name in held if name != party.name}
        masks = expand(seed, len(vector)) + pairwise_masks(party.name, mask_key, others, len(vector))
        yield from party.send("coordinator", Masked(vector.astype(np.uint64) + masks))

    with party.phase("unmask"):
        survivors = set((yield from party.receive("coordinator", Survivors, ROOM)).names)
        if len(survivors & held.keys()) < THRESHOLD:
            raise deadpan.PeerError(
                "too few sites are left for their sum to hide each one", tell="coordinator"
            )
        revealed = {
            name: of_seed if name in survivors else of_key for name, (of_seed, of_key) in held.items()
        }
        yield from party.send("coordinator", Unmasking(revealed))


def aggregate(party: Party, length: int) -> Steps[tuple[list[str], np.ndarray]]:
    """The coordinator's side. Return the sites that stayed, and the sum of their vectors."""
    gather = partial(party.gather, timeout=PATIENCE, at_least=THRESHOLD)
    with party.phase("advertise"):
        directory = yield from gather(SITES, PublicKeys)
        yield from party.broadcast(directory, Directory(directory), at_least=THRESHOLD)

    with party.phase("share"):
        posted = yield from gather(directory, Envelopes, ROOM)
        for name in posted:
            mail = {sender: envelopes.sealed[name] for sender, envelopes in posted.items() if sender != name}
            yield from party.broadcast([name], Envelopes(mail), at_least=0)

    with party.phase("mask"):
        masked = yield from gather(posted, Masked, 8 * length)
        total = np.sum([message.vector for message in masked.values()], axis=0, dtype=np.uint64)

    with party.phase("unmask"):
        yield from party.broadcast(masked, Survivors(list(masked)), at_least=THRESHOLD)
        answers = yield from gather(masked, Unmasking, ROOM)
        for name in posted:
            (secret,) = SHARING.combine({holder: [answer.shares[name]] for holder, answer in answers.items()})
            if name in masked:
                total -= expand(secret.to_bytes(KEY_BYTES), length)
            else:
                # The masks that the lost site would have added cancel the survivors' halves of them.
                total += pairwise_masks(
                    name, secret.to_bytes(KEY_BYTES), {n: directory[n] for n in masked}, length
                )
    return list(masked), party.opened("sum", np.asarray(total).astype(np.int64))


def faces_of(data: str | None, sites: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the integer features and the labels of the faces that these sites hold."""
    faces = deadpan.read_dataset(data) if data else deadpan.synthetic_faces(20)
    faces = faces.take(np.isin(np.arange(len(faces)) % len(SITES), [SITES.index(name) for name in sites]))
    rows = deadpan.FaceFeatures("pixels", size=SIZE, align="none").transform(faces.inputs)
    return np.rint(rows * (LEVELS - 1)).astype(np.int64), np.asarray(faces.labels)


def site(party: Party, data: str | None, dies: bool) -> Steps[None]:
    """Contribute, for each class, the sum of this site's faces and then their number."""
    rows, labels = faces_of(data, [party.name])
    sums = [[*rows[labels == label].sum(axis=0), (labels == label).sum()] for label in classes(data)]
    yield from contribute(party, np.ravel(sums), dies=dies)


def coordinator(party: Party, data: str | None) -> Steps[dict]:
    """Return the sites that stayed, and each class's mean face."""
    count = len(classes(data))
    sites, total = yield from aggregate(party, count * (SIZE[0] * SIZE[1] + 1))
    sums = total.reshape(count, -1)
    return {"sites": sites, "means": np.rint(sums[:, :-1] / np.maximum(sums[:, -1:], 1)).astype(np.int64)}


def classes(data: str | None) -> list[str]:
    """Return the names of the classes, on which the parties have agreed."""
    faces = deadpan.read_dataset(data) if data else deadpan.synthetic_faces(1)
    return np.unique(np.asarray(faces.labels)).tolist()


def cast(data: str | None = None, lost: Collection[str] = ()) -> dict[str, Role]:
    """Return every party's role. The process of each site in `lost` is killed half-way."""
    sites = {name: partial(site, data=data, dies=name in lost) for name in SITES}
    return {"coordinator": partial(coordinator, data=data), **sites}


roles = cast()


async def train(data: str | None, lost: list[str]) -> np.ndarray:
    """Run the parties, and check their class means against those of the faces pooled."""
    run = await deadpan.run_all(cast(data, lost), return_errors=True)
    if isinstance(result := run.results["coordinator"], deadpan.DeadpanError):
        raise result
    rows, labels = faces_of(data, [name for name in SITES if name not in lost])
    pooled = np.rint([rows[labels == label].mean(axis=0) for label in classes(data)])
    if not np.array_equal(result["means"], pooled):
        raise SystemExit("the federated model differs from the one trained on the pooled faces")
    print(
        f"{len(result['sites'])} of {len(SITES)} sites stayed. The model equals the one from their"
        f" {len(rows)} faces pooled, after {run.costs.rounds} rounds."
    )
    return result["means"]


async def main(data: str | None) -> None:
    """Train with all the sites and with two lost, then serve the second model to the lost sites' faces."""
    lost = [SITES[3], SITES[8]]
    await train(data, [])
    means = await train(data, lost)
    plan = Plan(
        levels=LEVELS, scores=Euclidean(means), selection=Vote(len(means)), tags=np.arange(len(means))
    )
    rows, labels = faces_of(data, lost)
    rows, labels = rows[:20], labels[:20]
    async with deadpan.serve(plan) as service, deadpan.connect(service.address) as client:
        answers = [(await client.ask(row)).answer for row in rows]
    if answers != [plan.evaluate(row) for row in rows]:
        raise SystemExit("a private answer differs from the plain one")
    right = (np.take(classes(data), np.ravel(answers)) == labels).sum()
    print(f"Served privately, it labels {right} of {len(rows)} faces of the lost sites rightly.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="cropped faces with labels; synthetic ones by default")
    try:
        asyncio.run(main(parser.parse_args().data))
    except deadpan.DeadpanError as error:
        parser.exit(2, f"error: {error}\n")
