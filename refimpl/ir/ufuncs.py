"""numpy's ufuncs as scalar expressions, with numpy's meaning where that is not StableHLO's."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from refimpl.ir import derived
from refimpl.ir.scalar import DIRECTIONS, Expr, apply, compare, constant, convert, select
from refimpl.ir.types import F32, I1, Kind, element_type


def apply_ufunc(ufunc: np.ufunc, operands: Sequence[Expr]) -> Expr:
    """One of UFUNCS, on operands of one type. Integers first take the type that numpy computes in."""
    type = operands[0].type
    if type.kind not in (Kind.FLOAT, Kind.COMPLEX):
        type = element_type(ufunc.resolve_dtypes((*[type.dtype] * ufunc.nin, None))[0])
    return UFUNCS[ufunc](*(convert(operand, type) for operand in operands))


def truth(x: Expr) -> Expr:
    return x if x.type == I1 else compare(x, constant(0, x.type), "NE")


def _logical(op: str, *operands: Expr) -> Expr:
    return apply(op, *map(truth, operands))


def _rounded(op: str, x: Expr) -> Expr:
    return apply(op, x) if x.type.kind in (Kind.FLOAT, Kind.COMPLEX) else x


def _sign(x: Expr) -> Expr:
    return convert(truth(x), x.type) if x.type.kind is Kind.UNSIGNED else apply("sign", x)


def _right_shift(a: Expr, amount: Expr) -> Expr:
    return apply("shift_right_arithmetic" if a.type.kind is Kind.SIGNED else "shift_right_logical", a, amount)


def _fmod(a: Expr, b: Expr) -> Expr:
    """An integer modulo 0 is 0."""
    remainder = apply("remainder", a, b)
    return remainder if a.type.kind is Kind.FLOAT else select(truth(b), remainder, constant(0, a.type))


def _is_rounded_down(a: Expr, b: Expr) -> Expr:
    """Where Python's quotient is one below the truncated one."""
    remainder, zero = _fmod(a, b), constant(0, a.type)
    signs_differ = apply("xor", compare(remainder, zero, "LT"), compare(b, zero, "LT"))
    return apply("and", truth(remainder), signs_differ)


def _modulo(a: Expr, b: Expr) -> Expr:
    return select(_is_rounded_down(a, b), apply("add", _fmod(a, b), b), _fmod(a, b))


def _floor_divide(a: Expr, b: Expr) -> Expr:
    if a.type.kind is Kind.FLOAT and a.type.nbytes < 4:
        return convert(_floor_divide(convert(a, F32), convert(b, F32)), a.type)
    truncated = _rounded("round_nearest_even", apply("divide", apply("subtract", a, _fmod(a, b)), b))
    floored = apply("subtract", truncated, convert(_is_rounded_down(a, b), a.type))
    by_zero = apply("divide", a, b) if a.type.kind is Kind.FLOAT else constant(0, a.type)
    return select(truth(b), floored, by_zero)


_SAME_OPS: dict[np.ufunc, str] = {
    np.add: "add",
    np.subtract: "subtract",
    np.multiply: "multiply",
    np.divide: "divide",
    np.negative: "negate",
    np.bitwise_and: "and",
    np.bitwise_or: "or",
    np.bitwise_xor: "xor",
    np.invert: "not",
    np.left_shift: "shift_left",
    np.exp: "exponential",
    np.log: "log",
    np.tanh: "tanh",
    np.sqrt: "sqrt",
    np.rint: "round_nearest_even",
}
_RELATIONS = (np.equal, np.not_equal, np.greater_equal, np.greater, np.less_equal, np.less)

UFUNCS: dict[np.ufunc, Callable[..., Expr]] = {
    **{ufunc: partial(apply, op) for ufunc, op in _SAME_OPS.items()},
    **{ufunc: partial(compare, direction=name) for ufunc, name in zip(_RELATIONS, DIRECTIONS, strict=True)},
    np.logical_and: partial(_logical, "and"),
    np.logical_or: partial(_logical, "or"),
    np.logical_xor: partial(_logical, "xor"),
    np.logical_not: partial(_logical, "not"),
    np.floor: partial(_rounded, "floor"),
    np.ceil: partial(_rounded, "ceil"),
    np.minimum: partial(derived.extreme, "minimum"),
    np.maximum: partial(derived.extreme, "maximum"),
    np.absolute: derived.absolute,
    np.isnan: derived.is_nan,
    np.isinf: derived.is_inf,
    np.isfinite: derived.is_finite,
    np.sign: _sign,
    np.signbit: lambda x: derived.total_compare(x, constant(0, x.type), "LT"),
    np.square: lambda x: apply("multiply", x, x),
    np.positive: lambda x: x,
    np.fmod: _fmod,
    np.remainder: _modulo,
    np.floor_divide: _floor_divide,
    np.right_shift: _right_shift,
}
