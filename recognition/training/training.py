"""From a data set to a model."""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, Unpack

import numpy as np
from threadpoolctl import ThreadpoolController

from ... import cores
from ...errors import UsageError
from ...protocol.plan.plan import Plan
from ..model import Model
from . import agreement
from .classifiers import find_classifier
from .examples import Data, Examples, prepare, warn_of
from .fitted import Fitted
from .options import TrainingOptions
from .space import Space

FINENESSES = (1, 4, 16, 64)
FEWEST_PROBES, MOST_PROBES = 20, 400
LEAST_AGREEMENT = 0.95
SMALL_MATRIX = 1000


class Trained(NamedTuple):
    """A model, and its examples as they were rounded for it."""

    model: Model
    examples: Examples


def train(data: Data, **options: Unpack[TrainingOptions]) -> Model:
    """Train a model on a path, a Dataset or (inputs, labels), with the options of `deadpan train`.

    Only the training split is used, if there is one. Images that had to be left out give a warning.
    """
    examples = prepare(data, **options)
    warn_of(examples.left_out)
    return train_measured(examples).model


def train_measured(examples: Examples) -> Trained:
    """Fit a model, and round it ever more finely until it answers as it did in floating point."""
    options, fitted, trials = examples.options, _fit(examples), []
    for fineness in FINENESSES:
        finer = examples.with_more_levels() if trials else None
        if finer:
            examples, fitted = finer, _fit(finer)
        elif trials and options.scale:
            break
        examples = replace(examples, fineness=fineness)
        try:
            plan = fitted.plan(fineness)
        except UsageError:
            if not trials:
                raise
            break  # the finer plan is past a limit
        trials.append((_agreement(examples, fitted, plan), plan, examples))
        if trials[-1][0] >= agreement.WANTED:
            break

    share, plan, examples = max(trials, key=lambda trial: trial[0])
    if share < agreement.WANTED:
        problem = f"rounded to integers, the model keeps only {share:.1%} of its answers"
        if share < LEAST_AGREEMENT and not (options.scale or examples.levels_given):
            raise UsageError(f"{problem}; try --rescale, or take the logarithm of columns with long tails")
        examples = replace(examples, notes=(*examples.notes, problem))
    return Trained(Model(examples.card, plan, share), examples)


def fit(examples: Examples) -> Plan:
    """Fit a plan as finely as the examples say, without measuring it."""
    return _fit(examples).plan(examples.fineness)


def _fit(examples: Examples) -> Fitted:
    with _blas_threads(len(examples.vectors)):
        return find_classifier(str(examples.options.classifier)).fit(Space(examples))


def _agreement(examples: Examples, fitted: Fitted, plan: Plan) -> float:
    """Return the share of the training rows, and of points near them, whose answer rounding keeps."""
    if fitted.predict is None:
        return 1.0
    rows = examples.take(
        agreement.sample(len(examples.vectors), fitted.work, FEWEST_PROBES, MOST_PROBES)
    ).unrounded
    near = agreement.nearby(rows, rows)
    # A face's features are integers by definition, where a table's numbers are not.
    probes = np.concatenate([rows, np.rint(near) if examples.samples is None else near])
    steps = find_classifier(str(examples.options.classifier)).target_steps
    vectors, tolerance = np.rint(probes).astype(np.int64), agreement.VALUE_TOLERANCE * steps
    return float(agreement.matches(plan, vectors, fitted.predict(probes), tolerance).mean())


def _blas_threads(rows: int) -> AbstractContextManager[Any]:
    """On small matrices BLAS's threads gain little, and on a busy machine they spin for each other."""
    return _blas().limit(limits=1 if rows <= SMALL_MATRIX else cores.threads())


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()
