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
from typing import NamedTuple

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

import deadpan
from deadpan.protocol import Message, Party, Role, ShamirSharing, Steps

SITES = [f"site-{number}" for number in range(10)]
THRESHOLD = 7
"""So many sites must stay. Fewer, even with the coordinator, learn nothing but the sum of the others."""
SHARING = ShamirSharing(SITES, THRESHOLD, prime=2**521 - 1)
KEY_BYTES = 32
SHARE_BYTES = 66
NONCE_BYTES = 12
MESSAGE_BYTES = 4096  # Every message but a masked vector fits in this.
TIMEOUT_SECONDS = 60.0
LEVELS = 256
SIDE = 32
PRIVATE_QUERIES = 20


class PublicKeys(Message, frozen=True):
    """One key is for the channels between sites, and one for their pairwise masks."""

    channel: bytes
    mask: bytes


class Directory(Message, frozen=True):
    """The keys of the sites that came."""

    keys: dict[str, PublicKeys]


class Envelopes(Message, frozen=True):
    """Holds encrypted shares, by receiver on the way to the coordinator and by sender on the way back."""

    sealed: dict[str, bytes]


class Masked(Message, frozen=True):
    """A site's vector under all its masks, modulo 2^64."""

    vector: np.ndarray


class Survivors(Message, frozen=True):
    """The sites whose vectors arrived."""

    names: list[str]


class Unmasking(Message, frozen=True):
    """Holds a share of each survivor's own seed, and of each lost site's mask key, but never of both."""

    shares: dict[str, int]


class Shares(NamedTuple):
    """One site's shares of another's two secrets."""

    seed: int
    mask_key: int


def agree(private: bytes, public: bytes) -> bytes:
    """Return the key that two sites share, by Diffie–Hellman."""
    secret = X25519PrivateKey.from_private_bytes(private).exchange(X25519PublicKey.from_public_bytes(public))
    return HKDF(SHA256(), KEY_BYTES, salt=None, info=b"secure aggregation").derive(secret)


def public_key(private: bytes) -> bytes:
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


def seal(shares: Shares, key: bytes, nonce: bytes, sender: str, receiver: str) -> bytes:
    """Encrypt shares, so that the coordinator can pass them on but not read them."""
    plaintext = shares.seed.to_bytes(SHARE_BYTES) + shares.mask_key.to_bytes(SHARE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, plaintext, f"{sender} to {receiver}".encode())


def unseal(envelope: bytes, key: bytes, sender: str, receiver: str) -> Shares:
    """Decrypt what `seal` made."""
    nonce, ciphertext = envelope[:NONCE_BYTES], envelope[NONCE_BYTES:]
    plaintext = AESGCM(key).decrypt(nonce, ciphertext, f"{sender} to {receiver}".encode())
    return Shares(int.from_bytes(plaintext[:SHARE_BYTES]), int.from_bytes(plaintext[SHARE_BYTES:]))


def exchange_shares(
    party: Party, seed: bytes, mask_key: bytes, channels: dict[str, bytes]
) -> Steps[dict[str, Shares]]:
    """Deal out shares of this site's two secrets. Return the shares that it holds of every site's."""
    dealt = SHARING.split([int.from_bytes(seed), int.from_bytes(mask_key)], party.entropy)
    sealed = {}
    for name, key in channels.items():
        nonce = party.entropy.read(NONCE_BYTES)
        sealed[name] = seal(Shares(*dealt[name]), key, nonce, sender=party.name, receiver=name)
    yield from party.send("coordinator", Envelopes(sealed))

    held = {party.name: Shares(*dealt[party.name])}
    envelopes = yield from party.receive("coordinator", Envelopes, MESSAGE_BYTES)
    for name, envelope in envelopes.sealed.items():
        held[name] = unseal(envelope, channels[name], sender=name, receiver=party.name)
        party.opened("shares", list(held[name]))
    return held


def contribute(party: Party, vector: np.ndarray, *, dies: bool = False) -> Steps[None]:
    """Play a site's side of the aggregation. With `dies`, the process is killed half-way."""
    channel_key = party.entropy.read(KEY_BYTES)
    mask_key = party.entropy.read(KEY_BYTES)
    seed = party.entropy.read(KEY_BYTES)

    with party.phase("advertise"):
        yield from party.send("coordinator", PublicKeys(public_key(channel_key), public_key(mask_key)))
        directory = yield from party.receive("coordinator", Directory, MESSAGE_BYTES)
        others = {name: keys for name, keys in directory.keys.items() if name != party.name}
        channels = {name: agree(channel_key, keys.channel) for name, keys in others.items()}

    with party.phase("share"):
        held = yield from exchange_shares(party, seed, mask_key, channels)

    if dies:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))  # Windows has no SIGKILL.

    with party.phase("mask"):
        remaining = {name: keys for name, keys in others.items() if name in held}
        masks = expand(seed, len(vector)) + pairwise_masks(party.name, mask_key, remaining, len(vector))
        yield from party.send("coordinator", Masked(vector.astype(np.uint64) + masks))

    with party.phase("unmask"):
        survivors = yield from party.receive("coordinator", Survivors, MESSAGE_BYTES)
        if len(held.keys() & survivors.names) < THRESHOLD:
            reason = "too few sites are left for their sum to hide each one"
            raise deadpan.PeerError(reason, tell="coordinator")
        revealed = {
            name: shares.seed if name in survivors.names else shares.mask_key for name, shares in held.items()
        }
        yield from party.send("coordinator", Unmasking(revealed))


def aggregate(party: Party, length: int) -> Steps[tuple[list[str], np.ndarray]]:
    """Play the coordinator's side. Return the sites that stayed, and the sum of their vectors."""
    gather = partial(party.gather, timeout=TIMEOUT_SECONDS, at_least=THRESHOLD)
    with party.phase("advertise"):
        directory = yield from gather(SITES, PublicKeys)
        yield from party.broadcast(directory, Directory(directory), at_least=THRESHOLD)

    with party.phase("share"):
        posted = yield from gather(directory, Envelopes, MESSAGE_BYTES)
        for name in posted:
            mail = {sender: envelopes.sealed[name] for sender, envelopes in posted.items() if sender != name}
            yield from party.broadcast([name], Envelopes(mail), at_least=0)

    with party.phase("mask"):
        masked = yield from gather(posted, Masked, 8 * length)
        total = np.sum([message.vector for message in masked.values()], axis=0, dtype=np.uint64)

    with party.phase("unmask"):
        yield from party.broadcast(masked, Survivors(list(masked)), at_least=THRESHOLD)
        answers = yield from gather(masked, Unmasking, MESSAGE_BYTES)
        survivors = {name: directory[name] for name in masked}
        for name in posted:
            (number,) = SHARING.combine({holder: [answer.shares[name]] for holder, answer in answers.items()})
            secret = number.to_bytes(KEY_BYTES)
            if name in survivors:
                total -= expand(secret, length)
            else:
                # The masks that the lost site would have added cancel the survivors' halves of them.
                total += pairwise_masks(name, secret, survivors, length)
    return list(masked), party.opened("sum", np.asarray(total).astype(np.int64))


def faces_of(data: str | None, sites: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the integer features and the labels of the faces that these sites hold."""
    faces = deadpan.read_dataset(data) if data else deadpan.synthetic_faces(20)
    owners = np.resize(SITES, len(faces))  # The faces are dealt to the sites in turn.
    faces = faces.take(np.isin(owners, list(sites)))
    rows = deadpan.FaceFeatures("pixels", size=(SIDE, SIDE), align="none").transform(faces.inputs)
    return np.rint(rows * (LEVELS - 1)).astype(np.int64), np.asarray(faces.labels)


def site(party: Party, data: str | None, dies: bool) -> Steps[None]:
    """Contribute, for each class, the sum of this site's faces and then their number."""
    rows, labels = faces_of(data, [party.name])
    totals = []
    for label in classes(data):
        of_class = rows[labels == label]
        totals.append(np.append(of_class.sum(axis=0), len(of_class)))
    yield from contribute(party, np.concatenate(totals), dies=dies)


def coordinator(party: Party, data: str | None) -> Steps[dict]:
    """Return the sites that stayed, and each class's mean face."""
    class_count = len(classes(data))
    sites, total = yield from aggregate(party, class_count * (SIDE * SIDE + 1))
    by_class = total.reshape(class_count, -1)
    sums, counts = by_class[:, :-1], by_class[:, -1:]
    means = np.rint(sums / np.maximum(counts, 1)).astype(np.int64)
    return {"sites": sites, "means": means}


def classes(data: str | None) -> list[str]:
    """Return the names of the classes, on which the parties have agreed."""
    faces = deadpan.read_dataset(data) if data else deadpan.synthetic_faces(1)
    return np.unique(np.asarray(faces.labels)).tolist()


def make_roles(data: str | None = None, lost: Collection[str] = ()) -> dict[str, Role]:
    """Return every party's role. The process of each site in `lost` is killed half-way."""
    sites = {name: partial(site, data=data, dies=name in lost) for name in SITES}
    return {"coordinator": partial(coordinator, data=data), **sites}


roles = make_roles()  # `deadpan run` looks for this name.


async def train(data: str | None, lost: list[str]) -> np.ndarray:
    """Run the parties, and check their class means against those of the faces pooled."""
    run = await deadpan.run_all(make_roles(data, lost), return_errors=True)
    result = run.results["coordinator"]
    if isinstance(result, deadpan.DeadpanError):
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

    def nearest_mean(x: np.ndarray) -> np.intp:
        return np.argmin(deadpan.squared_distances(means, x))

    plan = deadpan.trace(nearest_mean, shape=SIDE * SIDE, range=(0, LEVELS - 1))
    rows, labels = faces_of(data, lost)
    rows, labels = rows[:PRIVATE_QUERIES], labels[:PRIVATE_QUERIES]
    async with deadpan.serve(plan) as service, deadpan.connect(service.address) as client:
        answers = [(await client.ask(row)).answer for row in rows]
    if answers != [plan.evaluate(row) for row in rows]:
        raise SystemExit("a private answer differs from the plain one")
    predicted = np.take(classes(data), np.ravel(answers))
    right = np.count_nonzero(predicted == labels)
    print(f"Served privately, it labels {right} of {len(rows)} faces of the lost sites rightly.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="cropped faces with labels; synthetic ones by default")
    try:
        asyncio.run(main(parser.parse_args().data))
    except deadpan.DeadpanError as error:
        parser.exit(2, f"error: {error}\n")
