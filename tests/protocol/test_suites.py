import asyncio
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deadpan import LoopbackNetwork, MemoryNetwork, Sent, Suite, UsageError, local, simulate, train
from deadpan.audit.leakage.built_in import AlwaysRlwe
from deadpan.protocol import (
    Affine,
    DgkEngine,
    Euclidean,
    GarbledEngine,
    PackedProjection,
    PaillierEngine,
    Plan,
    Projection,
    Vote,
)
from deadpan.protocol.suite import SUITES
from deadpan.strategies import KINDS, PAILLIER_KINDS, inputs, plans

PACKED = {Projection: PackedProjection}
EVERY = [
    SUITES["paillier"],
    SUITES["hybrid"],
    SUITES["ot"],
    Suite("lattice-always", AlwaysRlwe, GarbledEngine),
    Suite("paillier-packed", PaillierEngine, DgkEngine, PACKED),
    Suite("hybrid-packed", PaillierEngine, GarbledEngine, PACKED),
]
CASES = [
    pytest.param(suite, kind, id=f"{suite.name}-{kind}")
    for suite in EVERY
    for kind in (PAILLIER_KINDS if suite.selection is DgkEngine else KINDS)
]


@pytest.mark.parametrize(("suite", "kind"), CASES)
@settings(max_examples=6)
@given(data=st.data())
async def test_every_classifier_under_every_suite_equals_plain(suite, kind, data):
    plan = data.draw(plans(kind))
    vectors = [data.draw(inputs(plan)) for _ in range(3)]
    async with local(plan, suite=suite, key_bits=512, network=MemoryNetwork(inline=True), seed=1) as client:
        results = [await client.ask(vectors[0]), *await client.ask_many(vectors[1:])]
    assert [result.answer for result in results] == plan.evaluate_many(vectors)


@pytest.mark.parametrize("suite", SUITES)
@settings(max_examples=3)
@given(data=st.data())
async def test_over_tcp(suite, full_keys, data):
    plan = data.draw(plans("knn-l2"))
    x = data.draw(inputs(plan))
    async with local(plan, suite=suite, keys=full_keys, network=LoopbackNetwork()) as client:
        assert (await client.ask(x)).answer == plan.evaluate(x)


def gallery(rows, inputs=40, k=1, seed=0):
    random = np.random.default_rng(seed)
    projection = Affine(random.permuted(np.tile([-9, 9], (2, inputs // 2)), axis=1), np.zeros(2, int))
    points = np.r_[[[9000, 9000]], random.integers(-9000, 9000, (rows - 1, 2))]
    return Plan(256, Euclidean(points), Vote(3, k), projection, tags=random.integers(0, 3, rows))


async def events_of(plan, x, suite, **options):
    events = []
    async with local(plan, suite=suite, key_bits=512, sinks=[events.append], **options) as client:
        results = [await client.ask(x), await client.ask(x)]
    assert results[0].answer == results[1].answer == plan.evaluate(x)
    return events, results


@pytest.mark.parametrize("suite", SUITES)
async def test_different_secrets_give_the_same_types_counts_and_sizes(suite):
    shapes = []
    for seed, pixel in enumerate([0, 255]):
        events, _ = await events_of(gallery(6, k=3, seed=seed), [pixel] * 40, suite)
        shapes.append(sorted((e.party, e.state, e.kind, e.size) for e in events if isinstance(e, Sent)))
    assert shapes[0] == shapes[1]


@pytest.mark.parametrize("suite", ["ot", "hybrid"])
async def test_flights_do_not_grow_with_the_gallery_and_frames_stay_small(suite):
    for rows in (2, 1500):
        events, (_, warm) = await events_of(gallery(rows, inputs=400), np.arange(400) % 256, suite)
        assert warm.rounds == 6
        assert max(event.size for event in events if isinstance(event, Sent)) < 300_000


@pytest.mark.parametrize("suite", SUITES)
async def test_costs_add_up_to_the_bytes_on_the_link(suite, full_keys):
    class Watched(LoopbackNetwork):
        async def connect(self, first, second):
            self.ends = await super().connect(first, second)
            return self.ends

    async with local(gallery(3), suite=suite, keys=full_keys, network=(network := Watched())) as client:
        result = await client.ask([7] * 40)
    assert (
        sum(row.bytes_sent for row in result.costs.rows)
        == network.ends[1].bytes_received
        == result.bytes_sent
    )
    assert sum(row.bytes_received for row in result.costs.rows) == network.ends[1].bytes_sent


async def test_toy_keys_and_seeds_are_refused_over_tcp(full_keys):
    for options, complaint in (
        ({"key_bits": 1024}, "1024-bit key"),
        ({"seed": 1, "keys": full_keys}, "seeded"),
    ):
        with pytest.raises(UsageError, match=complaint):
            async with local(gallery(2), network=LoopbackNetwork(), **options):
                pass


@given(plans("knn-regression"))
@settings(max_examples=4)
async def test_paillier_names_the_suites_that_run_what_it_cannot(plan):
    with pytest.raises(UsageError, match=r"needs weighted-mean.*use --suite ot or --suite hybrid"):
        async with local(plan, suite="paillier"):
            pass


async def test_a_bad_input_sends_nothing_and_keeps_the_connection():
    events, plan = [], gallery(3)
    async with local(plan, suite="ot", sinks=[events.append]) as client:
        await client.ask([0] * 40)
        sent = sum(isinstance(event, Sent) for event in events)
        with pytest.raises(UsageError, match="outside the model's range"):
            await client.ask([256] * 40)
        assert sum(isinstance(event, Sent) for event in events) == sent
        assert (await client.ask([1] * 40)).rounds == 6


@pytest.mark.parametrize("suite", ["paillier", "ot"])
async def test_a_cancelled_query_closes_its_connection_and_the_next_starts_clean(suite):
    plan, hellos, query = gallery(9), [], None

    def cancel_midway(event):
        if isinstance(event, Sent) and event.kind == "Hello":
            hellos.append(event)
        if query and len(hellos) == 1 and isinstance(event, Sent) and "argmin" in event.state:
            query.cancel()

    async with local(plan, suite=suite, key_bits=512, sinks=[cancel_midway]) as client:
        query = asyncio.create_task(client.ask([9] * 40))
        with pytest.raises(asyncio.CancelledError):
            await query
        assert (await client.ask([200] * 40)).answer == plan.evaluate([200] * 40)
    assert len(hellos) == 2


async def test_the_event_loop_answers_during_a_long_step():
    answered = threading.Event()

    def busy(party):
        loop.call_soon_threadsafe(answered.set)
        yield from ()
        return answered.wait(30)

    loop = asyncio.get_running_loop()
    assert (await simulate({"alone": busy})).results["alone"]


@pytest.mark.parametrize("suite", ["paillier", "hybrid", "ot"])
async def test_real_faces_at_full_key_size(suite, shared_data):
    model = train(
        shared_data / "wild-72.csv", features="pixels", reduce="flda", k=1, size="90x90", align="none"
    )
    known = (shared_data / "wild-72.csv").read_text()
    face = next(path for path in sorted(shared_data.glob("wild/surprise/*")) if path.stem not in known)
    async with local(model, suite=suite, network=LoopbackNetwork()) as client:
        result = await client.classify(face)
    assert (client.key_bits, result.label) == (3072, model.predict(face))
    assert result.rounds <= 35
