import pytest
from small_protocols import Blob, rally, stream

from deadpan import LoopbackNetwork, UsageError, simulate, testing
from deadpan.protocol import Part, Session


class Greeting(Part):
    word = b"honest"

    def exchange(self):
        yield from self.send(Blob(self.word))
        return (yield from self.receive(Blob)).data


class Lie(Greeting):
    word = b"lie"


def greet(party):
    return Session(party).part(Greeting).exchange()


def test_a_field_or_a_whole_message_is_rewritten():
    roles = stream(3, 1)
    by_field = testing.rewrite(roles["alice"], Blob, data=lambda data: bytes([data[0] + 5]))
    assert testing.run(roles | {"alice": by_field}).results["bob"] == [5, 6, 7]
    twice = testing.rewrite(by_field, Blob, lambda blob: Blob(bytes([2 * blob.data[0]])))
    assert testing.run(roles | {"alice": twice}).results["bob"] == [10, 12, 14]


def test_a_deviant_still_receives_and_returns():
    roles = rally(size=4)
    roles["alice"] = testing.rewrite(roles["alice"], Blob, data=lambda _: b"same")
    assert testing.run(roles).results["alice"] == [b"same"]


def test_a_part_is_replaced_for_one_party_only():
    roles = {"client": testing.substitute(greet, {Greeting: Lie}), "server": greet}
    assert testing.run(roles).results == {"client": b"honest", "server": b"lie"}


def test_an_unknown_field_is_named():
    with pytest.raises(UsageError, match="no field 'date'; it has data"):
        testing.rewrite(greet, Blob, date=bytes)


@pytest.mark.parametrize(
    "client", [testing.rewrite(greet, Blob, data=bytes), testing.substitute(greet, {Greeting: Lie})]
)
async def test_no_party_deviates_over_tcp(client):
    with pytest.raises(UsageError, match="only in a simulation"):
        await simulate({"client": client, "server": greet}, network=LoopbackNetwork())
