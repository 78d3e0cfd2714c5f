"""Benchmark results for a terminal."""

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from refimpl.ir.errors import InputError
from verify.bench.results import TIME, CaseResult, Measurement, Report, Verdict, ratio

_TIME_COLUMNS = {TIME: "warm, us", "spread": "spread", "cold_us": "cold, us", "python_us": "Python, us"}
_COUNT_COLUMNS = {
    "span": "span",
    "global_sectors": "sectors",
    "bank_conflicts": "conflicts",
    "shuffles": "shuffles",
}
_VERDICTS = {True: ("met", "green"), False: ("MISSED", "red"), None: ("no peer", "yellow")}


def heading(report: Report) -> Text:
    if report.kind == "times":
        return Text(f"Times measured on {report.device}", style="bold")
    return Text(f"Counts from the {report.device}. No time was measured.", style="bold")


def case_table(result: CaseResult) -> RenderableType:
    columns = dict(_TIME_COLUMNS if result.metric == TIME else _COUNT_COLUMNS)
    columns.setdefault(result.metric, result.metric)
    table = _table(result.title, "launches", *columns.values(), "vs ours")
    for each in result.measurements:
        if each.status == "measured":
            cells = [_cell(each, figure) for figure in ["launches", *columns]]
            table.add_row(Text(each.name), *cells, _factor(result.speedup_over(each)))
    notes = [_note(each) for each in result.measurements if each.note]
    basis = Text(f"  'vs ours' is each row's {result.metric} over ours", style="dim")
    return Group(Text(), table, basis, *notes, *map(_verdict, result.verdicts))


def comparison(before: Report, after: Report) -> RenderableType:
    """The figures that both reports have, for the cases that both ran at one size."""
    if before.kind != after.kind:
        raise InputError(f"{before.kind} cannot be compared with {after.kind}")
    old, new = _by_name(before), _by_name(after)
    if not old.keys() & new.keys():
        raise InputError("the two results have no measured case in common")
    table = _table(f"{before.device} against {after.device}", "figure", "before", "after", "change")
    for key in [key for key in new if key in old]:
        title, name, metric = key
        cells = [_cell(side[key], metric) for side in (old, new)]
        table.add_row(Text(f"{title}: {name}"), Text(metric), *cells, _change(old[key], new[key], metric))
    alone = [
        Text(f"  only {word}: {title}: {name}")
        for word, own, other in (("before", old, new), ("after", new, old))
        for title, name, metric in own
        if (title, name, metric) not in other
    ]
    return Group(table, *alone)


def _by_name(report: Report) -> dict[tuple[str, str, str], Measurement]:
    return {
        (case.title, each.name, case.metric): each
        for case in report.cases
        for each in case.measurements
        if case.metric in each.figures
    }


def _change(old: Measurement, new: Measurement, metric: str) -> Text:
    if old.figures[metric] == new.figures[metric]:
        return Text("same")
    factor = ratio(new.figures[metric], old.figures[metric])
    change = "from 0" if factor is None else f"{factor - 1:+.1%}"
    if metric == TIME and _overlap(old.figures, new.figures):
        return Text(f"{change} (noise)")
    return Text(change, style="green" if new.figures[metric] < old.figures[metric] else "red")


def _overlap(a: dict[str, float], b: dict[str, float]) -> bool:
    lows = [side.get("time_us_p10", side[TIME]) for side in (a, b)]
    highs = [side.get("time_us_p90", side[TIME]) for side in (a, b)]
    return max(lows) <= min(highs)


def _table(title: str, *headers: str) -> Table:
    numbers = (Column(Text(header), justify="right", no_wrap=True) for header in headers)
    return Table(
        Column("", overflow="fold"),
        *numbers,
        title=Text(title, style="bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        collapse_padding=True,
    )


def _cell(measurement: Measurement, figure: str) -> str:
    figures = measurement.figures
    if figure == "spread":
        return f"{(figures['time_us_p90'] - figures['time_us_p10']) / (figures[TIME] or 1):.0%}"
    return number(figures[figure]) if figure in figures else ""


def number(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"


def _factor(value: float | None) -> str:
    return "" if value is None else f"{value:,.2f}x"


def _note(measurement: Measurement) -> Text:
    if measurement.status == "measured":
        return Text(f"  {measurement.name}: {measurement.note}", style="dim")
    style = "dim" if measurement.status == "skipped" else "red"
    return Text(f"  {measurement.name} {measurement.status}: {measurement.note}", style=style)


def _verdict(verdict: Verdict) -> Text:
    value = "" if verdict.value is None else f" ({number(verdict.value)})"
    return Text.assemble("  ", _VERDICTS[verdict.met], f": {verdict.target}{value}")
