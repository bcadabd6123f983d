"""What versus_gloo.py times. A size is that of the largest tensor."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from nccl_binding import Nccl
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, scaled_dot_product_attention
from torch.nn.parallel import DistributedDataParallel

RANKS = 2
TYPES = {"f32": torch.float32, "bf16": torch.bfloat16}

warnings.filterwarnings("ignore", category=FutureWarning)  # names that every release has


@dataclass
class Workload:
    run: Callable[[], object]
    result: Callable[[], object]  # must be the same with both back ends
    prepare: Callable[[], object] = lambda: None
    warm_up: int = 1
    fewest_pairs: int = 1


def workload_of(case: str, group: Any) -> Workload:
    operation, dtype, size = case.split(":")
    if operation in MODELS:
        torch.manual_seed(0)
        return MODELS[operation](group)
    count = max(RANKS, int(size) // TYPES[dtype].itemsize // RANKS * RANKS)
    x, y = torch.zeros(count, dtype=TYPES[dtype]), torch.zeros(count, dtype=TYPES[dtype])
    if operation == "sparse_all_reduce":
        return _sparse_all_reduce(x, group)
    rank, half = dist.get_rank(), count // RANKS
    # Away from its root, a reduce leaves garbage with Gloo.
    result = (x, y) if operation != "reduce" or rank == 0 else ()
    halves, sixteenths = list(y.chunk(RANKS)), list(x.chunk(16))
    calls: dict[str, Callable[..., Any]] = {
        "all_reduce": partial(dist.all_reduce, x),
        "proxy_all_reduce": partial(dist.all_reduce, x),
        "async_all_reduce": lambda group: dist.all_reduce(x, group=group, async_op=True).wait(),
        "coalesced_all_reduce": partial(dist.all_reduce_coalesced, sixteenths),
        "reduce": partial(dist.reduce, x, 0),
        "broadcast": partial(dist.broadcast, x, 0),
        "all_gather": partial(dist.all_gather_into_tensor, y, x[:half]),
        "all_gather_list": partial(dist.all_gather, halves, x[:half]),
        "reduce_scatter": partial(dist.reduce_scatter_tensor, y[:half], x),
        "all_to_all": partial(dist.all_to_all_single, y, x),
        "gather": partial(dist.gather, x[:half], halves if rank == 0 else None, 0),
        "scatter": partial(dist.scatter, y[:half], list(x.chunk(RANKS)) if rank == 0 else None, 0),
        "send_recv": partial(_round_trip, x, y, rank),
        "barrier": dist.barrier,
    }
    run: Callable[[], object] = partial(calls[operation], group=group)
    if operation == "proxy_all_reduce" and dist.get_backend(group) == "plait":
        run = _all_reduce_by_proxy(x)
    return Workload(run, lambda: result, partial(x.fill_, rank + 1))


def _all_reduce_by_proxy(x: Tensor) -> Callable[[], None]:
    """Through the NCCL drop-in, in place on ordinary memory: the proxy's hardest case."""
    nccl = Nccl()
    dist.broadcast_object_list(meeting := [nccl.unique_id()])
    comm = nccl.join(meeting[0], dist.get_rank(), RANKS, proxy=True)
    return nccl.all_reduce(comm, x.data_ptr(), x.data_ptr(), x.nbytes)


def _round_trip(x: Tensor, y: Tensor, rank: int, group: Any) -> None:
    if rank == 0:
        dist.send(x, 1, group)
    dist.recv(y, 1 - rank, group)
    if rank == 1:
        dist.send(x, 0, group)


def _sparse_all_reduce(values: Tensor, group: Any) -> Workload:
    """Rows of an embedding's gradient, of which the ranks share some."""
    rows = values.fill_(1).view(-1, 64 if len(values) % 64 == 0 else RANKS)
    indices = torch.arange(len(rows))[None] * (dist.get_rank() + 1)
    shape = (RANKS * len(rows), rows.shape[1])
    own = torch.sparse_coo_tensor(indices, rows, shape, check_invariants=True).coalesce()
    total = own.clone()
    return Workload(
        partial(dist.all_reduce, total, group=group), total.to_dense, partial(total.copy_, own)
    )


def _ddp_step(group: Any, width: int = 512, layers: int = 4, tokens: int = 64) -> Workload:
    """A transformer encoder of 12.6 million parameters, on one sequence for each rank."""
    layer = nn.TransformerEncoderLayer(width, 8, 4 * width, dropout=0, batch_first=True)
    model = DistributedDataParallel(nn.TransformerEncoder(layer, layers), process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)  # the step counts differ
    batch = torch.randn(RANKS, 1, tokens, width)[dist.get_rank()]

    def step() -> None:
        optimizer.zero_grad()
        model(batch).sin().mean().backward()
        optimizer.step()

    return Workload(step, lambda: [w.grad for w in model.parameters()], warm_up=2, fewest_pairs=9)


def _decode_token(group: Any, width: int = 768, heads: int = 12, context: int = 64) -> Workload:
    """One token of a model shaped like distilgpt2, split by heads, features and vocabulary."""
    share, words = width // RANKS, 50_258
    x, logits = torch.randn(1, width), torch.empty(words)
    torch.manual_seed(dist.get_rank())

    def weight(rows: int, columns: int) -> Tensor:
        return torch.empty(rows, columns).uniform_(-0.03, 0.03)

    shapes = ((width, 3 * share), (share, width), (width, 4 * share), (4 * share, width))
    blocks = [[weight(*shape) for shape in shapes] for _ in range(6)]
    caches = torch.randn(len(blocks), 2, heads // RANKS, context, width // heads)
    vocabulary = weight(words // RANKS, width)

    def summed(part: Tensor) -> Tensor:
        dist.all_reduce(part, group=group)
        return part

    def step() -> None:
        h = x
        for (qkv, out, up, down), cache in zip(blocks, caches, strict=True):
            new = (layer_norm(h, [width]) @ qkv).view(3, heads // RANKS, 1, -1)
            cache[:, :, -1:] = new[1:]
            h = h + summed(scaled_dot_product_attention(new[0], *cache).view(1, -1) @ out)
            h = h + summed(gelu(layer_norm(h, [width]) @ up) @ down)
        dist.all_gather_into_tensor(logits, vocabulary @ layer_norm(h, [width])[0], group)

    return Workload(step, lambda: logits, fewest_pairs=25)


MODELS: dict[str, Callable[[Any], Workload]] = {"ddp": _ddp_step, "decode": _decode_token}
