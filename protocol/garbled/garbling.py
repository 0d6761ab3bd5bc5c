"""Free XOR (Kolesnikov and Schneider, ICALP 2008) and half-gates (Zahur, Rosulek and Evans, Eurocrypt 2015).

The server garbles and the client evaluates, a whole layer of gates to a call. Wires are label arrays,
so XOR is `^`. For an AND of wires with zero labels A and B, of colours p_a and p_b:

    T_G = H(A) ⊕ H(A ⊕ Δ) ⊕ p_b·Δ        T_E = H(B) ⊕ H(B ⊕ Δ) ⊕ A
    out = H(A) ⊕ p_a·T_G ⊕ H(B) ⊕ p_b·(T_E ⊕ A)

The client computes the second line with the labels that it holds.
"""

import numpy as np

from ...errors import PeerError
from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..core.stream import Chunk, Stream
from ..crypto.labels import colours, spread
from .ot_extension import OtExtension

GATE_BYTES = 32
WORDS_IN_CACHE = 1 << 12


class Tables(Chunk, frozen=True):
    """T_G and T_E for each AND gate."""


class Decoding(Message, frozen=True):
    """The colour of each output wire's zero label."""

    colours: bytes


class Gates(Part):
    """Call `flush` at the end of a circuit, before any other message."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.ot, self._tables = session.part(OtExtension), Stream(self, Tables)

    def constant(self, bits: np.ndarray) -> np.ndarray:
        """Wires for bits that the server knows. They cost nothing: the client's labels are all zero."""
        if not self.serving:
            return np.zeros((*bits.shape[:-1], 2 * bits.shape[-1]), np.uint64)
        wires = spread(bits)
        wires &= self.ot.deltas(wires.shape[-1])
        return wires

    def not_(self, wires: np.ndarray) -> np.ndarray:
        return wires ^ self.ot.deltas(wires.shape[-1]) if self.serving else wires

    def and_(self, a: np.ndarray, b: np.ndarray) -> Steps[np.ndarray]:
        """a AND b, broadcast to b's shape."""
        self.party.count("and-gate", b.size // 2)
        if 0 < b.size <= WORDS_IN_CACHE:
            return (yield from self._layer(a, b))
        width = b.shape[-1]
        rows_a, rows_b = np.broadcast_to(a, b.shape).reshape(-1, width), b.reshape(-1, width)
        out = np.empty(rows_b.shape, np.uint64)
        for rows in batches(len(out), max(1, WORDS_IN_CACHE // width)):
            for columns in batches(width, WORDS_IN_CACHE):
                out[rows, columns] = yield from self._layer(rows_a[rows, columns], rows_b[rows, columns])
        return out.reshape(b.shape)

    def flush(self) -> Steps[None]:
        return self._tables.flush()

    def reveal(self, wires: np.ndarray) -> Steps[np.ndarray | None]:
        """The client learns the wires' bits."""
        own = colours(wires).astype(np.uint8)
        if self.serving:
            return (yield from self.send(Decoding(own.tobytes())))
        decoding = (yield from self.receive(Decoding, own.size)).colours
        if len(decoding) != own.size or max(decoding) > 1:
            raise PeerError(f"expected {own.size} bits of decoding")
        return self.party.opened("revealed", own ^ np.frombuffer(decoding, np.uint8).reshape(own.shape))

    def _layer(self, a: np.ndarray, b: np.ndarray) -> Steps[np.ndarray]:
        return self._garble(a, b) if self.serving else self._evaluate(a, b)

    def _garble(self, a: np.ndarray, b: np.ndarray) -> Steps[np.ndarray]:
        size = b.size
        scratch, delta = self.ot.hash.scratch(2, 2 * size), self.ot.deltas(2 * size)
        zero, one = scratch.labels
        inputs = zero.reshape(2, *b.shape)
        inputs[0], inputs[1] = a, b
        np.bitwise_xor(zero, delta, one)
        where_odd, tables = scratch.find_masks(), np.empty(2 * size, np.uint64)
        for_garbler, for_evaluator, zero_a = tables[:size], tables[size:], zero[:size].copy()
        correction = where_odd[size:] & delta[:size]

        hashed_zero, hashed_one = self.ot.hash.run(scratch)
        np.bitwise_xor(hashed_zero, hashed_one, tables)
        for_garbler ^= correction
        halves = np.bitwise_and(where_odd, tables, where_odd)
        halves ^= hashed_zero
        for_evaluator ^= zero_a
        out = (halves[:size] ^ halves[size:]).reshape(b.shape)
        yield from self._tables.write(tables)
        return out

    def _evaluate(self, a: np.ndarray, b: np.ndarray) -> Steps[np.ndarray]:
        size = b.size
        tables = np.frombuffer((yield from self._tables.read(16 * size)), "<u8")
        scratch = self.ot.hash.scratch(1, 2 * size)
        inputs = scratch.first.reshape(2, *b.shape)
        inputs[0], inputs[1] = a, b
        halves = scratch.find_masks()
        first, second = halves[:size], halves[size:]
        first &= tables[:size]
        second &= tables[size:] ^ scratch.first[:size]
        halves ^= self.ot.hash.run(scratch)[0]
        return (first ^ second).reshape(b.shape)
