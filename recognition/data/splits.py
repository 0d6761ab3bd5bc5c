"""The names that data sets give to their training, validation and test parts."""

import re
from functools import lru_cache

TRAINING, VALIDATION, TEST = "training", "validation", "test"
_WORDS_FOR_ROLE = {
    TRAINING: r"train(ing|val)?",
    TEST: r"(public|private)?test(ing|s)?|holdout",
    VALIDATION: r"val(id(ation|ate)?)?|dev(el(opment)?)?|eval(uation)?",
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # a capital starts a new word, as in PublicTest


@lru_cache(4096)
def split_role(name: str) -> str | None:
    """Return the role that a name such as `train_set`, `val2017` or `PublicTest` stands for, or None."""
    words = [word.lower() for word in _WORD.findall(name)]
    for role, pattern in _WORDS_FOR_ROLE.items():
        if any(re.fullmatch(f"({pattern})(set|data|images|split)?", word) for word in words):
            return role
    return None
