"""A TCP proxy on loopback that delays and rate-limits real traffic, with no root.

    with proxy(server_port, "wan") as port: ...      or      python benchmarks/proxy.py SERVER_PORT wan

It leaves out a profile's jitter, and adds no delay to TCP's own handshake.
"""

import asyncio
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from deadpan import Profile

CHUNK = 1 << 14
CHUNKS_IN_TRANSIT = 256


@contextmanager
def proxy(server_port: int, profile: str) -> Iterator[int]:
    """Run the proxy in its own process, and give the port to connect to."""
    command = [sys.executable, __file__, str(server_port), profile]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield int(process.stdout.readline())


async def carry(source: asyncio.StreamReader, target: asyncio.StreamWriter, profile: Profile) -> None:
    """Pass one direction's bytes on, each chunk when the link would have delivered it."""
    now = asyncio.get_running_loop().time
    transit: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(CHUNKS_IN_TRANSIT)

    async def take() -> None:
        free_at = 0.0
        with suppress(OSError):
            while chunk := await source.read(CHUNK):
                free_at = max(free_at, now()) + 8 * len(chunk) / profile.bandwidth
                await transit.put((free_at + profile.round_trip / 2, chunk))
        await transit.put((0.0, b""))

    taking = asyncio.create_task(take())
    with suppress(OSError):
        while True:
            due, chunk = await transit.get()
            if not chunk:
                break
            if due > now():
                await asyncio.sleep(due - now())
            target.write(chunk)
            await target.drain()
    taking.cancel()
    target.close()


async def serve(server_port: int, profile: Profile) -> None:
    """Run until standard input ends, so that the proxy never outlives its parent."""

    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", server_port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(carry(reader, far_writer, profile), carry(far_reader, writer, profile))

    listener = await asyncio.start_server(join, "127.0.0.1", 0)
    print(listener.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    listener.close()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), Profile.parse(sys.argv[2])))
