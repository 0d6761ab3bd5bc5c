import ast
from importlib.util import resolve_name
from pathlib import Path

import numpy as np
import pytest

import deadpan
from deadpan import Suite, UsageError
from deadpan.audit.flaws import FLAWS
from deadpan.audit.leakage.runs import play_runs
from deadpan.protocol import Blinding, Comparison, DgkEngine, PaillierEngine
from deadpan.protocol.crypto.randomness_pool import RandomnessPool
from deadpan.protocol.paillier.key_exchange import DgkKeys, PaillierKeys

NEAREST, TIES, VALUES = "nearest neighbour: tied", "least score: tied", "values: extreme"
PLANTED = [
    ("no-mask", None, NEAREST, "client", "squared-norm", "blinded"),
    ("short-mask", None, "least score: rising", "client", "argmin/comparison", "blinded"),
    ("reused-mask", "hybrid", NEAREST, "client", "conversion", "blinded"),
    ("unmasked-slots", None, VALUES, "client", "projection", "slots"),
    ("no-rerandomise", None, VALUES, "client", "projection", "slots"),
    ("split-nonce", None, VALUES, "client", "projection", "slots"),
    ("no-shuffle", None, TIES, "client", "argmin/comparison", "zeros"),
    ("fixed-direction", None, TIES, "client", "argmin/comparison", "zeros"),
    ("no-equality-term", None, TIES, "client", "argmin/comparison", "zeros"),
    ("early-exit", None, "threshold: mixed", "server", "argmin/comparison", "dgk-zero-test"),
    ("distance-in-answer", None, NEAREST, "client", "answer", "revealed"),
    ("distance-in-answer", "ot", NEAREST, "client", "answer", "revealed"),
    ("variable-length", None, "values: black", "server", "projection", "values"),
    ("tweak-restart", None, NEAREST, "client", "argmin", "data"),
    ("no-flooding", None, "RLWE product: sparse", "client", "projection/rlwe-product", "noise-bits"),
    ("unmasked-coefficients", None, "RLWE product: black", "server", "projection/rlwe-product", "share"),
]


@pytest.mark.parametrize(("flaw", "suite", "pair", "party", "subprotocol", "field"), PLANTED)
def test_a_flaw_is_found_where_it_is(audit, built_in, flaw, suite, pair, party, subprotocol, field):
    leaks = audit(built_in(deadpan.flawed(flaw, suite), pair)).leaks
    assert (party, subprotocol, field) in {(leak.party, leak.subprotocol, leak.field) for leak in leaks}
    assert all(0 < leak.effect <= 1 and leak.chart.counts for leak in leaks)


def test_every_flaw_is_tried():
    assert {row[0] for row in PLANTED} == set(FLAWS)


class MaskOf32SpareBits(Blinding):
    def masks(self, count, bits):
        return self.party.entropy.integers(count, bits + 32)


class OneMaskABatch(Blinding):
    def masks(self, count, bits):
        return super().masks(1, bits) * count


class Unblinded(Comparison):
    def blinded(self, terms):
        return terms


class OneDirectionABatch(Comparison):
    def directions(self, count):
        return super().directions(1).repeat(count)


def rerandomising(keys, make):
    class Keys(keys):
        def setup(self):
            yield from super().setup()
            if self.serving:
                self.scheme.randomisers = RandomnessPool(lambda n: make(self, n), step=1, guess=0, most=0)

    return {keys: Keys}


def short(base, bits):
    return lambda keys, n: [pow(base, e, keys.scheme.modulus) for e in keys.party.entropy.integers(n, bits)]


TOY = deadpan.toy_keys()
UNLISTED = [
    ({Blinding: MaskOf32SpareBits}, "least score: rising", "mask", "spare bits"),
    ({Blinding: OneMaskABatch}, VALUES, "two-sample", "depends on the secret"),
    ({Comparison: Unblinded}, TIES, "two-sample", "DGK plaintexts"),
    ({Comparison: OneDirectionABatch}, TIES, "two-sample", "row total"),
    (rerandomising(DgkKeys, lambda _, n: [1] * n), "threshold: extreme", "nonces", "no fresh nonce"),
    (rerandomising(DgkKeys, short(TOY.dgk.h, 24)), "threshold: extreme", "nonces", "about 24 bits"),
    (rerandomising(PaillierKeys, short(TOY.paillier.nonce_base, 128)), VALUES, "nonces", "about 128 bits"),
]


@pytest.mark.parametrize(("substitutes", "pair", "check", "detail"), UNLISTED)
def test_a_flaw_that_is_not_on_the_list_is_found(audit, built_in, substitutes, pair, check, detail):
    leaks = audit(built_in(Suite("mine", PaillierEngine, DgkEngine, substitutes), pair)).leaks
    assert any(leak.check == check and detail in leak.detail for leak in leaks), leaks


@pytest.mark.parametrize(
    ("suite", "pairs"),
    [
        ("paillier", [NEAREST, "least score: rising", VALUES, "top-k and vote: mixed"]),
        ("hybrid", ["nearest neighbour, packed: extreme", "kernel table: black"]),
        ("ot", ["kernel table: tied", "long input"]),
        ("lattice", ["RLWE product: sparse", "RLWE product: black"]),
    ],
)
def test_a_sound_suite_comes_out_clean(audit, built_in, suite, pairs):
    report = audit([built_in(suite, pair) for pair in pairs])
    assert report.leaks == []
    assert f"no leak found in {64 * len(pairs)} runs" in str(report)
    assert "secure" not in str(report)


COMMON = {"projection", "squared-norm", "argmin", "top-k", "vote", "answer"}
GARBLED = {*COMMON, "conversion", "lookup", "kernel-sum", "weighted-mean"}


@pytest.mark.parametrize(
    ("suite", "subprotocols"),
    [
        ("paillier", {*COMMON, "comparison"}),
        ("hybrid", GARBLED),
        ("ot", {*GARBLED, "distances"}),
        ("lattice", {*GARBLED, "argmin-on-shares", "rlwe-product"}),
    ],
)
@pytest.mark.parametrize("observer", ["client", "server"])
def test_the_built_in_pairs_reach_every_subprotocol(suite, subprotocols, observer):
    pairs = [pair for pair in deadpan.suite_pairs(suite) if pair.observer == observer]
    places = {place for pair in pairs for place in play_runs(pair, [0], "seed")[0].runs[0]}
    reached = {name for place in places for name in place.subprotocol.split("/")}
    # In a garbled circuit's last step the client neither sends nor computes anything that is counted.
    assert subprotocols - reached <= ({"answer"} if observer == "server" else set())
    if observer == "client" and suite in ("paillier", "hybrid"):
        assert {"Products", "Blinded"} <= {place.message for place in places}


def test_a_flaw_must_exist_and_fit_the_suite():
    with pytest.raises(UsageError, match="not a planted flaw; choose from no-mask"):
        deadpan.flawed("none")
    with pytest.raises(UsageError, match="cannot be planted in suite 'ot'"):
        deadpan.flawed("no-shuffle", "ot")


async def test_a_flaw_is_refused_over_tcp(built_in, full_keys):
    _, plan = built_in("paillier", NEAREST).secrets[0]
    flawed, network = deadpan.flawed("no-mask"), deadpan.LoopbackNetwork()
    with pytest.raises(deadpan.DeadpanError, match="planted flaw"):
        async with deadpan.local(plan, suite=flawed, keys=full_keys, network=network) as client:
            await client.ask(np.zeros(6, int))


@pytest.mark.parametrize("module", ["classify", "serve", "audit"])
def test_only_the_audit_command_can_reach_the_flaws(module):
    """It follows every import, those inside functions too, since the commands import as they run."""
    root, reached, waiting = Path(deadpan.__file__).parent, set(), [f"deadpan.cli.{module}"]
    while waiting:
        reached.add(name := waiting.pop())
        stem = root.joinpath(*name.split(".")[1:])
        for path, package in (stem.with_suffix(".py"), name.rpartition(".")[0]), (stem / "__init__.py", name):
            for node in ast.walk(ast.parse(path.read_text("utf-8") if path.is_file() else "")):
                if isinstance(node, ast.ImportFrom):
                    source = resolve_name("." * node.level + (node.module or ""), package)
                    names = [source, *(f"{source}.{alias.name}" for alias in node.names)]
                    if source == "deadpan":
                        names += [
                            getattr(getattr(deadpan, a.name, None), "__module__", "") for a in node.names
                        ]
                else:
                    names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
                waiting += [name for name in names if name.startswith("deadpan.") and name not in reached]
    assert ("deadpan.audit.flaws" in reached) == (module == "audit")
