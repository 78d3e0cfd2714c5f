"""Reordering blocks and sharing registers changes no result, even where loops have several entrances."""

import random

import pytest

from tests.ptx.emulator.kernels import assembly, run

BLOCKS, REGISTERS, FUEL = 9, 6, 40
MASK = 2**32 - 1


def random_blocks(chance):
    """In each: r[d] = 5 * r[a] + r[b] if a bit of r[a] is set; then a jump by another bit."""
    bounds = (REGISTERS, REGISTERS, REGISTERS, BLOCKS + 1, BLOCKS + 1)
    return [tuple(map(chance.randrange, bounds)) for _ in range(BLOCKS)]


def text_of(blocks):
    lines = [f"mad.lo.u32 %r{i}, %t, {2 * i + 37}, {i};" for i in range(REGISTERS)]
    lines.append(f"mov.u32 %r10, {FUEL};")
    for label, (d, a, b, taken, other) in enumerate(blocks):
        lines.append(f"""L{label}: {{ .reg .b32 %x, %y; .reg .pred %q;
            sub.u32 %r10, %r10, 1; setp.eq.u32 %q, %r10, 0; @%q bra L{BLOCKS};
            and.b32 %x, %r{a}, 2; setp.ne.u32 %q, %x, 0; mul.lo.u32 %y, %r{a}, 5;
            @%q add.u32 %r{d}, %y, %r{b};
            xor.b32 %x, %r{d}, %r10; and.b32 %x, %x, 4; setp.ne.u32 %q, %x, 0;
            @%q bra L{taken}; bra L{other}; }}""")
    lines.append(f"L{BLOCKS}: xor.b32 %r0, %r0, %r1; shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1;")
    return "\n".join([*lines, "st.global.u32 [%out], %r0;"])


def interpret(blocks, thread):
    r, label = [thread * (2 * i + 37) + i for i in range(REGISTERS)], 0
    for fuel in range(FUEL - 1, 0, -1):
        if label == BLOCKS:
            break
        d, a, b, taken, other = blocks[label]
        r[d] = (5 * r[a] + r[b]) & MASK if r[a] & 2 else r[d]
        label = taken if (r[d] ^ fuel) & 4 else other
    return r[0] ^ r[1]


@pytest.mark.parametrize("seed", range(60))
def test_random_jumps(seed):
    blocks = random_blocks(random.Random(seed))
    out = run(assembly(text_of(blocks)), 64).view("u4")
    assert out[:64].tolist() == [interpret(blocks, thread ^ 1) for thread in range(64)]
