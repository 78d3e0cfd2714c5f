"""A few elements of each array, with the wrong ones marked, as a table of text or of HTML."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from refimpl.ir.printing import format_element
from refimpl.ir.types import Array
from verify.contracts.equality import matches
from verify.contracts.verdicts import Position

_MOST_COLUMNS = 12


@dataclass(frozen=True)
class Excerpt:
    label: str
    cells: list[str]
    marked: list[bool]


def excerpt(name: str, array: Array, expected: Array | None = None, around: Position = ()) -> Excerpt:
    """All of a small array. Of a large one, the stretch around a position or else the first non-zero."""
    flat, sizes = array.ravel(), "x".join(map(str, array.shape))
    wrong = np.zeros(flat.shape, bool)
    if expected is not None and (expected.shape, expected.dtype) == (array.shape, array.dtype):
        wrong = ~matches(expected.ravel(), flat)
    label, start = name if array.ndim < 2 else f"{name} ({sizes})", 0
    if flat.size > _MOST_COLUMNS:
        if around:
            centre = int(np.ravel_multi_index(around, array.shape))
        else:
            centre = int(np.argmax(flat.view(np.uint8) != 0)) // flat.itemsize
        start = max(0, min(centre - _MOST_COLUMNS // 2, flat.size - _MOST_COLUMNS))
        label = f"{name} ({sizes}) from {[int(index) for index in np.unravel_index(start, array.shape)]}"
    shown = slice(start, start + _MOST_COLUMNS)
    return Excerpt(label, [format_element(value) for value in flat[shown]], wrong[shown].tolist())


def as_text(rows: Sequence[Excerpt]) -> list[str]:
    label_width = max((len(row.label) for row in rows), default=0)
    columns = zip_longest(*(row.cells for row in rows), fillvalue="")
    widths = [max(map(len, column)) for column in columns]
    lines = []
    for row in rows:
        cells = [cell.rjust(width) for cell, width in zip(row.cells, widths, strict=False)]
        lines.append("  ".join([row.label.ljust(label_width), *cells]).rstrip())
        if any(row.marked):
            marks = [("^" if mark else " ") * width for mark, width in zip(row.marked, widths, strict=False)]
            lines.append("  ".join([" " * label_width, *marks]).rstrip())
    return lines


def as_html(rows: Sequence[Excerpt]) -> str:
    def cell(text: str, is_marked: bool) -> str:
        if is_marked:
            return f'<td style="color:#d62728;font-weight:bold"><u>{html.escape(text)}</u></td>'
        return f"<td>{html.escape(text)}</td>"

    def line(row: Excerpt) -> str:
        cells = "".join(map(cell, row.cells, row.marked))
        return f'<tr><th style="text-align:left">{html.escape(row.label)}</th>{cells}</tr>'

    return f"<table>{''.join(map(line, rows))}</table>"
