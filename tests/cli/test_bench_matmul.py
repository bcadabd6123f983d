"""plait bench matmul: it covers every call and mode, and refuses what it cannot run."""

import json

import pytest
from harness import PLAIT


@pytest.mark.parametrize(
    "options",
    [
        ["--call", "all_gather", "--shared"],
        ["--call", "reduce_scatter", "--packed"],
        ["--call", "all_reduce", "--transposed", "--threads", 2],
    ],
)
def test_every_mode_is_right(box, options):
    result = box.run(
        PLAIT,
        "bench",
        "matmul",
        "-n",
        3,
        "-s",
        "10x200x18",
        "-d",
        "all",
        "--iters",
        1,
        "--json",
        *options,
    )
    assert result.returncode == 0, result.stderr
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert len({row["mode"] for row in rows}) == 13
    for row in rows:
        assert (row["format"], row["version"]) == ("plait-bench-matmul", 1)
        assert (row["call"], row["m"], row["wrong"]) == (options[1], 12, 0)
        assert row["fused_s"] > 0


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        (["-s", "4x4"], 2, "'4x4' is not a shape"),
        (["-s", "4x0x4"], 2, "is not a shape"),
        (["-s", "9999999x9999999x4"], 2, "GiB"),
        (["-d", "bf16,"], 2, "'' is not a mode"),
        (["--call", "gather"], 2, "not a fused call"),
        (["all_reduce"], 2, "--call"),
        (["-s", "2x3x3", "-d", "i4"], 1, "must be even"),
    ],
)
def test_refusals(box, words, status, complaint):
    result = box.run(PLAIT, "bench", "matmul", *words)
    assert result.returncode == status and complaint in result.stderr
