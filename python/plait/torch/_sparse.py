"""All-reduce of sparse tensors, such as the gradients of embeddings."""

import torch
import torch.distributed as dist
from torch import Tensor

import plait
from plait.torch._group import Group
from plait.torch._work import Finished

MOST_DIMENSIONS = 64  # PyTorch's own limit


def all_reduce_sparse(group: Group, tensor: Tensor, op: dist.ReduceOp) -> Finished:
    """Every rank gathers all entries and adds them up alike. It is done when it returns, since each
    step needs the sizes from the one before."""
    if op.op not in (dist.ReduceOp.SUM, dist.ReduceOp.AVG):
        raise ValueError(f"sparse tensors can be summed or averaged, but have no {op.op.name}")
    own = tensor.detach().cpu().coalesce()
    with group.lock:
        entries = _count_entries(group.collectives, own)
        indices = _gather_rows(group.collectives, own.indices().T, entries)
        values = _gather_rows(group.collectives, own.values(), entries)
    total = torch.sparse_coo_tensor(indices.T, values, own.shape, check_invariants=False).coalesce()
    if op.op == dist.ReduceOp.AVG:
        is_whole = not (total.is_floating_point() or total.is_complex())
        total.values().div_(group.size, rounding_mode="trunc" if is_whole else None)
    with torch.no_grad():
        tensor.copy_(total)
    return Finished([tensor])


def _count_entries(comm: plait.Communicator, own: Tensor) -> list[int]:
    """Of each rank. Raises on all of them if their shapes differ."""
    header = torch.zeros(3 + MOST_DIMENSIONS, dtype=torch.int64, device="cpu")
    fields = [own._nnz(), own.sparse_dim(), own.dim(), *own.shape]
    header[: len(fields)] = header.new_tensor(fields)
    headers = header.new_empty(comm.size, len(header))
    comm.all_gather(header, headers)
    forms = [(tuple(sizes[:dims]), sparse) for _, sparse, dims, *sizes in headers.tolist()]
    for rank, form in enumerate(forms):
        if form != forms[0]:
            raise plait.MismatchError(
                f"sparse all_reduce: the shape and sparse dimensions are {forms[0]} on rank 0, but "
                f"{form} on rank {rank}; all ranks must give the same"
            )
    return headers[:, 0].tolist()


def _gather_rows(comm: plait.Communicator, rows: Tensor, entries: list[int]) -> Tensor:
    gathered = rows.new_empty(sum(entries), *rows.shape[1:])
    row = rows.shape[1:].numel()
    comm.all_gather(rows.contiguous(), gathered, counts=[count * row for count in entries])
    return gathered
