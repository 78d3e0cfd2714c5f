"""What NVRTC makes of ordinary CUDA C++ runs, optimised or not."""

import numpy as np
import pytest

from ptx.errors import KernelFault
from tests.ptx.emulator.kernels import assembly, cuda, emulate, fault_of, run

SOURCE = r"""
struct Pair { char tag; double value; };
struct Table { short count; int entries[8]; };

__device__ __noinline__ Pair scaled(Pair pair, int by) { return {char(pair.tag + 1), pair.value * by}; }
__device__ __noinline__ void add_to(int* place, int amount) { *place += amount; }
__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ int doubled(int x) { return 2 * x; }
__device__ __noinline__ int negated(int x) { return -x; }
__device__ __noinline__ int neighbours(int x) { return __shfl_xor_sync(~0u, x, 1); }
__device__ int (*operations[])(int) = {doubled, negated};

KERNEL calls(int* in, int* out) {
  __shared__ int shared[32];
  int t = threadIdx.x, local = 1;
  shared[t] = 2;
  add_to(t % 3 == 0 ? &local : t % 3 == 1 ? &shared[t] : &out[t], 100);
  Pair pair = scaled({char(t), 1.5}, 2 * t);
  out[t] += local + shared[t];
  out[32 + t] = pair.tag + int(pair.value);
  out[64 + t] = fibonacci(in[t] % 12);
  out[96 + t] = operations[in[t] % 2](t);
  out[128 + t] = neighbours(t);
}

KERNEL too_deep(int* in, int* out) { out[0] = fibonacci(in[1] << 20); }

__constant__ short primes[] = {2, 3, 5, -7};
__device__ int launches = 40;
__device__ int* launches_pointer = &launches;

KERNEL variables(Table table, int* out, unsigned char small, double wide) {
  int t = threadIdx.x, scratch[16];
  for (int i = 0; i < 16; ++i) scratch[i] = i * table.count;
  out[t] = table.entries[t % 8] + primes[t % 4] + scratch[(t + small) % 16] + int(wide);
  if (t == 0) out[32] = ++*launches_pointer;
}

KERNEL coordinates(int* in, int* out) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x, lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] = 100 * block + lane;
}

KERNEL votes(int* in, int* out) {
  int t = threadIdx.x;
  out[t] = __syncthreads_count(t % 3 == 0) + 1000 * __syncthreads_and(t < 70)
         + 2000 * __syncthreads_or(t == 65) + 4000 * __syncthreads_and(t != 40);
}

KERNEL report(int* in, int* out) {
  if (threadIdx.x < 2) printf("%s %3d %lld%% %.2f %x\n", "thread", threadIdx.x, -1ll << 40, 0.5f, -in[1]);
  if (in[0]) __trap();
}
"""


@pytest.fixture(scope="module", params=[(), ("--device-debug",)], ids=["optimised", "debug"])
def module(request):
    return cuda(SOURCE, *request.param)


def test_calls_that_are_direct_recursive_and_indirect(module):
    t, fibonacci = np.arange(32), np.array([0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89])
    expected = [np.full(32, 103), 4 * t + 1, fibonacci[t % 12], np.where(t % 2, -t, 2 * t), t ^ 1]
    assert (run(module, entry="calls")[:160] == np.concatenate(expected)).all()


def test_recursion_past_the_stack(module):
    assert "stack" in str(fault_of("out-of-bounds", module, 1, entry="too_deep"))


def test_parameters_and_variables_that_last_between_launches(module):
    layout = np.dtype([("count", "i2"), ("entries", "i4", 8)], align=True)
    table = np.array((3, np.arange(8) * 100), layout)[()]
    t, out = np.arange(32), np.zeros(33, np.int32)
    for launches in (41, 42):
        emulate(module, "variables", 1, 32, table, out, np.uint8(200), np.float64(1e6))
        assert out[32] == launches
    assert (out[:32] == t % 8 * 100 + np.array([2, 3, 5, -7])[t % 4] + (t + 200) % 16 * 3 + 10**6).all()


def test_three_dimensional_launches(module):
    out = run(module, (3, 4, 5), entry="coordinates", grid=(2, 3, 2))
    assert (out[:720].reshape(12, 60) == 100 * np.arange(12)[:, None] + np.arange(60) % 32).all()


def test_barriers_that_vote(module):
    assert (run(module, 70, entry="votes")[:70] == 24 + 1000 + 2000).all()


def test_printf_shows_even_when_the_kernel_then_faults(module, capsys):
    with pytest.raises(KernelFault, match="trap"):
        run(module, given=np.ones(2, np.int32), entry="report")
    assert capsys.readouterr().out == "".join(f"thread   {t} -1099511627776% 0.50 ffffffff\n" for t in (0, 1))


FUNCTIONS = {"exp": np.exp, "log": np.log, "tanh": np.tanh, "sin": np.sin, "cos": np.cos, "cbrt": np.cbrt}
FUNCTIONS |= {"sqrt": np.sqrt, "rint": np.rint, "floor": np.floor, "log1p": np.log1p}
BINARY = {"fmod": np.fmod, "pow": np.power, "atan2": np.arctan2, "hypot": np.hypot}


@pytest.mark.parametrize(("ctype", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_libdevice_is_as_close_as_cuda_says(ctype, dtype):
    calls = [*(f"{name}(x)" for name in FUNCTIONS), *(f"{name}(x, y)" for name in BINARY)]
    start = "int t = threadIdx.x; auto x = in[t], y = in[255 - t];"
    body = "".join(f"out[{256 * i} + t] = {call};" for i, call in enumerate(calls))
    module = cuda(f"KERNEL k({ctype}* in, {ctype}* out) {{ {start} {body} }}")
    chance = np.random.default_rng(0)
    x = (chance.standard_normal(256) * 10.0 ** chance.choice([-3, 0, 0, 1, 12], 256)).astype(dtype)
    x[:5] = 0, np.inf, -np.inf, np.nan, 1
    out = np.zeros((len(calls), 256), dtype)
    emulate(module, "k", 1, 256, x, out)
    wide = x.astype(np.float64)
    with np.errstate(all="ignore"):
        exact = [*(f(wide) for f in FUNCTIONS.values()), *(f(wide, wide[::-1]) for f in BINARY.values())]
        np.testing.assert_allclose(
            out, np.array(exact, dtype), rtol=4 * np.finfo(dtype).eps, atol=np.finfo(dtype).tiny
        )


def test_forms_that_only_people_write():
    function = """.func (.reg .b32 %sum) add(.reg .b32 %x, .reg .b32 %y) { add.u32 %sum, %x, %y; }
        .global .align 4 .f32 weights[][2] = {{1.5}, {-2e1, 0f40400000}};"""
    body = """
        TABLE: .branchtargets FIRST, SECOND, THIRD;
        rem.u32 %r1, %t, 3; brx.idx %r1, TABLE;
        FIRST: call (%r2), add, (%t, 010); bra DONE;
        SECOND: ldu.global.f32 %r2, [weights+8]; cvt.rzi.s32.f32 %r2, %r2; bra DONE;
        THIRD: { .reg .b32 %r1; mov.u32 %r1, 0b101; bra DONE; DONE: mov.u32 %r2, %r1; } add.u32 %r2, %r2, %r1;
        DONE: prefetch.global.L2 [%in]; createpolicy.fractional.L2::evict_last.b64 %d1, 1.0;
        st.global.L2::cache_hint.u32 [%out], %r2, %d1; /* a comment; with
        two lines */ exit;"""
    assert run(assembly(body, function))[:6].tolist() == [8, -20, 7, 11, -20, 7]
