"""A party's certificate and private key, in one PEM file. Its peers know it by the fingerprint alone.

Python's `ssl` accepts a caller's certificate only if an authority has signed it. So every identity is
signed by one authority whose key is no secret, and which vouches for nothing. TLS proves that the caller
holds the certificate's key, and the roster says whose certificate that is.
"""

import ssl
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from .. import storage
from ..errors import UsageError
from ..transport import tls

HEADING = b"deadpan party identity "
FORMAT = 1
MAX_FILE_BYTES = 1 << 16
# The end is RFC 5280's date for a certificate that does not expire.
VALID = datetime(2000, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


class PartyIdentity:
    """The identity in a file. `fingerprint` is all that anyone else needs of it."""

    def __init__(self, path: storage.PathLike) -> None:
        self.path = Path(path)
        heading, _, pem = storage.read_bytes(path, MAX_FILE_BYTES).partition(b"\n")
        if not heading.startswith(HEADING):
            raise UsageError(f"{path} is not a party's identity; `deadpan roster` makes one")
        if heading.strip() != b"%s%d" % (HEADING, FORMAT):
            raise UsageError(f"{path} is an identity from a newer deadpan; upgrade")
        try:
            self.fingerprint = tls.fingerprint(x509.load_pem_x509_certificate(pem).public_bytes(Encoding.DER))
        except ValueError:
            raise UsageError(f"{path} is damaged: it holds no certificate") from None

    @classmethod
    def kept_in(cls, path: storage.PathLike) -> "PartyIdentity":
        """Return the identity in the file, which is first made if there is none. It is never replaced."""
        if not Path(path).exists():
            key = Ed25519PrivateKey.generate()
            with storage.atomic_write(path, private=True, replace=False) as file:
                file.write(b"%s%d\n" % (HEADING, FORMAT))
                file.write(_certificate(key, authority=False))
                file.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        return cls(path)

    def dialling_context(self) -> ssl.SSLContext:
        """Return the TLS settings for calling a peer, whose fingerprint the caller must then check."""
        return tls.client_context(pinned=True, cert=self.path)

    def listening_context(self) -> ssl.SSLContext:
        """Return the TLS settings for being called by a peer, whose fingerprint must then be checked."""
        return tls.server_context(self.path, b"", _certificate(_authority_key(), authority=True))


def _authority_key() -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(bytes(32))


def _certificate(key: Ed25519PrivateKey, *, authority: bool) -> bytes:
    issuer = x509.Name.from_rfc4514_string("CN=deadpan anyone")
    subject = issuer if authority else x509.Name.from_rfc4514_string("CN=deadpan party")
    draft = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), *VALID)
    draft = draft.add_extension(x509.BasicConstraints(ca=authority, path_length=None), critical=True)
    return draft.sign(_authority_key(), None).public_bytes(Encoding.PEM)
