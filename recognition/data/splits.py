"""The names that data sets give to their training, validation and test parts."""

import re

TRAINING, VALIDATION, TEST = "training", "validation", "test"
_WORDS = {
    TRAINING: r"train(ing|val)?",
    TEST: r"(public|private)?test(ing|s)?|holdout",
    VALIDATION: r"val(id(ation|ate)?)?|dev(el(opment)?)?|eval(uation)?",
}


def split_role(name: str) -> str | None:
    """Return what a name such as `train_set`, `val2017` or `PublicTest` stands for, or None."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    for role, pattern in _WORDS.items():
        if any(re.fullmatch(f"({pattern})(set|data|images|split)?", word) for word in words):
            return role
    return None
