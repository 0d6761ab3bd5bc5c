"""Real sockets between parties in one process."""

import socket

from ..errors import UsageError
from .link import MeshLink, Network
from .tcp import TcpLink, without_delay


class _LoopbackLink(TcpLink):
    far_end: "_LoopbackLink"

    def is_quiet(self) -> bool:
        far = self.far_end
        return far.bytes_sent == self.bytes_received and not (far.closing or far.ended or self.ended)


class LoopbackNetwork(Network):
    """A network of TCP links on 127.0.0.1, without TLS. Each link that is used takes two file descriptors."""

    exposed = True

    async def connect(self, first: str, second: str) -> tuple[MeshLink, MeshLink]:
        try:
            with socket.create_server(("127.0.0.1", 0)) as listener:
                dialled = socket.create_connection(listener.getsockname())
                accepted, _ = listener.accept()
        except OSError as error:
            raise UsageError(f"cannot link the {first} and the {second}: {error.strerror}") from None
        near = await _LoopbackLink.over(without_delay(dialled))
        far = await _LoopbackLink.over(without_delay(accepted))
        near.far_end, far.far_end = far, near
        return near, far
