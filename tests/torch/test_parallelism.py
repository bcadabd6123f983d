"""PyTorch's ways to spread a model give the numbers of one process."""

import copy

import pytest
import torch
import torch._dynamo
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint as checkpoint
from job import ranks, since
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

STEPS, BATCH = 3, 12
PLAN = {"0": ColwiseParallel(), "2": RowwiseParallel()}


def network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(7, 16), nn.Tanh(), nn.Linear(16, 5)).double()


def batch(step):
    return torch.randn(BATCH, 7, generator=torch.Generator().manual_seed(step), dtype=torch.float64)


def train(model, share=0, shares=1, batch=batch):
    for step in range(STEPS):
        model(batch(step).chunk(shares)[share]).square().mean().backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.1 * weight.grad
                weight.grad = None
    return model


def weights(model):
    return [w.full_tensor() if isinstance(w, DTensor) else w for w in model.parameters()]


@ranks(3)
def test_ddp(rank):
    expected = weights(train(network()))
    for options in (
        {},
        {"bucket_cap_mb": 1e-4, "gradient_as_bucket_view": True},
        {"find_unused_parameters": True},
        {"static_graph": True},
    ):
        model = DistributedDataParallel(network(seed=rank), **options)
        assert_close(weights(train(model, rank, 3)), expected)

    model = DistributedDataParallel(network())
    model.register_comm_hook(None, default_hooks.allreduce_hook)
    assert_close(weights(train(model, rank, 3)), expected)
    assert_close(weights(copy.deepcopy(model)), expected)


@ranks(2)
def test_ddp_with_sparse_gradients(rank):
    def embedding():
        torch.manual_seed(0)
        return nn.Sequential(nn.Embedding(20, 4, sparse=True), nn.Linear(4, 2)).double()

    def words(step):
        return torch.arange(BATCH) ** 2 * (step + 1) % 20

    model = train(DistributedDataParallel(embedding()), rank, 2, words)
    assert_close(weights(model), weights(train(embedding(), batch=words)))


@ranks(3)
def test_fsdp2(rank):
    model, mesh = network(), init_device_mesh("cpu", (3,))
    for part in (model[0], model[2], model):
        fully_shard(part, mesh=mesh)
    assert_close(weights(train(model, rank, 3)), weights(train(network())))


@ranks(2)
def test_tensor_parallelism(rank):
    model = parallelize_module(network(), init_device_mesh("cpu", (2,)), PLAN)
    assert_close(weights(train(model)), weights(train(network())))


@ranks(4)
def test_fsdp2_over_tensor_parallelism(rank):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
    model = fully_shard(parallelize_module(network(), mesh["tensor"], PLAN), mesh=mesh["data"])
    assert_close(weights(train(model, rank // 2, 2)), weights(train(network())))


@ranks(2)
def test_dtensor_changes_placement(rank):
    rows = distribute_tensor(batch(rank), init_device_mesh("cpu", (2,)), [Shard(0)])
    assert_close(rows.redistribute(placements=[Shard(1)]).full_tensor(), batch(0))


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@ranks(2)
def test_functional_collectives(rank, compiled):
    def chain(x, group):
        x = functional.all_reduce(x, "avg", group) + x
        x = functional.all_gather_tensor(x, 0, group).sin()
        x = functional.reduce_scatter_tensor(x, "sum", 0, group)
        return functional.all_to_all_single(x, None, None, group) * 1

    inputs = [batch(r) for r in range(2)]
    reduced = [2 * (sum(inputs) / 2 + x).sin() for x in inputs]
    function = torch.compile(chain, backend="aot_eager", fullgraph=True) if compiled else chain
    actual = function(inputs[rank], dist.group.WORLD)
    assert_close(actual, torch.cat([x.chunk(2)[rank] for x in reduced]))


@ranks(2)
def test_eager_calls_inside_a_compiled_function(rank):
    def function(x):
        dist.all_reduce(y := x + 1, async_op=True).wait()
        return y * 2

    # First, since autograd's threads crash if they start on the compiler's pretended GPUs.
    expected = weights(train(network()))
    assert torch.compile(function, backend="eager")(torch.ones(1)).item() == 8
    model = torch.compile(DistributedDataParallel(network()), backend="eager")
    assert_close(weights(train(model, rank, 2)), expected)


@since("2.14")
@ranks(2)
def test_calls_that_must_go_through_the_dispatcher_do(rank):
    with CommDebugMode() as watcher:
        dist.all_reduce(tensor := torch.ones(2))
    assert watcher.get_total_counts() == 1

    dist.all_reduce(pending := functional.all_reduce(tensor, "sum", dist.group.WORLD))
    assert pending.tolist() == [8, 8]

    def weighted(x):
        dist.all_reduce(factors := x.detach() * 3)
        dist.broadcast(factors, 0)
        return (x * factors).sum()

    assert torch.func.grad(weighted)(torch.ones(2)).tolist() == [6, 6]


@ranks(2)
def test_a_traced_graph_never_lacks_a_call(rank):
    def function(x):
        dist.all_reduce(y := x * 2)
        dist.broadcast(z := y + int(rank), 1)
        return z

    x = torch.ones(1)
    for pre_dispatch in (False, True):
        trace = make_fx(function, pre_dispatch=pre_dispatch)
        if torch.__version__ < "2.14":
            with pytest.raises(RuntimeError, match="cannot be traced"):
                trace(x)
        else:
            assert trace(x)(x).item() == 5
    if hasattr(torch.jit, "trace"):
        with pytest.raises(RuntimeError, match="trace"):
            torch.jit.trace(function, x)


@ranks(2)
def test_pipelining(rank):
    def loss(output, target):
        return (output - target).square().mean()

    whole, target = network(), batch(1)[:, :5]
    loss(whole(batch(0)), target).backward()

    def part(model):
        return model[:2] if rank == 0 else model[2:]

    stage = PipelineStage(own := part(network()), int(rank), 2, torch.device("cpu"))
    schedule = Schedule1F1B(stage, 4, loss)
    schedule.step(batch(0)) if rank == 0 else schedule.step(target=target)
    assert_close([w.grad for w in own.parameters()], [w.grad for w in part(whole).parameters()])


@pytest.mark.parametrize("background", [False, True], ids=["save", "async_save"])
@ranks(2)
def test_checkpoints_load_under_another_sharding(rank, background):
    mesh, folder = init_device_mesh("cpu", (2,)), rank.folder / "checkpoint"
    state = fully_shard(network(), mesh=mesh).state_dict()
    if background:
        checkpoint.async_save(state, checkpoint_id=folder).result()
    else:
        checkpoint.save(state, checkpoint_id=folder)
    other = parallelize_module(network(seed=1), mesh, PLAN)
    checkpoint.load(other.state_dict(), checkpoint_id=folder)
    assert_close(weights(other), weights(network()))
