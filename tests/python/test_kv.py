"""The Python face of KV engines and pairs. The engine's own rules are tested in C."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple

import numpy as np
import plait
import pytest
import torch
from plait import kv, transfer
from plait.kv import EventKind, Key, Part

SHAPE = (6, 4, 2, 8)  # slots or blocks, tokens, heads, width
OPTIONS = {"events": True, "timeout": 60, "pool": kv.Pool(1 << 22, 1 << 10)}


@pytest.fixture(params=[kv.Link.LOCAL, kv.Link.NETWORK], ids=lambda link: link.name)
def link(request):
    return request.param


@pytest.fixture
def engines(link):
    with (
        kv.Engine(1, kv.Role.PREFILL, listen="127.0.0.1:0", link=link, **OPTIONS) as prefill,
        kv.Engine(2, kv.Role.DECODE, link=link, **OPTIONS) as decode,
    ):
        decode.link(1, prefill.address)
        await_event(prefill, EventKind.LINKED)
        yield prefill, decode


def await_event(engine, kind):
    while (event := engine.next_event(60)).kind is not kind:
        pass
    return event


def contents(cache):
    return np.stack([np.asarray(tensor) for tensor in cache.tensors()])


def filled(engine, shape=SHAPE, start=1, **options):
    cache = engine.allocate(4, shape, np.int32, **options)
    for index, tensor in enumerate(cache.tensors()):
        numbers = np.asarray(tensor).reshape(-1)
        numbers[:] = start and start + index * numbers.size + np.arange(numbers.size)
    return cache


def test_a_pull_consumes_its_key_and_frees_the_cache(engines, link):
    prefill, decode = engines
    with filled(prefill, keys=[None, Key.request(7)]) as source:
        expected = contents(source)
    cache = filled(decode, start=0)
    cache.pull(
        1, Key.request(7, life=prefill.life), Part(slot=3), tag=5, note=b"mine", checksum=True
    )
    assert (contents(cache)[:, 3] == expected[:, 1]).all()
    assert not np.delete(contents(cache), 3, axis=1).any()

    event = await_event(prefill, EventKind.PULLED)
    assert (event.error, event.peer, event.tag, event.note) == (None, 2, 5, b"mine")
    assert (event.key[:2], event.nbytes) == ((kv.KeyKind.REQUEST, 7), expected[:, 1].nbytes)
    with pytest.raises(plait.NotFoundError):
        cache.pull(1, Key.request(7))
    assert (prefill.info().used_bytes, prefill.info().role) == ((0, 0), kv.Role.PREFILL)
    info = decode.link_info(1)
    assert (info.life, info.kind, info.bytes_in) == (prefill.life, link, event.nbytes)
    assert info.bytes_by_path[info.path] == event.nbytes


@pytest.mark.parametrize("listed", [list, np.array, torch.tensor, np.int32])
def test_blocks_layers_and_heads(engines, listed):
    prefill, decode = engines
    source = filled(prefill, paged=True, keys=[Key.blocks()])
    cache = filled(decode, (6, 4, 1, 8), start=0, paged=True)
    remote = Part(blocks=listed([5, 0]), layers=range(1, 2), axis=2, indices=range(1, 2))
    cache.pull(1, Key.blocks(), Part(blocks=listed([1, 2]), layers=range(1)), remote)
    expected = np.zeros_like(contents(cache))
    expected[:2, 1:3] = contents(source)[2:, [5, 0], :, 1:]
    assert (contents(cache) == expected).all()


def test_a_layered_push_into_registered_tensors(engines):
    prefill, decode = engines
    tensors = [torch.zeros(SHAPE, dtype=torch.int32) for _ in range(4)]
    source, cache = filled(prefill), decode.register(tensors)
    push = source.start_push(2, Key.by_id(cache.id), Part(2), Part(4), layered=True, tag=9)
    push.layers_ready(1)
    assert not push.wait(0.02)
    with plait.Stream() as stream:
        push.layers_ready(2, stream=stream)
    assert push.wait()
    assert await_event(decode, EventKind.PUSHED).tag == 9
    assert (torch.stack(tensors)[:, 4].numpy() == contents(source)[:, 2]).all()


def test_cancel_and_notes(engines):
    prefill, decode = engines
    cache = filled(decode)
    push = filled(prefill).start_push(2, Key.by_id(cache.id), layered=True)
    push.cancel()
    with pytest.raises(plait.AbortedError):
        push.wait()
    assert isinstance(await_event(prefill, EventKind.ENDED).error, plait.AbortedError)
    decode.notify(1, b"\0\xff").wait()
    assert await_event(prefill, EventKind.NOTE).note == b"\0\xff"


def test_a_note_that_would_be_lost_is_refused():
    with kv.Engine(1, listen="127.0.0.1:0") as deaf, kv.Engine(2) as sender:
        sender.link(1, deaf.address)
        with pytest.raises(plait.UsageError, match=r"engine 1 says: .* set `events`"):
            sender.notify(1, b"hello").wait()
        sender.check_link(1)


def test_links_end_and_roles_switch(engines):
    prefill, decode = engines
    decode.check_link(1)
    with pytest.raises(plait.ExistsError):
        decode.switch_role(kv.Role.MIXED)
    decode.unlink(1)
    with pytest.raises(plait.NotLinkedError):
        decode.link_info(1)
    decode.switch_role(kv.Role.PREFILL, listen="127.0.0.1:0")
    assert decode.address not in ("", prefill.address)


def test_a_view_outlives_its_engine_but_the_link_does_not(engines):
    prefill, decode = engines
    cache = filled(prefill)
    numbers = np.asarray(cache.tensor(0))
    prefill.close()
    assert isinstance(await_event(decode, EventKind.UNLINKED), kv.Event)
    with pytest.raises(plait.UsageError, match="closed"):
        cache.tensor(0)
    gc.collect()
    assert numbers.flat[-1] == numbers.size


@pytest.fixture
def engine():
    with kv.Engine(1, **OPTIONS) as engine:
        yield engine


def test_a_cache_goes_with_its_last_view(engine):
    with filled(engine, paged=True) as cache:
        tensor = torch.from_dlpack(cache.tensor(1))
    assert engine.info().caches == 1
    del tensor
    filled(engine)
    assert engine.info().caches == 0


def test_registered_arrays_are_kept_until_they_are_unregistered(engine):
    array = np.zeros(SHAPE)
    alive, cache = weakref.ref(array), engine.register([array])
    del array
    assert alive() is not None
    cache.close()
    assert (alive(), engine.info().caches) == (None, 0)


def test_leases(engine):
    with filled(engine, keys=[Key.request(1), Key.prefix(2)], lease=60) as cache:
        cache.bind_key(Key.request(3), 2)
    engine.remove_key(Key.prefix(2))
    engine.remove_key(Key.request(3))
    engine.renew_key(Key.request(1), 0.001)
    assert await_event(engine, EventKind.EXPIRED).key.id == 1
    assert engine.info().used_bytes == (0, 0)
    assert engine.next_event(0.001) is None


def test_copies_within_an_engine(engine):
    cache, spare = filled(engine), filled(engine, start=0, placement=kv.Placement.HOST)
    before = contents(cache)
    spare.swap_blocks([0, 1], cache, [4, 5])
    cache.copy_blocks([2], cache, [3])
    cache.copy_slot(0, spare, 1, offset=4, nbytes=8)
    assert (contents(spare)[:, :2] == before[:, 4:]).all()
    before[:, 2] = before[:, 3]
    before[:, 0, 0, 0, 1:3] = before[:, 5, 0, 0, 1:3]
    assert (contents(cache) == before).all()


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda e: e.allocate(1, (1 << 30,), "int8"), MemoryError, "pool"),
        (lambda e: e.allocate(1, (1,) * 32, "int8"), ValueError, "1 to 31"),
        (lambda e: e.allocate(1, (2,), "complex64"), ValueError, "real numbers"),
        (lambda e: e.allocate(1, (2,), "int8", lease=0), ValueError, "lease"),
        (lambda e: e.register([]), ValueError, "no arrays"),
        (lambda e: e.register([np.ones(3), np.ones(4)]), ValueError, "must match"),
        (lambda e: e.register([b"abc"]), ValueError, "read-only"),
        (lambda e: filled(e).tensor(4), ValueError, "4"),
        (lambda e: filled(e).pull(9, Key.request(1)), plait.NotLinkedError, "9"),
        (lambda e: filled(e).pull(9, Key.blocks(), Part(blocks=[])), ValueError, "empty"),
        (lambda e: filled(e).pull(9, Key.blocks(), Part(layers=range(0))), ValueError, "empty"),
        (lambda e: filled(e).pull(9, Key.blocks(), Part(axis=2)), ValueError, "together"),
        (lambda e: filled(e).copy_blocks([0], filled(e), [1, 2]), ValueError, "as many"),
        (lambda e: filled(e).copy_slot(0, filled(kv.Engine(2)), 1), ValueError, "engines"),
        (lambda e: kv.Engine(1, devices=[None] * 17), ValueError, "1 to 16"),
    ],
)
def test_mistakes_are_refused_and_leak_nothing(engine, mistake, error, words):
    with pytest.raises(error, match=words):
        mistake(engine)
    gc.collect(1)
    assert engine.info().used_bytes == (0, 0)


def test_closing_ends_another_thread_s_wait_for_events(engine):
    threading.Timer(0.05, engine.close).start()
    with pytest.raises(plait.UsageError):
        engine.next_event()


# ---- Pairs ----


@pytest.fixture
def ends(link):
    root, roles = transfer.root(), (transfer.Role.SENDER, transfer.Role.RECEIVER)
    with ThreadPoolExecutor(2) as pool:
        sender, receiver = pool.map(lambda role: transfer.Pair(root, role, link=link), roles)
    with sender, receiver:
        assert sender.link is receiver.link is link
        yield sender, receiver


def test_a_pair_s_messages(ends):
    sender, receiver = ends
    box = torch.empty(1000, dtype=torch.bfloat16)
    with plait.Stream() as stream:
        sender.send(torch.arange(1000).bfloat16(), stream=stream)
        receiver.recv(box)
    assert box.equal(torch.arange(1000).bfloat16())
    receiver.check()


def test_batches_read_and_write_segments(ends):
    sender, receiver = ends
    first, second, board = np.empty(3, np.int64), bytearray(8), np.zeros(4, np.int16)
    with transfer.Segment(np.arange(100)) as segment:
        start, nbytes = astuple(receiver.import_segment(segment.descriptor))
        receiver.read([(start + 80, [first, second])])
        with pytest.raises(plait.ArgumentError):
            receiver.read([(start + nbytes - 8, [first])])
    assert (first.tolist(), second[0], nbytes) == ([10, 11, 12], 13, 800)
    with pytest.raises(plait.NotFoundError):
        receiver.read([(start, [first])])

    with transfer.Segment(board, access=transfer.Access.WRITE_ONLY) as segment:
        start = sender.import_segment(segment.descriptor).address
        sender.write([(start, [b"\1\0"]), (start + 4, [b"\2\0", np.int16(3)])])
    assert board.tolist() == [1, 0, 2, 3]
    with pytest.raises(ValueError, match="read-only"):
        transfer.Segment(b"fixed", access=transfer.Access.READ_WRITE)
