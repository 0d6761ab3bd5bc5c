import asyncio
import errno
import os
import socket

import pytest

from deadpan import LinkError, LoopbackNetwork, PeerError
from deadpan.errors import LinkClosed
from deadpan.transport import tcp
from deadpan.transport.endpoints import explain
from deadpan.transport.tcp import TcpLink


@pytest.fixture
async def ends():
    """A link, and the bare socket at its other end."""
    near, far = socket.socketpair()
    link = await TcpLink.over(near, timeout=0.3)
    with far:
        yield link, far
    link.abort()


@pytest.fixture
async def pair(quick_heartbeat):
    links = await LoopbackNetwork().connect("a", "b")
    yield links
    for link in links:
        link.abort()


async def test_a_few_bytes_that_claim_a_huge_frame_are_refused_at_once(ends):
    link, far = ends
    far.sendall(b"\xff\xff\xff\xff")
    with pytest.raises(PeerError, match="4,294,967,295 bytes"):
        await link.receive(1000)


@pytest.mark.parametrize("data", [b"\x00\x00", b"\x00\x00\x00\x09half"])
async def test_the_end_of_the_stream_inside_a_frame_is_not_a_clean_close(ends, data):
    link, far = ends
    far.sendall(data)
    far.shutdown(socket.SHUT_WR)
    with pytest.raises(LinkError, match="inside a frame"):
        await link.receive(1000)


async def test_silence_times_out(ends):
    with pytest.raises(LinkError, match="silent"):
        await ends[0].receive(1000)


async def test_a_dribbled_frame_times_out_although_bytes_keep_coming(ends):
    link, far = ends
    far.sendall((900).to_bytes(4))
    receiving = asyncio.create_task(link.receive(1000))
    for _ in range(900):
        far.sendall(b"x")
        if (await asyncio.wait([receiving], timeout=0.02))[0]:
            break
    with pytest.raises(LinkError, match="to send a frame"):
        await receiving


async def test_a_flood_of_pulses_ends_the_link(ends):
    link, far = ends
    far.sendall(tcp.HEARTBEAT * 1000 + b"\x00\x00\x00\x01x")
    with pytest.raises(LinkClosed):
        await link.receive(1000)


async def test_a_peer_that_computes_for_longer_than_the_timeout_is_waited_for(pair):
    near, far = pair
    near.timeout = 0.4
    receiving = asyncio.create_task(near.receive(10))
    await asyncio.sleep(1)
    await far.send(b"late")
    assert await receiving == b"late"


async def test_a_peer_that_sends_heartbeats_but_never_answers_is_given_up_on(pair):
    pair[0].max_wait = 0.2
    with pytest.raises(LinkError, match="to answer"):
        await pair[0].receive(10)


async def test_a_slow_reader_holds_the_sender_back(pair):
    near, _ = pair
    near.max_wait = 0.3
    with pytest.raises(LinkError, match="to read"):
        for _ in range(1000):
            await near.send(bytes(1 << 18))
    assert near.bytes_sent < 1 << 25


async def test_what_was_sent_before_a_close_reaches_a_reader_who_comes_late(pair):
    near, far = pair
    frames, near.close_timeout = [bytes([i]) * (1 << 19) for i in range(5)], 30

    async def send_and_leave():
        for frame in frames:
            await near.send(frame)
        await near.close()

    leaving = asyncio.create_task(send_and_leave())
    await asyncio.sleep(0.3)
    assert [await far.receive(1 << 19) for _ in frames] == frames
    await leaving
    with pytest.raises(LinkClosed):
        await far.receive(1)


async def test_a_cancelled_receive_loses_nothing(ends):
    link, far = ends
    far.sendall(b"\x00\x00\x00\x02a")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(link.receive(10), 0.05)
    far.sendall(b"b")
    assert await link.receive(10) == b"ab"


def test_an_error_is_explained_in_the_words_of_whoever_numbered_it():
    from_asyncio = ConnectionRefusedError(errno.ECONNREFUSED, "Connect call failed")
    from_macos_resolver = socket.gaierror(8, "nodename nor servname provided")
    from_windows = OSError(10065, "unreachable host")
    from_windows.winerror = 10065
    assert explain(from_asyncio) == os.strerror(errno.ECONNREFUSED)
    assert explain(from_macos_resolver) == "nodename nor servname provided"
    assert explain(from_windows) == "unreachable host"
