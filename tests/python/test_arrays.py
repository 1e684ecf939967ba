"""Every kind of array as an argument, and the storage that bounds it."""

import gc
import sys

import ml_dtypes
import numpy as np
import pytest
from snippets import kernel

import tilery
import tilery.language as tl
from tilery import _core
from tilery.runtime import _arguments
from tilery.runtime.errors import OutOfBoundsError
from tilery.tools.ragged_tma import atomic_add_ragged, create_ragged_descriptor, load_ragged, store_ragged
from tilery.tools.tensor_descriptor import TensorDescriptor

torch = pytest.importorskip("torch")


@tilery.jit
def double(x, N: tl.constexpr):
    where = x + tl.arange(0, N)
    tl.store(where, (tl.load(where).to(tl.float32) * 2).to(x.dtype.element_ty))


@tilery.jit
def fetch(out, source, offset):
    tl.store(out, tl.load(source + offset))


def element(source, offset):
    out = np.zeros(1)
    fetch[(1,)](out, source, offset)
    return out.item()


class Exported:
    """An array that speaks only DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class Address:
    def __init__(self, array):
        self.dtype = array.dtype
        self.data_ptr = lambda: array.ctypes.data


class Subclass(torch.Tensor):
    pass


FLOATS = ["float16", "float32", "float64", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"]


@pytest.mark.parametrize("name", [*FLOATS, "int8", "uint8", "int16", "uint32", "int64"])
def test_element_types(name):
    array = np.array([1, 2, 3, 4]).astype(getattr(ml_dtypes, name, name))
    tensor = torch.tensor([1, 2, 3, 4]).to(getattr(torch, name))
    double[(1,)](array, 4)
    double[(1,)](tensor, 4)
    double[(1,)](Exported(tensor), 4)
    assert array.astype(float).tolist() == [2, 4, 6, 8]
    assert tensor.double().tolist() == [4, 8, 12, 16]


VIEWS = {
    "numpy": lambda: np.arange(16.0)[4:6],
    "numpy reversed": lambda: np.arange(16.0)[4::-1],
    "numpy as_strided": lambda: np.lib.stride_tricks.as_strided(np.arange(16.0)[4:], (100,), (8,)),
    "numpy of bytes": lambda: np.frombuffer(bytearray(np.arange(16.0).tobytes()))[4:6],
    "numpy of torch": lambda: torch.arange(16.0)[4:6].numpy(),
    "torch": lambda: torch.arange(16.0)[4:6],
    "torch parameter": lambda: torch.nn.Parameter(torch.arange(16.0)[4:6]),
    "torch subclass": lambda: torch.arange(16.0)[4:6].as_subclass(Subclass),
    "reinterpreted": lambda: tilery.reinterpret(torch.arange(16.0).view(torch.int32)[4:6], tl.float32),
}


@pytest.mark.parametrize("kind", VIEWS)
def test_a_view_reaches_its_whole_storage_and_no_further(kind):
    view = VIEWS[kind]()
    assert (element(view, -4), element(view, 11)) == (0, 15)
    for offset in (-5, 12):
        with pytest.raises(OutOfBoundsError, match="source"):
            element(view, offset)


def test_dlpack_is_bounded_by_the_view():
    view = Exported(np.arange(16.0)[8:3:-2])
    assert (element(view, 0), element(view, -4)) == (8, 4)
    for offset in (1, -5):
        with pytest.raises(OutOfBoundsError):
            element(view, offset)


@pytest.mark.parametrize("empty", [np.zeros(0), torch.zeros(0), Exported(np.zeros((2, 0))), tilery.MockTensor("fp32")])
def test_nothing_can_be_read_from_an_empty_array(empty):
    with pytest.raises(OutOfBoundsError):
        element(empty, 0)


@pytest.mark.parametrize("wrap", [lambda array: array, lambda array: array[:], Exported])
def test_read_only_arrays_are_not_written(wrap):
    array = np.ones(4)
    array.flags.writeable = False
    assert element(wrap(array), 3) == 1
    with pytest.raises(tilery.InterpreterError, match="read-only"):
        double[(1,)](wrap(array), 4)
    assert (array == 1).all()


def test_a_bare_address_is_bounded_by_the_live_array_that_holds_it():
    array = np.arange(8.0)
    assert element(Address(array), 7) == 7
    with pytest.raises(OutOfBoundsError):
        element(Address(array), 1 << 40)


@tilery.jit
def through_table(out, table):
    row = tl.program_id(0)
    tl.store(out + row, tl.load(tl.load(table + row).to(tl.pointer_type(tl.float32)) + 2))


def test_pointer_tables_find_arrays_wherever_they_are_held():
    local = np.full(4, 1, np.float32)
    nested = [{"key": (np.full(4, 2, np.float32),)}]
    tensor = torch.full((4,), 3.0)
    storage = torch.full((4,), 4.0).untyped_storage()
    table = np.array([local.ctypes.data, nested[0]["key"][0].ctypes.data, tensor.data_ptr(), storage.data_ptr()])
    gc.collect()
    out = np.zeros(4, np.float32)
    through_table[(4,)](out, table)
    assert out.tolist() == [1, 2, 3, 4]


def test_a_wild_or_freed_address_in_a_table_raises():
    out, tensor = np.zeros(1, np.float32), torch.ones(1 << 24)
    gc.collect()
    table = np.array([tensor.data_ptr()])
    through_table[(1,)](out, table)
    del tensor
    for addresses in (table, np.array([64])):
        with pytest.raises(OutOfBoundsError):
            through_table[(1,)](out, addresses)


def test_launches_keep_no_reference_to_their_arguments():
    arrays = np.ones(4), torch.ones(4), Exported(np.ones(4))
    before = [sys.getrefcount(array) for array in arrays]
    for index in range(3):
        double[(1,)](arrays[index], 4)
        with pytest.raises(ValueError):
            double[(-1,)](arrays[index], 4)
    assert [sys.getrefcount(array) for array in arrays] == before


def test_device_arrays_are_refused_by_name():
    on_gpu = Exported(np.zeros(1))
    on_gpu.__dlpack_device__ = lambda: (7, 0)
    for array in (on_gpu, torch.zeros(4, device="meta")):
        with pytest.raises(ValueError, match="'x': the array is on .*TILERY_INTERPRET"):
            double[(1,)](array, 4)
    assert double.warmup(torch.zeros(4, device="meta"), 4, grid=(1,)).src.signature["x"] == "*fp32"


def test_device_tensors_are_copied_storage_by_storage(monkeypatch):
    """With no GPU at hand, a subclass plays the part of a device tensor."""

    @tilery.jit
    def kernel(views, descriptor):
        tl.store(views[1], 100.0)
        tl.store(views[0], tl.load(views[0] + 4) + tl.sum(descriptor.load([0])))

    monkeypatch.setattr(_arguments, "is_on_host", lambda tensor: not isinstance(tensor, Subclass))
    whole, ones = torch.arange(8.0).as_subclass(Subclass), torch.ones(4).as_subclass(Subclass)
    args = ((whole[:4], whole[4:]), TensorDescriptor.from_tensor(ones, [4]))
    with pytest.raises(ValueError, match="TILERY_INTERPRET"):
        kernel[(1,)](*args)
    with tilery.settings(interpret=True):
        compiled = kernel[(1,)](*args)
    assert whole.tolist() == [104, 1, 2, 3, 100, 5, 6, 7]
    ones *= 2
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    compiled[(1,)](*args)
    assert whole[0] == 108


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_descriptors(convert):
    @tilery.jit
    def kernel(source, destination):
        destination.store([0, 0], source.load([2, 4]))

    source, out = np.arange(24, dtype=np.float32).reshape(3, 8), np.zeros((2, 8), np.float32)
    descriptors = (TensorDescriptor.from_tensor(convert(array), [2, 8], "nan") for array in (source, out))
    kernel[(1,)](*descriptors)
    np.testing.assert_array_equal(out, [[20, 21, 22, 23] + [np.nan] * 4, [np.nan] * 8])


def test_a_descriptor_can_round_to_tf32():
    @tilery.jit
    def kernel(source, out):
        tl.store(out + tl.arange(0, 4), source.load([0]))

    source, out = np.array([2049, 2051, 2049.5, np.inf], np.float32), np.zeros(4, np.float32)
    kernel[(1,)](TensorDescriptor.from_tensor(source, [4], round_f32_to_tf32=True), out)
    assert out.tolist() == [2048, 2052, 2050, np.inf]


@pytest.mark.parametrize(
    "tensor, block_shape, padding, message",
    [
        (torch.zeros(4, 8), [4], "zero", "rank mismatch"),
        (torch.zeros(4, 8), [3, 8], "zero", "Shape element 0 must be a power of 2"),
        (torch.zeros(4, 7), [4, 8], "zero", "strides must be 16-byte aligned"),
        (torch.zeros(9)[1:], [8], "zero", "base must be 16-byte aligned"),
        (torch.zeros(8, 8).T[::4], [1, 8], "zero", "must be contiguous"),
        (torch.zeros(8, dtype=torch.int32), [8], "nan", "NaN padding needs floats"),
    ],
)
def test_wrong_descriptors(tensor, block_shape, padding, message):
    with pytest.raises(ValueError, match=message):
        TensorDescriptor.from_tensor(tensor, block_shape, padding)


def test_ragged_descriptors_clip_to_the_batch():
    @tilery.jit
    def kernel(source, destination):
        block = load_ragged(source, 1, 2, [0, 0])
        store_ragged(destination, 3, 3, [0, 0], block)
        atomic_add_ragged(destination, 0, 1, [0, 0], block)

    source, out = torch.arange(8.0).repeat_interleave(4).reshape(8, 4), torch.full((8, 4), 9.0)
    kernel[(1,)](create_ragged_descriptor(source, [4, 4]), create_ragged_descriptor(out, [4, 4]))
    assert out[:, 3].tolist() == [10, 9, 9, 1, 2, 0, 9, 9]


def test_a_bare_pointer_may_pose_as_its_own_storage():
    array = np.zeros(2, np.int32)

    class Second:
        dtype = tl.int32

        def data_ptr(self):
            return array.ctypes.data + 4

        def untyped_storage(self):
            return self

    kernel("tl.store(out, n)")[(1,)](Second(), 7)
    assert array.tolist() == [0, 7]


@pytest.mark.parametrize(
    "dtype",
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 float8_e4m3fn "
    "float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz".split(),
)
def test_a_plain_tensor_is_read_as_a_subclass_is(dtype):
    """The first goes through DLPack's C functions, and the second through its Python members."""
    whole = torch.empty(64, dtype=getattr(torch, dtype))
    for view in (whole, whole[1:], whole[16:]):
        assert _core.argument_spec(view, True) == _core.argument_spec(view.as_subclass(Subclass), True)
