"""The plan's expression language: a closed subset of Python's syntax, parsed into a tree and never executed."""

import ast
import math
import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import msgspec

from onrecord_schemas.errors import Refused

MAX_EXPRESSION_LENGTH = 20_000
MAX_EXPRESSION_DEPTH = 50

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.And: "and",
    ast.Or: "or",
}
_TRUTH = {"true": 1.0, "false": 0.0}


class Node(msgspec.Struct, frozen=True, array_like=True):
    """A leaf (`column`, `baseline`, `number`, `text`) has a value; any other node has operands.

    `in` tests its first operand against the literals after it. `contains` looks for its second in its first.
    `if` has a condition, the value where it holds, and the value where it does not.
    """

    op: str
    value: str | float | None = None
    operands: tuple["Node", ...] = ()

    @property
    def is_column(self) -> bool:
        return self.op in ("column", "baseline")

    @property
    def is_condition(self) -> bool:
        return self.op in ("==", "!=", "<", "<=", ">", ">=", "and", "or", "not", "in", "contains")

    def walk(self) -> Iterator["Node"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()


@lru_cache(maxsize=1024)
def parse(source: str) -> Node:
    if len(source) > MAX_EXPRESSION_LENGTH:
        raise Refused(f"the expression is longer than {MAX_EXPRESSION_LENGTH:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            # The brackets let an expression run over several lines.
            tree = ast.parse(f"({source}\n)", mode="eval")
        return _convert(tree.body, 0)
    except SyntaxError as error:
        hint = 'use == to compare, `and` or `or` to join, and col("odd name") for a name that is not one word'
        raise Refused(f"{source[:200]!r} is not an expression; {hint}") from error
    except (RecursionError, MemoryError, OverflowError, ValueError) as error:
        raise Refused("the expression is too deeply nested, or holds a number that is too large") from error


def _convert(node: ast.expr, depth: int) -> Node:
    if depth > MAX_EXPRESSION_DEPTH:
        raise Refused(f"the expression is nested more than {MAX_EXPRESSION_DEPTH} deep")

    def apply(op: str, *operands: ast.expr) -> Node:
        return Node(op, None, tuple(_convert(operand, depth + 1) for operand in operands))

    def compare(left: ast.expr, op: ast.cmpop, right: ast.expr) -> Node:
        match op, right:
            case ast.NotIn(), _:
                return Node("not", None, (compare(left, ast.In(), right),))
            case ast.In(), ast.List(items) | ast.Tuple(items) | ast.Set(items):
                membership = apply("in", left, *items)
                if items and all(item.op in ("number", "text") for item in membership.operands[1:]):
                    return membership
            case ast.In(), _:
                search = apply("contains", right, left)
                if search.operands[0].is_column and search.operands[1].op == "text":
                    return search
            case _ if type(op) in _OPERATORS:
                return apply(_OPERATORS[type(op)], left, right)
        raise _not_allowed(node)

    match node:
        case ast.Constant(str(text)):
            return Node("text", text)
        case ast.Constant(int(number) | float(number)) if math.isfinite(number):
            return Node("number", float(number))
        case ast.Name(name) if name in _TRUTH:
            return Node("number", _TRUTH[name])
        case ast.Attribute() | ast.Name() | ast.Call():
            first, *rest = _path(node)
            return Node("baseline", ".".join(rest)) if first == "baseline" and rest else _column(first, *rest)
        case ast.UnaryOp(ast.Not(), operand):
            return apply("not", operand)
        case ast.UnaryOp(ast.UAdd(), operand):
            return _convert(operand, depth + 1)
        case ast.UnaryOp(ast.USub(), operand):
            negated = apply("negate", operand)
            literal = negated.operands[0].value
            return Node("number", 0.0 - literal) if isinstance(literal, float) else negated
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], left, right)
        case ast.IfExp(condition, then, otherwise):
            return apply("if", condition, then, otherwise)
        case ast.BoolOp(op, operands):
            return apply(_OPERATORS[type(op)], *operands)
        case ast.Compare(left, ops, rights):
            links = [compare(a, op, b) for op, (a, b) in zip(ops, pairwise([left, *rights]), strict=True)]
            return links[0] if len(links) == 1 else Node("and", None, tuple(links))
    raise _not_allowed(node)


def _column(*parts: str) -> Node:
    return Node("column", ".".join(parts))


def _path(node: ast.expr) -> list[str]:
    match node:
        case ast.Name(name) | ast.Call(ast.Name("col"), [ast.Constant(str(name))], []) if name:
            return [name]
        case ast.Call(ast.Attribute(ast.Name("baseline"), "col"), [ast.Constant(str(name))], []) if name:
            return ["baseline", name]
        case ast.Attribute(parent, name):
            return [*_path(parent), name]
    raise _not_allowed(node)


def _not_allowed(node: ast.expr) -> Refused:
    allowed = 'columns, literals, arithmetic, comparisons, and, or, not, if, in [literals], baseline.x and col("name")'
    return Refused(f"{ast.unparse(node)[:200]!r} is not allowed; an expression holds only {allowed}")


def columns(source: str) -> set[str]:
    return {str(node.value) for node in parse(source).walk() if node.is_column}
