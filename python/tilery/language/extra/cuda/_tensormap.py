"""Triton 3.2's spelling of device-made descriptors, on top of `make_tensor_descriptor`.

The 128 bytes of a tensor map hold int64 fields: the layout's version, the base address, the rank, then the
extents. These maps are contiguous, so the strides follow from the extents.
"""

from __future__ import annotations

from typing import Any

from ....runtime.jit import jit
from ... import core

_VERSION = core.constexpr(1)


@jit
def _fields(desc_ptr: Any) -> Any:
    return desc_ptr.to(core.pointer_type(core.int64))


@jit
def _write_map(desc_ptr: Any, base: Any, extents: Any) -> Any:
    fields = _fields(desc_ptr)
    core.store(fields, _VERSION)
    core.store(fields + 1, base.to(core.int64))
    core.store(fields + 2, len(extents))
    for axis in core.static_range(len(extents)):
        core.store(fields + 3 + axis, extents[axis])


@jit
def _read_map(desc_ptr: Any, block_shape: Any, dtype: core.constexpr) -> Any:
    core.static_assert(len(block_shape) == 1 or len(block_shape) == 2, "a tensor map has one or two dimensions")
    fields = _fields(desc_ptr)
    is_valid = (core.load(fields) == _VERSION) & (core.load(fields + 2) == len(block_shape))
    core.device_assert(is_valid, "the descriptor is not a tensor map of this rank")
    base = core.load(fields + 1).to(core.pointer_type(dtype))
    rows = core.load(fields + 3).to(core.int32)
    if len(block_shape) == 1:
        return core.make_tensor_descriptor(base, [rows], [1], block_shape)
    else:
        columns = core.load(fields + 4)
        return core.make_tensor_descriptor(base, [rows, columns.to(core.int32)], [columns, 1], block_shape)


@jit
def experimental_device_tensormap_create1d(
    desc_ptr: Any, global_address: Any, load_size: Any, global_size: Any, element_ty: Any
) -> Any:
    """Writes a map of `global_size` elements at `desc_ptr`. Each load and store gives its own block and type."""
    _write_map(desc_ptr, global_address, [global_size])


@jit
def experimental_device_tensormap_create2d(
    desc_ptr: Any, global_address: Any, load_size: Any, global_size: Any, element_ty: Any
) -> Any:
    """Writes a map of a row-major matrix, whose shape is `global_size`, at `desc_ptr`."""
    core.static_assert(len(load_size) == 2 and len(global_size) == 2, "load_size and global_size need two extents")
    _write_map(desc_ptr, global_address, global_size)


@jit
def experimental_tensormap_fenceproxy_acquire(desc_ptr: Any) -> Any:
    """Makes a map that this program has just written safe to use."""
    core.debug_barrier()


@jit
def _experimental_descriptor_load(desc_pointer: Any, offsets: Any, shape: Any, dtype: Any) -> Any:
    """Reads a block through a tensor map, with zeros outside the tensor."""
    return _read_map(desc_pointer, shape, dtype).load(offsets)


@jit
def _experimental_descriptor_store(desc_pointer: Any, value: Any, offsets: Any) -> Any:
    """Writes the part of a block that lies inside a tensor map's tensor."""
    _read_map(desc_pointer, value.shape, value.dtype).store(offsets, value)
