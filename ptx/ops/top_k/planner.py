"""Lowers a TopK: picks the kernel for its size."""

from collections.abc import Callable

from ptx import fusion, lazy, tuning
from ptx.builder import PlanBuilder
from ptx.errors import NoKernelError
from ptx.kernel import ceil_div
from ptx.lazy import Lazy
from ptx.ops.sort.planner import MAX_ROW
from ptx.ops.top_k.filter import select_by_filter
from ptx.ops.top_k.job import Columns, TopKJob
from ptx.ops.top_k.radix import keep_k_best
from ptx.ops.top_k.rounds import select_by_rounds
from ptx.ops.top_k.sorting import select_by_sorting, sort_selected, sort_takes_passes
from ptx.ops.top_k.thresholds import TopKThresholds
from ptx.rows import as_column
from refimpl.ir.ops import TopK
from refimpl.ir.types import I32, TensorType

_SECTOR_BYTES = 32


def lower_top_k(builder: PlanBuilder, op: TopK, operand: Lazy) -> Columns:
    if op.k > MAX_ROW:
        raise NoKernelError(f"the top_k kernels take k up to {MAX_ROW:,}, got {op.k:,}")
    limits, values = tuning.current(TopKThresholds), as_column(builder, operand)
    (view,) = values.views
    wastes_sectors = view.buffer and abs(view.strides[-1]) * view.element.nbytes > _SECTOR_BYTES // 2
    # A transpose at full bandwidth costs less than fetching a sector for each element.
    if wastes_sectors and values.type.size >= limits.transpose_from:
        values = fusion.materialize(builder, values)
    indices = as_column(builder, lazy.iota(TensorType(values.shape, I32), len(values.shape) - 1))
    job = TopKJob(builder, limits, (values, indices), op.k, op.largest)
    return choose_regime(job)(job)


def choose_regime(job: TopKJob) -> Callable[[TopKJob], Columns]:
    limits, length, k = job.limits, job.length, job.k
    busy = job.rows >= limits.busy_rows
    most_rounds = max(limits.rounds_k, min(limits.busy_rounds_k, length // 4) if busy else 0)
    if length <= limits.rounds_length and k <= most_rounds:
        return select_by_rounds
    otherwise = select_by_radix if _radix_pays(job) else select_by_sorting
    # The filter's ranking costs about k squared for each row, which only a long row repays for certain.
    long_enough = length >= limits.filter_ratio * k * ceil_div(k, 64)
    in_its_favour = (not busy) + (k <= limits.short_filter_k) + (otherwise is select_by_radix)
    return select_by_filter if k <= limits.filter_k and (long_enough or in_its_favour >= 2) else otherwise


def _radix_pays(job: TopKJob) -> bool:
    limits, length = job.limits, job.length
    drops_enough = length >= max(limits.radix_length_from, limits.radix_ratio * job.k)
    # The sort spreads a few short rows over the whole chip in one launch, which a block a row cannot beat.
    sort_is_quicker = job.rows <= limits.few_rows and length < limits.radix_split_from
    return (drops_enough and not sort_is_quicker) or (job.k < length and sort_takes_passes(job))


def select_by_radix(job: TopKJob) -> Columns:
    return sort_selected(job, keep_k_best(job))
