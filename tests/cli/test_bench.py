"""plait bench: what it covers, what it prints, and that its checks can fail."""

import json

import pytest
from harness import BIN, PLAIT

FORMS = ("out_of_place", "in_place")
ONCE = ["--iters", 1, "-w", 0]
RANKS = 3
BUS_FACTORS = {
    "all_reduce": 2 * (RANKS - 1) / RANKS,
    **dict.fromkeys(["reduce", "broadcast", "sendrecv", "barrier"], 1),
    **dict.fromkeys(
        ["all_gather", "reduce_scatter", "all_to_all", "gather", "scatter"], (RANKS - 1) / RANKS
    ),
    **dict.fromkeys(["all_gather_v", "reduce_scatter_v", "all_to_all_v"], (RANKS - 1) / RANKS),
}


def size(text):
    return ["-b", text, "-e", text]


def results(box, *words):
    result = box.run(PLAIT, "bench", *words, "--json")
    assert (result.returncode, result.stderr) == (0, "")
    report = json.loads(result.stdout)
    assert (report["format"], report["version"], report["wrong"]) == (
        "plait-bench-collectives",
        1,
        0,
    )
    return report["results"]


def table_rows(text):
    return [line.split() for line in text.splitlines() if not line.startswith("#")]


@pytest.mark.parametrize("memory", [[], ["--shared"]], ids=["malloc", "shared"])
def test_every_collective_is_right_and_has_its_bus_factor(box, memory):
    rows = results(box, "all", "-n", RANKS, "-b", 0, "-e", "1M", "-f", 31, "-r", 2, *ONCE, *memory)
    assert {row["collective"] for row in rows} == set(BUS_FACTORS)
    for row in rows:
        assert (row["in_place"] is None) == (row["collective"] in ("sendrecv", "barrier"))
        rooted = row["collective"] in ("reduce", "broadcast", "gather", "scatter")
        assert row["root"] == (2 if rooted else -1)
        timing = row["out_of_place"]
        algbw = row["bytes"] / timing["time_us"] / 1000
        assert timing["algbw_gb_s"] == pytest.approx(algbw, rel=1e-4)
        busbw = algbw * BUS_FACTORS[row["collective"]]
        assert timing["busbw_gb_s"] == pytest.approx(busbw, rel=1e-4)


@pytest.mark.parametrize("ranks", [1, 2, 7])
def test_every_type_and_operator_is_right(box, ranks):
    rows = results(box, "-n", ranks, "-d", "all", "-o", "all", *size("5000"), *ONCE)
    integers, floats = 8, 6
    assert len({(row["type"], row["op"]) for row in rows}) == integers * 9 + floats * 6


def test_the_table_has_the_columns_of_nccl_tests(box):
    result = box.run(PLAIT, "bench", "all_gather", "-n2", "-b", "1K", "-e", "4k", "-d", "half")
    assert result.returncode == 0
    assert "size count type redop root" + " time algbw busbw #wrong" * 2 in " ".join(
        result.stdout.split()
    )
    rows = table_rows(result.stdout)
    assert [row[:5] for row in rows] == [
        [str(size), str(size // 4), "f16", "none", "-1"] for size in (1024, 2048, 4096)
    ]
    assert all(len(row) == 13 and row[8] == row[12] == "0" for row in rows)
    assert "Out of bounds values : 0 OK" in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 100


@pytest.mark.parametrize(
    ("words", "field", "value"),
    [
        ("AllToAll -e 8", "collective", "all_to_all"),
        ("-e 8 reduce-scatter", "collective", "reduce_scatter"),
        ("-e 8 -d bfloat16", "type", "bf16"),
        ("-e 8 --datatype=f8e5m2", "type", "e5m2"),
        ("-e 8 -o mulsum", "op", "premul_sum"),
        ("-b 1.5KiB -e 1536B", "bytes", 1536),
        ("-e 4", "bytes", 4),
    ],
)
def test_spellings(box, words, field, value):
    (row,) = results(box, "--ranks=2", *words.split(), *ONCE)
    assert row[field] == value


def test_iterations_can_be_fixed(box):
    (row,) = results(box, "-n", 2, *size("8"), "--iters", 7)
    assert [row[form]["iterations"] for form in FORMS] == [7, 7]


def test_it_runs_as_a_rank_and_alone(box):
    command = [PLAIT, "bench", *size("8"), *ONCE, "--json"]
    assert json.loads(box.job(3, "--no-label", *command).stdout)["ranks"] == 3
    assert json.loads(box.run(*command).stdout)["ranks"] == 1


def test_one_wrong_bit_on_one_rank_fails_every_type_and_operator(box):
    words = ["-n", 2, "-d", "all", "-o", "all", *size("40K"), *ONCE]
    result = box.run(BIN / "faulty_plait", "bench", *words)
    assert result.returncode == 1
    assert {(row[8], row[12]) for row in table_rows(result.stdout)} == {("1", "1")}
    assert "216 FAILED" in result.stdout
    assert "rank 1 got 216 wrong elements" in result.stderr


def test_the_result_of_an_earlier_call_does_not_pass(box):
    result = box.run(BIN / "faulty_plait", "bench", "all_gather", "-n", 2, *size("1K"), "--json")
    assert result.returncode == 1
    (row,) = json.loads(result.stdout)["results"]
    assert [row[form]["wrong"] for form in FORMS] == [512, 256]


def test_buffers_beyond_the_hosts_memory_are_refused(box):
    result = box.run(PLAIT, "bench", "-n", 2, "-e", "1000000G")
    assert result.returncode == 1
    assert result.stderr.count("lower -e") == 1


def test_a_mistyped_variable_is_explained(box):
    result = box.run(PLAIT, "bench", "-n", 2, env={"PLAIT_TIMEOUT_MS": "soon"})
    assert result.returncode == 1
    assert "PLAIT_TIMEOUT_MS" in result.stderr
