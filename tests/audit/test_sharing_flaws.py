"""The flaws of secret sharing, each beside its sound twin. benchmarks/sharing_flaws.py runs many seeds."""

import runpy
from pathlib import Path

import pytest
from hypothesis import strategies as st

from deadpan import SecretPair, UsageError
from deadpan.audit.leakage import budget
from deadpan.protocol import Message

CASES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "sharing_flaws.py"))["CASES"]
SLOW = {
    "one entry of 500",
    "a prime",
    "distant entries",
    "distant, a prime",
    "a common factor",
    "a drawn secret",
}
RUNS = {"a common factor": 2048, "an abort": 512, "a bare product": 128, "a prime, in bytes": 128}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.examples] if n in SLOW else []) for n in CASES]
)
def test_the_flaw_is_found_in_its_place_and_its_twin_is_clean(audit, name):
    case, runs = CASES[name], RUNS.get(name, 256 if name in SLOW else 64)
    leaks = audit(case.pair(True), runs=runs).leaks
    assert {leak.subprotocol for leak in leaks} == {case.place}
    assert any(leak.check in case.checks for leak in leaks)
    clean = audit(case.pair(False), runs=runs)
    assert clean.leaks == [] and "Not tested:\n  secrets other than" in str(clean)


class Told(Message, frozen=True):
    total: int
    hint: bool


def totals(secret):
    """Bob may learn the sum of two numbers, but is also told whether the first is over 90."""

    def bob(party):
        return (yield from party.receive("alice", Told)).total

    return {"alice": lambda party: party.send("bob", Told(sum(secret), secret[0] > 90)), "bob": bob}


def test_drawn_secrets_are_paired_by_their_results(audit):
    secrets = st.tuples(st.integers(0, 100), st.integers(0, 100))
    for options in {}, {"alike": lambda secret: secret[::-1]}:
        assert {leak.field for leak in audit(SecretPair("bob", secrets, totals, **options)).leaks} == {"hint"}
    with pytest.raises(UsageError, match="pass `alike`"):
        audit(SecretPair("bob", st.tuples(st.integers(0, 9)), totals))


def test_a_small_protocol_gets_more_runs_with_more_time(audit, monkeypatch):
    monkeypatch.setattr(budget, "MOST_BY_DEFAULT", 1024)
    pair = SecretPair("bob", ([1, 2], [2, 1]), totals)
    assert [audit(pair, runs=None, seconds=seconds).runs for seconds in (1e-6, 1e6)] == [256, 1024]


def test_an_error_in_every_run_is_raised_and_is_no_verdict(audit):
    with pytest.raises(TypeError, match="unsupported operand"):
        audit(
            SecretPair(
                "bob", (["a"], ["b"]), lambda s: totals([0]) | {"alice": lambda _: (sum(s) for _ in "x")}
            )
        )
