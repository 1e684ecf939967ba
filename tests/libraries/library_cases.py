"""Compares a library's op with plain PyTorch, in its outputs and in the gradient of every input."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch

# Root-mean-square error, relative to the reference's. An fp32 dot truncates its inputs to tf32, as on a GPU.
FP32, TF32, BF16 = 2e-5, 6e-3, 2e-2


class Inputs:
    """Makes seeded tensors of one dtype. Each is differentiated, unless it is detached."""

    def __init__(self, dtype, seed=0):
        self.dtype = dtype
        self.generator = torch.Generator().manual_seed(seed)

    def __call__(self, *shape, through=lambda x: x):
        return through(torch.randn(shape, generator=self.generator)).to(self.dtype).requires_grad_()

    def labels(self, count, classes):
        labels = torch.randint(classes, (count,), generator=self.generator)
        labels[::7] = -100
        return labels


@dataclass
class Case:
    name: str
    inputs: Callable
    op: Callable
    reference: Callable
    fp32_tolerance: float = FP32
    quick: bool = False
    refuses_fp32: bool = False  # the library itself asserts on it


def parameters(cases):
    return [
        pytest.param(case, dtype, id=f"{case.name}-{label}", marks=[pytest.mark.quick] if case.quick else [])
        for case in cases
        for label, dtype in [("fp32", torch.float32), ("bf16", torch.bfloat16)]
        if not (case.refuses_fp32 and dtype == torch.float32)
    ]


def _forward_and_backward(function, inputs, dtype):
    leaves = [x.detach().to(dtype).requires_grad_(x.requires_grad) if x.is_floating_point() else x for x in inputs]
    outputs = function(*(x.clone() for x in leaves))  # some ops work in place
    outputs = [y for y in (outputs if isinstance(outputs, tuple) else [outputs]) if y is not None]
    results = {f"output {i}": y.detach().clone() for i, y in enumerate(outputs)}
    upstream = Inputs(torch.bfloat16, seed=1)  # so that the weights are the same in every dtype
    torch.autograd.backward(outputs, [upstream(*y.shape).detach().to(y.dtype) for y in outputs])
    return results | {f"gradient {i}": x.grad for i, x in enumerate(leaves) if x.requires_grad}


def check(case, dtype):
    inputs = case.inputs(Inputs(dtype))
    got = _forward_and_backward(case.op, inputs, dtype)
    wanted = _forward_and_backward(case.reference, inputs, torch.float64)
    assert {name: x.shape for name, x in got.items()} == {name: x.shape for name, x in wanted.items()}
    errors = {name: ((got[name].double() - x).norm() / x.norm()).item() for name, x in wanted.items()}
    tolerance = case.fp32_tolerance if dtype == torch.float32 else BF16
    assert all(error < tolerance for error in errors.values()), errors


def rms_norm(x, weight=1.0, eps=1e-6):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight


def rotate(x, cos, sin):
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def log_softmax(x):
    return x.log_softmax(-1)


def softmax(x):
    return x.softmax(-1)


def masked_softmax(scores, visible):
    return scores.masked_fill(~visible, -torch.inf).softmax(-1)


def distances(length):
    """Row minus column."""
    return torch.arange(length)[:, None] - torch.arange(length)
