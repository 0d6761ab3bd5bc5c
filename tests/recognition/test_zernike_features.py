from math import factorial

import numpy as np
import pytest
from PIL import Image

import deadpan
from deadpan.recognition.faces.features import Lbp, Pixels, Pmh, Qlzm, SoftPmh
from deadpan.recognition.faces.zernike import indices, local_moment_count

FACE = deadpan.synthetic_faces(1, 2, size=40).inputs[0][:, 3:]


def slow_basis(n, m, side):
    """Equations 1 and 2."""
    basis = np.zeros((side, side), complex)
    for row, column in np.ndindex(side, side):
        x, y = ((2 * i + 1 - side) / (side * np.sqrt(2)) for i in (column, row))
        radial = sum(
            (-1) ** s
            * np.hypot(x, y) ** (n - 2 * s)
            * factorial(n - s)
            / (factorial(s) * factorial((n + m) // 2 - s) * factorial((n - m) // 2 - s))
            for s in range((n - m) // 2 + 1)
        )
        basis[row, column] = radial * np.exp(1j * m * np.arctan2(y, x))
    return basis


def slow_moments(image, order, side, overlap=True):
    """Equation 3 on each block, with rounding noise at exact zeros removed."""
    bases = [slow_basis(n, m, side).conj() for n, m in indices(order) if m]
    rows, columns = (range(n - side) if overlap else range(0, n - side + 1, side) for n in image.shape)
    moments = [
        [[(image[r : r + side, c : c + side] * b).sum() for b in bases] for c in columns] for r in rows
    ]
    return np.round(moments, 9) + 0


def slow_pool(codes, weights, bins, grid):
    height, width = (side // grid for side in codes.shape)
    histograms = []
    for count, top, left in (grid, 0, 0), (grid - 1, height // 2, width // 2):
        for i, j in np.ndindex(count, count):
            histogram = np.zeros(bins)
            for y, x in np.ndindex(height, width):
                place = top + i * height + y, left + j * width + x
                window = np.exp(-((y - (height - 1) / 2) ** 2 + (x - (width - 1) / 2) ** 2) / (2 * 8**2))
                histogram[codes[place]] += window * weights[place]
            histograms.append(histogram / np.linalg.norm(histogram))
    return np.concatenate(histograms)


def test_known_values(shared_data):
    image = np.array(Image.open(shared_data / "orl/s1/1.pgm"))
    overlapping, disjoint = deadpan.qlzm_codes(image, 7), deadpan.qlzm_codes(image, 5, overlap=False)
    assert (overlapping.shape, disjoint.shape) == ((105, 85), (22, 18))
    counts = "468 540 648 973 355 514 551 492 390 451 612 771 381 566 416 797"
    assert np.bincount(overlapping.ravel()).tolist() == list(map(int, counts.split()))
    counts = "24 24 26 44 17 21 27 23 11 17 27 30 18 28 17 42"
    assert np.bincount(disjoint.ravel()).tolist() == list(map(int, counts.split()))
    start = [0.2695, 0.1427, 0.1118, 0.6854, 0.1273, 0.4447, 0.1166, 0.0607, 0.0, 0.0144, 0.3069, 0.1810]
    assert Qlzm(7, 7).describe([image])[:12].round(4).tolist() == start


@pytest.mark.parametrize(("n", "m"), indices(6))
def test_bases_follow_the_factorial_formula(n, m):
    assert np.allclose(deadpan.zernike_basis(n, m, 6), slow_basis(n, m, 6))
    assert np.allclose(deadpan.zernike_basis(n, -m, 6), slow_basis(n, m, 6).conj())


def test_number_of_local_moments():
    assert [local_moment_count(n) for n in range(1, 7)] == [1, 2, 4, 6, 9, 12]


@pytest.mark.parametrize(
    ("order", "block", "overlap"), [(2, 7, True), (2, 4, False), (3, 5, True), (4, 9, True)]
)
def test_qlzm_equals_the_equations(order, block, overlap):
    moments = slow_moments(FACE, order, block, overlap)
    bits = np.stack([moments.real > 0, moments.imag > 0], axis=-1).reshape(*moments.shape[:2], -1)
    codes = bits @ (1 << np.arange(bits.shape[2]))
    assert (deadpan.qlzm_codes(FACE, block, order, overlap=overlap) == codes).all()
    expected = slow_pool(codes, np.ones(codes.shape), 1 << bits.shape[2], 3)
    assert np.allclose(Qlzm(3, block, order, overlap).describe([FACE]), expected)


def test_pmh_equals_the_equations():
    expected = [
        slow_pool((np.angle(z, deg=True) % 360 // 20).astype(int), abs(z), 18, 3)
        for z in np.moveaxis(slow_moments(FACE, 2, 5), 2, 0)
    ]
    assert np.allclose(Pmh(3, 5).describe([FACE]), np.concatenate(expected))


def test_global_moments_follow_equation_3():
    square = FACE[:9, :9]
    expected = [(n + 1) / np.pi * (square * slow_basis(n, m, 9).conj()).sum() * 2 / 81 for n, m in indices(4)]
    assert np.allclose(deadpan.zernike_moments(square, 4)[0, 0], expected)


def test_reconstruction_improves_with_order_and_with_local_blocks():
    square = FACE[:36, :36]

    def error(order, block):
        return (
            deadpan.reconstruct(deadpan.zernike_moments(square, order, block), order, block) - square
        ).std()

    assert error(3, 36) > error(20, 36) > error(3, 4) > 1e-6 > error(6, 4)


@pytest.mark.parametrize(
    "features", [Pixels(), Qlzm(1, 2), Qlzm(3, 5, 2, False), Pmh(2, 5), Lbp(4), SoftPmh(5, 7)]
)
@pytest.mark.parametrize("face", [FACE, FACE * 0, FACE * 0 + 255], ids=["face", "black", "white"])
def test_features_have_their_declared_length_and_range(features, face):
    values = features.describe([face])
    assert values.shape == (features.length(face.shape[::-1]),)
    assert ((values >= 0) & (values <= 1 + 1e-12)).all()


def test_a_window_adds_its_frames_histograms():
    features, frames = Qlzm(2, 5), [FACE, FACE[::-1]]
    total = sum(features.describe([frame]) for frame in frames).reshape(-1, 16)
    assert np.allclose(features.describe(frames), (total / np.linalg.norm(total, axis=1)[:, None]).ravel())


def test_the_default_features_ignore_a_mirror():
    assert (SoftPmh(6, 7).describe([FACE]) == SoftPmh(6, 7).describe([FACE[:, ::-1]])).all()
