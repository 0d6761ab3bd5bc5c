"""What a spec asks of a client in one query. The spec comes from a server, so the client sets a limit.

Each figure is an estimate from above, good to a small factor.
"""

from typing import Any, NamedTuple

from ..errors import PeerError
from .garbled.garbled_engine import GarbledEngine
from .garbled.ot_engine import OtEngine
from .plan.spec import Pairwise, Spec, Stage, Values, Vote, WeightedMean, class_bits

GATE_BYTES = 32


class Workload(NamedTuple):
    comparisons: int
    wires: int = 0
    """Labels of 16 bytes, which set the memory. There is one for each oblivious transfer."""
    gates: int = 0
    streamed_bytes: int = 0
    paillier_ciphertexts: int = 0
    dgk_ciphertexts: int = 0


MOST = Workload(
    comparisons=1 << 22,
    wires=1 << 25,
    gates=1 << 29,
    streamed_bytes=1 << 34,
    paillier_ciphertexts=1 << 21,
    dgk_ciphertexts=1 << 24,
)


def check_workload(spec: Spec, suite: Any) -> None:
    for name, amount, most in zip(Workload._fields, workload(spec, suite), MOST, strict=True):
        if amount > most:
            raise PeerError(
                f"under {suite.name}, the server's model needs about {amount:,} {name.replace('_', ' ')} "
                f"a query, and a client allows {most:,}"
            )


def workload(spec: Spec, suite: Any) -> Workload:
    code, projection, scores, table = spec.code, spec.projection, spec.scores, spec.table
    comparisons, key_bits, other_gates = _selection(spec)
    wires, streamed, paillier = spec.last.rows * key_bits, 0, 0
    if issubclass(suite.affine, OtEngine):
        inputs = code.inputs * code.bits_per_input
        wires, streamed = wires + inputs, _product_bytes(inputs, spec.first)
        if projection:
            products = _size(projection) * projection.bits // 2 * spec.needs_norm
            wires += _size(projection) + products
            streamed += _product_bytes(_size(projection), scores) + 8 * products
    else:
        paillier = code.terms + 2 * (scores.rows + (projection.rows if projection else 0))
    if not issubclass(suite.selection, GarbledEngine):
        return Workload(
            comparisons, wires, 0, streamed, paillier + 3 * comparisons, 2 * comparisons * (key_bits + 1)
        )
    if table:
        entries = Stage(scores.rows, table.entry_bits)
        wires += _size(scores) + _size(entries)
        streamed += _product_bytes(1 << table.index_bits, entries) + _product_bytes(
            _size(entries), table.combined
        )
    gates = 3 * comparisons * key_bits + 6 * wires + other_gates
    return Workload(comparisons, wires, gates, streamed + GATE_BYTES * gates, paillier)


def _selection(spec: Spec) -> tuple[int, int, int]:
    """Its comparisons, the width of what it compares, and its other gates."""
    rows, bits = spec.last.rows, spec.last.bits
    match spec.selection:
        case Vote(classes, k):
            return _least(rows + 1, k) + k * (k + class_bits(classes)), bits + class_bits(classes), 0
        case Pairwise(classes):
            return rows + classes, max(bits, 2 * class_bits(classes) + 1), 32 * rows
        case WeightedMean(k, targets, target_bits):
            width = bits + 2 * target_bits + k.bit_length() + 1
            return (
                _least(rows, k),
                bits + targets * target_bits,
                8 * k * width * (width + targets * target_bits),
            )
        case Values():
            return 0, bits, 0


def _least(rows: int, k: int) -> int:
    """Sorting runs of k and merging them takes about (log₂² k + 3 log₂ k)/4 + 1 comparisons a row."""
    log = (k - 1).bit_length()
    return rows * (log * log + 3 * log + 4) // 4 + rows * (k > 1)


def _size(stage: Stage) -> int:
    return stage.rows * stage.bits


def _product_bytes(wires: int, stage: Stage) -> int:
    return wires * stage.rows * -(-stage.bits // 8)
