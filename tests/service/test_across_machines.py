"""Real namespaces, a real HAProxy and a real Dask cluster, all on this machine: pytest -m system"""

import asyncio
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

import pytest
from service_tools import DEADPAN, fetch, free_port, is_listening, running, serving, until

import deadpan
from deadpan.executors import executor
from deadpan.parties.events import Started
from deadpan.parties.service.access.address import Address

pytestmark = pytest.mark.system

SERVING_PAGE = Path(__file__).resolve().parents[2] / "docs" / "serving.md"

# Asks three times. As the second and third query leave, the server's end of the cable is pulled:
# once for a moment, which TCP rides out, and once for longer than the time-out.
CUT_AND_RESTORED = """
import asyncio, json, subprocess, sys, threading
import deadpan
from deadpan.parties.events import Started

suite, picture, namespace = sys.argv[1:]
outages, connections = [], []


def cable(state):
    subprocess.run(["ip", "-n", namespace, "link", "set", "cable", state], check=True)


def sink(event):
    if isinstance(event, Started):
        connections.append(event)
    if isinstance(event, deadpan.Sent) and event.kind != "Query" and outages:
        cable("down")
        threading.Timer(outages.pop(), cable, ["up"]).start()


async def main():
    async with deadpan.connect(suite=suite, key_bits=2048, timeout=4, sinks=[sink]) as client:
        for seconds in (0, 0.5, 6):
            outages.extend([seconds] if seconds else [])
            print(json.dumps([(await client.classify(picture)).label, len(connections), outages]))


asyncio.run(main())
"""


@pytest.fixture
def namespaces():
    """Two hosts that can reach nothing but each other."""
    if not (shutil.which("ip") and hasattr(os, "geteuid") and os.geteuid() == 0):
        pytest.skip("needs root and iproute2")

    def ip(line):
        subprocess.run(["ip", *line.split()], check=True)

    server, client = (f"deadpan-{role}-{secrets.token_hex(4)}" for role in ("server", "client"))
    with ExitStack() as stack:
        for name in (server, client):
            if subprocess.run(["ip", "netns", "add", name]).returncode:
                pytest.skip("may not make network namespaces")
            stack.callback(ip, f"netns delete {name}")
        ip(f"-n {server} link add cable type veth peer name cable netns {client}")
        for number, name in enumerate((server, client), 1):
            ip(f"-n {name} address add 192.0.2.{number}/30 dev cable")
            ip(f"-n {name} link set cable up")
            ip(f"-n {name} link set lo up")
        yield server, client


@pytest.mark.parametrize("suite", ["paillier", "hybrid", "ot"])
async def test_a_query_between_two_hosts_survives_a_cut_link(namespaces, trained, suite):
    server, client = (("ip", "netns", "exec", name) for name in namespaces)
    async with serving(trained.path, "--host=0.0.0.0", "--workers=1", f"--suite={suite}", prefix=server) as (
        _,
        address,
    ):
        assert Address.parse(address).host == "192.0.2.1"
        script = sys.executable, "-c", CUT_AND_RESTORED, suite, trained.picture, namespaces[0]
        async with running(
            *client, *script, stdout=PIPE, env=os.environ | {"DEADPAN_ADDRESS": address}
        ) as run:
            output, _ = await asyncio.wait_for(run.communicate(), 120)
    lines = [json.loads(line) for line in output.splitlines()]
    assert lines == [[trained.label, connections, []] for connections in (1, 1, 2)]


@pytest.mark.skipif(not shutil.which("haproxy"), reason="needs haproxy")
async def test_behind_haproxy_every_query_is_answered_when_a_replica_is_killed(trained, tmp_path):
    front, faces = free_port(), deadpan.synthetic_faces(4, size=32, seed=1).inputs
    options = (
        "--workers=1",
        f"--identity={tmp_path / 'id'}",
        f"--advertise=127.0.0.1:{front}",
        "--proxy=127.0.0.1",
    )
    answered, events = [], []

    async def load(index):
        for _ in range(1 + 9 * (index % 2)):
            async with deadpan.connect(address, suite="ot", sinks=[events.append]) as client:
                for _ in range(3 if index % 2 else 30):
                    face = faces[len(answered) % len(faces)]
                    answered.append((await client.classify(face)).label == trained.model.predict(face))
                    if len(answered) == 60:
                        victim.kill()

    async with AsyncExitStack() as stack:
        ports, health_ports = (free_port(), free_port()), [free_port(), free_port()]
        starting = (
            stack.enter_async_context(
                serving(trained.path, *options, f"--port={port}", f"--metrics={health}")
            )
            for port, health in zip(ports, health_ports, strict=True)
        )
        (victim, address), (_, same) = await asyncio.gather(*starting)
        assert address == same

        places = iter((front, *ports))
        config = re.search(r"```haproxy\n(.*?)```", SERVING_PAGE.read_text("utf-8"), re.DOTALL)[1]
        config = re.sub(
            r"(?m)^( +(?:bind|server \w+) )\S+", lambda m: f"{m[1]}127.0.0.1:{next(places)}", config
        )
        checked = iter(health_ports)
        config = re.sub("port 9100", lambda _: f"port {next(checked)}", config)
        assert next(places, None) is None and set(re.findall(r"\d+(?:\.\d+){3}", config)) == {"127.0.0.1"}
        (tmp_path / "haproxy.cfg").write_text(config)
        await stack.enter_async_context(running("haproxy", "-f", tmp_path / "haproxy.cfg"))
        await until(lambda: is_listening(front))
        await asyncio.wait_for(asyncio.gather(*map(load, range(8))), 120)
        _, metrics = fetch(f"http://127.0.0.1:{health_ports[1]}/metrics")
    # The only connection that never showed a token is that of `is_listening`.
    abandoned = [line for line in metrics if line.startswith('deadpan_connections_closed_total{outcome="aba')]
    assert sum(float(line.split()[-1]) for line in abandoned) <= 1
    assert answered == [True] * 240 and victim.returncode == -9
    assert sum(isinstance(event, Started) for event in events) > 44, "the kill broke no connection"


async def test_a_dask_cluster_that_loses_a_worker_gives_the_same_results(trained, tmp_path):
    pytest.importorskip("distributed")
    port, dask = free_port(), (sys.executable, "-m", "dask")
    scheduler, victims = f"tcp://127.0.0.1:{port}", []
    private = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    worker = (
        *dask,
        "worker",
        scheduler,
        *private,
        "--no-nanny",
        "--nthreads=1",
        f"--local-directory={tmp_path}",
    )
    options = {"features": "pixels", "size": (16, 16), "align": "none", "k": 1, "folds": "loo", "suite": "ot"}

    def on_the_cluster():
        with executor(scheduler) as pool:
            submit = pool.submit
            while len(set(pool.map(lambda _: os.getpid(), range(20), timeout=60))) < 2:
                pass

            def submit_and_kill(*task):
                future = submit(*task)
                future.add_done_callback(lambda _: victims and os.kill(victims.pop(), 9))
                return future

            pool.submit = submit_and_kill
            return deadpan.evaluate(trained.listing, executor=pool, **options)

    async def output_of(*arguments):
        async with running(*DEADPAN, *arguments, stdout=PIPE, cwd=tmp_path) as process:
            return json.loads((await asyncio.wait_for(process.communicate(), 240))[0])

    async with AsyncExitStack() as stack:
        quiet = {"stderr": DEVNULL, "cwd": tmp_path}
        await stack.enter_async_context(running(*dask, "scheduler", *private, f"--port={port}", **quiet))
        await until(lambda: is_listening(port), 60)
        first, _ = [await stack.enter_async_context(running(*worker, **quiet)) for _ in range(2)]
        victims.append(first.pid)
        result = await asyncio.wait_for(asyncio.to_thread(on_the_cluster), 240)
        assert await first.wait() == -9
        assert result == await asyncio.to_thread(deadpan.evaluate, trained.listing, **options)

        evaluate = (
            "evaluate",
            trained.listing,
            "--features=pixels",
            "--size=16x16",
            "--align=none",
            "--folds=2",
        )
        for command in (evaluate, ("audit", "--suite=ot", "--seed=1", "--runs=64")):
            here = await output_of(*command, "--json")
            assert await output_of(*command, "--json", "--scheduler", scheduler) == here


async def test_an_audit_that_loses_its_dask_scheduler_ends_with_one_line(tmp_path):
    distributed = pytest.importorskip("distributed")
    port, dask = free_port(), (sys.executable, "-m", "dask")
    address, quiet = f"tcp://127.0.0.1:{port}", {"stderr": DEVNULL, "cwd": tmp_path}
    private = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    async with AsyncExitStack() as stack:
        start = stack.enter_async_context
        scheduler = await start(running(*dask, "scheduler", *private, f"--port={port}", **quiet))
        await until(lambda: is_listening(port), 60)
        await start(running(*dask, "worker", address, *private, "--no-nanny", "--nthreads=1", **quiet))
        async with distributed.Client(address, asynchronous=True) as watcher, asyncio.timeout(60):
            await watcher.wait_for_workers(1)
            audit = await start(running(*DEADPAN, "audit", "--scheduler", address, stdout=PIPE, stderr=PIPE))
            while not any((await watcher.processing()).values()):
                await asyncio.sleep(0.1)
        scheduler.kill()
        _, errors = await asyncio.wait_for(audit.communicate(), 60)
    assert errors.decode().splitlines() == [f"error: the Dask scheduler at {address} was lost"]
    assert audit.returncode == 2
