"""Draws each row's ratio, its goal and its spread over sizes, as SVG."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape

from bench.report import heading
from bench.results import Outcome, Results

WIDTH, TOP, BELOW_PANEL, ROW_HEIGHT = 900, 100, 40, 22
PLOT_LEFT, PLOT_RIGHT = 420, 820
INK, FAINT_INK, GRID, MET, SHORT = "#1f2328", "#59636e", "#dfe3e8", "#7fb2e5", "#f2b279"

HEADLINES = {
    "all_reduce": "all-reduce in shared memory, against the best MPI",
    "tcp": "all-reduce over TCP, against the best MPI",
    "reduce_scatter": "reduce-scatter, against the best MPI",
    "all_gather": "all-gather, against the best MPI",
    "send_recv": "send and receive, against the best MPI",
    "recovery8": "recovery of 8 ranks from a kill, against ULFM",
    "torch_small_f32": "PyTorch all-reduce up to 64 KiB, against Gloo",
    "torch_large_f32": "PyTorch all-reduce above that, against Gloo",
    "torch_ddp": "a DDP step, against Gloo",
    "kv_allocated": "KV pull on one host, against NIXL",
    "kv_tcp": "KV pull over TCP, against NIXL",
    "matmul_512x4096x4096_bf16_gloo": "all-gather matmul in bf16, against Gloo and PyTorch",
}


@dataclass(frozen=True)
class LogAxis:
    """Runs between two powers of two, so that twice as fast and half as fast look alike."""

    first_power: int
    last_power: int

    def x(self, ratio: float) -> float:
        share = (math.log2(ratio) - self.first_power) / (self.last_power - self.first_power)
        return PLOT_LEFT + share * (PLOT_RIGHT - PLOT_LEFT)


def _text(x: float, y: float, words: str, anchor: str, size: int = 13, color: str = INK) -> str:
    return (
        f'<text x="{x:.1f}" y="{y + size * 0.35:.1f}" text-anchor="{anchor}" font-size="{size}"'
        f' fill="{color}">{escape(words)}</text>'
    )


def _upright(x: float, top: float, bottom: float, color: str, width: float) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{color}" stroke-width="{width}"/>'


def _bar(start: float, end: float, y: float, color: str) -> str:
    left, width = min(start, end), abs(end - start)
    return f'<rect x="{left:.1f}" y="{y - 7}" width="{width:.1f}" height="14" fill="{color}"/>'


def _dot(x: float, y: float) -> str:
    return f'<circle cx="{x:.1f}" cy="{y}" r="2.5" fill="white" stroke="{FAINT_INK}"/>'


def _goal(x: float, y: float) -> str:
    return _upright(x, y - 10, y + 10, INK, 2)


def _legend(y: float) -> Iterator[str]:
    marks = (
        (_bar(20, 40, y, MET), 46, "geometric mean, goal met"),
        (_bar(230, 250, y, SHORT), 256, "goal not met"),
        (_goal(366, y), 376, "goal"),
        (_dot(436, y), 446, "one message size"),
    )
    for mark, x, words in marks:
        yield mark + _text(x, y, words, "start", 12, FAINT_INK)


def _grid(axis: LogAxis, top: float, bottom: float) -> Iterator[str]:
    for power in range(axis.first_power, axis.last_power + 1):
        x = axis.x(2.0**power)
        yield _upright(x, top, bottom, FAINT_INK if power == 0 else GRID, 1)
        yield _text(x, bottom + 14, f"{2.0**power:g}×", "middle", 12, FAINT_INK)


def _row(outcome: Outcome, axis: LogAxis, y: float) -> Iterator[str]:
    yield _text(PLOT_LEFT - 12, y, outcome.row.title, "end")
    yield _bar(axis.x(1), axis.x(outcome.ratio), y, MET if outcome.met else SHORT)
    yield _goal(axis.x(outcome.row.goal), y)
    if len(outcome.points) > 1:
        yield from (_dot(axis.x(point.best.ratio), y) for point in outcome.points)
    yield _text(WIDTH - 20, y, f"{outcome.ratio:.2f}×", "end")


def _panel(title: str, outcomes: Sequence[Outcome], top: float) -> Iterator[str]:
    ratios = [point.best.ratio for outcome in outcomes for point in outcome.points]
    ratios += [1, 2, *(outcome.row.goal for outcome in outcomes)]
    axis = LogAxis(math.floor(math.log2(min(ratios))), math.ceil(math.log2(max(ratios))))
    yield _text(20, top + ROW_HEIGHT / 2, title, "start", 15)
    yield from _grid(axis, top + ROW_HEIGHT + 4, top + ROW_HEIGHT * (len(outcomes) + 1) + 4)
    for index, outcome in enumerate(outcomes):
        yield from _row(outcome, axis, top + ROW_HEIGHT * (index + 1.5) + 4)


def _chart(conditions: str, outcomes_by_title: dict[str, list[Outcome]]) -> str:
    panels: list[str] = []
    height = TOP
    for title, outcomes in outcomes_by_title.items():
        if outcomes:
            panels += _panel(title, outcomes, height)
            height += ROW_HEIGHT * (len(outcomes) + 1) + BELOW_PANEL
    frame = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' viewBox="0 0 {WIDTH} {height}" font-family="Helvetica, Arial, sans-serif">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        _text(20, 24, "The best rival's time over plait's, on logarithmic scales", "start", 18),
        _text(20, 48, conditions, "start", 12, FAINT_INK),
        *_legend(76),
    ]
    return "\n".join([*frame, *panels, "</svg>\n"])


def as_svg(results: Results) -> str:
    parts = {heading(title, found): found.outcomes for title, found in results.parts.items()}
    return _chart(results.conditions, parts)


def as_headline_svg(results: Results) -> str:
    """The few rows that the README shows."""
    by_name = {o.row.name: o for found in results.parts.values() for o in found.outcomes}
    chosen = [
        replace(by_name[name], row=replace(by_name[name].row, title=title))
        for name, title in HEADLINES.items()
        if name in by_name
    ]
    return _chart(results.conditions, {"": chosen})
