"""Cross-validation in which each test is a query under a chosen suite."""

from concurrent.futures import Executor
from contextlib import nullcontext
from functools import partial
from typing import Any

from .. import executors
from ..protocol.core.keys import DEFAULT_KEY_BITS, Keys
from ..protocol.paillier.paillier_engine import PaillierEngine
from ..protocol.suite import Suite, find_suite
from ..recognition.training.evaluation import Evaluation, cross_validate
from ..recognition.training.examples import Examples, prepare
from .local import answers

MANY_EXAMPLES = 150


def evaluate(
    data: Any,
    *,
    folds: int | str | None = None,
    suite: Suite | str = "plain",
    key_bits: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    **options: Any,
) -> Evaluation:
    """`data` and the options are those of `train`. `folds` is a number, "subjects", "loo" or "subsets"."""
    private = None if suite == "plain" else find_suite(suite)
    examples = data if isinstance(data, Examples) else prepare(data, **options)
    paillier = private and issubclass(private.affine, PaillierEngine)
    keys = Keys.generate(DEFAULT_KEY_BITS if key_bits is None else key_bits) if paillier else None
    answer = private and partial(answers, suite=private, keys=keys)

    # Workers take a second to start, so they are for long runs only.
    unfitted = examples.options.reduce == "none" and "knn" in str(examples.options.classifier)
    many_fits = folds in ("subjects", "loo", "subsets") and not unfitted
    long = paillier or (len(examples.vectors) > MANY_EXAMPLES and (many_fits or private))
    with executors.executor() if long and not executor else nullcontext(executor) as pool:
        return cross_validate(examples, folds, seed, answer, pool)
