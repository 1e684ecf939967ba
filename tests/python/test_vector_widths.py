"""The index analysis is strong enough for the addressing of real kernels: their loads are 16 bytes wide."""

import re
import textwrap

import numpy as np
import pytest
from snippets import define

import tilery
import tilery.language as tl
from tilery.compiler import ASTSource
from tilery.compiler._program import Program
from tilery.tools.tensor_descriptor import TensorDescriptor

# n is a multiple of 16, and `odd` is not.
PROLOGUE = """
pid, lanes = tl.program_id(0), tl.arange(0, 1024)
i = pid * 1024 + lanes
rows, columns = tl.arange(0, 16)[:, None], tl.arange(0, 64)[None, :]
"""


def load_bytes(body):
    lines = PROLOGUE + textwrap.dedent(body) + "\ntl.store(out + lanes, tile.reshape(1024))"
    kernel = define(f"@tilery.jit\ndef kernel(x, out, n, odd, table):{textwrap.indent(lines, '    ')}")["kernel"]
    signature = {"x": "*fp16", "out": "*fp16", "n": "i32", "odd": "i32", "table": "*i32"}
    source = ASTSource(kernel, signature, attrs={(i,): [["tt.divisibility", 16]] for i in range(3)})
    return widest_load(source)


def widest_load(source):
    """But 2 if a mask may cut a vector short, so that it must be ready to go lane by lane."""
    ptx = Program.of(source, "sm_80").listing("ptx")
    loads = re.findall(r"ld\.global\S*?(?:\.v(\d))?\.[bsuf](\d+)\s", ptx)
    sizes = {int(count or 1) * int(bits) // 8 for count, bits in loads}
    return 2 if 2 in sizes else max(sizes)


@pytest.mark.parametrize(
    "body",
    [
        "tile = tl.load(x + i, i < n)",
        "tile = tl.load(x + i.to(tl.int64), (i >= 32) & (n > i) & (i > -1))",
        "tile = tl.load(x + i % 768 + 3072 * (i // 768 % 12) + 64 * (i // 9216))",
        "tile = tl.load(x + (i % 1024 + 2097152 * (i // 1024)) % 4096)",
        "tile = tl.load(x + i % n + n * (i // n))",
        "tile = tl.load(x + (i & 63) + (i >> 6 << 8))",
        "tile = tl.load(x + (pid << 10 | lanes))",
        "tile = tl.load(tl.where(i < n, x + i, x + (i - n)))",
        "tile = tl.load(x + tl.minimum(pid * 64, n) + lanes)",
        "tile = tl.load(x + tl.load(table + rows) * n + columns)",
        "tile = tl.load((x + rows * n + columns).T.T.reshape(4, 4, 64).permute(1, 0, 2))",
        "tile = tl.load(x + tl.split(tl.join(i, i + n))[1])",
        "tile = tl.load(x + tl.multiple_of(tl.load(table), 8) + lanes)",
        "tile = tl.load(x + tl.max_contiguous(tl.multiple_of(i % odd, 8), 8))",
        "tl.assume(odd % 8 == 0)\ntile = tl.load(x + rows * odd + columns, columns < odd)",
        "tl.assume(odd >= 0)\ntile = tl.load(x + (odd * 1024 + lanes) % n)",
        """
        block = tl.make_block_ptr(x, (odd, n), (n, 1), (odd, pid * 64), (16, 64), (1, 0))
        tile = tl.load(block, boundary_check=(0, 1))
        """,
        "tile = tl.make_tensor_descriptor(x, (n, odd), (odd, 1), (16, 64)).load((odd, pid * 64))",
        """
        group = pid // (8 * tl.cdiv(n, 64))
        tile_n = pid % (8 * tl.cdiv(n, 64)) // min(tl.cdiv(odd, 64) - group * 8, 8)
        at, tile = x + rows * n + (tile_n * 64 + columns) % n, tl.zeros((16, 64), tl.float16)
        for k in range(0, tl.cdiv(odd, 16)):
            tile += tl.load(at, rows < odd - k * 16)
            at += 16 * n
        """,
        """
        at, tile = x + lanes, tl.zeros((1024,), tl.float16)
        for _ in range(n):
            tile += tl.load(at)
            at = tl.multiple_of(at + odd, 16)
        """,
        """
        tile, start = tl.zeros((1024,), tl.float16), 0
        while start < odd:
            for done in range(n, 0, -1024):
                tile += tl.load(x + start + done + lanes, lanes < n - done)
            start += 32
        """,
    ],
)
def test_wide(body):
    assert load_bytes(body) == 16


@pytest.mark.parametrize(
    "expression, size",
    [
        ("x + i, i < odd", 2),
        ("x + i, i <= n", 2),
        ("x + odd + i", 2),
        ("x + 2 + i", 4),
        ("x + i % 12", 8),
        ("x + (i - 64) % n", 2),
        ("x + (n + lanes) % 64", 2),
    ],
)
def test_no_wider_than_is_safe(expression, size):
    assert load_bytes(f"tile = tl.load({expression})") == size


def test_a_host_descriptor_is_specialized_on_the_length_of_its_rows():
    @tilery.jit
    def kernel(d):
        d.store([0, 0], d.load([1, tl.program_id(0) * 64]))

    x = np.zeros((4, 64), np.float16)
    for width, size in [(48, 16), (47, 2)]:
        compiled = kernel.warmup(TensorDescriptor(x, [4, width], [64, 1], [16, 64]), grid=(1,))
        assert widest_load(compiled.src) == size
