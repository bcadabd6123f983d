"""The elastic example: whoever is killed, the weights end as those of an undisturbed run."""

import os
import re
import signal

import pytest
from harness import BIN, finish, sh
from test_nodes import free_address

ELASTIC = BIN / "elastic"
STEPS = 70
RESTARTS = ["--max-restarts", 50]
PROGRAM = [ELASTIC, "input", STEPS]


@pytest.fixture(autouse=True)
def _text(box):
    (box.folder / "input").write_text("A job should lose a step, and not a day.\n" * 9)


def checksums(*results):
    assert [result.returncode for result in results] == [0] * len(results), results
    return re.findall(r"checksum (\w+)", "".join(result.stdout for result in results))


def undisturbed(box, ranks, steps=STEPS):
    result = box.job(ranks, ELASTIC, "input", steps)
    found = checksums(result)
    assert (result.stderr, found) == ("", found[:1] * ranks)
    return found


def killed(result):
    return {int(rank) for rank in re.findall(r"rank (\d+) was killed by signal 9", result.stderr)}


@pytest.mark.parametrize(("ranks", "links"), [(2, "shm"), (3, "shm"), (4, "tcp")])
def test_random_kills_change_no_bit(box, ranks, links):
    expected = undisturbed(box, ranks)
    victims = set()
    for seed in (1, 2):
        result = box.job(ranks, *RESTARTS, *PROGRAM, seed, env={"PLAIT_TRANSPORTS": links})
        assert checksums(result) == expected
        victims |= killed(result)
    assert victims > {0}


def test_the_checksum_tells_one_step_from_the_next(box):
    assert undisturbed(box, 1, steps=1) != undisturbed(box, 1, steps=2)


def test_random_kills_on_two_nodes(box):
    job = [*RESTARTS, "--nnodes", 2, "--root", free_address("ipv4")]
    env = {"PLAIT_JOIN_FILE": "shared"}
    nodes = [box.start_job(2, *job, "--node-rank", node, *PROGRAM, 1, env=env) for node in (0, 1)]
    results = [finish(node) for node in nodes]
    assert checksums(*results) == undisturbed(box, 4)
    assert all(map(killed, results))


def test_a_kill_from_outside_changes_no_bit(box):
    """The reader of rank 0's first line kills it."""
    os.mkfifo(box.folder / "first")
    reader = "{ read -r _; kill -9 $$; } < first"
    first_life = f'if [ "$PLAIT_RANK$PLAIT_RESTARTS" = 0 ]; then {reader} & exec > first; fi'
    steps = 4 * STEPS
    result = box.job(3, *RESTARTS, *sh(f'{first_life}; exec "$@"'), "sh", ELASTIC, "input", steps)
    assert (checksums(result), killed(result)) == (undisturbed(box, 3, steps), {0})


def test_a_death_beyond_the_limit_ends_the_job(box):
    result = box.job(2, "--max-restarts", 1, "--grace", 0, *PROGRAM, 1)
    assert (result.returncode, "checksum" in result.stdout) == (128 + signal.SIGKILL, False)


@pytest.mark.parametrize("words", ["", "--help", "-", "input 0", "input 1 x", "input 1 2 3"])
def test_usage(box, words):
    result = box.run(ELASTIC, *words.split())
    assert result.returncode == 2
    assert "FILE [STEPS [SEED]]" in result.stderr
