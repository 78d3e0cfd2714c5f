"""A driver for Triton, which then compiles for sm_90 as it would for a card and launches on the emulator."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from triton.backends.compiler import GPUTarget
from triton.runtime.cache import get_cache_manager

import ptx
from ptx.devices import using
from ptx.emulator import Emulator

# Triton's last two parameters, which these kernels never use.
_SCRATCH_POINTERS = (np.uint64(0), np.uint64(0))


class EmulatorDriver:
    def __init__(self):
        self.utils = SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": 227 * 1024},
            load_binary=lambda *_: ("module", "function", 0, 0, 1024),
        )

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_benchmarker(self):
        """The autotuner runs each configuration once, and takes the first."""

        def run_once(kernel_call, quantiles):
            kernel_call()
            return [0] * len(quantiles)

        return run_once

    def launcher_cls(self, source, metadata):
        @using(Emulator())
        def launch(x, y, z, stream, function, packed_metadata, launch_metadata, enter, leave, *values):
            kinds = source.signature.values()
            arguments = [_argument(v) for v, kind in zip(values, kinds, strict=True) if kind != "constexpr"]
            ptx.Module(_ptx_of(metadata)).launch(
                metadata.name,
                (x, y, z),
                32 * metadata.num_warps,
                *arguments,
                *_SCRATCH_POINTERS,
                shared_bytes=metadata.shared,
            )

        return launch


def _ptx_of(metadata):
    return Path(get_cache_manager(metadata.hash).get_file(f"{metadata.name}.ptx")).read_text()


def _argument(value):
    return value.view(-1).view(torch.uint8).numpy() if isinstance(value, torch.Tensor) else np.int32(value)
