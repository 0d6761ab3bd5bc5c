import csv
import json

import pytest
from small_protocols import Blob, rally

from deadpan import (
    Costs,
    LoopbackNetwork,
    MemoryNetwork,
    PeerError,
    SimulatedNetwork,
    UsageError,
    simulate,
    testing,
)


class Counting(MemoryNetwork):
    total = 0

    async def connect(self, first, second):
        links = await super().connect(first, second)
        for link in links:

            async def send(frame, send=link.send):
                self.total += 4 + len(frame)
                await send(frame)

            link.send = send
        return links


@pytest.mark.parametrize("suite", ["paillier", "hybrid", "ot"])
def test_subprotocols_add_up_to_the_bytes_on_the_link(suite, toy_plan, toy_inputs):
    network, events = Counting(inline=True), []
    roles = testing.classification(toy_plan, toy_inputs, suite=suite)
    costs = testing.run(roles, network=network, sinks=[events.append]).costs
    *parts, total = costs.subtotals()
    assert sum(part.size for part in parts) == total.size == costs.total().bytes_received == network.total
    assert total.operations
    for party in roles:
        alone = Costs(event for event in events if event.party == party).subtotals()[-1]
        assert (alone.size, alone.flights) == (total.size, total.flights)


@pytest.mark.parametrize("network", [MemoryNetwork, LoopbackNetwork, SimulatedNetwork])
async def test_every_transport_and_format_gives_the_same_counts(network):
    costs = (await simulate(rally(3), network=network())).costs
    alice = costs.total("alice", "rally")
    assert (alice.flights_sent, alice.flights_received, alice.operations) == (3, 3, {"serve": 3})
    for rows in json.loads(costs.json()), list(csv.DictReader(costs.csv().splitlines())):
        (row,) = [row for row in rows if (row["party"], row["subprotocol"]) == ("alice", "rally")]
        assert int(row["bytes_sent"]) == alice.bytes_sent == 3 * 1019
        assert int(row.get("operations", row)["serve"]) == 3
    assert costs.table().splitlines()[-1].split()[-2:] == ["6,114", "6"]


def test_a_name_stays_text_in_a_spreadsheet_and_a_terminal():
    costs = testing.run(rally(phase="=cmd()\x1b[2J\n")).costs
    assert "alice,'=cmd()\\x1b[2J\\n," in costs.csv()
    assert "\x1b" not in costs.table() + costs.operations_table()


@pytest.mark.parametrize("error", [ZeroDivisionError, UsageError, PeerError])
@pytest.mark.parametrize("order", [list, reversed])
def test_a_simulation_raises_the_cause_and_not_its_consequences(error, order):
    def bob(party):
        yield from party.receive("alice", Blob, 1000)
        raise error("the cause")

    with pytest.raises(error, match=r"^the cause$"):
        testing.run(dict(order((rally() | {"bob": bob}).items())))
