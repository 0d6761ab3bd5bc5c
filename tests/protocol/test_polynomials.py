"""Wide integers and the FFT, against Python's own integers."""

import gmpy2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deadpan.errors import PeerError
from deadpan.protocol.crypto import polynomials, wide


def as_words(numbers, bits):
    return np.array([[n >> start & 2**64 - 1 for n in numbers] for start in range(0, bits, 64)], np.uint64)


def as_integers(parts, width=64):
    return sum(part.astype(object) << index * width for index, part in enumerate(parts)).tolist()


@given(st.data(), st.integers(1, 218), st.integers(8, 40))
def test_limbs_add_and_round_as_integers_do(data, bits, width):
    numbers, others = (data.draw(st.lists(st.integers(0, 2**bits - 1), min_size=3, max_size=3)) for _ in "ab")
    keep, shift = data.draw(st.integers(1, bits)), data.draw(st.integers(0, bits - 1))
    factor = data.draw(st.integers(-1000, 1000))
    limbs = wide.split(as_words(numbers, bits), width, bits)
    assert as_integers(limbs, width) == numbers
    limbs *= factor
    wide.add(limbs, width, as_words(others, bits), shift)
    dropped = bits - keep
    sums = [n * factor + (other << shift) for n, other in zip(numbers, others, strict=True)]
    rounded = [(n + 2**dropped // 2 >> dropped) % 2**keep for n in sums]
    assert as_integers(wide.join(limbs, width, bits, keep)) == rounded


@given(st.data(), st.integers(1, 218))
def test_numbers_come_back_from_whole_bytes(data, bits):
    numbers = data.draw(st.lists(st.integers(0, 2**bits - 1), min_size=4, max_size=4))
    sent = wide.to_bytes(as_words(numbers, bits), bits)
    assert len(sent) == 4 * -(-bits // 8)
    assert as_integers(wide.from_bytes(sent, bits, (4,))) == numbers


@pytest.mark.parametrize("bits", [1, 63, 65, 99, 127])
def test_a_number_past_the_modulus_is_refused(bits):
    with pytest.raises(PeerError, match="more than"):
        wide.from_bytes(wide.to_bytes(as_words([0, 2**bits], bits + 1), bits), bits, (2,))


def exact_product(x, y):
    """By Kronecker substitution: one product of big integers, with 128 bits to a coefficient."""
    degree = len(x)

    def pack(p):
        return gmpy2.pack(np.maximum(p, 0).tolist(), 128) - gmpy2.pack(np.maximum(-p, 0).tolist(), 128)

    offset = gmpy2.pack([2**127] * 2 * degree, 128)
    full = np.array([int(c) - 2**127 for c in gmpy2.unpack(pack(x) * pack(y) + offset, 128)])
    return full[:degree] - full[degree:]


def extremes(degree):
    """Patterns of ±1 whose spectra are flat, or all at one frequency."""
    index = np.arange(degree)
    return {
        "constant": np.ones(degree, np.int64),
        "alternating": 1 - 2 * (index % 2),
        "one frequency": np.where(np.cos(np.pi * 1237 * index / degree) < 0, -1, 1),
        "random": np.random.default_rng(0).choice([-1, 1], degree),
    }


@pytest.mark.parametrize("degree", [4096, 8192])
@pytest.mark.parametrize(("terms", "peak"), [(1, 1), (1, 2**20), (40, 255)])
def test_products_are_exact_at_the_widest_limb(degree, terms, peak):
    width = polynomials.widest_limb(degree, terms, terms * peak * polynomials.root_above(degree))
    for pattern in extremes(degree).values():
        for y in (pattern * (2**width - 1), (pattern > 0) * (2**width - 1)):
            left, right = polynomials.Matrix(1, terms, degree), polynomials.Matrix(terms, 1, degree)
            left.put(0, slice(None), polynomials.transform(np.tile(pattern * peak, (terms, 1))))
            right.put(slice(None), 0, polynomials.transform(np.tile(y, (terms, 1))))
            expected, spectrum = terms * exact_product(pattern * peak, y), (left @ right)[0, 0]
            for stride in (1, 2, 64, degree // 2):
                assert np.array_equal(polynomials.coefficients(spectrum, stride), expected[::stride])


def test_products_are_not_exact_far_past_the_widest_limb():
    x = extremes(4096)["one frequency"]
    y = x * (2 ** (polynomials.widest_limb(4096, 1, 64) + 13) - 1)
    product = polynomials.coefficients(polynomials.transform(x) * polynomials.transform(y))
    assert not np.array_equal(product, exact_product(x, y))


@pytest.mark.parametrize("half", [2048, 4096])
def test_the_roots_of_unity_are_as_accurate_as_the_proof_assumes(half):
    impulse = np.zeros(half, complex)
    impulse[1] = 1
    with gmpy2.context(precision=100):
        for roots, order in ((np.fft.fft(impulse).conj(), half), (polynomials._twist(half), 4 * half)):
            errors = [abs(gmpy2.mpc(root) - gmpy2.root_of_unity(order, k)) for k, root in enumerate(roots)]
            assert max(errors) < 4 * 2**-53
