"""Work objects, futures, messages and threads."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from job import ranks, run
from torch._C._distributed_c10d import WorkResult

LONG = 300_000  # elements of a message that cannot be sent before its receive starts
BOTH_FACES = ["plait"] + ([] if torch.__version__ < "2.14" else ["cpu:plait"])


def poll(work):
    while not work.is_completed():
        time.sleep(0.001)


@pytest.mark.parametrize("backend", BOTH_FACES)
def test_work_completes_with_no_wait(backend):
    def body(rank):
        column, parts = torch.zeros(LONG, 2)[:, 0], [torch.zeros(1), torch.zeros(1)]
        if rank == 0:
            works = [
                dist.irecv(column, tag=5),
                dist.all_gather(parts, torch.ones(1), async_op=True),
            ]
            assert not any(work.is_completed() for work in works)
            rank.meet()
            for work in works:
                poll(work)
            assert column.eq(8).all() and torch.cat(parts).tolist() == [1, 2]
            assert works[0]._source_rank() == 1
        else:
            rank.meet()
            dist.isend(torch.full((LONG,), 8.0), 0, tag=5)
            dist.all_gather(parts, torch.full((1,), 2.0), async_op=True)
        rank.meet()

    run(body, 2, backend)


@ranks(3)
def test_tags_and_any_source(rank):
    if rank > 0:
        for tag in (1, 2, 2):
            dist.send(torch.tensor([rank, tag]), 0, tag=tag)
        return
    message = torch.zeros(2, dtype=torch.int64)
    for tag, count in ((2, 4), (1, 2)):
        sources = []
        for _ in range(count):
            sources.append(dist.recv(message, tag=tag))
            assert message.tolist() == [sources[-1], tag]
        assert sources.count(1) == sources.count(2)


@ranks(3)
def test_a_batch_of_messages_in_any_order(rank):
    others = [r for r in range(3) if r != rank]
    received = {(r, tag): torch.zeros(LONG) for r in others for tag in (1, 0)}
    batch = [
        dist.P2POp(dist.isend, torch.full((LONG,), 10.0 * rank + tag), r, tag=tag)
        for r in others
        for tag in (0, 1)
    ]
    batch += [dist.P2POp(dist.irecv, tensor, r, tag=tag) for (r, tag), tensor in received.items()]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    assert all(tensor.eq(10 * r + tag).all() for (r, tag), tensor in received.items())


@ranks(2)
def test_futures_complete_unaided_and_their_callbacks_may_wait_for_more(rank):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    if rank == 1:
        rank.meet()
    future = dist.all_reduce(torch.ones(3), async_op=True).get_future().then(again)
    if rank == 0:
        assert not future.done()
        rank.meet()
    assert future.wait().tolist() == [4] * 3


@ranks(2)
def test_the_futures_of_messages_complete_in_any_order(rank):
    if rank == 0:
        first, second = (dist.irecv(torch.zeros(1), 1, tag=tag).get_future() for tag in (1, 2))
        rank.meet()
        assert second.wait()[0].item() == 2
        rank.meet()
        assert first.wait()[0].item() == 1
    else:
        for tag in (2, 1):
            rank.meet()
            dist.send(torch.tensor([float(tag)]), 0, tag=tag)


@ranks(2)
def test_a_barrier_finishes_what_came_before(rank):
    for later in (False, True):
        matrix = torch.ones(3, 2)
        dist.all_reduce(matrix.T, async_op=True)
        if work := dist.barrier(async_op=later):
            work.wait()
        assert matrix.eq(2).all()


@ranks(2)
def test_a_wait_that_times_out_cancels_nothing(rank):
    if rank == 1:
        rank.meet()
    work = dist.all_reduce(tensor := torch.ones(2), async_op=True)
    if rank == 0:
        with pytest.raises(RuntimeError, match=r"timed out after 0\.02 s"):
            work.wait(timedelta(milliseconds=20))
        rank.meet()
    assert work.wait() and work.result()[0].tolist() == tensor.tolist() == [2, 2]


@pytest.mark.parametrize("backend", BOTH_FACES)
def test_only_the_stock_all_reduce_takes_the_short_way(backend):
    def body(rank):
        from plait.torch import _operations

        world, options = dist.group.WORLD, dist.AllreduceOptions()
        with mock.patch.object(_operations, "Collective", None):
            dist.all_reduce(tensor := torch.ones(2))
        options.asyncOp = False
        assert world.allreduce([tensor], options).get_future().wait()[0].tolist() == [4, 4]
        if rank == 0:
            options.timeout = timedelta(milliseconds=20)
            with pytest.raises(RuntimeError, match=r"20 ms.*rank 1"):
                world.allreduce([tensor], options)
        rank.meet()

    run(body, 2, backend)


@ranks(2)
def test_the_future_of_an_outcome(rank):
    for count, outcome in ((1, WorkResult.SUCCESS), (1 + rank, WorkResult.COMM_ERROR)):
        work = dist.all_reduce(torch.ones(count), async_op=True)
        assert WorkResult(work.get_future_result().wait()) == outcome


@ranks(2)
def test_a_thread_serves_messages_while_another_is_in_a_collective(rank):
    def serve():
        for _ in range(50):
            dist.recv(question := torch.zeros(1), 1)
            dist.send(question + 1, 1)

    if rank == 0:
        with ThreadPoolExecutor() as pool:
            served = pool.submit(serve)
            dist.all_reduce(count := torch.zeros(1))
            served.result()
    else:
        count = torch.zeros(1)
        for _ in range(50):
            dist.send(count, 0)
            dist.recv(count, 0)
        dist.all_reduce(count)
    assert count.item() == 50


@ranks(2)
def test_threads_take_turns_at_collectives(rank):
    def count(later):
        for _ in range(200):
            if work := dist.all_reduce(tensor := torch.ones(5), async_op=later):
                work.wait()
            assert tensor.eq(2).all()

    with ThreadPoolExecutor() as pool:
        list(pool.map(count, (False, False, True)))
