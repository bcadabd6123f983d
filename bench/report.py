"""Writes results as tables, which read well both in a terminal and as Markdown, and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from bench.results import Findings, Outcome, Results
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


def _summary_table(found: Findings) -> str:
    lines = [_summary_line(outcome) for outcome in found.outcomes]
    lines += [
        [c.title, f"{c.value:.2f}{c.unit}", "", f"under {c.limit:g}{c.unit}", _verdict(c.met)]
        for c in found.costs
    ]
    lines += [[t.title, time_text(t.seconds), "", "", ""] for t in found.timings]
    return _table(["", "result", "worst size", "goal", ""], lines, range(1, 3))


def _detail_table(found: Findings) -> str:
    lines = [
        [
            outcome.row.title if point is outcome.points[0] else "",
            size_text(point.size),
            time_text(point.best.plait_s),
            time_text(point.best.rival_s),
            f"{point.best.ratio:.2f}×",
            point.best.rival,
        ]
        for outcome in found.outcomes
        for point in outcome.points
    ]
    return _table(["", "size", "plait", "best peer", "ratio", "its settings"], lines, range(1, 5))


def heading(title: str, found: Findings) -> str:
    return f"{title}, beside {', '.join(found.peers)}" if found.peers else title


def as_markdown(results: Results) -> str:
    """The summaries come last, where a terminal leaves them in view."""
    blocks = [
        f"## {heading(title, found)}\n\n{table(found)}"
        for table in (_detail_table, _summary_table)
        for title, found in results.parts.items()
        if found.outcomes or table is _summary_table
    ]
    return "\n\n".join([*blocks, f"{results.conditions}.\n"])


def _as_plain_data(found: Findings) -> dict[str, object]:
    rows = {
        outcome.row.name: {
            "ratio": outcome.ratio,
            "goal": outcome.row.goal,
            "floor": outcome.row.floor,
            "met": outcome.met,
            "sizes": [{"best": asdict(point.best), **asdict(point)} for point in outcome.points],
        }
        for outcome in found.outcomes
    }
    return {
        "peers": found.peers,
        "rows": rows,
        "costs": [{**asdict(cost), "met": cost.met} for cost in found.costs],
        "timings": [asdict(timing) for timing in found.timings],
        "settings": found.settings,
    }


def as_json(results: Results) -> str:
    parts = {title: _as_plain_data(found) for title, found in results.parts.items()}
    return json.dumps({"conditions": results.conditions, "parts": parts}, indent=1) + "\n"
