"""A graph from a server or a file is checked before anything is allocated for it."""

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from deadpan import PeerError, UsageError, packing, trace
from deadpan.protocol import ClearEngine, Plan, Spec
from deadpan.protocol.plan.node import Input, Node, PublicValue, ServerValue, Step
from deadpan.protocol.plan.operations import arithmetic, indexing, layout, logic, maps, selections
from deadpan.protocol.plan.plan import PlanRecord
from deadpan.protocol.plan.spec import MAX_DEPTH, MAX_NODES
from deadpan.protocol.selection.workspace import Workspace
from deadpan.protocol.suite import SUITES


def node(operation, operands=(), shape=(4,), low=0, high=1):
    return Node(operation, tuple(operands), "", shape, low, high)


def secret(*shape):
    return node(ServerValue(shape), shape=shape)


def received(nodes, outputs=None):
    """As a client decodes it."""
    fields = {"nodes": nodes, "outputs": [len(nodes) - 1] if outputs is None else outputs}
    return packing.unpack(packing.pack(fields), Spec)


X = node(Input((4,), 0, 1))
HUGE = (1 << 20, 1 << 20, 4)


@pytest.mark.parametrize(
    ("nodes", "complaint"),
    [
        ([], "begins with its input"),
        ([X, X], "one input"),
        ([X, node(logic.Not(), [1])], "does not come before"),
        ([X, node(logic.Not(), [2]), node(logic.Not(), [1])], "does not come before"),
        ([X, node(logic.Not(), [-1])], "does not come before"),
        ([X, node(logic.And(), [0])], "do not fit"),
        ([X, node(logic.Not(), [0], shape=(5,))], "not valid"),
        ([X, node(logic.Not(), [0], high=255)], "wrong range"),
        ([X, secret(4), node(logic.Not(), [1])], "does not depend on the input"),
        (
            [X, node(layout.Broadcast((4, 4)), [0], (4, 4)), node(maps.AffineMap(), [0, 1, 0])],
            "needs a constant",
        ),
        ([X, node(layout.Broadcast(HUGE), [0], HUGE)], "size of its arrays"),
        ([X, *(node(logic.Not(), [i]) for i in range(MAX_DEPTH))], "deep"),
        ([X, *[node(logic.Not(), [0])] * MAX_NODES], "length"),
    ],
)
def test_a_malformed_graph_is_refused(nodes, complaint):
    with pytest.raises(ValueError, match=complaint):
        received(nodes)


def costly():
    rows = 1 << 20
    wide = [
        X,
        secret(4),
        node(logic.Xor(), [0, 1]),
        node(layout.Broadcast((rows // 4, 4)), [2], (rows // 4, 4)),
    ]
    yield received([X, secret(1 << 16, 1 << 17)])
    yield received(wide, [3] * MAX_NODES)
    yield received(
        [*wide, node(layout.Reshape((rows,)), [3], (rows,)), node(selections.Sort(rows, False), [4], (rows,))]
    )


@pytest.mark.parametrize("spec", list(costly()), ids=["constant", "repeated", "sort"])
@pytest.mark.parametrize("suite", SUITES)
def test_a_small_spec_of_a_huge_job_is_refused(suite, spec):
    with pytest.raises(PeerError, match="a client allows"):
        SUITES[suite].check_workload(spec)


def test_a_false_range_cannot_make_the_client_fail_on_some_inputs_only():
    table = node(PublicValue((1,), bytes(8)), shape=(1,), high=0)
    shifted = node(arithmetic.ShiftRight(7), [0], high=0)
    spec = received([node(Input((4,), 0, 255), high=255), shifted, table, node(indexing.Lookup(), [2, 1])])
    work = Workspace(spec, ClearEngine(), 1, None, np.full((1, 4), 200))
    work.work_out_own_values()
    assert work.clear.keys() == {0, 1} and not work.clear[1].any()


RECORD = trace(lambda x: np.eye(2, dtype=int) @ x, shape=2, range=(0, 9)).to_record()


@pytest.mark.parametrize(
    "change",
    [
        {"secrets": RECORD.secrets[:1]},
        {"secrets": [np.ones((2, 2)), RECORD.secrets[1]]},
        {"secrets": [np.full((2, 2), 1 << 59), RECORD.secrets[1]]},
        {"outputs": [9]},
        {"steps": [*RECORD.steps, Step(logic.Not(), (4,), "")]},
    ],
)
def test_a_damaged_record_is_refused(change):
    with pytest.raises((UsageError, msgspec.ValidationError)):
        Plan.from_record(packing.unpack(packing.pack(replace(RECORD, **change)), PlanRecord))


def test_a_loop_past_the_depth_limit_is_refused_when_traced():
    def function(x):
        for _ in range(MAX_DEPTH):
            x = ~x
        return x

    with pytest.raises(UsageError, match="deep"):
        trace(lambda x: function(x > 0), shape=1, range=(0, 1))
