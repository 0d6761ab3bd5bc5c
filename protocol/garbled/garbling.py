"""The gates of a garbled circuit, with free XOR (Kolesnikov and Schneider, ICALP 2008).

The server garbles and the client evaluates, a whole layer of gates to a call. Both run the same code on
arrays of labels: the server on each wire's label for 0, and the client on the label that it holds. XOR is
therefore `^`. half_gates.py has the AND gate.
"""

from functools import lru_cache

import numpy as np

from ...errors import PeerError
from ..core.messages import Message
from ..core.party import Steps
from ..core.session import Part, Session, batches
from ..core.stream import Chunk, Stream
from ..crypto.labels import bit_masks, colours
from .half_gates import GATE_BYTES, Evaluator, Garbler
from .ot_extension import OtExtension

WORDS_IN_CACHE = 1 << 12
KEPT_SHAPES = 256


class Tables(Chunk, frozen=True):
    """T_G and T_E for each AND gate."""


class Decoding(Message, frozen=True):
    """The colour of each output wire's zero label."""

    colours: bytes


class Gates(Part):
    """Computes on wires. Call `flush` at the end of a circuit, before any other message."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.ot = ot = session.part(OtExtension)
        self._tables = Stream(self, Tables)
        kept = lru_cache(KEPT_SHAPES)
        self._garbler = kept(lambda shape: Garbler(ot.hash, ot.deltas(2 * WORDS_IN_CACHE), shape))
        self._evaluator = kept(lambda shape: Evaluator(ot.hash, shape))

    def constant(self, bits: np.ndarray) -> np.ndarray:
        """Return wires for bits that the server knows. They are free: the client's labels are all zero."""
        if not self.serving:
            return np.zeros((*bits.shape[:-1], 2 * bits.shape[-1]), np.uint64)
        wires = bit_masks(bits)
        wires &= self.ot.deltas(wires.shape[-1])
        return wires

    def not_(self, wires: np.ndarray) -> np.ndarray:
        """Negate wires. The server swaps the meanings of their two labels, and the client does nothing."""
        return wires ^ self.ot.deltas(wires.shape[-1]) if self.serving else wires

    def and_(self, a: np.ndarray, b: np.ndarray) -> Steps[np.ndarray]:
        """Return a AND b, with a broadcast to b's shape."""
        if not 0 < b.size <= WORDS_IN_CACHE:
            return (yield from self._and_in_pieces(a, b))
        gates = b.size // 2
        self.party.count("and-gate", gates)
        if self.serving:
            out, tables = self._garbler(b.shape).garble(a, b)
            yield from self._tables.write(tables)
            return out
        tables = yield from self._tables.read(GATE_BYTES * gates)
        return self._evaluator(b.shape).evaluate(a, b, tables)

    def flush(self) -> Steps[None]:
        """Send the tables that are waiting, or check that all that came were used."""
        return self._tables.flush()

    def reveal(self, wires: np.ndarray) -> Steps[np.ndarray | None]:
        """Give the client the wires' bits. The server gets None."""
        own = colours(wires).astype(np.uint8)
        if self.serving:
            return (yield from self.send(Decoding(own.tobytes())))
        decoding = (yield from self.receive(Decoding, own.size)).colours
        if len(decoding) != own.size or max(decoding) > 1:
            raise PeerError(f"expected {own.size} bits of decoding")
        return self.party.opened("revealed", own ^ np.frombuffer(decoding, np.uint8).reshape(own.shape))

    def _and_in_pieces(self, a: np.ndarray, b: np.ndarray) -> Steps[np.ndarray]:
        """Cut a large layer into pieces that fit the cache."""
        width = b.shape[-1]
        rows_a, rows_b = np.broadcast_to(a, b.shape).reshape(-1, width), b.reshape(-1, width)
        out = np.empty(rows_b.shape, np.uint64)
        for rows in batches(len(out), max(1, WORDS_IN_CACHE // width)):
            for columns in batches(width, WORDS_IN_CACHE):
                out[rows, columns] = yield from self.and_(rows_a[rows, columns], rows_b[rows, columns])
        return out.reshape(b.shape)
