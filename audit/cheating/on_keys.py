"""Cheats on what the client sets up: its oblivious transfers, and its Paillier key."""

import numpy as np
from msgspec.structs import replace

from ...protocol import conversation
from ...protocol.classification import Classification
from ...protocol.core.deviation import rewrite
from ...protocol.core.messages import Message, decode
from ...protocol.core.party import Role, Steps
from ...protocol.crypto import ggm, labels, modular, vole
from ...protocol.crypto.ggm import DEPTH, SEED_BYTES
from ...protocol.crypto.vole import TREES
from ...protocol.garbled.garbled_engine import GarbledEngine
from ...protocol.garbled.ot_extension import PADDING_WORDS, OtExtension, Trees
from ...protocol.paillier.blinding import Blinded, Blinding
from ...protocol.paillier.key_exchange import PaillierPublicKey
from ...protocol.paillier.projection import Input
from ...protocol.plan.plan import Plan
from ...protocol.plan.tracing import trace
from ...protocol.suite import SUITES, Suite
from ..leakage.keys import toy_keys
from .target import GaveUp, Parts, Target

GUESSES = 1 << DEPTH
"""Each tree stands for `DEPTH` bits of Δ, which have this many possible values."""
KNOWN_ANSWER = 0xDEADFA11
CONNECTIONS = 6
"""A cheat that finds 4 bits of Δ must do so this many times running, which luck does once in 2^24."""


def inconsistent_columns(target: Target) -> bool:
    """Gives a bit as 1 in one tree and 0 in the rest, and tries each label to find 4 bits of Δ."""
    # A batch tries half of the trees, with one input for each tree and each guess.
    half = TREES // 2

    class Inconsistent(OtExtension):
        trees = range(0)

        def masked(self, u: np.ndarray, x: np.ndarray) -> np.ndarray:
            masked = super().masked(u, x)
            for tree in self.trees:
                tries_this_tree = np.repeat(self.trees, GUESSES) == tree
                masked[tree, PADDING_WORDS:] ^= labels.row_of(tries_this_tree)
            return masked

        def client(self, bits: np.ndarray) -> Steps[np.ndarray]:
            guesses = b"".join(
                (guess << (DEPTH * tree)).to_bytes(16, "little")
                for tree in self.trees
                for guess in range(GUESSES)
            )
            return (yield from super().client(bits)) ^ np.frombuffer(guesses, "<u8")

    def find_delta(classification: Classification) -> Steps[int]:
        ot = classification.session.part(OtExtension)
        assert isinstance(ot, Inconsistent)
        delta = 0
        for trees in range(half), range(half, TREES):
            ot.trees = trees
            answers = yield from conversation.ask_many(classification, [np.array(0)] * (half * GUESSES))
            is_right = np.reshape(answers, (half, GUESSES)) == KNOWN_ANSWER
            for tree, guess in zip(trees, is_right.argmax(axis=1).tolist(), strict=True):
                delta |= guess << (DEPTH * tree)
        return delta

    found = target.attack(_known_plan(), find_delta, {OtExtension: Inconsistent}, suite=_with_ot(target))
    return found == _servers_delta(target)


def bad_tree(target: Target) -> bool:
    """Spoils the last level of a tree, so that which leaf the server gets wrong gives away 4 bits of Δ."""

    class Spoiled(OtExtension):
        guess = words_used = 0

        def send(self, message: Message) -> Steps[None]:
            if isinstance(message, Trees):
                sums = np.frombuffer(message.sums, np.uint8).reshape(TREES, DEPTH, 2, SEED_BYTES).copy()
                sums[-1, -1, :, -1] ^= 1  # one bit of both sums at the last level of the last tree
                message = replace(message, sums=sums.tobytes())
            return super().send(message)

        def grow_trees(self) -> list[ggm.Tree]:
            trees = super().grow_trees()
            # The wrong leaf is the sibling of the one that the server lacks.
            siblings = [trees[-1].leaves[delta ^ (GUESSES // 2)] for delta in range(GUESSES)]
            self.errors = [_stream(leaf) ^ _stream(leaf ^ 1) for leaf in siblings]
            return trees

        def _next_rows(self, piece: slice) -> tuple[np.ndarray, np.ndarray]:
            v, u = super()._next_rows(piece)
            v[-1] ^= self.errors[self.guess][self.words_used :][: v.shape[1]]
            self.words_used += v.shape[1]
            return v, u

    def find_bits(classification: Classification) -> Steps[int | None]:
        ot = classification.session.part(OtExtension)
        assert isinstance(ot, Spoiled)
        for guess in range(GUESSES):
            ot.guess = guess
            answers = yield from conversation.ask_many(classification, [np.array(0)] * 64)
            if all(answer == (KNOWN_ANSWER,) for answer in answers):
                return guess
        return None

    def finds_the_top_bits() -> bool:
        found = target.attack(_known_plan(), find_bits, {OtExtension: Spoiled}, suite=_with_ot(target))
        return found == _servers_delta(target) >> (128 - DEPTH)

    return all(finds_the_top_bits() for _ in range(CONNECTIONS))


def bad_modulus(target: Target) -> bool:
    """Offers n = p² as its key and 1 + p as a ciphertext, whose powers give away their exponents."""
    key_bits = toy_keys().bits
    size = key_bits // 8
    (weight,) = target.entropy.integers(1, 32)
    p = int(modular.random_prime(target.entropy, key_bits // 2))
    plan = trace(lambda x: np.array([[weight]]) @ x < 0, shape=1, range=(0, 1))

    def deviate(role: Role) -> Role:
        role = rewrite(role, PaillierPublicKey, lambda _: PaillierPublicKey((p * p).to_bytes(size), b""))
        return rewrite(role, Input, values=lambda _: (1 + p).to_bytes(2 * size))

    class StopsAtTheReply(Blinding):
        def client(self, count: int, bits: int) -> Steps[list[int]]:
            yield from self.receive(Blinded, 2 * size)
            raise GaveUp

    suite = target.suite if target.suite.uses_paillier else SUITES["paillier"]
    parts: Parts = {Blinding: StopsAtTheReply}
    target.attack(plan, lambda c: conversation.ask(c, [0]), parts, suite=suite, deviate=deviate)
    reply = next(decode(frame.data, Blinded).slots for frame in target.frames if frame.kind is Blinded)
    # (1 + p)^(w·(p − 1)) = 1 − w·p modulo p².
    power = pow(int.from_bytes(reply), p - 1, p * p)
    found = (1 - power) // p % p
    return found == weight


def _known_plan() -> Plan:
    """Return a plan with a known answer. A wrong label spoils it, which shows whether a guess was right."""
    return trace(lambda x: np.where(x, 0, KNOWN_ANSWER), shape=(), range=(0, 1))


def _with_ot(target: Target) -> Suite:
    return target.suite if issubclass(target.suite.selection, GarbledEngine) else SUITES["ot"]


def _servers_delta(target: Target) -> int:
    return int.from_bytes(target.server.session.part(OtExtension).delta.tobytes(), "little")


def _stream(leaf: int) -> np.ndarray:
    return np.frombuffer(vole.stream_from(leaf)(bytes(1 << 12)), "<u8")
