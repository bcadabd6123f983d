"""Starts an example under torchrun, on loopback."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "torch"


@contextlib.contextmanager
def torchrun(size, example, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # A worker inherits what torchrun has imported, which saves each of them importing PyTorch.
    command = [sys.executable, "-m", "torch.distributed.run", "--start-method=fork", "--run-path"]
    command += [f"--nproc-per-node={size}", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command += [EXAMPLES / example, *arguments]
    variables = {**os.environ, "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as job:
        try:
            yield job
        finally:
            job.terminate()
