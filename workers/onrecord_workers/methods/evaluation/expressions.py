"""Computes an expression over whole columns. A missing value is NaN, and spreads to whatever depends on it."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from onrecord_schemas.plan.expression import Node
from onrecord_workers.evidence import Column, Numbers, Text
from onrecord_workers.methods.evaluation.labels import Mask, position, shared_codes

_BINARY: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "//": np.floor_divide,
    "%": np.mod,
    "**": np.power,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


class Paired(NamedTuple):
    """A baseline column beside another arm's rows. `unknown` marks the rows that have no one baseline value."""

    column: Column | None
    unknown: Mask


class Scope(NamedTuple):
    """The rows that an expression sees. Without `baseline`, they are the baseline's own."""

    columns: Mapping[str, Column]
    rows: int
    baseline: Callable[[str], Paired] | None = None

    def lookup(self, node: Node) -> Paired:
        if node.op == "baseline" and self.baseline:
            return self.baseline(str(node.value))
        return Paired(self.columns.get(str(node.value)), np.zeros(self.rows, bool))


def numbers(node: Node, scope: Scope) -> Numbers:
    """A column that is absent, or of the wrong type, is missing in every row."""
    if node.is_column:
        column, unknown = scope.lookup(node)
        return _finite(column, unknown) if isinstance(column, np.ndarray) else np.full(scope.rows, np.nan)
    if node.op == "number":
        return np.broadcast_to(np.float64(node.value), scope.rows)
    if any(operand.op == "text" for operand in node.operands):
        return _match_text(node, scope)
    if node.op in ("==", "!=") and all(operand.is_column for operand in node.operands):
        left, right = (scope.lookup(operand) for operand in node.operands)
        if isinstance(left.column, Text) and isinstance(right.column, Text):
            _, (ours, theirs) = shared_codes([left.column, right.column])
            unknown = left.unknown | right.unknown | (ours < 0) | (theirs < 0)
            return np.where(unknown, np.nan, _BINARY[node.op](ours, theirs))
    first = numbers(node.operands[0], scope)
    if node.op == "if":
        then, otherwise = (numbers(operand, scope) for operand in node.operands[1:])
        return np.where(np.isnan(first), np.nan, np.where(first != 0, then, otherwise))
    if node.op == "negate":
        return -first
    if node.op == "not":
        return np.where(np.isnan(first), np.nan, first == 0)
    if node.op == "in":
        return np.where(np.isnan(first), np.nan, np.isin(first, np.array([item.value for item in node.operands[1:]])))
    others = (numbers(operand, scope) for operand in node.operands[1:])
    return reduce(lambda left, right: _combine(node.op, left, right), others, first)


def _combine(op: str, left: Numbers, right: Numbers) -> Numbers:
    unknown = np.isnan(left) | np.isnan(right)
    # One side can settle a conjunction or a disjunction, whatever the other would have been.
    if op == "and":
        return np.where((left == 0) | (right == 0), 0.0, np.where(unknown, np.nan, 1.0))
    if op == "or":
        return np.where((np.abs(left) > 0) | (np.abs(right) > 0), 1.0, np.where(unknown, np.nan, 0.0))
    with np.errstate(all="ignore"):
        return _finite(_BINARY[op](left, right).astype(np.float64, copy=False), unknown)


def _finite(values: Numbers, unknown: Mask) -> Numbers:
    unusable = unknown | np.isinf(values)
    return np.where(unusable, np.nan, values) if unusable.any() else values


def text_test(node: Node) -> tuple[Node, list[str]]:
    """What a comparison with text examines, and the literals that it looks for."""
    subject = next((operand for operand in node.operands if operand.is_column), node.operands[0])
    return subject, [str(operand.value) for operand in node.operands if operand is not subject]


def _match_text(node: Node, scope: Scope) -> Numbers:
    subject, literals = text_test(node)
    if not subject.is_column:
        return np.full(scope.rows, float((subject.value in literals) != (node.op == "!=")))
    column, unknown = scope.lookup(subject)
    if not isinstance(column, Text):
        return np.full(scope.rows, np.nan)
    # The last entry answers for blank cells. They are data only to a comparison that names the empty text.
    answers = np.zeros(len(column.labels) + 1)
    answers[-1] = 1.0 if "" in literals else np.nan
    if node.op == "contains":
        answers[:-1] = [literals[0] in label for label in column.labels.tolist()]
    else:
        answers[[code for text in literals if (code := position(column.labels, text)) is not None]] = 1.0
    return _finite((1 - answers if node.op == "!=" else answers)[column.codes], unknown)
