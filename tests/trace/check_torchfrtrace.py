"""Has PyTorch's own analyser read the pickles. It needs torch and tabulate, so CTest omits it.

TEST_BIN_DIR=build/bin PYTHONPATH=tests/cli TORCHFRTRACE=... pytest THIS_FILE
"""

import os

from scenes import hanging, play, request_until, trace

TOOL = os.environ.get("TORCHFRTRACE", "torchfrtrace")


def analyse(box, *options):
    trace(box, "dumps", "--pickle", "torch")
    result = box.run(TOOL, "torch", *options)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def finds_nothing(report):
    return not any(word in report.lower() for word in ("missing", "error", "mismatch"))


def test_every_kind_of_call_passes(box):
    play(box, "well")
    report = analyse(box)
    assert finds_nothing(report), report
    assert "reduce_scatter(input_sizes=[[12]], state=completed)" in analyse(box, "-j")


def test_wrapped_rings_pass(box):
    play(box, "wrapped", PLAIT_TRACE_ENTRIES="16")
    report = analyse(box)
    assert finds_nothing(report), report


def test_it_finds_a_mismatch(box):
    play(box, "mismatched")
    assert "SIZE_OR_SYNTAX_MISMATCH" in analyse(box)


def test_it_finds_late_ranks(box):
    with hanging(box, "stuck") as pids:
        request_until(box, pids, ["waiting: rank 0", "matching send"], "dumps")
    assert "missing ranks: {1, 2}" in analyse(box)


def test_it_finds_a_dead_rank(box):
    play(box, "killed", status=137)
    assert "missing ranks: {2}" in analyse(box)
