"""A tiny model, and ways to come at a server that the real client would not take."""

import asyncio
import socket
import sys
import urllib.error
import urllib.request
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import numpy as np
import psutil

from deadpan import connect
from deadpan.parties.service.access import admission
from deadpan.parties.service.access.address import Address
from deadpan.protocol import Euclidean, Plan, Vote
from deadpan.transport import tls
from deadpan.transport.tcp import TcpLink

GALLERY = np.array([[0, 0], [15, 0], [0, 15]])
PLAN = Plan(16, Euclidean(GALLERY), Vote(3), tags=np.arange(3))
DEADPAN = sys.executable, "-m", "deadpan"


def shifted(by):
    """A plan of PLAN's shape whose answers are `by` classes further on."""
    return Plan(16, Euclidean(GALLERY), Vote(3), tags=(np.arange(3) + by) % 3)


def fetch(url):
    """The status and lines of a page from one of the test's own servers."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        page = direct.open(url)
    except urllib.error.HTTPError as error:
        page = error
    with page:
        return page.status, set(page.read().decode().splitlines())


async def shows(service, *lines):
    await until(lambda: set(lines) <= fetch(service.metrics_url)[1], 10)


def changed(address, **parts):
    return replace(Address.parse(address), **parts).reveal()


async def answers_rightly(client, index=1):
    assert (await client.ask(GALLERY[index % 3])).answer == (index % 3,)


async def is_served(address, **options):
    async with connect(address, **{"suite": "ot", "retries": 0, **options}) as client:
        await answers_rightly(client)


async def until(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


@asynccontextmanager
async def raw_link(address, *, admit=False, preamble=b""):
    """A link that has finished TLS, and with `admit` has shown the token."""
    target, link = Address.parse(address), TcpLink(20)
    sock = socket.create_connection((target.host, target.port))
    sock.sendall(preamble)
    context = tls.client_context(pinned=True)
    await asyncio.get_running_loop().create_connection(
        lambda: link, sock=sock, ssl=context, server_hostname=""
    )
    try:
        if admit:
            await admission.present(link, target.token)
        yield link
    finally:
        await link.close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE and process.is_running()
    return False


def workers_of(pid):
    def is_worker(child):
        with suppress(psutil.NoSuchProcess):
            return "deadpan.parties.service.workers.child" in child.cmdline()

    return [child for child in psutil.Process(pid).children() if is_worker(child)]


@asynccontextmanager
async def running(*command, **options):
    """A process that is killed at the end, if it is still there."""
    process = await asyncio.create_subprocess_exec(*map(str, command), **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


@asynccontextmanager
async def serving(*arguments, prefix=()):
    """`deadpan serve`, and the address that it printed."""
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    async with running(*prefix, *DEADPAN, "serve", "--port=0", *arguments, **pipes) as process:
        address = await asyncio.wait_for(process.stdout.readline(), 60)
        assert address, await process.stderr.read()
        yield process, address.decode().strip()
