"""An estimator that scikit-learn has fitted, as a model."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs
from sklearn.base import is_classifier
from sklearn.preprocessing import Normalizer

from ...errors import UsageError
from ...protocol.plan.operations.selections import MAX_TARGETS
from ..card import Card, Target
from ..data.coding import Coding, unit_length
from ..model import Model
from ..training.options import Options, within_limits
from .families import find_family
from .front import Front
from .normalizer import UNIT_RANGE, normalized
from .refinement import Reference, refine
from .samples import Samples, guarded
from .source import Candidate, Source
from .steps import flattened, transformed
from .transformers import FaceFeatures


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
    options = Options.parse({"levels": levels, "range": range, "features": "vectors"})
    options.with_defaults(vectors=True, labelled=True)
    steps, limits, extractor = flattened(estimator) or [estimator], options.range, None
    find_family(steps[-1])
    if isinstance(steps[0], FaceFeatures):
        if limits:
            raise UsageError("`range` does not apply to pictures")
        extractor, *steps = steps
        X, limits = extractor.transform(X), (0.0, 1.0)

    samples = Samples(X, steps)
    reference = _reference(steps, samples)
    source, candidates = _conversions(steps, samples, options.levels, limits, client_scales=not extractor)
    best = refine(candidates, reference, source)

    inputs = best.candidate.inputs
    if extractor:
        inputs = structs.replace(extractor.settings(), levels=inputs.levels)
    if reference.classifies:
        card = Card(inputs, tuple(str(name) for name in steps[-1].classes_))
    else:
        card = Card(inputs, targets=_targets(best.candidate, best.plan.spec.answer_length))
    return Model(within_limits(card), best.plan, min(best.on_rows, best.nearby))


def _reference(steps: Sequence[Any], samples: Samples) -> Reference:
    """Wrap the estimator's own `predict`, which the conversions are measured against."""
    final = steps[-1]

    def predict(codes: np.ndarray) -> np.ndarray:
        answers = samples.call(lambda rows: final.predict(transformed(steps[:-1], rows)), codes)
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
    *,
    client_scales: bool,
) -> tuple[Source, Iterator[Candidate]]:
    """Share out the steps between the client and the plan, and return the family's candidates.

    A Normalizer has no secrets, so the client runs it if it comes first and `client_scales` allows.
    """
    *before, final = steps
    family, coding, codes = find_family(final), samples.coding, samples.codes
    sent = coding
    if before and isinstance(before[0], Normalizer) and client_scales and not coding.categories:
        normalizer, *before = before
        sent, codes = structs.replace(coding, norm=normalizer.norm), unit_length(codes, normalizer.norm)

    place = next((place for place, step in enumerate(before) if isinstance(step, Normalizer)), len(before))
    transform = partial(samples.call, partial(transformed, before[:place])) if place else None
    source = Source(
        coding.values(codes), Front(transform, codes, coding), sent, samples.columns, levels, limits
    )
    if place == len(before):
        return source, family.candidates(final, source)

    norm, after = before[place].norm, before[place + 1 :]
    units = unit_length(source.front(source.samples), norm)
    plain = Coding(units.shape[1])
    front = Front(partial(guarded, partial(transformed, after)) if after else None, units, plain)
    inner = Source(units, front, plain, limits=UNIT_RANGE)
    return source, normalized(family.candidates(final, inner), source, norm)


def _targets(candidate: Candidate, count: int) -> tuple[Target, ...]:
    """Describe a regressor's outputs. scikit-learn keeps no names for them, so they get a Dataset's."""
    assert candidate.scale is not None
    names = ["target"] if count == 1 else [f"target{number + 1}" for number in np.arange(count)]
    lows, steps = (np.broadcast_to(part, count).tolist() for part in (candidate.low, 1 / candidate.scale))
    return tuple(map(Target, names, lows, steps))
