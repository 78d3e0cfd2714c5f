"""The launches that CUDA refuses, with the limits of an H100."""

import math

from ptx.emulator.core.state import LANES
from ptx.emulator.decoding.kernels import Kernel
from ptx.emulator.decoding.symbols import SYSTEM_SHARED_BYTES
from ptx.emulator.instructions.specials import SM_WARPS
from ptx.errors import KernelFault
from ptx.plans import Launch

_MAX_SHARED_BYTES = 227 * 1024
_MAX_STATIC_SHARED_BYTES = 48 * 1024
_MAX_LOCAL_BYTES = 512 * 1024
_MAX_PARAMETER_BYTES = 32764
_MAX_THREADS = 1024
_MAX_BLOCK, _MAX_GRID = (1024, 1024, 64), (2**31 - 1, 65535, 65535)
_SM_BLOCKS, _SM_SHARED_BYTES = 32, _MAX_SHARED_BYTES + SYSTEM_SHARED_BYTES


def check_launch(kernel: Kernel, launch: Launch, is_strict: bool) -> None:
    """Unless `is_strict`, only what the emulator itself could not run is refused."""
    cause = _impossible(kernel, launch) or (is_strict and _forbidden(kernel, launch))
    if cause:
        raise KernelFault("launch", cause, launch.entry)


def warps_per_block(launch: Launch) -> int:
    return -(-math.prod(launch.block) // LANES)


def blocks_per_sm(kernel: Kernel, launch: Launch) -> int:
    shared_bytes = kernel.shared.static_bytes + launch.shared_bytes + SYSTEM_SHARED_BYTES
    return max(1, min(_SM_BLOCKS, SM_WARPS // warps_per_block(launch), _SM_SHARED_BYTES // shared_bytes))


def _impossible(kernel: Kernel, launch: Launch) -> str | None:
    if min(*launch.grid, *launch.block) < 1 or launch.shared_bytes < 0:
        return f"too small: grid {launch.grid}, block {launch.block}, {launch.shared_bytes} shared bytes"
    sizes = (
        ("threads in a block", math.prod(launch.block), _MAX_THREADS),
        ("bytes of local memory for each thread", kernel.local_bytes, _MAX_LOCAL_BYTES),
        ("bytes of parameters", kernel.parameter_bytes, _MAX_PARAMETER_BYTES),
        ("blocks", math.prod(launch.grid), 1 << 62),
    )
    for what, size, limit in sizes:
        if size > limit:
            return f"{size} {what}; the limit is {limit}"
    is_huge = kernel.shared.static_bytes + launch.shared_bytes >= 1 << 30
    return _forbidden(kernel, launch) if is_huge else None


def _forbidden(kernel: Kernel, launch: Launch) -> str | None:
    for name, sizes, limits in (("block", launch.block, _MAX_BLOCK), ("grid", launch.grid, _MAX_GRID)):
        if any(size > limit for size, limit in zip(sizes, limits, strict=True)):
            return f"{name} {sizes} is beyond the limits {limits}"
    static, tuning = kernel.shared.static_bytes, kernel.function.tuning
    if static > _MAX_STATIC_SHARED_BYTES:
        return f"{static} bytes of static shared memory; the limit is {_MAX_STATIC_SHARED_BYTES}"
    if static + launch.shared_bytes > _MAX_SHARED_BYTES:
        return f"{static + launch.shared_bytes} bytes of shared memory; the limit is {_MAX_SHARED_BYTES}"
    if "reqntid" in tuning and tuple(launch.block) != (*tuning["reqntid"], 1, 1)[:3]:
        return f"block {launch.block} is not the {tuning['reqntid']} that the kernel's .reqntid requires"
    if "maxntid" in tuning and math.prod(launch.block) > math.prod(tuning["maxntid"]):
        return f"block {launch.block} has more threads than the kernel's .maxntid {tuning['maxntid']}"
    return None
