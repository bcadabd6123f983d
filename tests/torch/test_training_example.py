import os
import re
import runpy
import signal

import pytest
import torch
from job import ranks
from torchrun import EXAMPLES, torchrun

EXAMPLE, STEPS = "train_through_failures.py", 600


def test_training_outlives_rank_0_and_ends_as_one_process_would():
    with torchrun(3, EXAMPLE, f"--steps={STEPS}") as job:
        pids = dict(
            re.findall(r"rank (\d) of 3, pid (\d+)", job.stdout.readline())[0] for _ in "012"
        )
        os.kill(int(pids["0"]), signal.SIGKILL)
        output = job.stdout.read()
        assert job.wait() == 0
    assert f"rank 0 (pid {pids['0']} " in output
    assert f"rank 0 of 2, pid {pids['1']}," in output
    first, second = re.findall(r"norm (\S+)", output)
    assert first == second

    @ranks(1)
    def alone(rank):
        training = runpy.run_path(EXAMPLES / EXAMPLE)["Training"]()
        training.run(STEPS)
        weights = torch.nn.utils.parameters_to_vector(training.model.parameters())
        assert weights.norm().item() == pytest.approx(float(first), rel=1e-5)

    alone()
