import os
import select
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import plait
import pytest

PATIENCE_S = 60


@pytest.fixture(autouse=True, scope="session")
def private_job():
    os.environ.update(
        OMP_NUM_THREADS="1", PLAIT_IFNAME="lo", PLAIT_TOKEN="the secret of these tests"
    )


class World(list):
    """All ranks of a group, in this process."""

    def run(self, function):
        """Calls `function(comm)` on a thread for each rank, and returns the results."""
        with ThreadPoolExecutor(len(self)) as pool:
            return list(pool.map(function, self))


@pytest.fixture
def make_world():
    made = []

    def make(size, timeout=PATIENCE_S, **options):
        made.extend(world := World(plait.init_all(size, timeout=timeout, **options)))
        return world

    yield make
    for comm in made:
        comm.close()


@pytest.fixture
def pair(make_world):
    return make_world(2)


@pytest.fixture
def trio(make_world):
    return make_world(3)


@pytest.fixture
def alone(make_world):
    return make_world(1)[0]


class Child(subprocess.Popen):
    """A Python process that talks in lines."""

    def __init__(self, *arguments, python=sys.executable, **options):
        super().__init__(
            [python, "-u", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            **options,
        )

    def hear(self):
        assert select.select([self.stdout], [], [], PATIENCE_S)[0], "the child says nothing"
        return self.stdout.readline().decode().strip()

    def say(self, line=""):
        self.stdin.write(f"{line}\n".encode())

    def freeze(self):
        self.send_signal(signal.SIGSTOP)
        os.waitpid(self.pid, os.WUNTRACED)

    def finish(self):
        output = self.communicate(timeout=PATIENCE_S)[0].decode()
        assert self.returncode == 0, output
        return output


@pytest.fixture
def launch():
    """Starts Python with these arguments, and ends it with the test."""
    children = []

    def start(*arguments, **options):
        children.append(Child(*arguments, **options))
        return children[-1]

    yield start
    for child in children:
        with child:
            child.kill()


@pytest.fixture
def spawn(launch):
    """Starts a script that has imported plait, with variables set to the given values."""

    def start(script, **values):
        settings = "".join(f"{name} = {value!r}\n" for name, value in values.items())
        return launch("-c", f"import plait\n{settings}{textwrap.dedent(script)}")

    return start
