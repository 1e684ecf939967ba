"""Gives PyTorch's CPU operators the types that CUDA's compute in, so that they can serve as a kernel's reference."""

from __future__ import annotations

from typing import Any

import torch

from ._patching import patch

# On the CPU these sum the gradients of 16-bit weights in 16 bits. CUDA's use 32.
_SUMMED_IN_FP32 = (torch.layer_norm, torch.group_norm, torch.nn.functional.layer_norm, torch.nn.functional.group_norm)

_PRODUCTS = (torch.mm, torch.bmm, torch.addmm, torch.baddbmm)

# CUDA's autocast runs these in fp32, and the CPU's does not.
_AUTOCAST_TO_FP32 = frozenset(
    "acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow __pow__ __rpow__ softplus "
    "layer_norm group_norm norm normalize cosine_similarity dist pdist renorm logsumexp softmax softmin log_softmax "
    "cumprod cumsum sum linalg_vector_norm linalg_matrix_norm linalg_norm".split()
)


def _widened(value: Any) -> Any:
    return value.float() if isinstance(value, torch.Tensor) and value.dtype in (torch.half, torch.bfloat16) else value


def call(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if func in _PRODUCTS and kwargs.get("out_dtype"):  # which only CUDA's take
        dtype = kwargs.pop("out_dtype")
        args = [arg.to(dtype) for arg in args]
    autocast = (
        getattr(func, "__name__", None) in _AUTOCAST_TO_FP32
        and torch.is_autocast_enabled("cuda")
        and kwargs.get("out") is None
    )
    if not autocast and not (func in _SUMMED_IN_FP32 and args):
        return func(*args, **kwargs)
    result = func(*map(_widened, args), **{key: _widened(arg) for key, arg in kwargs.items()})
    return result if autocast else result.to(args[0].dtype)


def install() -> None:
    """CUDA's autocast drives the CPU's, which does the casting. Its own state is kept too, since libraries ask."""

    @patch(torch.autocast, "__init__")
    def create(original: Any, self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        self._for_cuda = device_type == "cuda"
        if self._for_cuda:
            device_type, dtype = "cpu", dtype or torch.get_autocast_dtype("cuda")
        original(self, device_type, dtype, *args, **kwargs)

    def set_state(enabled: bool, dtype: torch.dtype) -> None:
        torch.set_autocast_enabled("cuda", enabled)
        torch.set_autocast_dtype("cuda", dtype)

    @patch(torch.autocast, "__enter__")
    def enter(original: Any, self: Any) -> Any:
        entered = original(self)
        if self._for_cuda:
            self._cuda_before = torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")
            set_state(self._enabled, self.fast_dtype)
        return entered

    @patch(torch.autocast, "__exit__")
    def leave(original: Any, self: Any, *exception: Any) -> Any:
        if self._for_cuda:
            set_state(*self._cuda_before)
        return original(self, *exception)

    @patch(torch.amp.autocast_mode, "_cast")
    def cast_inputs(original: Any, value: Any, device_type: str, dtype: torch.dtype) -> Any:
        return original(value, "cpu" if device_type == "cuda" else device_type, dtype)
