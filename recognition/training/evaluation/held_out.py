"""Scoring a model on a test set. An input that gets no answer counts as wrong."""

from dataclasses import replace

import numpy as np

from ....errors import UsageError
from ....text import some
from ...card import Card
from ...data.dataset import Dataset
from ...data.tables import is_number
from ...model import Model
from ..examples.copies import copy_groups
from ..examples.encoding import Encodings, encode_all, failures, left_out_line, remarks, usable
from ..examples.examples import Examples
from ..examples.preparation import describe, target_values
from ..training import train_measured
from .figures import (
    NO_ANSWER,
    Answerer,
    Evaluation,
    class_figures,
    in_target_units,
    target_figures,
    target_names,
)


def score_model(model: Model, dataset: Dataset, answer: Answerer) -> Evaluation:
    """Score a trained model on the data's test split, or on all of it if it has none."""
    test = dataset.test_split() or dataset
    return _score(model, test, dataset, encode_all(test, model.card.inputs), answer)


def score_test_split(examples: Examples, dataset: Dataset, answer: Answerer) -> Evaluation | None:
    """Train on the examples, less any copies of test inputs, and score the data's test split.

    The result is None if a class has nothing but such copies.
    """
    test, training = dataset.test_split(), dataset.training_split()
    assert test
    encodings = encode_all(test, examples.card.inputs)
    _, tested = usable(encodings)
    groups = copy_groups(np.concatenate([tested, examples.vectors]), are_pictures=not examples.is_table)
    is_copy = groups[len(tested) :] < len(tested)  # its first copy is among the tests
    originals = examples.take(~is_copy)
    if is_copy.all() or examples.classes_missing_from(originals):
        return None
    model, trained = train_measured(originals)
    if model.card != examples.card:
        encodings = encode_all(test, model.card.inputs)

    result, notes = _score(model, test, dataset, encodings, answer), list(trained.notes)
    if trained.left_out:
        notes.append(f"in training, {left_out_line(trained.left_out)}")
    if is_copy.any():
        notes.append(f"did not train on {is_copy.sum():,} copies of test inputs")
    if test.subjects is not None:
        shared = np.intersect1d(test.subjects, np.asarray(training.subjects))
        if shared.size:
            notes.append(f"{shared.size:,} subjects are in both splits; --folds keeps each on one side")
    return replace(
        result,
        people_may_recur=test.subjects is None,
        data=(*trained.description, *(line for line in result.data if line not in trained.description)),
        notes=tuple(dict.fromkeys([*notes, *result.notes])),
    )


def _score(model: Model, test: Dataset, whole: Dataset, encodings: Encodings, answer: Answerer) -> Evaluation:
    """Answer the encoded inputs of `test`, which is a part of the `whole` data set, and score them."""
    card, rows = model.card, np.array([row for row, _ in encodings])
    answered = np.array([not query.error for _, query in encodings])
    _, vectors = usable(encodings)
    notes = (*test.notes, *remarks(encodings))
    if card.classes:
        classes, truth = _class_indices(card, test)
        if new_classes := classes[len(card.classes) :]:
            notes += (f"the model cannot answer {some(new_classes)}",)
        answers = answer(model.plan, vectors)
        given = np.full((len(rows), len(answers[0])), NO_ANSWER)
        given[answered] = answers
        units = rows if test.subjects is None else test.subjects[rows]
        figures = class_figures(classes, truth[rows], given, units)
    else:
        # A model's only target need not have the name that the data gives it.
        has_one_target = len(card.targets) == 1 and len(test.targets) <= 1
        columns = target_values(test, wanted=() if has_one_target else tuple(target_names(card)))
        truth = np.column_stack(list(columns.values()))
        answers = answer(model.plan, vectors)
        figures = target_figures(target_names(card), truth[rows[answered]], in_target_units(card, answers))
    decoded = map(card.decode, answers)
    return Evaluation(
        len(rows),
        1,
        failures(encodings),
        [next(decoded) if has_answer else None for has_answer in answered],
        data=describe(test, whole, "testing on", targets=target_names(card)),
        notes=notes,
        **figures,
    )


def _class_indices(card: Card, test: Dataset) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the model's classes followed by any others in the data, and each label's place among them."""
    if test.labels is None:
        raise UsageError("the model answers with classes, and the data has numeric targets")

    def plain(name: str) -> str | float:
        """Return a key under which "Happy" matches "happy", and "1.0" matches "1"."""
        return float(name) if is_number(name) else name.casefold()

    labels, positions = np.unique(test.labels, return_inverse=True)
    known = {plain(name): name for name in card.classes} | {name: name for name in card.classes}
    names = [known.get(label) or known.get(plain(label)) or str(label) for label in labels.tolist()]
    if set(names).isdisjoint(card.classes):
        raise UsageError(f"the data has the classes {some(names)}, and the model {some(card.classes)}")
    classes = tuple(dict.fromkeys([*card.classes, *names]))
    return classes, np.array([classes.index(name) for name in names])[positions]
