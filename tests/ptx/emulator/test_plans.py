"""How each role of a plan's buffers starts and ends."""

import numpy as np
import pytest

from ptx.emulator import Emulator
from ptx.errors import KernelFault
from ptx.plans import Buffer, Launch, Plan, Pointer, Role, Slot
from refimpl.ir.types import TensorType, element_type
from tests.ptx.emulator.kernels import assembly


def run_plan(bodies, first_role, **options):
    """Launches each body on 32 threads, from a buffer of this role to an output of 32 words."""
    first = Buffer("first", 128, first_role, bytes(range(128)))
    result = Buffer("result", 128, Role.OUTPUT)
    arguments = (Pointer(first), Pointer(result))
    launches = tuple(Launch(assembly(body).ptx, "k", (1, 1, 1), (32, 1, 1), arguments) for body in bodies)
    slot = Slot(TensorType((32,), element_type(np.int32)), Pointer(result))
    host = {first: np.ones(128, np.uint8), result: np.zeros(128, np.uint8)}
    Emulator(**options).run(Plan((first, result), launches, results=(slot,)), host)
    return host[first], host[result]


COPY = "ld.global.u32 %r4, [%in]; st.global.u32 [%out], %r4; st.global.u32 [%in], 0x02020202;"


@pytest.mark.parametrize(
    ("role", "seen", "left"),
    [(Role.INPUT, 1, 1), (Role.INOUT, 1, 2), (Role.ZEROED, 0, 1), (Role.CONSTANT, np.arange(128), 1)],
)
def test_each_role_starts_and_ends_as_it_says(role, seen, left):
    first, result = run_plan([COPY], role)
    assert (result == seen).all()
    assert (first == left).all()


@pytest.mark.parametrize("role", [Role.SCRATCH, Role.OUTPUT])
def test_scratch_is_undefined_until_an_earlier_launch_writes_it(role):
    with pytest.raises(KernelFault, match=r"nothing wrote(.|\n)*byte 0 of first"):
        run_plan([COPY], role)
    reverse = "sub.u32 %r4, 31, %t; mad.wide.u32 %d1, %r4, 4, %in0; st.global.u32 [%d1], %t;"
    assert run_plan([reverse, COPY], role)[1].view(np.int32).tolist() == list(range(31, -1, -1))


def test_a_result_that_is_partly_unwritten():
    body = "setp.ne.u32 %p1, %t, 5; @%p1 st.global.u32 [%out], 0;"
    with pytest.raises(KernelFault, match=r"4 of the 128 bytes of result 0\n  address byte 20 of result"):
        run_plan([body], Role.INPUT)
    assert run_plan([body], Role.INPUT, check_undefined=False)[1][20] != 0
