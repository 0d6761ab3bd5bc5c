"""The network, the choice of classifier, and the answers that admit doubt."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import deadpan
from deadpan.cli import main
from deadpan.parties import training
from deadpan.parties.local import answers
from deadpan.protocol.suite import SUITES
from deadpan.recognition.training import backpropagation
from deadpan.recognition.training.examples import prepare
from deadpan.recognition.training.training import train_measured


def blobs(count, seed):
    """Four overlapping classes, which straight lines part as well as anything can."""
    labels = np.arange(count) % 4
    return np.random.default_rng(seed).normal(size=(count, 4)) + 1.8 * np.eye(4)[labels], labels


def quadrants(count, seed):
    rows = np.random.default_rng(seed).normal(size=(count, 3))
    return rows, rows[:, 0] * rows[:, 1] > 0


def people(count, seed):
    random = np.random.default_rng(seed)
    labels = np.arange(count).repeat(5)
    return 0.01 * (
        random.normal(size=(count, 8))[labels] + 0.2 * random.normal(size=(len(labels), 8))
    ), labels


def predictions(model, rows):
    return np.array([model.predict(row) for row in rows])


def test_gradients_equal_finite_differences():
    random, recipe = np.random.default_rng(0), backpropagation.Recipe(1, 0, 0, 0, 0, 0)
    parameters = [random.normal(size=shape) for shape in ((4, 5), 5, (5, 3), 3)]
    inputs, targets = random.normal(size=(6, 4)), np.eye(3)[np.arange(6) % 3]

    def loss(first, first_offsets, second, second_offsets):
        logits = np.maximum(inputs @ first + first_offsets, 0) @ second + second_offsets
        return np.mean(np.log(np.exp(logits).sum(axis=1)) - (logits * targets).sum(axis=1))

    for i, gradient in enumerate(backpropagation._gradients(parameters, inputs, targets, recipe, random)):
        step, moved = 1e-7 * random.normal(size=gradient.shape), list(parameters)
        moved[i] = parameters[i] + step
        assert loss(*moved) - loss(*parameters) == pytest.approx(np.vdot(gradient, step), rel=1e-3)


def test_a_network_is_chosen_only_where_it_is_clearly_better():
    model, examples = train_measured(prepare(quadrants(400, 0)))
    rows, labels = quadrants(300, 1)
    assert examples.notes[-1].startswith("chose mlp") and model.agreement >= 0.995
    assert np.mean(predictions(model, rows) == labels.astype(str)) > 0.9
    for data in blobs(400, 0), quadrants(100, 0):
        assert train_measured(prepare(data)).examples.notes[-1].startswith("chose logistic")
    named = train_measured(prepare(quadrants(400, 0), classifier="logistic")).examples
    assert named.options.classifier == "logistic" and not named.notes


def test_cross_validation_trains_a_tables_network_as_train_does():
    assert deadpan.evaluate(quadrants(300, 0), classifier="mlp", folds=2).accuracy > 0.9


@pytest.mark.parametrize("classifier", ["logistic", "nearest-mean", "mlp"])
def test_unsure_takes_about_its_share_and_mostly_the_hard_inputs(classifier):
    model = deadpan.train(blobs(500, 0), classifier=classifier, unsure=0.3)
    result = deadpan.evaluate(blobs(600, 1), model=model)
    assert 0.23 < result.unsure < 0.37 and result.accuracy_when_sure > 0.84
    assert result.accuracy == pytest.approx((1 - result.unsure) * result.accuracy_when_sure)
    assert "unsure of" in str(result) and "unsure" in result.predictions


def test_top_reveals_the_best_classes_in_order_and_the_default_only_one():
    data, rows = blobs(200, 0), [[3, 1.5, 0, -1], [-1, 0, 1.5, 3]]
    model, plain = deadpan.train(data, top=3), deadpan.train(data)
    ranked = [model.card.ranking(model.plan.evaluate(model.card.encode(row).vector)) for row in rows]
    assert ranked == [("0", "1", "2"), ("3", "2", "1")] and model.predict(rows[1]) == "3"
    assert plain.plan.spec.answer_length == 1 and plain.card.ranking((2,)) == ()
    result = deadpan.evaluate(data, top=2, folds=3)
    assert result.top == 2 and result.accuracy + 0.1 < result.top_accuracy < 1


@pytest.mark.parametrize("suite", ["ot", "lattice"])
def test_an_unsure_ranking_reveals_no_class_in_private_either(suite):
    rows, labels = blobs(100, 0)
    model = deadpan.train((rows, labels), hidden=8, top=2, unsure=0.5)
    vectors = np.array([model.card.encode(row).vector for row in rows[:12]])
    given = answers(model.plan, vectors, suite=suite, keys=None)
    assert list(given) == model.plan.evaluate_many(vectors)
    assert {answer for answer in given if 4 in answer} == {(4, 4)} != set(given)
    assert model.card.ranking((4, 4)) == ("unsure",)


@pytest.mark.parametrize("reduce", ["none", "pca", "flda"])
def test_a_false_accept_rate_holds_for_strangers(reduce):
    rows, labels = people(150, 0)
    model = deadpan.train((rows, labels), false_accept=0.1, reduce=reduce)
    assert 0.04 < np.mean(predictions(model, people(600, 1)[0][::5]) != "unknown") < 0.17
    assert list(predictions(model, rows[:20] + 0.0005)) == list(labels[:20].astype(str))


def test_a_threshold_is_in_the_tables_own_units():
    model = deadpan.train(([[0, 0], [3, 0], [0, 40], [3, 40]], list("abcd")), threshold=0.5, reduce="none")
    assert list(predictions(model, [[0.3, 0.3], [0.4, 0.4]])) == ["a", "unknown"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unsure": 10}, "bad unsure"),
        ({"top": 5}, "more than the 4 classes"),
        ({"top": 2, "k": 3}, "are for .*logistic"),
        ({"false_accept": 0.001}, "needs 999 examples"),
        ({"false_accept": 0.1, "threshold": 1}, "not both"),
        ({"false_accept": 0.1, "k": 3}, "needs k = 1"),
        ({"hidden": 8, "classifier": "knn"}, "needs --classifier mlp"),
    ],
)
def test_options_that_cannot_be_met_are_refused(options, message):
    with pytest.raises(deadpan.UsageError, match=message):
        deadpan.train(blobs(40, 0), **options)


def test_python_warns_of_a_model_that_no_client_would_query(monkeypatch):
    monkeypatch.setattr(training, "refusals", lambda spec: dict.fromkeys(SUITES, "too large"))
    with pytest.warns(UserWarning, match=r"no client would query this model \(too large\)"):
        deadpan.train(blobs(40, 0))


def test_the_commands_say_what_was_chosen_and_score_the_doubt(tmp_path):
    table, model = str(tmp_path / "table.csv"), str(tmp_path / "m")
    np.savetxt(table, np.column_stack(blobs(100, 0)), "%g", ",", header="a,b,c,d,label", comments="")
    trained = CliRunner().invoke(main, ["train", table, "--unsure", "0.2", "--top", "2", "-o", model])
    assert "chose logistic" in trained.output
    figures = json.loads(CliRunner().invoke(main, ["evaluate", table, "--model", model, "--json"]).stdout)
    assert figures["top"] == 2 and 0.05 < figures["unsure"] < 0.35
