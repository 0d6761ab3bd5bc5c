import json
import stat
import subprocess
import sys

import gmpy2
import numpy as np
import pytest
from pair import keys

from deadpan import CheatDetected, Keys, LoopbackNetwork, UsageError, local, storage
from deadpan.protocol import Affine, Machine, Party, Plan, Session, Values
from deadpan.protocol.core.messages import encode
from deadpan.protocol.crypto.dgk import DgkHolder
from deadpan.protocol.crypto.entropy import Seeded
from deadpan.protocol.crypto.modular import combine
from deadpan.protocol.crypto.paillier import PaillierHolder, PaillierKey
from deadpan.protocol.paillier.key_exchange import DgkKeys, DgkPublicKey, PaillierKeys, PaillierPublicKey

PLAN = Plan(256, Affine(np.arange(-30, 30)[None], np.array([7])), Values())


@pytest.fixture(scope="module")
def pheutil_key(tmp_path_factory):
    path = tmp_path_factory.mktemp("phe") / "key.json"
    command = [sys.executable, "-m", "phe.command_line", "genpkey", "--keysize", "512", path]
    subprocess.run(command, check=True, capture_output=True)
    return path


def test_keys_open_in_a_new_process_and_for_their_owner_only(tmp_path):
    keys().save(path := tmp_path / "keys")
    script = "import sys, deadpan; k = deadpan.Keys.load(sys.argv[1]); print(k.paillier.nonce_base, k.dgk.g)"
    printed = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True)
    assert printed.stdout.split() == [str(keys().paillier.nonce_base), str(keys().dgk.g)]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


async def test_a_pheutil_key_answers_a_query(pheutil_key):
    async with local(PLAN, keys=Keys.load(pheutil_key)) as client:
        assert (await client.ask(range(60))).answer == PLAN.evaluate(range(60))


def test_the_wrong_key_is_named(pheutil_key, tmp_path):
    key, path = json.loads(pheutil_key.read_text()), tmp_path / "key"
    for wrong, complaint in (key["pub"], "not a private key"), (key | {"p": key["q"]}, "wrong private key"):
        path.write_text(json.dumps(wrong))
        with pytest.raises(UsageError, match=complaint):
            Keys.load(path)
    storage.save(path, "model", 1, {})
    with pytest.raises(UsageError, match="not a deadpan key file"):
        Keys.load(path)
    storage.save(path, "key", 2, {})
    with pytest.raises(UsageError, match="newer deadpan"):
        Keys.load(path)


def test_a_damaged_key_is_named(tmp_path):
    keys().save(path := tmp_path / "keys")
    whole = path.read_bytes()
    for damaged in (b"", whole[:-1], whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]):
        path.write_bytes(damaged)
        with pytest.raises(UsageError, match=r"cut short|damaged"):
            Keys.load(path)
    Keys(keys().paillier, keys(256).dgk).save(path)
    with pytest.raises(UsageError, match="DGK key is not valid"):
        Keys.load(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), storage.atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("file", "old")]


def test_reprs_hold_no_secret():
    shown = repr([keys(), keys().dgk, keys().paillier, keys().to_record(), PLAN])
    assert not any(
        str(n)[:8] in shown for n in (keys().dgk.p, keys().dgk.v_p, keys().paillier.private.p, -29)
    )


@pytest.mark.parametrize("signs", [(-1, -1), (1, -1)])
def test_a_key_file_whose_nonce_base_has_order_two_is_refused(signs, tmp_path):
    p, q = keys().paillier.private.p, keys().paillier.private.q
    (base,) = combine([signs[0] % p**2], p**2, [signs[1] % q**2], q**2)
    Keys(PaillierKey.from_primes(p, q, int(base)), keys().dgk).save(tmp_path / "keys")
    with pytest.raises(UsageError, match="nonce base"):
        Keys.load(tmp_path / "keys")


async def test_seeded_keys_are_refused_over_tcp_even_from_a_file(tmp_path):
    Keys.generate(2048, Seeded(1)).save(tmp_path / "keys")
    seeded = Keys.load(tmp_path / "keys")
    with pytest.raises(UsageError, match="seeded"):
        async with local(PLAN, keys=seeded, network=LoopbackNetwork()):
            pass


def server_hears(part, message):
    session = Session(party := Party("server"), key_bits=512)
    session.part(part)
    machine = Machine(party, session.setup())
    machine.advance()
    machine.feed("client", encode(message))


def prime_near(root):
    """A prime whose `root`th power has 512 bits."""
    return int(gmpy2.next_prime(gmpy2.iroot(3 << 510, root)[0]))


@pytest.mark.parametrize(
    ("n", "complaint"),
    [
        (3 << 510, "small factor"),
        (65521 * int(gmpy2.next_prime(3 << 494)), "small factor"),
        (prime_near(1), "is prime"),
        (prime_near(2) ** 2, "perfect power"),
        (prime_near(12) ** 12, "perfect power"),
    ],
    ids=["even", "small-factor", "prime", "square", "power"],
)
def test_a_modulus_that_no_honest_client_has_is_a_cheat(n, complaint):
    for part, message in (
        (PaillierKeys, PaillierPublicKey(n.to_bytes(64), b"")),
        (DgkKeys, DgkPublicKey(n.to_bytes(64), b"\x07", b"\x0b")),
    ):
        with pytest.raises(CheatDetected, match=complaint):
            server_hears(part, message)


def test_the_server_refuses_a_nonce_base_of_minus_one():
    n = keys().paillier.n
    with pytest.raises(CheatDetected, match="nonce base"):
        server_hears(PaillierKeys, PaillierPublicKey(n.to_bytes(64), (n * n - 1).to_bytes(128)))


def test_encrypting_multiplies_numbers_of_one_length_whatever_the_plaintext():
    """GMP's time depends on the number of 64-bit limbs."""
    for holder, key in (PaillierHolder, keys().paillier), (DgkHolder, keys().dgk):
        operands = holder(key, Seeded(0), lambda *_: None).plain([0, 1, 2, -1, 1 << 100]).residues
        assert len({(operand.bit_length() + 63) // 64 for operand in operands}) == 1
