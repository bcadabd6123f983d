"""How a job ends: statuses, signals, and nothing left running."""

import os
import signal
from pathlib import Path

import pytest
from harness import (
    RECORD_PID,
    REST,
    REST_WITH_TRAPS,
    finish,
    is_alive,
    lines,
    read_until,
    sh,
    state_of,
    wait_until,
)

QUICK = ["--grace", 0.05]
PATIENT = ["--grace", 100]

# A grandchild in a session of its own that ignores SIGTERM.
STUBBORN_CHILD = f"setsid sh -c 'trap \"\" TERM; {RECORD_PID}; {REST}' &"


def default_signals():
    """The test runner may itself be in the background or under nohup."""
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


def test_success_is_silent(box):
    result = box.job(8, "true")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_an_early_success_stops_nobody(box):
    result = box.job(2, "--grace", 0, *sh("[ $PLAIT_RANK = 0 ] || { sleep 0.2; echo late; }"))
    assert (result.returncode, result.stdout) == (0, "[1] late\n")


@pytest.mark.parametrize(
    ("failure", "status", "report"),
    [
        ("exit 42", 42, "rank 1 exited with status 42"),
        ("kill -KILL $$", 137, "rank 1 was killed by signal 9 (Killed)"),
    ],
)
def test_a_failure_is_named_after_its_last_words(box, failure, status, report):
    script = f"[ $PLAIT_RANK = 1 ] || {REST}; printf 'last words' >&2; {failure}"
    result = box.job(3, *QUICK, *sh(script))
    assert result.returncode == status
    assert result.stderr.splitlines()[:3] == [
        "[1] last words",
        f"plait: {report}",
        "plait: sending SIGTERM to the 2 ranks still running",
    ]


def test_the_others_may_report_and_the_first_status_wins(box):
    script = f"""
        if [ $PLAIT_RANK = 1 ]; then {RECORD_PID}; exit 4; fi
        until [ -e *.pid ]; do sleep 0.01; done
        while kill -0 $(cat *.pid) 2>/dev/null; do sleep 0.01; done
        echo my peer is gone; exit 5"""
    result = box.job(2, *PATIENT, *sh(script))
    assert (result.returncode, result.stdout) == (4, "[0] my peer is gone\n")
    assert result.stderr == "plait: rank 1 exited with status 4\n"


def test_keep_going_stops_nobody_and_names_each_failure(box):
    script = f"""
        if [ $PLAIT_RANK = 1 ]; then {RECORD_PID}; exit 4; fi
        until [ -e *.pid ]; do sleep 0.01; done
        while kill -0 $(cat *.pid) 2>/dev/null; do sleep 0.01; done
        [ $PLAIT_RANK = 0 ] || exit 5
        sleep 0.2; echo still here"""
    result = box.job(3, "--keep-going", "--grace", 0, *sh(script))
    assert (result.returncode, result.stdout) == (4, "[0] still here\n")
    assert result.stderr.splitlines() == [
        "plait: rank 1 exited with status 4",
        "plait: rank 2 exited with status 5",
    ]


def test_keep_going_does_not_wait_for_a_replacement_that_nobody_can_invite(box):
    script = f'[ -z "$PLAIT_RESTARTS" ] || {REST}; exit 4'
    result = box.job(2, "--keep-going", "--max-restarts", 5, *QUICK, *sh(script))
    assert result.returncode == 4
    assert "sending SIGTERM to the 1 rank still running" in result.stderr


def test_the_first_failure_is_known_even_if_both_are_seen_at_once(box):
    job = box.start_job(2, *sh(f"echo $PLAIT_RANK $PPID > $$; {RECORD_PID}; {REST}"))
    found = sorted((*map(int, (box.folder / str(p)).read_text().split()), p) for p in box.pids(2))
    (_, supervisor, rank_0), (_, _, rank_1) = found
    # Until then the shell has a child, whose own end would be the first news.
    wait_until(lambda: Path(f"/proc/{rank_1}/comm").read_text() == "sleep\n")
    os.kill(supervisor, signal.SIGSTOP)
    wait_until(lambda: state_of(supervisor) == "T")
    for pid, number in ((rank_1, signal.SIGKILL), (rank_0, signal.SIGTERM)):
        os.kill(pid, number)
        wait_until(lambda pid=pid: not is_alive(pid))
    os.kill(supervisor, signal.SIGCONT)
    assert finish(job).returncode == 128 + signal.SIGKILL


def test_a_rank_that_ignores_sigterm_is_killed(box):
    script = f"""
        if [ $PLAIT_RANK = 0 ]; then trap '' TERM; {RECORD_PID}; {REST}; fi
        until [ -e *.pid ]; do sleep 0.01; done; exit 3"""
    result = box.job(2, *QUICK, *sh(script))
    assert result.returncode == 3
    assert "sending SIGKILL to the 1 rank still running" in result.stderr


@pytest.mark.parametrize(
    ("program", "status", "remedy"),
    [
        ("no-such-program", 127, "PATH"),
        ("./no-such-program", 127, "check the path"),
        ("my-script", 127, "put ./ before"),
        ("./my-script", 127, "#! line"),
        ("./data", 126, "may execute"),
        ("./", 126, "may execute"),
    ],
)
def test_a_program_that_cannot_run_is_reported_once(box, program, status, remedy):
    (box.folder / "data").write_text("text\n")
    (box.folder / "my-script").write_text("#!/no/such/interpreter\n")
    (box.folder / "my-script").chmod(0o755)
    result = box.job(3, program, env={"PATH": "/usr/bin:/bin"})
    assert result.returncode == status
    (message,) = result.stderr.splitlines()
    assert f"cannot run '{program}'" in message
    assert remedy in message


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "QUIT", "USR1", "USR2"])
def test_signals_reach_every_rank(box, name):
    script = f"trap 'echo got it; exit' {name}; {RECORD_PID}; {REST_WITH_TRAPS}"
    job = box.start_job(2, *PATIENT, *sh(script), preexec_fn=default_signals)
    box.pids(2)
    job.send_signal(signal.Signals["SIG" + name])
    result = finish(job)
    assert (result.returncode, lines(result.stdout)) == (0, ["[0] got it", "[1] got it"])


@pytest.mark.parametrize(("trap", "status"), [("", 130), ("INT", 143), ("INT TERM", 137)])
def test_an_interrupt_ends_the_job_whatever_ranks_ignore(box, trap, status):
    script = f"trap '' ALRM {trap}; {RECORD_PID}; {REST}"
    grace = QUICK if trap else PATIENT
    job = box.start_job(2, *grace, *sh(script), preexec_fn=default_signals)
    box.pids(2)
    job.send_signal(signal.SIGINT)
    assert finish(job).returncode == status


def test_neither_a_user_signal_nor_an_ignored_hangup_ends_the_job(box):
    script = f"trap 'echo saved' USR1; trap exit USR2; {RECORD_PID}; {REST_WITH_TRAPS}"
    job = box.start_job(
        1,
        "--grace=0",
        *sh(script),
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
    )
    box.pids(1)
    job.send_signal(signal.SIGHUP)
    for _ in range(2):
        job.send_signal(signal.SIGUSR1)
        read_until(job.stdout.fileno(), b"saved")
    job.send_signal(signal.SIGUSR2)
    assert finish(job).returncode == 0


@pytest.mark.parametrize("status", [0, 3])
def test_grandchildren_do_not_outlive_the_job(box, status):
    script = f"{STUBBORN_CHILD} until [ -e $!.pid ]; do sleep 0.01; done; exit {status}"
    result = box.job(1, *QUICK, *sh(script))
    assert result.returncode == status
    assert not any(map(is_alive, box.pids(1)))


def test_a_program_behind_a_wrapper_gets_sigterm_too(box):
    program = f"trap 'echo cleaned up; exit' TERM; {RECORD_PID}; {REST_WITH_TRAPS}"
    job = box.start_job(1, *PATIENT, *sh('sh -c "$0"; true'), program)
    box.pids(1)
    job.terminate()
    result = finish(job)
    assert (result.returncode, result.stdout) == (143, "[0] cleaned up\n")


def test_everything_dies_with_a_killed_launcher(box):
    job = box.start_job(2, *PATIENT, *sh(f"{STUBBORN_CHILD} trap '' TERM; {RECORD_PID}; {REST}"))
    pids = box.pids(4)
    job.kill()
    wait_until(lambda: not any(map(is_alive, pids)))


def test_ranks_die_with_a_killed_supervisor(box):
    job = box.start_job(2, *sh(f"echo $PPID > parent.$$; {RECORD_PID}; {REST}"))
    pids = box.pids(2)
    os.kill(int((box.folder / f"parent.{pids[0]}").read_text()), signal.SIGKILL)
    result = finish(job)
    assert result.returncode == 137
    assert "supervisor was killed" in result.stderr
    wait_until(lambda: not any(map(is_alive, pids)))
