import asyncio
from contextlib import nullcontext
from dataclasses import replace

import pytest
from service_tools import PLAN, answers_rightly, is_served, shifted

from deadpan import (
    Client,
    LinkError,
    LoopbackNetwork,
    PeerError,
    Sent,
    Server,
    Suite,
    UsageError,
    connect,
    local,
    serve,
)
from deadpan.parties.service.access.address import Address
from deadpan.protocol.conversation import VERSION, Welcome
from deadpan.protocol.core.messages import encode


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


async def test_the_client_applies_its_limits_to_a_servers_spec_before_set_up(monkeypatch):
    def refuse(suite, spec):
        raise PeerError("more than a client allows")

    monkeypatch.setattr(Suite, "check_workload", refuse)
    with pytest.raises(PeerError, match="a client allows"):
        await greeted_with(Welcome(VERSION, "ot", 3072, PLAN.spec, b""))


async def test_seeded_keys_are_refused_before_dialling(service, full_keys):
    with pytest.raises(UsageError, match="seeded"):
        connect(service.address, keys=replace(full_keys, seeded=True))


@pytest.mark.parametrize(
    ("offered", "keyed", "taken"),
    [
        (["paillier", "ot"], False, "ot"),
        (["paillier", "hybrid"], False, "hybrid"),
        (["ot", "hybrid", "paillier"], True, "paillier"),
        (["ot"], True, "ot"),
    ],
)
async def test_a_client_with_no_suite_named_takes_the_best_on_offer(offered, keyed, taken, full_keys):
    events = []
    async with (
        serve(PLAN, suites=offered) as service,
        connect(service.address, keys=full_keys if keyed else None, sinks=[events.append]) as client,
    ):
        assert client.suite.name == taken
    assert [e.kind for e in events if isinstance(e, Sent) and e.state == "handshake"] == ["Hello"]


async def test_a_server_offers_only_ot_and_warns_when_told_to_offer_more(caplog):
    assert list(Server(PLAN).suites) == ["ot"]
    async with serve(PLAN) as service:
        assert not caplog.text
        with pytest.raises(PeerError, match=r"'paillier' is not served; choose from ot$"):
            await is_served(service.address, suite="paillier")
    async with serve(PLAN, suites=["ot", "paillier"]):
        assert "can copy the model under paillier" in caplog.text


@pytest.mark.parametrize(("options", "suite"), [({}, "ot"), ({"key_bits": 512}, "paillier")])
def test_the_local_default_is_ot_unless_there_is_a_key(options, suite):
    with local(PLAN, **options) as client:
        assert (client.suite.name, client.ask([15, 0]).answer) == (suite, (1,))


async def test_a_port_that_takes_the_connection_and_stays_silent_is_tried_again():
    writers = []
    async with await asyncio.start_server(lambda _, writer: writers.append(writer), "127.0.0.1", 0) as frozen:
        address = Address("127.0.0.1", frozen.sockets[0].getsockname()[1], bytes(16), "f" * 64).reveal()
        with pytest.raises(LinkError, match="did not answer"):
            await is_served(address, timeout=0.3, retries=1)
        for writer in writers:
            writer.close()
    assert len(writers) == 2


def cutter(times):
    """A recorder that breaks the first few connections in the middle of their query."""
    remaining = [times]

    def sink(event):
        if isinstance(event, Sent) and event.state not in ("handshake", "setup") and remaining[0]:
            remaining[0] -= 1
            raise LinkError("cut")

    return lambda: nullcontext(sink)


@pytest.mark.parametrize("suite", ["ot", "paillier"])
async def test_a_retry_shares_no_message_with_the_failed_try(suite, full_keys):
    events = []
    async with serve(PLAN, suites=[suite], recorder=cutter(1)) as service:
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


async def test_a_client_outlives_a_restart_even_with_another_model(tmp_path):
    async with serve(PLAN, identity=tmp_path / "identity") as service:
        client = await connect(service.address).__aenter__()
    asking = asyncio.create_task(client.ask([0, 0]))
    await asyncio.sleep(0.1)
    async with serve(shifted(1), identity=tmp_path / "identity", port=service.port):
        assert (await asking).answer == (1,)
    await client.close()
