"""Kernels whose TTIR, as Triton 3.6 dumps it, is kept in this folder.

Run this file with upstream Triton to write the dumps again; it needs no GPU. The tests import it under the alias.
"""

import pathlib
import re

import triton
import triton.language as tl


@triton.jit
def early_returns(src, out):
    i = tl.program_id(0)
    if i % 5 == 0:
        return
    x = tl.load(src + i)
    if x > 0:
        if x > 10:
            tl.store(out + i, 10)
            return
        x = x * 2
    else:
        x = x - 1
    tl.store(out + i, x)


@triton.jit
def classify(x):
    if x > 5:
        return x * 2, 1
    if x < 0:
        return -x, 2
    return x + 1, 3


@triton.jit(noinline=True)
def halve(x):
    if x % 2 != 0:
        return 3 * x + 1
    return x // 2


@triton.jit
def calls_and_loops(src, out):
    i = tl.program_id(0)
    total = 0
    for k in tl.range(i, num_stages=2):
        value, kind = classify(tl.load(src + k))
        total += value * kind
    value, kind = classify(total)
    while value > 1:
        value = halve(value)
        kind += 1
    tl.store(out + i, kind)


@triton.jit
def compose(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@triton.jit
def compare(x, y):
    if x < y:
        return -1
    elif x == y:
        return 0
    return 1


@triton.jit
def regions(src, out):
    i = tl.arange(0, 32)
    x = tl.load(src + i)
    _, state = tl.associative_scan((x % 2, x), 0, compose)
    high = ((x.to(tl.int64) * state.to(tl.int64)).to(tl.uint64) >> 32).to(tl.int32)
    tl.store(out + i, tl.map_elementwise(compare, x, state) + 10 * tl.argmax(x, 0) + 1000 * high)


@triton.jit
def descriptors(src, out):
    block = tl.make_tensor_descriptor(src, [3, 7], [8, 1], [4, 8]).load([0, 0])
    tl.make_tensor_descriptor(out, [4, 6], [8, 1], [4, 8]).store([0, 0], block + 1)


DUMPS = [(early_returns, 90), (calls_and_loops, 90), (regions, 90), (descriptors, 90), (descriptors, 80)]

if __name__ == "__main__":
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    for kernel, arch in DUMPS:
        source = ASTSource(kernel, {"src": "*i32", "out": "*i32"})
        text = triton.compile(source, target=GPUTarget("cuda", arch, 32)).asm["ttir"]
        path = pathlib.Path(__file__).with_name(f"{kernel.__name__}.sm{arch}.ttir")
        path.write_text(re.sub(r'"/[^"]*/', '"', text))  # keeps the folders of this machine out
