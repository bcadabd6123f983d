"""The parallel layers and the symm_mem operators give the numbers of one process."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory
from job import ranks
from torch import nn
from torch.testing import assert_close

E4M3 = torch.float8_e4m3fn
OPS = torch.ops.symm_mem


def random(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("sequence_parallel", [False, True])
@ranks(3)
def test_layers_train_like_whole_ones(rank, sequence_parallel):
    from plait.torch.layers import ColumnParallelLinear, RowParallelLinear

    def own(tensor, dim=0):
        return tensor.chunk(3, dim)[rank]

    def share(tensor):
        return own(tensor) if sequence_parallel else tensor

    torch.manual_seed(0)
    whole = nn.Sequential(nn.Linear(7, 12), nn.ReLU(inplace=True), nn.Linear(12, 5))
    torch.manual_seed(0)
    split = nn.Sequential(
        ColumnParallelLinear(7, 12, sequence_parallel=sequence_parallel),
        nn.ReLU(inplace=True),
        RowParallelLinear.from_linear(whole[2], sequence_parallel=sequence_parallel),
    )
    x = random(1, 6, 2, 7).requires_grad_()
    part = share(x).detach().requires_grad_()
    whole(x).backward(random(2, 6, 2, 5))
    split(part).backward(share(random(2, 6, 2, 5)))
    assert_close(split(part), share(whole(x)))
    assert_close(part.grad, share(x.grad))
    assert_close(split[0].weight.grad, own(whole[0].weight.grad))
    assert_close(split[0].bias.grad, own(whole[0].bias.grad))
    assert_close(split[2].weight.grad, own(whole[2].weight.grad, 1))
    assert_close(split[2].bias.grad, whole[2].bias.grad)

    split[0].pack(), split[2].pack()
    with torch.no_grad():
        assert_close(split(part), share(whole(x)))
        assert_close(copy.deepcopy(split)(part), share(whole(x)))
        split[0].weight *= 2
        whole[0].weight *= 2
        assert_close(split(part), share(whole(x)))
    with pytest.raises(ValueError, match="cannot share 7"):
        RowParallelLinear(7, 12)


@ranks(2)
def test_layers_follow_autocast(rank):
    from plait.torch.layers import ColumnParallelLinear, RowParallelLinear

    torch.manual_seed(0)
    whole = nn.Sequential(nn.Linear(7, 12), nn.Linear(12, 5))
    split = nn.Sequential(
        ColumnParallelLinear.from_linear(whole[0]).pack(), RowParallelLinear.from_linear(whole[1])
    )
    x, near = random(1, 6, 7), {"atol": 0.03, "rtol": 0.03}
    with torch.autocast("cpu", torch.bfloat16):
        y, expected = split(x), whole(x)
        with torch.no_grad():
            assert torch.equal(split(x), y)
    assert_close(y, expected, **near)
    y.sum().backward(), expected.sum().backward()
    assert_close(split[0].weight.grad, whole[0].weight.grad.chunk(2)[rank], **near)


@ranks(2)
def test_a_process_group_serves_as_the_group(rank):
    import plait

    pending = dist.all_reduce(total := torch.ones(1), async_op=True)
    for group in (dist.group.WORLD, dist.group.WORLD.group_name):
        y, _, _ = plait.all_gather_matmul(
            torch.full((1, 2), rank + 1.0), torch.ones(2, 1), group=group
        )
        assert y.tolist() == [[2], [4]]
    assert pending.wait() and total == 2
    foreign = dist.new_group(backend="gloo")
    with pytest.raises(plait.ArgumentError, match="gloo"):
        plait.all_gather_matmul(torch.ones(1, 1), torch.ones(1, 1), group=foreign)
    rank.meet()


@ranks(2)
def test_plain_operators(rank):
    name = dist.group.WORLD.group_name
    a, bs = random(0, 4, 6, 8), [random(1, 8, 2), random(2, 8, 4)]
    for dim in (0, 1, 2, -1):
        gathered, ys = OPS.fused_all_gather_matmul(a.chunk(2, dim)[rank], bs, dim, name)
        assert torch.equal(gathered, a)
        assert_close(ys, [a @ b for b in bs])
        gathered, ys = OPS.fused_all_gather_matmul(
            a.chunk(2, dim)[rank], bs[:1], dim, name, return_A=False
        )
        assert gathered is None
        assert_close(ys, [a @ bs[0]])
        for op, divisor in (("sum", 1), ("avg", 2)):
            y = OPS.fused_matmul_reduce_scatter(
                a.chunk(2, 2)[rank], bs[1].chunk(2)[rank], op, dim, name
            )
            assert_close(y, (a @ bs[1] / divisor).chunk(2, dim)[rank])


def has_recipes():
    return "scaling_type_a" in str(OPS.fused_all_gather_scaled_matmul.default._schema)


@pytest.mark.parametrize("scaled", ["tensor", "sharded rows", "all rows"])
@ranks(2)
def test_scaled_operators(rank, scaled):
    name, by_row = dist.group.WORLD.group_name, int(scaled != "tensor")
    a, bs = random(0, 2, 6, 16).to(E4M3), [random(s, 16, 16).to(E4M3).T for s in (1, 2)]
    s1, s2 = (
        (random(3, 2, 6, 1), random(4, 1, 16)) if by_row else (random(3, 1)[0], random(4, 1)[0])
    )
    bias, kinds = random(5, 16), [torch.float32, torch.bfloat16]
    exact = [a.float() @ b.float() * s1 * s2 for b in bs]

    def scales(first, second):
        return (first, by_row, 0, second, by_row, 0) if has_recipes() else (first, second)

    def no_result_scale(none):
        return () if has_recipes() else (none,)

    for dim in (0, 1):
        given = s1.chunk(2, dim)[rank] if scaled == "sharded rows" else s1
        gathered, ys = OPS.fused_all_gather_scaled_matmul(
            *(a.chunk(2, dim)[rank], bs, *scales(given, [s2, s2]), dim, name, [bias, None]),
            *(*no_result_scale([None, None]), kinds, [False, False]),
        )
        assert torch.equal(gathered.float(), a.float())
        assert_close(ys, [exact[0] + bias, exact[1].bfloat16()])
        y = OPS.fused_scaled_matmul_reduce_scatter(
            *(a, bs[0], *scales(s1, s2), "sum", dim, dim, name, [2, 6, 16], bias),
            *(*no_result_scale(None), torch.float32),
        )
        assert_close(y, 2 * (exact[0] + bias).chunk(2, dim)[rank])

    if not has_recipes() and not by_row:
        rows, divisor = a.flatten(0, 1), torch.tensor(4.0)
        _, (y,) = OPS.fused_all_gather_scaled_matmul(
            rows.chunk(2)[rank], bs[:1], s1, [s2], 0, name, [None], [divisor], [E4M3], [False]
        )
        expected = torch._scaled_mm(rows, bs[0], s1, s2, None, divisor, E4M3)
        assert torch.equal(y.float(), expected.float())
