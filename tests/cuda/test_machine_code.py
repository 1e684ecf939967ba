"""What ptxas makes of a plan, which the simulator cannot see."""

import re

import pytest

import tilery
import tilery.language as tl
from tilery.backends.compiler import GPUTarget
from tilery.compiler import ASTSource

pytestmark = pytest.mark.usefixtures("driver_folder")


def build(kernel, *types, **options):
    signature = dict(zip(kernel.arg_names, types, strict=True))
    attrs = {(i,): [["tt.divisibility", 16]] for i in range(len(types))}
    return tilery.compile(ASTSource(kernel, signature, attrs=attrs), GPUTarget("cuda", 90, 32), options)


@tilery.jit
def wide_product(a, b, c, k):
    rm, rn, rk = tl.arange(0, 64), tl.arange(0, 256), tl.arange(0, 32)
    acc = tl.zeros((64, 256), tl.float32)
    for done in range(0, k, 32):
        lhs = tl.load(a + rm[:, None] * k + done + rk[None, :])
        acc = tl.dot(lhs, tl.load(b + (done + rk[:, None]) * 256 + rn[None, :]), acc)
    tl.store(c + rm[:, None] * 256 + rn[None, :], acc)


def test_the_widest_product_fits_beside_a_producer():
    kernel = build(wide_product, "*fp16", "*fp16", "*fp16", "i32")
    assert "setmaxnreg" in kernel.asm["ptx"] and kernel.n_spills == 0


@tilery.jit
def column_sums(x, out, rows, cols):
    r, c, acc = tl.arange(0, 32)[:, None], tl.arange(0, 128), tl.zeros((32, 128), tl.float32)
    for first in range(0, rows, 32):
        acc += tl.load(x + (first + r) * cols + c, (first + r < rows) & (c < cols), other=0.0)
    tl.store(out + c, tl.sum(acc, 0))


def test_a_loop_starts_all_its_loads_before_it_waits():
    sass = build(column_sums, "*fp32", "*fp32", "i32", "i32").asm["sass"]
    assert re.findall("LDG|FADD", sass)[:8] == ["LDG"] * 8


@tilery.jit
def exponentials(x, y):
    i = tl.arange(0, 128)
    tl.store(x + i, tl.sigmoid(tl.load(x + i)))
    tl.store(y + i, tl.exp(tl.load(y + i)) + 1e-40)


def test_exp_keeps_subnormals_only_where_they_can_show():
    assert re.findall(r"ex2\S+", build(exponentials, "*fp32", "*fp32").asm["ptx"]) == [
        "ex2.approx.ftz.f32",
        "ex2.approx.f32",
    ]


@tilery.jit
def scale_by_own_lanes(x):
    i = tl.arange(0, 1024)
    tl.store(x + i, tl.load(x + i) * tl.load(x + 3) + tl.load(x + 5))


def test_a_barrier_comes_before_the_work_on_what_was_loaded():
    steps = re.findall(r"tt\.load|barrier|math\.fma|tt\.store", build(scale_by_own_lanes, "*fp32").asm["ttgir"])
    assert steps[-4:] == ["tt.load", "barrier", "math.fma", "tt.store"]


@tilery.jit
def high_word_less(x, y):
    tl.store(y, tl.umulhi(tl.load(x), 1431655766).to(tl.int64) - tl.load(y))


def test_a_high_product_is_not_fused_with_a_wide_subtraction():
    """ptxas would negate the low word on its own, which loses the carry of a zero."""
    sass = build(high_word_less, "*u32", "*i64").asm["sass"]
    assert "IMAD.WIDE.U32" in sass and "IMAD.HI" not in sass
