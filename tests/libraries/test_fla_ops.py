"""The attention and recurrence ops of fla-core, unedited, on CPU tensors.

Tensors are [batch, time, head, feature]. Nearly all of these ops are one recurrence, with some terms left out.
"""

import importlib
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from fla.ops import (
    attn,
    based,
    comba,
    delta_rule,
    forgetting_attn,
    gated_delta_rule,
    generalized_delta_rule,
    gla,
    gsa,
    hgrn,
    kda,
    linear_attn,
    retention,
    rwkv6,
    rwkv7,
    simple_gla,
)
from library_cases import FP32, TF32, Case, check, distances, masked_softmax, parameters

BATCH, TIME, HEADS, KEY, VALUE = 2, 83, 2, 32, 48  # the last chunk of time is a partial one
SCALE = KEY**-0.5


def recurrence(q, k, v, g=None, beta=None, a=None, b=None, bonus=None, scale=SCALE):
    """state = exp(g) state + b (a . state) + k v. With beta, v becomes a step toward v from what k recalls."""
    state = q.new_zeros(len(q), HEADS, k.shape[-1], v.shape[-1])
    outputs = []
    for t in range(q.shape[1]):
        before, key, value = state, k[:, t, :, :, None], v[:, t, :, None]
        if g is not None:
            state = state * g[:, t].exp().reshape(len(q), HEADS, -1, 1)
        if a is not None:
            state = state + b[:, t, :, :, None] * (a[:, t, :, None] @ before)
        if beta is not None:
            value = beta[:, t, :, None, None] * (value - key.mT @ state)
        state = state + key * value
        seen = state if bonus is None else before + bonus[..., None] * key * value
        outputs.append(scale * (q[:, t, :, None] @ seen)[:, :, 0])
    return torch.stack(outputs, 1)


def retain(q, k, v):
    decay = torch.log(1 - 2 ** (-5.0 - torch.arange(HEADS, dtype=q.dtype)))
    return recurrence(q, k, v, decay.expand(BATCH, TIME, HEADS))


def gated_slots(q, k, v, s, g):
    """Two recurrences with a softmax over the slots between them. The first decays along its values."""
    since = g.cumsum(1)[:, :, None] - g.cumsum(1)[:, None]
    written = since.masked_fill(distances(TIME)[:, :, None, None] < 0, -torch.inf).exp() * s[:, None]
    slots = SCALE * torch.einsum("bthk,bshk,btshm->bthm", q, k, written)
    return recurrence(slots.softmax(-1), s, v, g, scale=1.0)


def accumulate(x, g):
    states = [x[:, 0]]
    for t in range(1, TIME):
        states.append(states[-1] * g[:, t].exp() + x[:, t])
    return torch.stack(states, 1)


def scores(q, k):
    return SCALE * torch.einsum("bthk,bshk->bhts", q, k)


def attend(q, k, v, g=None):
    total = 0 if g is None else g.cumsum(1).mT[..., None]
    bias = 0 if g is None else total - total.mT
    return torch.einsum("bhts,bshv->bthv", masked_softmax(scores(q, k) + bias, distances(TIME) >= 0), v)


def attend_by_taylor_series(q, k, v):
    x = scores(q, k) * (KEY / q.shape[-1]) ** 0.5
    weights = (1 + x + x * x / 2).tril()
    return torch.einsum("bhts,bshv->bthv", weights / (weights.sum(-1, keepdim=True) + 1e-6), v)


def unit(make, length=1.0):
    return make(BATCH, TIME, HEADS, KEY, through=lambda x: length * F.normalize(x, dim=-1))


def qkv(make):
    return [make(BATCH, TIME, HEADS, KEY), unit(make), make(BATCH, TIME, HEADS, VALUE)]


def gate(make, *features):
    return make(BATCH, TIME, HEADS, *features, through=lambda x: F.logsigmoid(x) / 8)


def step(make):
    return make(BATCH, TIME, HEADS, through=torch.sigmoid)


def variants(module, name, forms, inputs, reference, call=lambda op, *tensors: op(*tensors), quick=False):
    """A case for each of an op's algorithms. The recurrent ones have no dot."""
    return [
        Case(
            f"{form}_{name}",
            inputs,
            partial(call, getattr(module, f"{form}_{name}")),
            reference,
            FP32 if form == "fused_recurrent" else TF32,
            quick=quick and form == "chunk",
            refuses_fp32=f"{form}_{name}" == "chunk_delta_rule",
        )
        for form in forms.split()
    ]


def packed(op, *tensors):
    """The batch as one row of sequences, which takes the kernels' variable-length path."""
    out = op(*(x.flatten(0, 1)[None] for x in tensors), cu_seqlens=torch.arange(BATCH + 1) * TIME)
    return (out[0] if isinstance(out, tuple) else out).unflatten(1, (BATCH, TIME))[0]


def with_own_reference(family, name, reference, inputs, op_call=None, reference_call=None, refuses_fp32=False):
    """A case for an op that is none of the above, against the plain PyTorch that the library has for it."""

    def run(module, function, call, *tensors):
        function = getattr(importlib.import_module(module), function)
        out = call(function, *tensors) if call else function(*tensors)
        return out[0] if isinstance(out, tuple) else out

    op = partial(run, f"fla.ops.{family}", name, op_call)
    naive = partial(run, f"fla.ops.{family}.naive", reference, reference_call or op_call)
    return Case(name, inputs, op, naive, TF32, refuses_fp32=refuses_fp32)


def square_qkv(make):
    return [unit(make), unit(make), make(BATCH, TIME, HEADS, KEY)]


def fractions(make, *features):
    return make(BATCH, TIME, HEADS, *features, through=torch.sigmoid)


CASES = [
    *variants(
        linear_attn,
        "linear_attn",
        "chunk fused_chunk fused_recurrent",
        qkv,
        recurrence,
        lambda op, *tensors: op(*tensors, normalize=False),
    ),
    *variants(retention, "retention", "chunk fused_chunk fused_recurrent parallel", qkv, retain),
    *variants(
        simple_gla,
        "simple_gla",
        "chunk fused_chunk fused_recurrent parallel",
        lambda make: [*qkv(make), gate(make)],
        recurrence,
    ),
    *variants(gla, "gla", "chunk fused_recurrent", lambda make: [*qkv(make), gate(make, KEY)], recurrence),
    *variants(
        delta_rule,
        "delta_rule",
        "chunk fused_recurrent",
        lambda make: [*qkv(make), step(make)],
        lambda q, k, v, beta: recurrence(q, k, v, beta=beta),
    ),
    *variants(
        gated_delta_rule,
        "gated_delta_rule",
        "chunk",
        lambda make: [*qkv(make), gate(make), step(make)],
        recurrence,
        quick=True,
    ),
    *variants(kda, "kda", "chunk", lambda make: [*qkv(make), gate(make, KEY), step(make)], recurrence),
    *variants(
        comba,
        "comba",
        "chunk",
        lambda make: [*qkv(make), unit(make), gate(make), step(make)],
        lambda q, k, v, p, g, beta: recurrence(q, k * beta[..., None], v, g, a=-p, b=k * beta[..., None]),
    ),
    *variants(
        generalized_delta_rule,
        "dplr_delta_rule",
        "chunk",
        lambda make: [*qkv(make), unit(make), unit(make, 0.5), gate(make, KEY)],
        lambda q, k, v, a, b, g: recurrence(q, k, v, g, a=a, b=b),
    ),
    *variants(
        generalized_delta_rule,
        "iplr_delta_rule",
        "fused_recurrent",
        lambda make: [*qkv(make), unit(make), unit(make, 0.5)],
        lambda q, k, v, a, b: recurrence(q, k, v, a=a, b=b),
    ),
    *variants(
        rwkv6,
        "rwkv6",
        "chunk fused_recurrent",
        lambda make: [*qkv(make), gate(make, KEY), make(HEADS, KEY)],
        lambda q, k, v, g, bonus: recurrence(q, k, v, g, bonus=bonus),
    ),
    *variants(
        rwkv7,
        "rwkv7",
        "chunk",
        lambda make: [*qkv(make), gate(make, KEY), unit(make), unit(make, 0.5)],
        lambda q, k, v, g, a, b: recurrence(q, k, v, g, a=a, b=b, scale=1.0),
        lambda op, q, k, v, g, a, b: op(q, g, k, v, a, b),
    ),
    *variants(
        gsa,
        "gsa",
        "chunk fused_recurrent",
        lambda make: [*qkv(make), unit(make), gate(make, KEY)],
        gated_slots,
        lambda op, *tensors: op(*tensors)[0],
    ),
    *variants(
        hgrn,
        "hgrn",
        "chunk fused_recurrent",
        lambda make: [make(BATCH, TIME, 100), make(BATCH, TIME, 100, through=F.logsigmoid)],
        accumulate,
    ),
    *variants(attn, "attn", "parallel", qkv, attend),
    *variants(forgetting_attn, "forgetting_attn", "parallel", lambda make: [*qkv(make), gate(make)], attend),
    *variants(
        based,
        "based",
        "fused_chunk parallel",
        lambda make: [make(BATCH, TIME, HEADS, size) for size in (16, 16, VALUE)],
        attend_by_taylor_series,
    ),
    Case(
        "chunk_gla_packed", lambda make: [*qkv(make), gate(make, KEY)], partial(packed, gla.chunk_gla), recurrence, TF32
    ),
    Case(
        "chunk_gated_delta_rule_packed",
        lambda make: [*qkv(make), gate(make), step(make)],
        partial(packed, gated_delta_rule.chunk_gated_delta_rule),
        recurrence,
        TF32,
    ),
    Case("parallel_attn_packed", qkv, partial(packed, attn.parallel_attn), attend, TF32),
    with_own_reference("stickbreaking_attn", "parallel_stickbreaking_attn", "naive_stickbreaking_attn", square_qkv),
    with_own_reference(
        "gdn2",
        "chunk_gdn2",
        "naive_recurrent_gdn2",
        lambda make: [*qkv(make), gate(make, KEY), fractions(make, KEY), fractions(make, VALUE)],
    ),
    with_own_reference(
        "iso_kdn",
        "chunk_iso_kdn",
        "naive_recurrent_iso_kdn",
        lambda make: [*qkv(make), gate(make, KEY), step(make), step(make)],
        lambda op, q, k, *rest: op(q, F.normalize(k, dim=-1), *rest),
    ),
    with_own_reference(
        "parallax",
        "parallel_parallax",
        "naive_parallax",
        lambda make: [unit(make), *square_qkv(make)],
        refuses_fp32=True,
    ),
    with_own_reference(
        "path_attn",
        "parallel_path_attn",
        "naive_path_attn",
        lambda make: [*square_qkv(make), unit(make), step(make), gate(make)],
        lambda op, q, k, v, *rest: op(q, k, v, *(x.float() for x in rest), scale=SCALE),
    ),
    with_own_reference(
        "precond_gated_delta_rule",
        "chunk_precond_gated_delta_rule",
        "naive_recurrent_precond_gated_delta_rule",
        lambda make: [*square_qkv(make), gate(make), gate(make), step(make), step(make)],
    ),
    with_own_reference(
        "mesa_net",
        "chunk_mesa_net",
        "naive_mesa_net_exact",
        lambda make: [*square_qkv(make), gate(make), step(make), make(HEADS, KEY, through=lambda x: x.abs() + 0.5)],
        reference_call=lambda op, q, k, v, g, beta, lamb: op(q, k, v, g, lamb, beta),
    ),
    with_own_reference(
        "log_linear_attn",
        "chunk_log_linear_attn",
        "naive_log_linear_attn",
        lambda make: [
            make(BATCH, 128, 1, 64),
            make(BATCH, 128, 1, 64),
            make(BATCH, 128, 1, 64),
            make(BATCH, 128, 1, through=lambda x: -x.abs() / 8),
            make(BATCH, 128, 1, 8),
        ],
    ),
    with_own_reference(
        "abc",
        "chunk_abc",
        "naive_recurrent_abc",
        lambda make: [make(BATCH, 64, HEADS, KEY) for _ in range(4)],
        reference_call=lambda op, *tensors: op(*(x.transpose(1, 2) for x in tensors))[0].transpose(1, 2),
    ),
    with_own_reference(
        "hc",
        "fused_hc_post",
        "naive_hc_post",
        lambda make: [make(2, 9, 4, 200), make(2, 9, 200), make(2, 9, 4), make(2, 9, 4, 4)],
    ),
    with_own_reference(
        "slstm",
        "fused_recurrent_slstm",
        "naive_recurrent_slstm",
        lambda make: [make(BATCH, 20, 4, HEADS, KEY), make(HEADS, 4, KEY, KEY, through=lambda x: x / 8)],
    ),
]


@pytest.mark.parametrize(("case", "dtype"), parameters(CASES))
def test_op_matches_pytorch(case, dtype):
    check(case, dtype)
