"""What `lattice` adds around the RLWE product: the argmin on shares, and who may hold the key."""

import asyncio
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pair import play

from deadpan import Client, MemoryNetwork, Received, Sent, Server, local, squared_distances, trace, vote
from deadpan.audit.leakage.built_in import AlwaysOnShares
from deadpan.protocol import RlweProduct
from deadpan.protocol.lattice.share_tournament import ShareTournament
from deadpan.protocol.suite import SUITES
from deadpan.strategies import between

LATTICE = SUITES["lattice"]
ON_SHARES = replace(LATTICE, substitutes={ShareTournament: AlwaysOnShares})


@settings(max_examples=10)
@given(st.data(), st.sampled_from([2, 9, 33, 64]))
async def test_the_winners_shares_add_up_to_the_lesser_key(data, bits):
    keys = data.draw(arrays(np.uint64, (2, 20), elements=between(0, 2 ** (bits - 1) - 1)))
    masks = np.random.default_rng(bits).integers(0, 2**64, keys.shape, np.uint64)
    client, server = await play(
        ShareTournament, lambda part: part.least(*masks, bits), lambda part: part.least(*(keys - masks), bits)
    )
    assert ((client + server) & (2**bits - 1) == keys.min(axis=0)).all()


@settings(max_examples=10)
@given(st.data(), st.integers(1, 7), st.sampled_from([(2,), (3, 2)]))
async def test_the_nearest_on_shares_is_the_plain_one(data, entries, shape):
    gallery = data.draw(arrays(np.int64, (entries, 2), elements=between(-3, 3)))
    labels = data.draw(arrays(np.int64, entries, elements=between(0, 4)))
    batch = data.draw(arrays(np.int64, (3, *shape), elements=between(-3, 3)))
    plan = trace(
        lambda x: 3 * vote(squared_distances(gallery, x), labels, classes=5), shape=shape, range=(-3, 3)
    )
    events = []
    async with local(
        plan, suite=ON_SHARES, network=MemoryNetwork(inline=True), sinks=[events.append]
    ) as client:
        assert [result.answer for result in await client.ask_many(batch)] == plan.evaluate_many(batch)
    assert any("argmin-on-shares" in event.state for event in events) == (entries > 1)


WEIGHTS, LABELS = np.array([[5, -3], [-2, 1], [4, 4], [-1, -6], [0, 2]]), np.array([0, 1, 1, 30, 1])
SEARCHES = {
    "negative scores": (True, lambda x: vote(WEIGHTS @ x * x[0], LABELS, classes=31)),
    "scores that fill their width": (True, lambda x: vote(np.diag([21, -21]) @ x * 2 + 1, [1, 0], classes=2)),
    "three neighbours": (False, lambda x: vote(WEIGHTS @ x, LABELS, k=3, classes=31)),
    "scores read twice": (False, lambda x: vote(scores := WEIGHTS @ x, LABELS, classes=31) + scores.max()),
    "keys wider than a word": (False, lambda x: vote((WEIGHTS << 52) @ x, LABELS, classes=31)),
}


class OneLevelOnShares(AlwaysOnShares):
    def matches(self, keys, groups, bits):
        return super().matches(keys, groups, bits)[:1]


@pytest.mark.parametrize("case", SEARCHES)
async def test_only_a_search_that_shares_can_hold_is_played_on_them(case):
    suite = replace(LATTICE, substitutes={ShareTournament: OneLevelOnShares})
    (on_shares, function), events = SEARCHES[case], []
    plan, batch = trace(function, shape=2, range=(-3, 3)), list(product(range(-3, 4), repeat=2))
    async with local(plan, suite=suite, network=MemoryNetwork(inline=True), sinks=[events.append]) as client:
        assert [result.answer for result in await client.ask_many(batch)] == plan.evaluate_many(batch)
    assert any("argmin-on-shares" in event.state for event in events) == on_shares


async def test_a_large_gallery_is_begun_on_shares_and_costs_what_was_estimated():
    random = np.random.default_rng(0)
    gallery, labels = random.integers(2**12, size=(1500, 2)), random.integers(7, size=1500)
    plan = trace(lambda x: vote(squared_distances(gallery, x), labels, classes=7), shape=2, range=(0, 4095))
    events, estimate = [], LATTICE.estimate(plan.spec)
    async with local(
        plan, suite=LATTICE, network=MemoryNetwork(inline=True), sinks=[events.append]
    ) as client:
        _, result = [await client.ask(gallery[9]) for _ in range(2)]
    assert result.answer == (labels[9],)
    states = {event.state.split("/")[0] for event in events if isinstance(event, Sent)}
    assert {"argmin-on-shares", "argmin"} <= states
    assert result.rounds == estimate.flights
    assert result.bytes_sent + result.bytes_received == pytest.approx(estimate.bytes, rel=0.05)


class OwnProduct(RlweProduct):
    pass


@pytest.mark.parametrize(
    ("asked_for", "offered", "key_holder"),
    [
        ("lattice", LATTICE, "server"),
        ("lattice", LATTICE.cautious(), "server"),
        (None, LATTICE, "client"),
        (replace(LATTICE, substitutes={RlweProduct: OwnProduct}).cautious(), LATTICE, "client"),
    ],
)
async def test_the_server_holds_the_key_only_if_the_client_names_the_suite(asked_for, offered, key_holder):
    weights, events = np.random.default_rng(0).integers(-99, 99, (4, 4000)), []
    plan, x = trace(lambda x: np.argmax(weights @ x), shape=4000, range=(0, 255)), np.arange(4000) % 256
    near, far = await MemoryNetwork().connect("client", "server")

    async def dial():
        return near

    serving = asyncio.create_task(Server(plan, suites=[offered]).serve(far))
    async with Client(dial, suite=asked_for, sinks=[events.append]) as client:
        assert (await client.ask(x)).answer == plan.evaluate(x)
    await serving
    keys = [event for event in events if isinstance(event, Sent | Received) and event.kind == "RlwePublicKey"]
    assert [key.sender for key in keys] == [key_holder]
