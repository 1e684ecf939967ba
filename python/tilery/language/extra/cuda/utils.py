"""Special registers, the launch's size, and conversions for the float8e4b15 format."""

from typing import Any

from ... import core

_WARP_SIZE = 32


@core.extern
def globaltimer(_semantic: Any = None) -> Any:
    """The time in nanoseconds, as int64."""
    text = "mov.u64 $0, %globaltimer;"
    return core.inline_asm_elementwise(text, "=l", [], core.int64, is_pure=False, pack=1, _semantic=_semantic)


@core.extern
def smid(_semantic: Any = None) -> Any:
    """The index of the multiprocessor, or of the CPU thread, that runs this program."""
    text = "mov.u32 $0, %smid;"
    return core.inline_asm_elementwise(text, "=r", [], core.int32, is_pure=True, pack=1, _semantic=_semantic)


@core.builtin
def num_warps(_semantic: Any = None) -> Any:
    """The launch's `num_warps`, as a constant."""
    return core.constexpr(_semantic.options.num_warps)


@core.builtin
def num_threads(_semantic: Any = None) -> Any:
    """How many GPU threads run one program, as a constant."""
    return core.constexpr(_semantic.options.num_warps * _WARP_SIZE)


@core.builtin
def convert_custom_float8_sm80(arg: Any, dst_ty: Any, fp_downcast_rounding: Any = None, _semantic: Any = None) -> Any:
    """Converts to or from float8e4b15, as `arg.to(dst_ty)` does."""
    dtype = core._unwrap_if_constexpr(dst_ty).scalar
    rounding = None if arg.dtype.is_fp8e4b15() else fp_downcast_rounding
    return core.cast(arg, dtype, fp_downcast_rounding=rounding, _semantic=_semantic)


convert_custom_float8_sm70 = convert_custom_float8_sm80
