"""Who the server is, and what lets a client in: a certificate with its private key, and a token."""

import logging
import os
import secrets
import ssl
import stat
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import msgspec
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

from .... import storage
from ....errors import UsageError
from ....storage import PathLike
from ....transport import tls
from .address import TOKEN_BYTES

FORMAT = 1
MAX_PEM_BYTES = 1 << 20
# RFC 5280's date for a certificate that does not expire.
NEVER = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)

log = logging.getLogger("deadpan.service")


class Identity(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The server's secrets. `certificate` is a chain that starts with its own; it and `key` are PEM."""

    token: Annotated[bytes, msgspec.Meta(min_length=TOKEN_BYTES, max_length=TOKEN_BYTES)]
    certificate: bytes
    key: bytes

    def __post_init__(self) -> None:
        try:
            public = self._leaf().public_key()
        except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
            raise UsageError("the certificate is not in PEM form") from None
        if public != self._private_key().public_key():
            raise UsageError("the private key does not belong to the certificate")

    def __repr__(self) -> str:
        return f"<Identity {self.fingerprint}>"

    @classmethod
    def generate(cls) -> "Identity":
        """Make a new token, and a self-signed certificate that does not expire."""
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name.from_rfc4514_string("CN=deadpan")
        since = datetime.now(UTC) - timedelta(days=1)
        draft = x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), since, NEVER
        )
        return cls(
            secrets.token_bytes(TOKEN_BYTES),
            draft.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM),
            key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption()),
        )

    @classmethod
    def kept_in(cls, path: PathLike) -> "Identity":
        """Load the file, which is made on first use. Replicas that start together all get the same one."""
        if not Path(path).exists():
            storage.save(path, "identity", FORMAT, cls.generate(), replace=False)
        identity = storage.load(path, "identity", FORMAT, cls)
        if os.name == "posix" and Path(path).stat().st_mode & stat.S_IRWXO:
            log.warning("every user of this machine can read %s; chmod 600 it", path)
        return identity

    def with_certificate(self, cert: PathLike, key: PathLike | None) -> "Identity":
        """Return the same token under the user's own certificate, whose file may also hold the key."""
        try:
            certificate = storage.read_bytes(cert, MAX_PEM_BYTES)
            return Identity(self.token, certificate, storage.read_bytes(key or cert, MAX_PEM_BYTES))
        except UsageError as error:
            raise UsageError(f"cannot use the certificate {cert}: {error}") from None

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the certificate, as an address has it."""
        return tls.fingerprint(self._leaf().public_bytes(Encoding.DER))

    def context(self, client_ca: bytes | None) -> ssl.SSLContext:
        """Build the server's TLS context.

        `ssl` reads keys from files only, so the key passes through one, under a one-time password.
        """
        password = secrets.token_hex(32).encode()
        locked = serialization.BestAvailableEncryption(password)
        key = self._private_key().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, locked)
        chain = [c.public_bytes(Encoding.PEM) for c in x509.load_pem_x509_certificates(self.certificate)]
        with TemporaryDirectory() as folder:
            path = Path(folder, "server.pem")
            path.write_bytes(b"".join([*chain, key]))
            return tls.server_context(path, password, client_ca)

    def _leaf(self) -> x509.Certificate:
        return x509.load_pem_x509_certificates(self.certificate)[0]

    def _private_key(self) -> PrivateKeyTypes:
        try:
            return serialization.load_pem_private_key(self.key, None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise UsageError("its private key is missing, encrypted or not in PEM form") from None
