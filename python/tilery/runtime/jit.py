"""@jit, and the function that it makes: its parameters, its cache of kernels, and the way into a launch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import copy_context
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from .. import _core, knobs
from .._diagnostics import USER_ERRORS, hide_frames
from ._async_compile import FutureKernel, active_mode
from ._callable import ConstexprFunction, JITCallable, constexpr_function
from ._types import annotation_name, type_canonicalisation_dict
from ._wrappers import MockTensor, TensorWrapper, reinterpret

if TYPE_CHECKING:
    import inspect

    from ._dependencies import UsedGlobal, Watch
    from ._specialization import Specialization

__all__ = [
    "ConstexprFunction",
    "JITCallable",
    "JITFunction",
    "KernelInterface",
    "KernelParam",
    "MockTensor",
    "TensorWrapper",
    "constexpr_function",
    "jit",
    "mangle_type",
    "reinterpret",
    "type_canonicalisation_dict",
]

T = TypeVar("T")


class KernelParam:
    """A parameter of a kernel, and what its declaration says about it."""

    def __init__(
        self, num: int, param: inspect.Parameter, do_not_specialize: bool, do_not_specialize_on_alignment: bool
    ) -> None:
        self.num = num
        self.name = param.name
        self.default = param.default
        self.has_default = param.default is not param.empty
        self.do_not_specialize = do_not_specialize
        self.do_not_specialize_on_alignment = do_not_specialize_on_alignment
        self.annotation = "" if param.annotation is param.empty else annotation_name(param.annotation)
        element = self.annotation.removeprefix("*k").removeprefix("*")
        self.annotation_type = self.annotation if element in type_canonicalisation_dict else ""
        self.is_constexpr = "constexpr" in self.annotation
        self.is_const = not self.is_constexpr and ("const" in self.annotation or self.annotation.startswith("*k"))
        self._is_variadic = param.kind is param.VAR_POSITIONAL

    def _declaration(self) -> tuple[Any, ...]:
        """As _core.Launcher takes it."""
        from ._arguments import hinted

        type = self.annotation_type
        specs = None if not type else hinted(type) if type[0] in "*iu" and type != "u1" else (type, type)
        rules = (self.is_constexpr, self.is_const, not self.do_not_specialize, not self.do_not_specialize_on_alignment)
        return self.name, *rules, specs, *([self.default] if self.has_default else [])


def mangle_type(arg: Any, specialize: bool = False) -> Any:
    """The type that an unannotated parameter has for this argument, as a signature spells it."""
    from ._specialization import read_spec

    return read_spec(_core.argument_spec(arg, specialize), arg, (), {}, {})


class KernelInterface(Generic[T]):
    """Anything that launches as `kernel[grid](...)`."""

    __iter__ = None  # or Python would iterate for ever, through __getitem__

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define run")

    def warmup(self, *args: Any, grid: Any, **kwargs: Any) -> Any:
        """Compiles for these arguments, and runs nothing. A dtype of PyTorch can stand for a tensor."""
        try:
            return self.run(*map(MockTensor.wrap_dtype, args), grid=grid, warmup=True, **kwargs)
        except USER_ERRORS as error:
            hide_frames(error)
            raise

    def __getitem__(self, grid: Any) -> Any:
        return partial(self.run, grid=grid, warmup=False)


class JitFunctionInfo(NamedTuple):
    module: str
    name: str
    jit_function: JITFunction[Any]


class _DeviceCache(NamedTuple):
    kernels: dict[str, Any]
    keys: dict[Any, str]  # from the launcher's key, which is quick to make, to the one that can be stored


class _DeviceCaches(dict[Any, _DeviceCache]):
    def __missing__(self, device: Any) -> _DeviceCache:
        # The host is device 0 to the driver, and "cpu" to PyTorch.
        return self[0] if device == "cpu" else self.setdefault(device, _DeviceCache({}, {}))


class JITFunction(_core.Launchable, JITCallable, KernelInterface[T]):
    """A kernel, or a function that kernels call. It is compiled once for each specialization of its arguments."""

    def __init__(
        self,
        fn: Callable[..., Any],
        version: Any = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[[Any], str] | None = None,
        launch_metadata: Callable[..., dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(fn)
        if not self._is_library:
            self._check_source()
        self.module = fn.__module__
        self.version = version
        self.do_not_specialize = _as_list(do_not_specialize)
        self.do_not_specialize_on_alignment = _as_list(do_not_specialize_on_alignment)
        self.debug = debug
        self.noinline = noinline
        self.launch_metadata = launch_metadata
        self.pre_run_hooks: list[Callable[..., Any]] = []
        self.device_caches = _DeviceCaches()
        self.used_global_vals: dict[tuple[str, int], tuple[Any, dict[str, Any]]] = {}
        self._repr = repr
        self._used_globals: dict[tuple[int, str], UsedGlobal] = {}
        self._compiled_callees: list[Watch] = []
        self._watched: list[Watch] = []  # both of those, as the launcher checks them

    def _check_source(self) -> None:
        if not self._lines:
            raise ValueError(
                f"cannot read the source of {self.__qualname__} from {self._definition.__code__.co_filename}: "
                "@jit functions should be defined in a Python file or a notebook cell"
            )

    @cached_property
    def params(self) -> list[KernelParam]:
        lists = (self.do_not_specialize, self.do_not_specialize_on_alignment)
        return [
            KernelParam(num, param, *(num in listed or name in listed for listed in lists))
            for num, (name, param) in enumerate(self.signature.parameters.items())
        ]

    @cached_property
    def arg_names(self) -> list[str]:
        return list(self.signature.parameters)

    @cached_property
    def constexprs(self) -> list[int]:
        return [param.num for param in self.params if param.is_constexpr]

    def is_gluon(self) -> bool:
        return False

    def repr(self, specialization: Any) -> str:
        """The name of the kernel for a specialization."""
        return self.__name__ if self._repr is None else self._repr(specialization)

    def add_pre_run_hook(self, hook: Callable[..., Any]) -> None:
        """Has `hook` called with the arguments of each launch, before anything else."""
        if not callable(hook):
            raise TypeError(f"a hook must be callable, not {hook!r}")
        self.pre_run_hooks.append(hook)

    @cached_property
    def _launcher(self) -> _core.Launcher:
        variadic = next((param.num for param in self.params if param._is_variadic), -1)
        return _core.Launcher(self.__name__, tuple(p._declaration() for p in self.params), variadic, self._watched)

    # `fn[grid]` goes straight to the launcher, unless `run` has hooks to call or is no longer `_plain_run`.
    _getitem_through_run = KernelInterface.__getitem__

    def run(self, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        try:
            for hook in self.pre_run_hooks:
                hook(*args, **kwargs)
            try:
                return self._launcher.launch(self, grid, warmup, *args, **kwargs)
            except ValueError as error:
                return self._recover(error, grid, warmup, args, kwargs)
        except USER_ERRORS as error:
            hide_frames(error)
            raise

    def _recover(self, error: BaseException, grid: Any, warmup: bool, args: Any, kwargs: Any) -> Any:
        """Launches again on copies if `error` is about device arrays that may be copied. Otherwise raises it."""
        from . import _staging

        def launch(args: Any, kwargs: Any) -> Any:
            return self._launcher.launch(self, grid, warmup, *args, **kwargs)

        try:
            if not _staging.can_retry(error, warmup):
                raise error
            return _staging.retry(launch, (args, kwargs), warmup)
        except USER_ERRORS as failure:
            hide_frames(failure)
            raise
        finally:
            del error  # or it would hold the arguments in a cycle, through this frame

    def preload(self, specialization_data: str) -> Any:
        """Compiles the specialization that `knobs.runtime.jit_cache_hook` was once told about."""
        from . import _placement
        from ._specialization import Specialization, was_for_gpu

        device = _placement.choose_device(_placement.NO_DEVICE if was_for_gpu(specialization_data) else _placement.HOST)
        backend = _placement.backend_for(device)
        specialization = Specialization.loads(specialization_data, self, backend)
        self._revalidate()
        return self._kernel_for(specialization, specialization.key(self, backend), backend, device, warmup=True)

    def _specialize(self, key: tuple[Any, ...], values: tuple[Any, ...], warmup: bool, kwargs: Any) -> Any:
        """The launcher calls this when its key is new."""
        from . import _placement
        from ._specialization import Specialization

        device = key[-1]
        backend = _placement.backend_for(device)
        options = backend.parse_options(kwargs | {"debug": knobs.runtime.debug or kwargs.get("debug", self.debug)})
        for name in kwargs:
            if name not in vars(options) and name not in self.arg_names:
                raise _unknown_keyword(self, name, options)
        specialization = Specialization.from_key(self, key, values, options)
        text = specialization.key(self, backend)
        kernel = self._kernel_for(specialization, text, backend, device, warmup)
        if isinstance(kernel, FutureKernel) and not warmup:
            kernel = kernel.result()
        if kernel is not None:
            self.device_caches[max(device, 0)].keys[key] = text
        return kernel

    def _kernel_for(self, specialization: Specialization, key: str, backend: Any, device: int, warmup: bool) -> Any:
        from ..compiler.compiler import ASTSource, _compile

        index = max(device, 0)
        kernels = self.device_caches[index].kernels
        if key in kernels:
            return kernels[key]
        if self._call_hook(knobs.runtime.jit_cache_hook, specialization, key, device, warmup):
            return None
        source = ASTSource(self, specialization.signature, specialization.constants, specialization.attrs)
        build = partial(_compile, source, backend, vars(specialization.options), None if device < 0 else device)
        callees = self._callees

        def enter(kernel: Any) -> None:
            self._remember(callees, source._used_globals)
            kernels[key] = kernel
            self._call_hook(knobs.runtime.jit_post_compile_hook, specialization, key, device, warmup)

        if mode := active_mode.get():
            return mode.submit((self, index, key), partial(copy_context().run, build), enter)
        enter(kernel := build())
        return kernel

    def _call_hook(self, hook: Any, specialization: Specialization, key: str, device: int, warmup: bool) -> Any:
        if not hook:
            return None
        shown = ("num_warps", "num_ctas", "num_stages", "enable_fp_fusion", "launch_cooperative_grid")
        options = {name: getattr(specialization.options, name) for name in shown}
        types = ", ".join(f"{name}: {type}" for name, type in specialization.signature.items())
        details = {
            "key": key,
            "signature": specialization.signature,
            "device": max(device, 0),
            "constants": specialization.constants,
            "configs": [specialization.attrs],
            "extern_libs": specialization.options.extern_libs,
            "specialization_data": specialization.dumps(self, key, device >= 0),
            "is_warmup": warmup,
        }
        return hook(
            key=key,
            repr=f"{self.__qualname__}[{', '.join(f'{name}={value}' for name, value in options.items())}]({types})",
            fn=JitFunctionInfo(self.module, self.__qualname__, self),
            compile=details | options,
            is_manual_warmup=warmup,
            already_compiled=False,
        )

    def _remember(self, callees: list[Watch], used_globals: list[UsedGlobal]) -> None:
        self._compiled_callees = callees
        for used in used_globals:
            self._used_globals.setdefault((id(used.watch.holder), used.name), used)
        known = list(self._used_globals.values())
        self._watched[:] = [
            *callees,
            *(watch for used in known for watch in used.watches()),
        ]
        self.used_global_vals = {(g.name, id(g.namespace)): (g.watch.value, g.namespace) for g in known}

    def _revalidate(self) -> None:
        """The launcher calls this when a watched object is no longer in its place."""
        if not all(watch.holds() for watch in self._compiled_callees):
            self.device_caches.clear()
            self._used_globals.clear()
            self._compiled_callees = []
        for used in list(self._used_globals.values()):
            used.check(self.__name__)
        self._remember(self._compiled_callees, [])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from ..compiler._frontend import call_jit

        return call_jit(self, args, kwargs)

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts with no kernels."""
        state = vars(self) | {"device_caches": _DeviceCaches(), "_used_globals": {}}
        state.update(_callees=[], _compiled_callees=[], _watched=[])
        state.pop("_launcher", None)
        # Inductor takes out the Python function, to send the rest between processes.
        return state | ({"_definition": None, "_lines": None} if self.fn is None else {"hash": None})

    def __deepcopy__(self, memo: Any) -> JITFunction[T]:
        return self  # as for any other function

    def __repr__(self) -> str:
        return f"JITFunction({self.module}:{self.__qualname__})"


_plain_run = JITFunction.run


def _as_list(names: Iterable[int | str] | None) -> list[int | str]:
    return [names] if isinstance(names, str) else list(names or ())


def _unknown_keyword(fn: JITFunction[Any], name: str, options: Any) -> KeyError:
    import difflib

    close = difflib.get_close_matches(name, [*fn.arg_names, *vars(options)], n=1)
    advice = f"; did you mean {close[0]}?" if close else ""
    return KeyError(f"{fn.__name__}: unrecognised keyword {name} is neither a parameter nor a launch option{advice}")


def jit(
    fn: Callable[..., Any] | None = None,
    *,
    version: Any = None,
    repr: Callable[[Any], str] | None = None,
    launch_metadata: Callable[..., dict[str, Any]] | None = None,
    do_not_specialize: Iterable[int | str] | None = None,
    do_not_specialize_on_alignment: Iterable[int | str] | None = None,
    debug: bool | None = None,
    noinline: bool | None = None,
) -> Any:
    """Makes a function of the kernel language, to launch as `fn[grid](...)` or to call from another.

    repr: gives a specialization's name, from its `signature` and `constants`.
    launch_metadata: gives what launch hooks are told, from (grid, metadata, arguments by name).
    do_not_specialize: parameters, by name or position, whose values never cause another compilation.
    do_not_specialize_on_alignment: parameters whose divisibility by 16 never does.
    debug: turns on device assertions and checks for overflow.
    """
    options = {name: value for name, value in dict(locals()).items() if name != "fn"}
    return partial(JITFunction, **options) if fn is None else JITFunction(fn, **options)
