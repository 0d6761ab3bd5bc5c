"""Training, with the check that some client would query the model."""

import warnings
from typing import Unpack

from ..protocol.suite import SUITES, refusals
from ..recognition.model import Model
from ..recognition.training.examples.preparation import Data, prepare, warn_of
from ..recognition.training.options import TrainingOptions
from ..recognition.training.training import train_measured

SMALLER_MODEL = "use fewer examples or a linear classifier"


def train(data: Data, **options: Unpack[TrainingOptions]) -> Model:
    """Train a model on a path, a Dataset or (inputs, labels), with the options of `deadpan train`.

    Only the training split is used, if there is one. There is a warning if images had to be left out, and
    another if the model is so large that no client would query it under any suite.
    """
    examples = prepare(data, **options)
    warn_of(examples.left_out)
    model = train_measured(examples).model
    refused = refusals(model.plan.spec)
    if len(refused) == len(SUITES):
        warnings.warn(f"no client would query this model ({refused['ot']}); {SMALLER_MODEL}", stacklevel=2)
    return model
