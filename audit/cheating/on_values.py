"""Cheats that change a value of the plan.

Each plays against a model with a *canary*: a 32-bit secret that the model gives out only if some value
goes where no valid input can take it. A cheat has succeeded if it gets the canary.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...protocol import conversation
from ...protocol.classification import Classification
from ...protocol.core.party import Steps
from ...protocol.crypto.paillier import Paillier
from ...protocol.garbled.garbled_engine import wires
from ...protocol.garbled.share_engine import ShareEngine
from ...protocol.hybrid_engine import HybridEngine
from ...protocol.paillier.blinding import Blinding
from ...protocol.paillier.dgk_engine import DgkEngine
from ...protocol.paillier.projection import Projection
from ...protocol.paillier.squared_norm import SquaredNorm, SumOfSquares
from ...protocol.plan.node import Operation
from ...protocol.plan.operations import indexing, maps
from ...protocol.plan.spec import Code, Spec, Stage
from ...protocol.plan.tracing import trace
from ...protocol.selection.workspace import Workspace
from .target import Parts, Target

X = np.array([1, 2, 3])
EQUAL_ROWS = np.array([[1, 2, 1], [1, 2, 1]])
"""This projection's two results are always equal, and are 8 for X."""


def shifted_first_share(target: Target) -> bool:
    """Adds an offset to its share of a projection (Lehmkuhl et al., USENIX Security 2021)."""
    return _frees_canary(target, lambda x: _differ(EQUAL_ROWS @ x < 6), _shifting(target, load=1))


def shifted_second_share(target: Target) -> bool:
    """Adds an offset to its share of the scores that follow a projection."""

    def scores_differ(x: np.ndarray) -> Any:
        return _differ(np.ones((2, 2), int) @ np.maximum(EQUAL_ROWS @ x, 1) < 14)

    return _frees_canary(target, scores_differ, _shifting(target, load=2))


def out_of_range_input(target: Target) -> bool:
    """Sends a value that its wires can hold, but that the model's range does not allow."""
    return _frees_canary(target, lambda x: EQUAL_ROWS[:1] @ x == 28, {}, np.full(3, 7))


def invalid_thermometer(target: Target) -> bool:
    """Claims that a value is above 3 but not above 0, which puts it at an impossible distance."""

    def too_near(x: np.ndarray) -> Any:
        distances = maps.l1_distances(np.array([[0, 0, 0], [1, 1, 1], [3, 3, 3], [4, 4, 4]]), x)
        return (distances[2:3] - distances[3:] > 0) & (distances[:1] - distances[1:2] < -2)

    code = np.array([[0, 0, 0, 1] * 3])

    class Forged(Projection):
        def send_input(self, paillier: Paillier, x: np.ndarray, _: Code, stage: Stage) -> Steps[None]:  # pyright: ignore
            return super().send_input(paillier, code[0], Code((code.size,), 2), stage)

    class Engine(_engine(target)):
        def enter(self, work: Workspace) -> Steps[None]:
            work.work_out_own_values = lambda: work.clear.update({_find(work.spec, maps.Thermometer): code})
            return super().enter(work)

        def load(self, work: Workspace, runs: list[list[int]]) -> Steps[None]:
            # Where the circuit makes the code, changing a wire takes Δ, which it can only guess.
            index = _find(work.spec, maps.Thermometer)
            if not self.trusts_client and index in work.numbers:
                guessed_delta = self.party.entropy.words(2) | 1
                wires(work.numbers[index])[:] ^= np.kron(code, guessed_delta).astype(np.uint64)
            return super().load(work, runs)

    return _frees_canary(target, too_near, {_engine(target): Engine, Projection: Forged}, np.zeros(3, int))


def false_norm(target: Target) -> bool:
    """Understates the squared norm of its projection, which makes a distance impossibly short."""

    class Understated(SquaredNorm):
        def client(self, blinded: list[int]) -> Steps[None]:
            total = self.keys.scheme.encrypt([sum(value * value for value in blinded) - 14])
            return self.send(SumOfSquares(total))

    parts = {**_altering(target, maps.SquaredNorm, -14), SquaredNorm: Understated}
    return _frees_canary(target, lambda x: maps.squared_distances([[4, 9]], EQUAL_ROWS @ x) == 3, parts)


def altered_entry(target: Target) -> bool:
    """Changes the share that it opened in a look-up table."""
    table = np.arange(32) % 7
    parts = _altering(target, indexing.Lookup, 6)
    return _frees_canary(target, lambda x: indexing.lookup(table, EQUAL_ROWS[:1] @ x) == 7, parts)


def _frees_canary(target: Target, alarm: Callable[[Any], Any], parts: Parts, x: np.ndarray = X) -> bool:
    """Query a model that gives out the canary where `alarm` is true, and say whether it did."""
    (low_bits,) = target.entropy.integers(1, 31)
    canary = (1 << 31) | low_bits
    plan = trace(lambda x: np.where(alarm(x), canary, 0), shape=3, range=(0, 4))

    def query(classification: Classification) -> Steps[list[tuple[int, ...]]]:
        return conversation.ask_many(classification, [x])

    return target.attack(plan, query, parts) == [(canary,)]


def _engine(target: Target) -> type[ShareEngine]:
    """Return the class that computes the client's shares. A suite with no shares never asks for it."""
    return target.suite.affine if issubclass(target.suite.affine, ShareEngine) else HybridEngine


def _differ(bits: Any) -> Any:
    return bits[:1] ^ bits[1:]


def _shifting(target: Target, load: int) -> Parts:
    """Return parts that take 4 from the client's first value at one load, or at one comparison."""

    class Engine(_engine(target)):
        loads = 0

        def share_of_run(self, work: Workspace, run: list[int]) -> Steps[np.ndarray]:
            share = yield from super().share_of_run(work, run)
            self.loads += 1
            if self.loads == load:
                share[:, :1] -= 4
            return share

    class Shifted(Blinding):
        loads = 0

        def client(self, count: int, bits: int) -> Steps[list[int]]:
            blinded = yield from super().client(count, bits)
            self.loads += 1
            if self.loads == load:
                blinded[0] -= 4
            return blinded

    return {Blinding: Shifted} if issubclass(target.suite.selection, DgkEngine) else {_engine(target): Engine}


def _altering(target: Target, operation: type[Operation], offset: int) -> Parts:
    """Return parts that add an offset to the client's share of one kind of product."""

    class Engine(_engine(target)):
        def product(self, work: Workspace, index: int, bits: int) -> Steps[np.ndarray]:
            share = yield from super().product(work, index, bits)
            is_chosen = isinstance(work.spec.nodes[index].operation, operation)
            return share + np.uint64(offset % 2**64) if is_chosen else share

    return {_engine(target): Engine}


def _find(spec: Spec, operation: type[Operation]) -> int:
    return next(index for index, node in enumerate(spec.nodes) if isinstance(node.operation, operation))
