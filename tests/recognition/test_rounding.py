"""Rounding to integers keeps a model's answers, and its public half shows no single record."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import event, given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler
from sklearn.svm import SVC

import deadpan
from deadpan import UsageError
from deadpan.cli import main
from deadpan.protocol import suite
from deadpan.recognition.training import integers

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
IRIS, WINE = load_iris(return_X_y=True), load_wine(return_X_y=True)
ESTIMATORS = [
    LogisticRegression(),
    RidgeClassifier(),
    SVC(),
    SVC(kernel="linear", max_iter=10_000),
    KNeighborsClassifier(),
    pytest.param(KNeighborsClassifier(3, p=1), marks=pytest.mark.examples),  # slow, for its many levels
]
FRONTS = [[], [StandardScaler()], [RobustScaler()], [StandardScaler(), PCA(3)]]


def agreement(model, fitted, rows):
    """A row that the model turns away counts as a disagreement."""

    def answer(row):
        try:
            return model.predict(row)
        except UsageError:
            return None

    return np.mean([answer(row) == str(label) for row, label in zip(rows, fitted.predict(rows), strict=True)])


def drawn_table(kind, spread, seed):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(700, 4))
    labels = np.digitize(rows[:, 0] + rows[:, 1] + 0.3 * random.normal(size=700), [-0.7, 0.7])
    if kind == "outliers":
        rows[[0, 1], [0, 2]] = 9999, -500
    elif kind == "log-normal":
        rows[:, 0] = np.exp(2 * rows[:, 0])
    elif kind == "ties":
        rows = np.rint(2 * rows)
    return rows * 10.0 ** random.integers(-spread, spread + 1, size=4), labels


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@settings(max_examples=8)
@given(
    front=st.sampled_from(FRONTS),
    kind=st.sampled_from(["normal", "outliers", "log-normal", "ties"]),
    spread=st.integers(0, 3),
    seed=st.integers(0, 99),
)
def test_a_conversion_is_faithful_or_refused(estimator, front, kind, spread, seed):
    rows, labels = drawn_table(kind, spread, seed)
    fitted = clone(make_pipeline(*front, estimator)).fit(rows[:300], labels[:300])
    try:
        model = deadpan.from_sklearn(fitted, rows[:300])
    except UsageError as error:
        event("refused")
        assert kind != "normal" and "agrees with the estimator on" in str(error)
    else:
        assert agreement(model, fitted, rows[:300]) >= max(0.995, model.agreement)
        assert agreement(model, fitted, rows[300:]) >= 0.98


@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        pytest.param(KNeighborsClassifier(p=1), WINE, marks=pytest.mark.examples),
        (KNeighborsClassifier(), IRIS),
        (make_pipeline(StandardScaler(), SVC(C=1e5, gamma=1e-4)), IRIS),
        (make_pipeline(RobustScaler(), LogisticRegression()), drawn_table("outliers", 0, 0)),
        (make_pipeline(StandardScaler(), LogisticRegression()), drawn_table("log-normal", 0, 0)),
    ],
)
def test_a_hard_conversion_is_refined(estimator, data, tmp_path):
    deadpan.from_sklearn(estimator.fit(*data), data[0]).save(tmp_path / "model")
    model = deadpan.Model.load(tmp_path / "model")
    assert agreement(model, estimator, data[0]) >= 0.995 and model.agreement > 0.98


def test_a_refusal_gives_the_cause():
    random = np.random.default_rng(0)
    rows, labels = random.integers(3, size=(200, 3)), random.integers(3, size=200)
    with pytest.raises(UsageError, match="same distance"):
        deadpan.from_sklearn(KNeighborsClassifier().fit(rows, labels), rows)
    with pytest.raises(UsageError, match="raise `levels`"):
        deadpan.from_sklearn(RidgeClassifier().fit(*IRIS), IRIS[0], levels=8)
    for estimator in RidgeClassifier(), KNeighborsClassifier():
        with pytest.raises(UsageError, match="multilabel"):
            deadpan.from_sklearn(estimator.fit(rows, rows > 0), rows)


def test_sparse_and_named_estimators_convert():
    frame, labels = pd.DataFrame(IRIS[0], columns=list("abcd")), IRIS[1]
    by_name = ColumnTransformer([("scaled", StandardScaler(), ["c", "a"])], remainder="passthrough")
    sparse = csr_matrix(IRIS[0])
    for fitted, rows in (
        (make_pipeline(by_name, LogisticRegression()).fit(frame, labels), frame),
        (SVC(kernel="linear").fit(sparse, labels), sparse),
        (KNeighborsClassifier(1).fit(sparse, labels), sparse),
        (LogisticRegression().fit(frame, labels).sparsify(), frame),
    ):
        model = deadpan.from_sklearn(fitted, frame[list("dcba")] if rows is frame else rows)
        assert [int(model.predict(row)) for row in IRIS[0]] == fitted.predict(rows).tolist()


def test_a_private_classifier_keeps_the_names():
    frame = pd.DataFrame(IRIS[0], columns=list("abcd"))
    private = deadpan.PrivateClassifier(suite="plain").fit(frame, IRIS[1])
    assert private.model_.card.inputs.columns == tuple("abcd")
    assert private.predict(frame[list("dcba")]).tolist() == private.estimator_.predict(frame).tolist()


@pytest.mark.parametrize("options", [{"k": 5, "reduce": "none"}, {"k": 5, "metric": "l1"}, {}])
@pytest.mark.parametrize("cells", [[3], [3, 60, 110]])
def test_a_wild_cell_costs_the_other_rows_nothing(options, cells):
    rows = IRIS[0].copy()
    rows[cells, 1] = 99999
    assert deadpan.evaluate((rows, IRIS[1]), **options).accuracy > 0.92


def test_training_refines_a_rounding_that_is_too_coarse(monkeypatch):
    monkeypatch.setattr(integers, "ROUNDING", 1)
    random = np.random.default_rng(0)
    data = random.normal(size=(400, 20)), random.integers(3, size=400)
    assert deadpan.train(data, levels=4096).agreement >= 0.995 > deadpan.train(data, scale=10).agreement


def test_training_refuses_what_no_rounding_keeps():
    random = np.random.default_rng(0)
    rows = np.c_[random.integers(2, size=200) * 1e7, random.normal(size=200)]
    with pytest.raises(UsageError, match=r"keeps only.*--rescale"):
        deadpan.train((rows, rows[:, 1] > 0), k=1, reduce="none")


def test_the_card_quotes_no_outlier():
    rows = np.random.default_rng(0).normal(50, 3, size=(100, 2))
    cards = []
    for far in 300, 900, 1e6:
        rows[0] = far
        cards.append(deadpan.train((rows[:, :1], rows[:, 1])).card)
    assert len(set(cards)) == 1
    assert "end of the model's range" in cards[0].encode([900]).note


def test_a_regressor_bends_only_on_a_public_grid():
    random = np.random.default_rng(0)
    rows = random.normal(size=(30, 3))
    model = deadpan.train((rows, rows.sum(axis=1) + random.normal(size=30)))
    curve = [model.plan.evaluate([level, 0, 0])[0] for level in range(128)]
    bends = np.flatnonzero(np.diff(curve, 2)) + 1
    assert len(bends) and not (bends % 8).any()
    assert np.gcd.reduce(np.diff(curve)) > 1


def test_an_svm_too_large_for_memory_is_refused_at_once():
    rows = np.random.default_rng(0).normal(size=(1000, 200))
    with pytest.raises(UsageError, match="499,500 rows"):
        deadpan.train((rows, np.arange(1000)), classifier="linear-svm")


@pytest.mark.parametrize("refusing", [["paillier"], list(suite.SUITES)])
def test_train_says_which_clients_would_refuse(refusing, tmp_path, monkeypatch):
    monkeypatch.setattr(suite, "refusals", lambda spec: dict.fromkeys(refusing, "too large"))
    np.savez(tmp_path / "iris.npz", x=IRIS[0], y=IRIS[1])
    result = CliRunner().invoke(main, ["train", str(tmp_path / "iris.npz"), "-o", str(tmp_path / "model")])
    assert "paillier clients will refuse this model: too large" in result.stderr
    assert (tmp_path / "model").exists() == (len(refusing) == 1)
