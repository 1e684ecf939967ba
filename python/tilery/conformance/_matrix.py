"""The cases of the op matrix."""

from __future__ import annotations

from collections.abc import Sequence

from .. import _core
from ._results import Generated

DEFAULT_WARPS = (1, 4, 8)


def matrix(target: str, warps: Sequence[int] = DEFAULT_WARPS) -> list[Generated]:
    """In the order of the op table. A name is op-dtype[-variant]-wWARPS."""
    for_each_count = (_core.matrix_cases(target, count) for count in dict.fromkeys(warps))
    return [Generated(*case) for alike in zip(*for_each_count, strict=True) for case in alike]
