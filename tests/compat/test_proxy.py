"""Servers die, and the program sees only a pause. `make test-proxy-kills` runs the long form."""

import re
import shutil

import pytest
from harness import is_alive, sh, wait_until
from programs import DROPINS, assert_played, play, program

PROXY = ["--nccl", "--proxy"]
IMPATIENT = {"PLAIT_PROXY_SILENCE_MS": "400"}


@pytest.mark.parametrize("transports", ["shm,tcp", "tcp"])
def test_seeded_kills(box, transports):
    variables = {**IMPATIENT, "PLAIT_TRANSPORTS": transports, "PLAIT_ORDER": "strict"}
    done = play(box, 3, PROXY, "nccl_kills", "seeded_kills", 1, 40, env=variables)
    assert int(re.search(r"(\d+) kills", done.stdout)[1]) >= 40


@pytest.mark.parametrize(
    "scene", ["all_die_and_freeze_at_once", "a_pair_recovers_without_the_rest"]
)
def test_recovery(box, scene):
    play(box, 3, PROXY, "nccl_kills", scene, env=IMPATIENT)


@pytest.mark.parametrize(
    ("server", "words"),
    [
        (
            "#!/bin/sh\necho >> starts; exit 7\n",
            "after 3 restarts, which is PLAIT_PROXY_MAX_RESTARTS",
        ),
        (None, "install it beside libnccl.so.2"),
    ],
)
def test_a_server_that_never_starts_is_an_error(box, server, words):
    shutil.copy(DROPINS / "libnccl.so.2", box.folder)
    if server:
        (box.folder / "plait-proxy").write_text(server)
        (box.folder / "plait-proxy").chmod(0o700)
    script = f"""
        [ $PLAIT_RANK = 0 ] && export LD_LIBRARY_PATH=. || export LD_LIBRARY_PATH="{DROPINS}"
        exec "{program("nccl_kills")}" servers_that_never_start"""
    done = box.job(2, *sh(script), env={"PLAIT_PROXY": "1", "PLAIT_PROXY_MAX_RESTARTS": "3"})
    assert words in assert_played(done, 2).stdout
    if server:
        assert "exited with status 7" in done.stdout
        assert (box.folder / "starts").read_text() == "\n" * 4


def test_a_rank_without_a_proxy_is_an_error(box):
    script = f'PLAIT_PROXY=$((1 - PLAIT_RANK)) exec "{program("nccl_kills")}" $SCENE'
    variables = {"SCENE": "a_rank_without_a_proxy", "LD_LIBRARY_PATH": str(DROPINS)}
    done = box.job(2, *sh(script), env=variables)
    assert "set PLAIT_PROXY alike" in assert_played(done, 2).stdout


def test_even_a_frozen_server_dies_with_its_client(box):
    variables = {"LD_LIBRARY_PATH": str(DROPINS), "PLAIT_PROXY": "1"}
    variables |= {"PLAIT_RANK": "0", "PLAIT_SIZE": "1"}
    client = box.start(program("nccl_kills"), "dying_with_a_frozen_server", env=variables)
    server = int(client.stdout.readline())
    assert server != 0
    wait_until(lambda: not is_alive(server))


def test_a_server_is_not_started_by_hand(box):
    done = box.run(DROPINS / "plait-proxy")
    assert done.returncode == 1
    assert "PLAIT_PROXY" in done.stderr
