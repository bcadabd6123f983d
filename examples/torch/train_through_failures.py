"""DDP training that goes on when ranks are killed.

torchrun --standalone --nproc-per-node 3 train_through_failures.py
kill -9 PID    # of any rank, in another terminal
"""

import argparse
import gc
import os
import signal
import sys

import plait.torch
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

BATCH = 96


class Training:
    def __init__(self) -> None:
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(16, 128), nn.GELU(), nn.Linear(128, 1))
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=1e-3)
        self.step = 0

    def run(self, steps: int) -> None:
        # Some survivors may have finished the step that failed here, so all take rank 0's state.
        ddp = DistributedDataParallel(self.model)
        state = [(self.step, self.optimizer.state_dict())]
        dist.broadcast_object_list(state, src=0)
        self.step, optimizer_state = state[0]
        self.optimizer.load_state_dict(optimizer_state)

        rank, size = dist.get_rank(), dist.get_world_size()
        say(f"rank {rank} of {size}, pid {os.getpid()}, starts at step {self.step}")
        while self.step < steps:
            batch = torch.randn(BATCH, 16, generator=torch.Generator().manual_seed(self.step))
            x = batch[rank::size]
            loss = (ddp(x) - x.sin().sum(1, keepdim=True)).square().sum() * size / BATCH
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            self.step += 1
        dist.barrier()  # nobody leaves while another may need it to recover


def say(line: str) -> None:
    print(f"{line}\n", end="", flush=True)


def hide_kills_from_torchrun() -> None:
    """torchrun ends the job when a worker dies, so the worker only waits, and its child trains."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        sys.exit(0 if status == -signal.SIGKILL else status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000)
    steps = parser.parse_args().steps

    hide_kills_from_torchrun()
    training = Training()
    dist.init_process_group("plait")
    while True:
        try:
            training.run(steps)
            break
        except RuntimeError as error:
            size = dist.get_world_size()
            plait.torch.shrink()
            if dist.get_world_size() == size:  # a fault of the program's, not a lost rank
                raise
            say(str(error).splitlines()[0])
        gc.collect()  # the old DDP wrapper must let go of the model

    weights = nn.utils.parameters_to_vector(training.model.parameters())
    say(f"rank {dist.get_rank()} ends with weights of norm {weights.norm().item():.6f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
