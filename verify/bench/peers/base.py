"""What all peers share: they are checked first, and they may be absent."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import ClassVar

from refimpl.ir.types import Array
from verify.bench.results import Role
from verify.bench.timing import Figures, Stopwatch
from verify.bench.workloads import Workload, first_difference, same_results


class Absent(Exception):
    """The peer cannot run here. The message says why."""


class WrongResult(Exception):
    """The message says where the peer's results first differ from the reference's."""


@dataclass(frozen=True)
class Peer:
    name: str
    agrees: Callable[[Workload, Sequence[Array]], bool] = field(default=same_results, kw_only=True)
    role: Role = field(default="peer", kw_only=True)

    def check(self, work: Workload, results: Sequence[Array]) -> None:
        if not self.agrees(work, results):
            raise WrongResult(first_difference(work.expected, results) or "its results are not legal")


@dataclass(frozen=True)
class GpuPeer(Peer):
    process: ClassVar[str] = "driver"  # peers that name the same one share a worker

    def time(self, work: Workload, watch: Stopwatch) -> tuple[Figures, str]:
        """Checks the results, then gives the figures and the method. The GPU's context is current."""
        raise NotImplementedError


def imported(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise Absent(f"{error.name} is not installed") from None
