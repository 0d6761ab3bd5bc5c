"""From examples to a model: the settings are chosen, and then the classifier is fitted and rounded."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...errors import UsageError
from ...protocol.plan.plan import Plan
from ..model import Model
from . import agreement
from .examples.examples import Examples
from .fitted import Fitted
from .scores import from_layers
from .space import fit_classifier
from .tuning.choice import choose_classifier
from .tuning.doubt import least_margin
from .tuning.threshold import choose_threshold

FINER = (4, 16, 64)
FEWEST_PROBES, MOST_PROBES = 20, 400
LEAST_AGREEMENT = 0.95


class Trained(NamedTuple):
    """A model, and its examples as they were rounded for it."""

    model: Model
    examples: Examples


class _Trial(NamedTuple):
    agreement: float
    plan: Plan
    examples: Examples


def train_measured(examples: Examples) -> Trained:
    """Fit a model, and round it ever more finely until it answers as it did in floating point."""
    if examples.classifier_is_open:
        examples = choose_classifier(examples)
    if examples.options.false_accept:
        examples = choose_threshold(examples)
    share, plan, examples = max(_rounding_trials(examples), key=lambda trial: trial.agreement)
    if share < agreement.WANTED:
        problem = f"rounded to integers, the model keeps only {share:.1%} of its answers"
        user_chose_rounding = examples.options.scale or examples.levels_given
        if share < LEAST_AGREEMENT and not user_chose_rounding:
            raise UsageError(f"{problem}; try --rescale, or take the logarithm of columns with long tails")
        examples = examples.with_note(problem)
    return Trained(Model(examples.card, plan, share), examples)


def _rounding_trials(examples: Examples) -> list[_Trial]:
    """Try ever finer plans, until one agrees well enough or no finer one is possible."""
    fitted = _fit(examples)
    trials = [_trial(examples, fitted, fineness=1)]
    for fineness in FINER:
        if trials[-1].agreement >= agreement.WANTED:
            break
        if finer := examples.with_more_levels():
            examples, fitted = finer, _fit(finer)
        elif examples.options.scale:
            break  # nothing is left to refine
        try:
            trials.append(_trial(examples, fitted, fineness))
        except UsageError:
            break  # the finer plan is past a limit
    return trials


def _trial(examples: Examples, fitted: Fitted, fineness: int) -> _Trial:
    plan = fitted.plan(fineness)
    return _Trial(_agreement(examples, fitted, plan), plan, replace(examples, fineness=fineness))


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
    sample = agreement.sample(len(examples.vectors), fitted.work, FEWEST_PROBES, MOST_PROBES)
    rows = examples.take(sample).unrounded
    near = agreement.nearby(rows, rows)
    # A face's features are integers by definition, where a table's numbers are not.
    probes = np.concatenate([rows, near if examples.is_table else np.rint(near)])
    steps = examples.options.declaration.target_steps
    vectors, tolerance = np.rint(probes).astype(np.int64), agreement.VALUE_TOLERANCE * steps
    return float(agreement.matches(plan, vectors, fitted.predict(probes), tolerance).mean())
