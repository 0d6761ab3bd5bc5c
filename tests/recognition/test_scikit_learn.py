import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import deadpan
from deadpan import UsageError

WINE = load_wine(return_X_y=True)
CLASSIFIERS = [KNeighborsClassifier(), SVC(), SVC(kernel="linear"), LogisticRegression()]
PIPELINES = [
    *(make_pipeline(StandardScaler(), classifier) for classifier in CLASSIFIERS),
    *(make_pipeline(StandardScaler(), PCA(6), classifier) for classifier in CLASSIFIERS),
    make_pipeline(StandardScaler(), KNeighborsClassifier(p=1)),
    make_pipeline(deadpan.FLDA(), SVC()),
    KNeighborsClassifier(3),
    SVC(),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [deadpan.FLDA(), deadpan.PrivateClassifier(suite="plain")])
def test_check_estimator(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize("estimator", PIPELINES, ids=str)
def test_a_converted_model_agrees_with_its_estimator(estimator):
    agreed = []
    for rows, labels in WINE, load_breast_cancer(return_X_y=True):
        fitted = clone(estimator).fit(rows[::2], labels[::2])
        model = deadpan.from_sklearn(fitted, rows)
        agreed += [
            model.predict(row) == str(label) for row, label in zip(rows, fitted.predict(rows), strict=True)
        ]
    assert np.mean(agreed) >= 0.99


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (AdaBoostClassifier(n_estimators=2), "AdaBoostClassifier.*cannot be converted.*deadpan.trace"),
        (KNeighborsClassifier(weights="distance"), "uniform"),
        (SVC(kernel="poly"), "linear or rbf"),
        (make_pipeline(PowerTransformer(), SVC()), "affine"),
    ],
)
def test_what_cannot_be_converted_is_refused(estimator, message):
    with pytest.raises(UsageError, match="not a fitted"):
        deadpan.from_sklearn(clone(estimator), WINE[0])
    with pytest.raises(UsageError, match=message):
        deadpan.from_sklearn(estimator.fit(*WINE), WINE[0])


def test_a_private_classifier_in_cross_validation():
    rows, labels = WINE[0][::6], np.array(["x", "y", "z"])[WINE[1][::6]]
    private, plain = (
        cross_val_score(make_pipeline(StandardScaler(), last), rows, labels, cv=2)
        for last in (deadpan.PrivateClassifier(LogisticRegression(), suite="ot"), LogisticRegression())
    )
    assert private.tolist() == plain.tolist()


def test_face_features_in_a_pipeline():
    faces = deadpan.synthetic_faces(8, 2, size=50)
    features = deadpan.FaceFeatures("qlzm", size=(50, 50), align="none", grid=3)
    pipeline = make_pipeline(features, deadpan.FLDA(), KNeighborsClassifier(1))
    assert cross_val_score(pipeline, faces.inputs, faces.labels, cv=2).mean() > 0.8


def test_a_value_outside_the_range_is_reported_and_the_other_rows_go_on(tmp_path):
    data = deadpan.Dataset([[-1.0, 0.5], [1.0, -0.5]], ["left", "right"], columns=["x", "y"])
    model = deadpan.train(data, k=1, reduce="none", range="-2:2", levels=5)
    assert model.card.encode([-2.4, 1.4]).vector.tolist() == [0, 3]
    (tmp_path / "rows.csv").write_text("note,Y,X\na,0,-2\nb,0,2.6\nc,0,many\nd,0,2\n")
    first, far, text, last = model.card.queries(tmp_path / "rows.csv")
    assert (first.vector.tolist(), last.vector.tolist(), last.place) == ([0, 2], [4, 2], {"row": 4})
    assert far.error == "x lies outside the model's range, -2 to 2" and "line 4" in text.error
    for bad in [0, np.nan], [0, 1e308], [0, 0, 0], ["a", "b"]:
        with pytest.raises(UsageError):
            model.predict(bad)


def test_the_public_range_quotes_no_example():
    inputs = deadpan.train(WINE).card.inputs
    nudged = deadpan.train((WINE[0] * (1 + 1e-7), WINE[1])).card.inputs
    assert np.mean(np.equal(inputs.low, nudged.low)) > 0.9


@pytest.mark.parametrize("classifier", [KNeighborsClassifier(), KNeighborsClassifier(p=1), SVC()], ids=repr)
def test_the_card_does_not_follow_a_scalers_factors(classifier):
    rows = np.random.default_rng(0).normal(size=(60, 3)) * [1, 10, 100]
    scaled = [
        make_pipeline(StandardScaler(), classifier).fit(part, part[:, 0] > 0) for part in (rows, rows[:40])
    ]
    assert len({deadpan.from_sklearn(fitted, rows, levels=4096).card for fitted in scaled}) == 1


def test_a_private_classifier_answers_a_row_well_beyond_its_training_rows():
    rows = np.linspace(-1, 1, 40)[:, None]
    private = deadpan.PrivateClassifier(LogisticRegression(), suite="plain").fit(rows, rows[:, 0] > 0)
    assert private.predict([[-12.0], [12.0]]).tolist() == [False, True]
