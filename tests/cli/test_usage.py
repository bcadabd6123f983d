"""Help, version, usage errors, and plait info."""

import re
from pathlib import Path

import pytest
from harness import PLAIT


@pytest.mark.parametrize("command", ["", "run", "bench", "info", "ranktable"])
def test_help_fits_the_page(box, command):
    result = box.run(PLAIT, *command.split(), "--help")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith(f"Usage: plait {command}")
    assert max(map(len, result.stdout.splitlines())) <= 100


def test_version(box):
    assert re.fullmatch(r"plait \d+\.\d+\.\d+\n", box.run(PLAIT, "--version").stdout)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "name a command"),
        ("walk", "'walk' is not a command"),
        ("run true", "how many ranks"),
        ("run true -n 2", "before the program"),
        ("run -n 2", "name the program"),
        ("run -n", "-n needs a value"),
        ("run -n 0 true", "from 1 to 4096, not '0'"),
        ("run -n 4097 true", "from 1 to 4096"),
        ("run -n 99999999999999999999 true", "from 1 to 4096"),
        ("run -n 2x true", "not '2x'"),
        ("run -n 2 -x true", "unknown option '-x'"),
        ("run -n 2 --no-label -xy true", "unknown option '-x'"),
        ("run -n 2 --colour true", "unknown option '--colour'"),
        ("run -n 2 --no-label=1 true", "--no-label takes no value"),
        ("run -n 2 --bind socket true", "core or none"),
        ("run -n 2 --max-restarts -1 true", "--max-restarts takes a whole number from 0"),
        ("run -n 2 --grace nan true", "takes seconds"),
        ("run -n 2 --grace -1 true", "takes seconds"),
        ("run -n 2 --nnodes 2 --root localhost:1 true", "--node-rank 0 to 1"),
        ("run -n 2 --nnodes 2 --node-rank 2 --root localhost:1 true", "must be below --nnodes"),
        ("run -n 2 --nnodes 2 --node-rank 0 true", "--root HOST:PORT"),
        ("run -n 4096 --nnodes 17 true", "limit of 65536 ranks"),
        ("run -n 2 --root localhost true", "takes HOST:PORT"),
        ("run -n 2 --root ::1:80 true", "[::1]:29400"),
        ("run -n 2 --root localhost:0 true", "the port of --root"),
        ("bench allreduse -n 2", "choose from all_reduce, reduce"),
        ("bench reduce gather", "name one collective"),
        ("bench -d f128", "'f128' is not a type"),
        ("bench -o mean", "'mean' is not an operator"),
        ("bench -o band", "band takes integers"),
        ("bench -b 1X", "takes a size"),
        ("bench -b -8", "takes a size"),
        ("bench -e 99999999999G", "at most"),
        ("bench -b 2M -e 1M", "swap them"),
        ("bench -f 1", "from 2 to"),
        ("bench -n 2 -r 2", "a rank from 0 to 1"),
        ("bench --iters 0", "from 1 to"),
        ("info all", "takes no arguments"),
    ],
)
def test_usage_errors_give_the_cause_and_where_to_look(box, words, message):
    result = box.run(PLAIT, *words.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert result.stderr.endswith("--help'.\n")


def test_info_shows_every_section_and_the_values_in_force(box):
    result = box.run(PLAIT, "info", env={"PLAIT_TIMEOUT_MS": "4321", "PLAIT_TOKEN": "hush" * 8})
    assert (result.returncode, result.stderr) == (0, "")
    assert re.findall(r"(?m)^\w+$", result.stdout) == ["cpu", "links", "devices", "options"]
    assert re.search(r"PLAIT_TIMEOUT_MS +4321.*\n +\w", result.stdout)
    assert "hush" not in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 100


def test_info_wraps_a_long_value(box):
    result = box.run(PLAIT, "info", env={"PLAIT_IFNAME": ",".join(["lo"] * 40)})
    assert max(map(len, result.stdout.splitlines())) <= 100


def test_info_fails_on_a_mistyped_value(box):
    result = box.run(PLAIT, "info", env={"PLAIT_ORDER": "stabel"})
    assert result.returncode == 1
    assert "PLAIT_ORDER" in result.stderr
    assert "stabel" in result.stderr


def test_a_full_disk_is_an_error(box):
    with Path("/dev/full").open("w") as full:
        result = box.run(PLAIT, "--help", stdout=full)
    assert result.returncode == 1
    assert "cannot write to stdout" in result.stderr
