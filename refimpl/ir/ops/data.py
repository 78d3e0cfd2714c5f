"""The ops that make, move or map elements."""

import math
from dataclasses import dataclass

from refimpl.ir.ops.base import Op
from refimpl.ir.scalar import Expr
from refimpl.ir.types import Array, Shape, TensorType


@dataclass(frozen=True, eq=False, repr=False)
class Argument(Op):
    name: str
    type: TensorType

    def _infer(self) -> tuple[TensorType, ...]:
        return (self.type,)


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Op):
    """A splat is held as a rank-0 Constant under a Broadcast, so that it costs no memory."""

    value: Array

    def _infer(self) -> tuple[TensorType, ...]:
        return (TensorType.of(self.value),)


@dataclass(frozen=True, eq=False, repr=False)
class Iota(Op):
    type: TensorType
    dimension: int

    def _infer(self) -> tuple[TensorType, ...]:
        self._require(
            0 <= self.dimension < self.type.rank, f"iota of {self.type} has no axis {self.dimension}"
        )
        return (self.type,)


@dataclass(frozen=True, eq=False, repr=False)
class Broadcast(Op):
    """Axis i of the operand becomes axis `dimensions[i]` of the result."""

    shape: Shape
    dimensions: tuple[int, ...]

    def _infer(self) -> tuple[TensorType, ...]:
        source = self.operands[0].type
        fits = len(set(self.dimensions)) == len(self.dimensions) == source.rank and all(
            0 <= axis < len(self.shape) and size in (1, self.shape[axis])
            for size, axis in zip(source.shape, self.dimensions, strict=True)
        )
        self._require(fits, f"cannot broadcast {source} to {self.shape} along {self.dimensions}")
        return self._reshaped(self.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Reshape(Op):
    shape: Shape

    def _infer(self) -> tuple[TensorType, ...]:
        source = self.operands[0].type
        self._require(source.size == math.prod(self.shape), f"cannot reshape {source} to {self.shape}")
        return self._reshaped(self.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Slice(Op):
    ranges: tuple[range, ...]

    def _infer(self) -> tuple[TensorType, ...]:
        source = self.operands[0].type
        fits = len(self.ranges) == source.rank and all(
            0 <= kept.start <= kept.stop <= size and kept.step > 0
            for kept, size in zip(self.ranges, source.shape, strict=True)
        )
        self._require(fits, f"slice {self.ranges} does not fit in {source}")
        return self._reshaped(tuple(map(len, self.ranges)))


@dataclass(frozen=True, eq=False, repr=False)
class Reverse(Op):
    dimensions: tuple[int, ...]

    def _infer(self) -> tuple[TensorType, ...]:
        source = self.operands[0].type
        fits = all(0 <= axis < source.rank for axis in self.dimensions)
        self._require(fits, f"cannot reverse axes {self.dimensions} of {source}")
        return (source,)


@dataclass(frozen=True, eq=False, repr=False)
class Transpose(Op):
    permutation: tuple[int, ...]

    def _infer(self) -> tuple[TensorType, ...]:
        source = self.operands[0].type
        self._require(
            sorted(self.permutation) == list(range(source.rank)),
            f"transpose (C2): permutation {list(self.permutation)} must name each of the "
            f"{source.rank} axes of {source} once",
        )
        return self._reshaped(tuple(source.shape[axis] for axis in self.permutation))


@dataclass(frozen=True, eq=False, repr=False)
class Concatenate(Op):
    """No operand is empty, unless the result is."""

    dimension: int

    def _infer(self) -> tuple[TensorType, ...]:
        types, axis = [operand.type for operand in self.operands], self.dimension
        others = {(t.shape[:axis], t.shape[axis + 1 :]) for t in types}
        self._require(
            len(others) == 1, f"concatenate needs shapes that differ in axis {axis} only, got {types}"
        )
        ((before, after),) = others
        return self._reshaped((*before, sum(t.shape[axis] for t in types), *after))


@dataclass(frozen=True, eq=False, repr=False)
class Take(Op):
    """The elements of operand 0 at the row-major positions in operand 1, all of which are inside it."""

    def _infer(self) -> tuple[TensorType, ...]:
        return self._reshaped(self.operands[1].type.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Map(Op):
    """An expression applied to each element. Parameter i is operand i; all operands have one shape."""

    body: Expr

    def _infer(self) -> tuple[TensorType, ...]:
        types = [operand.type for operand in self.operands]
        self._require(len({t.shape for t in types}) == 1, f"{self.body.op} needs one shape, got {types}")
        return (TensorType(types[0].shape, self.body.type),)


# Those that only say where their operand's elements go, so that strides can express them.
Layout = Broadcast | Reshape | Slice | Reverse | Transpose
