"""plait bench kv: what it prints, and what it refuses."""

import json

import pytest
from harness import PLAIT

SMALL = ["--pool", "2M", "--tensors", 4, "--iters", 1]


@pytest.mark.parametrize(
    ("flags", "path", "baseline"),
    [
        ([], "mapped", "memcpy"),
        (["--registered"], "ring", "memcpy"),
        (["--checksum"], "ring", "memcpy"),
        (["--tcp"], "tcp", "socket"),
    ],
)
def test_each_path_is_timed_beside_its_baseline(box, flags, path, baseline):
    result = box.run(PLAIT, "bench", "kv", *SMALL, *flags, "--json")
    assert (result.returncode, result.stderr) == (0, "")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [row["block"] for row in rows] == [4096, 32768, 262144]
    for row in rows:
        assert (row["format"], row["version"]) == ("plait-bench-kv", 1)
        assert (row["path"], row["baseline"], row["wrong"]) == (path, baseline, 0)
        assert row["ratio"] == pytest.approx(row["baseline_s"] / row["seconds"], rel=1e-3)


@pytest.mark.parametrize("words", [["-b", 12], ["-b", "1M"], ["extra"], ["--host", "127.0.0.1"]])
def test_mistakes_are_usage_errors(box, words):
    result = box.run(PLAIT, "bench", "kv", *SMALL, *words)
    assert (result.returncode, result.stdout) == (2, "")
    assert str(words[-1] if words[0] == "extra" else words[0]) in result.stderr
