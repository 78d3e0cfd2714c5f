"""Float arithmetic and comparisons."""

import math
import operator
from fractions import Fraction
from functools import partial
from itertools import product

import numpy as np

from tests.ptx.emulator.conformance.exact import (
    FORMATS,
    finished,
    in_pairs,
    width,
)
from tests.ptx.emulator.conformance.harness import case
from tests.ptx.emulator.conformance.integers import INTEGERS, typed

ROUNDINGS = ["rn", "rz", "rm", "rp"]
FLOATS = ["f16", "bf16", "f32", "f64"]
F32 = FORMATS["f32"]


def values_of(form, modifiers, operands):
    return [form.as_float(form.flushed(x) if "ftz" in modifiers else x) for x in operands]


def fused(rounding, x, y, z):
    if not all(map(math.isfinite, (x, y, z))):
        return z if math.isfinite(x) and math.isfinite(y) else x * y + z
    if total := Fraction(x) * Fraction(y) + Fraction(z):
        return total
    signs = {math.copysign(1, x) * math.copysign(1, y), math.copysign(1, z)}
    return -0.0 if signs == {-1} or (len(signs) == 2 and rounding == "rm") else 0.0


def _is_ordinary(*values):
    return all(math.isfinite(value) and value for value in values)


def _quotient(x, y):
    with np.errstate(all="ignore"):
        return Fraction(x) / Fraction(y) if _is_ordinary(x, y) else float(np.float64(x) / y)


def _root(x):
    if x < 0 or not _is_ordinary(x):
        return math.nan if x < 0 else x
    scaled = int(Fraction(x) * 4**700)
    return Fraction(2 * math.isqrt(scaled) + (math.isqrt(scaled) ** 2 != scaled), 2**701)


_EXACT = {
    "add": lambda r, x, y: fused(r, x, 1.0, y),
    "sub": lambda r, x, y: fused(r, x, 1.0, -y),
    "mul": lambda r, x, y: Fraction(x) * Fraction(y) if _is_ordinary(x, y) else x * y,
    "fma": fused,
    "mad": fused,
    "div": lambda r, x, y: _quotient(x, y),
    "rcp": lambda r, x: _quotient(1.0, x),
    "sqrt": lambda r, x: _root(x),
}


def _cases(mnemonic, t, arity, model, **options):
    yield case(f"{mnemonic}.{t}", " ".join([t] * (arity + 1)), model, **options)
    if width(t) == 16:
        yield case(f"{mnemonic}.{t}x2", " ".join([f"{t}x2"] * (arity + 1)), in_pairs(model), **options)


def _rounded(name, t, modifiers):
    form, function, rounding = FORMATS[t], _EXACT[name], modifiers[0]

    def model(*operands):
        value = function(rounding, *values_of(form, modifiers, operands))
        bits = form.rounded(value, rounding)
        # The ISA does not say whether .ftz looks at a result before or after it is rounded up to normal.
        if (
            "ftz" in modifiers
            and bits % form.sign == 1 << form.fraction
            and abs(value) < abs(form.as_float(bits))
        ):
            return None
        return finished(form, bits, modifiers)

    return _cases(".".join([name, *modifiers]), t, function.__code__.co_argcount - 1, model)


def _extreme(name, t, modifiers):
    form = FORMATS[t]

    def model(a, b):
        values = values_of(form, modifiers, (a, b))
        numbers = [abs(x) if "abs" in modifiers else x for x in values if not math.isnan(x)]
        if len(numbers) < (2 if "NaN" in modifiers else 1):
            return form.sign - 1
        chosen = {"min": min, "max": max}[name](numbers, key=lambda x: (x, math.copysign(1, x)))
        return form.rounded(chosen) | ((a ^ b) & form.sign if "xorsign" in modifiers else 0)

    return _cases(".".join([name, *modifiers]), t, 2, model)


def _near(mnemonic, t, function, domain, ulps, arity=1):
    """Inside `domain`, the ISA's error bound for the instruction comes to at most `ulps`."""
    form = FORMATS[t]

    def model(*operands):
        values = values_of(form, (), operands)
        return form.rounded(function(*values)) if all(domain[0] <= x <= domain[1] for x in values) else None

    return _cases(mnemonic, t, arity, model, ulps=ulps)


# What the ISA's tables fix exactly: the results for -inf, -0, +0, +inf and NaN.
_CORNERS = {
    "rcp": (-0.0, -math.inf, math.inf, 0.0, math.nan),
    "sqrt": (math.nan, -0.0, 0.0, math.inf, math.nan),
    "rsqrt": (math.nan, -math.inf, math.inf, 0.0, math.nan),
    "sin": (math.nan, -0.0, 0.0, math.nan, math.nan),
    "cos": (math.nan, 1.0, 1.0, math.nan, math.nan),
    "lg2": (math.nan, -math.inf, -math.inf, math.inf, math.nan),
    "ex2": (0.0, 1.0, 1.0, math.inf, math.nan),
    "tanh": (-1.0, -0.0, 0.0, 1.0, math.nan),
}


def _corners(mnemonic, t):
    form, (name, *modifiers) = FORMATS[t], mnemonic.split(".")
    results = dict(zip(("-inf", "-0.0", "0.0", "inf", "nan"), map(form.rounded, _CORNERS[name]), strict=True))
    return _cases(mnemonic, t, 1, lambda a: results.get(repr(*values_of(form, modifiers, [a]))))


def _signs_of(t):
    form = FORMATS[t]
    for modifiers in ([], ["ftz"]) if t in ("f16", "f32") else ([],):
        for name, function in (("abs", abs), ("neg", operator.neg)):
            model = partial(lambda f, m, a: form.rounded(f(*values_of(form, m, [a]))), function, modifiers)
            yield from _cases(".".join([name, *modifiers]), t, 1, model)
    if form.bits == 16:
        return
    yield case(f"copysign.{t}", f"b{form.bits} {t} {t}", lambda a, b: a & form.sign | b % form.sign)
    tests = {
        "finite": math.isfinite,
        "infinite": math.isinf,
        "number": lambda x: x == x,
        "notanumber": math.isnan,
        "normal": lambda x: x == 0 or 2.0 ** (1 - form.bias) <= abs(x) < math.inf,
        "subnormal": lambda x: 0 < abs(x) < 2.0 ** (1 - form.bias),
    }
    for name, test in tests.items():
        yield case(f"testp.{name}.{t}", f"pred {t}", lambda a, test=test: test(form.as_float(a)))


def arithmetic():
    for name in _EXACT:
        for t, rounding in product(("f32", "f64"), ROUNDINGS):
            yield from _rounded(name, t, [rounding])
        yield from _rounded(name, "f32", ["rn", "ftz"])
    for name in ("add", "sub", "mul", "fma"):
        for t, *extra in (["f16"], ["bf16"], ["f16", "ftz"], ["f16", "sat"], ["f32", "sat"]):
            yield from _rounded(name, t, ["rn", *extra])
    for t in ("f16", "bf16"):
        yield from _rounded("fma", t, ["rn", "relu"])
    for name, t in product(("min", "max"), FLOATS):
        choices = [[], ["NaN"], ["xorsign", "abs"], ["ftz"]]
        for modifiers in choices[: {"f64": 1, "bf16": 3}.get(t, 4)]:
            yield from _extreme(name, t, modifiers)
    for t in FLOATS:
        yield from _signs_of(t)
    yield from _near("div.approx", "f32", operator.truediv, (1e-9, 1e9), 3, arity=2)
    yield from _near("div.full", "f32", operator.truediv, (1e-9, 1e9), 3, arity=2)
    yield from _near("rcp.approx", "f32", lambda x: 1 / x, (1e-30, 1e30), 2)
    yield from _near("sqrt.approx", "f32", math.sqrt, (1e-30, 1e30), 3)
    yield from _near("rsqrt.approx", "f32", lambda x: x**-0.5, (1e-30, 1e30), 3)
    yield from _near("rsqrt.approx", "f64", lambda x: x**-0.5, (1e-30, 1e30), 1 << 32)
    yield from _near("rcp.approx.ftz", "f64", lambda x: 1 / x, (1e-30, 1e30), 1 << 35)
    yield from _near("rsqrt.approx.ftz", "f64", lambda x: x**-0.5, (1e-30, 1e30), 1 << 35)
    yield from _near("sin.approx", "f32", math.sin, (0.5, 2.5), 32)
    yield from _near("cos.approx", "f32", math.cos, (-1, 1), 32)
    yield from _near("lg2.approx", "f32", math.log2, (2, 1e30), 5)
    for t, mnemonic in (("f32", "ex2.approx"), ("f16", "ex2.approx"), ("bf16", "ex2.approx.ftz")):
        yield from _near(mnemonic, t, math.exp2, (-10, 10), 3)
        yield from _near("tanh.approx", t, math.tanh, (0.5, 1e38), 1 << 14 if t == "f32" else 3)
        yield from _corners(mnemonic, t)
        yield from _corners("tanh.approx", t)
    for name, flush in product(("rcp", "sqrt", "rsqrt", "sin", "cos", "lg2"), ("", ".ftz")):
        yield from _corners(f"{name}.approx{flush}", "f32")
    yield from _corners("ex2.approx.ftz", "f32")
    for mnemonic in ("rsqrt.approx", "rsqrt.approx.ftz", "rcp.approx.ftz"):
        yield from _corners(mnemonic, "f64")


_ORDERED = {name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")}
_ORDERED["ne"] = lambda x, y: x < y or x > y
_TESTS = {
    **_ORDERED,
    **{f"{name}u": lambda x, y, f=f: x != x or y != y or f(x, y) for name, f in _ORDERED.items()},
    "num": lambda x, y: x == x and y == y,
    "nan": lambda x, y: x != x or y != y,
}


def _float_test(t, test, modifiers=()):
    return lambda a, b: test(*values_of(FORMATS[t], modifiers, (a, b)))


def comparisons():
    for t, (name, test) in product(INTEGERS, _ORDERED.items()):
        yield typed(f"setp.{name}.{t}", f"pred {t} {t}", test)
    for name, same in (("lo", "lt"), ("ls", "le"), ("hi", "gt"), ("hs", "ge")):
        yield typed(f"setp.{name}.u64", "pred u64 u64", _ORDERED[same])
    for t, (name, test) in product(FLOATS, _TESTS.items()):
        yield case(f"setp.{name}.{t}", f"pred {t} {t}", _float_test(t, test))
    yield case("setp.eq.ftz.f32", "pred f32 f32", _float_test("f32", operator.eq, ["ftz"]))
    for name, f in (("and", operator.and_), ("or", operator.or_), ("xor", operator.xor)):
        yield typed(f"setp.lt.{name}.s32", "pred s32 s32 pred", lambda a, b, c, f=f: f(a < b, c))
        code = f"setp.lt.{name}.s32 %p|%d, %a, %b, !%c;"
        yield typed(code, "pred s32 s32 pred", lambda a, b, c, f=f: f(a >= b, not c))
    for t in ("f16", "bf16"):
        less, one = _float_test(t, operator.lt), FORMATS[t].rounded(1)
        yield case(
            f"setp.lt.{t}x2 %p|%d, %a, %b;", f"pred {t}x2 {t}x2", lambda a, b, f=less: f(a >> 16, b >> 16)
        )
        yield case(
            f"set.lt.{t}x2.{t}x2", f"b32 {t}x2 {t}x2", in_pairs(lambda a, b, f=less, v=one: v * f(a, b))
        )
        yield case(f"set.lt.u32.{t}x2", f"b32 {t}x2 {t}x2", in_pairs(lambda a, b, f=less: -f(a, b)))
    yield typed("set.le.f32.s64", "b32 s64 s64", lambda a, b: F32.rounded(int(a <= b)))
    yield typed("set.gt.and.u32.u16", "b32 u16 u16 pred", lambda a, b, c: -(a > b and c))
    for t in ("b16", "f32", "u64"):
        yield case(f"selp.{t}", f"b{width(t)} {t} {t} pred", lambda a, b, c: a if c else b)
    yield typed("slct.u64.s32", "u64 u64 u64 s32", lambda a, b, c: a if c >= 0 else b)
    yield case("slct.u32.f32", "u32 u32 u32 f32", lambda a, b, c: a if F32.as_float(c) >= 0 else b)
