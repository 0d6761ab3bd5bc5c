"""TLS 1.3 under a `TcpLink`. The handshake is OpenSSL's."""

import asyncio
import hashlib
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..errors import LinkError, PeerError, UsageError
from ..storage import PathLike
from .endpoints import explain
from .tcp import TcpLink, Unreachable, without_delay


def client_context(
    *, pinned: bool, ca: PathLike | None = None, cert: PathLike | None = None, key: PathLike | None = None
) -> ssl.SSLContext:
    """Return the TLS settings of an end that dials, with its own `cert` and `key` if it has them.

    A pinned server needs no name, and no authority but `ca`. With neither a pin nor `ca`, the system's
    authorities decide.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = not pinned
    if ca:
        with _loading(f"the authority {ca}"):
            context.load_verify_locations(ca)
    elif pinned:
        context.verify_mode = ssl.CERT_NONE
    else:
        context.load_default_certs()
    if cert:
        _load_certificate(context, cert, key)
    elif key:
        raise UsageError(f"the private key {key} needs its certificate")
    return context


def server_context(cert: PathLike, password: bytes, client_ca: bytes | None = None) -> ssl.SSLContext:
    """Return the TLS settings of an end that listens.

    A client may show no certificate, so that the caller can tell it why it is refused.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version, context.num_tickets = ssl.TLSVersion.TLSv1_3, 0
    _load_certificate(context, cert, None, password)
    if client_ca is not None:
        context.verify_mode = ssl.CERT_OPTIONAL
        with _loading("the clients' authority"):
            # Comments in the file may not be ASCII. `ssl` takes empty text for a missing argument.
            context.load_verify_locations(cadata=client_ca.decode("ascii", "ignore") or " ")
    return context


async def dial(
    host: str, port: int, context: ssl.SSLContext, pin: str, connected: Callable[[], None] = lambda: None
) -> TcpLink:
    """Connect, and check that the certificate has the fingerprint `pin`, if any, before a frame is sent.

    `connected` is called once TCP is up, before the handshake.
    """
    link, place = TcpLink(), f"{host} port {port}"

    def protocol() -> TcpLink:
        connected()
        return link

    try:
        await asyncio.get_running_loop().create_connection(
            protocol, host, port, ssl=context, happy_eyeballs_delay=0.25
        )
    except ssl.SSLCertVerificationError as error:
        advice = "" if pin else "; give its whole address, or the authority that signed it"
        raise PeerError(
            f"the certificate of {place} is not trusted: {error.verify_message}{advice}"
        ) from None
    except ssl.SSLError as error:
        raise PeerError(f"{place} does not speak TLS 1.3: {error.reason}") from None
    except (ConnectionResetError, BrokenPipeError):
        raise LinkError(f"{place} hung up during the TLS handshake") from None
    except (OSError, UnicodeError) as error:
        raise Unreachable(f"cannot reach {place}: {explain(error)}") from None
    if link.ended:
        raise LinkError(f"{place} hung up during the TLS handshake")
    if pin and peer_fingerprint(link) != pin:
        link.abort()
        raise PeerError(
            f"the certificate of {place} does not have the address's fingerprint: "
            "the server has a new address, or this is another server"
        )
    return link


async def accept(sock: socket.socket, context: ssl.SSLContext, link: TcpLink) -> None:
    """Take an accepted socket through the handshake, and put `link` on it."""
    try:
        await asyncio.get_running_loop().connect_accepted_socket(
            lambda: link, without_delay(sock), ssl=context
        )
    except ssl.SSLCertVerificationError as error:
        raise PeerError(f"the client's certificate is not trusted: {error.verify_message}") from None
    except ssl.SSLError as error:
        raise PeerError(f"the TLS 1.3 handshake failed: {error.reason}") from None
    except OSError:
        raise LinkError("the client hung up during the TLS handshake") from None


def fingerprint(certificate: bytes) -> str:
    """Return the SHA-256 of a certificate in DER form, in hexadecimal."""
    return hashlib.sha256(certificate).hexdigest()


def peer_fingerprint(link: TcpLink) -> str | None:
    """Return the fingerprint of the certificate that the peer showed, if it showed one."""
    session = link.transport.get_extra_info("ssl_object") if link.transport else None
    certificate = session.getpeercert(binary_form=True) if session else None
    return fingerprint(certificate) if certificate else None


def _load_certificate(
    context: ssl.SSLContext, cert: PathLike, key: PathLike | None, password: bytes = b""
) -> None:
    # The password is empty and not None, or OpenSSL would prompt for one.
    with _loading(f"the certificate {cert} and its unencrypted private key {key or 'in the same file'}"):
        context.load_cert_chain(cert, key, password)


@contextmanager
def _loading(what: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError as error:
        raise UsageError(f"cannot load {what}: {error.reason or 'not in PEM form'}") from None
    except OSError as error:
        raise UsageError(f"cannot load {what}: {error.strerror}") from None
