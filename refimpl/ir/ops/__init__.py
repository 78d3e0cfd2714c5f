"""The ops of a Program. Each checks its constraints when it is built, and knows its result types."""

from refimpl.ir.ops.base import Op, Value, ops_under
from refimpl.ir.ops.data import (
    Argument,
    Broadcast,
    Concatenate,
    Constant,
    Iota,
    Layout,
    Map,
    Reshape,
    Reverse,
    Slice,
    Take,
    Transpose,
)
from refimpl.ir.ops.ordering import Sort, TopK
from refimpl.ir.ops.reductions import (
    FLOAT_REDUCTIONS,
    INTEGER_REDUCTIONS,
    LANES,
    REDUCTION_KINDS,
    MultiReduction,
    Reduction,
    SubgroupReduce,
)

__all__ = [
    "FLOAT_REDUCTIONS",
    "INTEGER_REDUCTIONS",
    "LANES",
    "REDUCTION_KINDS",
    "Argument",
    "Broadcast",
    "Concatenate",
    "Constant",
    "Iota",
    "Layout",
    "Map",
    "MultiReduction",
    "Op",
    "Reduction",
    "Reshape",
    "Reverse",
    "Slice",
    "Sort",
    "SubgroupReduce",
    "Take",
    "TopK",
    "Transpose",
    "Value",
    "ops_under",
]
