"""Matrix products of every type, precision and shape, alone and in the company that they keep."""

import ml_dtypes
import numpy as np
import pytest
from tiles import assert_same, bfloat16, check, e4m3, e5m2, evaluate, label, whole_numbers

import tilery
import tilery.language as tl

pytestmark = pytest.mark.per_target


def operands(sizes, dtype, limit=3):
    *batch, m, n, k = sizes
    return whole_numbers((*batch, m, k), dtype, limit), whole_numbers((*batch, k, n), dtype, limit, seed=1)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


@pytest.mark.parametrize(
    "dtype, total, sizes, warps",
    [
        (np.float16, np.float32, (16, 16, 16), 1),
        (np.float16, np.float32, (16, 16, 16), 8),
        (np.float16, np.float32, (1, 1, 16), 4),
        (np.float16, np.float32, (2, 64, 32), 4),
        (np.float16, np.float32, (64, 4, 64), 2),
        (np.float16, np.float32, (64, 64, 64), 4),
        (np.float16, np.float32, (128, 64, 32), 16),
        (np.float16, np.float32, (4, 16, 32, 16), 2),
        (np.float16, np.float32, (2, 2, 32, 8, 32), 8),
        (np.float16, np.float16, (32, 32, 32), 4),
        (np.float16, np.float16, (64, 16, 16), 4),
        (bfloat16, np.float32, (32, 16, 128), 4),
        (bfloat16, np.float32, (128, 32, 16), 8),
        (np.float32, np.float32, (16, 32, 16), 2),
        (np.float32, np.float32, (64, 32, 32), 4),
        (np.float32, np.float32, (2, 8, 4, 16), 4),
        (np.float64, np.float64, (16, 16, 16), 4),
        (np.float64, np.float64, (2, 4, 32, 16), 1),
        (np.int8, np.int32, (16, 8, 32), 1),
        (np.int8, np.int32, (64, 32, 64), 4),
        (np.int8, np.int32, (2, 4, 16, 32), 4),
        (e5m2, np.float32, (16, 32, 32), 4),
        (e5m2, np.float16, (64, 16, 32), 4),
        (e4m3, np.float32, (64, 32, 64), 4),
        (e4m3, np.float32, (2, 8, 16, 32), 2),
    ],
    ids=label,
)
def test_types_and_shapes(dtype, total, sizes, warps, backend):
    backend.require(89 if dtype is e4m3 else 80)
    a, b = operands(sizes, dtype, 127 if dtype is np.int8 else 3)
    c = whole_numbers(product(a, b).shape, total)
    check({"a": a, "b": b, "c": c}, {"tl.dot(a, b, c)": (product(a, b) + c).astype(total)}, num_warps=warps)


def test_two_kinds_of_fp8_and_a_limit_on_imprecise_sums(backend):
    backend.require(89)
    a, b = operands((64, 16, 128), e4m3)
    texts = ["tl.dot(a, b)", "tl.dot(a, b, max_num_imprecise_acc=32)"]
    check({"a": a, "b": b.astype(e5m2)}, dict.fromkeys(texts, product(a, b).astype(np.float32)))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, e5m2], ids=label)
@pytest.mark.parametrize("m, warps", [(16, 2), (64, 4)])
def test_transposed_operands_and_results(dtype, m, warps):
    a, b = operands((m, 16, 32), dtype)
    c = product(a, b).astype(np.int32 if dtype is np.int8 else np.float32)
    expected = {"tl.dot(at.T, bt.T)": c, "tl.dot(at.T, b).T": c.T, "tl.dot(bt, at) + 1": c.T + 1}
    check({"at": a.T, "b": b, "bt": b.T}, expected, num_warps=warps)


@pytest.mark.parametrize("precision, bits", [("ieee", 21), ("tf32", 9), ("tf32x3", 19), ("bf16x3", 14), ("bf16x6", 20)])
def test_precisions(precision, bits, backend):
    if backend.is_amd and precision.startswith("tf32") and (precision, backend.target.arch) != ("tf32", "gfx942"):
        pytest.skip(f"the target lacks {precision}")
    a, b, c = np.random.default_rng(0).standard_normal((3, 32, 32), np.float32)
    a[0, 0] = np.inf
    (got,) = evaluate({"a": a, "b": b, "c": c}, {f"tl.dot(a, b, c, '{precision}')": c}).values()
    assert (got[0] == np.inf * np.sign(b[0])).all()
    error = (abs(got[1:] - product(a[1:], b) - c[1:]) / (product(abs(a[1:]), abs(b)) + abs(c[1:]))).max()
    assert 2.0 ** -(bits + 7) < error < 2.0**-bits


def test_an_ieee_dot_of_a_small_or_batched_shape():
    for sizes in [(1, 2, 16), (2, 8, 16, 16)]:
        a, b = operands(sizes, np.float32, 500)
        check({"a": a, "b": b}, {"tl.dot(a, b, input_precision='ieee')": product(a, b).astype(np.float32)})


@pytest.mark.parametrize(
    "dtype, m, warps", [(np.float16, 16, 4), (np.float16, 64, 4), (bfloat16, 128, 8), (np.float32, 32, 2)], ids=label
)
def test_chains(dtype, m, warps):
    (a, b), v = operands((m, 32, 16), dtype, 1), whole_numbers((32, 32), dtype, 2, seed=2)
    scores = product(a, b)
    weights = scores - scores.max(1, keepdims=True)
    expected = {
        "tl.dot(weights, v)": product(weights, v),
        "tl.dot(v, weights.T)": product(v, weights.T),
        "tl.sum(scores, 0)": scores.sum(0),
        "tl.cumsum(scores, 1)": scores.cumsum(1),
        "tl.argmax(scores, 1)": scores.argmax(1),
    }
    setup = """
        scores = tl.dot(a, b)
        weights = (scores - tl.max(scores, 1)[:, None]).to(v.dtype)
    """
    check(
        {"a": a, "b": b, "v": v}, {text: x.astype(np.float32) for text, x in expected.items()}, setup, num_warps=warps
    )


def test_operands_that_are_computed():
    packed, scale = whole_numbers((32, 16), np.uint8, 255), whole_numbers((1, 32), np.float16, 2)
    weights = np.stack([packed & 15, packed >> 4], -1).reshape(32, 32) * scale
    setup = """
        weights = tl.interleave(packed & 15, packed >> 4).to(tl.float16) * scale
        lower = (tl.arange(0, 32)[:, None] >= tl.arange(0, 32)[None, :]).to(tl.float16)
    """
    expected = {
        "tl.dot(lower, weights)": product(np.tri(32), weights),
        "tl.dot(weights, tl.full((32, 8), 2, tl.float16))": product(weights, np.full((32, 8), 2)),
        "tl.dot(scale.broadcast_to(16, 32), lower)": product(scale.repeat(16, 0), np.tri(32)),
    }
    check({"packed": packed, "scale": scale}, expected, setup)


@tilery.jit
def matmul(a, b, c, m, n, k, a_rows, a_columns, b_rows, b_columns, BM: tl.constexpr, BN: tl.constexpr):
    rows, columns = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    depth = tl.arange(0, 32)
    a += (rows % m)[:, None] * a_rows + depth[None, :] * a_columns
    b += depth[:, None] * b_rows + (columns % n)[None, :] * b_columns
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for done in range(0, k, 32):
        total += tl.dot(tl.load(a, depth[None, :] < k - done, 0.0), tl.load(b, depth[:, None] < k - done, 0.0))
        a += 32 * a_columns
        b += 32 * b_rows
    tl.store(c + rows[:, None] * n + columns[None, :], total, (rows[:, None] < m) & (columns[None, :] < n))


@pytest.mark.parametrize(
    "dtype, sizes, orders, block, warps, stages",
    [
        (np.float16, (80, 48, 176), "CC", (64, 32), 4, 3),
        (np.float16, (80, 48, 16), "CF", (64, 64), 4, 4),
        (np.float16, (33, 17, 70), "CC", (32, 16), 2, 2),
        (bfloat16, (144, 32, 96), "FC", (128, 32), 8, 2),
        (np.float32, (48, 32, 112), "FF", (32, 32), 4, 3),
        (np.float32, (64, 32, 64), "CF", (64, 32), 4, 1),
        (np.int8, (64, 48, 144), "CF", (64, 32), 4, 3),
        (e5m2, (64, 32, 128), "CC", (64, 32), 4, 5),
        (np.float16, (144, 272, 160), "CC", (128, 256), 8, 3),
        (np.float16, (256, 64, 128), "FF", (256, 64), 4, 4),
        (bfloat16, (64, 256, 96), "CF", (64, 256), 16, 2),
    ],
    ids=label,
)
def test_a_loop_over_k(dtype, sizes, orders, block, warps, stages):
    a, b = (np.asarray(x, order=order) for x, order in zip(operands(sizes, dtype), orders, strict=True))
    c = np.zeros(sizes[:2], np.int32 if dtype is np.int8 else np.float32)
    grid = [tilery.cdiv(size, step) for size, step in zip(sizes, block, strict=False)]
    strides = [stride // a.itemsize for stride in a.strides + b.strides]
    matmul[tuple(grid)](a, b, c, *sizes, *strides, *block, num_warps=warps, num_stages=stages)
    assert_same(c, product(a, b))


@tilery.jit
def attention(q, k, v, out, BLOCK: tl.constexpr, WIDTH: tl.constexpr, STEP: tl.constexpr):
    rows, d = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, WIDTH)
    query = tl.load(q + rows[:, None] * WIDTH + d)
    peak, total = tl.full((BLOCK,), -float("inf"), tl.float32), tl.zeros((BLOCK,), tl.float32)
    mixed = tl.zeros((BLOCK, WIDTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BLOCK, STEP):
        columns = start + tl.arange(0, STEP)
        scores = tl.dot(query, tl.load(k + columns[:, None] * WIDTH + d).T)
        scores = tl.where(rows[:, None] >= columns, scores, -1e9)
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        mixed = tl.dot(weights.to(tl.float16), tl.load(v + columns[:, None] * WIDTH + d), mixed * decay[:, None])
        peak, total = higher, total * decay + tl.sum(weights, 1)
    tl.store(out + rows[:, None] * WIDTH + d, mixed / total[:, None])


@pytest.mark.parametrize(
    "block, width, step, warps", [(16, 32, 16, 2), (64, 32, 16, 4), (128, 64, 64, 8), (128, 128, 128, 8)]
)
def test_causal_attention(block, width, step, warps):
    q, k, v = np.random.default_rng(0).standard_normal((3, 2 * block, width)).astype(np.float16)
    out = np.zeros(q.shape, np.float32)
    attention[(2,)](q, k, v, out, block, width, step, num_warps=warps)
    weights = np.exp(product(q, k.T)) * np.tri(len(q))
    assert_same(out, product(weights / weights.sum(1, keepdims=True), v), atol=2e-3)


def scaled_operand(name, shape, axis, seed):
    """Its data, packed along `axis` if it is e2m1, and its values."""
    if name != "e2m1":
        data = whole_numbers(shape, {"e4m3": e4m3, "e5m2": e5m2, "bf16": bfloat16, "fp16": np.float16}[name], 3, seed)
        return data, data.astype(float)
    codes = whole_numbers(shape, np.uint8, 15, seed)
    low, high = (codes.take(range(half, shape[axis], 2), axis) for half in range(2))
    return low | high << 4, codes.view(ml_dtypes.float4_e2m1fn).astype(float)


@pytest.mark.parametrize(
    "left, right, along_k, batch",
    [
        ("e2m1", "e2m1", True, ()),
        ("e2m1", "e2m1", False, ()),
        ("e2m1", "bf16", True, (2,)),
        ("fp16", "e2m1", True, ()),
        ("e4m3", "e5m2", True, ()),
        ("e5m2", "fp16", True, ()),
        ("bf16", "fp16", True, ()),
    ],
    ids=label,
)
def test_dot_scaled(left, right, along_k, batch, backend):
    backend.require(89 if left == "e4m3" else 80)
    a, a_values = scaled_operand(left, (*batch, 32, 64), -1 if along_k else -2, 0)
    b, b_values = scaled_operand(right, (*batch, 64, 16), -2 if along_k else -1, 1)
    a_scale, b_scale = (whole_numbers((*batch, rows, 2), np.uint8, 2, rows) + 126 for rows in (32, 16))
    a_scale[..., 3, 1] = 255
    a_factor, b_factor = (np.where(x == 255, np.nan, 2.0 ** (x - 127.0)).repeat(32, -1) for x in (a_scale, b_scale))
    text = f"tl.dot_scaled(a, a_scale, '{left}', b, b_scale, '{right}', lhs_k_pack={along_k}, rhs_k_pack={along_k})"
    expected = product(a_values * a_factor, b_values * b_factor.swapaxes(-1, -2)).astype(np.float32)
    check({"a": a, "b": b, "a_scale": a_scale, "b_scale": b_scale}, {text: expected})
