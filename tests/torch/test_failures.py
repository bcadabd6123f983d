"""Mismatches, deadlines, deaths, and going on after them."""

import os
import signal
import socket
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from job import PATIENCE_S, ranks, run
from operations import OPERATIONS, Trial
from torch.nn.parallel import DistributedDataParallel

SOON = timedelta(milliseconds=200)

MISMATCHES = {
    "count": lambda odd, **how: dist.all_reduce(torch.ones(3 + odd), **how),
    "empty": lambda odd, **how: dist.all_reduce(torch.ones(odd * 100_000), **how),
    "type": lambda odd, **how: dist.all_reduce(
        torch.ones(3).view([torch.int32, torch.float32][odd]), **how
    ),
    "operator": lambda odd, **how: dist.all_reduce(
        torch.ones(3), dist.ReduceOp.MAX if odd else dist.ReduceOp.SUM, **how
    ),
    "root": lambda odd, **how: dist.broadcast(torch.ones(3), odd, **how),
    "kind": lambda odd, **how: (
        dist.barrier(**how) if odd else dist.all_reduce(torch.ones(1), **how)
    ),
    "list": lambda odd, **how: dist.all_reduce_coalesced(
        [torch.ones(9000) for _ in range(2 + odd)], **how
    ),
    "splits": lambda odd, **how: dist.all_to_all_single(
        torch.ones(3), torch.ones(3 + odd), [1, 1, 1], [1 + odd, 1, 1], **how
    ),
    "gather": lambda odd, **how: dist.gather(
        torch.ones(9000 + odd), list(torch.ones(3, 9000)) if dist.get_rank() == 0 else None, **how
    ),
    "blocks": lambda odd, **how: dist.all_gather(
        list(torch.ones(3, 9000 + odd)), torch.ones(9000 + odd), **how
    ),
}


def shrink(group=None):
    import plait.torch

    return plait.torch.shrink(group)


def check_all_is_well(size, group=None):
    assert dist.get_world_size(group) == size
    for operation in OPERATIONS:
        Trial((3,), group=group).check(operation)


@ranks(3)
def test_mismatched_calls_raise_on_every_rank(rank):
    for later in (False, True):
        for call in MISMATCHES.values():
            group = dist.new_group()
            with pytest.raises(RuntimeError, match=r"rank \d"):
                call(int(rank == 1), group=group, async_op=later).wait()
            rank.meet()
    check_all_is_well(3)


@ranks(2)
def test_a_message_of_another_size_is_an_error(rank):
    if rank == 0:
        dist.send(torch.ones(3), 1)
    else:
        with pytest.raises(RuntimeError, match=r"send\(count 3.*recv\(count 4"):
            dist.recv(torch.ones(4), 0)


@ranks(2)
def test_the_timeout_of_a_group_names_the_late_rank(rank):
    set_timeout = getattr(dist, "set_timeout", None) or (lambda t, group: group.set_timeout(t))
    calls = (
        lambda group: dist.all_reduce(torch.ones(1), group=group),
        lambda group: (
            dist.all_reduce(torch.ones(1), group=group, async_op=True).get_future().wait()
        ),
        lambda group: dist.recv(torch.ones(1), 1, group=group),
    )
    for call in calls:
        set_timeout(SOON, group := dist.new_group())
        if rank == 0:
            with pytest.raises(RuntimeError, match=r"200 ms.*rank 1"):
                call(group)
        rank.meet()

    group = dist.new_group(timeout=timedelta(seconds=2))
    if rank == 0:
        with pytest.raises(RuntimeError, match=r"2000 ms.*rank 1"):
            dist.barrier(group)
    rank.meet()


@ranks(3)
def test_monitored_barrier(rank):
    dist.monitored_barrier(timeout=timedelta(seconds=PATIENCE_S))
    time.sleep(0.4 * (rank == 0))  # only rank 0 keeps the time
    dist.monitored_barrier(timeout=timedelta(seconds=PATIENCE_S) if rank == 0 else SOON)

    group = dist.new_group()
    if rank == 0:
        with pytest.raises(RuntimeError, match="Ranks 1, 2 failed to pass monitoredBarrier in 200"):
            dist.monitored_barrier(group, SOON, wait_all_ranks=True)
    rank.meet()
    check_all_is_well(3)


@ranks(3, killed=[1])
def test_a_killed_rank_is_an_exception_on_the_others(rank):
    model = DistributedDataParallel(torch.nn.Linear(4, 4))
    loss = model(torch.ones(4)).sum()
    if rank == 1:
        rank.meet()
        rank.die()
    receiving = dist.irecv(torch.ones(1), 1)
    rank.meet()
    for wait in (loss.backward, receiving.wait, dist.barrier):
        with pytest.raises(RuntimeError, match=r"rank 1 \(pid \d+ .*died") as caught:
            wait()
    assert caught.value.failed_ranks == (1,)
    assert receiving.is_completed()


@pytest.mark.parametrize("flags", [0, 1], ids=["default", "abort"])
@ranks(4, killed=[1, 2])
def test_shrink_group_twice(rank, flags):
    for victim, place, size in ((1, 1, 3), (2, 1, 2)):
        dist.barrier()
        if rank == victim:
            time.sleep(0.05)
            rank.die()
        with pytest.raises(RuntimeError, match="died"):
            dist.all_reduce(torch.ones(1))
        assert dist.shrink_group([place], shrink_flags=flags) is dist.group.WORLD
        assert dist.get_process_group_ranks(dist.group.WORLD) == list(range(size))
        check_all_is_well(size)
        check_all_is_well(size, dist.new_group())
        barrier_that_a_death_cannot_fail(rank, size)


def barrier_that_a_death_cannot_fail(rank, size):
    (rank.folder / f"{size}.{rank:d}").touch()
    while len(list(rank.folder.glob(f"{size}.*"))) < size:
        time.sleep(0.005)


@ranks(4)
def test_shrink_a_subgroup_whose_ranks_live_on(rank):
    group = dist.new_group([1, 2, 3])
    if rank in (2, 3):
        group = dist.shrink_group([0], group)
        assert dist.get_process_group_ranks(group) == [2, 3]
        check_all_is_well(2, group)
    check_all_is_well(4)


def test_survivors_vote_even_if_the_store_died_with_rank_0():
    def body(rank):
        if rank > 0:
            listener.close()
        own = {"master_listen_fd": listener.fileno()} if rank == 0 else {}
        store = dist.TCPStore("127.0.0.1", port, 4, rank == 0, use_libuv=False, **own)
        dist.init_process_group("plait", store=store, rank=int(rank), world_size=4)
        rank.meet()
        if rank in (0, 2):
            rank.die()
        while dist.get_world_size() > 2:
            with pytest.raises(RuntimeError):
                dist.barrier()
            shrink()
        assert dist.get_rank() == rank // 2
        check_all_is_well(2)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        run(body, 4, backend=None, killed=[0, 2])


@ranks(2)
def test_a_group_that_lost_nobody_is_mended(rank):
    with pytest.raises(RuntimeError, match="same calls"):
        dist.all_reduce(torch.ones(1 + rank))
    rank.meet()
    world = dist.group.WORLD
    assert shrink() is world
    check_all_is_well(2)


@ranks(2)
def test_abort_from_another_thread(rank):
    if rank == 0:
        threading.Timer(0.05, dist.group.WORLD.abort).start()
        with pytest.raises(RuntimeError, match=r"aborted|closed"):
            dist.all_reduce(torch.ones(1))
    rank.meet()
    if rank == 1:
        with pytest.raises(RuntimeError, match="rank 0"):
            dist.barrier()


@ranks(2)
def test_ctrl_c_ends_a_wait(rank):
    if rank == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for wait in (dist.irecv(torch.ones(1), 1).wait, lambda: dist.all_reduce(torch.ones(1))):
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
                wait()
    rank.meet()
