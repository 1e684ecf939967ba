"""Reading and writing memory: through pointers, block pointers and descriptors, and atomically."""

from __future__ import annotations

from typing import Any

from ._builtin import builtin, must_use_result
from ._constants import _unwrap_if_constexpr, constexpr
from ._values import _tensor_member_fn, block_pointer, tensor, tensor_descriptor


def _refuse_options(pointer: Any, **options: Any) -> None:
    is_block = isinstance(pointer, block_pointer)
    for name, value in options.items():
        if _unwrap_if_constexpr(value) is not None and (is_block or value):
            advice = "use boundary_check and padding_option" if is_block else "use a mask, or tl.make_block_ptr"
            raise ValueError(f"`{name}` does not apply to {'a block pointer' if is_block else 'pointers'}: {advice}")


@builtin
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: Any = "",
    cache_modifier: Any = "",
    eviction_policy: Any = "",
    volatile: Any = False,
    _semantic: Any = None,
) -> tensor:
    """The values at `pointer`. Lanes where `mask` is false read nothing, and give `other`.

    A block pointer takes `boundary_check` instead, the axes on which the block may leave the tensor, and
    `padding_option`, "zero" or "nan". The last three arguments tell a GPU how to use its caches.
    """
    access = cache_modifier, eviction_policy, volatile
    if isinstance(pointer, block_pointer):
        _refuse_options(pointer, mask=mask, other=other)
        return _semantic.block_load(pointer._window, boundary_check, padding_option, access)
    _refuse_options(pointer, boundary_check=boundary_check, padding_option=padding_option)
    return _semantic.load(pointer, mask, other, access)


@_tensor_member_fn
@builtin
def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: Any = "",
    eviction_policy: Any = "",
    _semantic: Any = None,
) -> None:
    """Writes `value`, cast to the pointers' element type, where `mask` is true. See `load` for the rest."""
    access = cache_modifier, eviction_policy, False
    if isinstance(pointer, block_pointer):
        _refuse_options(pointer, mask=mask)
        _semantic.block_store(pointer._window, value, boundary_check, access)
    else:
        _refuse_options(pointer, boundary_check=boundary_check)
        _semantic.store(pointer, value, mask, access)


@builtin
def make_block_ptr(
    base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any, _semantic: Any = None
) -> block_pointer:
    """A window of `block_shape` at `offsets` in a tensor. `order` lists the axes, the most contiguous first."""
    parts = _semantic.make_block_ptr((base, shape, strides, offsets, block_shape), order)
    extents = _unwrap_if_constexpr(block_shape)
    extents = extents if hasattr(extents, "__len__") else [extents]
    return block_pointer(*parts, constexpr(tuple(map(int, extents))))  # type: ignore[call-arg]


@must_use_result("A block pointer never moves in place: assign the new one that tl.advance gives.")
@_tensor_member_fn
@builtin
def advance(base: Any, offsets: Any, _semantic: Any = None) -> block_pointer:
    """The block pointer moved by `offsets` elements."""
    if not isinstance(base, block_pointer):
        raise TypeError(f"advance takes a block pointer, not {base!r}: move plain pointers with `+`")
    return base._with_parts([*_semantic.advance(base._window, offsets), base._window[-1]])


for _method in (store, advance):
    setattr(block_pointer, _method.__name__, _method)


@builtin
def make_tensor_descriptor(
    base: Any, shape: Any, strides: Any, block_shape: Any, padding_option: Any = "zero", _semantic: Any = None
) -> tensor_descriptor:
    """Describes a tensor of up to five axes. Its last stride is 1; `base` and the others are 16-byte aligned."""
    return tensor_descriptor(*_semantic.make_descriptor((base, shape, strides, (), block_shape), padding_option)[:3])


@builtin
def load_tensor_descriptor(desc: Any, offsets: Any, _semantic: Any = None) -> tensor:
    """The same as `desc.load(offsets)`."""
    return desc.load(offsets)


@builtin
def store_tensor_descriptor(desc: Any, offsets: Any, value: Any, _semantic: Any = None) -> None:
    """The same as `desc.store(offsets, value)`."""
    desc.store(offsets, value)


@_tensor_member_fn
@builtin
def atomic_cas(pointer: Any, cmp: Any, val: Any, sem: Any = None, scope: Any = None, _semantic: Any = None) -> tensor:
    """Atomically writes `val` where memory holds the bits of `cmp`, and gives what was there. See `atomic_add`."""
    return _semantic.atomic_cas(pointer, cmp, val, sem, scope)


def _atomic(kind: str, effect: str) -> Any:
    def atomic(
        pointer: Any, val: Any, mask: Any = None, sem: Any = None, scope: Any = None, _semantic: Any = None
    ) -> tensor:
        return _semantic.atomic(kind, pointer, val, mask, sem, scope)

    atomic.__name__ = atomic.__qualname__ = f"atomic_{kind}"
    atomic.__doc__ = f"""Atomically replaces each x at `pointer` with {effect}, and gives the old values.

    `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope` is "gpu" (the default), "cta" or "sys".
    """
    return _tensor_member_fn(builtin(atomic))


atomic_add = _atomic("add", "`x + val`")
atomic_max = _atomic("max", "`max(x, val)`")
atomic_min = _atomic("min", "`min(x, val)`")
atomic_and = _atomic("and", "`x & val`")
atomic_or = _atomic("or", "`x | val`")
atomic_xor = _atomic("xor", "`x ^ val`")
atomic_xchg = _atomic("xchg", "`val`")
