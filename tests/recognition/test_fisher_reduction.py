import numpy as np
import pytest
from scipy.linalg import eigh, subspace_angles
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

from deadpan.recognition.training.reduction import Spectrum, fisher, flda, pca


def blobs(count, width, classes=4):
    random = np.random.default_rng(count)
    labels = random.permutation(count) % classes
    return random.normal(size=(count, width)) + random.normal(size=(classes, width))[labels], labels


@pytest.mark.parametrize("shape", [(30, 200), (90, 12)])
def test_flda_spans_scikit_learns_pca_and_lda(shape):
    rows, labels = blobs(*shape)
    first = PCA(min(len(rows) - 4, shape[1]), svd_solver="full").fit(rows)
    second = LinearDiscriminantAnalysis().fit(first.transform(rows), labels)
    ours = flda(Spectrum(rows), labels, shrinkage=0).directions
    assert np.allclose(np.linalg.norm(ours, axis=1), 1)
    assert subspace_angles(ours.T, first.components_.T @ second.scalings_).max() < 1e-6


def test_shrinkage_moves_the_within_class_scatter_towards_the_identity():
    rows, labels = blobs(90, 12)
    means = np.array([rows[labels == label].mean(axis=0) for label in range(4)])[labels]
    within, between = ((part.T @ part) for part in (rows - means, means - rows.mean(axis=0)))
    expected = eigh(between, 0.7 * within + 0.3 * np.trace(within) / 12 * np.eye(12))[1][:, :-4:-1]
    ours = flda(Spectrum(rows), labels, shrinkage=0.3).directions
    assert np.allclose(abs(np.diag(ours @ expected)), np.linalg.norm(expected, axis=0))


@pytest.mark.parametrize("shape", [(30, 200), (90, 12)])
def test_pca_equals_scikit_learns(shape, monkeypatch):
    monkeypatch.setattr("deadpan.recognition.training.reduction.spectrum.BLOCK", 7)
    rows, _ = blobs(*shape)
    assert np.allclose(pca(Spectrum(rows), 5).directions, PCA(5, svd_solver="full").fit(rows).components_)


def test_held_out_predictions_equal_refitting_without_each_subject():
    rows, labels = blobs(40, 60)
    subjects, members = np.arange(40) % 17, np.eye(4)[labels] - 0.25
    spectrum, groups = Spectrum(rows), fisher._groups(labels, subjects, np.arange(40))
    gains = spectrum.eigenvalues / (spectrum.eigenvalues + 30)
    ours = fisher._Ridge(spectrum, members).held_out(gains, groups)
    for subject in range(17):
        out = subjects == subject
        ridge = Ridge(30).fit(rows[~out], members[~out])
        assert np.allclose(ours[out], ridge.predict(rows[out]) - members[~out].mean(axis=0))


def test_shrinkage_is_small_where_correlations_matter_and_large_where_they_are_noise():
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    shared = 30 * random.normal(size=(200, 1)) + random.normal(size=(200, 2)) + np.outer(labels, [6, 0])
    assert flda(Spectrum(shared), labels).shrinkage <= 0.01
    assert flda(Spectrum(random.normal(size=(200, 150)) + 0.2 * labels[:, None]), labels).shrinkage >= 0.8
