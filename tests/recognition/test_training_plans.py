import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestCentroid
from sklearn.svm import SVC, SVR

import deadpan
from deadpan import UsageError, packing
from deadpan.recognition.card import Card
from deadpan.recognition.training.classifiers import NAMES, hi_svr
from deadpan.recognition.training.examples import prepare
from deadpan.recognition.training.training import fit

SMALL = {"size": 40, "align": "none"}
FACES, UNSEEN = (deadpan.synthetic_faces(n, 3, size=40, seed=n) for n in (14, 8))


def answers(plan, vectors):
    return np.array([plan.evaluate(vector) for vector in vectors])


@pytest.mark.parametrize("classifier", NAMES)
@pytest.mark.parametrize("reduce", ["flda", "pca", "none"])
@pytest.mark.parametrize("features", ["soft-pmh", "pixels", "qlzm"])
def test_every_combination_learns_and_survives_its_file(features, reduce, classifier, tmp_path):
    options = {"k": 3} if "knn" in classifier else {}
    options |= {} if features == "pixels" else {"grid": 4, "block": 3}
    deadpan.train(FACES, features=features, reduce=reduce, classifier=classifier, **SMALL, **options).save(
        tmp_path / "m"
    )
    model = deadpan.Model.load(tmp_path / "m")
    given = [model.predict(face) for face in UNSEEN.inputs]
    if model.card.classes:
        assert np.mean(given == UNSEEN.labels) > 0.6
    else:
        assert np.corrcoef([answer["valence"] for answer in given], UNSEEN.targets["valence"])[0, 1] > 0.5


def scaled_svc(rows, labels):
    return SVC(kernel="linear", C=2 / rows.var(axis=0).sum()).fit(rows, labels)


REFERENCES = {
    "linear-svm": scaled_svc,
    "rbf-svm": lambda rows, labels: SVC(C=3, gamma=0.5 / rows.var(axis=0).sum()).fit(rows, labels),
    "nearest-mean": NearestCentroid().fit,
    "knn": KNeighborsClassifier(metric="manhattan").fit,
}


@pytest.mark.filterwarnings("ignore:self.within_class")
@pytest.mark.parametrize("classifier", REFERENCES)
def test_plans_agree_with_scikit_learn_on_real_faces(classifier, shared_data):
    examples = prepare(
        shared_data / "wild.csv", features="qlzm", reduce="none", classifier=classifier, align="none"
    )
    agreed = []
    for fold in range(3):
        held = np.arange(len(examples.vectors)) % 3 == fold
        seen, unseen = examples.take(~held), examples.vectors[held]
        # scikit-learn takes tied neighbours in gallery order, so the gallery is sorted by class for it.
        order = np.argsort(seen.answers, kind="stable")
        expected = REFERENCES[classifier](seen.vectors[order].astype(float), seen.answers[order]).predict(
            unseen
        )
        agreed += list(answers(fit(seen), unseen)[:, 0] == expected)
    assert np.mean(agreed) >= 0.99


def test_knn_regression_weights_by_inverse_distance():
    options = {"features": "qlzm", "classifier": "knn-regression", "k": 42, "grid": 3, **SMALL}
    examples = prepare(FACES, **options)
    unseen = [examples.card.encode(face).vector for face in UNSEEN.inputs]
    reference = KNeighborsRegressor(42, weights="distance", metric="manhattan").fit(
        examples.vectors, examples.answers
    )
    assert abs(answers(fit(examples), unseen) - reference.predict(unseen)).max() < 1.5


def test_hi_svr_equals_the_kernel_machine(monkeypatch):
    monkeypatch.setattr(hi_svr, "_search", lambda *_: (1, 0.1, 0))
    examples = prepare(FACES, features="qlzm", classifier="hi-svr", grid=3, **SMALL)
    unseen = np.array([examples.card.encode(face).vector for face in UNSEEN.inputs])
    seen, kernel = (np.minimum(x[:, None], examples.vectors).sum(axis=2) for x in (examples.vectors, unseen))
    variance = seen.diagonal().mean() - seen.mean()
    for values, ours in zip(examples.answers.T, answers(fit(examples), unseen).T, strict=True):
        svr = SVR(kernel="precomputed").fit(seen / variance, (values - values.mean()) / values.std())
        assert abs((ours - values.mean()) / values.std() - svr.predict(kernel / variance)).max() < 0.005


def test_the_gallery_is_projected_with_the_rounded_weights():
    options = {"features": "pixels", "reduce": "pca", "components": 10, "scale": 30, "threshold": 0}
    model = deadpan.train(FACES, **options, **SMALL)
    assert [model.predict(face) for face in FACES.inputs] == list(FACES.labels)  # at a distance of exactly 0


def test_a_threshold_is_a_distance_between_inputs():
    options = {"features": "pixels", "reduce": "pca", "components": 41, **SMALL}
    brighter = FACES.inputs[0] // 2 + FACES.inputs[1] // 2
    distance = min(np.linalg.norm(brighter.astype(float) - face) for face in FACES.inputs)
    assert deadpan.train(FACES, threshold=0.9 * distance, **options).predict(brighter) == "unknown"
    assert deadpan.train(FACES, threshold=1.1 * distance, **options).predict(brighter) != "unknown"


@pytest.mark.parametrize("classifier", ["logistic", "knn", "nearest-mean", "linear-svm", "rbf-svm"])
@pytest.mark.parametrize("rows", [[0, 1], [0, 0, 0, 1, 1, 1], [0] * 5 + [1] * 5 + [2]])
def test_few_or_repeated_images_give_a_working_model(rows, classifier):
    k = {"k": 1} if classifier == "knn" else {}
    model = deadpan.train(FACES.take(rows), classifier=classifier, **SMALL, **k)
    assert [model.predict(face) for face in FACES.inputs[:2]] == list(FACES.labels[:2])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (FACES, {"k": 43}, "k = 43 is above the gallery's size, 42"),
        (FACES, {"features": "qlzm-no"}, "grid of 9 is finer"),
        (FACES, {"features": "pixels", "k": 1, "scale": 1}, "zero; raise --scale"),
        (FACES, {"features": "pixels", "k": 1, "scale": 1e9}, "lower --scale"),
        (FACES, {"features": "pixels", "k": 1, "scale": 1e15}, "lower --scale"),
        (FACES, {"features": "pixels", "grid": 3}, "--grid does not apply"),
        (FACES, {"components": 3}, "at most 2 components"),
        (FACES, {"classifier": "rbf-svm", "k": 3}, "-k"),
        (FACES, {"features": "sift"}, "bad features 'sift'"),
        (FACES, {"size": "0x9"}, "bad size"),
        (FACES, {"shrinkage": "nan"}, "bad shrinkage"),
        (FACES, {"neighbours": 3}, "neighbours"),
        (FACES, {"features": "vectors"}, "cannot read pictures"),
        (FACES, {"classifier": "hi-svr", "target": "age"}, "no target named age"),
        (FACES.take([0, 3]), {}, "at least two classes"),
        ((FACES.inputs[:1] * 4, list("abab")), {}, "the same"),
        ((FACES.inputs, FACES.labels), {"classifier": "hi-svr"}, "holds 'happiness'"),
        ((FACES.inputs, FACES.labels[1:]), {}, "42 inputs"),
    ],
)
def test_a_mistake_is_named(data, options, message):
    with pytest.raises(UsageError, match=message):
        deadpan.train(data, **SMALL | options)


CARDS = [deadpan.train(FACES, classifier=classifier, **SMALL).card for classifier in ("knn", "hi-svr")]


@given(st.sampled_from(CARDS), st.tuples(*[st.integers(-(2**4000), 2**4000)] * 2))
def test_any_integers_decode(card, answer):
    decoded = card.decode(answer)
    assert decoded in card.classes if card.classes else np.isfinite(list(decoded.values())).all()


@pytest.mark.parametrize(
    "change",
    [
        {"size": [9000, 9000]},
        {"window": 0},
        {"path": "x"},
        {"features": {"type": "qlzm", "grid": 2, "block": 3, "order": 9}},
    ],
)
def test_a_card_past_its_bounds_does_not_decode(change):
    fields = msgspec.to_builtins(CARDS[0])
    assert packing.unpack(packing.pack(fields), Card) == CARDS[0]
    fields["inputs"] |= change
    with pytest.raises(ValueError):
        packing.unpack(packing.pack(fields), Card)


def test_a_card_must_fit_its_plan():
    with pytest.raises(UsageError, match="different inputs"):
        deadpan.Model(CARDS[0], deadpan.train(FACES, features="pixels", **SMALL).plan)
    with pytest.raises(UsageError, match="different answers"):
        deadpan.Model(CARDS[0], deadpan.train(FACES.take([0, 1]), **SMALL).plan)
