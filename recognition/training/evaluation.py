"""Scoring the integer plan, which is what a private query computes: over folds, or on a test set."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from ...arithmetic import ceil_div
from ...errors import UsageError
from ...protocol.plan.plan import Plan
from ...protocol.plan.spec import Answer
from ...text import progress, some
from ..card import Card
from ..data.dataset import Dataset
from ..data.tables import is_number
from ..model import Model
from .copies import copy_groups
from .encoding import Encodings, encode_all, failures, left_out_line, remarks, usable
from .examples import Examples, describe, target_values
from .figures import Evaluation, class_figures, target_figures
from .folds import Fold, split
from .training import fit, train_measured

Answerer = Callable[[Plan, np.ndarray], Sequence[Answer]]
"""Answers vectors with a plan, under some suite."""
TASKS = 32


def cross_validate(
    examples: Examples, folds: int | str | None, seed: int, answer: Answerer, executor: Executor | None
) -> Evaluation:
    """Train and test on each fold. `executor` runs the folds, and changes no result."""
    splits = split(examples, folds, seed)
    examples = replace(train_measured(examples).examples, samples=None)  # rounded as `train` would
    # Each task carries the examples, so there are a few tasks of many folds.
    size = ceil_div(len(splits), TASKS) if executor else 1
    batches = [splits[start : start + size] for start in range(0, len(splits), size)]
    futures = [executor.submit(_run, examples, batch, answer) for batch in batches] if executor else []
    results = (f.result() for f in futures) if executor else (_run(examples, b, answer) for b in batches)
    try:
        answers = [found for batch in progress(results, "Evaluating", len(batches)) for found in batch]
    finally:
        for future in futures:
            future.cancel()

    card, rows = examples.card, np.concatenate([fold.test for fold in splits])
    if card.classes:
        units = np.concatenate([np.full(len(fold.test), fold.unit) for fold in splits])
        figures = class_figures(card.classes, examples.answers[rows], np.array(answers)[:, 0], units)
    else:
        figures = target_figures(
            _targets(card), _values(card, examples.answers[rows]), _values(card, answers)
        )
    notes = examples.notes
    if repeats := len(examples.copies) - len(np.unique(examples.copies)):
        notes += (f"{repeats:,} examples are copies of others",)
    if folds == "loo" and len(np.unique(examples.subjects)) < len(np.unique(examples.copies)):
        notes += ("loo trains on the tested subject's other images; --folds subjects does not",)
    return Evaluation(
        len(examples.vectors),
        len(splits),
        examples.left_out,
        [card.decode(answers[i]) for i in np.argsort(rows, kind="stable")],
        people_may_recur=not examples.subjects_known,
        data=examples.description,
        notes=notes,
        **figures,
    )


def _run(examples: Examples, folds: list[Fold], answer: Answerer) -> list[Answer]:
    answers = []
    for fold in folds:
        training = examples.take(np.setdiff1d(fold.pool, fold.test))
        if not examples.options.regression:
            for label in np.setdiff1d(examples.answers, training.answers):
                raise UsageError(f"the class {examples.card.classes[label]} is too small for the folds")
        answers += answer(fit(training), examples.vectors[fold.test])
    return answers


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
    found = encode_all(test, examples.card.inputs)
    tested = usable(found)[1]
    groups = copy_groups(np.concatenate([tested, examples.vectors]), are_pictures=examples.samples is None)
    is_copy = groups[len(tested) :] < len(tested)
    if is_copy.all() or (
        examples.card.classes and np.setdiff1d(examples.answers, examples.answers[~is_copy]).size
    ):
        return None
    model, trained = train_measured(examples.take(~is_copy))
    if model.card != examples.card:
        found = encode_all(test, model.card.inputs)

    result, notes = _score(model, test, dataset, found, answer), list(trained.notes)
    if trained.left_out:
        notes.append(f"in training, {left_out_line(trained.left_out)}")
    if is_copy.any():
        notes.append(f"did not train on {is_copy.sum():,} copies of test inputs")
    if test.subjects is not None and (
        shared := np.intersect1d(test.subjects, np.asarray(training.subjects)).size
    ):
        notes.append(f"{shared:,} subjects are in both splits; --folds keeps each on one side")
    return replace(
        result,
        people_may_recur=test.subjects is None,
        data=(*trained.description, *(line for line in result.data if line not in trained.description)),
        notes=tuple(dict.fromkeys([*notes, *result.notes])),
    )


def _score(model: Model, test: Dataset, whole: Dataset, found: Encodings, answer: Answerer) -> Evaluation:
    card, rows = model.card, np.array([row for row, _ in found])
    answered = np.array([not query.error for _, query in found])
    notes = (*test.notes, *remarks(found))
    if card.classes:
        classes, truth = _class_indices(card, test)
        if strangers := classes[len(card.classes) :]:
            notes += (f"the model cannot answer {some(strangers)}",)
        answers = answer(model.plan, usable(found)[1])
        given = np.full(len(rows), -1)
        given[answered] = np.array(answers)[:, 0]
        figures = class_figures(
            classes, truth[rows], given, rows if test.subjects is None else test.subjects[rows]
        )
    else:
        # A model's only target need not have the name that the data gives it.
        sole = len(card.targets) == 1 and len(test.targets) <= 1
        truth = np.column_stack(list(target_values(test, () if sole else tuple(_targets(card))).values()))
        answers = answer(model.plan, usable(found)[1])
        figures = target_figures(_targets(card), truth[rows[answered]], _values(card, answers))
    decoded = map(card.decode, answers)
    return Evaluation(
        len(rows),
        1,
        failures(found),
        [next(decoded) if has_answer else None for has_answer in answered],
        data=describe(test, whole, "testing on", targets=_targets(card)),
        notes=notes,
        **figures,
    )


def _class_indices(card: Card, test: Dataset) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the model's classes followed by any others in the data, and each label's place among them."""
    if test.labels is None:
        raise UsageError("the model answers with classes, and the data has numeric targets")

    def plain(name: str) -> str | float:
        return float(name) if is_number(name) else name.casefold()

    labels, positions = np.unique(test.labels, return_inverse=True)
    known = {plain(name): name for name in card.classes} | {name: name for name in card.classes}
    names = [known.get(label) or known.get(plain(label)) or str(label) for label in labels.tolist()]
    if set(names).isdisjoint(card.classes):
        raise UsageError(f"the data has the classes {some(names)}, and the model {some(card.classes)}")
    classes = tuple(dict.fromkeys([*card.classes, *names]))
    return classes, np.array([classes.index(name) for name in names])[positions]


def _targets(card: Card) -> list[str]:
    return [target.name for target in card.targets]


def _values(card: Card, steps: Sequence[Answer] | np.ndarray) -> np.ndarray:
    return np.array(steps, float) * [t.step for t in card.targets] + [t.low for t in card.targets]
