"""Writes results as tables, which read well both in a terminal and as Markdown, and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from bench.results import Outcome, Results
from bench.rows import KIB, MIB


def size_text(size: int) -> str:
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{size / unit:.3g} {name}" if size < 1000 * unit else f"{size // unit} {name}"
    return f"{size} B" if size > 0 else ""


def time_text(seconds: float) -> str:
    for unit, name in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")):
        if seconds >= 0.9995 * unit:
            return f"{seconds / unit:.3g} {name}"
    return f"{seconds * 1e9:.0f} ns"


def _verdict(met: bool) -> str:
    return "met" if met else "short"


def _table(header: Sequence[str], lines: Sequence[Sequence[str]], numeric: range) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *lines, strict=True)]
    rule = ["-" * (width - 1) + (":" if i in numeric else "-") for i, width in enumerate(widths)]

    def line(cells: Sequence[str]) -> str:
        padded = (
            cell.rjust(widths[i]) if i in numeric else cell.ljust(widths[i])
            for i, cell in enumerate(cells)
        )
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, (header, rule, *lines)))


def _summary_line(outcome: Outcome) -> list[str]:
    row = outcome.row
    goal = f"{row.goal:g}×" + (f", none under {row.floor:g}×" if row.floor else "")
    lowest = f"{outcome.lowest:.2f}×" if len(outcome.points) > 1 else ""
    return [row.title, f"{outcome.ratio:.2f}×", lowest, goal, _verdict(outcome.met)]


def summary_table(results: Results) -> str:
    lines = [_summary_line(outcome) for outcome in results.outcomes]
    lines += [
        [c.title, f"{c.value:.2f}{c.unit}", "", f"under {c.limit:g}{c.unit}", _verdict(c.met)]
        for c in results.costs
    ]
    lines += [[t.title, time_text(t.seconds), "", "", ""] for t in results.timings]
    return _table(["", "result", "worst size", "goal", ""], lines, range(1, 3))


def detail_table(results: Results) -> str:
    lines = [
        [
            outcome.row.title if point is outcome.points[0] else "",
            size_text(point.size),
            time_text(point.best.plait_s),
            time_text(point.best.rival_s),
            f"{point.best.ratio:.2f}×",
            point.best.rival,
        ]
        for outcome in results.outcomes
        for point in outcome.points
    ]
    return _table(["", "size", "plait", "best peer", "ratio", "its settings"], lines, range(1, 5))


def as_markdown(results: Results) -> str:
    return f"{results.conditions}\n\n{summary_table(results)}\n\n{detail_table(results)}\n"


def as_json(results: Results) -> str:
    rows = {
        outcome.row.name: {
            "ratio": outcome.ratio,
            "goal": outcome.row.goal,
            "floor": outcome.row.floor,
            "met": outcome.met,
            "sizes": [{"best": asdict(point.best), **asdict(point)} for point in outcome.points],
        }
        for outcome in results.outcomes
    }
    costs = [{**asdict(cost), "met": cost.met} for cost in results.costs]
    everything = {"conditions": results.conditions, "rows": rows, "costs": costs}
    timings = [asdict(timing) for timing in results.timings]
    return (
        json.dumps({**everything, "timings": timings, "settings": results.settings}, indent=1)
        + "\n"
    )
