"""Programs and expressions as text for people. Nothing reads it back."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from refimpl.ir import ops
from refimpl.ir.scalar import Expr, nodes
from refimpl.ir.types import Array, Kind, element_type

if TYPE_CHECKING:
    from refimpl.ir.program import Program

_LONGEST_INLINE = 60
_MOST_ELEMENTS = 8
_OP_NAMES = {ops.SubgroupReduce: "subgroup_reduce", ops.MultiReduction: "multi_reduction"}


def format_element(value: Any) -> str:
    """One element, so that two with different bits never look alike: NaNs show their sign and their bits."""
    array = np.asarray(value).reshape(1)
    element = element_type(array.dtype)
    if element.kind is Kind.COMPLEX:
        return f"({format_element(array.real)}, {format_element(array.imag)})"
    if element.kind is not Kind.FLOAT:
        return str(array[0]).lower()
    bits = int(array.view(f"u{element.nbytes}")[0])
    with np.errstate(invalid="ignore"):
        if not np.isnan(array[0]):
            return str(array[0])
    return f"{'-' if bits >> (element.bits - 1) else '+'}NaN(0x{bits:0{2 * element.nbytes}X})"


def format_elements(array: Array, most: int = _MOST_ELEMENTS) -> str:
    shown = [format_element(value) for value in array.flat[:most]]
    return shown[0] if array.ndim == 0 else f"[{', '.join(shown)}{', ...' if array.size > most else ''}]"


def format_expression(root: Expr, parameters: Sequence[str]) -> list[str]:
    """Lines that name the shared and the long parts, then a line with the value."""
    uses = Counter(operand for node in nodes(root) for operand in node.operands)
    texts: dict[Expr, str] = {}
    lines: list[str] = []
    for node in nodes(root):
        texts[node] = _format_node(node, [texts[operand] for operand in node.operands], parameters)
        if node.operands and node is not root and (uses[node] > 1 or len(texts[node]) > _LONGEST_INLINE):
            name = f"t{len(lines)}"
            lines.append(f"{name} = {texts[node]}")
            texts[node] = name
    return [*lines, texts[root]]


def _format_node(node: Expr, operands: list[str], parameters: Sequence[str]) -> str:
    match node.op:
        case "parameter":
            return parameters[node.attribute]
        case "constant":
            return format_element(np.frombuffer(node.attribute, node.type.dtype))
        case "compare":
            operands = [*operands, *node.attribute]
        case "convert" | "bitcast_convert":
            operands = [*operands, node.type.name]
    return f"{node.op}({', '.join(operands)})"


def format_program(program: "Program") -> str:
    header = f"program({', '.join(f'{argument.name}: {argument.type}' for argument in program.arguments)})"
    if not all(argument.type.is_static for argument in program.arguments):
        return f"{header}  // bind it to input types to see its ops"
    names = {argument.result: argument.name for argument in program.arguments}
    taken = set(names.values())
    fresh = (f"%{number}" for number in itertools.count() if f"%{number}" not in taken)
    lines = []
    for op in ops.ops_under(program.roots):
        if not isinstance(op, ops.Argument):
            names.update(zip(op.results, fresh, strict=False))
            lines += _format_op(op, [names[v] for v in op.results], [names[v] for v in op.operands])
    lines += [f"{e.name}({names[e.actual]}, {names[e.expected]})" for e in program.expectations]
    lines.append(f"return {', '.join(names[result] for result in program.results)}".rstrip())
    return "\n".join([f"{header} {{", *(f"  {line}" for line in lines), "}"])


def _format_op(op: ops.Op, results: list[str], operands: list[str]) -> list[str]:
    left, right = f"{', '.join(results)} = ", f" : {', '.join(map(str, op.types))}"
    if isinstance(op, ops.Map):
        *steps, value = format_expression(op.body, operands)
        return [left + value + right, *(f"  where {step}" for step in steps)]
    line = f"{left}{op_name(op)}({', '.join([*operands, *_settings(op)])}){right}"
    if not isinstance(op, ops.Sort):
        return [line]
    pairs = [f"{side}{index}" for index in range(len(op.inputs)) for side in "ab"]
    *steps, value = format_expression(op.comparator, [*pairs, *operands[len(op.inputs) :]])
    return [line, *(f"  {step}" for step in steps), f"  a before b if {value}"]


def op_name(op: ops.Op) -> str:
    if isinstance(op, ops.TopK):
        return op.written_as or "top_k"
    if isinstance(op, ops.Map):
        return op.body.op
    return _OP_NAMES.get(type(op), type(op).__name__.lower())


def _settings(op: ops.Op) -> list[str]:
    if isinstance(op, ops.Constant):
        return [format_elements(op.value)]
    if isinstance(op, ops.Slice):
        spans = (f"{r.start}:{r.stop}" + (f":{r.step}" if r.step != 1 else "") for r in op.ranges)
        return [f"[{', '.join(spans)}]"]
    unprinted = {"operands", "location", "type", "shape", "comparator", "captures", "written_as"}
    values = {f.name: getattr(op, f.name) for f in dataclasses.fields(op) if f.name not in unprinted}
    return [
        f"{name}={list(value) if isinstance(value, tuple) else str(value).lower()}"
        for name, value in values.items()
        if value is not None
    ]
