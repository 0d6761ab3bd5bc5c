"""From examples to a model: the settings are chosen, and then the classifier is fitted and rounded."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...errors import UsageError
from ...protocol.plan.plan import Plan
from ..model import Model
from . import agreement
from .classifiers import find_classifier
from .examples.examples import Examples
from .fitted import Fitted
from .scores import from_layers
from .space import fit_classifier
from .tuning.choice import choose_classifier
from .tuning.doubt import least_margin
from .tuning.threshold import choose_threshold

FINENESSES = (1, 4, 16, 64)
FEWEST_PROBES, MOST_PROBES = 20, 400
LEAST_AGREEMENT = 0.95


class Trained(NamedTuple):
    """A model, and its examples as they were rounded for it."""

    model: Model
    examples: Examples


def train_measured(examples: Examples) -> Trained:
    """Fit a model, and round it ever more finely until it answers as it did in floating point."""
    if examples.classifier_is_open:
        examples = choose_classifier(examples)
    if examples.options.false_accept:
        examples = choose_threshold(examples)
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
        examples = examples.noting(problem)
    return Trained(Model(examples.card, plan, share), examples)


def fit(examples: Examples) -> Plan:
    """Fit a plan as finely as the examples say, without measuring it."""
    return _fit(examples).plan(examples.fineness)


def _fit(examples: Examples) -> Fitted:
    options = examples.options
    margin = least_margin(examples) if options.unsure else None
    fitted = fit_classifier(examples)
    if options.unsure or options.top:
        return from_layers(fitted.layers, examples, options.top or 1, margin)
    return fitted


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
