"""Draws each row's ratio, its goal and its spread over sizes, as SVG."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from bench.report import time_text
from bench.results import Outcome, Results

WIDTH, TOP, BOTTOM, ROW_HEIGHT = 900, 104, 52, 24
PLOT_LEFT, PLOT_RIGHT = 270, 810
INK, FAINT_INK, GRID, MET, SHORT = "#1f2328", "#59636e", "#dfe3e8", "#7fb2e5", "#f2b279"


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


def _grid(axis: LogAxis, bottom: float) -> Iterator[str]:
    for power in range(axis.first_power, axis.last_power + 1):
        x = axis.x(2.0**power)
        yield _upright(x, TOP - 6, bottom, FAINT_INK if power == 0 else GRID, 1)
        yield _text(x, bottom + 14, f"{2.0**power:g}×", "middle", 12, FAINT_INK)
    caption = "the best peer's time over plait's, on a logarithmic scale"
    yield _text((PLOT_LEFT + PLOT_RIGHT) / 2, bottom + 36, caption, "middle", 12, FAINT_INK)


def _row(outcome: Outcome, axis: LogAxis, y: float) -> Iterator[str]:
    yield _text(PLOT_LEFT - 12, y, outcome.row.title, "end")
    yield _bar(axis.x(1), axis.x(outcome.ratio), y, MET if outcome.met else SHORT)
    yield _goal(axis.x(outcome.row.goal), y)
    if len(outcome.points) > 1:
        yield from (_dot(axis.x(point.best.ratio), y) for point in outcome.points)
    yield _text(WIDTH - 20, y, f"{outcome.ratio:.2f}×", "end")


def as_svg(results: Results) -> str:
    ratios = [point.best.ratio for outcome in results.outcomes for point in outcome.points]
    ratios += [0.5, 2, *(outcome.row.goal for outcome in results.outcomes)]
    axis = LogAxis(math.floor(math.log2(min(ratios))), math.ceil(math.log2(max(ratios))))
    bottom = TOP + ROW_HEIGHT * len(results.outcomes)
    height = bottom + BOTTOM + ROW_HEIGHT * len(results.timings)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' viewBox="0 0 {WIDTH} {height}" font-family="Helvetica, Arial, sans-serif">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        _text(20, 24, "plait's speed over the best MPI at each size", "start", 18),
        _text(20, 48, results.conditions, "start", 12, FAINT_INK),
        *_legend(76),
        *_grid(axis, bottom),
    ]
    for index, outcome in enumerate(results.outcomes):
        parts += _row(outcome, axis, TOP + ROW_HEIGHT * (index + 0.5))
    for index, timing in enumerate(results.timings):
        y = bottom + BOTTOM + ROW_HEIGHT * (index + 0.5)
        parts.append(_text(PLOT_LEFT - 12, y, timing.title, "end"))
        parts.append(_text(PLOT_LEFT, y, time_text(timing.seconds), "start"))
    return "\n".join([*parts, "</svg>\n"])
