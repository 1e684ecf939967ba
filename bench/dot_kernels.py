"""More kernels around `dot`, for a GPU: quantized, batched, paged, and with block pointers or descriptors."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from kernels import matmul, tile_of
from workload import Workload, size


def halves(*shape: int, device: str) -> torch.Tensor:
    return torch.randn(*shape, device=device).half()


@triton.jit
def wrapped_matmul(a, b, c, m, n, k, b_row, b_col, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Rows and columns past the edge wrap round, so that only K needs a mask."""
    tile_m, tile_n = tile_of(tl.program_id(0), m, n, BM, BN)
    rm, rn, rk = tile_m * BM + tl.arange(0, BM), tile_n * BN + tl.arange(0, BN), tl.arange(0, BK)
    a += (rm % m)[:, None] * k + rk[None, :]
    b += rk[:, None] * b_row + (rn % n)[None, :] * b_col
    acc = tl.zeros((BM, BN), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    for step in range(tl.cdiv(k, BK)):
        live = rk < k - step * BK
        acc += tl.dot(tl.load(a, live[None, :], other=0), tl.load(b, live[:, None], other=0), out_dtype=acc.dtype)
        a += BK
        b += BK * b_row
    tl.store(c + rm[:, None] * n + rn[None, :], acc, (rm[:, None] < m) & (rn[None, :] < n))


def wrapped_workload(a, b, c, eager, tolerance, expected=None, **config) -> Workload:
    n = len(a)

    def launch():
        wrapped_matmul[(n // config["BM"] * (n // config["BN"]),)](a, b, c, n, n, n, *b.stride(), **config)
        return c

    return Workload(launch, eager, tolerance, expected, flops=2.0 * n**3)


def make_wrapped_matmul(device: str) -> Workload:
    n = size(device, 256, 4096)
    a, b, c = (halves(n, n, device=device) for _ in range(3))
    return wrapped_workload(a, b, c, lambda: a @ b, 2e-3, BM=128, BN=256, BK=64, num_warps=8, num_stages=3)


def make_tf32_matmul(device: str) -> Workload:
    n = size(device, 256, 2048)
    a, b, c = (torch.randn(n, n, device=device) for _ in range(3))
    return wrapped_workload(a, b, c, lambda: a @ b, 2e-3, BM=128, BN=128, BK=32, num_warps=8, num_stages=3)


def make_int8_matmul(device: str) -> Workload:
    n = size(device, 256, 4096)
    a, b = (torch.randint(-128, 128, (n, n), dtype=torch.int8, device=device) for _ in range(2))
    c = torch.empty(n, n, dtype=torch.int32, device=device)
    config = {"BM": 128, "BN": 128, "BK": 128, "num_warps": 4, "num_stages": 3}
    return wrapped_workload(a, b.T, c, lambda: torch._int_mm(a, b.T), 1e-9, **config)


@triton.jit
def batched_matmul(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    batch, top, left = tl.program_id(2), tl.program_id(0) * BM, tl.program_id(1) * BN
    lhs = tl.make_block_ptr(a + batch * m * k, (m, k), (k, 1), (top, 0), (BM, BK), (1, 0))
    rhs = tl.make_block_ptr(b + batch * k * n, (k, n), (n, 1), (0, left), (BK, BN), (1, 0))
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, k, BK):
        acc += tl.dot(tl.load(lhs, boundary_check=(0, 1)), tl.load(rhs, boundary_check=(0, 1)))
        lhs, rhs = tl.advance(lhs, (0, BK)), tl.advance(rhs, (BK, 0))
    out = tl.make_block_ptr(c + batch * m * n, (m, n), (n, 1), (top, left), (BM, BN), (1, 0))
    tl.store(out, acc.to(tl.bfloat16), boundary_check=(0, 1))


def batched_workload(device: str, batches: int, n: int, block: int, **config) -> Workload:
    a, b, c = (torch.randn(batches, n, n, device=device).bfloat16() for _ in range(3))

    def launch():
        blocks = triton.cdiv(n, block)
        batched_matmul[(blocks, blocks, batches)](a, b, c, n, n, n, BM=block, BN=block, **config)
        return c

    return Workload(launch, lambda: a @ b, 1e-2, flops=2.0 * batches * n**3)


def make_batched_matmul(device: str) -> Workload:
    return batched_workload(device, size(device, 2, 64), size(device, 208, 1008), 128, BK=64, num_stages=3)


def make_small_matmuls(device: str) -> Workload:
    return batched_workload(device, size(device, 4, 2048), 192, 64, BK=32, num_stages=3)


def make_cluster_matmul(device: str) -> Workload:
    n = size(device, 256, 4096)
    a, b, c = (halves(n, n, device=device) for _ in range(3))

    def launch():
        matmul[((n // 256) ** 2,)](a, b, c, n, n, n, BM=256, BN=256, BK=64, num_warps=8, num_ctas=2)
        return c

    return Workload(launch, lambda: a @ b, 2e-3, flops=2.0 * n**3)


@triton.jit
def persistent_matmul(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    lhs = tl.make_tensor_descriptor(a, [m, k], [k, 1], [BM, BK])
    rhs = tl.make_tensor_descriptor(b, [n, k], [k, 1], [BN, BK])
    out = tl.make_tensor_descriptor(c, [m, n], [n, 1], [BM, BN])
    for tile in tl.range(tl.program_id(0), tl.cdiv(m, BM) * tl.cdiv(n, BN), tl.num_programs(0), flatten=True):
        tile_m, tile_n = tile_of(tile, m, n, BM, BN)
        acc = tl.zeros((BM, BN), tl.float32)
        for done in range(0, k, BK):
            acc = tl.dot(lhs.load([tile_m * BM, done]), rhs.load([tile_n * BN, done]).T, acc)
        out.store([tile_m * BM, tile_n * BN], acc.to(tl.float16))


def make_persistent_matmul(device: str) -> Workload:
    n = size(device, 256, 4096)
    a, b, c = (halves(n, n, device=device) for _ in range(3))
    programs = torch.cuda.get_device_properties().multi_processor_count if device == "cuda" else 1
    triton.set_allocator(lambda bytes, alignment, stream: torch.empty(bytes, dtype=torch.int8, device=device))

    def launch():
        persistent_matmul[(programs,)](a, b, c, n, n, n, BM=128, BN=256, BK=64, num_warps=8, num_stages=3)
        return c

    return Workload(launch, lambda: a @ b.T, 2e-3, flops=2.0 * n**3)


@triton.jit
def scaled_fp8_matmul(a, b, a_scales, b_scales, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """A scale for each row of a, and each block of b, in every BK of K."""
    tile_m, tile_n = tile_of(tl.program_id(0), m, n, BM, BN)
    rm, rn, rk = tile_m * BM + tl.arange(0, BM), tile_n * BN + tl.arange(0, BN), tl.arange(0, BK)
    acc = tl.zeros((BM, BN), tl.float32)
    groups = k // BK
    for group in range(groups):
        lhs = tl.load(a + rm[:, None] * k + group * BK + rk[None, :])
        rhs = tl.load(b + rn[None, :] * k + group * BK + rk[:, None])
        scale = tl.load(a_scales + rm * groups + group) * tl.load(b_scales + tile_n * groups + group)
        acc += tl.dot(lhs, rhs) * scale[:, None]
    tl.store(c + rm[:, None] * n + rn[None, :], acc.to(tl.bfloat16))


def make_scaled_fp8_matmul(device: str) -> Workload:
    n = size(device, 256, 4096)
    a, b = (torch.randn(n, n, device=device).to(torch.float8_e4m3fn) for _ in range(2))
    a_scales, b_scales = torch.rand(n, n // 128, device=device), torch.rand(n // 128, n // 128, device=device)
    c = torch.empty(n, n, dtype=torch.bfloat16, device=device)
    wide_a = (a.float() * a_scales.repeat_interleave(128, 1)).half()
    wide_b = (b.float() * b_scales.repeat_interleave(128, 0).repeat_interleave(128, 1)).half()

    def launch():
        grid = (n // 64 * (n // 128),)
        scaled_fp8_matmul[grid](a, b, a_scales, b_scales, c, n, n, n, BM=64, BN=128, BK=128, num_stages=4)
        return c

    return Workload(launch, lambda: wide_a @ wide_b.T, 1e-2, flops=2.0 * n**3)


@triton.jit
def int4_matmul(a, packed, scales, c, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Eight weights in each int32, along K, and a scale for each column in every BK of K."""
    rm, rn = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    rk = tl.arange(0, BK)
    acc = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        words = tl.load(packed + (done // 8 + rk[:, None] // 8) * n + rn[None, :])
        weights = ((words >> rk[:, None] % 8 * 4 & 15) - 8).to(tl.float16) * tl.load(scales + done // BK * n + rn)
        acc = tl.dot(tl.load(a + rm[:, None] * k + done + rk[None, :]), weights, acc)
    tl.store(c + rm[:, None] * n + rn[None, :], acc.to(tl.float16))


def int4_workload(device: str, m: int, n: int, BM: int, BN: int, **config) -> Workload:
    a, c, scales = halves(m, n, device=device), halves(m, n, device=device), halves(n // 64, n, device=device) / 16
    packed = torch.randint(-(2**31), 2**31, (n // 8, n), dtype=torch.int32, device=device)
    nibbles = packed[:, None, :] >> 4 * torch.arange(8, device=device, dtype=torch.int32)[None, :, None] & 15
    weights = (nibbles.reshape(n, n) - 8).half() * scales.repeat_interleave(64, 0)

    def launch():
        int4_matmul[(m // BM, n // BN)](a, packed, scales, c, n, n, BM=BM, BN=BN, BK=64, **config)
        return c

    return Workload(launch, lambda: a @ weights, 2e-3, flops=2.0 * m * n * n)


def make_int4_prefill(device: str) -> Workload:
    return int4_workload(device, size(device, 128, 2048), size(device, 256, 4096), 128, 128, num_warps=8)


def make_int4_decode(device: str) -> Workload:
    return int4_workload(device, 16, size(device, 256, 16384), 16, 64, num_stages=4)


@triton.jit
def absorb(score, values, acc, peak, total):
    new_peak = tl.maximum(peak, tl.max(score, 1))
    weight, decay = tl.exp2(score - new_peak[:, None]), tl.exp2(peak - new_peak)
    acc = tl.dot(weight.to(tl.float16), values, acc * decay[:, None])
    return acc, new_peak, total * decay + tl.sum(weight, 1)


@triton.jit
def paged_attention(q, k, v, pages, lengths, out, most_pages, scale, Q: tl.constexpr, BN: tl.constexpr):
    """Q queries attend to a sequence whose keys and values are scattered in pages of 16."""
    sequence, d = tl.program_id(0), tl.arange(0, 128)
    at = (sequence * Q + tl.arange(0, Q))[:, None] * 128 + d[None, :]
    query, length = tl.load(q + at), tl.load(lengths + sequence)
    acc, peak, total = tl.zeros((Q, 128), tl.float32), tl.full((Q,), -1e30, tl.float32), tl.zeros((Q,), tl.float32)
    for start in range(0, length, BN):
        token = start + tl.arange(0, BN)
        live = token < length
        row = tl.load(pages + sequence * most_pages + token // 16, live, other=0) * 16 + token % 16
        keys = tl.load(k + row[None, :] * 128 + d[:, None], live[None, :], other=0.0)
        score = tl.where(live[None, :], tl.dot(query, keys) * scale, -1e30)
        values = tl.load(v + row[:, None] * 128 + d[None, :], live[:, None], other=0.0)
        acc, peak, total = absorb(score, values, acc, peak, total)
    tl.store(out + at, (acc / total[:, None]).to(tl.float16))


def paged_workload(device: str, queries: int, **config) -> Workload:
    sequences, most_pages = size(device, 2, 512), size(device, 8, 128)
    q, out = (halves(sequences, queries, 128, device=device) for _ in range(2))
    k, v = (halves(sequences * most_pages, 16, 128, device=device) for _ in range(2))
    pages = torch.randperm(len(k), device=device).int().view(sequences, -1)
    lengths = torch.randint(most_pages * 12, most_pages * 16, (sequences,), device=device).int()
    mask = torch.arange(most_pages * 16, device=device) < lengths[:, None, None]
    keys, values = k[pages].flatten(1, 2), v[pages].flatten(1, 2)

    def launch():
        scale = 128**-0.5 * 1.4426950408889634
        paged_attention[(sequences,)](q, k, v, pages, lengths, out, most_pages, scale, Q=queries, BN=64, **config)
        return out

    return Workload(launch, lambda: F.scaled_dot_product_attention(q, keys, values, mask), 3e-3)


def make_paged_decode(device: str) -> Workload:
    return paged_workload(device, 16, num_stages=3)


def make_paged_prefill(device: str) -> Workload:
    return paged_workload(device, 128, num_warps=8, num_stages=3)


@triton.jit
def block_attention(q, k, v, out, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head, first = tl.program_id(1) * length * D, tl.program_id(0) * BM
    query = tl.load(tl.make_block_ptr(q + head, (length, D), (D, 1), (first, 0), (BM, D), (1, 0)))
    keys = tl.make_block_ptr(k + head, (D, length), (1, D), (0, 0), (D, BN), (0, 1))
    values = tl.make_block_ptr(v + head, (length, D), (D, 1), (0, 0), (BN, D), (1, 0))
    acc, peak, total = tl.zeros((BM, D), tl.float32), tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32)
    for _ in range(0, length, BN):
        acc, peak, total = absorb(tl.dot(query, tl.load(keys)) * scale, tl.load(values), acc, peak, total)
        keys, values = tl.advance(keys, (0, BN)), tl.advance(values, (BN, 0))
    result = tl.make_block_ptr(out + head, (length, D), (D, 1), (first, 0), (BM, D), (1, 0))
    tl.store(result, (acc / total[:, None]).to(tl.float16))


def make_block_attention(device: str) -> Workload:
    heads, length = size(device, 2, 64), size(device, 256, 2048)
    q, k, v, out = (halves(1, heads, length, 64, device=device) for _ in range(4))

    def launch():
        scale = 64**-0.5 * 1.4426950408889634
        block_attention[(length // 128, heads)](q, k, v, out, length, scale, D=64, BM=128, BN=64, num_stages=3)
        return out

    return Workload(launch, lambda: F.scaled_dot_product_attention(q, k, v), 3e-3, flops=4.0 * heads * length**2 * 64)


@triton.jit
def key_gradients(q, k, v, grad, log_total, delta, out, length, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """The gradients of attention's keys and values, side by side. The scores are not scaled."""
    head, d = tl.program_id(1) * length, tl.arange(0, D)
    own = head + tl.program_id(0) * BN + tl.arange(0, BN)
    keys, values = tl.load(k + own[:, None] * D + d[None, :]), tl.load(v + own[:, None] * D + d[None, :])
    dk, dv = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    for start in range(0, length, BM):
        rows = head + start + tl.arange(0, BM)
        query, dout = tl.load(q + rows[:, None] * D + d[None, :]), tl.load(grad + rows[:, None] * D + d[None, :])
        weight = tl.exp(tl.dot(keys, query.T) - tl.load(log_total + rows)[None, :])
        dv += tl.dot(weight.to(tl.float16), dout)
        dscore = weight * (tl.dot(values, dout.T) - tl.load(delta + rows)[None, :])
        dk += tl.dot(dscore.to(tl.float16), query)
    tl.store(out + own[:, None] * 2 * D + d[None, :], dk)
    tl.store(out + own[:, None] * 2 * D + D + d[None, :], dv)


def make_key_gradients(device: str) -> Workload:
    heads, length = size(device, 1, 32), size(device, 256, 2048)
    q, k, v, grad = (halves(1, heads, length, 128, device=device) / 4 for _ in range(4))
    out = halves(1, heads, length, 256, device=device)
    inputs = [t.clone().requires_grad_() for t in (k, v)]
    result = F.scaled_dot_product_attention(q, *inputs, scale=1.0)
    log_total, delta = (q.float() @ k.float().mT).logsumexp(-1), (result.detach().float() * grad).sum(-1)

    def launch():
        grid = (length // 128, heads)
        key_gradients[grid](q, k, v, grad, log_total, delta, out, length, D=128, BM=64, BN=128, num_warps=8)
        return out

    def eager():
        return torch.cat(torch.autograd.grad(result, inputs, grad, retain_graph=True), -1)

    return Workload(launch, eager, 5e-3, flops=8.0 * heads * length**2 * 128)
