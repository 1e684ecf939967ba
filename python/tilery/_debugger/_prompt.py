"""A stopped program, and the language at its prompt: a call of `tl.*`, or an operator on tiles, is compiled into a
kernel of its own and run at once. So it gives the very bits that it would in the kernel, and is checked alike."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..backends._options import Options
from ..backends.compiler import CPU
from ..compiler._frontend import _Compiler
from ..compiler.errors import _Fault
from ..language import _types, core
from ..language._builtin import builtin
from ..runtime.errors import InterpreterError
from ..runtime.jit import JITFunction, jit
from ..tools.tensor_descriptor import TensorDescriptor
from . import _values
from ._frames import Function
from ._tile import NO_ORIGIN, Tile, storage_type
from ._twin import Kind, Site, Twin

_MAX_REMEMBERED = 64  # evaluations, so that a breakpoint's condition is compiled once


class Argument(NamedTuple):
    label: str
    value: Any
    address: int
    storage: int
    storage_size: int
    element_size: int


class Launch:
    """It outlives the launch for as long as one of its tiles does, and keeps the arrays alive."""

    def __init__(self, twin: Twin, grid: tuple[int, int, int], arguments: list[Argument]) -> None:
        self.twin = twin
        self.grid = grid
        self.arguments = arguments
        self.evaluations: dict[Any, Twin] = {}

    def locate(self, addresses: np.ndarray[Any, Any], origin: int, dtype: Any) -> tuple[str | None, Any, str]:
        """Pointers as an argument's name, offsets from it, and their unit unless that is the argument's elements."""
        if origin == NO_ORIGIN:
            low, high = (int(addresses.min()), int(addresses.max())) if addresses.size else (0, 0)
            holders = (i for i, x in enumerate(self.arguments) if x.storage <= low <= high < x.storage + x.storage_size)
            origin = max(holders, key=lambda i: -abs(low - self.arguments[i].address), default=NO_ORIGIN)
        if origin == NO_ORIGIN:
            return None, addresses, ""
        argument = self.arguments[origin]
        offsets, size = _byte_offsets(addresses, argument), storage_type(dtype.element_ty).itemsize
        if size != argument.element_size or (offsets % size).any():
            return argument.label, offsets, " bytes"
        return argument.label, offsets // size, ""


def _byte_offsets(addresses: np.ndarray[Any, Any], argument: Argument) -> np.ndarray[Any, Any]:
    return (addresses.reshape(-1) - np.uint64(argument.address)).view(np.int64).reshape(addresses.shape)


def _origins(tiles: list[Tile]) -> dict[int, Argument]:
    return {tile._origin: tile._argument for tile in tiles if tile._origin != NO_ORIGIN}


def _inputs(tiles: list[Tile]) -> list[Any]:
    """The arguments of an evaluation."""
    for tile in tiles:
        if not tile._fits_language:
            raise ValueError(f"a kernel has no tile of shape {tile.shape}, since each extent is a power of 2")
    lanes = (x._lanes if x._origin == NO_ORIGIN else _byte_offsets(x._lanes, x._argument) for x in tiles)
    arrays = (argument.value for argument in _origins(tiles).values())
    return [
        *(np.array(x).reshape(-1) for x in lanes),
        *(x.base if isinstance(x, TensorDescriptor) else x for x in arrays),
    ]


@builtin
def _compile_call(_semantic: Any = None) -> None:
    _semantic.compile_call()


@jit
def _evaluation() -> None:
    _compile_call()


class _Evaluator(_Compiler):
    """Compiles one call. It takes an array of lanes for each tile, and then the arguments that pointers came from.
    Such a pointer's lanes are offsets from its argument, so it stays bound to that storage."""

    def __init__(self, program: Program, fn: Any, args: Any, kwargs: dict[str, Any], tiles: list[Tile]) -> None:
        source = program.launch.twin
        options = source.options or Options(CPU, {})
        super().__init__(_evaluation, {}, {}, {}, source.target or CPU, options)
        self._program = program
        self._call = fn, args, kwargs
        self._tiles = tiles
        self.twin = Twin(has_frames=False, target=self.target, options=options)
        self.knows_program = False

    def _kernel_arguments(self) -> dict[str, Any]:
        types = {f"tile {i}": x.dtype if x._origin == NO_ORIGIN else core.int64 for i, x in enumerate(self._tiles)}
        types |= {argument.label: core.int8 for argument in _origins(self._tiles).values()}
        return {name: self.placeholder(core.pointer_type(element), (), 0) for name, element in types.items()}

    def _locate(self, error: Exception, fn: Any, node: Any) -> Exception:
        if fn is not _evaluation:
            return super()._locate(error, fn, node)
        return ValueError(*error.args) if isinstance(error, _Fault) else error

    def _grid_query(self, extents: tuple[int, ...], axis: Any) -> Any:
        self.knows_program = True
        return core.full((), extents[axis], core.int32)

    def program_id(self, axis: Any) -> Any:
        super().program_id(axis)  # it checks the axis
        return self._grid_query(self._program.id, axis)

    def num_programs(self, axis: Any) -> Any:
        super().num_programs(axis)
        return self._grid_query(self._program.launch.grid, axis)

    def compile_call(self) -> None:
        parameters = self.scope()[2]
        arrays = iter(parameters.values())

        def load(tile: Tile) -> Any:
            lanes = core.reshape(core.arange(0, tile.numel), tile.shape) if tile.shape else 0
            loaded = core.load(next(arrays) + lanes)
            if tile._origin != NO_ORIGIN:
                loaded = parameters[tile._argument.label] + loaded
            return core.cast(loaded, tile.dtype)

        fn, args, kwargs = self._call
        args = [_values.to_kernel(value, load) for value in args]
        kwargs = {name: _values.to_kernel(value, load) for name, value in kwargs.items()}
        leaves: list[Any] = []
        result = self.call_jit(fn, args, kwargs) if isinstance(fn, JITFunction) else fn(*args, **kwargs)
        template = _values.to_template(core.tuple(result) if type(result) is tuple else result, leaves)
        self.mark("", self.twin.add(Site(Kind.RESULT, Function("", "", 1, {}), range(0), {}, template)), leaves)


class Program:
    def __init__(self, launch: Launch, index: int, id: tuple[int, int, int]) -> None:
        self.launch = launch
        self.index = index
        self.id = id

    def _operand(self, value: Any) -> Any:
        """NumPy's arrays and numbers are welcome too."""
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, np.ndarray):
            name = (
                {"bool": "int1"}.get(value.dtype.name, value.dtype.name).replace("bfloat", "bf").replace("float", "fp")
            )
            dtype = _types.dtype(name)
            return Tile(np.array(value).view(storage_type(dtype)), dtype, self)
        return value

    def evaluate(self, fn: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if fn is core.program_id and not kwargs and len(args) == 1 and type(args[0]) is int and 0 <= args[0] < 3:
            return Tile(np.int32(self.id[args[0]]), core.int32, self)
        args = list(map(self._operand, args))
        kwargs = {name: self._operand(value) for name, value in kwargs.items()}
        tiles: list[Tile] = []
        key = fn, _values.layout([args, list(kwargs.items())], tiles)
        values, origins = _inputs(tiles), dict(enumerate(_origins(tiles), len(tiles)))
        remembered = self.launch.evaluations
        twin = remembered.get(key)
        if twin is None:
            compiler = _Evaluator(self, fn, args, kwargs, tiles)
            twin = compiler.twin.load(compiler._build(), "the prompt", ("the tile",) * len(values), bytes(len(values)))
            if not compiler.knows_program and len(remembered) < _MAX_REMEMBERED:
                remembered[key] = twin
        try:
            twin.kernel.launch((1,), values)
        except InterpreterError as error:
            raise type(error)(str(error).partition("\n")[0].replace(" in program (0, 0, 0)", "")) from None
        readings = [(lanes, origins.get(origin, NO_ORIGIN), pads) for lanes, origin, pads in thread.result]
        return _values.fill(twin.sites[-1].value, readings, self)


class _Thread(threading.local):
    program: Any = None  # a weak reference to the one that is stopped, or whose fault is being looked into
    result: list[_values.Reading]  # of the latest evaluation


thread = _Thread()


def stop_in(program: Program) -> None:
    thread.program = weakref.ref(program)


def program_for(operands: Iterable[Any]) -> Program | None:
    """The program in which to evaluate a call with these operands."""
    tiles: list[Tile] = []
    _values.layout(list(operands), tiles)
    return tiles[0]._program if tiles else thread.program and thread.program()
