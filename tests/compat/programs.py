"""Plays the scenes of the C programs. CTest sets NCCL_HEADER if nvcc has built them."""

import os
import socket

from harness import BIN

DROPINS = BIN.parent / "lib" / "plait"
NCCL_HEADER = os.environ.get("NCCL_HEADER")


def program(name):
    return BIN / (f"{name}_nvcc" if NCCL_HEADER and name.startswith("nccl") else name)


def assert_played(done, ranks):
    assert (done.returncode, done.stdout.count("played\n")) == (0, ranks), done.stderr
    return done


def play(box, ranks, flags, name, *words, **options):
    return assert_played(box.job(ranks, *flags, program(name), *words, **options), ranks)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
