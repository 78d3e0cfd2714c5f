"""Each check finds its fault and says where, lets the sound neighbour of that fault pass, and can be off."""

import pickle

import numpy as np
import pytest

from ptx.errors import KernelFault
from tests.ptx.emulator.kernels import assembly, cuda, each_schedule, emulate, fault_of, run

SHARED = ".shared .align 16 .b8 tile[256]; .shared .align 16 .b8 next[256];"
MINE = "mov.u32 %r1, tile; mad.lo.u32 %r2, %t, 4, %r1;"
OTHERS = "xor.b32 %r3, %t, {}; mad.lo.u32 %r3, %r3, 4, %r1;"
GARBAGE = "ld.shared.u32 %r4, [next];"


def kernel(body):
    return assembly(f"{MINE}\n{body}", SHARED)


def exchange(between, distance=1):
    return f"""{OTHERS.format(distance)} st.shared.u32 [%r2], %t;
        {between}
        ld.shared.u32 %r4, [%r3]; st.global.u32 [%out], %r4;"""


# A name: the kind of fault, the switch that hides it, the body, and a part of the message.
FAULTS = {
    "past a buffer": ("out-of-bounds", "bounds", "ld.global.u32 %r4, [%in+3972];", "byte 4096 of argument 0"),
    "before a buffer": ("out-of-bounds", "bounds", "st.global.u32 [%out+-4], 1;", "byte -4 of argument 1"),
    "null": ("out-of-bounds", "bounds", "mov.u64 %d1, 0; ld.u32 %r4, [%d1];", "0x0, which is in no buffer"),
    "into the next shared array": ("out-of-bounds", "bounds", "st.shared.u32 [%r2+132], 1;", "shared tile"),
    "before shared": ("out-of-bounds", "bounds", "ld.shared.u32 %r4, [%r2+-4];", "byte -4 of shared tile"),
    "shared as global": (
        "out-of-bounds",
        "bounds",
        "cvta.shared.u64 %d1, tile; ld.global.u32 %r4, [%d1];",
        "shared tile",
    ),
    "past local": ("out-of-bounds", "bounds", ".local .b32 x[4]; st.local.u32 [x+16], 1;", "local memory"),
    "atomic past a buffer": ("out-of-bounds", "bounds", "red.global.add.u32 [%out+4096], 1;", "atomic"),
    "vector": ("misaligned", "alignment", "ld.global.v2.u32 {%r4, %r5}, [%in];", "byte 4 of argument 0"),
    "odd": ("misaligned", "alignment", "ld.shared.u16 %h1, [%r2+1];", "multiple of 2"),
    "unwritten shared": ("undefined", "undefined", f"{GARBAGE} st.global.u32 [%out], %r4;", "shared next"),
    "unwritten local": (
        "undefined",
        "undefined",
        ".local .b32 x[4]; st.local.u32 [x], 1; ld.local.u32 %r4, [x+4]; st.global.u32 [%out], %r4;",
        "byte 4 of local memory",
    ),
    "half written": (
        "undefined",
        "undefined",
        "st.shared.u16 [%r2], 1; ld.shared.u32 %r4, [%r2]; st.global.u32 [%out], %r4;",
        "stored as a result",
    ),
    "through arithmetic and a shuffle": (
        "undefined",
        "undefined",
        f"{GARBAGE} add.u32 %r4, %r4, 1; shfl.sync.bfly.b32 %r5, %r4, 1, 31, -1; st.global.u32 [%out], %r5;",
        "ld.shared.u32 %r4, [next]",
    ),
    "through memory": (
        "undefined",
        "undefined",
        f"{GARBAGE} st.shared.u32 [%r2], %r4; ld.shared.u32 %r5, [%r2]; st.global.u32 [%out], %r5;",
        "stored as a result",
    ),
    "as an address": (
        "undefined",
        "undefined",
        f"{GARBAGE} and.b32 %r4, %r4, 4; add.u32 %r4, %r4, %r1; ld.shared.u32 %r5, [%r4];",
        "decides an address",
    ),
    "as a guard": (
        "undefined",
        "undefined",
        f"{GARBAGE} setp.eq.u32 %p1, %r4, 5; @%p1 st.global.u32 [%out], 1;",
        "decides a branch",
    ),
    "as a branch round a store": (
        "undefined",
        "undefined",
        f"{GARBAGE} setp.eq.u32 %p1, %r4, 5; @%p1 bra SKIP; st.global.u32 [%out], 1; SKIP:",
        "decides a branch",
    ),
    "as a branch round a result": (
        "undefined",
        "undefined",
        f"""{GARBAGE} mov.u32 %r5, 0; setp.ne.u32 %p1, %r4, 5; @%p1 bra SKIP; mov.u32 %r5, 1;
        SKIP: st.global.u32 [%out], %r5;""",
        "stored as a result",
    ),
    "as a choice": (
        "undefined",
        "undefined",
        f"{GARBAGE} setp.eq.u32 %p1, %r4, 5; selp.u32 %r5, 1, 2, %p1; st.global.u32 [%out], %r5;",
        "stored as a result",
    ),
    "as a vote": (
        "undefined",
        "undefined",
        f"{GARBAGE} setp.eq.u32 %p1, %r4, 5; vote.sync.ballot.b32 %r5, %p1, -1; st.global.u32 [%out], %r5;",
        "stored as a result",
    ),
    "counted from garbage": (
        "undefined",
        "undefined",
        "atom.shared.add.u32 %r4, [next], 1; st.global.u32 [%out], %r4;",
        "atom.shared",
    ),
    "copy with no wait": (
        "undefined",
        "undefined",
        """cp.async.ca.shared.global [%r2], [%in], 4; cp.async.commit_group; cp.async.wait_group 1;
        ld.shared.u32 %r4, [%r2]; st.global.u32 [%out], %r4;""",
        "shared tile",
    ),
    "lanes with no syncwarp": ("race", "races", exchange(""), "load after another thread's store"),
    "a shuffle is no fence": ("race", "races", exchange("shfl.sync.idx.b32 %r9, %t, 0, 31, -1;"), "load"),
    "syncwarp of other lanes": (
        "race",
        "races",
        exchange("setp.lt.u32 %p1, %t, 16; selp.b32 %r9, 0xFFFF, 0xFFFF0000, %p1; bar.warp.sync %r9;", 16),
        "load",
    ),
    "write after read": (
        "race",
        "races",
        exchange("bar.sync 0;") + "st.shared.u32 [%r2], 77;",
        "store after another thread's load",
    ),
    "through the read-only cache": (
        "race",
        "races",
        "st.global.u32 [%out], 1; bar.sync 0; ld.global.nc.u32 %r4, [%out0];",
        "reads what this launch wrote",
    ),
    "different bits": ("race", "races", "st.global.u32 [%out0], %t;", "store after another thread's store"),
    "a byte of a word": (
        "race",
        "races",
        "st.global.u32 [%out], -1; ld.global.u8 %r4, [%out+5];",
        "1-byte load",
    ),
    "atomic and plain": (
        "race",
        "races",
        "red.global.add.u32 [%out0], 1; ld.global.u32 %r4, [%out0];",
        "atomic",
    ),
    "barriers in both branches": (
        "barrier",
        "barriers",
        "setp.lt.u32 %p1, %t, 7; @%p1 bra ELSE; bar.sync 0; ret; ELSE: bar.sync 0;",
        "different barriers",
    ),
    "lane outside the mask": (
        "shuffle",
        "shuffles",
        """setp.ge.u32 %p1, %t, 16; @%p1 ret;
        shfl.sync.down.b32 %r4, %t, 1, 31, 0xFFFF; st.global.u32 [%out], %r4;""",
        "lane 16",
    ),
    "caller outside the mask": (
        "shuffle",
        "shuffles",
        "shfl.sync.idx.b32 %r4, %t, 0, 31, 0xFFFF;",
        "lane 16",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_unless_its_check_is_off(name):
    kind, switch, body, part = FAULTS[name]
    assert part in str(fault_of(kind, kernel(body)))
    run(kernel(body), **{f"check_{switch}": False})


SOUND = {
    "syncwarp": (exchange("bar.warp.sync -1;"), np.arange(32) ^ 1),
    "syncwarp of pairs": (
        exchange("and.b32 %r9, %t, 30; shl.b32 %r9, 3, %r9; bar.warp.sync %r9;"),
        np.arange(32) ^ 1,
    ),
    "syncwarp in both branches": (
        exchange("""and.b32 %r9, %t, 1; setp.eq.u32 %p1, %r9, 0; @%p1 bra ELSE;
            bar.warp.sync -1; bra DONE; ELSE: bar.warp.sync -1; DONE:"""),
        np.arange(32) ^ 1,
    ),
    "shuffles in both branches": (
        """setp.lt.u32 %p1, %t, 16; add.u32 %r5, %t, 100; @%p1 bra ELSE;
        shfl.sync.bfly.b32 %r4, %t, 16, 31, -1; st.global.u32 [%out], %r4; ret;
        ELSE: shfl.sync.bfly.b32 %r6, %r5, 16, 31, -1; st.global.u32 [%out], %r6;""",
        [*range(16, 32), *range(100, 116)],
    ),
    "barrier after some lanes exit": (
        "setp.ge.u32 %p1, %t, 8; @%p1 ret;" + exchange("bar.sync 0;"),
        np.arange(8) ^ 1,
    ),
    "same bits": ("st.shared.u32 [tile], 7; ld.shared.u32 %r4, [tile]; st.global.u32 [%out0], %r4;", [7, 0]),
    "neighbouring bytes": (
        "ld.global.u32 %r4, [%out+128]; cvt.u64.u32 %d1, %t; add.u64 %d1, %d1, %out0; st.global.u8 [%d1], 1;",
        [0x01010101] * 8,
    ),
    "volatile": ("st.volatile.global.u32 [%out0+4], %t; ld.volatile.global.u32 %r4, [%out0+4];", [0]),
    "garbage that is not chosen": (
        f"{GARBAGE} setp.lt.u32 %p1, %t, 99; selp.u32 %r5, 3, %r4, %p1; st.global.u32 [%out], %r5;",
        [3] * 32,
    ),
    "false and garbage": (
        f"""{GARBAGE} setp.gt.u32 %p1, %t, 99; setp.eq.and.u32 %p2, %r4, 5, %p1; @%p2 ret;
        st.global.u32 [%out], 4;""",
        [4] * 32,
    ),
    "the written half of a word": (
        """st.shared.u16 [%r2], 9; ld.shared.u32 %r4, [%r2]; add.u32 %r4, %r4, 1;
        prmt.b32 %r4, %r4, 0, 0x1044; st.global.u32 [%out], %r4;""",
        [10 << 16] * 32,
    ),
    "garbage in a loop whose answer is dropped": (
        f"""{GARBAGE} AGAIN: shr.u32 %r4, %r4, 1; setp.ne.u32 %p1, %r4, 0; @%p1 bra AGAIN;
        st.global.u32 [%out], %t;""",
        np.arange(32),
    ),
    "garbage outside the lanes that a ballot keeps": (
        f"""{GARBAGE} setp.lt.u32 %p1, %t, 4; selp.u32 %r4, 5, %r4, %p1; setp.eq.u32 %p2, %r4, 5;
        vote.sync.ballot.b32 %r5, %p2, -1; and.b32 %r5, %r5, 15; st.global.u32 [%out], %r5;""",
        [15] * 32,
    ),
    "a stray shuffle that is dropped": (
        """setp.ge.u32 %p1, %t, 16; @%p1 ret; shfl.sync.down.b32 %r4, %t, 1, 31, 0xFFFF;
        setp.lt.u32 %p2, %t, 15; @%p2 st.global.u32 [%out], %r4;""",
        [*range(1, 16), 0],
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_code_raises_no_alarm(name):
    body, expected = SOUND[name]
    assert run(kernel(body))[: len(expected)].tolist() == list(expected)


@each_schedule
@pytest.mark.parametrize("between", ["", "bar.warp.sync -1;", "membar.gl;"])
def test_a_race_between_warps_shows_under_any_schedule(schedule, between):
    fault = fault_of("race", kernel(exchange(between, 32)), 64, **schedule)
    assert fault.site.thread[0] == fault.other.thread[0] ^ 32
    assert (run(kernel(exchange("bar.sync 0;", 32)), 64, **schedule)[:64] == np.arange(64) ^ 32).all()


@each_schedule
@pytest.mark.parametrize("writer", [0, 31, 32, 95])
def test_one_of_many_readers_may_not_write(schedule, writer):
    body = f"""ld.global.u32 %r4, [%out0]; bar.warp.sync -1; bar.warp.sync -1; ld.global.u32 %r4, [%out0];
        bar.warp.sync -1; setp.eq.u32 %p1, %t, {writer}; @%p1 st.global.u32 [%out0], 1;"""
    fault_of("race", kernel(body), 96, **schedule)


@each_schedule
def test_a_barrier_does_not_order_blocks(schedule):
    body = "bar.sync 0; mov.u32 %r4, %ctaid.x; st.global.u32 [%out], %r4; bar.sync 0;"
    fault = fault_of("race", kernel(body), grid=2, **schedule)
    assert {fault.site.block, fault.other.block} == {(0, 0, 0), (1, 0, 0)}


@pytest.mark.parametrize("writer", [0, 13, 31])
def test_a_lane_may_not_overwrite_what_its_whole_warp_read(writer):
    body = f"ld.global.u32 %r4, [%out0]; {{}} setp.eq.u32 %p1, %t, {writer}; @%p1 st.global.u32 [%out0], 1;"
    fault_of("race", kernel(body.format("")))
    assert run(kernel(body.format("bar.warp.sync -1;")))[0] == 1


@pytest.mark.parametrize("writer", [0, 1, 31])
def test_one_of_many_who_stored_alike_may_not_store_other_bits(writer):
    body = f"st.shared.u32 [tile], 0; {{}} setp.eq.u32 %p1, %t, {writer}; @%p1 st.shared.u32 [tile], 5;"
    assert "another thread's store" in str(fault_of("race", kernel(body.format(""))))
    run(kernel(body.format("bar.sync 0;")))


@pytest.mark.parametrize("wide", ["ld.global.v2.u32 {%r4, %r5}, [%d1];", "st.global.u64 [%d1], -1;"])
def test_a_narrower_access_keeps_what_is_known_of_wide_ones(wide):
    body = f"mad.wide.u32 %d1, %t, 8, %out0; {wide} st.global.u8 [%d1+BYTE], 1;"
    run(kernel(body.replace("BYTE", "7")))
    fault_of("race", kernel(body.replace("BYTE", "15")))


def test_an_atomic_for_one_block_races_with_another_blocks():
    assert run(kernel("red.global.cta.add.u32 [%out0], 1;"), 64)[0] == 64
    assert run(kernel("red.global.gpu.add.u32 [%out0], 1;"), 64, grid=2)[0] == 128
    fault_of("race", kernel("red.global.cta.add.u32 [%out0], 1;"), 64, grid=2)


@pytest.mark.parametrize(
    ("body", "part"),
    [
        ("shr.u32 %r4, %t, 5; bar.sync %r4;", "64 at line"),
        ("bar.sync 1, 96;", "64 at line"),
        ("setp.eq.u32 %p1, %t, 3; @%p1 bra LATE; bar.warp.sync -1; LATE: barrier.sync 0;", "31 at line"),
        ("bar.sync 16;", "below 16"),
        ("bar.sync 0, 40;", "multiple of 32"),
    ],
)
def test_barriers_that_cannot_complete(body, part):
    fault = fault_of("barrier", kernel(body.replace("LATE:", "\nLATE:")), 64)
    assert part in str(fault)


def test_constant_memory_is_read_only():
    module = assembly("cvta.const.u64 %d1, table; st.u32 [%d1], 1;", ".const .u32 table[2] = {1, 2};")
    assert "read-only" in str(fault_of("out-of-bounds", module))


def test_a_fault_names_the_source_line_and_survives_pickling():
    module = cuda(
        """KERNEL k(int* in, int* out) {
          if (blockIdx.y == 2 && threadIdx.y == 3) assert(in[0] < 0);
          if (blockIdx.y == 1 && threadIdx.y == 1 && threadIdx.x == 2)
            out[in[1] * 5000] = 1;
        }""",
        "--generate-line-info",
    )
    out = np.zeros(8, np.int32)
    with pytest.raises(KernelFault) as caught:
        emulate(module, "k", (1, 2), (4, 4), np.arange(8, dtype=np.int32), out)
    fault = pickle.loads(pickle.dumps(caught.value))
    assert (fault.kind, fault.entry) == ("out-of-bounds", "k")
    assert fault.site.source == "kernel.cu:4"
    assert (fault.site.block, fault.site.thread) == ((0, 1, 0), (2, 1, 0))
    assert fault.address == "byte 20000 of argument 1 (32 bytes)"
    assert module.ptx.split("\n")[fault.site.line - 1].split()[0] == "st.global.u32"
    assert str(fault) == str(caught.value)
    assert "`in[0] < 0` failed" in str(fault_of("trap", module, (1, 4), grid=(1, 3)))
