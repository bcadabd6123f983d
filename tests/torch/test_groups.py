"""Forming groups, and the ends of groups and processes."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from job import FORK, PATIENCE_S, ranks, since
from operations import OPERATIONS, Trial


def total(value, group=None):
    dist.all_reduce(tensor := torch.tensor([value]), group=group)
    return tensor.item()


@ranks(3)
def test_subgroups(rank):
    assert dist.get_backend() == dist.group.WORLD.name() == "plait"
    groups = {members: dist.new_group(members) for members in ((0, 2), (1, 2), (1,), (0, 1, 2))}
    for members, group in groups.items():
        if rank in members:
            assert total(rank + 1, group) == sum(members) + len(members)
            for operation in OPERATIONS:
                Trial((3,), group=group).check(operation)
            dist.destroy_process_group(group)
    assert total(1) == 3


@since("2.15")
@ranks(3, backend=None)
def test_groups_of_a_world_that_is_bound_to_a_device(rank):
    rank.join(device_id=torch.device("cpu", 0))
    group = dist.new_group([0, 1])
    if rank != 2:
        assert total(1, group) == 2
    for _ in range(2):
        group = dist.split_group(split_ranks=[[0, 2]])
        if rank != 1:
            assert total(rank + 1, group) == 4
    assert total(1) == 3


@ranks(2)
def test_plait_and_gloo_groups_side_by_side(rank):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    gloo = dist.new_group(backend="gloo")
    work = dist.all_reduce(tensor := torch.ones(1), group=gloo, async_op=True)
    assert total(2) == 4
    assert work.wait() and work.is_completed() and tensor.item() == 2
    dist.monitored_barrier(gloo)

    from plait.torch import communicator

    communicator().all_reduce(tensor)
    assert tensor.item() == 4
    with pytest.raises(ValueError, match='"gloo", not plait'):
        communicator(gloo)


@since("2.14")
@ranks(2, backend=None)
def test_the_checks_of_debug_mode_apply(rank):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    rank.join()
    assert total(1) == 2
    with pytest.raises(RuntimeError, match="Detected mismatch"):
        dist.all_reduce(torch.ones((2, 3) if rank else (3, 2)))


@ranks(2, backend=None)
def test_one_store_serves_again_and_leaves_nothing_open(rank):
    descriptors = []
    for _ in range(6):
        rank.join()
        dist.all_reduce(torch.ones(1), async_op=True).get_future().wait()
        dist.destroy_process_group()
        descriptors.append(len(os.listdir("/proc/self/fd")))  # noqa: PTH208
    assert descriptors[-1] <= descriptors[1] + 2  # a peer's connection may be on its way in


@ranks(2, backend=None)
def test_a_store_that_a_killed_job_has_used(rank):
    store = dist.FileStore(str(rank.folder / "store"))
    if rank == 0:
        (doomed := FORK.Process(target=rank.join)).start()
        while store.num_keys() == 0 or not any("plait" in key for key in store.list_keys()):
            time.sleep(0.01)
        doomed.kill()
        doomed.join()
    rank.meet()
    time.sleep(0.3 * (rank == 0))
    rank.join()
    assert total(1) == 2


@ranks(2)
def test_a_group_that_rank_0_never_makes_keeps_its_timeout_and_hears_ctrl_c(rank):
    if rank == 1:
        with pytest.raises(TimeoutError, match=r"rank 0 has not come in 0\.05 s"):
            dist.new_group(timeout=timedelta(milliseconds=50))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            dist.new_group()
    rank.meet()
    assert total(1) == 2


@ranks(2)
def test_data_loader_workers_can_fork(rank):
    loader = torch.utils.data.DataLoader(range(8), batch_size=2, num_workers=1)
    pending = dist.all_reduce(torch.ones(100_000), async_op=True).get_future()
    for _ in range(2):
        assert [total(batch.sum().item()) for batch in loader] == [2, 10, 18, 26]
    assert pending.wait()[0].eq(2).all()


@ranks(2)
def test_a_forked_child_cannot_use_the_group(rank):
    def child():
        with pytest.raises(RuntimeError, match="fork"):
            total(1)

    (process := FORK.Process(target=child)).start()
    process.join()
    assert process.exitcode == 0 and total(1) == 2


@ranks(2)
def test_destroy_lets_collectives_finish(rank):
    time.sleep(0.1 * rank)
    world, matrix = dist.group.WORLD, torch.ones(300, 300)
    future = dist.all_reduce(matrix.T, async_op=True).get_future()
    dist.irecv(torch.ones(1), 1 - rank)
    dist.destroy_process_group()
    assert future.done() and matrix.eq(2).all()
    with pytest.raises(RuntimeError, match="closed"):
        world.allreduce([matrix]).wait()


def test_one_word_in_a_new_interpreter_and_exit_without_destroy(tmp_path):
    script = """
        import os, sys, time, torch, torch.distributed as dist
        assert "plait" not in sys.modules
        rank = int((child := os.fork()) == 0)
        dist.init_process_group("plait", init_method=sys.argv[1], rank=rank, world_size=2)
        time.sleep(0.2 * rank)
        dist.irecv(torch.ones(1), 1 - rank).get_future()
        future = dist.all_reduce(torch.ones(200_000), async_op=True).get_future()
        # One write each, since the two share the pipe.
        future.then(lambda done: os.write(1, f"{done.value()[0].mean().item()};".encode()))
    """
    command = [sys.executable, "-c", textwrap.dedent(script), f"file://{tmp_path}/store"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "2.0;2.0;", "")
