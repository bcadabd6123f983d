"""A rank under torchrun, of a process group and of a communicator made from the variables."""

import plait
import plait.torch
import torch
import torch.distributed as dist

dist.init_process_group("plait")
rank, size = dist.get_rank(), dist.get_world_size()
ramp = torch.arange(100_000, dtype=torch.float64)
total = ramp * size * (size + 1) / 2

dist.all_reduce(by_group := ramp * (rank + 1))
assert torch.equal(by_group, total)
with plait.init() as comm:
    comm.all_reduce(direct := ramp * (rank + 1))
assert torch.equal(direct, total)
dist.destroy_process_group()
print(f"rank {rank} is right\n", end="", flush=True)
