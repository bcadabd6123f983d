"""Devices from Python. CTest puts the doubles of the vendors' libraries on the loader's path.

No array library runs on the doubles, so `Tensor` lends their memory in the way that PyTorch does.
"""

import ctypes
import functools
import mmap
import threading
import weakref

import numpy as np
import plait
import pytest
from datadist_peer import MANAGER, desc, finalize_all, pattern, start
from llm_datadist import LLMException, LLMRole, Placement
from plait import kv

python = ctypes.pythonapi
python.PyCapsule_New.restype = ctypes.py_object
python.PyCapsule_GetPointer.restype = ctypes.c_void_p
Out = ctypes.POINTER(ctypes.c_void_p)
USED = b"used_dltensor_versioned"


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, Out)
def lend(tensor, out):
    capsule = ctypes.py_object(tensor.array.__dlpack__(max_version=(1, 0)))
    out[0] = python.PyCapsule_GetPointer(capsule, b"dltensor_versioned")
    return python.PyCapsule_SetName(capsule, USED)


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int32, ctypes.c_int32, Out)
def current_stream(device_type, index, out):
    out[0] = Tensor.current.get(index)
    return 0


VERSION_1 = 1
TABLE = (ctypes.c_void_p * 7)(VERSION_1, None, None, ctypes.cast(lend, ctypes.c_void_p))
TABLE[6] = ctypes.cast(current_stream, ctypes.c_void_p)
TABLE_NAME = b"dlpack_exchange_api"


class Tensor:
    __dlpack_c_exchange_api__ = python.PyCapsule_New(TABLE, TABLE_NAME, None)
    current = None  # each device's stream

    def __init__(self, array):
        self.array = array


class PlainDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


@pytest.fixture(autouse=True)
def default_streams():
    Tensor.current = {}


@pytest.fixture(params=["host", "cuda:1", "ascend:1"])
def device(request):
    return plait.Device(request.param)


@pytest.fixture
def gpu():
    return plait.Device("cuda", 1)


@pytest.fixture
def alone(make_world, gpu):
    return make_world(1, device=gpu)[0]


@pytest.fixture
def gate():
    """Holds back the streams that are told to call it."""
    event = threading.Event()
    event.wait = functools.partial(event.wait, 60)
    yield event
    event.set()


def upload(device, values, dtype=np.float32):
    values = np.array(values, dtype)
    plait.copy(array := device.empty(values.shape, dtype), values)
    return array


def download(array):
    plait.copy(values := np.empty(array.shape, array.dtype.name), array)
    return values.tolist()


def test_names_and_facts(gpu):
    assert plait.Device("cuda:1") == gpu != plait.Device("npu", 1)
    assert (repr(plait.Device("cpu")), gpu.kind, gpu.index) == ("plait.Device('host:0')", "cuda", 1)
    assert (plait.Device.count("cuda"), gpu.query(plait.Property.MEMORY_BYTES)) == (4, 4 << 30)
    gpu.check()
    for name in ("tpu", "cuda:x", "cuda:9"):
        with pytest.raises(plait.ArgumentError):
            plait.Device(name)

    selected = []

    def select():
        selected.append(plait.Device.selected("cuda"))
        gpu.select()
        selected.append(plait.Device.selected("cuda"))

    (thread := threading.Thread(target=select)).start()
    thread.join()
    assert selected == [None, gpu]


def test_without_a_driver_there_are_no_devices(spawn, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH")
    script = """
        print(plait.Device.count("ascend"), plait.Device.selected("ascend"))
        try:
            plait.Device("ascend")
        except plait.UnsupportedError as error:
            print(error)
    """
    counts, reason = spawn(script).finish().splitlines()
    assert (counts, "libascendcl" in reason or "libacl_rt" in reason) == ("0 None", True)


def test_memory_and_copies(device):
    array, other = upload(device, [1, 2, 3]), device.empty(3)
    assert plait.Device.of(array) == plait.Device.of(Tensor(array)) == device
    assert plait.Device.of(plait.from_address(array.address, 3, "float32")) == device
    plait.copy(other, array)
    plait.fill(array)
    assert (download(array), download(other)) == ([0, 0, 0], [1, 2, 3])
    pinned, boxes = device.pinned_empty(3), np.frombuffer(mmap.mmap(-1, 12), np.float32)
    boxes[:] = 1
    with plait.Stream(device) as stream:
        plait.copy_batch([(pinned, other), (device.pin(boxes), array)], stream=stream)
    assert (np.asarray(pinned).tolist(), boxes.tolist()) == ([1, 2, 3], [0, 0, 0])
    with pytest.raises(ValueError, match="same number"):
        plait.copy(array, boxes[:2])
    with pytest.raises(ValueError, match="copy 1"):
        plait.copy_batch([(array, boxes), (other, boxes[:2])])


def test_device_memory_is_freed_and_never_shown_to_the_host(gpu):
    for _ in range(6):
        array = gpu.empty(1 << 30, plait.uint8)
    with pytest.raises(BufferError):
        memoryview(array)
    assert array.__dlpack_device__() == (2, 1)
    shared = gpu.import_ipc(plait.export_ipc(array := upload(gpu, [7], np.uint8)))
    assert download(shared) == [7]


@pytest.mark.parametrize("kind", [plait.Event, plait.Notify])
def test_one_stream_waits_for_another(device, gate, kind):
    order = []
    with plait.Stream(device) as first, plait.Stream(device) as second, kind(device) as signal:
        first.call(gate.wait)
        first.call(lambda: order.append(1))
        signal.record(first)
        second.wait(signal)
        second.call(lambda: order.append(2))
        assert not second.synchronize(0.02)
        gate.set()
    assert (order, first.closed) == ([1, 2], True)


def test_a_tensor_goes_on_its_library_s_current_stream(make_world, gpu, gate):
    host, streamed = make_world(2, device=gpu)
    tensor, fresh = Tensor(upload(gpu, [0, 0])), upload(gpu, [1, 2])
    with plait.Stream(gpu) as stream:
        Tensor.current[1] = stream.native
        assert plait.Stream.of(tensor).native == stream.native
        stream.call(gate.wait)
        plait.copy(tensor, fresh)
        streamed.all_reduce(tensor)  # which would never return, were it not queued
        gate.set()
        host.all_reduce(values := np.array([10, 20], np.float32))
    assert download(tensor.array) == values.tolist() == [11, 22]


def test_a_queued_tensor_is_kept_until_its_stream_has_passed(alone, gpu, gate):
    memory = upload(gpu, [1])
    alive = weakref.ref(owner := np.ones(1))
    stream = plait.Stream.wrap(gpu)
    stream.call(gate.wait)
    alone.all_reduce(Tensor(plait.from_address(memory.address, 1, "float32", owner=owner)))
    del owner
    assert alive() is not None
    gate.set()
    stream.synchronize()
    assert alive() is None


def test_a_lender_that_names_no_stream_is_waited_for(alone, gpu, gate):
    array, fresh, out = upload(gpu, [0]), upload(gpu, [5]), gpu.empty(1)
    assert plait.Stream.of(PlainDLPack(array)) is None
    default = plait.Stream.wrap(gpu)
    default.call(gate.wait)
    plait.copy(array, fresh, stream=default)
    threading.Timer(0.05, gate.set).start()
    alone.all_reduce(PlainDLPack(array), out)
    assert gate.is_set()
    assert download(out) == [5]


@pytest.mark.parametrize(("kind", "vendor"), [("cuda", "nccl"), ("ascend", "hccl")])
def test_ranks_with_a_device_each_use_the_vendor_s_library(spawn, kind, vendor):
    script = """
        from array import array
        device = plait.Device(kind, rank)
        with plait.init_rank(id, rank, 2, device=device, buffer_name="b") as comm:
            comm.stream = (stream := plait.Stream(device))
            plait.copy(memory := device.empty(1), values := array("f", [rank + 1]))
            with plait.background() as request:
                comm.all_reduce(memory, stream=stream)
            request.wait()
            stream.synchronize()
            plait.copy(values, memory)
            print(comm.vendor, comm.device, comm.stream.native == stream.native, *values)
    """
    id = plait.unique_id()
    ranks = [spawn(script, id=id, rank=rank, kind=kind) for rank in range(2)]
    assert [rank.finish() for rank in ranks] == [
        f"{vendor} {kind}:{r} True 3.0\n" for r in range(2)
    ]


def test_a_kv_cache_on_a_device(gpu):
    with (
        kv.Engine(1, listen="127.0.0.1:0", devices=[gpu]) as one,
        kv.Engine(2, devices=[gpu]) as two,
    ):
        two.link(1, one.address)
        source = one.register([Tensor(upload(gpu, [[1, 2], [3, 4]]))])
        cache = two.allocate(1, (1, 2), plait.float32)
        cache.pull(1, kv.Key.by_id(source.id), remote=kv.Part(slot=1), tensors_per_layer=1)
        assert (plait.Device.of(cache.tensor(0)), download(cache.tensor(0))) == (gpu, [[3, 4]])


def test_llm_datadist_puts_its_caches_on_the_npu():
    manager = start(LLMRole.DECODER, 1, device_id=2).kv_cache_manager
    (tensor,) = manager.get_cache_tensors(manager.allocate_cache(desc()))
    assert plait.Device.of(tensor.data) == plait.Device("ascend", 2)
    plait.copy(tensor.data, pattern()[0])
    assert (tensor.numpy(copy=True) == pattern()[0]).all()
    with pytest.raises(LLMException, match="copy=True"):
        tensor.numpy()
    finalize_all()

    manager = start(LLMRole.MIX, 1, **MANAGER).cache_manager
    paged, spare = (
        manager.allocate_blocks_cache(desc(placement=p)) for p in (Placement.DEVICE, Placement.HOST)
    )
    there, here = (plait.from_address(c.tensor_addrs[0], (4, 12), "int32") for c in (paged, spare))
    plait.copy(there, np.arange(48, dtype=np.int32))
    manager.swap_blocks(paged, spare, {1: 0})
    assert np.asarray(here)[0].tolist() == list(range(12, 24))
    finalize_all()
