"""`op.check`: a subject runs a kernel that calls the op's body, and is judged as if the kernel had called the op."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core, _settings
from .. import language as tl
from ..backends.compiler import GPUTarget, parse_target
from ..compiler.errors import CompilationError
from ..language._ops import Op, Type, type_of
from ..language._references import numpy_type
from ..runtime._types import element_name, element_size
from ..runtime.jit import jit
from . import _trial
from ._judge import judge
from ._launch import Launch
from ._verdict import Mismatch, Output, Verdict, VerificationError
from .cases import Array, Case

_BLOCK = 1024  # lanes for each program, of an elementwise op
_GENERATED = 8 * _BLOCK
_EDGES = 28  # how many edge values an Array has; with that period and 1, two arrays hold every pair of them


@dataclasses.dataclass(frozen=True)
class _Given(Array):
    """An Array of known bits."""

    bits: Any = None

    @staticmethod
    def of(dtype: tl.dtype, bits: np.ndarray) -> _Given:
        return _Given(dtype.codegen_name(), bits.size, bits=bits.ravel())

    def _bits(self) -> np.ndarray:
        return self.bits.copy()


@dataclasses.dataclass(frozen=True)
class _Example(Mismatch):
    operands: str = ""

    def describe(self, name: str) -> str:
        return super().describe(name) + self.operands


def _operand(op: Op, index: int, value: Any) -> tuple[tl.dtype, np.ndarray]:
    """Its dtype, and its bits."""
    if isinstance(value, tl.dtype):
        shape = tuple(map(int, value.shape)) if value.is_block() else (_GENERATED,) * op._elementwise
        period = _EDGES if index % 2 else 1
        # An op on whole tiles would spread one NaN over all of its result.
        tame = ("uniform", -2, 2) if value.scalar.is_floating() else ("bits", 0, 0)
        fill = ("edges", period, period) if op._elementwise else tame
        recipe = Array(value.scalar.codegen_name(), math.prod(shape), *fill, seed=index)
        return value.scalar, recipe._bits().reshape(shape)
    if isinstance(value, type | np.dtype):
        raise TypeError(f"{op._operands[index]} must be an array, or a type of the language such as tl.float32")
    if type(value) in (int, float):  # as a kernel types them
        is_wide = isinstance(value, int) and not -(2**31) <= value < 2**31
        value = np.float32(value) if isinstance(value, float) else np.int64(value) if is_wide else np.int32(value)
    array = np.asarray(value)
    if not array.size:
        raise ValueError(f"{op._operands[index]} is empty, so there is nothing to check {op.__name__} on")
    return tl.str_to_ty(element_name(array.dtype)), array.view(f"u{array.itemsize}")


def _values(dtype: tl.dtype, bits: np.ndarray) -> np.ndarray:
    if dtype.is_bf16() or dtype.is_fp8():
        return np.frombuffer(_core.widen(dtype.name, bits.tobytes()), np.float32).reshape(bits.shape)
    return bits.view(numpy_type(dtype))


def _offsets(shape: tuple[int, ...]) -> Any:
    lanes = math.prod(shape)
    return tl.program_id(0) * lanes + (tl.reshape(tl.arange(0, lanes), shape) if shape else 0)


def _checked(inputs, outputs, compute: tl.constexpr):  # type: ignore[no-untyped-def]
    compute(inputs, outputs)


def _record(
    case: Case, target: GPUTarget, operands: list[Type], count: int | None, apply: Callable[..., Any]
) -> Launch:
    """Only the first `count` lanes of the results are stored, if it is given."""

    @tl.core.builtin
    def compute(inputs: Any, outputs: Any, _semantic: Any = None) -> None:
        tiles = [tl.load(pointer + _offsets(type.shape)) for pointer, type in zip(inputs, operands, strict=True)]
        for pointer, result in zip(outputs, apply(_semantic, tiles), strict=True):
            offsets = _offsets(type_of(result).shape)
            tl.store(pointer + offsets, result, count and offsets < count)

    arrays = case.make_arguments()
    arguments = [tuple(arrays[: len(operands)]), tuple(arrays[len(operands) :]), compute]
    try:
        return Launch.record(jit(_checked), case.grid, arguments, {}, target)
    except CompilationError as error:
        if type(error.__cause__) is TypeError:  # about the op as a whole, so it has no line of the user's
            raise error.__cause__ from None
        raise


def _explained(op: Op, output: Output, label: str, shape: tuple[int, ...], operands: list[np.ndarray]) -> Output:
    """With each example at its index in the user's arrays, and beside its operands."""

    def explain(mismatch: Mismatch) -> _Example:
        index = tuple(map(int, np.unravel_index(np.ravel(mismatch.index)[0], shape)))
        shown = (f"{name}={values[index]!s}" for name, values in zip(op._operands, operands, strict=True))
        text = f", for {', '.join(shown)}" if op._elementwise else ""
        return _Example(index, mismatch.found, mismatch.low, mismatch.high, operands=text)

    worst = output.worst and explain(output.worst)
    distinct: dict[Any, Mismatch] = {}
    for example in map(explain, output.examples):
        distinct.setdefault(example.operands or example.index, example)
    # The operands are exact, so a bound is only as wide as the tolerance that was asked for.
    return dataclasses.replace(output, label=label, reasons={}, examples=list(distinct.values()), worst=worst)


def check(op: Op, subject: str, given: list[Any], constants: dict[str, Any]) -> Verdict:
    if op._body is None:
        raise ValueError(f"the op {op.__name__} has no body to check: give tilery.op a @jit function as `body`")
    if not isinstance(subject, str):
        raise TypeError(f"the first argument of check is the name of a subject: {_trial.SUBJECTS}")
    target = parse_target(_trial.describe_subject(subject)[0])
    dtypes, bits = zip(*(_operand(op, *pair) for pair in enumerate(given)), strict=True)
    bits = np.broadcast_arrays(*bits) if op._elementwise else bits
    count = bits[0].size if op._elementwise else None
    programs = -(-count // _BLOCK) if count else 1
    types = [Type(dtype, (_BLOCK,) if op._elementwise else one.shape) for dtype, one in zip(dtypes, bits, strict=True)]
    for name, type in zip(op._operands, types, strict=True):
        if any(extent.bit_count() != 1 for extent in type.shape):
            raise ValueError(f"{name} is one tile, so its extents must be powers of 2, not {list(type.shape)}")
    results, is_tuple = op._result_types(types, constants)

    # The last program's spare lanes repeat the first ones, so the op sees only values that it was given.
    arrays = [_Given.of(t.dtype, np.resize(b, programs * math.prod(t.shape))) for t, b in zip(types, bits, strict=True)]
    for dtype, shape in results:
        arrays.append(_Given.of(dtype, np.zeros(programs * math.prod(shape), f"u{element_size(dtype)}")))
    case = Case("", (programs,), arrays)

    def call_op(compiler: Any, tiles: list[Any]) -> Any:
        result = op._emit(compiler, tiles, constants)
        return result if is_tuple else [result]

    with _settings.override(sanitize=False, verify=False):
        body = _record(case, target, types, count, lambda compiler, tiles: op._call_body(compiler, tiles, constants))
        reference = dataclasses.replace(body, program=_record(case, target, types, count, call_op).program)
        case.kernel = body.module.optimized().text()  # for a subject with a compiler of its own
        verdict = judge(reference, _trial._run(subject, case, body).outputs)

    values = [_values(*pair) for pair in zip(dtypes, bits, strict=True)]
    labels = [f"{op.__name__}[{index}]" if is_tuple else op.__name__ for index in range(len(results))]
    shapes = [bits[0].shape if op._elementwise else result.shape for result in results]
    outputs = [_explained(op, *triple, values) for triple in zip(verdict.outputs, labels, shapes, strict=True)]
    verdict = dataclasses.replace(verdict, kernel=op.__name__, subject=subject, outputs=outputs, divergence=None)
    if not verdict.ok:
        raise VerificationError(verdict)
    return verdict
