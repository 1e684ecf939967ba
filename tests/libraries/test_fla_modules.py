"""The norms, activations and losses of fla-core, unedited, on CPU tensors."""

import pytest
import torch
import torch.nn.functional as F
from fla.modules import activations
from fla.modules.causal_conv1d import causal_conv1d
from fla.modules.fused_cross_entropy import cross_entropy_loss
from fla.modules.fused_kl_div import fused_kl_div_loss
from fla.modules.fused_linear_cross_entropy import fused_linear_cross_entropy_loss
from fla.modules.norm import fused_norm_gate, l2norm, layernorm
from fla.modules.rotary import rotary_embedding
from fla.modules.token_shift import token_shift
from fla.ops.utils import mean_pooling
from library_cases import Case, check, log_softmax, parameters, rms_norm, rotate, softmax

WIDTH, CLASSES = 200, 1003


def tokens(make, count=1):
    return [make(2, 75, WIDTH) for _ in range(count)]


def head(make):
    return [make(37, 64), make(CLASSES, 64, through=lambda w: w / 4)]


def convolve(x, weight, bias):
    padded = F.pad(x.mT, (weight.shape[1] - 1, 0))
    return F.silu(F.conv1d(padded, weight[:, None], bias, groups=WIDTH)).mT


CASES = [
    Case(
        "layer_norm",
        lambda make: [*tokens(make), make(WIDTH), make(WIDTH), *tokens(make)],
        layernorm.layer_norm,
        lambda x, w, b, residual: F.layer_norm(x + residual, [WIDTH], w, b),
    ),
    Case(
        "rms_norm",
        lambda make: [*tokens(make), make(WIDTH)],
        lambda x, w: layernorm.rms_norm(x, w, None, eps=1e-6),
        rms_norm,
    ),
    Case(
        "group_norm",
        lambda make: [make(75, WIDTH), make(WIDTH), make(WIDTH)],
        lambda x, w, b: layernorm.group_norm(x, w, b, num_groups=4),
        lambda x, w, b: F.group_norm(x, 4, w, b),
    ),
    Case(
        "rms_norm_gated",
        lambda make: [*tokens(make, 2), make(WIDTH)],
        lambda x, gate, w: fused_norm_gate.rms_norm_gated(x, gate, w, None),
        lambda x, gate, w: rms_norm(x, w) * F.silu(gate),
    ),
    Case("l2norm", tokens, l2norm.l2norm, lambda x: F.normalize(x, dim=-1)),
    Case("sigmoid", tokens, activations.sigmoid, torch.sigmoid),
    Case("logsigmoid", tokens, activations.logsigmoid, F.logsigmoid),
    Case("swish", tokens, activations.swish, F.silu),
    Case("swiglu", lambda make: tokens(make, 2), activations.swiglu, lambda a, b: F.silu(a) * b),
    Case(
        "causal_conv1d",
        lambda make: [*tokens(make), make(WIDTH, 4), make(WIDTH)],
        lambda x, w, b: causal_conv1d(x, w, b, activation="silu"),
        convolve,
        quick=True,
    ),
    Case("token_shift", tokens, token_shift, lambda x: F.pad(x, (0, 0, 1, -1)) - x),
    Case(
        "rotary_embedding",
        lambda make: [make(2, 75, 3, 48), *(make(75, 24, through=f).detach() for f in (torch.cos, torch.sin))],
        rotary_embedding,
        lambda x, cos, sin: rotate(x, cos[:, None], sin[:, None]),
    ),
    Case(
        "mean_pooling",
        lambda make: [make(2, 75, 3, 48)],
        lambda x: mean_pooling(x, 16),
        lambda x: torch.stack([chunk.mean(1) for chunk in x.split(16, 1)], 1),
    ),
    Case(
        "cross_entropy_loss",
        lambda make: [make(37, CLASSES), make.labels(37, CLASSES)],
        lambda x, y: cross_entropy_loss(x, y, label_smoothing=0.1)[0],
        lambda x, y: F.cross_entropy(x, y, label_smoothing=0.1, reduction="none"),
    ),
    Case(
        "fused_linear_cross_entropy_loss",
        lambda make: [*head(make), make.labels(37, CLASSES)],
        lambda x, w, y: fused_linear_cross_entropy_loss(x, y, w),
        lambda x, w, y: F.cross_entropy(x @ w.T, y),
    ),
    Case(
        "fused_kl_div_loss",
        lambda make: head(make) + [x.detach() for x in head(make)],
        lambda x, w, tx, tw: fused_kl_div_loss(x, tx, w, tw),
        lambda x, w, tx, tw: F.kl_div(log_softmax(x @ w.T), softmax(tx @ tw.T), reduction="batchmean"),
    ),
]


@pytest.mark.parametrize(("case", "dtype"), parameters(CASES))
def test_op_matches_pytorch(case, dtype):
    check(case, dtype)
