"""plait run --max-restarts, with shell scripts for ranks."""

import signal
from pathlib import Path

import pytest
from harness import RECORD_PID, REST, finish, is_alive, sh, wait_until

AWAIT_DONE = "i=0; until [ -e done ] || [ $((i += 1)) -gt 5000 ]; do sleep 0.01; done"
READ_INVITATION = 'echo x > "$PLAIT_JOIN_FILE"; read -r _ < "$PLAIT_JOIN_FILE"'
USE_INVITATION = f'{READ_INVITATION}; rm "$PLAIT_JOIN_FILE"'


def lives(**scripts):
    """A program that runs the script named rRANK_RESTARTS, else rRANK, else waits for `done`."""
    cases = "".join(f"{name}{'' if '_' in name else '_*'}) {s};; " for name, s in scripts.items())
    return sh(f"case r${{PLAIT_RANK}}_${{PLAIT_RESTARTS:-0}} in {cases} *) {AWAIT_DONE};; esac")


def notes(result):
    return [line[7:] for line in result.stderr.splitlines() if line.startswith("plait: ")]


@pytest.fixture
def scratch(box):
    """The launcher's TMPDIR."""
    folder = box.folder / "scratch"
    folder.mkdir()
    box.env["TMPDIR"] = folder.name
    return folder


@pytest.mark.parametrize("label", ["[1] ", ""])
def test_a_replaced_death_is_no_failure(box, label):
    program = lives(r1_0="echo a; kill -9 $$", r1_1="echo b; exit 3", r1_2="echo c; touch done")
    result = box.job(2, "--max-restarts", 2, *([] if label else ["--no-label"]), *program)
    assert (result.returncode, result.stdout) == (0, f"{label}a\n{label}b\n{label}c\n")
    assert notes(result)[:4] == [
        "rank 1 was killed by signal 9 (Killed)",
        "replacing rank 1 (restart 1 of 2)",
        "rank 1 exited with status 3",
        "replacing rank 1 (restart 2 of 2)",
    ]


def test_a_replacement_has_the_same_variables_and_cores(box):
    show = "{ env | grep ^PLAIT_ | sort; grep Cpus_allowed: /proc/self/status; }"
    program = lives(r1_0=f"{show} > first; exit 1", r1_1=f"{show} > second; touch done")
    box.job(2, "--max-restarts", 1, *program, env={"PLAIT_RESTARTS": "7"})
    first, second = ({*(box.folder / n).read_text().splitlines()} for n in ("first", "second"))
    assert (first - second, second - first) == (set(), {"PLAIT_RESTARTS=1"})


def test_an_unfinished_line_does_not_run_into_the_replacements(box):
    program = lives(r0_0="printf half; sleep 100 & exit 1", r0_1="echo whole; touch done")
    assert box.job(2, "--max-restarts", 1, *program).stdout == "[0] half\n[0] whole\n"


def test_many_restarts_lose_no_output_and_keep_no_descriptors(box):
    program = sh('echo "${PLAIT_RESTARTS:-0}"; ls /proc/$PPID/fd | wc -l > count; exit 5')
    result = box.job(1, "--max-restarts", 100, *program)
    assert (result.returncode, result.stdout) == (5, "".join(f"[0] {n}\n" for n in range(101)))
    assert int((box.folder / "count").read_text()) < 50


def test_the_limit_is_for_all_ranks_together(box):
    program = lives(r1_0="exit 3", r1_1=f"touch done; {REST}", r2=f"{AWAIT_DONE}; exit 4", r0=REST)
    result = box.job(3, "--max-restarts", 1, "--grace", 0, *program)
    assert result.returncode == 4
    assert "rank 2 is not replaced: --max-restarts is used up" in notes(result)


def test_nothing_is_replaced_once_a_rank_has_finished(box):
    await_exit = "until [ -s pid ] && ! kill -0 $(cat pid) 2>/dev/null; do sleep 0.01; done"
    result = box.job(2, "--max-restarts", 5, *lives(r0="echo $$ > pid", r1=f"{await_exit}; exit 3"))
    assert result.returncode == 3
    assert notes(result)[-1] == "rank 1 is not replaced: another rank has finished"


def test_nothing_is_replaced_in_a_job_that_is_being_stopped(box):
    process = box.start_job(2, "--max-restarts", 5, *sh(f"{RECORD_PID}; {REST}"))
    box.pids(2)
    process.terminate()
    result = finish(process)
    assert result.returncode == 128 + signal.SIGTERM
    assert "replac" not in result.stderr


def test_a_missing_program_is_not_tried_again(box):
    result = box.job(2, "--max-restarts", 5, "./missing")
    assert result.returncode == 127
    assert "replac" not in result.stderr


@pytest.mark.parametrize("tried", [":", READ_INVITATION], ids=["no invitation", "a stale one"])
def test_nothing_is_replaced_once_the_last_member_is_dead(box, tried):
    program = lives(r1_0="exit 3", r1_1=f"{tried}; touch done; {REST}", r0=f"{AWAIT_DONE}; exit 4")
    result = box.job(2, "--max-restarts", 5, "--grace", 0, *program)
    assert result.returncode == 4
    assert "rank 0 is not replaced: no member of the group is left to invite it" in notes(result)


def test_a_replacement_that_nobody_invited_is_stopped(box):
    program = lives(r1_0="exit 3", r1_1=f"touch done; {REST}")
    result = box.job(2, "--max-restarts", 5, "--grace", 0, *program)
    assert result.returncode == 3
    assert "the group has finished without inviting its replacement" in notes(result)


@pytest.mark.parametrize("path", [None, "mine"])
def test_an_invited_replacement_may_outlive_the_others_and_invite_in_turn(box, path):
    program = lives(
        r1_0="exit 3",
        r1_1=f"{USE_INVITATION}; touch done; until [ -e last ]; do sleep 0.01; done; sleep 0.2",
        r0_0=f"{AWAIT_DONE}; exit 4",
        r0_1=f"{READ_INVITATION}; touch last",
    )
    result = box.job(2, "--max-restarts", 2, "--grace", 0, *program, env={"PLAIT_JOIN_FILE": path})
    assert result.returncode == 0
    assert (box.folder / "mine").exists() == (path is not None)


def test_all_ranks_get_one_path_in_a_private_folder(box, scratch):
    program = sh(f'{READ_INVITATION}; stat -c "%a $PLAIT_JOIN_FILE" "${{PLAIT_JOIN_FILE%/*}}"')
    result = box.job(2, "--max-restarts", 1, "--no-label", *program)
    (line,) = set(result.stdout.splitlines())
    mode, path = line.split(" ", 1)
    assert (mode, Path(path).parent.parent) == ("700", scratch.resolve())
    assert not any(scratch.iterdir())


@pytest.mark.parametrize("victim", ["launcher", "supervisor"])
def test_the_folder_goes_even_if_the_launcher_is_killed(box, scratch, victim):
    last = "kill -9 $PPID" if victim == "supervisor" else ":"
    program = sh(f"{READ_INVITATION}; {RECORD_PID}; {last}; {REST}")
    process = box.start_job(1, "--max-restarts", 1, *program)
    (rank,) = box.pids(1)
    if victim == "launcher":
        process.kill()
    finish(process)
    wait_until(lambda: not is_alive(rank) and not any(scratch.iterdir()))


def test_an_unusable_temporary_folder_is_explained(box):
    result = box.job(1, "--max-restarts", 1, "true", env={"TMPDIR": "missing"})
    assert result.returncode == 1
    assert "'missing': No such file or directory; set TMPDIR or PLAIT_JOIN_FILE" in result.stderr
