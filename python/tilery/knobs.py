"""Triton's knobs: each follows its environment variable until it is assigned."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self


class Env:
    """Assigning `knobs.env` to a knob makes it follow its variable again."""


env = Env()
propagate_env = True  # whether assigning a knob also sets its variable, for child processes

_revision = 0  # tells a launch that what it remembers of the knobs is stale


def _changed() -> None:
    global _revision
    _revision += 1


def _is_true(text: str) -> bool:
    return text.lower() in ("1", "true", "y", "yes", "on")


def _put_variable(name: str, text: str | None) -> None:
    if text is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = text


class env_base:
    """A knob. Subclasses say how the text of its variable is read."""

    def __init__(self, key: str, default: Any = None) -> None:
        self.key = key
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def _parse(self, text: str) -> Any:
        return text

    def get(self) -> Any:
        if (text := os.environ.get(self.key)) is not None:
            return self._parse(text)
        return self.default() if callable(self.default) else self.default

    def __get__(self, group: base_knobs | None, owner: type | None = None) -> Any:
        if group is None:
            return self
        return vars(group)[self.name] if self.name in vars(group) else self.get()

    def __set__(self, group: base_knobs, value: Any) -> None:
        if isinstance(value, Env):
            self.__delete__(group)
            return
        vars(group)[self.name] = value
        if propagate_env and isinstance(value, int | str | None):
            _put_variable(self.key, None if value is None else str(int(value) if isinstance(value, bool) else value))

    def __delete__(self, group: base_knobs) -> None:
        vars(group).pop(self.name, None)
        _changed()


env_str = env_opt_str = env_base


class env_opt_bool(env_base):
    def _parse(self, text: str) -> bool:
        return _is_true(text)


class env_bool(env_opt_bool):
    def __init__(self, key: str, default: bool = False) -> None:
        super().__init__(key, default)


class env_int(env_base):
    def __init__(self, key: str, default: int = 0) -> None:
        super().__init__(key, default)

    def _parse(self, text: str) -> int:
        try:
            return int(text)
        except ValueError:
            raise RuntimeError(f"{self.key} must be an integer, not {text!r}") from None


class env_class(env_base):
    def __init__(self, key: str, type: str) -> None:
        super().__init__(key)
        self.type = type

    def _parse(self, text: str) -> type:
        import pkgutil

        found = pkgutil.resolve_name(text) if ":" in text else None
        if not isinstance(found, type) or all(base.__name__ != self.type for base in found.__mro__):
            raise RuntimeError(f"{self.key} must name a subclass of {self.type} as MODULE:CLASS, not {text!r}")
        return found


class NvidiaTool(NamedTuple):
    path: str
    version: str


class env_nvidia_tool(env_base):
    """A program of the CUDA toolkit, which is searched for unless the knob gives its place."""

    def __init__(self, binary: str) -> None:
        super().__init__(f"TRITON_{binary.replace('-', '_').upper()}_PATH")
        self.binary = binary

    def _chosen(self, group: base_knobs) -> str | None:
        return super().__get__(group) or None

    def __get__(self, group: base_knobs | None, owner: type | None = None) -> Any:
        if group is None:
            return self
        from .backends.nvidia._toolkit import find

        tool = find(self, self._chosen(group))
        return NvidiaTool(tool.path, "{}.{}".format(*tool.release))


class base_knobs:
    """A group of knobs."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        _changed()

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        _changed()

    @property
    def knob_descriptors(self) -> dict[str, env_base]:
        return {name: member for name, member in vars(type(self)).items() if isinstance(member, env_base)}

    @property
    def knobs(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.knob_descriptors}

    def copy(self) -> Self:
        twin = type(self)()
        vars(twin).update(vars(self))
        return twin

    def reset(self) -> Self:
        for knob in self.knob_descriptors.values():
            knob.__delete__(self)
        return self

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Undoes, at its end, every change to these knobs and their variables."""
        assigned = dict(vars(self))
        variables = [(knob.key, os.environ.get(knob.key)) for knob in self.knob_descriptors.values()]
        try:
            yield
        finally:
            self.__dict__ = assigned
            for name, text in variables:
                _put_variable(name, text)


class HookChain:
    """Calls the functions that were added to it."""

    def __init__(self, reversed: bool = False) -> None:
        self.calls: list[Callable[..., Any]] = []
        self.reversed = reversed

    def add(self, func: Callable[..., Any]) -> None:
        if func not in self.calls:
            self.calls = [*self.calls, func]
        _changed()

    def remove(self, func: Callable[..., Any]) -> None:
        self.calls = [call for call in self.calls if call != func]
        _changed()

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for call in self.calls[:: -1 if self.reversed else 1]:
            call(*args, **kwargs)


class CompileTimes(NamedTuple):
    """What `compilation.listener` is told, in microseconds."""

    ir_initialization: int
    lowering_stages: list[tuple[str, int]]
    store_results: int

    @property
    def total_lowering(self) -> int:
        return sum(time for _, time in self.lowering_stages)

    @property
    def total(self) -> int:
        return self.ir_initialization + self.total_lowering + self.store_results


class _env_cache_dir(env_base):
    def __get__(self, group: base_knobs | None, owner: type | None = None) -> Any:
        from . import _settings

        return (group and _settings.read("cache_dir")) or super().__get__(group) or self.default()


class cache_knobs(base_knobs):
    home_dir = env_str("TRITON_HOME", lambda: os.path.expanduser("~/"))
    dir = _env_cache_dir("TRITON_CACHE_DIR", lambda: cache.get_triton_dir("cache"))
    dump_dir = env_str("TRITON_DUMP_DIR", lambda: cache.get_triton_dir("dump"))
    override_dir = env_str("TRITON_OVERRIDE_DIR", lambda: cache.get_triton_dir("override"))
    manager_class = env_class("TRITON_CACHE_MANAGER", "CacheManager")
    remote_manager_class = env_class("TRITON_REMOTE_CACHE_BACKEND", "RemoteCacheBackend")

    def get_triton_dir(self, dirname: str) -> str:
        return os.path.join(self.home_dir, ".triton", dirname)


class runtime_knobs(base_knobs):
    debug = env_bool("TRITON_DEBUG")
    interpret = env_bool("TRITON_INTERPRET")
    override_arch = env_opt_str("TRITON_OVERRIDE_ARCH")
    jit_cache_hook: Any = None
    jit_post_compile_hook: Any = None
    kernel_load_start_hook: Any = HookChain()
    kernel_load_end_hook: Any = HookChain(reversed=True)
    launch_enter_hook: Any = HookChain()
    launch_exit_hook: Any = HookChain(reversed=True)
    add_stages_inspection_hook: Any = None


class language_knobs(base_knobs):
    default_fp_fusion = env_bool("TRITON_DEFAULT_FP_FUSION", True)
    fp32_default = env_opt_str("TRITON_F32_DEFAULT")


class compilation_knobs(base_knobs):
    allow_non_constexpr_globals = env_bool("TRITON_ALLOW_NON_CONSTEXPR_GLOBALS")
    always_compile = env_bool("TRITON_ALWAYS_COMPILE")
    disable_line_info = env_bool("TRITON_DISABLE_LINE_INFO")
    dump_ir = env_bool("TRITON_KERNEL_DUMP")
    dump_ir_extract_di_local_variables = env_bool("LLVM_EXTRACT_DI_LOCAL_VARIABLES")
    enable_asan = env_bool("TRITON_ENABLE_ASAN")
    front_end_debugging = env_bool("TRITON_FRONT_END_DEBUGGING")
    instrumentation_mode = env_str("TRITON_INSTRUMENTATION_MODE", "")
    override = env_bool("TRITON_KERNEL_OVERRIDE")
    store_binary_only = env_bool("TRITON_STORE_BINARY_ONLY")
    use_ir_loc = env_opt_str("USE_IR_LOC")
    listener: Any = None


class autotuning_knobs(base_knobs):
    cache = env_bool("TRITON_CACHE_AUTOTUNING")
    print = env_bool("TRITON_PRINT_AUTOTUNING")


class redis_knobs(base_knobs):
    host = env_str("TRITON_REDIS_HOST", "localhost")
    port = env_int("TRITON_REDIS_PORT", 6379)
    key_format = env_str("TRITON_REDIS_KEY_FORMAT", "triton:{key}:{filename}")


class build_knobs(base_knobs):
    cc = env_opt_str("CC")
    cudacrt_path = env_opt_str("TRITON_CUDACRT_PATH")
    cudart_path = env_opt_str("TRITON_CUDART_PATH")
    impl: Any = None

    @property
    def backend_dirs(self) -> set[str]:
        return {self.cudacrt_path, self.cudart_path} - {None}


class nvidia_knobs(base_knobs):
    cuobjdump = env_nvidia_tool("cuobjdump")
    nvdisasm = env_nvidia_tool("nvdisasm")
    ptxas = env_nvidia_tool("ptxas")
    ptxas_blackwell = env_nvidia_tool("ptxas-blackwell")
    disable_ptxas_opt = env_bool("DISABLE_PTXAS_OPT")
    dump_nvptx = env_bool("NVPTX_ENABLE_DUMP")
    dump_ptxas_log = env_bool("TRITON_DUMP_PTXAS_LOG")
    libcuda_path = env_opt_str("TRITON_LIBCUDA_PATH")
    libdevice_path = env_opt_str("TRITON_LIBDEVICE_PATH")
    mock_ptx_version = env_opt_str("TRITON_MOCK_PTX_VERSION")
    ptxas_options = env_opt_str("PTXAS_OPTIONS")


class amd_knobs(base_knobs):
    buffer_ops_analyze_small_tensor_range = env_bool("AMDGCN_ANALYZE_SMALL_TENSOR_RANGE")
    device_lib_path = env_opt_str("HIP_DEVICE_LIB_PATH")
    dump_amdgcn = env_bool("AMDGCN_ENABLE_DUMP")
    libhip_path = env_opt_str("TRITON_LIBHIP_PATH")
    lld_path = env_opt_str("TRITON_HIP_LLD_PATH")
    scalarize_packed_fops = env_bool("AMDGCN_SCALARIZE_PACKED_FOPS")
    use_async_copy = env_bool("TRITON_HIP_USE_ASYNC_COPY")
    use_block_pingpong = env_opt_bool("TRITON_HIP_USE_BLOCK_PINGPONG")
    use_buffer_atomics = env_bool("AMDGCN_USE_BUFFER_ATOMICS", True)
    use_buffer_ops = env_bool("AMDGCN_USE_BUFFER_OPS", True)
    use_in_thread_transpose = env_opt_bool("TRITON_HIP_USE_IN_THREAD_TRANSPOSE")


class proton_knobs(base_knobs):
    disable = env_bool("TRITON_PROTON_DISABLE")
    enable_nvtx = env_bool("TRITON_ENABLE_NVTX", True)


amd = amd_knobs()
autotuning = autotuning_knobs()
build = build_knobs()
cache: cache_knobs = cache_knobs()
compilation = compilation_knobs()
language = language_knobs()
nvidia = nvidia_knobs()
proton = proton_knobs()
redis = redis_knobs()
runtime = runtime_knobs()


def refresh_knobs() -> None:
    """Makes the two knobs that Triton reads only at import follow their variables again."""
    del runtime.debug, compilation.instrumentation_mode
