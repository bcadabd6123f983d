"""Runs the built programs in a folder and environment of their own, with every wait bounded."""

import os
import select
import subprocess
import sys
import time
from pathlib import Path

BIN = Path(os.environ["TEST_BIN_DIR"]).resolve()
PLAIT = BIN / "plait"
PATIENCE_S = 60

# Shell text for ranks. A rank that rests outlives every wait here, but not by long.
REST = "exec sleep 100"
REST_WITH_TRAPS = "i=0; while [ $((i += 1)) -lt 5000 ]; do sleep 0.02; done"
RECORD_PID = "echo $$ > new.$$; mv new.$$ $$.pid"


def sh(script):
    return ["sh", "-c", script]


def python(script):
    return [sys.executable, "-S", "-c", script]


def lines(text):
    return sorted(text.splitlines())


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


def read_until(fd, marker):
    """Reads from a descriptor until `marker` has come, and returns all that came."""
    seen = b""
    while marker not in seen:
        assert select.select([fd], [], [], PATIENCE_S)[0], f"no {marker} in {seen}"
        chunk = os.read(fd, 4096)
        assert chunk, f"no {marker} in {seen}"
        seen += chunk
    return seen


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "X"


def is_alive(pid):
    return state_of(pid) not in "XZ"


def finish(process, stdin=None):
    stdout, stderr = process.communicate(stdin, timeout=PATIENCE_S)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


class Sandbox:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("PLAIT_")}
        self.env.update(HOME=str(folder), XDG_CONFIG_HOME=str(folder), PLAIT_IFNAME="lo")

    def start(self, *command, env=None, **options):
        """`env` adds variables, and removes those that are None."""
        variables = {k: v for k, v in {**self.env, **(env or {})}.items() if v is not None}
        defaults = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
        }
        process = subprocess.Popen(
            [str(word) for word in command], cwd=self.folder, env=variables, **defaults | options
        )
        self.processes.append(process)
        return process

    def run(self, *command, feed=None, **options):
        if feed is not None:
            options["stdin"] = subprocess.PIPE
        return finish(self.start(*command, **options), feed)

    def start_job(self, ranks, *words, **options):
        return self.start(PLAIT, "run", "-n", ranks, *words, **options)

    def job(self, ranks, *words, **options):
        return self.run(PLAIT, "run", "-n", ranks, *words, **options)

    def pids(self, count):
        """Waits until `count` processes have run RECORD_PID."""
        wait_until(lambda: len(list(self.folder.glob("*.pid"))) >= count)
        return [int(path.stem) for path in self.folder.glob("*.pid")]

    def close(self):
        for process in self.processes:
            with process:
                process.kill()
