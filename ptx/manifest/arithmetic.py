"""Sizes as integer arithmetic, in Python's spelling. Nothing is executed: the tree is walked."""

import ast
import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ptx.kernel import ceil_div, next_power_of_two
from ptx.manifest.tables import Place, unknown

Values = Mapping[str, Any]  # integers, and `shape`

_MAX_LENGTH = 400
_MAX_BITS = 64


def _small(exponent: int) -> int:
    if not 0 <= exponent <= _MAX_BITS:
        raise ArithmeticError(f"a shift or an exponent must be from 0 to {_MAX_BITS}, got {exponent}")
    return exponent


_OPERATORS: dict[type, Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, exponent: base ** _small(exponent),
    ast.LShift: lambda value, bits: value << _small(bits),
    ast.RShift: lambda value, bits: value >> _small(bits),
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
# Each with the number of its arguments.
FUNCTIONS: dict[str, tuple[Callable[..., int], int]] = {
    "min": (min, 2),
    "max": (max, 2),
    "cdiv": (ceil_div, 2),
    "round_up": (lambda value, step: ceil_div(value, step) * step, 2),
    "next_power_of_2": (next_power_of_two, 1),
    "ceil_log2": (lambda value: max(value - 1, 0).bit_length(), 1),
}


@dataclass(frozen=True)
class Expression:
    place: Place
    text: str
    tree: ast.expr

    @classmethod
    def read(cls, place: Place, value: Any, names: Collection[str]) -> "Expression":
        text, tree = parse(place, value)
        return cls(place, text, tree).checked(names)

    def checked(self, names: Collection[str]) -> "Expression":
        if mistake := _mistake(self.tree, names):
            raise self.place.error(f"in {self.text!r}: {mistake}")
        return self

    def __call__(self, values: Values, least: int | None = None) -> int:
        try:
            result = _evaluate(self.tree, values)
            if least is not None and result < least:
                raise ArithmeticError(f"the result must be at least {least}, got {result}")
        except ArithmeticError as error:
            used = {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}
            given = "".join(f", {name} = {value}" for name, value in values.items() if name in used)
            cause = "division by zero" if isinstance(error, ZeroDivisionError) else error
            raise self.place.error(f"in {self.text!r}{given}: {cause}") from None
        return result


def parse(place: Place, value: Any) -> tuple[str, ast.expr]:
    text = " ".join(str(place.typed(value, int, str)).split())
    if len(text) > _MAX_LENGTH:
        raise place.error(f"an expression may have {_MAX_LENGTH} characters; name its parts under [let]")
    try:
        return text, ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        raise place.error(f"{text!r} is not an expression") from None


def _mistake(node: ast.expr, names: Collection[str]) -> str | None:
    operands: list[ast.expr]
    match node:
        case ast.Constant(int()):
            return None
        case ast.Name("shape"):
            return "shape needs an axis, as in shape[0]"
        case ast.Name(name):
            return None if name in names else unknown("name", name, names)
        case ast.Subscript(ast.Name("shape"), axis):
            operands = [axis]
        case ast.BinOp(op=ast.Div()):
            return "/ makes fractions; write // to round down, or cdiv(a, b) to round up"
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            operands = [left, right]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            operands = [operand]
        case ast.Compare(left, ops, rest) if all(type(op) in _OPERATORS for op in ops):
            operands = [left, *rest]
        case ast.BoolOp(_, operands):
            pass
        case ast.IfExp(test, body, otherwise):
            operands = [test, body, otherwise]
        case ast.Call(ast.Name(name), operands, []):
            if name not in FUNCTIONS:
                return unknown("function", name, FUNCTIONS)
            if len(operands) != FUNCTIONS[name][1]:
                return f"{name} takes {FUNCTIONS[name][1]} arguments, got {len(operands)}"
        case _:
            return f"{ast.unparse(node)} is not integer arithmetic"
    return next(filter(None, (_mistake(operand, names) for operand in operands)), None)


def _evaluate(node: ast.expr, values: Values) -> int:
    def of(operand: ast.expr) -> int:
        return _evaluate(operand, values)

    result: Any
    match node:
        case ast.Constant(value):
            result = value
        case ast.Name(name):
            result = values[name]
        case ast.Subscript(_, axis):
            if not -len(values["shape"]) <= of(axis) < len(values["shape"]):
                raise ArithmeticError(f"there is no axis {of(axis)}")
            result = values["shape"][of(axis)]
        case ast.BinOp(left, op, right):
            result = _OPERATORS[type(op)](of(left), of(right))
        case ast.UnaryOp(op, operand):
            result = _OPERATORS[type(op)](of(operand))
        case ast.Compare(left, ops, rest):
            sides = [of(side) for side in (left, *rest)]
            result = all(_OPERATORS[type(op)](*sides[at : at + 2]) for at, op in enumerate(ops))
        case ast.BoolOp(op, operands):
            for operand in operands:
                result = of(operand)
                if bool(result) == isinstance(op, ast.Or):
                    break
        case ast.IfExp(test, body, otherwise):
            result = of(body if of(test) else otherwise)
        case ast.Call(ast.Name(name), operands):
            result = FUNCTIONS[name][0](*map(of, operands))
    if int(result).bit_length() > _MAX_BITS:
        raise ArithmeticError(f"a value needs more than {_MAX_BITS} bits")
    return int(result)
