"""Cheats fail against `ot`, and each check is what stops its cheat."""

import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given, settings
from hypothesis import strategies as st

from deadpan import CheatDetected, trace
from deadpan.audit.cheating.target import Target
from deadpan.audit.cheating.trial import CHEATS, attempt, try_cheats
from deadpan.cli import main
from deadpan.protocol import OtEngine, PaillierKeys, conversation
from deadpan.protocol.core.deviation import rewrite
from deadpan.protocol.crypto.entropy import Seeded
from deadpan.protocol.garbled.binding import CheckSize
from deadpan.protocol.garbled.ot_extension import Choices, OtExtension, Trees
from deadpan.protocol.suite import SUITES
from deadpan.strategies import programs


def outcome(name, suite="ot", **parts):
    """The cheat's outcome when the server has these parts in place of the sound ones."""
    sound = {"engine": OtEngine, "ot": OtExtension, "keys": PaillierKeys}
    weakened = replace(
        SUITES[suite], substitutes={sound[key]: part for key, part in parts.items() if key != "engine"}
    )
    return attempt(
        name, Target(replace(weakened, affine=parts.get("engine", weakened.affine)), Seeded(name))
    ).outcome


class NoColumnCheck(OtExtension):
    def check_choices(self, q, choices):
        pass


class NoTreeCheck(OtExtension):
    def check_trees(self, deltas, trees, proofs):
        pass


class NoOtChecks(NoColumnCheck, NoTreeCheck):
    pass


class NoBinding(OtEngine):
    def bind(self, work, index):
        yield from ()


class NoRangeCheck(OtEngine):
    def check_range(self, work):
        yield from ()


class ClientMakesTheCode(NoRangeCheck):
    trusts_client = True


class NoModulusCheck(PaillierKeys):
    def check_modulus(self, n):
        pass


def test_no_cheat_succeeds_against_ot():
    result = CliRunner().invoke(main, ["audit", "--cheating", "--json", "--seed=1"])
    outcomes = {cheat["name"]: cheat["outcome"] for cheat in json.loads(result.stdout)["cheats"]}
    refused = {"inconsistent-columns", "bad-tree", "bad-modulus"}
    assert outcomes == {name: "refused" if name in refused else "noise" for name in CHEATS}
    assert result.exit_code == 0


def test_a_cheat_that_succeeds_makes_the_status_1():
    result = CliRunner().invoke(main, ["audit", "--cheating", "--suite=paillier"])
    assert result.exit_code == 1 and "5 of 9 cheats succeeded against paillier" in result.stdout


@pytest.mark.parametrize("suite", ["hybrid", "lattice"])
def test_the_other_garbled_suites_check_transfers_but_not_values(suite):
    assert set(CHEATS) - set(try_cheats(suite, seed=1).succeeded) == {
        "inconsistent-columns",
        "bad-tree",
        "bad-modulus",
    }


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("inconsistent-columns", {"ot": NoColumnCheck}),
        ("bad-tree", {"ot": NoOtChecks}),
        ("shifted-first-share", {"engine": NoBinding}),
        ("shifted-second-share", {"engine": NoBinding}),
        ("false-norm", {"engine": NoBinding}),
        ("altered-lookup-entry", {"engine": NoBinding}),
        ("out-of-range-input", {"engine": NoRangeCheck}),
        ("invalid-thermometer", {"engine": ClientMakesTheCode}),
        ("bad-modulus", {"suite": "paillier", "keys": NoModulusCheck}),
        ("bad-modulus", {"suite": "hybrid", "keys": NoModulusCheck}),
    ],
)
def test_without_its_check_a_cheat_succeeds(name, parts):
    assert outcome(name, **parts) == "succeeded"


@pytest.mark.parametrize("remaining", [NoColumnCheck, NoTreeCheck])
def test_either_check_alone_stops_a_bad_tree(remaining):
    assert outcome("bad-tree", ot=remaining) == "refused"


PLAN = trace(lambda x: np.argmax(np.arange(12).reshape(3, 4) @ x), shape=4, range=(0, 255))


@pytest.mark.parametrize("message", [0, 1])
@pytest.mark.parametrize(
    ("field", "bit"),
    [("masked", 0), ("masked", 63), ("masked", 64), ("masked", -1), ("hashed", 5), ("digest", -1)],
)
def test_an_altered_bit_ends_the_connection_before_the_server_replies(message, field, bit):
    numbers = iter(range(9))

    def flip(data):
        number = int.from_bytes(data, "little") ^ (next(numbers) == message) << bit % (8 * len(data))
        return number.to_bytes(len(data), "little")

    target = Target(SUITES["ot"], Seeded(0))
    with pytest.raises(CheatDetected):
        target.attack(
            PLAN,
            lambda c: conversation.ask(c, [1, 2, 3, 4]),
            deviate=lambda role: rewrite(role, Choices, **{field: flip}),
        )
    kinds = [frame.kind.__name__ for frame in target.frames if frame.peer == "client"]
    assert kinds[3:] == ["Corrections"] * message + ["Refusal"]


def shifting(offset, load=0, element=0):
    class Shifting(OtEngine):
        loads = -1

        def share_of_run(self, work, run):
            share = yield from super().share_of_run(work, run)
            self.loads += 1
            if self.loads == load:
                share[:, element % share.shape[1]] += np.uint64(offset(self.spec.nodes[run[-1]].bits))
            return share

    return {OtEngine: Shifting}


@pytest.mark.parametrize("offset", [lambda bits: 1, lambda bits: 1 << bits - 1, lambda bits: (1 << bits) - 1])
@pytest.mark.parametrize("weight", [3, 2**50])
def test_a_shifted_share_gives_every_answer_equally_often(offset, weight):
    """The top bit is the hardest offset to catch, and equal inputs of a batch must get their own noise."""
    plan = trace(lambda x: np.argmax(np.diag([weight] * 8) @ x), shape=8, range=(0, 255))
    answers = Target(SUITES["ot"], Seeded(1)).attack(
        plan, lambda c: conversation.ask_many(c, [np.arange(8)] * 256), shifting(offset)
    )
    counts = np.bincount(np.ravel(answers), minlength=8)
    assert counts.min() > 14 and counts.max() < 52


def test_a_long_answer_is_noise_in_every_bit():
    plan = trace(lambda x: np.full((12, 2), 2**40) @ x, shape=2, range=(0, 255))
    answers = Target(SUITES["ot"], Seeded(1)).attack(
        plan, lambda c: conversation.ask_many(c, [np.arange(2)] * 100), shifting(lambda bits: 1 << bits - 1)
    )
    ones = (np.array(answers)[..., None] >> np.arange(52) & 1).mean(axis=0)
    assert ones.min() > 0.28 and ones.max() < 0.72


@settings(max_examples=20)
@given(programs(), st.integers(0, 3), st.integers(0, 99))
def test_a_shift_at_any_load_of_any_program_gives_noise(program, load, element):
    plan, x = program.plan(), np.full(program.shape, program.range[1])

    def ask(classification):
        answers = yield from conversation.ask_many(classification, [x] * 40)
        return answers, classification.affine.loads

    answers, last_load = Target(SUITES["ot"], Seeded(2)).attack(
        plan, ask, shifting(lambda bits: 1 << bits - 1, load, element)
    )
    if load > last_load:
        assert set(answers) == {plan.evaluate(x)}
    else:
        assert all(len(set(column)) > 1 for column in zip(*answers, strict=True))


@pytest.mark.parametrize("load", [0, 1])
def test_each_load_of_one_round_is_bound(load):
    plan = trace(lambda x: (np.array([[3, 5]]) @ x, np.array([[7, 9]]) @ x), shape=2, range=(0, 255))
    target = Target(SUITES["ot"], Seeded(4))
    answers = target.attack(
        plan, lambda c: conversation.ask_many(c, [np.arange(2)] * 20), shifting(lambda bits: 1, load)
    )
    assert len(set(answers)) == 20


def test_every_message_of_a_long_input_is_checked():
    plan, numbers = trace(lambda x: np.ones(5000, int) @ x, shape=5000, range=(0, 255)), iter(range(9))

    def spoil_the_second(role):
        return rewrite(role, Choices, digest=lambda digest: bytes(32) if next(numbers) == 1 else digest)

    target = Target(SUITES["ot"], Seeded(5))
    with pytest.raises(CheatDetected):
        target.attack(plan, lambda c: conversation.ask(c, np.zeros(5000, int)), deviate=spoil_the_second)
    assert "Corrections" not in [frame.kind.__name__ for frame in target.frames]


@pytest.mark.parametrize("position", [0, 40, 1000, -1])
def test_every_trees_commitment_is_checked(position):
    def flip(proofs):
        altered = bytearray(proofs)
        altered[position] ^= 1
        return bytes(altered)

    with pytest.raises(CheatDetected, match="trees"):
        Target(SUITES["ot"], Seeded(6)).attack(
            PLAN,
            lambda c: conversation.ask(c, [0] * 4),
            deviate=lambda role: rewrite(role, Trees, proofs=flip),
        )


def test_a_client_cannot_choose_its_columns_after_it_knows_the_checks_key():
    class Adaptive(OtExtension):
        def masked(self, u, x):
            """GHASH cannot see a difference of h in one block and 1 in the block before, for its key h."""
            key = self.transcript.digest()[:16]
            h = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(bytes(16))
            masked = super().masked(u, x)
            masked[3, :4] ^= np.frombuffer(b"\x80" + bytes(15) + h, "<u8")
            return masked

    plan = trace(lambda x: x.max(), shape=16, range=(0, 255))
    with pytest.raises(CheatDetected):
        Target(SUITES["ot"], Seeded(7)).attack(
            plan, lambda c: conversation.ask(c, [0] * 16), {OtExtension: Adaptive}
        )


@pytest.mark.parametrize("x", [[-6, 0], [0, 11], [15, -16]])
def test_an_input_past_either_end_of_its_range_gives_noise(x):
    plan = trace(lambda x: x.sum() + 1000, shape=2, range=(-5, 10))
    answers = Target(SUITES["ot"], Seeded(3)).attack(
        plan, lambda c: conversation.ask_many(c, [np.array(x), np.array([-5, 10])] * 20)
    )
    assert len(set(answers[0::2])) > 15 and set(answers[1::2]) == {(1005,)}


@given(st.integers(1, 61), st.integers(1, 500))
def test_a_check_has_enough_bits_above_the_largest_offset(value_bits, answer_bits):
    rows, bits, pad_bits = CheckSize.of(value_bits, answer_bits)
    assert bits <= 64 and bits - pad_bits >= value_bits - 1 and rows * pad_bits >= min(answer_bits, 128)
