"""The first levels of an argmin, played on additive shares, for parties that follow the protocol.

In a circuit, a key costs an addition, a comparison and a selection. On shares it costs one addition, but
each level takes a round trip. A match between the keys a and b goes like this:

1. The parties subtract their shares, to get shares of δ = a − b.
2. The client puts its share on wires, and a circuit adds the server's. The top wire is the sign s of δ.
3. The colours of that wire are XOR shares of s: the server has p and the client c. The wire is never
   decoded, so c alone says nothing of s. As s = p + c·(1 − 2p), the winner is b + p·δ + c·(δ − 2p·δ).
4. For p·δ, the server multiplies its own share by p. Gilboa's protocol does the client's, on its wires.
5. For c·(δ − 2p·δ), the client multiplies its own share by c. Gilboa's protocol does the server's, on a
   wire that carries c.
"""

import numpy as np

from ..core.party import Steps
from ..core.session import Part, Session
from ..crypto.labels import LABEL_BYTES, colours
from ..crypto.words import byte_size
from ..garbled.garbled_engine import ClientValues, GarbledEngine, numbers, wires
from ..garbled.gilboa import Gilboa, Weights
from ..garbled.half_gates import GATE_BYTES
from ..garbled.products import as_vectors
from ..plan.work import Estimate, Work
from ..selection.engine import Numbers


class ShareTournament(Part):
    """Knocks out keys that are held as shares modulo 2^bits. The keys must be below 2^(bits − 1)."""

    round_trip_bytes = 1 << 20
    """A level must save this much to be worth its round trip: twice what 100 Mbit/s carries in 40 ms."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.circuit, self.gilboa = session.part(GarbledEngine), session.part(Gilboa)

    def run(self, keys: np.ndarray, bits: int) -> Steps[np.ndarray]:
        """Return shares of the survivors, which include the least key. `keys` has a column for each group."""
        count, groups = keys.shape
        with self.party.phase("argmin-on-shares"):
            for level, half in enumerate(self.matches(count, groups, bits), 1):
                with self.party.phase(f"level-{level}"):
                    winners = yield from self.least(keys[:half].ravel(), keys[half : 2 * half].ravel(), bits)
                keys = np.concatenate([winners.reshape(half, -1), keys[2 * half :]])
        return keys

    def least(self, a: np.ndarray, b: np.ndarray, bits: int) -> Steps[np.ndarray]:
        """Return this party's share of the lesser of each pair."""
        # 1.
        delta = a - b
        # 2.
        (clients_share,) = yield from self.circuit.transfer([ClientValues(delta, len(delta), bits)])
        whole = yield from self.circuit.add_share(Numbers(clients_share.lanes.copy(), bits), delta)
        sign = wires(whole)[-1:]
        # 3.
        colour = colours(sign[0]).astype(np.uint8)
        # 4.
        p_delta = yield from self._times_servers(clients_share, colour, bits)
        if self.serving:
            p_delta = p_delta + colour * delta
        # 5. The wire that carries c is s ⊕ p.
        rest = delta - 2 * p_delta
        c_rest = yield from self._times_servers(
            numbers(sign ^ self.circuit.gates.constant(colour)), rest, bits
        )
        if not self.serving:
            c_rest = c_rest + colour * rest
        return b + p_delta + c_rest

    def matches(self, keys: int, groups: int, bits: int) -> list[int]:
        """Return how many matches a group has in each level that is worth playing on shares."""
        # A match saves two of its three gates a bit, and pays for one more correction.
        saved = groups * bits * (2 * GATE_BYTES - byte_size(bits))
        levels = []
        while keys > 1 and keys // 2 * saved >= self.round_trip_bytes:
            levels.append(keys // 2)
            keys -= keys // 2
        return levels

    def estimate(self, total: Estimate, keys: int, groups: int, bits: int) -> None:
        """Add the cost of `run`."""
        for half in self.matches(keys, groups, bits):
            count = half * groups
            self.circuit.ot.estimate(total, count * bits)
            self.circuit.estimate(total, Work(gates=count * (bits - 1)))
            self.gilboa.estimate(total, count * (bits + 1), [Weights(1, bits, None)])
        total.memory += 2 * LABEL_BYTES * keys * groups * bits

    def _times_servers(self, x: Numbers, factors: np.ndarray, bits: int) -> Steps[np.ndarray]:
        """Return a share of each number on wires times its factor. Only the server's factors are read."""
        matrices = factors.reshape(-1, 1, 1) if self.serving else None
        (share,) = yield from self.gilboa.run(as_vectors(x.lanes), [Weights(1, bits, matrices)])
        return share.ravel()
