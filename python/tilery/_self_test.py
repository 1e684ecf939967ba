"""The kernel that `tilery doctor` tries."""

from typing import Any

from . import _core, jit, settings
from . import language as tl

ROWS, COLUMNS = 8, 64


@jit
def _row_sums(values: Any, sums: Any, WIDTH: tl.constexpr) -> None:
    row = tl.program_id(0)
    tl.store(sums + row, tl.sum(tl.load(values + row * WIDTH + tl.arange(0, WIDTH))))


def run_on_each_isa() -> None:
    import numpy

    values = numpy.arange(ROWS * COLUMNS, dtype=numpy.float32).reshape(ROWS, COLUMNS)
    for isa in _core.supported_isas():
        sums = numpy.zeros(ROWS, numpy.float32)
        with settings(isa=isa):
            _row_sums[(ROWS,)](values, sums, COLUMNS)
        if not numpy.array_equal(sums, values.sum(axis=1)):
            raise RuntimeError(f"wrong sums with {isa}: {sums}")
