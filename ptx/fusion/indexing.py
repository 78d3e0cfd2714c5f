"""Takes and concatenations. Strides cannot express them, so each is written out with its operands fused."""

import math
from collections.abc import Sequence

from ptx import lazy
from ptx.builder import PlanBuilder
from ptx.fusion import account
from ptx.fusion.writing import densify
from ptx.lazy import Lazy
from ptx.ops.elementwise.planner import Runs, elementwise_launch
from ptx.ops.transpose.planner import transposed_views
from ptx.plans import Fusion, Pointer
from refimpl.ir.ops import Concatenate, Take


def lower_indexing(builder: PlanBuilder, op: Take | Concatenate, operands: Sequence[Lazy]) -> Lazy:
    if isinstance(op, Take):
        return _take(builder, op, densify(builder, operands[0]), _unturned(builder, operands[1]))
    return _concatenate(builder, op, [_unturned(builder, piece) for piece in operands])


def _unturned(builder: PlanBuilder, tensor: Lazy) -> Lazy:
    """These kernels have no tile, so what is transposed goes through one that has."""
    return densify(builder, tensor).merged() if transposed_views(tensor.merged()) else tensor.merged()


def _take(builder: PlanBuilder, op: Take, table: Lazy, positions: Lazy) -> Lazy:
    type, (view,) = op.result.type, table.views
    buffer = builder.allocate(f"fusion{len(builder.fusions)}", type.nbytes)
    reads = ((view.pointer.buffer, "by index"), *account.reads(positions))
    method = account.name_of(op)
    builder.record(Fusion(len(builder.launches), buffer, type, method, reads, account.operations(positions)))
    builder.add(elementwise_launch(positions, Pointer(buffer), table=view))
    return lazy.load(buffer, type)


def _concatenate(builder: PlanBuilder, op: Concatenate, pieces: Sequence[Lazy]) -> Lazy:
    type = op.result.type
    buffer = builder.allocate(f"fusion{len(builder.fusions)}", type.nbytes)
    pitch, start = math.prod(type.shape[op.dimension :]), 0
    for number, piece in enumerate(pieces):
        method = f"piece {number + 1} of {len(pieces)} of {account.name_of(op)}"
        reads, operations = account.reads(piece), account.operations(piece)
        builder.record(Fusion(len(builder.launches), buffer, type, method, reads, operations))
        runs = Runs(start, math.prod(piece.shape[op.dimension :]), pitch)
        builder.add(elementwise_launch(piece, Pointer(buffer), runs=runs))
        start += runs.length
    return lazy.load(buffer, type)
