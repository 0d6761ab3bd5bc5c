"""Choosing the columns of a CSV to predict, and reading them as class labels or as numeric targets."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ....errors import UsageError
from ..dataset import is_one_hot, unify_spellings
from ..tables import MISSING, Table, normal_name
from .columns import AFFECT, LABEL, free_columns, holds_numbers, names_of

FRACTION = re.compile(r"[-+−]?(\d*[.,]\d*[1-9]\d*|[\d.,]+[eE]-\d+)")  # 0.5, 0,5 or 5e-1, but not 5.0


class Task(NamedTuple):
    """What the user asked to predict. The fields are the arguments of `read_dataset`."""

    target: Sequence[str] = ()
    regression: bool = False
    class_level: int | None = None


@dataclass(frozen=True)
class Answers:
    """The columns to predict, with their values as either `labels` or `targets`."""

    columns: list[int]
    labels: list[str] | None = None
    targets: dict[str, np.ndarray] = field(default_factory=dict)


def answers_for_numbers(table: Table, task: Task) -> Answers:
    """Read the answers of a table of numbers. Only their names can tell them from the inputs."""
    answers = _named_answers(table, task)
    if answers is None:
        raise _no_label(table)
    return answers


def answers_for_pictures(table: Table, task: Task, input_columns: list[int]) -> Answers:
    """Read the answers of a table of pictures: the columns with known names, or else all the others."""
    answers = _named_answers(table, task)
    if answers is None:
        return _unnamed_answers(table, task, free_columns(table, input_columns))
    return answers


def _named_answers(table: Table, task: Task) -> Answers | None:
    """Read the columns that the task names, or else the label, or else valence and arousal."""
    if task.target:
        return _labels_or_targets(table, task, table.require(task.target))
    labels, affect = table.find(LABEL), table.find(AFFECT)
    if affect and (task.regression or not labels):
        return _targets(table, affect)
    if len(labels) > 1:
        choices = names_of(table, labels)
        raise UsageError(f"{table.path} could predict any of {choices}; choose one with --target")
    return _labels_or_targets(table, task, labels) if labels else None


def _labels_or_targets(table: Table, task: Task, columns: list[int]) -> Answers:
    has_fractions = any(map(FRACTION.fullmatch, table.cells(columns[0])))
    if task.regression or len(columns) > 1 or has_fractions:
        return _targets(table, columns)
    return Answers(columns, labels=unify_spellings(table.filled_cells(columns[0], MISSING)))


def _unnamed_answers(table: Table, task: Task, free: list[int]) -> Answers:
    """Read the free columns as a 0/1 column for each class, or as numeric targets."""
    columns = [column for column in free if holds_numbers(table, column)]
    if not columns:
        raise _no_label(table)
    as_targets = _targets(table, columns)
    values = np.column_stack(list(as_targets.targets.values()))
    could_be_classes = len(columns) > 1 and not task.regression

    if could_be_classes and is_one_hot(values):
        classes = [table.names[column] for column in columns]
        return Answers(columns, labels=[classes[position] for position in values.argmax(axis=1)])
    if columns != free:  # a column of words could hold the classes
        raise _no_label(table)
    has_fractions = (values % 1 != 0).any()
    if task.regression or has_fractions:
        return as_targets
    if could_be_classes and np.isin(values, (0, 1)).all():
        line = table.lines[np.flatnonzero(values.sum(axis=1) != 1)[0]]
        raise UsageError(f"{table.path}, line {line} is not in exactly one class; mend it, or use --target")
    raise UsageError(
        f"{table.path} has whole numbers in {names_of(table, columns)}; name the column of classes with "
        "--target, or predict the numbers with --classifier hi-svr"
    )


def _targets(table: Table, columns: list[int]) -> Answers:
    values = table.matrix(columns)
    names = [table.names[column] for column in columns]
    table.require(names)  # refuses a name that two columns have
    names = [normal_name(name) if normal_name(name) in AFFECT else name for name in names]
    return Answers(columns, targets=dict(zip(names, values.T, strict=True)))


def _no_label(table: Table) -> UsageError:
    return UsageError(f"{table.path} has no column named label; name the one to predict with --target")
