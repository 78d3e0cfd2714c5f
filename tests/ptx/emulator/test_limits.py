"""Launches that CUDA refuses, and kernels that never end."""

import pytest

from tests.ptx.emulator.kernels import assembly, fault_of, run


def test_an_endless_loop_stops_at_a_budget_that_can_be_raised():
    counting = assembly("mov.u32 %r4, 0; L: add.u32 %r4, %r4, 1; setp.ne.u32 %p1, %r4, 9000; @%p1 bra L;")
    assert "10,000" in str(fault_of("budget", counting, budget=10_000))
    run(counting, budget=30_000, grid=1)
    run(counting, budget=30_000, grid=50, resident_blocks=1)
    run(counting, budget=None)


@pytest.mark.parametrize(
    ("attributes", "launch", "part"),
    [
        ("", {"threads": 1025}, "1025 threads"),
        ("", {"threads": (1, 1, 65)}, "beyond the limits"),
        ("", {"grid": (1, 65536)}, "beyond the limits"),
        ("", {"grid": 0}, "too small"),
        ("", {"shared_bytes": 227 * 1024 + 1}, "232449 bytes"),
        ("", {"shared_bytes": 1 << 60}, "shared memory"),
        (".maxntid 64, 1, 1", {"threads": 65}, ".maxntid"),
        (".reqntid 64", {"threads": 32}, ".reqntid"),
    ],
)
def test_launches_past_a_limit(attributes, launch, part):
    assert part in str(fault_of("launch", assembly("", attributes=attributes), **launch))


def test_launches_at_the_limits_and_with_the_check_off():
    last = ".extern .shared .align 4 .b8 dynamic[];"
    run(assembly("st.shared.u32 [dynamic+232444], 1;", last), 1024, shared_bytes=227 * 1024)
    fault_of("out-of-bounds", assembly("st.shared.u32 [dynamic+64], 1;", last), shared_bytes=64)
    run(assembly("", attributes=".reqntid 64"), 32, check_launch=False)
