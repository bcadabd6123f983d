"""Plays the scenes of the C programs. CTest sets NCCL_HEADER if nvcc has built them."""

import atexit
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
    """It stays bound until exit, so that the kernel gives it to nobody who does not ask for it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    atexit.register(holder.close)
    return holder.getsockname()[1]
