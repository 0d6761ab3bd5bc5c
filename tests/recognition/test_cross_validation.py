import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

import deadpan
from deadpan.cli import main
from deadpan.recognition.training.evaluation.cross_validation import cross_validate
from deadpan.recognition.training.examples import prepare
from deadpan.recognition.training.examples.folds import split

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.choice(3, 150, p=[0.5, 0.3, 0.2])
SUBJECTS = RANDOM.integers(60, size=150)
ROWS = RANDOM.normal(size=(150, 5)) + LABELS[:, None] * 0.7
DATA = ROWS, LABELS, SUBJECTS


@given(st.sampled_from([None, 2, 7, "subjects"]), st.integers(0, 99))
def test_folds_test_each_row_once_and_never_split_a_subject(folds, seed):
    splits = split(prepare(DATA), folds, seed)
    assert sorted(np.concatenate([fold.test for fold in splits])) == list(range(150))
    assert sum(len(set(SUBJECTS[fold.test])) for fold in splits) == len(set(SUBJECTS))
    if folds != "subjects":
        assert all(set(LABELS[fold.test]) == {0, 1, 2} for fold in splits)


def test_subsets_are_balanced_and_repeat_no_subject():
    splits = split(prepare(DATA), "subsets", 0)
    assert len({tuple(fold.pool) for fold in splits}) == 10
    for fold in splits:
        assert (
            len(set(SUBJECTS[fold.pool])) == len(fold.pool) and len(set(np.bincount(LABELS[fold.pool]))) == 1
        )


def test_a_subject_is_never_learnt_from():
    twins = np.repeat(RANDOM.normal(size=(60, 5)), 2, axis=0), np.arange(120) // 2 % 2, np.arange(120) // 2
    assert deadpan.evaluate(twins, folds="loo", k=1, reduce="none").accuracy == 1
    assert deadpan.evaluate(twins, folds="subjects", k=1, reduce="none").accuracy < 0.7


def test_figures_equal_scikit_learns():
    result = deadpan.evaluate(DATA, folds="loo", k=3, reduce="none")
    given = np.array(result.predictions, int)
    assert result.accuracy == np.mean(given == LABELS)
    assert result.unweighted_accuracy == pytest.approx(balanced_accuracy_score(LABELS, given))
    assert result.confusion == confusion_matrix(LABELS, given).tolist()
    assert result.standard_error == pytest.approx(np.std(given == LABELS, ddof=1) / np.sqrt(150))


def test_regression_reports_correlation():
    truth = ROWS.sum(axis=1)
    result = deadpan.evaluate((ROWS, truth), folds=3)
    given = [prediction["target"] for prediction in result.predictions]
    assert result.correlation["target"] == pytest.approx(np.corrcoef(truth, given)[0, 1])
    assert result.rmse["target"] == pytest.approx(np.sqrt(np.mean((truth - given) ** 2)))
    assert result.correlation["target"] > 0.95 and "accuracy" not in result.summary()


def test_an_executor_or_a_private_suite_changes_nothing():
    with ThreadPoolExecutor(2) as pool:
        assert deadpan.evaluate(DATA, folds="subjects", executor=pool) == deadpan.evaluate(
            DATA, folds="subjects"
        )
    few = ROWS[:30], LABELS[:30]
    assert deadpan.evaluate(few, folds=2, suite="ot") == deadpan.evaluate(few, folds=2)


def test_the_answers_come_from_the_suite():
    result = cross_validate(prepare(DATA), 2, 0, lambda plan, rows: [(2,)] * len(rows), None)
    assert set(result.predictions) == {"2"}


@pytest.mark.parametrize(
    ("folds", "message"), [(40, "the class 2 is too small"), (1, "from 2 up"), ("all", "from 2 up")]
)
def test_impossible_folds_are_named(folds, message):
    with pytest.raises(deadpan.UsageError, match=message):
        deadpan.evaluate(DATA, folds=folds)


def test_the_default_pipeline_on_real_faces(shared_data):
    assert deadpan.evaluate(shared_data / "wild.csv", folds=5).accuracy >= 0.75


NOISE = RANDOM.normal(size=(80, 5)), np.arange(80) % 2
NEAREST = {"k": 1, "reduce": "none"}


@pytest.mark.parametrize("folds", [None, "loo", "subjects"])
def test_copies_stay_together(folds):
    result = deadpan.evaluate((np.tile(NOISE[0], (2, 1)), np.tile(NOISE[1], 2)), folds=folds, **NEAREST)
    assert result.accuracy < 0.7 and "80 examples are copies of others" in result.notes
    assert result.people_may_recur and "same people" in str(result)
    assert not deadpan.evaluate(DATA, folds=2).people_may_recur


def test_equal_rows_of_a_coarse_table_are_not_copies():
    rows = RANDOM.integers(2, size=(100, 2))
    result = deadpan.evaluate((rows, rows.all(axis=1)), **NEAREST)
    assert (result.folds, result.accuracy) == (10, 1)


def test_a_given_test_split_is_scored_and_never_trained_on():
    splits = np.where(np.arange(150) < 100, "train", "test")
    data, model = (
        deadpan.Dataset(ROWS, LABELS, splits=splits),
        deadpan.train((ROWS[:100], LABELS[:100]), **NEAREST),
    )
    expected = [model.predict(row) for row in ROWS[100:]]
    assert [deadpan.train(data, **NEAREST).predict(row) for row in ROWS[100:]] == expected
    assert deadpan.evaluate(data, **NEAREST).predictions == expected
    assert deadpan.evaluate(data, model=model, suite="ot").predictions == expected
    assert deadpan.evaluate(data, folds=3, **NEAREST).examples == 150


def test_copies_of_test_inputs_are_not_trained_on():
    rows = [*range(80), *range(40)]
    data = deadpan.Dataset(NOISE[0][rows], NOISE[1][rows], splits=["train"] * 80 + ["test"] * 40)
    result = deadpan.evaluate(data, **NEAREST)
    assert result.examples == 40 and result.accuracy < 0.75


def test_a_saved_model_is_scored_and_no_answer_counts_as_wrong(tmp_path):
    data = deadpan.Dataset([[0, 5], [1, 5]], ["low", "high"], columns=["x", "y"])
    deadpan.train(data, range=(0, 9), **NEAREST).save(tmp_path / "model")
    (tmp_path / "t.csv").write_text("y,x,label\n5,0,LOW\n5,1,high\n5,99,high\n5,1,other\n")
    command = ["evaluate", str(tmp_path / "t.csv"), "--model", str(tmp_path / "model")]
    result = json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout)
    assert (result["examples"], result["accuracy"], result["unanswered"]) == (4, 0.5, [1, 0, 0])
    assert "1 got no answer" in CliRunner().invoke(main, command).stdout
    assert "k does not apply" in CliRunner().invoke(main, [*command, "-k", "3"]).stderr


def test_a_saved_regressor_is_scored():
    data = ROWS, ROWS.sum(axis=1)
    assert deadpan.evaluate(data, model=deadpan.train(data)).rmse["target"] < 0.2 * data[1].std()
