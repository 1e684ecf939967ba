"""The twelve kernels of bench/kernels.py, with launches small enough to judge many times."""

import ast
from pathlib import Path

import numpy as np

import tilery
import tilery.language as tl
from tilery.conformance._subjects import Launch
from tilery.tools.tensor_descriptor import TensorDescriptor

SOURCE = Path(__file__).parents[2] / "bench" / "kernels.py"
KERNELS = {"__name__": "kernels", "triton": tilery, "tl": tl}
_decorated = [node for node in ast.parse(SOURCE.read_text()).body if getattr(node, "decorator_list", None)]
exec(compile(ast.Module(_decorated, []), str(SOURCE), "exec"), KERNELS)


def launches():
    """Each kernel's grid, arguments and keywords."""
    rng = np.random.default_rng(0)

    def f32(*shape):
        return rng.standard_normal(shape, np.float32)

    def f16(*shape):
        return f32(*shape).astype(np.float16)

    blocks = {"BM": 64, "BN": 64, "BK": 32}
    described = [
        TensorDescriptor.from_tensor(f16(*s), b) for s, b in [((64, 512), [64, 32])] * 2 + [((64, 64), [64, 64])]
    ]
    return {
        "axpy": ((4,), (f32(1024), f32(1024), f32(1024), 0.3, 1000), {"BLOCK": 256}),
        "softmax": ((8,), (f32(8, 500), f32(8, 500), 500), {"BLOCK": 512}),
        "layer_norm": ((8,), (f16(8, 384), f16(384), f16(384), f16(8, 384), 384, 1e-5), {"BLOCK": 512}),
        "gated_gelu": ((8,), (f16(4096), f16(4096), f16(4096), 4096), {"BLOCK": 512}),
        "dropout": ((4,), (f32(1024), f32(1024), 1024, 0.25, 1234), {"BLOCK": 256}),
        "cross_entropy": ((4,), (f32(4, 2000), rng.integers(2000, size=4), f32(4), 2000), {"BLOCK": 512}),
        "transpose": ((2, 3), (f32(48, 80), f32(80, 48), 48, 80), {"TILE": 32}),
        "prefix_sum": ((4,), (rng.random((4, 512), np.float32), f32(4, 512)), {"COLS": 512}),
        "scatter_add": ((64,), (f32(64, 128), rng.integers(8, size=64), f32(8, 128)), {"WIDTH": 128}),
        "matmul": ((2,), (f16(128, 1024), f16(1024, 64), f16(128, 64), 128, 64, 1024), blocks),
        "matmul_descriptors": ((1,), (*described, 64, 64, 512), blocks),
        "causal_attention": ((2, 1), (*(f16(128, 32) for _ in range(4)), 128, 32**-0.5), {"D": 32, "BM": 64, "BN": 32}),
    }


NAMES = tuple(launches())


def record(name, target):
    return Launch.record(KERNELS[name], *launches()[name], target)
