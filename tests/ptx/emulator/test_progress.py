"""Threads that wait for each other make progress, and the idioms that order them raise no alarm."""

import numpy as np
import pytest

from ptx.errors import KernelFault
from tests.ptx.emulator.kernels import cuda, each_schedule, emulate

SOURCE = """
__device__ int acquire(int* p) {
  int v; asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(v) : "l"(p) : "memory"); return v;
}
__device__ int relaxed(int* p) {
  int v; asm volatile("ld.relaxed.gpu.s32 %0, [%1];" : "=r"(v) : "l"(p) : "memory"); return v;
}
__device__ void release(int* p, int v) {
  asm volatile("st.release.gpu.s32 [%0], %1;" :: "l"(p), "r"(v) : "memory");
}

// How the partial results are handed over: 0 and 1 are sound, and each of the rest lacks something.
KERNEL last_block(int* partial, unsigned* done, int* total, int how) {
  __shared__ bool is_last;
  partial[blockIdx.x * blockDim.x + threadIdx.x] = blockIdx.x;
  if (how == 0 || how == 4) __threadfence();
  if (how == 3) __threadfence_block();
  if (how != 4) __syncthreads();
  if (threadIdx.x == 0) {
    if (how == 1) __threadfence();
    is_last = atomicInc(done, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (!is_last) return;
  int sum = 0;
  for (int i = threadIdx.x; i < gridDim.x * blockDim.x; i += blockDim.x) sum += partial[i];
  atomicAdd(total, sum);
}

KERNEL look_back(int* flags, int* aggregates, int* prefixes, int how) {
  int b = blockIdx.x, sum = 0;
  aggregates[b] = b;
  release(flags + b, 1);
  for (int i = b - 1; i >= 0; --i) {
    int flag;
    while ((flag = how == 0 ? acquire(flags + i) : relaxed(flags + i)) == 0) __nanosleep(20);
    if (how == 1) __threadfence();
    if (flag == 2) { sum += prefixes[i]; break; }
    sum += aggregates[i];
  }
  prefixes[b] = sum + b;
  release(flags + b, 2);
}

KERNEL locked_increment(int* lock, int* count) {
  while (atomicCAS(lock, 0, 1)) {}
  __threadfence();
  *count += 1;
  __threadfence();
  atomicExch(lock, 0);
}

KERNEL grid_barrier(int* arrived, int* data, int* out) {
  int me = blockIdx.x * blockDim.x + threadIdx.x, all = gridDim.x * blockDim.x;
  data[me] = me;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(arrived, 1);
    while (*(volatile int*)arrived < gridDim.x) {}
    __threadfence();
  }
  __syncthreads();
  out[me] = data[all - 1 - me];
}

KERNEL lane_relay(int* out) {
  __shared__ volatile int turn;
  if (threadIdx.x == 0) turn = blockDim.x - 1;
  __syncthreads();
  while (turn != threadIdx.x) {}
  out[threadIdx.x] = 1;
  turn = threadIdx.x - 1;
}

KERNEL producer_and_consumer(int* out) {
  __shared__ int slot[32];
  int lane = threadIdx.x % 32;
  for (int round = 0; round < 4; ++round) {
    if (threadIdx.x < 32) {
      slot[lane] = 100 * round + lane;
      asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
    } else if (threadIdx.x < 64) {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      out[32 * round + lane] = slot[31 - lane];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
}
"""


@pytest.fixture(scope="module")
def module():
    return cuda(SOURCE)


def zeros(*sizes):
    return [np.zeros(size, np.int32) for size in sizes]


@each_schedule
@pytest.mark.parametrize("how", [0, 1], ids=["all fence", "one fences"])
def test_last_block_done(module, schedule, how):
    partial, done, total = zeros(300 * 64, 1, 1)
    emulate(module, "last_block", 300, 64, partial, done, total, np.int32(how), **schedule)
    assert total == 64 * sum(range(300))


@pytest.mark.parametrize("how", [2, 3, 4], ids=["no fence", "fence of the block only", "no barrier"])
def test_last_block_done_wrongly(module, how):
    with pytest.raises(KernelFault, match="race"):
        emulate(module, "last_block", 20, 64, *zeros(20 * 64, 1, 1), np.int32(how))


@each_schedule
@pytest.mark.parametrize("how", [0, 1], ids=["acquire", "relaxed and fence"])
def test_look_back(module, schedule, how):
    flags, aggregates, prefixes = zeros(200, 200, 200)
    emulate(module, "look_back", 200, 1, flags, aggregates, prefixes, np.int32(how), **schedule)
    assert (prefixes == np.arange(200).cumsum()).all()


def test_look_back_that_never_acquires(module):
    with pytest.raises(KernelFault, match="race"):
        emulate(module, "look_back", 4, 1, *zeros(4, 4, 4), np.int32(2))


def test_look_back_over_a_hundred_thousand_blocks(module):
    flags, aggregates, prefixes = zeros(100_000, 100_000, 100_000)
    emulate(module, "look_back", 100_000, 1, flags, aggregates, prefixes, np.int32(0))
    assert (prefixes == np.arange(100_000).cumsum().astype(np.int32)).all()


@each_schedule
def test_lanes_of_one_warp_share_a_lock(module, schedule):
    lock, count = zeros(1, 1)
    emulate(module, "locked_increment", 3, 64, lock, count, **schedule)
    assert count == 192


@each_schedule
def test_blocks_start_while_others_wait_at_a_grid_barrier(module, schedule):
    arrived, data, out = zeros(1, 132 * 64, 132 * 64)
    emulate(module, "grid_barrier", 132, 64, arrived, data, out, **schedule)
    assert (out == np.arange(132 * 64)[::-1]).all()


def test_a_grid_barrier_of_more_blocks_than_fit_on_the_chip_hangs(module):
    arrays = zeros(1, 133 * 32, 133 * 32)
    with pytest.raises(KernelFault, match="budget"):
        emulate(module, "grid_barrier", 133, 32, *arrays, shared_bytes=200_000, budget=10**6)


@each_schedule
def test_lanes_wait_for_later_lanes(module, schedule):
    (out,) = zeros(64)
    emulate(module, "lane_relay", 1, 64, out, **schedule)
    assert out.all()


@each_schedule
def test_named_barriers_order_the_warps_that_take_them(module, schedule):
    (out,) = zeros(128)
    emulate(module, "producer_and_consumer", 1, 96, out, **schedule)
    assert (out.reshape(4, 32) == 100 * np.arange(4)[:, None] + np.arange(32)[::-1]).all()
