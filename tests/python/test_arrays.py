"""What counts as an array, and that none is copied."""

import array
import ctypes
import gc
import mmap
import weakref

import ml_dtypes
import numpy as np
import plait
import pytest
import torch

ONLY_IN_TORCH = {"complex32"}
ONLY_IN_ML_DTYPES = {"bfloat16", "float8_e4m3fn", "float8_e5m2"}


def numpy_type(name):
    return getattr(ml_dtypes if name in ONLY_IN_ML_DTYPES else np, name)


class OnlyDLPack:
    def __init__(self, inner):
        self.inner = inner

    def __dlpack__(self, **wishes):
        return self.inner.__dlpack__(**wishes)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.inner.__dlpack__()


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", plait.DType, ids=lambda dtype: dtype.name)
def test_every_type_is_seen_in_place(dtype):
    tensor = torch.empty(2, 3, dtype=getattr(torch, dtype.name))
    found = [
        (source, tensor.data_ptr()) for source in (tensor, OnlyDLPack(tensor), OldDLPack(tensor))
    ]
    if dtype.name not in ONLY_IN_TORCH:
        numbers = np.empty((2, 3), numpy_type(dtype.name))
        found.append((numbers, numbers.ctypes.data))
        assert plait.DType.of(numbers.dtype) is plait.DType.of(numbers.dtype.type) is dtype
    for source, address in found:
        view = plait.view(source)
        assert (view.dtype, view.shape, view.address) == (dtype, (2, 3), address)
        assert view.nbytes == 6 * dtype.itemsize == 6 * tensor.element_size()
    back = torch.from_dlpack(plait.view(tensor))
    assert (back.dtype, back.data_ptr()) == (tensor.dtype, tensor.data_ptr())


@pytest.mark.parametrize(
    ("source", "dtype", "count"),
    [
        (bytearray(5), plait.uint8, 5),
        (array.array("l", [1, 2]), plait.int64, 2),
        ((ctypes.c_float * 3)(), plait.float32, 3),
        (memoryview(bytearray(8)).cast("h"), plait.int16, 4),
        (mmap.mmap(-1, 4096), plait.uint8, 4096),
    ],
)
def test_the_standard_library_has_arrays_too(source, dtype, count):
    view = plait.view(source)
    assert (view.dtype, view.shape, view.readonly) == (dtype, (count,), False)


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        ([1.0, 2.0], TypeError, "buffer protocol or DLPack"),
        (None, TypeError, "buffer protocol or DLPack"),
        (np.ones(4, ">f4"), TypeError, "byte order"),
        (np.ones(4, object), TypeError, "does not know"),
        (np.ones(4, np.longdouble), TypeError, "does not know"),
        (np.zeros(4, "i4,f4"), TypeError, "does not know"),
        (np.ones(4, ml_dtypes.float8_e4m3fnuz), TypeError, "does not know"),
        (torch.empty(4, dtype=torch.float8_e5m2fnuz), TypeError, "does not know"),
        (np.ones((3, 4)).T, ValueError, "not contiguous"),
        (np.ones(8)[::2], ValueError, "not contiguous"),
        (np.ones(8)[::-1], ValueError, "not contiguous"),
        (torch.ones(3, 4).t(), ValueError, "not contiguous"),
        (torch.ones(1).expand(4), ValueError, "not contiguous"),
        (torch.ones(2, dtype=torch.complex64).conj(), ValueError, "conjugated"),
        (torch.ones(1, dtype=torch.complex64).conj().imag, ValueError, "negated"),
        (torch.ones(2).to_sparse(), (BufferError, RuntimeError), None),
        (torch.ones(2, device="meta"), (BufferError, RuntimeError), None),
        (b"abcd", ValueError, "read-only"),
        (OnlyDLPack(np.frombuffer(b"abcd", np.uint8)), ValueError, "read-only"),
        (np.ones((1,) * 33), ValueError, "limit is 32"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_used_in_place_is_refused(alone, source, error, words):
    with pytest.raises(error, match=words):
        alone.all_reduce(source)
    alone.barrier()


@pytest.mark.parametrize(
    "source",
    [
        np.array(3.0),
        np.ones((0, 4)),
        np.ones((4, 6))[1:2, 2:5],
        torch.tensor(3.0),
        torch.ones(0, 4),
        torch.ones(4, 1).t(),
        torch.nn.Parameter(torch.ones(2)),
    ],
)
def test_odd_shapes_are_contiguous(alone, source):
    assert plait.view(source).shape == tuple(source.shape)
    alone.all_reduce(source)


def test_empty_is_shared_by_all_its_views_and_lives_as_long_as_any():
    shared = plait.empty((2, 3), np.float32)
    numbers, tensor, more = np.asarray(shared), torch.from_dlpack(shared), np.from_dlpack(shared)
    assert numbers.ctypes.data == tensor.data_ptr() == more.ctypes.data == shared.address
    assert (shared.address % 64, repr(shared)) == (0, "<plait.Array (2, 3) of float32>")
    del shared, more
    numbers[:] = 7
    del numbers
    np.asarray(plait.empty((2, 3)))[:] = 0
    assert tensor.tolist() == [[7] * 3] * 2


def test_empty_is_freed_with_its_last_view():
    addresses = {torch.from_dlpack(plait.empty(1 << 20)).data_ptr() for _ in range(20)}
    addresses |= {plait.empty(1 << 20).__dlpack__() and 0 for _ in range(20)}
    assert plait.empty(1 << 20).address in addresses
    assert len(addresses) == 2


def test_types_that_have_no_buffer_format_show_their_bits():
    shared = plait.empty(2, "bfloat16")
    torch.from_dlpack(shared)[:] = 1
    assert memoryview(shared).tolist() == [0x3F80] * 2
    assert np.asarray(shared).view(ml_dtypes.bfloat16).tolist() == [1, 1]


@pytest.mark.parametrize("shape", [-1, (2, -3), (1 << 40, 1 << 40), (1,) * 33])
def test_empty_refuses_impossible_shapes(shape):
    with pytest.raises(ValueError, match=r"range|dimension"):
        plait.empty(shape)


def test_empty_says_when_there_is_no_room():
    with pytest.raises(MemoryError):
        plait.empty(1 << 58)


def test_a_view_recasts_bytes_and_keeps_them_alive():
    source = np.zeros(8, np.uint8)
    alive = weakref.ref(source)
    view = plait.view(source, plait.bfloat16)
    assert (view.shape, plait.view(source, "int16", shape=(2, 2)).shape) == ((4,), (2, 2))
    with pytest.raises(ValueError, match="whole number"):
        plait.view(source[:3], plait.int16)
    with pytest.raises(ValueError, match="need 12"):
        plait.view(source, plait.int16, shape=6)
    del source
    gc.collect()
    assert alive() is not None
    del view
    assert alive() is None


def test_a_view_of_read_only_memory_stays_read_only():
    view = plait.view(b"abcd")
    assert not np.asarray(view).flags.writeable
    assert not np.from_dlpack(view).flags.writeable
