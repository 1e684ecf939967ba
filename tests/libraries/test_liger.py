"""Ops of liger-kernel, unedited, on CPU tensors."""

import pytest
import torch
import torch.nn.functional as F
from library_cases import (
    TF32,
    Case,
    check,
    distances,
    log_softmax,
    masked_softmax,
    parameters,
    rms_norm,
    rotate,
    softmax,
)
from liger_kernel.ops.experimental.embedding import LigerEmbeddingFunction
from liger_kernel.ops.fused_moe import LigerFusedMoEFunction
from liger_kernel.ops.llama4_rope import LigerLlama4RopeFunction
from liger_kernel.transformers import functional as liger
from liger_kernel.transformers.grpo_loss import triton_grpo_loss

ROWS, WIDTH, CLASSES = 37, 200, 1003  # none is a power of two


def rows(make, count=1):
    return [make(ROWS, WIDTH) for _ in range(count)]


def angles(make, *shape):
    half = make(*shape).detach()
    return [torch.cat([half, half], -1).cos(), torch.cat([half, half], -1).sin()]


def heads(make):
    return [make(2, 19, count, 32).transpose(1, 2) for count in (6, 3)]


def rope(q, k, cos, sin):
    return tuple(rotate(x, cos[:, None, :, :16], sin[:, None, :, :16]) for x in (q, k))


def multimodal_rope(q, k, cos, sin):
    def merge(x):
        return torch.cat([x[0, ..., :4], x[1, ..., 4:10], x[2, ..., 10:16]], -1)

    return rope(q, k, merge(cos), merge(sin))


def jensen_shannon(log_q, log_p):
    log_mean = torch.logaddexp(log_q, log_p) - torch.tensor(2.0, dtype=log_q.dtype).log()
    return sum((x.exp() * (x - log_mean)).sum() for x in (log_q, log_p)) / 2 / len(log_q)


def sparsemax(x):
    ranked = x.sort(-1, descending=True).values
    thresholds = (ranked.cumsum(-1) - 1) / torch.arange(1, x.shape[-1] + 1)
    return (x - thresholds.max(-1, keepdim=True).values).relu()


def neighborhood_attention(q, k, v):
    return masked_softmax(q @ k.mT * q.shape[-1] ** -0.5, distances(q.shape[-2]).abs() <= 3) @ v


def multi_token_attention(scores, weight, bias):
    causal = distances(scores.shape[-1]) >= 0
    return F.conv2d(F.pad(masked_softmax(scores, causal), (1, 1, 2, 0)), weight, bias) * causal


def head(make):
    return [make(ROWS, 64), make(CLASSES, 64, through=lambda w: w / 4)]


def complex_rope(q, k, angle):
    turn = torch.polar(torch.ones_like(angle), angle)[:, None]
    return tuple(torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (-1, 2))) * turn).flatten(-2) for x in (q, k))


def experts(make):
    routes = make(ROWS, 5).float().topk(2).indices.int()
    weights = [make(5, *shape, through=lambda w: w / 8) for shape in [(96, 64), (64, 48)]]
    return [make(ROWS, 64), *weights, routes, make(ROWS, 2, through=softmax)]


def mixture_of_experts(x, gate_up, down, routes, weights):
    gate, up = (gate_up[routes] @ x[:, None, :, None]).chunk(2, -2)
    return ((down[routes] @ (F.silu(gate) * up))[..., 0] * weights[..., None]).sum(1)


def grpo(logits, tokens, advantages, reference):
    chosen = log_softmax(logits[:, :-1] / 0.9).gather(-1, tokens[..., None])[..., 0]
    gap = reference - chosen
    return 0.04 * (gap.exp() - gap - 1) - (chosen - chosen.detach()).exp() * advantages[:, None]


CASES = [
    Case(
        "llama4_rope",
        lambda make: [make(2, 19, 6, 32), make(2, 19, 3, 32), make(19, 16).detach()],
        lambda q, k, angle: LigerLlama4RopeFunction.apply(q, k, torch.exp(1j * angle.float())),
        complex_rope,
    ),
    Case(
        "embedding",
        lambda make: [*rows(make), make.labels(90, ROWS).clamp(0)],
        LigerEmbeddingFunction.apply,
        lambda table, ids: table[ids],
    ),
    Case("fused_moe", experts, LigerFusedMoEFunction.apply, mixture_of_experts, TF32),
    Case(
        "grpo_loss",
        lambda make: [
            make(2, 10, CLASSES),
            make.labels(18, CLASSES).clamp(0).view(2, 9),
            make(2).detach(),
            make(2, 9).detach() - 7,
        ],
        lambda x, tokens, advantages, reference: triton_grpo_loss(
            x, None, reference.float(), tokens, advantages.float()
        )[0],
        grpo,
    ),
    Case(
        "rms_norm",
        lambda make: [*rows(make), make(WIDTH)],
        lambda x, w: liger.liger_rms_norm(x, w, 1e-6),
        rms_norm,
        quick=True,
    ),
    Case(
        "fused_add_rms_norm",
        lambda make: [*rows(make, 2), make(WIDTH)],
        lambda x, r, w: liger.liger_fused_add_rms_norm(x, r, w, 1e-6, 1.0, "gemma"),
        lambda x, r, w: (rms_norm(x + r, 1 + w), x + r),
    ),
    Case(
        "modulated_rms_norm",
        lambda make: [*rows(make), make(WIDTH), *rows(make, 2)],
        liger.liger_modulated_rms_norm,
        lambda x, w, scale, shift: (1 + scale) * rms_norm(x, w) + shift,
    ),
    Case(
        "layer_norm",
        lambda make: [*rows(make), make(WIDTH), make(WIDTH)],
        lambda x, w, b: liger.liger_layer_norm(x, w, b, 1e-5),
        lambda x, w, b: F.layer_norm(x, [WIDTH], w, b),
    ),
    Case(
        "group_norm",
        lambda make: [make(3, 12, 50), make(12), make(12)],
        lambda x, w, b: liger.liger_group_norm(x, w, b, 12, 4, 1e-5),
        lambda x, w, b: F.group_norm(x, 4, w, b),
    ),
    Case(
        "poly_norm",
        lambda make: [*rows(make), make(3), make()],
        liger.liger_poly_norm,
        lambda x, w, b: sum(rms_norm(x ** (3 - i), w[i]) for i in range(3)) + b,
    ),
    Case("swiglu", lambda make: rows(make, 2), liger.liger_swiglu, lambda a, b: F.silu(a) * b),
    Case(
        "geglu",
        lambda make: rows(make, 2),
        liger.liger_geglu,
        lambda a, b: F.gelu(a, approximate="tanh") * b,
        quick=True,
    ),
    Case("relu_squared", rows, liger.liger_relu_squared, lambda x: x.relu().square()),
    Case("softmax", rows, liger.liger_softmax, softmax),
    Case("sparsemax", rows, liger.liger_sparsemax, sparsemax),
    Case("rope", lambda make: heads(make) + angles(make, 1, 19, 16), liger.liger_rope, rope),
    Case(
        "qwen2vl_mrope",
        lambda make: heads(make) + angles(make, 3, 2, 19, 16),
        lambda *inputs: liger.liger_qwen2vl_mrope(*inputs, [4, 6, 6]),
        multimodal_rope,
    ),
    Case(
        "cross_entropy",
        lambda make: [make(ROWS, CLASSES), make.labels(ROWS, CLASSES)],
        lambda x, y: liger.liger_cross_entropy(x, y, label_smoothing=0.1, softcap=5.0),
        lambda x, y: F.cross_entropy(5 * torch.tanh(x / 5), y, label_smoothing=0.1),
        quick=True,
    ),
    Case(
        "fused_linear_cross_entropy",
        lambda make: [*head(make), make.labels(ROWS, CLASSES), make(CLASSES)],
        liger.liger_fused_linear_cross_entropy,
        lambda x, w, y, b: F.cross_entropy(F.linear(x, w, b), y),
    ),
    Case(
        "kl_div",
        lambda make: [make(ROWS, CLASSES, through=log_softmax), make(ROWS, CLASSES, through=softmax).detach()],
        lambda x, y: liger.liger_kl_div(x, y, reduction="batchmean"),
        lambda x, y: F.kl_div(x, y, reduction="batchmean"),
    ),
    Case(
        "fused_linear_kl_div",
        lambda make: [*head(make), make(ROWS, CLASSES, through=softmax).detach()],
        liger.liger_fused_linear_kl_div,
        lambda x, w, y: F.kl_div(log_softmax(x @ w.T), y, reduction="batchmean"),
    ),
    Case(
        "jsd",
        lambda make: [make(ROWS, CLASSES, through=log_softmax), make(ROWS, CLASSES, through=log_softmax).detach()],
        liger.liger_jsd,
        jensen_shannon,
    ),
    Case(
        "fused_linear_jsd",
        lambda make: head(make) + [x.detach() for x in head(make)],
        liger.liger_fused_linear_jsd,
        lambda x, w, tx, tw: jensen_shannon(log_softmax(x @ w.T), log_softmax(tx @ tw.T)),
    ),
    Case(
        "tvd",
        lambda make: [make(ROWS, CLASSES, through=softmax), make(ROWS, CLASSES, through=softmax).detach()],
        lambda p, q: liger.liger_tvd(p, q, reduction="batchmean"),
        lambda p, q: (p - q).abs().sum() / 2 / ROWS,
    ),
    Case(
        "fused_neighborhood_attention",
        lambda make: [make(2, 2, 40, 32) for _ in range(3)],
        liger.liger_fused_neighborhood_attention,
        neighborhood_attention,
        TF32,
    ),
    Case(
        "multi_token_attention",
        lambda make: [make(2, 4, 21, 21), make(4, 4, 3, 3), make(4)],
        lambda *inputs: liger.liger_multi_token_attention(*inputs, padding=1),
        multi_token_attention,
    ),
    Case(
        "attn_res",
        lambda make: [make(3, 2, 9, WIDTH), make(WIDTH, through=lambda w: w / 10), make(WIDTH)],
        liger.liger_attn_res,
        lambda v, query, w: ((rms_norm(v, w) @ query).softmax(0)[..., None] * v).sum(0),
    ),
    Case(
        "mhc_pre",
        lambda make: [make(2, 9, 4, WIDTH), make(2, 9, 4)],
        lambda x, h: liger.liger_mhc_pre(x, h.float()),
        lambda x, h: (x * h[..., None]).sum(-2),
    ),
    Case(
        "mhc_post_res",
        lambda make: [make(2, 9, 4, WIDTH), make(2, 9, WIDTH), make(2, 9, 4), make(2, 9, 4, 4)],
        lambda x, f, post, mix: liger.liger_mhc_post_res(x, f, post.float(), mix.float()),
        lambda x, f, post, mix: mix @ x + post[..., None] * f[..., None, :],
    ),
]


@pytest.mark.parametrize(("case", "dtype"), parameters(CASES))
def test_op_matches_pytorch(case, dtype):
    check(case, dtype)
