"""The clock that measures work is replaced here, so that simulated times are exact."""

from itertools import count
from types import SimpleNamespace

import pytest
from small_protocols import Blob, rally, stream

from deadpan import LinkError, Profile, Received, Sent, SimulatedNetwork, UsageError, local, testing
from deadpan.protocol.crypto.randomness_pool import RandomnessPool
from deadpan.transport import mesh
from deadpan.transport.simulated import hosts, links
from deadpan.transport.simulated.network import OPENING_ROUND_TRIPS


@pytest.fixture(autouse=True)
def work(monkeypatch):
    """Only calls to this take any time."""
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr(hosts, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    return lambda seconds: setattr(clock, "now", clock.now + seconds)


def seconds(roles, *profile, **options):
    return testing.run(roles, network=SimulatedNetwork(*profile, **options)).seconds


@pytest.mark.parametrize(
    ("text", "profile"),
    [
        ("40ms,100mbit", Profile(0.04, 1e8)),
        (" 100 Mbps, 40 MS ", Profile(0.04, 1e8)),
        ("WAN", Profile(0.04, 1e8)),
        ("1.5s", Profile(1.5)),
        ("2gbit/s,jitter=500us", Profile(0, 2e9, 0.0005)),
    ],
)
def test_profiles_as_people_type_them(text, profile):
    assert SimulatedNetwork.parse(text).profile == profile


@pytest.mark.parametrize(
    "text", ["", "dialup", "40", "40ms,100MB", "4ms,5ms", "-4ms", "0mbit", "9" * 400 + "s"]
)
def test_an_ambiguous_or_impossible_profile_is_refused(text):
    with pytest.raises(UsageError):
        SimulatedNetwork.parse(text)


def test_each_flight_costs_half_a_round_trip_and_its_bytes():
    run = testing.run(rally(hits=5, size=10_000), network=SimulatedNetwork("1000s,8kbit"))
    assert run.seconds == pytest.approx(5 * 1000 + run.costs.total().bytes_sent / 1000)


@pytest.mark.parametrize("size", [100, 1 << 20])
def test_a_stream_pays_its_latency_once_even_past_the_buffer(size):
    run = testing.run(stream(20, size), network=SimulatedNetwork("2s,8gbit"))
    assert run.results["bob"] == list(range(20))
    assert run.seconds == pytest.approx(1 + run.costs.total().bytes_sent / 1e9)


def test_a_fast_sender_is_held_back():
    events = []
    testing.run(stream(40, 1 << 20), network=SimulatedNetwork("8mbit"), sinks=[events.append])
    sent, read = (
        [event for event in events if isinstance(event, Sent)],
        [isinstance(e, Received) for e in events],
    )
    assert sent[-1].time > 30
    assert sum(read[: events.index(sent[-1])]) >= 35


def test_parties_work_at_once_on_machines_of_their_own(work):
    def alice(party):
        work(3)
        yield from party.send("bob", Blob(b""))

    def bob(party):
        work(2)
        yield from party.receive("alice", Blob)
        work(10)

    assert seconds({"alice": alice, "bob": bob}, "2s") == pytest.approx(3 + 1 + 10)


@pytest.mark.parametrize(("round_trip", "expected"), [("0s", 10), ("8s", 10), ("60s", 30)])
def test_waiting_is_spent_on_precomputation(work, round_trip, expected):
    def make(count):
        work(count)
        return [0] * count

    def bob(party):
        party.pools.append(pool := RandomnessPool(make, step=1, guess=10, most=10))
        yield from party.receive("alice", Blob, 1)
        pool.take(10)

    assert seconds(stream(1, 1) | {"bob": bob}, round_trip) == pytest.approx(expected)


def test_each_link_and_direction_may_have_its_own_profile():
    assert seconds(rally(), "2s", links={("bob", "alice"): "10s"}) == pytest.approx(10)
    assert seconds(rally(), "2s", links={("bob", "alice"): "10s", ("alice", "bob"): "4s"}) == pytest.approx(7)
    assert seconds(rally(), "2s", links={("bob", "carol"): "10s"}) == pytest.approx(2)


def test_jitter_follows_its_seed_and_keeps_the_order():
    times = [seconds(rally(10), "2s,jitter=1s", seed=seed) for seed in (1, 1, 2)]
    assert 20 < times[0] == times[1] != times[2] < 40
    assert testing.run(stream(50, 1), network=SimulatedNetwork("jitter=9s")).results["bob"] == list(range(50))


@pytest.mark.parametrize("names", ["ab", "abc"])
def test_a_ring_of_listeners_times_out_without_sleeping(names):
    after = dict(zip(names, names[1:] + names[0], strict=True))
    roles = dict.fromkeys(names, lambda party: party.receive(after[party.name], Blob))
    run = testing.run(roles, network=SimulatedNetwork(), return_errors=True)
    assert all(isinstance(error, LinkError) for error in run.results.values())
    assert run.seconds >= links.TIMEOUT


def test_two_talkers_who_never_read_time_out(monkeypatch):
    monkeypatch.setattr(mesh, "READ_AHEAD", 1 << 23)

    def talk(party):
        for _ in count():
            yield from party.send("ab"[party.name == "a"], Blob(bytes(1 << 20)))

    with pytest.raises(LinkError, match="stopped reading"):
        seconds({"a": talk, "b": talk})


async def test_a_clients_seconds_are_simulated_and_the_first_include_opening(toy_plan, toy_inputs):
    async with local(toy_plan, suite="ot", network=(network := SimulatedNetwork("2s"))) as client:
        first, second = await client.ask(toy_inputs[0]), await client.ask(toy_inputs[1])
        network.profile = Profile(4)
        third = await client.ask(toy_inputs[2])
        with pytest.raises(UsageError, match="its own network"):
            await network.connect("client", "server")
    assert first.seconds == pytest.approx(first.rounds + 2 * OPENING_ROUND_TRIPS)
    assert (second.seconds, third.seconds) == pytest.approx((second.rounds, 2 * third.rounds))
