"""Compiling on an executor, so that many warm-ups overlap."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

active_mode: ContextVar[AsyncCompileMode | None] = ContextVar("async compile mode", default=None)


class FutureKernel:
    """A kernel that may still be compiling. It enters its function's cache when its result is first taken."""

    def __init__(self, finalize_compile: Callable[[Any], None], future: Future[Any]) -> None:
        self.finalize_compile = finalize_compile
        self.future = future
        self.kernel: Any = None

    def result(self, ignore_errors: bool = False) -> Any:
        if self.kernel is None and not (ignore_errors and self.future.exception()):
            self.kernel = self.future.result()
            self.finalize_compile(self.kernel)
        return self.kernel


class AsyncCompileMode:
    """Inside this context `warmup` returns a FutureKernel at once. Leaving it waits for them all."""

    def __init__(self, executor: Executor, *, ignore_errors: bool = False) -> None:
        self.executor = executor
        self.ignore_errors = ignore_errors
        self.future_kernels: dict[Hashable, FutureKernel] = {}

    def submit(self, key: Hashable, compile_fn: Callable[[], Any], finalize_fn: Callable[[Any], None]) -> FutureKernel:
        if key not in self.future_kernels:
            self.future_kernels[key] = FutureKernel(finalize_fn, self.executor.submit(compile_fn))
        return self.future_kernels[key]

    def __enter__(self) -> Self:
        if active_mode.get() is not None:
            raise RuntimeError("an AsyncCompileMode is already active, and they do not nest")
        active_mode.set(self)
        return self

    def __exit__(self, exc_type: type[BaseException] | None, *details: Any) -> None:
        active_mode.set(None)
        for kernel in self.future_kernels.values():
            kernel.result(self.ignore_errors or exc_type is not None)
