"""Which way is better for an expression, given which way is better for its columns."""

from collections.abc import Callable, Iterable

from onrecord.inputs.facts import ColumnFacts
from onrecord_schemas.plan.expression import Node

FactsOf = Callable[[str], ColumnFacts]


def direction_of(value: Node, facts_of: FactsOf) -> int:
    """1 where higher is better, -1 where lower is, and 0 where the facts do not settle it."""
    signs = _signs(value, facts_of)
    return signs.pop() if len(signs) == 1 else 0


def _signs(node: Node, facts_of: FactsOf) -> set[int]:
    """The ways in which the value can move as one column gets better. Columns with no direction have no say."""
    if node.op == "column":
        higher = facts_of(str(node.value)).higher_is_better
        return set() if higher is None else {1 if higher else -1}
    slopes = zip(node.operands, _slopes(node, facts_of), strict=False)
    moves = [(slope, sign) for operand, slope in slopes for sign in _signs(operand, facts_of)]
    return {way for slope, sign in moves for way in ((slope * sign,) if slope else (1, -1))}


def _slopes(node: Node, facts_of: FactsOf) -> Iterable[int]:
    """For each operand, 1 if the node rises with it, -1 if it falls, and 0 if it could do either."""
    match node.op, node.operands:
        case "+" | "and" | "or", operands:
            return [1] * len(operands)
        case "if", (_, Node("number", float(then)), Node("number", float(otherwise))):
            return [1 if then > otherwise else -1]
        case "if", _:
            return [0, 1, 1]
        case "negate" | "not", _:
            return [-1]
        case "-" | ">" | ">=", _:
            return [1, -1]
        case "<" | "<=", _:
            return [-1, 1]
        case "*", (left, right):
            return [_sign(right, facts_of), _sign(left, facts_of)]
        case "/" | "//", (left, right):
            return [_sign(right, facts_of), -_sign(left, facts_of) * abs(_sign(right, facts_of))]
        case "**", (base, power) if _sign(base, facts_of) > 0:
            return [_sign(power, facts_of), int(isinstance(base.value, float) and base.value > 1)]
        case "==" | "!=", (left, right):
            end = _end(left, right, facts_of) or _end(right, left, facts_of)
            return [end if node.op == "==" else -end] * 2
    return [0] * len(node.operands)


def _sign(node: Node, facts_of: FactsOf) -> int:
    """1 if it is never negative, and -1 if it is never positive."""
    if isinstance(node.value, float):
        return (node.value > 0) - (node.value < 0)
    limits = facts_of(str(node.value)).range if node.is_column else None
    return int(node.is_condition or (limits is not None and limits[0] >= 0))


def _end(column: Node, number: Node, facts_of: FactsOf) -> int:
    """1 if the number is the top of the column's range, and -1 if it is the bottom."""
    limits = facts_of(str(column.value)).range if column.op == "column" else None
    return (number.value == limits[1]) - (number.value == limits[0]) if limits else 0
