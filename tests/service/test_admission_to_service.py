import asyncio
import logging
import ssl
import subprocess
import sys
from contextlib import AsyncExitStack, nullcontext, suppress

import pytest
from service_tools import PLAN, answers_rightly, changed, free_port, is_served, raw_link, until

from deadpan import Limits, LinkError, PeerError, UsageError, connect, serve
from deadpan.parties.service.access import admission
from deadpan.parties.service.access.address import Address
from deadpan.parties.service.access.identity import Identity
from deadpan.parties.service.workers import worker
from deadpan.protocol.conversation import VERSION, Hello, Welcome
from deadpan.protocol.core.messages import decode, encode
from deadpan.transport import tls

TOKEN, PIN = "0123456789abcdef" * 2, "ab" * 32
ADDRESS = f"deadpan://{TOKEN}@example.org:9/{PIN}"


@pytest.mark.parametrize("suite", ["paillier", "hybrid", "ot"])
async def test_each_suite_answers_over_tls(service, suite, full_keys):
    await is_served(service.address, suite=suite, keys=full_keys)


async def test_the_default_is_loopback_and_the_address_may_come_from_the_environment(service, monkeypatch):
    assert service.host == "127.0.0.1"
    monkeypatch.setenv("DEADPAN_ADDRESS", service.address)
    await is_served(None)


async def test_a_wrong_token_is_refused_before_any_event():
    events = []
    async with serve(PLAN, recorder=lambda: nullcontext(events.append)) as service:
        with pytest.raises(PeerError, match="the token is wrong"):
            await is_served(changed(service.address, token=bytes(16)), sinks=[events.append])
        assert not events
        await is_served(service.address)


async def test_the_token_is_not_sent_to_a_server_with_another_fingerprint():
    heard = asyncio.get_running_loop().create_future()

    async def listen(reader, writer):
        data = b""
        with suppress(OSError):
            data = await reader.read(1000)
        heard.set_result(data)
        writer.close()

    context = Identity.generate().context(None)
    async with await asyncio.start_server(listen, "127.0.0.1", 0, ssl=context) as impostor:
        with pytest.raises(PeerError, match="fingerprint"):
            await is_served(changed(ADDRESS, host="127.0.0.1", port=impostor.sockets[0].getsockname()[1]))
        assert await asyncio.wait_for(heard, 10) == b""


async def test_an_address_that_lost_its_fingerprint_trusts_nobody(service):
    with pytest.raises(PeerError, match="not trusted"):
        await is_served(changed(service.address, fingerprint=""))


async def test_older_tls_is_refused_by_both_ends(service):
    old_client, old_server = tls.client_context(pinned=True), Identity.generate().context(None)
    for context in (old_client, old_server):
        context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises((PeerError, LinkError)):
        await tls.dial("127.0.0.1", service.port, old_client, "")
    async with await asyncio.start_server(lambda *_: None, "127.0.0.1", 0, ssl=old_server) as old:
        with pytest.raises((PeerError, LinkError), match="TLS"):
            await is_served(changed(service.address, port=old.sockets[0].getsockname()[1]))


async def test_plain_tcp_learns_nothing(service):
    reader, writer = await asyncio.open_connection("127.0.0.1", service.port)
    hello = encode(Hello(VERSION, "ot", 3072))
    writer.write(len(hello).to_bytes(4) + hello)
    await is_served(service.address)
    with suppress(ConnectionResetError):
        assert len(await asyncio.wait_for(reader.read(), 5)) < 10
    writer.close()


@pytest.mark.parametrize(
    ("admit", "data", "reason"),
    [
        (False, b"\x7f\xff\xff\xff", "at most 1,024"),
        (False, b"\x00\x00\x00\x03abc", "not a token"),
        (False, b"\x00\x00\x00\x30abc", "no token within 1 s"),
        (True, b"\x7f\xff\xff\xff", "at most 1,024"),
        (True, b"\x00\x00\x00\x03abc", "malformed Hello"),
    ],
)
async def test_a_bad_frame_is_refused_while_an_honest_client_is_served(admit, data, reason):
    async with (
        serve(PLAN, limits=Limits(handshake_seconds=1)) as service,
        connect(service.address, suite="ot") as client,
        raw_link(service.address, admit=admit) as link,
    ):
        link.transport.write(data)
        await answers_rightly(client)
        with pytest.raises(PeerError, match=reason):
            decode(await link.receive(1000), Welcome)
        await until(lambda: link.ended)


async def test_a_dribbled_frame_is_dropped_while_an_honest_client_is_served(quick_heartbeat, caplog):
    async with serve(PLAN, limits=Limits(idle_seconds=1)) as service:
        async with raw_link(service.address, admit=True) as link:
            link.transport.write((900).to_bytes(4))
            honest = asyncio.create_task(is_served(service.address))
            for _ in range(900):
                if not link.transport:
                    break
                link.transport.write(b"x")
                await asyncio.sleep(0.02)
            await honest
        await until(lambda: "to send a frame" in caplog.text)


async def test_a_truncated_frame_frees_its_connection(caplog):
    async with serve(PLAN, limits=Limits(connections=1)) as service:
        async with raw_link(service.address, admit=True) as link:
            link.transport.write(b"\x00\x00\x00\x30abc")
            link.transport.close()
        await until(lambda: "ended inside a frame" in caplog.text)
        await is_served(service.address)


@pytest.mark.parametrize(
    ("hello", "reason"),
    [
        (Hello(VERSION, "paillier", 1024), "1024-bit key is refused"),
        (Hello(VERSION, "paillier", 8192), "8192-bit key is refused"),
        (Hello(VERSION, "plain", 3072), "'plain' is not served"),
        (Hello(VERSION + 1, "ot", 3072), "version"),
    ],
)
async def test_a_weak_or_outsized_choice_is_refused(service, hello, reason):
    async with raw_link(service.address, admit=True) as link:
        await link.send(encode(hello))
        with pytest.raises(PeerError, match=reason):
            decode(await link.receive(1000), Welcome)


async def test_silent_strangers_cannot_lock_a_client_out(service, monkeypatch):
    monkeypatch.setattr(worker, "MAX_HANDSHAKES", 4)
    async with AsyncExitStack() as stack:
        crowd = [await asyncio.open_connection("127.0.0.1", service.port) for _ in range(10)]
        for _, writer in crowd:
            stack.callback(writer.close)
        await is_served(service.address)
        await until(lambda: sum(reader.at_eof() for reader, _ in crowd) >= 6, 5)


async def test_the_token_is_in_no_event_log_repr_or_error(caplog):
    caplog.set_level(logging.DEBUG, "deadpan")
    events = []
    async with serve(PLAN, recorder=lambda: nullcontext(events.append)) as service:
        token = Address.parse(service.address).token
        await is_served(service.address, sinks=[events.append])
        async with raw_link(service.address) as link:
            await link.send(
                encode(admission.Token(token)).replace(b"\xa5Token", b"\xd9\x20" + token.hex().encode())
            )
            await link.receive(1000)
    with pytest.raises(UsageError) as damaged:
        connect(service.address[:-1])
    assert "admitted" in caplog.text and "not a token" in caplog.text
    shown = caplog.text + repr((service, Address.parse(service.address), damaged.value))
    assert token.hex()[:12] not in shown and repr(token)[2:-1] not in shown
    frames = [event.frame for event in events if hasattr(event, "frame")]
    assert frames and not any(token in frame for frame in frames)


@pytest.mark.parametrize(
    "pasted",
    [f" {ADDRESS}\r\n", f"<{ADDRESS}>", f'"{ADDRESS}"', ADDRESS[:50] + "\n  " + ADDRESS[50:], ADDRESS[10:]],
)
def test_an_address_survives_being_pasted(pasted):
    assert Address.parse(pasted).reveal() == ADDRESS


def test_an_ipv6_address_round_trips():
    assert Address.parse(changed(ADDRESS, host="::1")).host == "::1"


@pytest.mark.parametrize(
    "text", ["example.org:9", ADDRESS[:-1], ADDRESS.replace(":9", ":99999"), ADDRESS.replace(TOKEN, "x")]
)
def test_a_damaged_address_is_the_callers_mistake(text):
    with pytest.raises(UsageError):
        Address.parse(text)


async def test_a_server_that_never_answered_is_not_retried(monkeypatch):
    calls, dial = [], tls.dial
    monkeypatch.setattr(tls, "dial", lambda *arguments: calls.append(1) or dial(*arguments))
    with pytest.raises(LinkError, match="cannot reach"):
        await is_served(changed(ADDRESS, host="127.0.0.1", port=free_port()), retries=4)
    assert len(calls) == 1


def test_a_client_imports_nothing_of_the_server():
    script = "import deadpan, sys; deadpan.connect; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = (
        "cryptography.x509",
        "deadpan.parties.server",
        "deadpan.parties.service.accounting",
        "prometheus_client",
    )
    assert "deadpan.parties.client" in modules and not set(heavy) & set(modules)
