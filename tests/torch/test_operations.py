import functools
import gc
import random
import weakref

import pytest
import torch
import torch.distributed as dist
from job import ranks, run, since
from operations import LAYOUTS, MOVES, OPERATIONS, Trial, assert_same, gather_single, values
from torch.distributed import ReduceOp

INTEGERS = [getattr(torch, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
FP8 = [torch.float8_e4m3fn, torch.float8_e5m2]
TYPES = [*INTEGERS, *FLOATS, *FP8, torch.bool, torch.complex64, torch.complex128]
LARGE = (3, 4, 25, 31)  # lists of these are not packed


def try_all(shape, *arguments, operations=OPERATIONS, **options):
    for operation in operations:
        Trial(shape, *arguments, **options).check(operation)


@ranks(2)
def test_every_type(rank):
    for dtype in TYPES:
        try_all((5,), dtype)


@ranks(2)
def test_types_that_plait_lacks_are_moved_but_not_reduced(rank):
    for shape in ((5,), (20_000,)):
        try_all(shape, torch.float8_e4m3fnuz, operations=MOVES)
    with pytest.raises(TypeError, match="float8_e4m3fnuz but not reduce"):
        dist.all_reduce(torch.zeros(3, dtype=torch.float8_e4m3fnuz))


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (2, 3, 2, 2), LARGE], ids=str)
@ranks(3)
def test_every_layout_even_if_ranks_differ_in_it(rank, shape):
    for turn in range(len(LAYOUTS)):
        layout = LAYOUTS[(turn + rank) % len(LAYOUTS)]
        dtype = torch.complex64 if turn % 3 == 2 else torch.float32
        try_all(shape, dtype, layout, later=turn % 2 == 1)


@pytest.mark.parametrize(("size", "links"), [(1, "shm"), (3, "tcp"), (4, "shm")])
def test_random_calls(size, links, monkeypatch):
    def body(rank):
        choose = random.Random(size).choice
        for _ in range(120):
            shape = [choose((0, 1, 2, 5, 9, 33)) for _ in range(choose(range(4)))]
            trial = Trial(shape, choose(TYPES), choose(LAYOUTS), later=choose((False, True)))
            trial.check(choose(OPERATIONS))

    monkeypatch.setenv("PLAIT_TRANSPORTS", links)
    run(body, size)


@ranks(3)
def test_every_operator(rank):
    def fold(function):
        return lambda parts: functools.reduce(function, parts)

    references = {
        ReduceOp.SUM: sum,
        ReduceOp.PRODUCT: fold(torch.mul),
        ReduceOp.MIN: fold(torch.minimum),
        ReduceOp.MAX: fold(torch.maximum),
        ReduceOp.AVG: lambda parts: torch.div(sum(parts), 3, rounding_mode="trunc"),
        ReduceOp.BAND: fold(torch.bitwise_and),
        ReduceOp.BOR: fold(torch.bitwise_or),
        ReduceOp.BXOR: fold(torch.bitwise_xor),
    }
    parts = [values((40,), torch.int32, r) * (r + 5) - 7 for r in range(3)]
    for op, reference in references.items():
        dist.all_reduce(tensor := parts[rank].clone(), op)
        assert_same(tensor, reference(parts))

    dist.all_reduce(tensor := torch.tensor([rank**2], dtype=torch.float64), ReduceOp.AVG)
    assert tensor.item() == 5 / 3
    for factor in (rank + 0.5, torch.tensor([rank + 0.5])):
        dist.all_reduce(tensor := torch.full((4,), 2.0), dist._make_nccl_premul_sum(factor))
        assert tensor.tolist() == [9] * 4


@ranks(3)
def test_a_sum_of_bools_is_their_or(rank):
    for op, expected in ((ReduceOp.SUM, [0, 1, 1, 1]), (ReduceOp.PRODUCT, [0, 0, 0, 1])):
        dist.all_reduce(tensor := torch.arange(4) > 2 - rank, op)
        assert tensor.view(torch.uint8).tolist() == expected


@ranks(3)
def test_sparse_tensors(rank):
    def dense(r, shape):
        return values(shape, torch.float64, r) * 3 * (r != 1)

    for shape, sparse_dims in (((9,), 1), ((6, 4), 1), ((6, 4), 2), ((0, 2), 1)):
        total = sum(dense(r, shape) for r in range(3))
        for op, expected in ((ReduceOp.SUM, total), (ReduceOp.AVG, total / 3)):
            tensor = dense(rank, shape).to_sparse(sparse_dims)
            (result,) = dist.all_reduce(tensor, op, async_op=True).get_future().wait()
            assert_same(tensor.to_dense(), expected)
            assert_same(result.to_dense(), expected)

    with pytest.raises(ValueError, match="summed or averaged"):
        dist.all_reduce(torch.ones(3).to_sparse(), ReduceOp.MAX)
    with pytest.raises(RuntimeError, match=r"\(3,\).* on rank 0, but .*\(4,\).* on rank 2"):
        dist.all_reduce(torch.ones(3 + rank // 2).to_sparse())


@pytest.mark.parametrize("count", [4, 20_000])
@ranks(2)
def test_inputs_may_overlap_outputs(rank, count):
    def rows(*numbers):
        return torch.tensor(numbers, dtype=torch.float32).repeat_interleave(count).view(-1, count)

    for place in range(2):
        both = rows(rank, rank)
        dist.all_gather_into_tensor(both.view(-1), both[place])
        assert_same(both, rows(0, 1))
        both = rows(rank, rank)
        dist.all_gather(list(both), both[place])
        assert_same(both, rows(0, 1))
        both = rows(rank + 1, rank + 5)
        dist.reduce_scatter_tensor(both[place], both.view(-1))
        assert_same(both[place], rows(3, 11)[rank])
    both = rows(rank, rank + 2)
    dist.all_to_all(list(both)[::-1], list(both))
    assert_same(both, rows(2 * rank + 1, 2 * rank))


@ranks(2)
def test_lazy_conjugates_and_negations(rank):
    numbers = torch.tensor([1 + 2j])
    dist.reduce_scatter_tensor(numbers.conj(), torch.tensor([2 + 1j, 3j]).conj())
    assert numbers.item() == (4 + 2j, 6j)[rank]
    numbers = torch.tensor([1 + 2j])
    dist.all_reduce(numbers.conj().imag if rank == 0 else torch.tensor([7.0]))
    assert numbers.item() == (1 - 5j if rank == 0 else 1 + 2j)


@ranks(2)
def test_outputs_that_overlap_themselves_are_refused(rank):
    base = torch.zeros(8)
    for output in (base[:1].expand(4), base.unfold(0, 3, 1), base.as_strided((2, 2), (3, 3))):
        with pytest.raises(ValueError, match="share memory"):
            dist.all_reduce(output)
    for count in (4, 20_000):
        with pytest.raises(ValueError, match=r"twice|overlap"):
            dist.all_gather([torch.zeros(count)] * 2, torch.ones(count))
    assert not base.any()

    dist.all_gather_into_tensor(base, torch.tensor([rank + 1.0]).expand(4))
    assert base.tolist() == [1] * 4 + [2] * 4
    interleaved = torch.ones(8).as_strided((3, 2), (2, 3))
    dist.all_reduce(interleaved)
    assert interleaved.eq(2).all()


@ranks(2)
def test_bad_arguments_leave_the_group_usable(rank):
    x, world = torch.ones(4), dist.group.WORLD
    for text, call in (
        ("3 tensors; give 2", lambda: dist.all_gather([x.clone() for _ in range(3)], x)),
        ("5 elements, and needs 4", lambda: dist.all_gather([torch.ones(5), torch.ones(5)], x)),
        ("2 times as many", lambda: dist.all_gather_into_tensor(torch.ones(7), x)),
        ("int32", lambda: dist.reduce_scatter_tensor(torch.ones(2, dtype=torch.int32), x)),
        ("do not split evenly", lambda: dist.all_to_all_single(x[:3].clone(), x[:3])),
        (r"do not split as \[5, -1\]", lambda: dist.all_to_all_single(x + 0, x, [2, 2], [5, -1])),
        ("integer", lambda: dist.all_reduce(x, ReduceOp.BAND)),
        ("summed or averaged", lambda: dist.reduce(x * 1j, 0, ReduceOp.MAX)),
        ("root is 2", lambda: dist.broadcast(x, 2)),
        ("tag is -1", lambda: dist.isend(x, 1 - rank, tag=-1)),
        ("one tensor", lambda: world.allreduce([x, x])),
    ):
        with pytest.raises(ValueError, match=text):
            call()
    try_all((3,))


@ranks(2)
def test_autograd_and_inference_mode_see_nothing(rank):
    for layout in (torch.clone, torch.t):
        weight = torch.nn.Parameter(layout(torch.ones(2, 3)))
        loss = weight.square().sum()
        dist.all_reduce(weight)
        loss.backward()
        assert weight.eq(2).all()
        with torch.inference_mode():
            work = dist.all_reduce(tensor := layout(torch.ones(2, 3)), async_op=True)
        work.get_future().wait()
        assert tensor.eq(2).all()


@ranks(3)
def test_objects(rank):
    dist.all_gather_object(names := [None] * 3, "r" * rank)
    assert names == ["", "r", "rr"]
    dist.broadcast_object_list(things := [{"from": int(rank)}, rank * 1.5], 2)
    assert things == [{"from": 2}, 3.0]
    dist.scatter_object_list(own := [None], [b"", b"x" * 50_000, b"y"], 0)
    assert len(own[0]) == (0, 50_000, 1)[rank]


@ranks(2)
def test_the_short_forms_of_the_group_methods(rank):
    world, tensor = dist.group.WORLD, torch.tensor([rank + 1.0])
    world.allreduce(tensor).wait()
    world.allreduce([tensor], ReduceOp.PRODUCT).wait()
    assert tensor.item() == 9
    world.broadcast(tensor.add_(rank), 1).wait()
    world.allgather(parts := [torch.zeros(1), torch.zeros(1)], tensor + rank).wait()
    world.barrier().wait()
    assert torch.cat(parts).tolist() == [10, 11]


@ranks(2)
def test_tensors_live_as_long_as_their_operation_and_no_longer(rank):
    if rank == 1:
        rank.meet()
    tensor = torch.ones(100_000)
    storage = weakref.ref(tensor.untyped_storage())
    dist.all_reduce(tensor, async_op=True)
    del tensor
    gc.collect()
    if rank == 0:
        assert storage() is not None
        rank.meet()
    dist.barrier()
    assert storage() is None

    storage = weakref.ref((tensor := torch.ones(100_000)).untyped_storage())
    dist.all_reduce(tensor, async_op=True).wait()
    del tensor
    assert storage() is None


@ranks(2)
def test_the_profiler_shows_calls(rank):
    with torch.autograd.profiler.profile(use_kineto=False) as profile:
        dist.all_reduce(torch.ones(2))
        dist.broadcast(torch.ones(2), 0, async_op=True).wait()
    assert {"plait:all_reduce", "plait:broadcast"} <= {e.name for e in profile.function_events}


@since("2.14")
@pytest.mark.parametrize("backend", ["cpu:plait,cuda:gloo", "cuda:gloo,cpu:plait"])
def test_beside_another_back_end(backend, monkeypatch):
    def body(rank):
        assert dist.group.WORLD._get_backend(torch.device("cuda")).name() == "gloo"
        try_all((3,), operations=operations)
        try_all(LARGE, later=True, operations=operations)

    unreachable = gather_single if torch.__version__ < "2.16" else None
    operations = [operation for operation in OPERATIONS if operation is not unreachable]
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    run(body, 2, backend)
