"""The IR of one specialization, and what each back end makes of it."""

from __future__ import annotations

import copy
import copyreg
from functools import partial
from typing import TYPE_CHECKING, Any

from .. import _core, _settings, knobs
from ..backends import _platform
from ..backends._options import Options, retarget
from ..backends.compiler import _GPUS, GPUTarget, parse_target
from ._sources import ASTSource, IRSource, Parameter, declared_parameters

if TYPE_CHECKING:
    from ..backends._code import Code, Description, Handles

IR_STAGES = ("source", "ttir")  # from the frontend, and as optimized

# Inductor sends kernels between processes: IR goes as text, and what was loaded is loaded again.
copyreg.pickle(_core.Module, lambda module: (_core.read_module, (module.text(True), "<pickled>")))
copyreg.pickle(_core.Kernel, lambda kernel: (type(None), ()))  # type: ignore


class Program:
    """`given` has GPU stages that replace the compiler's. With a `description`, they are all the code that there is."""

    def __init__(
        self,
        module: _core.Module,
        target: GPUTarget,
        name: str,
        parameters: list[Parameter],
        options: Any,
        given: dict[str, Any] | None = None,
        description: Description | None = None,
    ) -> None:
        self.module, self.target, self.name, self.parameters, self.options = module, target, name, parameters, options
        self.given, self._description = given or {}, description
        self.machine = target  # the GPU that is to run it, which the option `arch` does not change
        self.tensor_maps: bool = _settings.read("tensor_maps")
        self.is_stored = False  # whether its code goes through the disk cache
        self._with_locations = not knobs.compilation.disable_line_info
        self._forget()

    def _forget(self) -> None:
        self._codes: dict[bool, Code] = {}
        self._kernels: dict[tuple[str, int | None], _core.Kernel] = {}
        self.handles: dict[int, Handles] = {}  # by device

    @staticmethod
    def of(source: ASTSource | IRSource | _core.Module | str, target: str | GPUTarget, **given: Any) -> Program:
        """From a source, a module or the text of one, with no hook, override or disk cache."""
        target = parse_target(target)
        options = Options(target, given)
        target = retarget(target, options.arch)
        if isinstance(source, ASTSource | IRSource):
            module = source._make_ir(target, options)
            return Program(module, target, source._kernel_name(), source._parameters(), options)
        module = _core.read_module(source, "<text>") if isinstance(source, str) else source
        return Program(module, target, module.signature()[0], declared_parameters(module), options)

    def with_module(self, module: _core.Module) -> Program:
        """Another kernel with the same options. If it has other parameters, their names and signs are lost."""
        twin = copy.copy(self)
        twin._forget()
        twin.module, twin.given, twin.is_stored = module, {}, False
        if len(module.signature()[1]) != len(self.parameters):
            twin.parameters = declared_parameters(module)
        return twin

    def with_options(self, **changed: Any) -> Program:
        twin = self.with_module(self.module)
        twin.options = Options(self.target, vars(self.options) | changed)
        return twin

    def code(self, simulated: bool) -> Code:
        from ..backends._code import code_class

        if self.target.backend not in _GPUS:
            raise RuntimeError(f"Tilery compiles for GPUs, and the target of {self.name} is {self.target}")
        if simulated not in self._codes:
            parts = (self.module, self.name, self.target, self.options, self.given, self._description)
            self._codes[simulated] = code_class(self.target)(*parts, simulated, self.machine, self.tensor_maps)
        return self._codes[simulated]

    def listing(self, stage: str, simulated: bool = False) -> Any:
        if stage in IR_STAGES:
            return (self.module if stage == "source" else self.module.optimized()).text(self._with_locations)
        return self.code(simulated and stage in ("ttgir", "mlir", "llir")).stage(stage)

    def _load(self, backend: str, device: int | None) -> _core.Kernel:
        labels = tuple(label for label, _ in self.parameters)
        signature = (self.module, self.name, labels, bytes(type.startswith("i") for _, type in self.parameters))
        if unreadable := self.given.keys() - {"interp": set(), "sim": {"llir"}}.get(backend, self.given.keys()):
            raise ValueError(f"{self.name} was given as {max(unreadable).upper()}, so its arrays must be on a GPU")
        if backend == "interp":
            return _core.Kernel(*signature)
        plain = self.with_module(self.module)
        plain.tensor_maps, plain.is_stored = False, self.is_stored
        without_maps = partial(plain._on_in_place_of, bool(self.given), backend, device)
        if device is None:
            return self.code(True).simulate((*signature, without_maps))
        kernel, self.handles[device] = self.code(False).load((*signature, without_maps), device)
        return kernel

    def _on_in_place_of(self, was_overridden: bool, backend: str, device: int | None) -> _core.Kernel:
        """What runs a launch whose arguments the tensor maps of the usual code cannot describe."""
        if was_overridden:
            raise ValueError(f"the code that overrides {self.name} has tensor maps, which these arguments do not suit")
        if self.is_stored and not self._kernels and not (code := self.code(backend == "sim")).fetch():
            code.make_and_keep()
        return self.on(backend, device)

    def on(self, backend: str, device: int | None = None) -> _core.Kernel:
        """The kernel, loaded on "interp", "sim", "cuda" or "hip". A GPU copies its arrays if all are on the host."""
        if backend not in ("interp", "sim", *_GPUS):
            raise ValueError(f"the back ends are interp, sim, cuda and hip, not {backend!r}")
        if backend in _GPUS and device is None:
            device = _platform.named(backend).current_device()
        if (kernel := self._kernels.get((backend, device))) is None:
            kernel = self._kernels[backend, device] = self._load(backend, device)
        return kernel
