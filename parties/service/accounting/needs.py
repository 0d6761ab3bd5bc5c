"""How much of the server's memory a connection and a query need, worked out from the spec alone."""

from collections.abc import Iterable
from dataclasses import dataclass

from ....errors import UsageError
from ....protocol.core.keys import DEFAULT_KEY_BITS
from ....protocol.crypto.fixed_base import TABLE_BYTES
from ....protocol.lattice.lattice_engine import LatticeEngine
from ....protocol.paillier.dgk_engine import DgkEngine
from ....protocol.plan.spec import Spec
from ....protocol.suite import Suite

CONNECTION_BYTES = 5_000_000
"""What every connection keeps: its buffers, and the set-up of its oblivious transfers."""


@dataclass(frozen=True)
class Needs:
    """The bytes of memory that one client needs under one suite."""

    connection: int
    """What the connection keeps between queries."""
    first_input: int
    further_input: int
    """What each input after the first adds to a query."""

    @classmethod
    def of(cls, suite: Suite, spec: Spec, key_bits: int = DEFAULT_KEY_BITS) -> "Needs":
        """Estimate the needs. Raises `UsageError` if the suite cannot run the spec."""
        cost = suite.estimate(spec, key_bits=key_bits)
        connection = CONNECTION_BYTES
        # Each of the client's public keys gets a table of powers, which grows with use up to a fixed size.
        if suite.uses_paillier:
            connection += TABLE_BYTES
        if issubclass(suite.selection, DgkEngine):
            connection += TABLE_BYTES
        # A lattice connection keeps its keys and prepared weights. What a batch shares under the other
        # suites is a sorting network, of which a process has one copy for all of its connections.
        if issubclass(suite.affine, LatticeEngine):
            connection += cost.shared_memory
        return cls(connection, cost.memory, max(1, cost.memory - cost.shared_memory))

    def query(self, count: int) -> int:
        """Return the bytes that a query of `count` inputs needs."""
        return self.first_input + (count - 1) * self.further_input

    def inputs_within(self, size: int) -> int:
        """Return how many inputs a query of `size` bytes can carry, but never less than one."""
        return 1 + max(0, size - self.first_input) // self.further_input


def largest_connection(suites: Iterable[Suite], spec: Spec) -> int:
    """Return the most that a connection may keep under any of the suites."""
    largest = CONNECTION_BYTES
    for suite in suites:
        try:
            largest = max(largest, Needs.of(suite, spec).connection)
            if (cautious := suite.cautious()) is not suite:
                largest = max(largest, Needs.of(cautious, spec).connection)
        except UsageError:
            continue  # No client is served under a suite that cannot run the model.
    return largest
