"""Drawn NumPy programs: NumPy on Python's integers, `plan.evaluate` and every suite agree."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pair import keys

import deadpan
from deadpan import MemoryNetwork, Sent, Suite, local, packing
from deadpan.audit.leakage.built_in import AlwaysRlwe
from deadpan.audit.programs import random_program
from deadpan.protocol import DgkEngine, GarbledEngine, PackedProjection, PaillierEngine, Plan, Projection
from deadpan.protocol.plan.node import Operation
from deadpan.protocol.plan.plan import PlanRecord
from deadpan.protocol.plan.spec import _kinds
from deadpan.protocol.suite import SUITES
from deadpan.strategies import inputs, programs

EVERY = [
    SUITES["ot"],
    SUITES["hybrid"],
    SUITES["paillier"],
    Suite("lattice-always", AlwaysRlwe, GarbledEngine),
    Suite("paillier-packed", PaillierEngine, DgkEngine, {Projection: PackedProjection}),
]
suites = pytest.mark.parametrize("suite", EVERY, ids=lambda suite: suite.name)


def by_numpy(program, x):
    return tuple(int(number) for result in program.function(x.astype(object)) for number in np.ravel(result))


def connected(plan, suite, **options):
    return local(plan, suite=suite, keys=keys(), network=MemoryNetwork(inline=True), **options)


@settings(max_examples=300)
@given(programs(), st.data())
def test_a_plan_equals_numpy_before_and_after_it_is_stored(program, data):
    plan = program.plan()
    copy = Plan.from_record(packing.unpack(packing.pack(plan.to_record()), PlanRecord))
    x = data.draw(inputs(plan))
    assert plan.evaluate(x) == copy.evaluate(x) == by_numpy(program, x)
    assert copy.spec == plan.spec


def test_the_programs_reach_every_operation():
    reached = {
        type(node.operation) for seed in range(400) for node in random_program(seed, 6).plan().spec.nodes
    }
    assert {kind.__name__ for kind in set(_kinds(Operation)) - reached} == {"PairwiseVote", "NearestMean"}


@suites
@settings(max_examples=30)
@given(data=st.data())
async def test_each_suite_equals_numpy_on_a_batch(suite, data):
    program = data.draw(programs(paillier=suite.selection is DgkEngine))
    plan = program.plan()
    batch = data.draw(st.lists(inputs(plan), min_size=1, max_size=3))
    async with connected(plan, suite) as client:
        assert [result.answer for result in await client.ask_many(batch)] == [
            by_numpy(program, x) for x in batch
        ]


def twins(paillier, count):
    """Pairs of programs that have one spec and other secrets."""
    found = []
    for seed in range(1000):
        first, second = (random_program(seed, 4, paillier, secrets) for secrets in (1, 2))
        plans = first.plan(), second.plan()
        secrets = [packing.pack(plan.to_record()) for plan in plans]
        if plans[0].spec == plans[1].spec and secrets[0] != secrets[1]:
            found.append((first, *plans))
        if len(found) == count:
            return found
    raise AssertionError("too few programs have a twin")


@suites
async def test_plans_with_one_spec_send_the_same_sizes(suite):
    for program, *plans in twins(suite.selection is DgkEngine, 4):
        sizes = []
        for plan, value in zip(plans, program.range, strict=True):
            async with connected(plan, suite, sinks=[(events := []).append]) as client:
                await client.ask(np.full(program.shape, value))
            sizes.append(sorted((e.party, e.state, e.kind, e.size) for e in events if isinstance(e, Sent)))
        assert sizes[0] == sizes[1]


@pytest.mark.examples
@pytest.mark.parametrize("suite", ["ot", "lattice", "hybrid", "paillier"])
def test_the_audit_is_clean_on_drawn_programs(suite):
    pairs = []
    for program, first, second in twins(suite == "paillier", 10):
        low, high = (np.full(program.shape, value) for value in program.range)
        pairs.append(deadpan.two_inputs(first, low, high, suite=suite, name=f"inputs of {program}"))
        if first.evaluate(low) == second.evaluate(low):
            pairs.append(deadpan.two_models(first, second, low, suite=suite, name=f"models of {program}"))
    assert len(pairs) > 10
    deadpan.assert_no_leak(pairs, runs=64)


def test_a_program_is_kept_as_written_if_folding_would_make_it_too_wide():
    program = random_program(1680939, 7, True)
    x = np.full(program.shape, program.range[1])
    assert program.plan().evaluate(x) == by_numpy(program, x)


def test_a_spec_does_not_show_how_large_a_maps_weights_are():
    peaked, flat = np.array([[100, 0, 0, 0]]), np.array([[25, 25, 25, 25]])
    first, second = (deadpan.trace(lambda x, w=w: w @ x, shape=4, range=(0, 9)) for w in (peaked, flat))
    assert first.spec == second.spec


def test_a_maps_width_holds_any_weight_times_any_of_the_clients_values():
    """Packing pairs each weight with every input, so a narrow input must not excuse a large weight."""

    def function(x):
        mixed = np.concatenate([x, x > deadpan.public(0)])
        return np.array([0, 1000]) @ mixed

    spec = deadpan.trace(function, shape=1, range=(0, 255)).spec
    assert spec.nodes[spec.outputs[0]].high >= 1000 * 255


async def test_the_flooding_is_sized_for_the_heaviest_row():
    shapes = []

    class Recording(AlwaysRlwe):
        def pays(self, node, operand, shape):
            shapes.append(shape)
            return True

    weights = np.array([[64, 64, 64, 64]])
    plan = deadpan.trace(lambda x: weights @ x, shape=4, range=(0, 255))
    async with connected(plan, Suite("recording", Recording, GarbledEngine)) as client:
        await client.ask([1, 2, 3, 4])
    assert min(shape.row_weight for shape in shapes) >= weights.sum()


@pytest.mark.parametrize(("low", "high"), [(-8, 7), (0, 12), (-3, 9)])
async def test_a_clip_to_any_public_bound_is_exact(low, high):
    x, bounds = np.arange(low, high + 1).repeat(2), range(low - 1, high + 2)

    def function(x):
        return np.stack([clip(x, deadpan.public(b)) for b in bounds for clip in (np.minimum, np.maximum)])

    plan = deadpan.trace(function, shape=len(x), range=(low, high))
    async with connected(plan, "ot") as client:
        assert (await client.ask(x)).answer == plan.evaluate(x)
