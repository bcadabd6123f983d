"""Groups, requests and streams, how long they keep arrays, and threads."""

import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plait
import pytest


def await_blocking_call(comm):
    """Returns once another thread is inside a blocking call on `comm`."""
    while True:
        with pytest.raises(plait.Error) as caught:
            comm.send(b"", to=-5)
        if isinstance(caught.value, plait.UsageError):
            return
        time.sleep(0.001)


def test_one_thread_drives_all_ranks_in_a_group(trio):
    arrays = [np.full(5, rank) for rank in range(3)]
    with plait.group():
        for comm in trio:
            with plait.group():
                comm.all_reduce(arrays[comm.rank])
        assert arrays[0].sum() == 0
    assert np.array(arrays).tolist() == [[3] * 5] * 3


def test_a_request_finishes_unattended(pair):
    box = np.zeros(1 << 20, np.uint8)
    with plait.background() as request:
        receipt = pair[0].recv(box)
        with pytest.raises(plait.UsageError, match="not started"):
            request.wait()
    assert not request.done()
    assert not request.wait(0.03)
    with pytest.raises(plait.UsageError, match="nothing has been received"):
        _ = receipt.source
    pair[1].send(np.ones_like(box), 0)
    assert request.wait()
    assert request.done()
    assert (receipt.source, box.min()) == (1, 1)


def test_a_request_raises_as_often_as_it_is_asked(pair):
    with plait.background() as request:
        pair[0].barrier()
    pair[1].abort()
    for _ in range(2):
        with pytest.raises(plait.PeerError) as caught:
            request.wait()
        assert caught.value.failed_ranks == (1,)


@pytest.mark.parametrize("timeout", [-1, float("nan")])
def test_a_time_out_must_make_sense(timeout):
    with plait.background() as request:
        pass
    with pytest.raises(ValueError, match="time-out"):
        request.wait(timeout)


def test_a_dropped_request_keeps_its_array_until_it_is_done(pair):
    array = np.ones(1000)
    alive = weakref.ref(array)
    with plait.background():
        pair[0].all_reduce(array)
    del array
    assert alive() is not None
    pair[1].all_reduce(other := np.ones(1000))
    pair.run(plait.Communicator.barrier)
    with plait.Stream():
        pass
    assert (alive(), other.min()) == (None, 2)


def test_a_lent_bytearray_cannot_be_resized(pair):
    box = bytearray(4)
    with plait.background() as request:
        pair[0].recv(box)
    with pytest.raises(BufferError):
        box.clear()
    pair[1].send(b"abcd", 0)
    request.wait()
    box += b"e"
    assert box == b"abcde"


def test_an_exception_leaves_a_group_at_once_and_its_calls_go_on(pair):
    def fail_halfway():
        with plait.group():
            pair[0].barrier()
            raise KeyError

    with pytest.raises(KeyError):
        fail_halfway()
    pair[1].barrier()
    pair.run(plait.Communicator.barrier)


def test_what_a_group_cannot_hold(alone):
    with plait.group():
        with pytest.raises(plait.UsageError, match="inside"):
            alone.split(0)
        with pytest.raises(plait.UsageError, match="inside"), plait.background():
            pass
    alone.barrier()


def test_closing_inside_a_group_waits_for_its_end(pair):
    with plait.group(), plait.Stream() as stream:
        for comm in pair:
            comm.barrier(stream=stream)
            comm.close()


def test_a_stream_runs_in_order_and_keeps_arrays(pair):
    gate, seen, array = threading.Event(), [], np.ones(10)
    alive = weakref.ref(array)
    with plait.Stream() as stream:
        stream.call(gate.wait)
        pair[0].all_reduce(array, stream=stream)
        stream.call(lambda: seen.append(alive()[0]))
        del array
        assert not stream.synchronize(0.01)
        gate.set()
        pair[1].all_reduce(np.ones(10))
        assert stream.synchronize()
        assert (seen, alive()) == ([2], None)


def test_a_busy_stream_does_not_hoard_arrays(alone):
    with plait.Stream() as stream:
        alive = []
        for _ in range(200):
            alone.all_reduce(array := np.ones(1), stream=stream)
            alive.append(weakref.ref(array))
            stream.call((passed := threading.Event()).set)
            passed.wait()
        assert sum(reference() is not None for reference in alive) <= 2


def test_a_stream_raises_its_failure(pair):
    with plait.Stream() as stream:
        pair[0].barrier(stream=stream)
        pair[1].revoke()
        with pytest.raises(plait.RevokedError):
            stream.synchronize()


def test_a_stream_that_fails_as_it_closes_is_closed(pair):
    stream = plait.Stream()
    pair[0].barrier(stream=stream)
    pair[1].revoke()
    with pytest.raises(plait.RevokedError):
        stream.close()
    assert stream.closed


def test_threads_share_a_communicator_in_the_background(pair):
    def exchange(tag):
        for step in range(50):
            box = np.zeros(2, np.int64)
            with plait.background() as sending:
                pair[0].send(np.array([tag, step]), 1, tag=tag)
            with plait.background() as receiving:
                pair[1].recv(box, 0, tag=tag)
            assert sending.wait()
            assert receiving.wait()
            assert box.tolist() == [tag, step]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(exchange, range(4)))


def test_a_watchdog_aborts_and_closes_under_a_blocked_call(pair):
    def block():
        while True:
            try:
                return pair[0].barrier()
            except plait.UsageError:  # it met the probe
                continue

    with ThreadPoolExecutor(1) as pool:
        blocked = pool.submit(block)
        await_blocking_call(pair[0])
        pair[0].abort()
        pair[0].close()
        with pytest.raises(plait.AbortedError):
            blocked.result()
