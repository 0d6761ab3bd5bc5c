"""Evaluation in which each test is a query under a chosen suite."""

from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Unpack

from .. import executors
from ..errors import UsageError
from ..protocol.core.keys import DEFAULT_KEY_BITS, Keys
from ..protocol.paillier.paillier_engine import PaillierEngine
from ..protocol.suite import Suite, find_suite
from ..recognition.model import Model
from ..recognition.training.evaluation.cross_validation import cross_validate
from ..recognition.training.evaluation.figures import Answerer, Evaluation
from ..recognition.training.evaluation.held_out import score_model, score_test_split
from ..recognition.training.examples import Data, Examples, load, prepare
from ..recognition.training.examples.folds import NAMED_FOLDS
from ..recognition.training.options import Options, TrainingOptions
from ..storage import PathLike
from .local import answers

MANY_EXAMPLES = 150


def evaluate(
    data: Data,
    *,
    model: Model | PathLike | None = None,
    folds: int | str | None = None,
    suite: Suite | str = "plain",
    key_bits: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    **options: Unpack[TrainingOptions],
) -> Evaluation:
    """Score a pipeline, or a trained `model`. `data` and the options are those of `train`.

    Data with a test split is scored on that. Otherwise, or if `folds` is given, it is cross-validated.
    `folds` is a number, "subjects", "loo" or "subsets", and `seed` draws them. With a `suite`, every test
    is a private query, with keys of `key_bits` if it needs any. An `executor` runs the folds.
    """
    private = None if suite == "plain" else find_suite(suite)
    needs_keys = private is not None and issubclass(private.affine, PaillierEngine)
    keys = Keys.generate(DEFAULT_KEY_BITS if key_bits is None else key_bits) if needs_keys else None
    answer = partial(answers, suite=private or "plain", keys=keys)
    if model is not None:
        return _evaluate_model(data, model, answer, {"folds": folds, "executor": executor, **options})

    dataset = load(data, Options.parse({**options, "contact_sheet": None}))
    notes = () if dataset.splits is None else ("the splits are pooled",)
    if folds is None and dataset.test_split() and dataset.training_split() is not dataset:
        if result := score_test_split(prepare(dataset, **options), dataset, answer):
            return result
        notes = ("the test split repeats the training split, so the two are pooled",)
    examples = prepare(dataset.replace(splits=None), **options)
    examples = replace(examples, notes=(*notes, *examples.notes))

    if executor is None and (needs_keys or _is_long(examples, folds, private=private is not None)):
        with executors.executor() as pool:
            return cross_validate(examples, folds, seed, answer, pool)
    return cross_validate(examples, folds, seed, answer, executor)


def _is_long(examples: Examples, folds: int | str | None, *, private: bool) -> bool:
    """Say whether a cross-validation repays the second that worker processes take to start."""
    fits_nothing = examples.options.reduce == "none" and examples.options.declaration.neighbours
    has_many_fits = folds in NAMED_FOLDS and not fits_nothing
    return len(examples.vectors) > MANY_EXAMPLES and (has_many_fits or private)


def _evaluate_model(data: Data, model: Model | PathLike, answer: Answerer, given: dict) -> Evaluation:
    """Score a trained model. Of the `given` options, only those for reading the data are allowed."""
    reading = {name: given.pop(name, None) for name in ("target", "class_level")}
    for name, value in given.items():
        if value is not None:
            raise UsageError(f"a trained model is scored as it is, so {name} does not apply")
    model = model if isinstance(model, Model) else Model.load(model)
    if model.card.targets:
        reading["classifier"] = "hi-svr"  # any regressor has the targets read in place of the labels
    return score_model(model, load(data, Options.parse(reading)), answer)
