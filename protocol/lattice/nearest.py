"""A plan's search for the nearest neighbour, begun on shares and finished in the circuit.

It takes the place of loading all the distances and voting, when the gallery or the batch is large.
"""

from typing import NamedTuple

import numpy as np

from ..core.party import Steps
from ..core.session import Part, Session
from ..crypto.labels import LABEL_BYTES
from ..crypto.wide import WORD
from ..garbled.garbled_engine import ClientValues, GarbledEngine
from ..garbled.schedule import Round, Run
from ..plan.node import Node
from ..plan.operations.selections import NearestVote
from ..plan.spec import Spec
from ..plan.work import Comparisons, Estimate, Work
from ..selection.argmin import argmin
from ..selection.workspace import Workspace
from .share_tournament import ShareTournament


class Search(NamedTuple):
    """A vote of one neighbour, and the distances that only it reads."""

    vote_index: int
    vote: Node
    distances: Node

    @property
    def entries(self) -> int:
        """The size of the gallery."""
        return self.distances.shape[-1]

    @property
    def share_bits(self) -> int:
        """The width of the distances' shares. It has a bit to spare, for the sign of a difference."""
        return self.distances.bits + 1

    @property
    def key_bits(self) -> int:
        """The width of the keys' shares, which also has that spare bit.

        A key is (distance − base)·2^label_bits + label, and so is below 2^(key_bits − 1).
        """
        return self.share_bits + self.vote.bits


def find_search(spec: Spec, distances: int) -> Search | None:
    """Return the search that reads this node, if that is its only use and the keys fit a word."""
    readers = spec.readers[distances]
    if len(readers) != 1 or distances in spec.outputs:
        return None
    search = Search(readers[0], spec.nodes[readers[0]], spec.nodes[distances])
    is_nearest = isinstance(search.vote.operation, NearestVote) and search.vote.operation.k == 1
    return search if is_nearest and search.key_bits <= WORD else None


class Nearest(Part):
    """Finds the label of the least distance, given shares of the distances."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.circuit, self.tournament = session.part(GarbledEngine), session.part(ShareTournament)

    def take_searches(self, spec: Spec, step: Round, batch: int) -> tuple[list[tuple[Run, Search]], Round]:
        """Split a round into the searches that gain from shares, each with its run, and all the rest."""
        searches, rest = [], Round(circuits=list(step.circuits))
        for run in step.runs:
            search = find_search(spec, run[-1])
            if search and self.tournament.matches(search.entries, batch * search.vote.size, search.key_bits):
                searches.append((run, search))
                rest.circuits.remove(search.vote_index)
            else:
                rest.runs.append(run)
        return searches, rest

    def run(self, work: Workspace, search: Search, distances: np.ndarray) -> Steps[None]:
        """Put the vote's result on wires. `distances` is this party's share."""
        label_bits, labels = search.vote.bits, work.known(search.vote.operands[1])
        keys = distances.reshape(-1, search.entries).T << label_bits
        if self.serving and labels is not None:
            offsets = labels.astype(np.int64) - (search.distances.width.base << label_bits)
            keys += offsets.view(np.uint64)[:, None]
        with work.phase(search.vote, ""):
            survivors = (yield from self.tournament.run(keys, search.key_bits)).ravel()
            with self.party.phase("conversion"):
                # The spare bit is needed no longer.
                own = ClientValues(survivors, len(survivors), search.key_bits - 1)
                (clients_share,) = yield from self.circuit.transfer([own])
                loaded = yield from self.circuit.add_share(clients_share, survivors)
            least = yield from argmin(self.circuit, loaded, groups=keys.shape[1])
        work.numbers[search.vote_index] = yield from self.circuit.low(least, label_bits)

    def estimate(self, total: Estimate, search: Search) -> None:
        """Add the cost of `run` for one input."""
        groups, bits = search.vote.size, search.key_bits - 1
        self.tournament.estimate(total, search.entries, groups, search.key_bits)
        left = search.entries - sum(self.tournament.matches(search.entries, groups, search.key_bits))
        self.circuit.ot.estimate(total, groups * left * bits)
        matches = Comparisons(groups * (left - 1), bits, bits)
        self.circuit.estimate(total, Work((matches,), gates=groups * left * (bits - 1)))
        total.memory += 4 * LABEL_BYTES * groups * left * bits
