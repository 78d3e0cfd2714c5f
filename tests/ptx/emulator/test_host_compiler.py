"""Generated C++ gives the same bits through the host's compiler as through NVRTC and the emulator."""

import ctypes
import random
import subprocess

import numpy as np
import pytest

from tests.ptx.emulator.kernels import cuda, emulate

INTEGERS = ["signed char", "unsigned char", "short", "unsigned short", "int", "unsigned", "i64", "u64"]
FLOATS = ["float", "double"]
PROGRAMS, THREADS = 40, 128
# Nothing here is undefined behaviour, and a NaN's payload never shows.
PRELUDE = """
typedef long long i64; typedef unsigned long long u64;
template <class To, class From> FUNCTION To bits(From x) { To y; memcpy(&y, &x, sizeof y); return y; }
template <class T> FUNCTION T quotient(T a, T b) { return b == 0 || b == T(-1) ? a : T(a / b); }
template <class T> FUNCTION T modulo(T a, T b) { return b == 0 || b == T(-1) ? b : T(a % b); }
template <class T> FUNCTION T least(T a, T b) { return a < b ? a : b; }
template <class T> FUNCTION i64 whole(T x) { return x > -1e18f && x < 1e18f ? i64(x) : 7; }
FUNCTION u64 shown(double x) { return x == x ? bits<u64>(x) : 1; }
"""
HOST = """
#include <cmath>
#include <cstring>
using std::fma; using std::sqrt; using std::floor; using std::rint; using std::fabs; using std::fmod;
#define FUNCTION static
#define __popcll __builtin_popcountll
#define __clzll(x) ((x) ? __builtin_clzll(x) : 64)
#define __umul64hi(a, b) u64((unsigned __int128)(a) * (b) >> 64)
"""
INTEGER_FORMS = [
    *(f"U({{a}}) {operator} U({{b}})" for operator in "+-*"),
    *(f"{{a}} {operator} {{b}}" for operator in "&|^"),
    *(f"{name}({{a}}, {{b}})" for name in ("quotient", "modulo", "least")),
    "quotient({a}, T({n}))",
    "U({a}) << ({b} & 31)",
    "{a} >> ({b} & 7)",
    "{a} >> {n} & 0x1f",
    "U({a}) << {n} | U({a}) >> (8 * sizeof(U) - {n})",
    "__popcll(u64({a})) + __clzll(U({b}) | 1ull)",
    "__umul64hi(u64({a}), u64({b}))",
    "whole({real})",
]
FLOAT_FORMS = [
    *(f"{{a}} {operator} {{b}}" for operator in "+-*/"),
    *(f"{name}({{a}})" for name in ("sqrt", "floor", "rint", "fabs", "-")),
    "fma({a}, {b}, T({real}))",
    "least({a}, {b})",
    "{real}",
]


def expression(chance, kind, depth):
    if depth == 0:
        word = f"v[{chance.randrange(4)}]"
        if kind in FLOATS and chance.random() < 0.3:
            return f"bits<float>(unsigned({word}))" if kind == "float" else f"bits<double>({word})"
        return f"({kind})({word})" if kind in INTEGERS else f"({kind})(short({word})) / {kind}(7)"

    class Parts(dict):
        def __missing__(self, name):
            if name == "n":
                return chance.randrange(1, 8)
            kinds = {"real": FLOATS, "other": INTEGERS, "x": [compared], "y": [compared]}.get(name, [kind])
            return f"({expression(chance, chance.choice(kinds), depth - 1)})"

    compared = chance.choice(INTEGERS + FLOATS)
    general = ["{other}", f"{{x}} {chance.choice(['<', '<=', '==', '!=', '>'])} {{y}} ? {{a}} : {{b}}"]
    form = chance.choice([*(FLOAT_FORMS if kind in FLOATS else INTEGER_FORMS), *general * 2])
    form = form.replace("U", "u64" if kind.endswith("64") else "unsigned").replace("T(", f"({kind})(")
    return f"({kind})({form.format_map(Parts())})"


def statement(chance, depth):
    """Branches and loops depend on the data, so lanes part and meet."""
    kind, choice = chance.choice(INTEGERS + FLOATS), chance.random()
    if depth == 0 or choice < 0.4:
        value = expression(chance, kind, 2)
        return f"v[{chance.randrange(4)}] += {'shown' if kind in FLOATS else 'u64'}({value});"
    first, second = statement(chance, depth - 1), statement(chance, depth - 1)
    test = f"{expression(chance, 'unsigned', 1)} % 3"
    if choice < 0.7:
        return f"if ({test}) {{ {first} }} else {{ {second} }}"
    jump = chance.choice(["break", "continue", "return v[0]"])
    return f"for (int i = v[{depth}] % 4; i > 0; --i) {{ {first} if ({test} == 0) {jump}; {second} }}"


def programs(seed):
    chance = random.Random(seed)
    start = "u64 v[4] = {in[0], in[1], in[2], in[3]};"
    bodies = [statement(chance, 2) + statement(chance, 1) for _ in range(PROGRAMS)]
    end = "return v[0] + 3 * v[1] + 5 * v[2] + 7 * v[3];"
    functions = [
        f"FUNCTION u64 f{i}(const u64* in) {{ {start} {body} {end} }}" for i, body in enumerate(bodies)
    ]
    calls = "".join(f"out[{i * THREADS} + t] = f{i}(in + 4 * t);" for i in range(PROGRAMS))
    return PRELUDE + "\n".join(functions), calls, bodies


@pytest.mark.parametrize("seed", range(3))
def test_generated_programs(seed, tool, tmp_path):
    functions, calls, bodies = programs(seed)
    loop = f"for (int t = 0; t < {THREADS}; ++t) {{ {calls} }}"
    host = f'{HOST}{functions}\nextern "C" void k(u64* in, u64* out) {{ {loop} }}'
    command = [tool("c++"), "-xc++", "-", "-shared", "-fPIC", "-ffp-contract=off", "-o", tmp_path / "host.so"]
    subprocess.run(command, input=host, text=True, check=True)
    entry = f"KERNEL k(u64* in, u64* out) {{ int t = threadIdx.x; {calls} }}"
    kernel = f"#define FUNCTION __device__\n{functions}\n{entry}"

    chance = np.random.default_rng(seed)
    words = chance.integers(-(2**63), 2**63, (THREADS, 4)) >> chance.choice([0, 0, 32, 48, 61], (THREADS, 4))
    on_host, emulated = np.zeros((2, PROGRAMS, THREADS), np.uint64)
    ctypes.CDLL(tmp_path / "host.so").k(*(ctypes.c_void_p(array.ctypes.data) for array in (words, on_host)))
    emulate(cuda(kernel), "k", 1, THREADS, words, emulated)
    assert [bodies[i] for i in np.flatnonzero((on_host != emulated).any(1))] == []
    assert len(np.unique(on_host)) > PROGRAMS * THREADS / 2
