"""Runs §3.3 of Aina et al. exactly as printed, on real ciphertexts, and counts how often it is wrong.

To compare D_i with D_j, it wants the top bit of z = 2^l + D_i − D_j, and takes z mod 2^l to be
((z + r) mod 2^l) − (r mod 2^l). That leaves out the borrow, so about half the time the "bit" is one too
high. It then takes bit·(D_i − D_j) + D_j for the minimum, which with a right bit is the maximum.
"""

import argparse
import asyncio
from functools import partial

import numpy as np

import deadpan
from deadpan.protocol import Blinding, Comparison, Message, PaillierBytes, PaillierKeys, Party, Session, Steps

L = 24  # The paper's l: the bits in a distance.
KEY_BITS = 512  # A toy key: the fault is in the arithmetic, and does not depend on it.


class Reduced(Message, frozen=True):
    """The client returns an encryption of (z + r) mod 2^l."""

    values: PaillierBytes


class Bits(Message, frozen=True):
    """The server shows both results to the client, but only so that the experiment can count them."""

    printed: PaillierBytes
    repaired: PaillierBytes


def set_up(party: Party) -> Steps[tuple[PaillierKeys, Blinding, Comparison]]:
    """Make the parts that both parties need, and exchange the keys."""
    session = Session(party, key_bits=KEY_BITS)
    keys = session.part(PaillierKeys)
    blinding = session.part(Blinding)
    comparison = session.part(Comparison)
    yield from session.setup()
    return keys, blinding, comparison


def server(party: Party, differences: np.ndarray) -> Steps[None]:
    """Compare each D_i − D_j with zero twice: as the paper prints it, and with the borrow."""
    keys, blinding, comparison = yield from set_up(party)
    paillier = keys.scheme
    count = len(differences)
    difference = paillier.plain(differences)

    # The client decrypts z + r, and sends it back reduced modulo 2^l.
    z = difference + 2**L
    masks = yield from blinding.server(z, L + 1)
    reduced = yield from party.receive("client", Reduced, count * paillier.width)

    # This is the faulty step. The result is 2^l too low whenever the subtraction should borrow.
    z_mod = paillier.load(reduced.values, count) - [r % 2**L for r in masks]
    printed = (z - z_mod) * pow(2**L, -1, int(paillier.n))

    repaired = yield from comparison.server(difference, L)
    yield from party.send("client", Bits(paillier.seal(printed), paillier.seal(repaired.bit)))


def client(party: Party, count: int) -> Steps[tuple[np.ndarray, np.ndarray]]:
    """Help with both comparisons, and return the bits that each gave."""
    keys, blinding, comparison = yield from set_up(party)
    paillier = keys.holder

    blinded = yield from blinding.client(count, L + 1)
    yield from party.send("server", Reduced(paillier.encrypt([value % 2**L for value in blinded])))

    yield from comparison.client(count, L)
    bits = yield from party.receive("server", Bits, 2 * count * paillier.width)
    printed = paillier.decrypt(paillier.load(bits.printed, count))
    repaired = paillier.decrypt(paillier.load(bits.repaired, count))
    return np.array(printed), np.array(repaired)


def main(pairs: int) -> None:
    """Compare random pairs of distances, and print how often each version is wrong."""
    d_i, d_j = np.random.default_rng(0).integers(2**L, size=(2, pairs))
    roles = {
        "client": partial(client, count=pairs),
        "server": partial(server, differences=d_i - d_j),
    }
    run = asyncio.run(deadpan.simulate(roles, seed=0))
    printed, repaired = run.results["client"]

    def show(name: str, bit: np.ndarray, minimum: np.ndarray) -> None:
        wrong_bit = np.mean(bit != (d_i >= d_j))
        wrong_minimum = np.mean(minimum != np.minimum(d_i, d_j))
        print(f"{name:44}{wrong_bit:9.1%}{wrong_minimum:16.1%}")

    print(f"{pairs:,} random pairs of {L}-bit distances\n\n{'':44}wrong bit   wrong minimum")
    show("as printed", printed, printed * (d_i - d_j) + d_j)
    show("with the borrow, from a DGK comparison", repaired, repaired * (d_i - d_j) + d_j)
    show("and with D_i - bit * (D_i - D_j), as here", repaired, d_i - repaired * (d_i - d_j))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=1000)
    arguments = parser.parse_args()
    if arguments.pairs < 1:
        parser.error("--pairs must be at least 1")
    main(arguments.pairs)
