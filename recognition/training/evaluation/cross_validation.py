"""Scoring a pipeline by training and testing it on each fold of the examples."""

from concurrent.futures import Executor
from dataclasses import replace
from itertools import chain

import numpy as np

from ....arithmetic import ceil_div
from ....errors import UsageError
from ....protocol.plan.spec import Answer
from ....text import progress
from ..examples.examples import Examples
from ..examples.folds import Fold, split
from ..training import fit, train_measured
from .figures import Answerer, Evaluation, class_figures, in_target_units, target_figures, target_names

TASKS = 32


def cross_validate(
    examples: Examples, folds: int | str | None, seed: int, answer: Answerer, executor: Executor | None
) -> Evaluation:
    """Train and test on each fold. `executor` runs the folds, and changes no result."""
    splits = split(examples, folds, seed)
    # The folds choose and round as `train` would. Each task carries the examples, and needs no samples.
    examples = replace(train_measured(examples).examples, samples=None)
    answers = _run_all(examples, splits, answer, executor)

    card, rows = examples.card, np.concatenate([fold.test for fold in splits])
    if card.classes:
        units = np.concatenate([np.full(len(fold.test), fold.unit) for fold in splits])
        figures = class_figures(card.classes, examples.answers[rows], np.array(answers), units)
    else:
        truth = in_target_units(card, examples.answers[rows])
        figures = target_figures(target_names(card), truth, in_target_units(card, answers))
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


def _run_all(
    examples: Examples, folds: list[Fold], answer: Answerer, executor: Executor | None
) -> list[Answer]:
    """Run the folds here, or on the executor as a few tasks of many folds, and show their progress."""
    size = ceil_div(len(folds), TASKS) if executor else 1
    batches = [folds[start : start + size] for start in range(0, len(folds), size)]
    futures = []
    if executor:
        futures = [executor.submit(_run, examples, batch, answer) for batch in batches]
        results = (future.result() for future in futures)
    else:
        results = (_run(examples, batch, answer) for batch in batches)
    try:
        return list(chain.from_iterable(progress(results, "Evaluating", len(batches))))
    finally:
        for future in futures:
            future.cancel()


def _run(examples: Examples, folds: list[Fold], answer: Answerer) -> list[Answer]:
    """Train on each fold, and return the answers to all their test rows."""
    answers = []
    for fold in folds:
        training = examples.take(np.setdiff1d(fold.pool, fold.test))
        if lost := examples.classes_missing_from(training):
            raise UsageError(f"the class {lost[0]} is too small for the folds")
        answers += answer(fit(training), examples.vectors[fold.test])
    return answers
