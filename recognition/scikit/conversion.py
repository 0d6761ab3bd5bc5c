"""Converting an estimator that scikit-learn has fitted to a model."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from msgspec import structs
from sklearn.base import is_classifier
from sklearn.preprocessing import Normalizer

from ...errors import UsageError
from ...protocol.plan.operations.selections import MAX_TARGETS
from ..card import Card, Target
from ..data.coding import Coding, unit_length
from ..data.dataset import default_target_names
from ..model import Model
from ..training.options import Options, within_limits
from .candidate import Candidate
from .families import find_family
from .normalizer import UNIT_RANGE, with_normalizer
from .preprocessing import Preprocessing
from .quantizer import Quantizer
from .refinement import Reference, refine
from .samples import Samples
from .steps import call_estimator, flatten_steps, run_steps
from .transformers import FaceFeatures

FEW_ROWS = 50
FEW_ROWS_MARGIN = 8
"""A few rows understate how far queries will lie, and a regressor's answer keeps changing out there."""


def from_sklearn(
    estimator: Any, X: Any, *, levels: int | None = None, range: tuple[float, float] | None = None
) -> Model:
    """Convert a fitted scikit-learn classifier or regressor, which may be in a Pipeline or a search.

    It may be linear, an SVM, kNN, nearest centroid, naive Bayes, an MLP, a tree, a forest, boosted trees, or
    one-vs-rest over those. A pipeline that begins with `FaceFeatures` gives a model that takes pictures.

    `X`, usually the training rows, sets each column's public range unless `range` does. The precision is
    raised until the model agrees with the estimator on 99.5% of X, and `agreement` on the model keeps the
    figure. If it cannot, UsageError gives the cause. `levels` fixes the precision of the inputs.
    """
    return convert(estimator, X, levels, range, margin=1)


def convert(
    estimator: Any, X: Any, levels: int | None, range: tuple[float, float] | None, margin: float
) -> Model:
    """Do the work of `from_sklearn`. Each column's range reaches `margin` times its span beyond the rows."""
    options = Options.parse({"levels": levels, "range": range, "features": "vectors"})
    options.with_defaults(vectors=True, labelled=True)
    steps = flatten_steps(estimator) or [estimator]
    find_family(steps[-1])  # refuses what cannot be converted before X is read
    limits, extractor = options.range, None
    if isinstance(steps[0], FaceFeatures):
        if limits:
            raise UsageError("`range` does not apply to pictures")
        extractor, *steps = steps
        X, limits = extractor.transform(X), (0.0, 1.0)

    samples = Samples(X, steps)
    reference = _reference(steps, samples)
    quantizer, candidates = _conversions(
        steps, samples, options.levels, limits, margin, takes_rows=extractor is None
    )
    best = refine(candidates, reference, quantizer)

    inputs = best.candidate.inputs
    if extractor:
        inputs = structs.replace(extractor.settings(), levels=inputs.levels)
    if reference.classifies:
        card = Card(inputs, tuple(str(name) for name in steps[-1].classes_))
    else:
        card = Card(inputs, targets=_targets(best.candidate, best.plan.spec.answer_length))
    return Model(within_limits(card), best.plan, best.agreement)


def _reference(steps: Sequence[Any], samples: Samples) -> Reference:
    """Wrap the estimator's own `predict`, which the conversions are measured against."""
    final = steps[-1]

    def predict(codes: np.ndarray) -> np.ndarray:
        answers = samples.call(lambda rows: final.predict(run_steps(steps[:-1], rows)), codes)
        return answers.reshape(len(codes), -1)

    outputs = predict(samples.codes[:1]).size
    if not is_classifier(final):
        if outputs > MAX_TARGETS:
            raise UsageError(f"the regressor has {outputs} outputs, and the limit is {MAX_TARGETS}")
        return Reference(samples.codes, predict, classifies=False)
    if outputs > 1:
        raise UsageError(
            "a multilabel or multi-output classifier cannot be converted; convert one for each output"
        )
    index = {label: position for position, label in enumerate(final.classes_.tolist())}

    def positions(codes: np.ndarray) -> np.ndarray:
        return np.array([[index[label]] for (label,) in predict(codes).tolist()])

    return Reference(samples.codes, positions, classifies=True)


def _conversions(
    steps: Sequence[Any],
    samples: Samples,
    levels: int | None,
    limits: tuple[float, float] | None,
    margin: float,
    *,
    takes_rows: bool,
) -> tuple[Quantizer, Iterator[Candidate]]:
    """Share out the steps between the client and the plan, and return the family's candidates."""
    *before, final = steps
    coding, codes = samples.coding, samples.codes
    # A Normalizer has no secrets, so a client that sends rows of numbers can run one that comes first.
    client_coding = coding
    if before and isinstance(before[0], Normalizer) and takes_rows and not coding.categories:
        norm = before.pop(0).norm
        client_coding, codes = structs.replace(coding, norm=norm), unit_length(codes, norm)

    affine_steps = list(takewhile(lambda step: not isinstance(step, Normalizer), before))
    transform = partial(samples.call, partial(run_steps, affine_steps)) if affine_steps else None
    preprocessing = Preprocessing(transform, codes, coding)
    if len(codes) < FEW_ROWS and not is_classifier(final):
        margin = max(margin, FEW_ROWS_MARGIN)
    values = coding.values(codes)
    quantizer = Quantizer(values, preprocessing, client_coding, samples.columns, levels, limits, margin)
    if len(affine_steps) == len(before):
        return quantizer, find_family(final).candidates(final, quantizer)

    normalizer, *after = before[len(affine_steps) :]
    unit_rows = unit_length(preprocessing(quantizer.values), normalizer.norm)
    inner = find_family(final).candidates(final, _unit_quantizer(unit_rows, after))
    return quantizer, with_normalizer(inner, quantizer, normalizer.norm)


def _unit_quantizer(unit_rows: np.ndarray, steps: Sequence[Any]) -> Quantizer:
    """Return a quantizer for the rows that a Normalizer gives, and for the steps that follow it."""
    coding = Coding(unit_rows.shape[1])
    transform = partial(call_estimator, partial(run_steps, steps)) if steps else None
    return Quantizer(unit_rows, Preprocessing(transform, unit_rows, coding), coding, limits=UNIT_RANGE)


def _targets(candidate: Candidate, count: int) -> tuple[Target, ...]:
    """Describe a regressor's outputs. scikit-learn keeps no names for them, so they get a Dataset's."""
    assert candidate.scale is not None
    lows = np.broadcast_to(candidate.low, count).tolist()
    steps = np.broadcast_to(1 / candidate.scale, count).tolist()
    return tuple(map(Target, default_target_names(count), lows, steps))
