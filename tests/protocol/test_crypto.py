import copy
import hashlib
import math
import os
import pickle
from collections import Counter

import gmpy2
import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pair import keys

from deadpan import Keys, PeerError, UsageError
from deadpan.protocol.crypto import ggm, labels, modular, words
from deadpan.protocol.crypto.ciphertexts import Ciphertexts
from deadpan.protocol.crypto.dgk import Dgk, DgkHolder, U, subgroup_bits
from deadpan.protocol.crypto.entropy import KAPPA, Entropy, Seeded
from deadpan.protocol.crypto.fixed_base import FixedBase, FixedBaseModSquare
from deadpan.protocol.crypto.label_hash import LabelHash
from deadpan.protocol.crypto.multiexp import multiexp
from deadpan.protocol.crypto.paillier import ROWS_TO_SPLIT, Paillier, PaillierHolder, PaillierKey
from deadpan.protocol.crypto.randomness_pool import RandomnessPool
from deadpan.strategies import between

KEY, DGK = keys().paillier, keys().dgk
PHE, N = KEY.private, KEY.n


def uncounted(operation, times):
    pass


def schemes(key=KEY):
    return PaillierHolder(key, Entropy(), uncounted), Paillier(key.n, key.nonce_base, Entropy(), uncounted)


class Metered(Entropy):
    drawn = 0

    def read(self, size):
        self.drawn += 8 * size
        return super().read(size)


@pytest.mark.parametrize("key", [KEY, PaillierKey.from_primes(PHE.p, PHE.q)], ids=["ours", "no-nonce-base"])
@given(st.lists(between(0, N - 1), min_size=1, max_size=4))
def test_ciphertexts_pass_between_us_and_phe(key, plaintexts):
    holder, other = schemes(key)
    for scheme in (holder, other):
        ours = scheme.load(scheme.encrypt(plaintexts), len(plaintexts))
        assert [PHE.raw_decrypt(int(c)) for c in ours.residues] == plaintexts
    assert (
        holder.decrypt(Ciphertexts(holder, [PHE.public_key.raw_encrypt(m) for m in plaintexts])) == plaintexts
    )


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.int64, np.uint64, int, gmpy2.mpz])
def test_integers_of_any_type_do_not_wrap(kind):
    holder, _ = schemes()
    x = holder.plain([kind(127), kind(3)])
    assert holder.decrypt(x * kind(127) + [kind(127), kind(0)] - x) == [127 * 127, 378]


@given(
    st.data(),
    st.sampled_from([1, 3, 300, 2**40]),
    st.sampled_from([1, 4, 60]),
    st.sampled_from([1, 2, 7, 30]),
)
@settings(max_examples=60)
def test_multiexp_equals_one_power_at_a_time(data, reach, rows, columns):
    exponents = data.draw(arrays(np.int64, (rows, columns), elements=between(-reach, reach)))
    bases = [pow(3 + i, 77, N) for i in range(columns)]
    expected = [
        math.prod(pow(b, e, N) for b, e in zip(bases, row, strict=True)) % N for row in exponents.tolist()
    ]
    assert multiexp(bases, exponents, N) == expected


@pytest.mark.parametrize("rows", [ROWS_TO_SPLIT - 1, ROWS_TO_SPLIT])
def test_a_matrix_times_ciphertexts_is_the_same_whether_or_not_they_are_split(rows):
    holder, other = schemes()
    weights = np.random.default_rng(0).integers(-128, 128, (rows, 20), np.int8)
    x = other.load(holder.encrypt(range(20)), 20)
    assert (weights @ x).residues == multiexp(x.residues, weights, N * N)
    assert holder.decrypt(weights @ x, signed=True) == (weights @ np.arange(20)).tolist()


@pytest.mark.parametrize(("table", "modulus"), [(FixedBase, N), (FixedBaseModSquare, N * N)])
def test_fixed_base_stays_right_as_its_table_grows(table, modulus):
    base, exponents = table(N // 3, N, 5, 1), [0, 2**40 - 1, *Seeded(0).integers(3000, 40)]
    for batch in (exponents[:3], exponents[3:100], exponents[100:]):
        data = b"".join(e.to_bytes(5, "little") for e in batch)
        assert base.powers(data) == [gmpy2.powmod(N // 3, e, modulus) for e in batch]


@pytest.mark.parametrize("bad", [0, PHE.p, 5 * PHE.q, N * N, N * N + 1])
def test_a_ciphertext_that_is_no_unit_in_range_is_the_peers_error(bad):
    for scheme in schemes():
        with pytest.raises(PeerError, match="not a unit"):
            scheme.load(scheme.encrypt([1]) + bad.to_bytes(scheme.width), 2)


def test_sealing_twice_gives_two_ciphertexts():
    dgks = DgkHolder(DGK, Entropy(), uncounted), Dgk(DGK.n, DGK.g, DGK.h, Entropy(), uncounted)
    for scheme in (*schemes(), *dgks):
        vector = scheme.plain([0] * 50)
        assert len({*scheme.load(scheme.seal(vector) + scheme.seal(vector), 100).residues}) == 100


def test_the_key_holders_nonces_stay_in_the_group_of_h():
    holder, _ = schemes()
    assert {gmpy2.jacobi(r, N) for r in holder.make_randomisers(200)} == {1}
    assert {gmpy2.jacobi(r, PHE.p) for r in holder.make_randomisers(200)} == {1, -1}


def test_randomisers_draw_as_many_bits_as_their_proofs_need(full_keys):
    paillier, dgk = full_keys.paillier, full_keys.dgk
    for make, least in (
        (lambda e: PaillierHolder(paillier, e, uncounted), 1024),
        (lambda e: Paillier(paillier.n, paillier.nonce_base, e, uncounted), 2048 + 40),
        (lambda e: DgkHolder(dgk, e, uncounted), 560),
        (lambda e: Dgk(dgk.n, dgk.g, dgk.h, e, uncounted), 560),
    ):
        make(entropy := Metered()).make_randomisers(1)
        assert entropy.drawn >= least
    assert (KAPPA, subgroup_bits(2048), subgroup_bits(3072)) == (40, 224, 256)


@pytest.mark.parametrize("seed", range(20))
def test_keys_have_the_structure_that_the_papers_ask_for(seed):
    made = Keys.generate(256, Seeded(seed))
    p, q, dgk = made.paillier.private.p, made.paillier.private.q, made.dgk
    assert (p % 4, q % 4, math.gcd(p - 1, q - 1), made.bits, dgk.n.bit_length()) == (3, 3, 2, 256, 256)
    assert dgk.is_sound()
    holder = DgkHolder(dgk, Entropy(), uncounted)
    assert holder.is_zero(holder.load(holder.encrypt(range(U + 1)), U + 1)) == [
        m % U == 0 for m in range(U + 1)
    ]


def test_a_dgk_generator_with_no_part_of_order_u_modulo_p_is_unsound():
    (g,) = modular.combine([DGK.h % DGK.p], DGK.p, [DGK.g % DGK.q], DGK.q)
    assert not type(DGK)(DGK.p, DGK.q, DGK.v_p, DGK.v_q, int(g), DGK.h).is_sound()


def test_draws_are_uniform():
    entropy = Seeded(0)
    values = Counter(entropy.below(25_000, 250))
    orders = Counter(map(tuple, entropy.permutations(12_000, 3)))
    assert set(values) == set(range(250)) and 60 < min(values.values()) <= max(values.values()) < 145
    assert len(orders) == 6 and min(orders.values()) > 1850
    assert max(entropy.integers(100, 45)).bit_length() == 45
    assert entropy.split().read(16) != entropy.split().read(16)


@given(st.lists(st.integers(0, 9) | st.sampled_from(["refill", "end"]), max_size=30))
def test_a_pool_hands_out_each_value_once_and_in_order(moves):
    serial = iter(range(10_000))
    pool, taken = RandomnessPool(lambda n: [next(serial) for _ in range(n)], step=4, guess=6, most=20), []
    for move in moves:
        if move == "end":
            pool.end_query()
        elif move == "refill":
            pool.refill()
        else:
            taken += [value for batch in pool.take(move) for value in batch]
    assert taken == list(range(sum(move for move in moves if isinstance(move, int))))


HOLDERS = [
    (lambda: Seeded(0), lambda seeded: seeded.read(1)),
    (lambda: schemes()[0], lambda scheme: scheme.encrypt([1])),
    (lambda: LabelHash(bytes(16)), lambda hash: hash(np.zeros((1, 2), np.uint64))),
]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.parametrize(("make", "use"), HOLDERS)
def test_one_time_randomness_survives_no_copy_or_fork(make, use):
    holder = make()
    for duplicate in (pickle.dumps, copy.deepcopy):
        with pytest.raises(UsageError, match="cannot be copied"):
            duplicate(holder)
    if (child := os.fork()) == 0:
        try:
            use(holder)
        except UsageError:
            os._exit(7)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    use(holder)


def test_the_hash_is_the_published_one_with_a_new_tweak_for_each_block():
    seed, x = bytes(range(16)), Seeded(0).words(4)
    key = hashlib.sha256(seed + bytes(8)).digest()[:16]
    aes = Cipher(algorithms.AES(key), modes.ECB()).encryptor()

    def pi(block):
        return np.frombuffer(aes.update(block.tobytes()), np.uint64)

    def expected(label, i):
        return pi(pi(label) ^ np.array([2 * i, 2 * i + 1], np.uint64)) ^ pi(label)

    hash = LabelHash(seed)
    assert hash(x[None]).ravel().tolist() == [*expected(x[:2], 0), *expected(x[2:], 1)]
    assert hash(x[None, :2], blocks=2).ravel().tolist() == [*expected(x[:2], 2), *expected(x[:2], 3)]
    assert hash.one_block_of(x, 3, np.array([2, 1])).ravel().tolist() == [
        *expected(x[:2], 6),
        *expected(x[2:], 8),
    ]
    assert hash.next_tweak == 10


def test_transposing_turns_rows_of_bits_into_labels():
    bits = np.random.default_rng(0).integers(0, 2, (128, 192), np.uint8)
    transposed = np.empty((64, 3, 2), np.uint64)
    labels.transpose(np.array([labels.row_of(row) for row in bits]), transposed)
    assert (np.unpackbits(transposed.view(np.uint8), bitorder="little").reshape(192, 128) == bits.T).all()


@pytest.mark.parametrize("delta", range(16))
def test_the_server_regrows_every_leaf_but_one(delta):
    leaves, sums = ggm.grow(Seeded(delta))
    regrown = ggm.grow_punctured(delta, [pair[1 - (delta >> level & 1)] for level, pair in enumerate(sums)])
    assert regrown[1:] == [leaves[x ^ delta] for x in range(1, 16)]
    assert leaves[delta] not in regrown and len(set(leaves)) == 16


@pytest.mark.parametrize("bits", range(4, 65, 4))
def test_words_travel_in_whole_bytes(bits):
    values = np.array([0, 2**bits - 1, *Seeded(0).integers(5, bits)], words.word(bits))
    data = b"".join(plane.tobytes() for plane in words.to_planes(values, bits))
    assert len(data) == 7 * math.ceil(bits / 8)
    assert words.from_bytes(data, bits).tolist() == values.tolist()
