"""A job in the foreground of a terminal."""

import fcntl
import os
import signal
import termios

import pytest
from harness import (
    PATIENCE_S,
    RECORD_PID,
    REST,
    REST_WITH_TRAPS,
    is_alive,
    python,
    read_until,
    sh,
)

CTRL_C = b"\x03"


@pytest.fixture
def terminal(box):
    """Gives a function that starts a job on a new terminal, and the terminal's other end."""
    user_end, job_end = os.openpty()

    def take_terminal():
        os.setsid()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def start_job(*words):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), job_end)
        return box.start_job(*words, preexec_fn=take_terminal, **streams)

    yield start_job, user_end
    os.close(user_end)
    os.close(job_end)


def test_rank_0_prompts_and_reads(terminal):
    start_job, user = terminal
    job = start_job(2, *sh('[ -t 0 ] || exit 0; printf "name? "; read name; echo "hello $name"'))
    read_until(user, b"[0] name? ")
    os.write(user, b"Ada\n")
    read_until(user, b"hello Ada\r\n")
    assert job.wait(PATIENCE_S) == 0


def test_lines_show_without_a_flush(box, terminal):
    start_job, user = terminal
    box.env.pop("PYTHONUNBUFFERED", None)
    start_job(1, *python("import time; print('early'); time.sleep(100)"))
    assert read_until(user, b"\n") == b"[0] early\r\n"


def test_all_output_arrives(terminal):
    start_job, user = terminal
    start_job(1, "seq", 20000)
    assert read_until(user, b" 20000\r\n").count(b"\n") == 20000


def test_ctrl_c_ends_the_job_and_any_script_around_it(box, terminal):
    start_job, user = terminal
    job = start_job(2, *sh(f"{RECORD_PID}; {REST}"))
    pids = box.pids(2)
    os.write(user, CTRL_C)
    assert job.wait(PATIENCE_S) == -signal.SIGINT
    assert not any(map(is_alive, pids))


def test_ctrl_c_reaches_a_rank_that_left_the_process_group(box, terminal):
    start_job, user = terminal
    job = start_job(1, "--grace", 100, "setsid", *sh(f"{RECORD_PID}; {REST}"))
    box.pids(1)
    os.write(user, CTRL_C)
    assert job.wait(PATIENCE_S) == -signal.SIGINT


def test_a_second_ctrl_c_kills_at_once(box, terminal):
    start_job, user = terminal
    script = f"trap 'sleep 0.1; echo not yet' INT; {RECORD_PID}; {REST_WITH_TRAPS}"
    job = start_job(1, "--grace", 100, *sh(script))
    box.pids(1)
    os.write(user, CTRL_C)
    read_until(user, b"not yet")
    os.write(user, CTRL_C)
    assert job.wait(PATIENCE_S) == 128 + signal.SIGKILL
