"""The Program that each Python call stands for, so that `refimpl` and `ptx` accept and refuse alike."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from refimpl.ir import scalar
from refimpl.ir.comparators import comparator_expression
from refimpl.ir.errors import ProgramError
from refimpl.ir.ops import Argument, Map, Op, Sort, SubgroupReduce, TopK, Transpose, Value
from refimpl.ir.program import Program
from refimpl.ir.types import I1, Array, TensorType, element_type


def as_array(value: Any) -> Array:
    """What a caller passed, as an array of a supported type in native byte order. Strides are kept."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise ProgramError(f"an input is not an array: {error}") from None
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if element_type(array.dtype) == I1 and array.size and _largest_byte(array) > 1:
        array = array.view(np.uint8) != 0  # a view of other bytes; numpy takes any but 0 as true
    return array


def _largest_byte(array: Array) -> int:
    """An axis that a broadcast repeats is read once, however long it is."""
    distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    return int(np.asarray(distinct).view(np.uint8).max())


def as_program(value: Any) -> Program:
    if not isinstance(value, Program):
        raise ProgramError(f"expected a Program, as refimpl.parse returns; got {type(value).__name__}")
    return value


def bind_inputs(program: Program, inputs: Sequence[Any]) -> tuple[Program, list[Array]]:
    """The program bound to these inputs, and the inputs as arrays. Refuses what is too large to run."""
    program = as_program(program)
    arrays = [as_array(value) for value in inputs]
    bound = program.bind([TensorType.of(array) for array in arrays])
    bound.require_runnable()
    return bound, arrays


def _arguments(types: Sequence[TensorType]) -> tuple[Value, ...]:
    return tuple(Argument((), f"%arg{index}", type).result for index, type in enumerate(types))


def _program(op: Op) -> Program:
    return Program(tuple(value.op for value in op.operands if isinstance(value.op, Argument)), op.results)


def _integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ProgramError(f"{name} must be an integer, got {value!r}") from None


def compare_program(lhs: TensorType, rhs: TensorType, direction: str, compare_type: str | None) -> Program:
    a, b = scalar.parameter(0, lhs.element), scalar.parameter(1, rhs.element)
    return _program(Map(_arguments([lhs, rhs]), scalar.compare(a, b, direction, compare_type)))


def sort_program(
    types: Sequence[TensorType], dimension: int = -1, descending: bool = False, comparator: Any = None
) -> Program:
    if not types:
        raise ProgramError("sort (C1): needs at least one operand")
    comparator = comparator_expression(comparator, [type.element for type in types])
    if descending:
        comparator = scalar.rewrite(
            comparator, lambda e: scalar.parameter(e.attribute ^ 1, e.type) if e.op == "parameter" else e
        )
    dimension = _integer("dimension", dimension)
    if -types[0].rank <= dimension < 0:
        dimension += types[0].rank
    return _program(Sort(_arguments(types), comparator, dimension))


def top_k_program(type: TensorType, k: int, largest: bool = True) -> Program:
    return _program(TopK(_arguments([type]), _integer("k", k), bool(largest)))


def transpose_program(type: TensorType, permutation: Sequence[int]) -> Program:
    if not isinstance(permutation, Sequence) and np.ndim(permutation) != 1:
        raise ProgramError(f"the permutation must be a sequence of axes, got {permutation!r}")
    axes = tuple(_integer("an axis of the permutation", axis) for axis in permutation)
    return _program(Transpose(_arguments([type]), axes))


def subgroup_reduce_program(
    type: TensorType, kind: str, cluster_size: int | None = None, cluster_stride: int = 1
) -> Program:
    size = None if cluster_size is None else _integer("cluster_size", cluster_size)
    stride = _integer("cluster_stride", cluster_stride)
    return _program(SubgroupReduce(_arguments([type]), kind, size, stride))
