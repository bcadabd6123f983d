"""Real processes that die, stall, fork and exit, and the ranks that go on without them."""

import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plait
import pytest

SURVIVOR = """
    from array import array
    comm = plait.init_rank(id, rank, 4)
    comm.barrier()
    print("ready")
    try:
        if rank == 2:
            input()
        comm.all_reduce(array("f", [1]))
    except plait.PeerError as error:
        print(error.failed_ranks)
    with comm:
        comm = comm.shrink()
    comm.all_reduce(total := array("f", [1]))
    me, report = comm.member(comm.rank), comm.shrink_report
    print(comm.size, me.original_rank, report.finished_by_all, *total)
    with comm, comm.replace(invitation if rank == 0 else None) as whole:
        whole.all_reduce(total := array("f", [1]))
        print(whole.rank, *total)
"""


@pytest.mark.parametrize("transports", ["shm", "tcp"])
def test_survivors_name_the_dead_rank_shrink_and_replace_it(spawn, monkeypatch, transports):
    monkeypatch.setenv("PLAIT_TRANSPORTS", transports)
    host = spawn("print(plait.unique_id().hex(), plait.unique_id().hex()); input()")
    id, invitation = map(bytes.fromhex, host.hear().split())
    ranks = [spawn(SURVIVOR, id=id, rank=r, invitation=invitation) for r in range(4)]
    assert [rank.hear() for rank in ranks] == ["ready"] * 4
    ranks[2].kill()
    for r in (0, 1, 3):
        assert [ranks[r].hear(), ranks[r].hear()] == ["(2,)", f"3 {r} 1 3.0"]
    newcomer = spawn(
        """
        from array import array
        with plait.join(invitation, 2, 4) as comm:
            comm.all_reduce(array("f", [1]))
        """,
        invitation=invitation,
    )
    assert [ranks[r].finish() for r in (0, 1, 3)] == ["0 4.0\n", "1 4.0\n", "3 4.0\n"]
    newcomer.finish()


def test_a_time_out_names_the_late_ranks(make_world):
    world = make_world(4, timeout=2)

    def step(comm):
        if comm.rank % 2 == 0:
            with pytest.raises(TimeoutError, match="has not made that call") as caught:
                comm.barrier()
            copy = pickle.loads(pickle.dumps(caught.value))
            assert (str(copy), copy.failed_ranks) == (str(caught.value), (1, 3))

    world.run(step)


def test_ranks_that_leave_after_a_failure_are_not_blamed(trio):
    trio[2].abort()
    for comm in trio[:2]:
        with pytest.raises(plait.PeerError) as caught:
            comm.barrier()
        assert caught.value.failed_ranks == comm.failed_ranks == (2,)
        comm.abort()


def test_growing_and_dropping_by_name(pair):
    invitation = plait.unique_id()

    def step(comm):
        with comm.grow(3, invitation) if comm else plait.join(invitation, 2, 3) as grown:
            grown.all_reduce(total := np.ones(1))
            if grown.rank == 0:
                return total[0]
            with grown.shrink_without([0]) as rest:
                rest.all_reduce(total)
                rest.finalize()
                return total[0], rest.rank, rest.original_size

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(step, [*pair, None])) == [3, (6, 0, 3), (6, 1, 3)]


def test_the_command_starts_a_job_and_nothing_heavy_is_imported(launch):
    script = """
import array, sys, plait
comm = plait.init()
comm.all_reduce(total := array.array("i", [comm.rank + 1]))
print(*total, "numpy" in sys.modules, "torch" in sys.modules)
"""
    job = launch("-m", "plait", "run", "-n", 3, sys.executable, "-c", script)
    assert sorted(job.finish().splitlines()) == [f"[{r}] 6 False False" for r in range(3)]


def test_a_forked_child_is_refused_and_harms_nothing(spawn):
    script = """
        import os, sys
        comms, shared, stream = plait.init_all(2), plait.empty(10), plait.Stream()
        with plait.background() as request:
            comms[0].barrier()
        if os.fork() == 0:
            for use in (comms[1].barrier, request.wait, stream.synchronize):
                try:
                    use()
                except plait.UsageError:
                    print("refused")
            sys.exit()
        print(os.wait()[1])
        comms[1].barrier()
        print(request.wait())
    """
    assert spawn(script).finish().split() == ["refused"] * 3 + ["0", "True"]


def test_exit_is_clean_with_work_under_way(spawn):
    script = """
        import functools, threading, time
        comms, others, stream = plait.init_all(2), plait.init_all(2), plait.Stream()
        with plait.background() as request:
            comms[0].recv(bytearray(100))
        comms[0].barrier(stream=stream)
        (dozing := plait.Stream()).call(functools.partial(time.sleep, 1000))
        threading.Thread(target=others[0].barrier, daemon=True).start()
        threading.Thread(target=request.wait, daemon=True).start()
        time.sleep(0.05)
    """
    assert spawn(script).finish() == ""


WAITS = {
    "init": "plait.init_rank(plait.unique_id(), 0, 2)",
    "init, with nobody at the root": "plait.init_rank(plait.unique_id(root), 1, 2)",
    "rank table": "plait.init_rank_table(table, 0)",
    "collective": "comm.all_reduce(bytearray(8))",
    "receive": "comm.recv(bytearray(8))",
    "send": "comm.send(bytes(1 << 22), 1)",
    "group": "with plait.group(): comm.barrier(); comm.recv(bytearray(1))",
    "group, partly on a stream": (
        "with plait.group(): comm.barrier(stream=stream); comm.recv(bytearray(1))"
    ),
    "request": "begin().wait()",
    "finalize": "begin(); comm.finalize()",
    "stream": "comm.barrier(stream=stream); stream.synchronize()",
    "closing a stream": "comm.barrier(stream=stream); stream.close()",
    "split": "comm.split(0)",
    "subset": "comm.subset([0, 1])",
    "shrink": "comm.shrink()",
    "grow": "plait.init_all(1)[0].grow(2, plait.unique_id())",
    "join": "plait.join(plait.unique_id(), 1, 2)",
    "event": "comm.barrier(stream=stream); (e := plait.Event()).record(stream); e.synchronize()",
    "KV link": "kv.Engine(1).link(2, root)",
    "KV event": "kv.Engine(1, events=True).next_event()",
    "KV pull": "engine.allocate(2, [1], 'int8').pull(2, kv.Key.by_id(1))",
    "KV check": "engine.check_link(2)",
    "KV unlink": "engine.unlink(2)",
    "pair": "transfer.Pair(transfer.root(), transfer.Role.SENDER)",
    "pair's receive": "ends[0].recv(bytearray(1))",
    "join, by file": "plait.join(None, 1, 2)",
}

# The signal is sent from inside, so the other thread also proves that the wait let go of the GIL.
INTERRUPTED = """
    import os, signal, socket, threading
    from concurrent.futures import ThreadPoolExecutor
    from plait import kv, transfer
    signal.signal(signal.SIGINT, signal.default_int_handler)
    reserved = socket.socket()
    reserved.bind(("127.0.0.1", 0))
    root = f"127.0.0.1:{reserved.getsockname()[1]}"

    pair = transfer.root()
    with ThreadPoolExecutor(2) as pool:
        ends = list(pool.map(lambda role: transfer.Pair(pair, role), transfer.Role))
    (engine := kv.Engine(1)).link(2, address)
    print("linked")
    input()

    def begin():
        with plait.background() as request:
            comm.barrier()
        return request

    for name, wait in waits.items():
        (comm, other), stream = plait.init_all(2), plait.Stream()
        try:
            threading.Timer(0.06, os.kill, (os.getpid(), signal.SIGINT)).start()
            exec(compile(wait, name, "exec"))
        except KeyboardInterrupt:
            print(name)
        comm.abort()
"""


def test_ctrl_c_ends_every_wait(spawn, tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_JOIN_FILE", str(tmp_path / "invitation"))
    table = tmp_path / "table.json"
    table.write_text('{"status": "initializing"}')
    monkeypatch.setenv("PLAIT_SILENCE_MS", "0")
    peer = spawn(
        "import plait.kv; print((e := plait.kv.Engine(2, listen='127.0.0.1:0')).address); input()"
    )
    child = spawn(INTERRUPTED, waits=WAITS, table=str(table), address=peer.hear())
    assert child.hear() == "linked"
    peer.freeze()
    child.say()
    for name in WAITS:
        assert child.hear() == name
    child.finish()


def test_ctrl_c_aborts_a_collective_but_cancels_no_request(spawn):
    script = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        comm = plait.init_rank(id, 1, 2)
        with plait.background() as request:
            comm.barrier()
        for wait in (request.wait, comm.barrier):
            try:
                print("waiting")
                wait()
            except KeyboardInterrupt:
                print("interrupted")
            print(request.wait())
        comm.abort()
    """
    child = spawn(script, id=(id := plait.unique_id()))
    with plait.init_rank(id, 0, 2) as comm:
        assert child.hear() == "waiting"
        child.send_signal(signal.SIGINT)
        assert child.hear() == "interrupted"
        comm.barrier()
        assert [child.hear(), child.hear()] == ["True", "waiting"]
        child.send_signal(signal.SIGINT)
        assert child.finish() == "interrupted\nTrue\n"
        with pytest.raises(plait.PeerError, match="rank 1"):
            comm.recv(bytearray(1), 1)


def test_a_handler_that_returns_lets_the_wait_go_on(spawn):
    script = """
        import signal, threading
        comms = plait.init_all(2)

        def handler(*_):
            for call in (comms[1].barrier, plait.group().__enter__, plait.init):
                try:
                    call()
                except plait.UsageError as error:
                    print(error)
            threading.Thread(target=comms[1].barrier).start()

        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with plait.group():
            comms[0].barrier()
    """
    assert spawn(script).finish().count("a signal handler cannot start an operation") == 3
