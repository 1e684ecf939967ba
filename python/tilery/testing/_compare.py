"""Checks for tests."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from .._settings import settings
from ..runtime._wrappers import is_torch_tensor

Tolerance = float | Callable[[Any], float] | None


def _to_numpy(values: Any) -> Any:
    import numpy

    if is_torch_tensor(values):
        values = values.detach().cpu()
        return (values.double() if values.is_floating_point() else values).numpy()
    values = numpy.asarray(values)
    return values.astype(numpy.float64) if values.dtype.type.__module__ == "ml_dtypes" else values


def assert_close(x: Any, y: Any, atol: Tolerance = None, rtol: Tolerance = None, err_msg: str = "") -> None:
    """Raises unless |x - y| <= atol + rtol * |y|, with NaNs equal.

    The defaults are 0.01 and 0. A tolerance may be a function of x's dtype.
    """
    import numpy

    actual, expected = _to_numpy(x), _to_numpy(y)

    def bound(tolerance: Tolerance, default: float) -> float:
        if callable(tolerance):
            return tolerance(getattr(x, "dtype", actual.dtype))
        return default if tolerance is None else tolerance

    numpy.testing.assert_allclose(actual, expected, rtol=bound(rtol, 0), atol=bound(atol, 0.01), err_msg=err_msg)


def cuda_memcheck(**target_kwargs: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes a test fail on any access out of bounds, whatever the settings, when its keywords include these."""

    def decorator(test: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(test)
        def checked(*args: Any, **kwargs: Any) -> Any:
            with settings(bounds="raise" if target_kwargs.items() <= kwargs.items() else None):
                return test(*args, **kwargs)

        return checked

    return decorator
