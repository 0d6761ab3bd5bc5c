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
from ..core.session import Part, Session
from ..core.stream import Chunk, Stream
from ..crypto.labels import colours, spread
from .ot_extension import OtExtension

WORDS_IN_CACHE = 1 << 13


class Tables(Chunk, frozen=True):
    pass


class Decoding(Message, frozen=True):
    """The colour of each output wire's zero label."""

    colours: bytes


class Gates(Part):
    """Call `flush` at the end of a circuit, before any other message."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.ot, self._tables = session.part(OtExtension), Stream(self, Tables)
        self._deltas = np.zeros(0, np.uint64)

    def constant(self, bits: np.ndarray) -> np.ndarray:
        """Wires for bits that the server knows. They cost nothing: the client's labels are all zero."""
        everywhere = spread(bits)
        return everywhere & self._delta(everywhere.shape[-1])

    def negate(self, wires: np.ndarray) -> np.ndarray:
        return wires ^ self._delta(wires.shape[-1])

    def conjoin(self, a: np.ndarray, b: np.ndarray) -> Steps[np.ndarray]:
        """a AND b, broadcast to b's shape."""
        both = np.empty((2, *b.shape), np.uint64)
        both[0], both[1] = a, b
        both, layer = both.reshape(2, -1), self._garble if self.serving else self._evaluate
        self.party.count("and-gate", b.size // 2)
        if b.size <= WORDS_IN_CACHE:
            return (yield from layer(both)).reshape(b.shape)
        out = np.empty(b.size, np.uint64)
        for start in range(0, b.size, WORDS_IN_CACHE):
            piece = slice(start, start + WORDS_IN_CACHE)
            out[piece] = yield from layer(both[:, piece].copy())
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

    def _garble(self, inputs: np.ndarray) -> Steps[np.ndarray]:
        size = inputs.shape[1]
        alternatives = np.empty((2, 2 * size), np.uint64)
        alternatives[0] = inputs.ravel()
        np.bitwise_xor(alternatives[0], self._delta(2 * size), out=alternatives[1])
        hashes = self.ot.hash(alternatives).reshape(2, 2, size)
        where_odd, tables = spread(colours(inputs)), hashes[0] ^ hashes[1]
        tables[0] ^= where_odd[1] & self._delta(size)
        halves = where_odd & tables ^ hashes[0]
        tables[1] ^= inputs[0]
        yield from self._tables.write(tables.tobytes())
        return halves[0] ^ halves[1]

    def _evaluate(self, inputs: np.ndarray) -> Steps[np.ndarray]:
        hashes = self.ot.hash(inputs.ravel()).reshape(inputs.shape)
        tables = (
            np.frombuffer((yield from self._tables.read(inputs.nbytes)), "<u8").reshape(inputs.shape).copy()
        )
        tables[1] ^= inputs[0]
        halves = spread(colours(inputs)) & tables ^ hashes
        return halves[0] ^ halves[1]

    def _delta(self, words: int) -> np.ndarray:
        """Δ repeated, because numpy is slow to broadcast a pair."""
        if len(self._deltas) < words:
            self._deltas = np.tile(self.ot.delta, words // 2)
        return self._deltas[:words]
