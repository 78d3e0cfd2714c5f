"""cvt, between any two types."""

import math
from fractions import Fraction
from functools import partial
from itertools import product

from tests.ptx.emulator.conformance.exact import (
    FORMATS,
    TF32,
    finished,
    in_pairs,
    integer,
    limits,
    saturate,
    whole,
    width,
)
from tests.ptx.emulator.conformance.floats import F32, FLOATS, ROUNDINGS, values_of
from tests.ptx.emulator.conformance.harness import case
from tests.ptx.emulator.conformance.integers import INTEGERS, typed


def _to_integer(wanted, given, rounding, a):
    x = FORMATS[given].as_float(a)
    if math.isnan(x):
        return 1 << width(wanted) - 1 if 64 in (width(wanted), width(given)) else 0
    return saturate(wanted, x if math.isinf(x) else whole(Fraction(x), rounding))


def _to_float(form, given, modifiers, a):
    (x,) = values_of(FORMATS[given], modifiers, [a])
    rounding = next((word for word in modifiers if word[0] == "r" and word != "relu"), "rn")
    if rounding.endswith("i") and math.isfinite(x):
        x = math.copysign(whole(Fraction(x), rounding), x)
    bits = form.rounded(x, rounding[:2] if rounding.endswith("i") else rounding)
    if form.fraction == 3 and not math.isnan(x):  # e4m3's next value after its largest is NaN
        bits = bits & form.sign | min(bits % form.sign, form.largest)
    return finished(form, bits, [word for word in modifiers if word != "ftz" or form is F32])


def _between_floats(wanted, given, *modifiers):
    model = partial(_to_float, FORMATS[wanted], given, modifiers)
    return case(".".join(["cvt", *modifiers, wanted, given]), f"{wanted} {given}", model)


def _two_from_f32(t, *modifiers):
    one = partial(_to_float, FORMATS[t], "f32", modifiers)
    return case(
        f"cvt.{'.'.join(modifiers)}.{t}x2.f32", f"{t}x2 f32 f32", lambda a, b: one(a) << width(t) | one(b)
    )


def conversions():
    integers = ["s8", "u8", *INTEGERS]
    for wanted, given in product(integers, integers):
        yield typed(f"cvt.{wanted}.{given}", f"{wanted} {given}", int)
        if any(saturate(wanted, limit) != limit for limit in limits(given)):
            yield typed(f"cvt.sat.{wanted}.{given}", f"{wanted} {given}", partial(saturate, wanted))
    yield case("cvt.s8.s32", "b64 s32", partial(integer, "s8"))
    yield case("cvt.u32.s16", "b64 b64", lambda a: integer("s16", a) % 2**32)
    for t, f, rounding in product(integers, FLOATS, ROUNDINGS):
        if (f, width(t)) != ("bf16", 8):
            yield typed(f"cvt.{rounding}.{f}.{t}", f"{f} {t}", partial(FORMATS[f].rounded, rounding=rounding))
            yield case(f"cvt.{rounding}i.{t}.{f}", f"{t} {f}", partial(_to_integer, t, f, rounding))
    for wanted, given in product(FLOATS, FLOATS):
        if width(wanted) > width(given):
            yield _between_floats(wanted, given)
        else:
            yield from (_between_floats(wanted, given, r + "i" * (wanted == given)) for r in ROUNDINGS)
    yield from (_between_floats("f32", "f32", *modifiers) for modifiers in (["sat"], ["ftz"], ["rpi", "ftz"]))
    for t, modifiers in product(("f16", "bf16"), (["rn", "relu"], ["rz", "satfinite"], ["rn", "satfinite"])):
        yield _between_floats(t, "f32", *modifiers)
        yield _two_from_f32(t, *modifiers)
    for t in ("e4m3", "e5m2"):
        yield _two_from_f32(t, "rn", "satfinite")
        yield _two_from_f32(t, "rn", "satfinite", "relu")
        narrowing = partial(_to_float, FORMATS[t], "f16", ["rn", "satfinite"])
        yield case(f"cvt.rn.satfinite.{t}x2.f16x2", f"{t}x2 f16x2", in_pairs(narrowing, 16, 8))
        yield case(
            f"cvt.rn.f16x2.{t}x2", f"f16x2 {t}x2", in_pairs(partial(_to_float, FORMATS["f16"], t, []), 8)
        )
    for rounding in ("rna", "rn", "rz"):
        yield case(
            f"cvt.{rounding}.tf32.f32", "f32 f32", lambda a, r=rounding: _to_float(TF32, "f32", [r], a) << 13
        )
    for t in ("s16", "u16"):
        yield typed(
            f"cvt.pack.sat.{t}.s32",
            "b32 s32 s32",
            lambda a, b, t=t: saturate(t, a) << 16 | saturate(t, b) % 2**16,
        )
    yield typed(
        "cvt.pack.sat.u8.s32.b32",
        "b32 s32 s32 b32",
        lambda a, b, c: c << 16 | saturate("u8", a) << 8 | saturate("u8", b),
    )
