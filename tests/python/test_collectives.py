"""Every operation against NumPy, and the checks that keep the library inside the arrays."""

import functools

import ml_dtypes
import numpy as np
import plait
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

REFERENCES = {
    plait.SUM: np.add,
    plait.PROD: np.multiply,
    plait.MIN: np.minimum,
    plait.MAX: np.maximum,
    plait.BAND: np.bitwise_and,
    plait.BOR: np.bitwise_or,
    plait.BXOR: np.bitwise_xor,
}
seeded = settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def data(rank, count, dtype=np.int32):
    return np.random.default_rng(rank).integers(0, 4, count).astype(dtype)


@pytest.mark.parametrize("op", REFERENCES, ids=lambda op: op.name)
@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.bool])
def test_operators(trio, op, dtype):
    arrays = [data(r, 1000, dtype) for r in range(3)]
    expected = functools.reduce(REFERENCES[op], arrays)
    trio.run(lambda comm: comm.all_reduce(arrays[comm.rank], op=op))
    assert all(array.tobytes() == expected.tobytes() for array in arrays)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats_round_once_whoever_holds_them(pair, name):
    inputs = [(torch.arange(300) / 7 + r).to(getattr(torch, name)) for r in range(2)]
    expected = (inputs[0].float() + inputs[1].float()).to(inputs[0].dtype)
    as_numpy = inputs[1].view(torch.uint8).numpy().view(getattr(ml_dtypes, name, np.float16))
    pair.run(lambda comm: comm.all_reduce((inputs[0], as_numpy)[comm.rank]))
    assert inputs[0].float().tolist() == inputs[1].float().tolist() == expected.float().tolist()


def test_complex_numbers_average_but_have_no_order(pair):
    arrays = [np.array([1 + 2j, 3j]), np.array([3 + 0j, 1 + 1j])]
    pair.run(lambda comm: comm.all_reduce(arrays[comm.rank], op=plait.AVG))
    assert arrays[0].tolist() == [2 + 1j, 0.5 + 2j]
    for op in (plait.PROD, plait.MAX):
        with pytest.raises(ValueError, match="summed or averaged"):
            pair[0].all_reduce(arrays[0], op=op)


def test_premul_sum(pair):
    def step(comm):
        op = comm.premul_sum(np.float32(comm.rank + 2))
        comm.all_reduce(array := np.ones(3, np.float32), op=op)
        comm.free_op(op)
        with pytest.raises(ValueError, match="op"):
            comm.all_reduce(array, op=op)
        return array.tolist()

    assert pair.run(step) == [[5, 5, 5]] * 2


@pytest.mark.parametrize("count", [0, 5, 100_003])
@pytest.mark.parametrize("allocate", [np.empty, lambda n, t: np.asarray(plait.empty(n, t))])
def test_equal_blocks(trio, count, allocate):
    inputs = np.stack([data(r, (3, count)) for r in range(3)])

    def step(comm):
        me, is_root = comm.rank, comm.rank == 1
        whole, block, mine = (allocate(n, np.int32) for n in ((3, count), count, (3, count)))
        mine[:] = inputs[me]
        mine.flags.writeable = False
        comm.all_reduce(mine, whole)
        assert (whole == inputs.sum(0)).all()
        comm.reduce(mine, whole if is_root else None, root=1, op=plait.MAX)
        assert (whole == (inputs.max(0) if is_root else inputs.sum(0))).all()
        comm.broadcast(mine if is_root else whole, root=1)
        assert is_root or (whole == inputs[1]).all()
        comm.all_gather(mine[0], whole)
        assert (whole == inputs[:, 0]).all()
        comm.reduce_scatter(mine, block)
        assert (block == inputs.sum(0)[me]).all()
        comm.all_to_all(mine, whole)
        assert (whole == inputs[:, me]).all()
        comm.all_to_all(whole)
        assert (whole == mine).all()
        comm.gather(mine[2], whole if is_root else None, root=1)
        assert (whole == (inputs[:, 2] if is_root else mine)).all()
        comm.scatter(mine if is_root else None, block, root=1)
        assert (block == inputs[1, me]).all()
        comm.barrier()

    trio.run(step)


@seeded
@given(
    st.lists(st.lists(st.integers(0, 9), min_size=3, max_size=3), min_size=3, max_size=3),
    st.sampled_from([np.int16, np.complex64]),
    st.sampled_from([list, np.array, torch.tensor]),
)
def test_blocks_that_differ(trio, sizes, dtype, listed):
    sent = [[data(3 * r + q, sizes[r][q], dtype) for q in range(3)] for r in range(3)]

    def step(comm):
        me = comm.rank
        arriving = [sent[r][me] for r in range(3)]
        counts = listed([len(block) for block in arriving])
        out = np.empty(sum(counts), dtype)
        comm.all_to_all(np.concatenate(sent[me]), out, send_counts=sizes[me], recv_counts=counts)
        assert (out == np.concatenate(arriving)).all()

        spaced = np.full((3, 10), -1, dtype)
        comm.all_gather(sent[0][me], spaced, counts=sizes[0], offsets=listed([20, 10, 0]))
        for row, block in zip(spaced[::-1], sent[0], strict=True):
            assert row.tolist() == block.tolist() + [-1] * (10 - len(block))

        own = np.empty(sizes[0][me], dtype)
        comm.reduce_scatter(np.concatenate(sent[0]), own, counts=sizes[0])
        assert (own == 3 * sent[0][me]).all()

    trio.run(step)


def ones(count, dtype=np.float32):
    return np.ones(count, dtype)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda c: c.all_reduce(ones(4), ones(3)), "same number"),
        (lambda c: c.all_reduce(ones(4), ones(4, np.int32)), "float32 and `out` is int32"),
        (lambda c: c.all_reduce(ones(4), op=99), "op"),
        (lambda c: c.all_reduce(ones(4), op=1 << 32), "out of range"),
        (lambda c: c.all_reduce(ones(4, bool), op=plait.AVG), "bools"),
        (lambda c: c.reduce(ones(4), ones(3)), "same number"),
        (lambda c: c.reduce(ones(4), root=2), "root"),
        (lambda c: c.broadcast(ones(3), ones(4)), "same number"),
        (lambda c: c.broadcast(b"abc", root=1), "read-only"),
        (lambda c: c.all_gather(ones(4), ones(7)), "2 times as many"),
        (lambda c: c.all_gather(b"a", b"ab"), "read-only"),
        (lambda c: c.all_gather(ones(2), ones(5), counts=[2, 4]), "beyond"),
        (lambda c: c.all_gather(ones(2), ones(5), counts=[2, 2]), "add up to 4"),
        (lambda c: c.all_gather(ones(1), ones(5), counts=[2, 3]), "this rank's count is 2"),
        (lambda c: c.all_gather(ones(2), ones(5), counts=[2]), "each of the 2"),
        (lambda c: c.all_gather(ones(2), ones(5), counts=[2, -1]), "out of range"),
        (lambda c: c.all_gather(ones(2), ones(5), counts=np.array([2, -1])), "beyond"),
        (lambda c: c.all_gather(ones(2), ones(5), counts=[2, 2], offsets=[0, 2**64 - 1]), "beyond"),
        (lambda c: c.reduce_scatter(ones(7), ones(4)), "2 times as many"),
        (lambda c: c.reduce_scatter(ones(5), ones(1), counts=[2, 3]), "this rank's count"),
        (lambda c: c.all_to_all(ones(3)), "share equally"),
        (lambda c: c.all_to_all(ones(3, np.complex64)), "share equally"),
        (lambda c: c.all_to_all(ones(4), ones(4), send_counts=[2, 2]), "`out` needs a count"),
        (lambda c: c.gather(ones(4)), "2 times as many"),
        (lambda c: c.scatter(None, ones(4)), "None on the root"),
        (lambda c: c.scatter(ones(7), ones(4)), "2 times as many"),
        (lambda c: c.send(ones(1), 2), "2"),
        (lambda c: c.recv(b"a"), "read-only"),
        (lambda c: c.split(-3), "color"),
        (lambda c: c.subset([0, 0]), "twice"),
        (lambda c: c.subset([0], name="a\0b"), "NUL"),
        (lambda c: c.subset([0], timeout=0), "positive"),
        (lambda c: c.grow(3, b"short"), "128 bytes"),
    ],
)
def test_a_mistake_is_refused_and_costs_nothing(pair, mistake, words):
    with pytest.raises(plait.ArgumentError, match=words):
        mistake(pair[0])
    pair.run(plait.Communicator.barrier)


def test_ranks_that_disagree_all_hear_of_it(pair):
    def step(comm):
        with pytest.raises(plait.MismatchError, match="all_reduce") as caught:
            comm.all_reduce(ones(4 + comm.rank))
        assert caught.value.status is plait.Status.MISMATCH
        with pytest.raises(plait.MismatchError):
            comm.check()

    pair.run(step)


def test_messages_keep_to_their_tags_and_name_their_source(trio):
    def step(comm):
        if comm.rank > 0:
            return comm.send(np.array([comm.rank * 10]), 0, tag=comm.rank)
        box = np.zeros(1, np.int64)
        return [(comm.recv(box, tag=tag).source, int(box[0])) for tag in (2, 1)]

    assert trio.run(step)[0] == [(2, 20), (1, 10)]


def test_split_and_subset(trio):
    def step(comm):
        even = comm.split(None if comm.rank == 1 else 0, -comm.rank, name="even")
        if even is None:
            return None
        with even, comm.subset([2, 0]) as listed:
            listed.all_reduce(total := np.array([comm.rank + 1]))
            return even.name, even.rank, listed.rank, int(total[0]), even.member(0).host

    assert trio.run(step) == [("even", 1, 1, 4, 0), None, ("even", 0, 0, 4, 0)]


def test_a_closed_communicator_says_so():
    with plait.init(name="solo") as comm:
        assert repr(comm) == "<plait.Communicator 'solo', rank 0 of 1>"
    comm.close()
    with pytest.raises(plait.UsageError, match="closed"):
        comm.barrier()


def test_the_library_describes_itself(alone, tmp_path):
    assert "PLAIT_TIMEOUT_MS" in plait.info()["options"]
    alone.barrier()
    assert plait.trace.fetch()["format"] == "plait-trace"
    plait.trace.set_prefix(tmp_path / "dump")
    plait.trace.dump()
    plait.trace.set_prefix(None)
    assert len(list(tmp_path.glob("dump*.json"))) == 1
