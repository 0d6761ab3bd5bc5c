"""Each family that `from_sklearn` takes keeps its answers, in the clear and in private."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, naive_bayes
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_digits, load_linnerud, load_wine
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestCentroid
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import deadpan
from deadpan import UsageError
from deadpan.parties.local import answers
from deadpan.recognition.scikit import refinement

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
WINE, DIABETES = load_wine(return_X_y=True), load_diabetes(return_X_y=True)


@pytest.fixture(autouse=True)
def few_probes(monkeypatch):
    monkeypatch.setattr(refinement, "NEAR_POINTS", 200)
    np.random.seed(0)  # for the estimators, which have no random_state


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


def people(count=240):
    random = np.random.default_rng(0)
    age, city = random.integers(18, 80, count).astype(float), random.choice(["Oslo", "Lima", " Pune"], count)
    frame = pd.DataFrame({"name": [f"secret {n}" for n in range(count)], "age": age, "city": city})
    frame["deck"] = random.integers(1, 4, count)
    frame.loc[::7, "age"] = frame.loc[::11, "city"] = np.nan
    return frame, (age > 50) + (city == "Lima").astype(int) + (frame["deck"] == 2)


def encoded(final, encoder=None, numbers=None):
    encoder = encoder or OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    words = make_pipeline(SimpleImputer(strategy="most_frequent"), encoder)
    numbers = numbers or make_pipeline(SimpleImputer(), StandardScaler())
    columns = (words, ["city"]), (OneHotEncoder(drop="first"), ["deck"]), (numbers, ["age"])
    return make_pipeline(make_column_transformer(*columns), final)


def check(estimator, rows, targets):
    fitted = clone(estimator).fit(rows[::2], targets[::2])
    model = deadpan.from_sklearn(fitted, rows[::2])
    queries = rows.to_dict("records") if isinstance(rows, pd.DataFrame) else rows
    given, wanted = [model.predict(query) for query in queries], fitted.predict(rows)
    if is_classifier(fitted):
        agreed = np.array(given) == wanted.astype(str)
    else:
        agreed = abs(np.array([answer["target"] for answer in given]) - wanted) < 0.01 * np.ptp(wanted)
    assert agreed[::2].mean() >= 0.995 and agreed[1::2].mean() >= 0.98
    vector = model.card.encode(queries[1]).vector
    assert model.card.decode(answers(model.plan, [vector], suite="ot")[0]) == given[1]
    return model


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestClassifier(4, class_weight="balanced"),
        ensemble.GradientBoostingClassifier(n_estimators=3),
        scaled(PCA(3), DecisionTreeClassifier()),
        naive_bayes.GaussianNB(),
        naive_bayes.MultinomialNB(),
        scaled(naive_bayes.BernoulliNB()),
        NearestCentroid(priors="empirical"),
        NearestCentroid(metric="manhattan"),
        scaled(MLPClassifier((12, 8), max_iter=30)),
        KNeighborsClassifier(metric="cosine"),
        make_pipeline(PCA(3), KNeighborsClassifier(p=1)),
        make_pipeline(Normalizer("l1"), NearestCentroid()),
        scaled(Normalizer(), LogisticRegression()),
        OneVsRestClassifier(scaled(LogisticRegression())),
        scaled(OneVsRestClassifier(SVC())),
        GridSearchCV(scaled(LogisticRegression()), {"logisticregression__C": [0.01, 1]}, cv=2),
    ],
    ids=lambda estimator: "".join(str(estimator).split())[-40:],
)
def test_a_classifier_keeps_its_answers(estimator):
    check(estimator, *WINE)


@pytest.mark.parametrize(
    "estimator",
    [
        LinearRegression(),
        SVR(C=100),
        KNeighborsRegressor(),
        MLPRegressor(hidden_layer_sizes=(8,), max_iter=30),
        DecisionTreeRegressor(),
        ensemble.ExtraTreesRegressor(3, max_leaf_nodes=10),
        ensemble.GradientBoostingRegressor(n_estimators=10),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_regressor_keeps_its_answers(estimator):
    check(estimator, *DIABETES)


@pytest.mark.parametrize(
    "estimator",
    [
        encoded(LogisticRegression()),
        encoded(DecisionTreeClassifier(), OrdinalEncoder()),
        encoded(ensemble.HistGradientBoostingClassifier(max_iter=3, max_depth=3), numbers="passthrough"),
        make_pipeline(make_column_transformer((OrdinalEncoder(), ["deck"])), naive_bayes.CategoricalNB()),
    ],
    ids=["linear", "ordinal", "missing", "categorical"],
)
def test_categories_and_missing_values(estimator):
    assert "secret" not in repr(check(estimator, *people()).card)


def test_a_table_of_categories_is_read_as_its_frame_is(tmp_path):
    frame, labels = people()
    deadpan.from_sklearn(encoded(LogisticRegression()).fit(frame, labels), frame).save(tmp_path / "model")
    card = deadpan.Model.load(tmp_path / "model").card
    frame.astype({"deck": float}).to_csv(tmp_path / "rows.csv")
    read = [query.vector.tolist() for query in card.queries(tmp_path / "rows.csv")]
    assert read == [card.encode(row).vector.tolist() for _, row in frame.iterrows()]
    assert "city is none of" in card.encode({"age": 30, "city": "Rome", "deck": 1}).note
    with pytest.raises(UsageError, match="deck is '9'; the model knows 1"):
        card.encode({"age": 30, "city": "Oslo", "deck": 9})
    with pytest.raises(UsageError, match="age is not a number"):
        card.encode({"age": "old", "city": "Oslo", "deck": 1})


@pytest.mark.parametrize(
    "estimator",
    [
        DecisionTreeClassifier(max_depth=6),
        ensemble.RandomForestClassifier(3, max_depth=8, max_leaf_nodes=20),
        ensemble.GradientBoostingClassifier(n_estimators=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_trees_of_any_shape_look_alike(estimator):
    rows = np.random.default_rng(0).normal(size=(120, 20))
    stump, tangle = np.digitize(rows[:, 0], [-1, 0]), np.arange(120) % 3
    first, second = (deadpan.from_sklearn(clone(estimator).fit(rows, y), rows) for y in (stump, tangle))
    assert first.card == second.card and first.plan.spec == second.plan.spec


def test_one_vs_rest_keeps_the_ties_of_probabilities_that_round_to_one():
    rows, labels = load_digits(return_X_y=True)
    fitted = OneVsRestClassifier(naive_bayes.GaussianNB()).fit(rows, labels)
    certain = np.column_stack([member.predict_proba(rows)[:, 1] == 1 for member in fitted.estimators_])
    tied = rows[certain.sum(axis=1) > 1][:40]
    model = deadpan.from_sklearn(fitted, rows[:200])
    assert np.mean([int(model.predict(row)) for row in tied] == fitted.predict(tied)) >= 0.95


@pytest.mark.parametrize("half", [slice(0, None, 2), slice(1, None, 2)], ids=["without", "with"])
def test_a_regressor_on_few_rows_follows_a_far_one(half):
    rows, targets = load_linnerud(return_X_y=True)  # row 9 lies far from all the others
    fitted = LinearRegression().fit(rows[half], targets[half])
    answer = deadpan.from_sklearn(fitted, rows[half]).predict(rows[9])
    assert list(answer.values()) == pytest.approx(fitted.predict(rows)[9], rel=0.01)


def test_a_range_widens_for_one_far_row_without_quoting_it():
    rows = np.random.default_rng(0).normal(size=(60, 2))
    inputs = []
    for far in 30, 100:
        rows[0, 0] = far
        fitted = LinearRegression().fit(rows, rows.sum(axis=1))
        model = deadpan.from_sklearn(fitted, rows)
        assert model.predict([far, 0])["target"] == pytest.approx(far, rel=0.01)
        inputs.append(model.card.inputs)
    assert inputs[0] == inputs[1]


def test_a_private_classifier_runs_trees_unless_a_key_size_chooses_paillier():
    rows, labels = WINE[0][::20], WINE[1][::20]
    private = deadpan.PrivateClassifier(DecisionTreeClassifier(max_depth=2)).fit(rows, labels)
    assert private.predict(rows).tolist() == private.estimator_.predict(rows).tolist()
    with pytest.raises(UsageError, match="--suite ot"):
        private.set_params(key_bits=2048).predict(rows)


def test_a_face_pipeline_takes_pictures():
    faces = deadpan.synthetic_faces(4, 2, size=50)
    features = deadpan.FaceFeatures("qlzm", size=(50, 50), align="none", grid=2)
    fitted = make_pipeline(features, StandardScaler(), LogisticRegression()).fit(faces.inputs, faces.labels)
    model = deadpan.from_sklearn(fitted, faces.inputs)
    assert [model.predict(picture) for picture in faces.inputs] == fitted.predict(faces.inputs).tolist()


def test_a_refusal_names_the_setting_or_the_way_out():
    chain = np.arange(300.0)[:, None]
    deep = MLPRegressor(hidden_layer_sizes=(30,) * 25, max_iter=1)
    for fitted, rows, message in (
        (DecisionTreeClassifier().fit(chain, np.arange(300) % 2), chain, "lower max_depth"),
        (deep.fit(*DIABETES), DIABETES[0], "hidden_layer_sizes"),
        (PoissonRegressor().fit(*DIABETES), DIABETES[0], "log link"),
        (
            type("Net", (type("Module", (), {"__module__": "torch.nn"}),), {})(),
            chain,
            "PyTorch.*deadpan.trace",
        ),
    ):
        with pytest.raises(UsageError, match=message):
            deadpan.from_sklearn(fitted, rows)
