"""Everyday kernels whose result must be the one an NVIDIA GPU (sm_90) gives."""

import pytest
import torch

import tilery
import tilery.language as tl
from tilery.language.extra import libdevice

NAN = float("nan")


def test_bfloat16_arithmetic_works_on_values():
    """Sums, products and comparisons of bfloat16 tiles use the numbers, not their bit patterns."""

    @tilery.jit
    def kernel(a_ptr, b_ptr, sum_ptr, prod_ptr, less_ptr, N: tl.constexpr):
        i = tl.arange(0, N)
        a = tl.load(a_ptr + i)
        b = tl.load(b_ptr + i)
        tl.store(sum_ptr + i, a + b)
        tl.store(prod_ptr + i, a * b)
        tl.store(less_ptr + i, a < b)

    a = torch.tensor([1.5, -7.0, 256.0, 258.0, -0.375, 3.140625, 0.0, -96.0], dtype=torch.bfloat16)
    b = torch.tensor([0.25, -3.0, 1.0, 1.0, 0.625, 2.71875, -1.0, -97.0], dtype=torch.bfloat16)
    total, product, less = (
        torch.zeros(8, dtype=torch.bfloat16),
        torch.zeros(8, dtype=torch.bfloat16),
        torch.zeros(8, dtype=torch.bool),
    )
    kernel[(1,)](a, b, total, product, less, N=8)
    assert total.tolist() == (a + b).tolist()
    assert product.tolist() == (a * b).tolist()
    assert less.tolist() == (a < b).tolist()


def test_narrowing_casts_round_to_nearest_even(backend):
    """Casts from float32 to bfloat16 and float8 round ties to even, carry into the exponent, and float8 saturates."""

    @tilery.jit
    def kernel(x_ptr, out_ptr, N: tl.constexpr):
        i = tl.arange(0, N)
        tl.store(out_ptr + i, tl.load(x_ptr + i).to(out_ptr.dtype.element_ty))

    out = torch.zeros(8, dtype=torch.bfloat16)
    kernel[(1,)](torch.tensor([257, 259, 257.5, 511.5, -1.999, 0.1, 3, -261], dtype=torch.float32), out, N=8)
    assert out.tolist() == [256, 260, 258, 512, -2, 0.10009765625, 3, -260]

    backend.require(89)
    out = torch.zeros(8, dtype=torch.float8_e4m3fn)
    kernel[(1,)](torch.tensor([17, 19, 30.5, 31.5, 7.9, -124.5, 0.5, 1000], dtype=torch.float32), out, N=8)
    assert out.float().tolist() == [16, 20, 30, 32, 8, -128, 0.5, 448]


def test_bfloat16_atomic_add_accumulates_across_programs():
    """Programs can add their rows into one bfloat16 vector atomically."""

    @tilery.jit
    def kernel(x_ptr, acc_ptr, N: tl.constexpr):
        i = tl.arange(0, N)
        tl.atomic_add(acc_ptr + i, tl.load(x_ptr + tl.program_id(0) * N + i))

    # Small integers: every partial sum is exact, so the order does not matter.
    x = (torch.arange(6 * 16).reshape(6, 16) % 11 - 4).float()
    acc = torch.zeros(16, dtype=torch.bfloat16)
    kernel[(6,)](x.bfloat16(), acc, N=16)
    assert acc.tolist() == x.sum(0).tolist()


def test_float32_dot_defaults_to_tf32_inputs(backend):
    """A float32 dot keeps ten mantissa bits of each input unless ieee precision is requested."""
    if backend.is_amd and backend.target.arch != "gfx942":
        pytest.skip("the target lacks tf32")

    @tilery.jit
    def kernel(a_ptr, b_ptr, default_ptr, ieee_ptr, N: tl.constexpr):
        tile = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
        a = tl.load(a_ptr + tile)
        b = tl.load(b_ptr + tile)
        tl.store(default_ptr + tile, tl.dot(a, b))
        tl.store(ieee_ptr + tile, tl.dot(a, b, input_precision="ieee"))

    # The extra bit is below half a tf32 step: truncating and rounding both drop it.
    coarse = 1 + (torch.arange(32 * 32).reshape(32, 32) % 64) / 64
    a = coarse + 2.0**-13
    default, ieee = torch.zeros((32, 32), dtype=torch.float32), torch.zeros((32, 32), dtype=torch.float32)
    kernel[(1,)](a, torch.eye(32), default, ieee, N=32)
    assert torch.equal(ieee, a)
    assert torch.equal(default, coarse)


def test_fma_rounds_once():
    """tl.fma keeps the low bits of the product that a separate multiply would round away."""

    @tilery.jit
    def kernel(x_ptr, c_ptr, out_ptr, N: tl.constexpr):
        i = tl.arange(0, N)
        x = tl.load(x_ptr + i)
        tl.store(out_ptr + i, tl.fma(x, x, tl.load(c_ptr + i)))

    # (1 + e)^2 - (1 + 2e) is exactly e^2.
    steps = [2.0**-13, 2.0**-15, 2.0**-18, 2.0**-22]
    x = torch.tensor([1 + e for e in steps], dtype=torch.float32)
    c = torch.tensor([-(1 + 2 * e) for e in steps], dtype=torch.float32)
    out = torch.zeros(4, dtype=torch.float32)
    kernel[(1,)](x, c, out, N=4)
    assert out.tolist() == [e * e for e in steps]


def test_maximum_minimum_and_clamp_skip_nan():
    """By default maximum, minimum and clamp return the operand that is not NaN."""

    @tilery.jit
    def kernel(a_ptr, b_ptr, out_ptr, N: tl.constexpr):
        i = tl.arange(0, N)
        a = tl.load(a_ptr + i)
        b = tl.load(b_ptr + i)
        tl.store(out_ptr + i, tl.maximum(a, b))
        tl.store(out_ptr + N + i, tl.minimum(a, b))
        tl.store(out_ptr + 2 * N + i, tl.clamp(a, -1.0, 2.0))

    out = torch.zeros((3, 4), dtype=torch.float32)
    kernel[(1,)](
        torch.tensor([NAN, 5, -3, 0.5], dtype=torch.float32),
        torch.tensor([4, NAN, -8, 9], dtype=torch.float32),
        out,
        N=4,
    )
    assert out.tolist() == [[4, 5, -3, 9], [4, 5, -8, 0.5], [-1, 2, -1, 0.5]]


def test_one_bit_integers_wrap():
    """Adding or subtracting two boolean tiles wraps modulo two."""

    @tilery.jit
    def kernel(x_ptr, out_ptr, N: tl.constexpr):
        i = tl.arange(0, N)
        x = tl.load(x_ptr + i)
        positive = x > 0
        odd = (x & 1) == 1
        tl.store(out_ptr + i, (positive + odd).to(tl.int32))
        tl.store(out_ptr + N + i, (positive - odd).to(tl.int32))

    out = torch.zeros((2, 4), dtype=torch.int32)
    kernel[(1,)](torch.tensor([7, 6, -5, -4], dtype=torch.int32), out, N=4)
    assert out.tolist() == [[0, 1, 1, 0], [0, 1, 1, 0]]


@pytest.mark.filterwarnings("ignore:Logical operators")
def test_keyword_and_combines_masks_elementwise():
    """`and` between two mask tiles keeps both conditions in every lane."""

    @tilery.jit
    def kernel(out_ptr, rows, cols, N: tl.constexpr):
        r = tl.arange(0, N)[:, None]
        c = tl.arange(0, N)[None, :]
        tl.store(out_ptr + r * N + c, 1, mask=(r < rows) and (c < cols))

    out = torch.zeros((8, 8), dtype=torch.int32)
    kernel[(1,)](out, 3, 5, N=8)
    expected = torch.zeros(8, 8, dtype=torch.int32)
    expected[:3, :5] = 1
    assert torch.equal(out, expected)


def test_loop_bound_can_be_a_kernel_argument():
    """A range loop runs up to a length that is only known at launch."""

    @tilery.jit
    def kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
        acc = tl.zeros((BLOCK,), tl.int32)
        for start in range(0, n, BLOCK):
            i = start + tl.arange(0, BLOCK)
            acc += tl.load(x_ptr + i, mask=i < n, other=0)
        tl.store(out_ptr, tl.sum(acc))

    out = torch.zeros(1, dtype=torch.int32)
    kernel[(1,)](torch.tensor(list(range(75)), dtype=torch.int32), out, 75, BLOCK=16)
    assert out.item() == sum(range(75))


def test_loop_variable_is_an_int32_scalar():
    """A range loop's variable divides toward zero like any other int32, even with constant bounds."""

    @tilery.jit
    def kernel(quot_ptr, rem_ptr, RADIUS: tl.constexpr):
        for tap in range(-RADIUS, RADIUS + 1):
            tl.store(quot_ptr + (tap + RADIUS), tap // 2)
            tl.store(rem_ptr + (tap + RADIUS), tap % 2)

    quot, rem = torch.zeros(7, dtype=torch.int32), torch.zeros(7, dtype=torch.int32)
    kernel[(1,)](quot, rem, RADIUS=3)
    assert quot.tolist() == [-1, -1, 0, 0, 0, 1, 1]
    assert rem.tolist() == [-1, 0, -1, 0, 1, 0, 1]


def test_scalar_arguments_are_typed_values():
    """A Python float argument is a float32 that widens a float16 tile, and a bool argument is a condition."""

    @tilery.jit
    def scale_kernel(x_ptr, out_ptr, scale, N: tl.constexpr):
        i = tl.arange(0, N)
        tl.store(out_ptr + i, tl.load(x_ptr + i) * scale)

    @tilery.jit
    def flag_kernel(out_ptr, flag):
        tl.store(out_ptr, tl.where(flag, 11, 22))

    out = torch.zeros(4, dtype=torch.float32)
    scale_kernel[(1,)](torch.tensor([40000, 2047, -1025, 2], dtype=torch.float16), out, 3.0, N=4)
    assert out.tolist() == [120000, 6141, -3075, 6]

    picked = torch.zeros(1, dtype=torch.int32)
    for flag, expected in ((True, 11), (False, 22)):
        flag_kernel[(1,)](picked, flag)
        assert picked.item() == expected


def test_libdevice_functions_are_available():
    """libdevice's tanh, pow and rint give their mathematical results."""

    @tilery.jit
    def kernel(x_ptr, out_ptr, N: tl.constexpr):
        i = tl.arange(0, N)
        x = tl.load(x_ptr + i)
        tl.store(out_ptr + i, libdevice.tanh(x))
        tl.store(out_ptr + N + i, libdevice.pow(tl.abs(x), x))
        tl.store(out_ptr + 2 * N + i, libdevice.rint(x))

    x = torch.tensor([-3.5, -1.25, -0.5, 0.125, 0.75, 1.5, 2.5, 4.0])
    out = torch.zeros((3, 8), dtype=torch.float32)
    kernel[(1,)](x, out, N=8)
    wide = x.double()
    expected = torch.stack([wide.tanh(), wide.abs().pow(wide), wide.round()])
    assert torch.allclose(out.double(), expected, rtol=2e-6, atol=0)


@pytest.mark.nvidia
def test_inline_ptx_permutes_bytes():
    """An elementwise inline PTX `prmt` reverses the bytes of each word."""

    @tilery.jit
    def kernel(x_ptr, out_ptr, N: tl.constexpr):
        i = tl.arange(0, N)
        swapped = tl.inline_asm_elementwise(
            "prmt.b32 $0, $1, 0, 0x0123;", "=r,r", [tl.load(x_ptr + i)], dtype=tl.int32, is_pure=True, pack=1
        )
        tl.store(out_ptr + i, swapped)

    out = torch.zeros(4, dtype=torch.int32)
    kernel[(1,)](torch.tensor([0x11223344, 0x7F, 0x00AB0000, -2], dtype=torch.int32), out, N=4)
    assert out.tolist() == [0x44332211, 0x7F000000, 0x0000AB00, -0x01000001]


def test_autotuned_kernel_runs_unchanged():
    """A kernel with several autotune configs launches and leaves a single update in a restored buffer."""

    @tilery.autotune([tilery.Config({"BLOCK": 32}), tilery.Config({"BLOCK": 128})], key=["n"], restore_value=["x_ptr"])
    @tilery.jit
    def kernel(x_ptr, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x_ptr + i, tl.load(x_ptr + i, mask=i < n) + 5, mask=i < n)

    x = torch.tensor(list(range(150)), dtype=torch.int32)
    kernel[lambda meta: (tilery.cdiv(150, meta["BLOCK"]),)](x, 150)
    assert x.tolist() == list(range(5, 155))
    assert kernel.best_config.kwargs["BLOCK"] in (32, 128)


def test_name_bound_only_inside_a_loop_is_rejected():
    """Reading a name after the loop that first bound it is a compilation error, and nothing runs."""

    @tilery.jit
    def kernel(x_ptr, out_ptr, STEPS: tl.constexpr):
        for step in range(STEPS):
            latest = tl.load(x_ptr + step)
        tl.store(out_ptr, latest)

    out = torch.zeros(1, dtype=torch.int32)
    with pytest.raises(tilery.CompilationError, match="latest"):
        kernel[(1,)](torch.tensor([4, 5, 6], dtype=torch.int32), out, STEPS=3)
    assert out.item() == 0
