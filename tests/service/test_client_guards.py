import asyncio
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from service_tools import PLAN, answers_rightly, is_served

from deadpan import (
    Client,
    Costs,
    LinkError,
    LoopbackNetwork,
    MemoryNetwork,
    PeerError,
    Sent,
    UsageError,
    connect,
    local,
    serve,
)
from deadpan.parties.workload import check_workload, workload
from deadpan.protocol.conversation import VERSION, Welcome
from deadpan.protocol.core.messages import encode
from deadpan.protocol.plan.maps import Euclidean
from deadpan.protocol.plan.plan import Plan
from deadpan.protocol.plan.spec import Code, Spec, Stage, TableShape, Values, Vote, WeightedMean
from deadpan.protocol.selection.top_k import network
from deadpan.protocol.suite import SUITES
from deadpan.strategies import KINDS, inputs, plans

PIXELS, MILLION = Code(8100, 256), 1 << 20


async def greeted_with(welcome, **options):
    near, far = await LoopbackNetwork().connect("client", "server")

    async def dial():
        return near

    await far.send(encode(welcome))
    try:
        async with Client(dial, **options):
            pass
    finally:
        await far.close()


@pytest.mark.parametrize(
    "answer", [(VERSION, "paillier", 2048), (VERSION, "plain", 3072), (VERSION - 1, "paillier", 3072)]
)
async def test_a_downgrade_is_refused(answer):
    with pytest.raises(PeerError, match="asked for"):
        await greeted_with(Welcome(*answer, PLAN.spec, b""))


async def test_a_toy_key_is_refused_before_dialling(service):
    with pytest.raises(UsageError, match="512-bit"):
        connect(service.address, key_bits=512)


@pytest.mark.parametrize(
    ("suite", "spec"),
    [
        ("ot", Spec(Code(1 << 19, 256), Stage(1 << 16, 40), Vote(2))),
        ("ot", Spec(PIXELS, Stage(MILLION, 8), Vote(2, 128), Stage(1, 8))),
        ("ot", Spec(Code(2, 2), Stage(MILLION, 60), WeightedMean(1, 16, 16))),
        ("ot", Spec(Code(2, 2), Stage(2, 8), WeightedMean(1, 1, 1), Stage(1 << 16, 60), True)),
        (
            "hybrid",
            Spec(Code(2, 2), Stage(1 << 16, 8), Values(), table=TableShape(0, 12, 60, Stage(MILLION, 8))),
        ),
        ("paillier", Spec(Code(2, 2), Stage(1 << 18, 60), Vote(2))),
        ("paillier", Spec(Code(1 << 22, 2), Stage(2, 24), Vote(2))),
    ],
)
async def test_a_spec_that_asks_too_much_is_refused_at_the_handshake(suite, spec):
    with pytest.raises(PeerError, match="a client allows"):
        await greeted_with(Welcome(VERSION, suite, 3072, spec, b""), suite=suite)


@pytest.mark.parametrize(
    ("suites", "spec"),
    [
        (SUITES, Spec(PIXELS, Stage(100_000, 60), Vote(7), Stage(6, 32), True)),
        (["ot", "hybrid"], Spec(PIXELS, Stage(100_000, 60), Vote(7, 15), Stage(50, 32), True)),
        (["ot", "hybrid"], Spec(Code(1360, 16, True), Stage(100_000, 16), Vote(7, 5))),
        (["ot", "hybrid"], Spec(Code(1360, 16, True), Stage(100_000, 16), WeightedMean(25, 4, 12))),
        (SUITES, Spec(Code(3776, 256, True), Stage(1000, 20), Vote(7, 5))),
    ],
)
def test_large_honest_models_pass(suites, spec):
    for suite in suites:
        check_workload(spec, SUITES[suite])


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=3)
@given(data=st.data())
async def test_the_estimate_is_never_below_the_real_work(kind, data):
    plan, costs = data.draw(plans(kind)), Costs()
    async with local(plan, suite="ot", network=MemoryNetwork(inline=True), sinks=[costs]) as client:
        await client.ask(data.draw(inputs(plan)))
    estimate, done = workload(plan.spec, SUITES["ot"]), costs.total("client")
    assert 0 < done.operations["ot"] <= estimate.wires and done.operations["and-gate"] <= estimate.gates


@pytest.mark.parametrize("k", [1, 2, 3, 5, 16, 17, 100, 128])
def test_the_estimate_of_comparisons_is_close(k):
    spec = Spec(Code(2, 2), Stage(3000, 8), WeightedMean(k, 1, 1))
    real = sum(layer.shape[1] for layer in network(3000, k)[0])
    assert real <= workload(spec, SUITES["ot"]).comparisons <= 2 * real


def cutter(times):
    """A recorder that breaks the first few connections in the middle of their query."""
    remaining = [times]

    def sink(event):
        if isinstance(event, Sent) and event.subprotocol.startswith("argmin") and remaining[0]:
            remaining[0] -= 1
            raise LinkError("cut")

    return lambda: nullcontext(sink)


@pytest.mark.parametrize("suite", ["ot", "paillier"])
async def test_a_retry_shares_no_message_with_the_failed_try(suite, full_keys):
    events = []
    async with serve(PLAN, recorder=cutter(1)) as service:
        await is_served(service.address, suite=suite, keys=full_keys, retries=1, sinks=[events.append])
    sent = [
        e for e in events if isinstance(e, Sent) and e.subprotocol.split("/")[0] not in ("handshake", "setup")
    ]
    assert len({event.connection for event in sent}) == 2
    assert len({event.frame for event in sent}) == len(sent)


async def test_retries_run_out_and_the_next_query_starts_clean():
    async with (
        serve(PLAN, recorder=cutter(2)) as service,
        connect(service.address, suite="ot", retries=1) as client,
    ):
        with pytest.raises(LinkError):
            await answers_rightly(client)
        await answers_rightly(client)


async def test_a_client_outlives_a_restart_but_not_a_change_of_model(tmp_path):
    other = Plan(16, Euclidean(np.eye(2, dtype=int)), Vote(2), tags=np.arange(2))
    async with serve(PLAN, identity=tmp_path / "identity") as service:
        client = await connect(service.address, suite="ot").__aenter__()
    again = {"identity": tmp_path / "identity", "port": service.port}
    asking = asyncio.create_task(answers_rightly(client))
    await asyncio.sleep(0.1)
    async with serve(PLAN, **again):
        await asking
    async with serve(other, **again):
        with pytest.raises(PeerError, match="another model"):
            await answers_rightly(client)
    await client.close()
