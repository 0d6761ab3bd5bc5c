"""What a role among many can do, on every in-process network and with no event loop at all."""

import asyncio
from contextlib import suppress
from functools import partial

import gmpy2
import numpy as np
import pytest
from small_protocols import Blob, Number, rally, ring, star

import deadpan
from deadpan import (
    Deadlock,
    LoopbackNetwork,
    MemoryNetwork,
    PeerError,
    PeerFailure,
    PeerTimeout,
    Refused,
    Sent,
    SimulatedNetwork,
    UsageError,
    testing,
)
from deadpan.protocol import Machine, Message, Party
from deadpan.protocol.core import turns
from deadpan.protocol.core.messages import Refusal

NETWORKS = {
    "memory": MemoryNetwork,
    "inline": partial(MemoryNetwork, inline=True),
    "loopback": LoopbackNetwork,
    "simulated": SimulatedNetwork,
}


def simulate(roles, network, **options):
    return asyncio.run(asyncio.wait_for(deadpan.simulate(roles, network=network, **options), 30))


@pytest.fixture(params=[*NETWORKS, "turns"])
def play(request):
    def results(roles, **options):
        if request.param in NETWORKS:
            return simulate(roles, NETWORKS[request.param](), **options).results
        parties = {name: Party(name, peers=[other for other in roles if other != name]) for name in roles}
        return turns.play({name: Machine(p, roles[name](p)) for name, p in parties.items()}, **options)

    return results


def leave(party):
    yield from ()


def say(value, to="hub"):
    return lambda party: party.send(to, Number(value))


def test_broadcast_and_gather(play):
    assert play(star(5)) == {"hub": 10, **{f"site-{i}": 10 for i in range(5)}}


def test_gather_leaves_out_those_who_leave_cheat_or_are_late(play):
    def hub(party, at_least):
        messages = yield from party.gather(party.peers, Number, timeout=0.2, at_least=at_least)
        yield from party.send("late", Number(0))
        return {peer: message.value for peer, message in messages.items()}

    others = {
        "a": say(1),
        "gone": leave,
        "cheat": lambda party: party.send("hub", Blob(b"")),
        "late": lambda party: party.receive("hub", Number),
        "b": say(2),
    }
    assert play({"hub": partial(hub, at_least=2), **others})["hub"] == {"a": 1, "b": 2}
    with pytest.raises(PeerTimeout, match=r"no Number came from the late in 0\.2 s"):
        play({"hub": partial(hub, at_least=3), **others})
    assert isinstance(
        play({"hub": partial(hub, at_least=None), **others}, return_errors=True)["hub"], PeerFailure
    )


def test_a_role_catches_a_failure_and_goes_on_in_its_own_phase(play):
    def hub(party):
        try:
            with party.phase("first try"):
                yield from party.receive("gone", Number)
        except PeerFailure as failure:
            return failure.peer, party.path, (yield from party.receive("b", Number)).value

    assert play({"hub": hub, "gone": leave, "b": say(2)})["hub"] == ("gone", (), 2)


def test_a_link_outlives_a_timeout(play):
    def hub(party):
        with pytest.raises(PeerTimeout) as caught:
            yield from party.receive("slow", Number, timeout=0.01)
        yield from party.send("slow", Number(7))
        return caught.value.peer, (yield from party.receive("slow", Number)).value

    def slow(party):
        yield from party.send("hub", (yield from party.receive("hub", Number)))

    assert play({"hub": hub, "slow": slow})["hub"] == ("slow", 7)


def test_a_deadlock_is_named_at_once(play):
    roles = {
        "a": lambda party: party.receive("b", Number),
        "b": lambda party: party.gather(["c"], Number, at_least=0),
        "c": lambda party: party.receive_any(["a", "b"], Number),
        "d": leave,
    }
    with pytest.raises(Deadlock, match=r"the a waits .*for the b") as caught:
        play(roles)
    assert "for the a or the b" in str(caught.value)


@pytest.mark.parametrize("network", NETWORKS.values(), ids=NETWORKS)
@pytest.mark.parametrize(("count", "size"), [(1, 1 << 24), (24, 1 << 19)])
def test_parties_that_all_send_first_read_while_they_write(network, count, size):
    def role(party):
        after, before = party.peers if party.name != "b" else party.peers[::-1]
        for _ in range(count):
            yield from party.send(after, Blob(bytes(size)))
        for _ in range(count):
            yield from party.receive(before, Blob, size)

    assert simulate(dict.fromkeys("abc", role), network()).costs.total().bytes_received > 3 * count * size


def test_on_a_virtual_clock_the_earliest_arrival_wins_and_a_deadline_needs_no_sleep():
    def hub(party):
        awaited, order = list(party.peers), []
        try:
            while True:
                order.append((yield from party.receive_any(awaited, Number, timeout=100))[0])
                awaited.remove(order[-1])
        except PeerTimeout:
            return order

    links = {("far", "hub"): "20s", ("near", "hub"): "2s", ("too far", "hub"): "1000s"}
    roles, events = {"hub": hub, "too far": say(0), "far": say(0), "near": say(0)}, []
    run = testing.run(roles, network=SimulatedNetwork(links=links, compute=False), sinks=[events.append])
    assert (run.results["hub"], run.seconds) == (["near", "far"], pytest.approx(10 + 100))


def test_a_view_with_caught_failures_replays():
    def hub(party):
        messages = yield from party.gather(party.peers, Number, timeout=9, at_least=1)
        yield from party.send("late", Number(len(messages)))

    def refuser(party):
        with suppress(PeerError):
            yield from party.receive("a", Blob)
        yield from party.send("hub", Refusal("no"))

    def a(party):
        yield from party.broadcast(["hub", "refuser"], Number(1))

    roles = {"hub": hub, "a": a, "gone": leave, "late": lambda party: party.receive("hub", Number)}
    testing.assert_replays(roles | {"refuser": refuser})


def forgets_to_send(party):
    party.send("b", Number(1))
    yield from party.receive("b", Number)


def forgets_at_the_end(party):
    yield from ()
    party.broadcast(["b"], Number(1))


def forgets_to_receive(party):
    message = party.receive("b", Number)
    yield from party.send("b", Number(message.value))


def yields_steps(party):
    yield party.send("b", Number(1))


@pytest.mark.parametrize(
    ("role", "complaint"),
    [
        (forgets_to_send, r"the a calls `party.send\(...\)` without `yield from`"),
        (forgets_at_the_end, "`party.broadcast"),
        (forgets_to_receive, "`party.receive"),
        (yields_steps, "write `yield from`"),
        (lambda party: None, "the a's role returned NoneType"),
        (say("one", "b"), "the a cannot send this Number: Expected `int`"),
        (say(object(), "b"), "the a cannot send this Number"),
        (lambda party: party.send("b", 5), "only a Message type, not 'int'"),
        (say(1, "a"), "no link to 'a'"),
    ],
)
def test_a_senders_mistake_is_reported_as_that(role, complaint):
    with pytest.raises(UsageError, match=complaint):
        testing.run({"b": lambda party: party.receive("a", Number), "a": role})


class Mixed(Message, frozen=True):
    numbers: list[int]
    by_number: dict[int, int]
    arrays: list[np.ndarray]


def test_integers_of_any_size_and_arrays_travel():
    arrays = [
        np.array([[2**90, -1]], object),
        np.eye(2, dtype=bool),
        np.arange(6, dtype=">u2")[::2],
        np.ones(0),
    ]
    sent = Mixed([-(2**4000), gmpy2.mpz(3) ** 99, np.int8(-3), *range(70_000)], {2**70: 1}, arrays)
    roles = {"a": lambda party: party.send("b", sent), "b": lambda party: party.receive("a", Mixed, 10**6)}
    got = testing.run(roles).results["b"]
    assert (got.numbers, got.by_number) == (sent.numbers, sent.by_number)
    np.testing.assert_equal(got.arrays, arrays)


@pytest.mark.parametrize("tell", [None, "b"])
def test_an_errors_text_reaches_only_the_peer_it_was_written_for(play, tell):
    def a(party):
        yield from party.gather(["b", "c"], Number)
        raise PeerError("my share is 12345", tell=tell)

    def other(party):
        yield from party.send("a", Number(0))
        yield from party.receive("a", Number)

    results = play({"a": a, "b": other, "c": other}, return_errors=True)
    assert isinstance(results["b"], Refused) and isinstance(results["c"], Refused)
    assert ["12345" in str(results[name]) for name in "bc"] == [tell == "b", False]


@pytest.mark.parametrize(
    ("roles", "rounds", "flights"), [(star(9), 2, 18), (ring(9), 9, 9), (rally(3), 6, 6)]
)
def test_rounds_are_the_longest_causal_chain(roles, rounds, flights):
    costs = testing.run(roles).costs
    assert (costs.rounds, costs.subtotals()[-1].flights) == (rounds, flights)


def test_all_of_a_partys_links_share_its_bandwidth():
    def seconds(**options):
        return testing.run(star(10), network=SimulatedNetwork("8kbit", compute=False, **options)).seconds

    frame = testing.run(star(10)).costs.links["hub", "site-0"] / 1000
    assert seconds() == seconds() == pytest.approx(2 * frame)
    assert seconds(parties={"hub": "8kbit"}) == pytest.approx(20 * frame)
    assert seconds(parties=4000) == pytest.approx(40 * frame)


def test_links_open_only_where_they_are_used():
    class Counting(LoopbackNetwork):
        links = 0

        async def connect(self, first, second):
            self.links += 1
            return await super().connect(first, second)

    assert simulate(ring(50), network := Counting()).costs.rounds == network.links == 50


def test_tables_and_the_page_stay_readable_with_200_parties(tmp_path):
    with deadpan.Recording(tmp_path / "run") as recording:
        testing.run(star(199), sinks=[recording])
    summary = deadpan.inspect(tmp_path / "run", html=tmp_path / "page.html")
    lines = str(summary).splitlines()[1:]
    assert len(lines) < 60 and max(map(len, lines)) < 100
    assert (summary.costs.rounds, len(list(summary.transcript.events(Sent)))) == (2, 398)
    assert "195 others" in (tmp_path / "page.html").read_text("utf-8")


def test_a_sweep_gives_means_deviations_a_table_and_plots(tmp_path):
    def measure(sites, profile):
        return deadpan.simulate(star(sites), network=SimulatedNetwork(profile, compute=False))

    result = deadpan.sweep(measure, {"sites": [2, 4], "profile": ["2s", "4s"]}, repeats=2)
    assert [(row["seconds"], row["seconds_sd"], row["flights"]) for row in result.rows[2:]] == [
        (2, 0, 8),
        (4, 0, 8),
    ]
    assert result.csv().startswith("sites,profile,repeats,seconds,seconds_sd,")
    samples = iter([1, 3])
    (row,) = deadpan.sweep(lambda n: {"y": next(samples)}, {"n": [0]}, repeats=2).rows
    assert (row["y"], row["y_sd"]) == (2, pytest.approx(2**0.5))
    pytest.importorskip("matplotlib")
    for name, start in ("plot.svg", b"<?xml"), ("plot.pdf", b"%PDF"):
        result.plot(tmp_path / name, "sites", "bytes")
        assert (tmp_path / name).read_bytes().startswith(start)
