"""What a benchmark case is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import ptx
import refimpl
from ptx.plans import Plan
from refimpl.ir.program import Program
from refimpl.ir.types import Array, Shape
from verify.bench.peers import Peer, Workload
from verify.bench.targets import Target
from verify.inputs import generate


def generated_inputs(program: Program, pattern: str) -> list[Array]:
    """The first input in one of `verify.inputs.PATTERNS`, and the others random."""
    return [
        generate(argument.type, "random" if index else pattern, index)
        for index, argument in enumerate(program.arguments)
    ]


def reference_results(program: Program, arrays: Sequence[Array]) -> Sequence[Array]:
    return refimpl.run(program, *arrays)


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    program: Callable[[Shape], Program]  # with every dimension known
    shape: Shape
    emulated_shape: Shape | None = None  # where the full size would take the emulator too long
    peers: Sequence[Peer] = ()
    targets: Sequence[Target] = ()
    metric: str = "span"  # the counter that stands for cost when there is no GPU
    plan: Callable[[Program], Plan] = ptx.plan  # ours
    inputs: Callable[[Program, str], list[Array]] = generated_inputs
    expected: Callable[[Program, Sequence[Array]], Sequence[Array]] = reference_results

    def shape_for(self, timed: bool) -> Shape:
        return self.shape if timed else self.emulated_shape or self.shape

    def workload(self, program: Program, pattern: str = "random") -> Workload:
        arrays = self.inputs(program, pattern)
        return Workload(arrays, self.expected(program, arrays))
