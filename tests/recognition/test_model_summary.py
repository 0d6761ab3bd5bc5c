"""`deadpan inspect` says in words what a model's card holds."""

from pathlib import Path

import pytest

from deadpan.parties.model_summary import ModelSummary
from deadpan.recognition.model import load_model_or_plan

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("2-categories", "categories of colour: blue, red\n"),
        ("2-faces", "training pictures up to 150 pixels wide\n"),
        ("2-forest", "steps widen away from the middle level"),
        ("1-soft-pmh-logistic", "features: soft-pmh, grid "),
        ("2-bare-plan", "The plan takes integers"),
    ],
)
def test_a_card_is_described_in_words(name, line):
    text = str(ModelSummary(load_model_or_plan(FORMATS / f"{name}.model")))
    assert line in text and "None" not in text
