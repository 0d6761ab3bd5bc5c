import asyncio
import json
import os
import signal
import socket

import psutil
import pytest
from click.testing import CliRunner
from service_tools import (
    GALLERY,
    PLAN,
    answers_rightly,
    is_alive,
    is_listening,
    is_served,
    raw_link,
    serving,
    until,
    workers_of,
)

from deadpan import Limits, LinkError, PeerError, Received, Transcript, connect, serve
from deadpan.cli import main
from deadpan.parties.service.access.address import Address
from deadpan.parties.service.workers import process
from deadpan.transport import tcp


async def test_a_step_far_longer_than_either_timeout_is_waited_for_and_delays_nobody(slow, quick_heartbeat):
    async with serve(PLAN, suites=[slow.suite, "ot"], limits=Limits(idle_seconds=1)) as service:
        asking = asyncio.create_task(is_served(service.address, suite=slow.suite, timeout=1))
        await until(slow.begun.is_set)
        await asyncio.gather(is_served(service.address), asyncio.sleep(2))
        slow.release.set()
        await asking


async def test_stopping_lets_a_query_finish_and_drops_the_idle_and_strangers(slow):
    async def finish_once_closed():
        await until(lambda: not is_listening(service.port))
        slow.release.set()
        await asking

    async with (
        asyncio.timeout(30),
        serve(PLAN, suites=[slow.suite, "ot"], limits=Limits(drain_seconds=99)) as service,
    ):
        idle = await connect(service.address, suite="ot", retries=0).__aenter__()
        stranger = await asyncio.open_connection("127.0.0.1", service.port)
        asking = asyncio.create_task(is_served(service.address, suite=slow.suite))
        await until(slow.begun.is_set)
        finishing = asyncio.create_task(finish_once_closed())
    await finishing
    assert await stranger[0].read() == b""
    stranger[1].close()
    with pytest.raises(LinkError, match="cannot reach"):
        await answers_rightly(idle)


async def test_stopping_ends_at_its_deadline_whatever_the_clients_do(slow):
    async with (
        asyncio.timeout(30),
        serve(PLAN, suites=[slow.suite], limits=Limits(drain_seconds=0.2)) as service,
    ):
        silent = raw_link(service.address, admit=True)
        await silent.__aenter__()
        asking = asyncio.create_task(is_served(service.address, suite=slow.suite))
        await until(slow.begun.is_set)
    with pytest.raises(LinkError):
        await asking
    await silent.__aexit__(None, None, None)


async def test_limits_hold_across_workers_and_a_killed_one_is_replaced(caplog):
    others = set(workers_of(os.getpid()))

    def ours():
        return set(workers_of(os.getpid())) - others

    async with serve(PLAN, workers=2, limits=Limits(connections=2, queries_per_minute=4)) as service:
        first = ours()
        async with connect(service.address, suite="ot") as a, connect(service.address, suite="ot") as b:
            assert [len(worker.net_connections("tcp")) for worker in first] == [1, 1]
            with pytest.raises(PeerError, match="2 connections"):
                await is_served(service.address)
            await asyncio.gather(answers_rightly(a), answers_rightly(b))
            next(iter(first)).kill()
            await asyncio.gather(answers_rightly(a), answers_rightly(b))
            with pytest.raises(PeerError, match="4 queries a minute"):
                await a.ask(GALLERY[0])
        await until(lambda: ours() - first)
        assert "status -9; starting another" in caplog.text
    assert not ours()


async def test_a_worker_that_hangs_is_replaced(monkeypatch):
    links, over = [], process.TcpLink.over

    async def noted(*arguments, **options):
        links.append(await over(*arguments, **options))
        return links[-1]

    monkeypatch.setattr(process.TcpLink, "over", noted)
    others = set(workers_of(os.getpid()))
    async with serve(PLAN, workers=1) as service:
        links[0].timeout = 2 * tcp.HEARTBEAT_SECONDS
        await is_served(service.address)
        (worker,) = set(workers_of(os.getpid())) - others
        worker.suspend()
        await is_served(service.address, retries=4)
        assert not is_alive(worker)


async def test_the_command_serves_records_and_drains_on_sigterm(trained, tmp_path):
    async with serving(trained.path, "--workers=1", "-v", "--transcript", tmp_path) as (server, address):
        family = psutil.Process(server.pid).children(recursive=True)
        arguments = ["classify", str(trained.picture), "--suite=ot", "--json"]
        done = await asyncio.to_thread(CliRunner(env={"DEADPAN_ADDRESS": address}).invoke, main, arguments)
        assert json.loads(done.stdout)["label"] == trained.label

        def terminate_mid_query(event):
            if (
                isinstance(event, Received)
                and event.kind != "Welcome"
                and event.state != "setup"
                and not signalled
            ):
                signalled.append(server.terminate())

        signalled = []
        async with connect(address, suite="ot", retries=0, sinks=[terminate_mid_query]) as client:
            assert (await client.classify(trained.picture)).label == trained.label
            output, log = await asyncio.wait_for(server.communicate(), 20)
    assert signalled and (server.returncode, output) == (0, b"")
    await until(lambda: not any(map(is_alive, family)))
    token, files = Address.parse(address).token, list(tmp_path.iterdir())
    assert b"admitted" in log and b"Traceback" not in log and token.hex().encode() not in log
    assert len(files) == 2
    for path in files:
        assert token not in path.read_bytes() and list(Transcript(path).messages(kind="Query"))


async def test_a_killed_server_leaves_no_process_and_no_temporary_file(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    async with serving(trained.path, "--workers=1") as (server, _):
        family = psutil.Process(server.pid).children(recursive=True)
        server.send_signal(signal.SIGKILL)
        await until(lambda: not any(map(is_alive, family)))
    assert family and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("--port={port}", "cannot listen on 127.0.0.1:{port}"),
        ("--metrics={port}", "cannot serve metrics"),
        ("--port=70000", "not a port"),
        ("--suite=plain", "not a private suite"),
        ("--queries-per-minute=0", "queries per minute"),
        ("--memory=lots", "such as 500MB"),
        ("--tokens={model}", "cannot make the folder"),
        ("--proxy=somewhere", "IP address"),
        ("--advertise=a b", "HOST:PORT"),
        ("--identity={model}", "not a deadpan identity"),
        ("--transcript={model}", "cannot make the folder"),
    ],
)
def test_a_mistake_gets_one_line(trained, option, reason, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        values = {"port": taken.getsockname()[1], "model": trained.path}
        done = CliRunner().invoke(main, ["serve", str(trained.path), "--port=0", option.format(**values)])
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert reason.format(**values) in done.stderr
