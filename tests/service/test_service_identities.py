from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from service_tools import PLAN, changed, is_served

from deadpan import AccessDenied, Limits, PeerError, UsageError, serve
from deadpan.parties.service.access.address import Address
from deadpan.parties.service.access.identity import Identity

PEM = serialization.Encoding.PEM


@pytest.fixture
def issue(tmp_path):
    """Writes NAME.crt and NAME.key, signed by `issuer` or else as an authority."""
    keys = {}

    def issue(name, issuer=None, *, days=1):
        key = keys[name] = ec.generate_private_key(ec.SECP256R1())
        names = [x509.Name.from_rfc4514_string(f"CN={who}") for who in (issuer or name, name)]
        dates = [datetime.now(UTC) + timedelta(days=offset) for offset in (-9, days)]
        certificate = (
            x509.CertificateBuilder(*names, key.public_key(), x509.random_serial_number(), *dates)
            .add_extension(x509.BasicConstraints(not issuer, None), True)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
            .sign(keys[issuer or name], hashes.SHA256())
        )
        files = {"cert": tmp_path / f"{name}.crt", "key": tmp_path / f"{name}.key"}
        files["cert"].write_bytes(certificate.public_bytes(PEM))
        files["key"].write_bytes(
            key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return files

    return issue


async def test_an_identity_file_keeps_the_address_and_is_private(tmp_path):
    path = tmp_path / "server.identity"
    async with serve(PLAN, identity=path) as first:
        pass
    async with serve(PLAN, identity=path, port=first.port) as second, serve(PLAN) as other:
        assert second.address == first.address
        assert Address.parse(other.address).token != Address.parse(first.address).token
    assert path.stat().st_mode & 0o777 == 0o600


def test_replicas_that_start_together_agree_on_one_identity(tmp_path):
    with ThreadPoolExecutor(8) as threads:
        identities = list(threads.map(Identity.kept_in, [tmp_path / "identity"] * 8))
    assert len(set(identities)) == 1 and len(list(tmp_path.iterdir())) == 1


def test_a_file_that_is_not_an_identity_is_named_and_kept(tmp_path):
    path = tmp_path / "notes"
    path.write_text("mine")
    with pytest.raises(UsageError, match="not a deadpan identity"):
        Identity.kept_in(path)
    assert path.read_text() == "mine"


def test_an_identity_that_others_can_read_is_pointed_out(tmp_path, caplog):
    Identity.kept_in(path := tmp_path / "identity")
    assert not caplog.text
    path.chmod(0o644)
    Identity.kept_in(path)
    assert "chmod 600" in caplog.text


async def test_a_users_certificate_is_pinned_or_checked_by_name(issue):
    ca, other = issue("ca")["cert"], issue("other")["cert"]
    async with serve(PLAN, **issue("server", "ca")) as service:
        by_name = changed(service.address, host="localhost", fingerprint="")
        await is_served(service.address)
        await is_served(by_name, ca=ca)
        for address, authority in [
            (by_name, other),
            (service.address, other),
            (changed(by_name, host="127.0.0.1"), ca),
        ]:
            with pytest.raises(PeerError, match="not trusted"):
                await is_served(address, ca=authority)


async def test_client_certificates_are_required_and_each_has_its_own_allowance(issue, caplog):
    ca, _ = issue("ca")["cert"], issue("other")
    first, second = issue("first", "ca"), issue("second", "ca")
    async with serve(PLAN, client_ca=ca, limits=Limits(queries_per_minute=1)) as service:
        with pytest.raises(PeerError, match="client certificate is required"):
            await is_served(service.address)
        for bad in (issue("stranger", "other"), issue("expired", "ca", days=-1)):
            with pytest.raises(AccessDenied, match="may not trust"):
                await is_served(service.address, retries=4, **bad)
        with pytest.raises(AccessDenied, match="token is wrong"):
            await is_served(changed(service.address, token=bytes(16)), **first)
        assert caplog.text.count("certificate is not trusted") == 2
        await is_served(service.address, **first)
        await is_served(service.address, **second)
        with pytest.raises(PeerError, match="a minute"):
            await is_served(service.address, **first)


async def test_bad_certificate_files_are_named_before_listening(issue, tmp_path):
    good, other, empty = issue("good"), issue("other"), tmp_path / "empty"
    empty.touch()
    for options, reason in [
        ({"cert": good["cert"], "key": other["key"]}, "does not belong"),
        ({"cert": good["cert"]}, "private key is missing"),
        ({"key": good["key"]}, "needs its certificate"),
        ({"cert": empty}, "not in PEM form"),
        ({"client_ca": empty}, "authority"),
        ({"client_ca": tmp_path / "absent"}, "cannot read"),
    ]:
        with pytest.raises(UsageError, match=reason):
            async with serve(PLAN, **options):
                pass
