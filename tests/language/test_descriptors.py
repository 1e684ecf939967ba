"""Tensor descriptors, made on the host and in a kernel: padding, clipping, reductions and chosen rows."""

import numpy as np
import pytest
from tiles import assert_same, bfloat16, label, lanes, launch, whole_numbers

import tilery
import tilery.language as tl
from tilery.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.per_target


@pytest.fixture(params=["host", "kernel"])
def described(request):
    """Runs a body in which `d` describes the first `width` elements of each row of x."""

    def run(body, x, block, arguments, width=None, padding="zero", **options):
        shape, strides = [*x.shape[:-1], width or x.shape[-1]], [stride // x.itemsize for stride in x.strides]
        if request.param == "host":
            return launch(body, {"d": TensorDescriptor(x, shape, strides, block, padding), **arguments}, **options)
        sizes = f"[{', '.join([*map(str, shape[:-1]), 'width'])}], {strides}, {list(block)}"
        body = f"d = tl.make_tensor_descriptor(x, {sizes}, '{padding}')\n{body}"
        return launch(body, {"x": x, "width": shape[-1], **arguments}, **options)

    return run


@pytest.mark.parametrize(
    "dtype, shape, width, block, start, padding",
    [
        (np.float32, (96,), 96, (128,), (16,), "nan"),
        (np.float16, (20, 48), 48, (32, 64), (-3, -8), "zero"),
        (np.float16, (20, 48), 43, (16, 32), (9, 16), "nan"),
        (np.int8, (3, 10, 32), 32, (2, 8, 32), (2, 4, 16), "zero"),
        (np.float64, (2, 3, 2, 6), 5, (1, 2, 2, 4), (1, 2, 0, 2), "zero"),
        (bfloat16, (2, 2, 3, 2, 16), 16, (2, 1, 2, 2, 8), (0, 1, 2, 1, 8), "zero"),
    ],
    ids=label,
)
def test_a_block_that_hangs_over_the_edge(described, dtype, shape, width, block, start, padding):
    x, out = whole_numbers(shape, dtype), np.zeros(block, dtype)
    stored = tuple(max(0, first) for first in start)  # a copy engine cannot store at a negative offset
    body = f"tile = d.load({list(start)})\ntl.store(out + {lanes(block)}, tile)\ntl.debug_barrier()\n"
    body += f"d.store({list(stored)}, {lanes(block)} % 100)"
    margins = [(extent, extent) for extent in block]
    padded = np.pad(x[..., :width].astype(float), margins, constant_values=np.nan if padding == "nan" else 0)
    read, written = (
        tuple(slice(at + size, at + 2 * size) for at, size in zip(corner, block, strict=True))
        for corner in (start, stored)
    )
    loaded, expected = padded[read].copy(), x.astype(float)
    padded[written] = np.arange(out.size).reshape(block) % 100
    expected[..., :width] = padded[tuple(slice(extent, -extent) for extent in block)]
    described(body, x, block, {"out": out}, width, padding)
    assert_same(out, loaded)
    assert_same(x, expected)


@pytest.mark.parametrize(
    "kind, dtype, update",
    [
        ("add", np.float16, lambda old, new: old + 3 * new),
        ("add", np.float32, lambda old, new: old + 3 * new),
        ("min", np.int32, np.minimum),
        ("max", bfloat16, np.maximum),
        ("xor", np.uint64, np.bitwise_xor),
    ],
    ids=label,
)
def test_reductions(described, kind, dtype, update, backend):
    backend.require(90 if dtype is bfloat16 else 80)
    x, tile = whole_numbers((6, 24), dtype), whole_numbers((8, 16), dtype, seed=1)
    expected = x.copy()
    expected[2:, 16:] = update(x[2:, 16:], tile[:4, :8])
    described(
        f"d.atomic_{kind}([2, 16], tl.load(tile + {lanes(tile.shape)}))", x, tile.shape, {"tile": tile}, grid=(3,)
    )
    assert_same(x, expected)


def test_gather_and_scatter(described):
    x, out = whole_numbers((12, 48), np.float16), np.zeros((8, 32), np.float16)
    rows = np.array([5, 0, 12, 11, 99, 3, 7, 2], np.int32)
    padded = np.pad(x, ((0, 100), (0, 16)))
    gathered = padded[rows, 32:].copy()
    padded[rows, :32] = gathered + 1
    body = "chosen = tl.load(rows + tl.arange(0, 8))\ntile = d.gather(chosen, 32)\n"
    body += f"tl.store(out + {lanes(out.shape)}, tile)\n"
    described(body + "d.scatter(tile + 1, chosen, 0)", x, (1, 32), {"rows": rows, "out": out})
    assert_same(out, gathered)
    assert_same(x, padded[:12, :48])


def test_descriptors_pass_through_branches_and_loops():
    @tilery.jit
    def kernel(first, second, spare, out, n):
        current = first
        for i in range(n):
            tl.store(out + i * 16 + tl.arange(0, 16), current.load([8]))
            if i % 2 == 0:
                current = second
            else:
                current = tl.make_tensor_descriptor(spare, [16 + i], [1], [16])

    x, out = np.arange(96, dtype=np.float32).reshape(3, 32), np.zeros((4, 16), np.float32)
    kernel[(1,)](TensorDescriptor.from_tensor(x[0], [16]), TensorDescriptor(x[1], [12], [1], [16], "nan"), x[2], out, 4)
    second = [*x[1, 8:12], *[np.nan] * 12]
    assert_same(out, [x[0, 8:24], second, [*x[2, 8:17], *[0] * 7], second])


def test_loads_may_round_to_tf32():
    x, out = np.array([1 + 2**-11, 1 + 3 * 2**-11, -1 - 2**-11 - 2**-20, np.inf], np.float32), np.zeros(4, np.float32)
    d = TensorDescriptor.from_tensor(x, [4], round_f32_to_tf32=True)
    launch("tl.store(out + tl.arange(0, 4), d.load([0]))", {"d": d, "out": out})
    assert out.tolist() == [1, 1 + 2**-9, -1 - 2**-10, np.inf]


@pytest.mark.parametrize(
    "dtype, block, warps, stages", [(np.float16, 64, 4, 3), (np.float32, 16, 4, 2), (bfloat16, 128, 8, 4)], ids=label
)
def test_matmul(dtype, block, warps, stages):
    @tilery.jit
    def kernel(a, b, c, k):
        row = tl.program_id(0) * c.block_shape[0]
        total = tl.zeros(c.block_shape, tl.float32)
        for done in range(0, k, 32):
            total = tl.dot(a.load([row, done]), b.load([0, done]).T, total)
        c.store([row, 0], total)

    a, b = whole_numbers((block + 8, 136), dtype, 3), whole_numbers((24, 136), dtype, 3, seed=1)
    c = np.zeros((len(a), len(b)), dtype)
    blocks = [(a, [block, 32]), (b, [32, 32]), (c, [block, 32])]
    kernel[(2,)](
        *(TensorDescriptor.from_tensor(x, shape) for x, shape in blocks), 136, num_warps=warps, num_stages=stages
    )
    assert_same(c, (a.astype(float) @ b.T.astype(float)).astype(dtype))


@pytest.mark.parametrize("hints, ctas", [("", 1), ("flatten=True", 1), ("warp_specialize=True", 1), ("", 2)])
def test_a_persistent_matmul_that_stores_in_halves(described, hints, ctas, backend):
    backend.require(90 if ctas > 1 else 80)
    a, b = whole_numbers((320, 96), np.float16, 2), whole_numbers((96, 64), np.float16, 2, seed=1)
    c = np.zeros((320, 64), np.float16)
    body = f"""
right = tl.make_tensor_descriptor(b, [96, 64], [64, 1], [32, 64])
for tile in tl.range(tl.program_id(0), 3, tl.num_programs(0), {hints}):
    total = tl.zeros((128, 64), tl.float32)
    for done in range(0, k, 32):
        total = tl.dot(d.load([tile * 128, done]), right.load([done, 0]), total)
    first, second = total.to(tl.float16).reshape(128, 2, 32).permute(0, 2, 1).split()
    c.store([tile * 128, 0], first)
    c.store([tile * 128, 32], second)
"""
    arguments = {"b": b, "c": TensorDescriptor.from_tensor(c, [128, 32]), "k": 96}
    described(body, a, (128, 32), arguments, grid=(2,), num_ctas=ctas)
    assert_same(c, a.astype(float) @ b.astype(float))


def test_a_descriptor_is_made_for_each_matrix_of_a_batch():
    x, out = whole_numbers((3, 16, 32), np.float32), np.zeros((16, 32), np.float32)
    body = f"""
        total = tl.zeros((16, 32), tl.float32)
        for i in range(n):
            total += tl.make_tensor_descriptor(x + i * 512, [16 - i, 32], [32, 1], [16, 32]).load([0, 0])
        tl.store(out + {lanes(out.shape)}, total)
    """
    launch(body, {"x": x, "out": out, "n": 3})
    assert_same(out, (x * (np.arange(16) < 16 - np.arange(3)[:, None])[..., None]).sum(0))
