"""The passes change no bit: random kernels give the same results with them and without."""

import random
import runpy

import numpy as np
import pytest

import tilery

SCALARS, TILES, REALS = ["a", "b", "c"], ["s", "t"], ["u", "v"]
KERNEL = """
import tilery
import tilery.language as tl

@tilery.jit
def mix(x, y):
    if y > 2:
        return x + y
    return x * y

@tilery.jit
def kernel(ints, reals, out):
    at = tl.arange(0, 4)[:, None] * 4 + tl.arange(0, 4)[None, :]
    out += tl.program_id(0) * 64
    a, b, c = tl.program_id(0), tl.load(ints + tl.program_id(0)), 1
    s, t = tl.load(ints + at), tl.full((4, 4), b, tl.int32)
    u, v = tl.load(reals + at), tl.full((4, 4), -0.0, tl.float32)
{}
    tl.store(out + at, s + a)
    tl.store(out + 16 + at, u.to(tl.int32, bitcast=True))
"""


class Writer(random.Random):
    """Favours what the passes act on: constants, repeats, splats and values that go unused."""

    def integer(self, names, others):
        x, y = self.choice(names), self.choice([*names, *others, "0", "1", "-1", "3"])
        return self.choice(
            [
                f"{x} {self.choice(['+', '-', '*', '//', '%', '&', '|', '^', '<<', '>>'])} {y}",
                f"{y} {self.choice('+-*&|')} {x}",
                f"tl.where({x} {self.choice(['<', '<=', '==', '!='])} {y}, {x}, {self.choice(names)})",
                f"{x}.to(tl.{self.choice(['int8', 'uint8', 'int64'])}).to(tl.int32)",
                f"tl.maximum({x}, {y})",
            ]
        )

    def statement(self):
        scalar, tile, real, other = (self.choice(names) for names in (SCALARS, TILES, REALS, TILES))
        operand = self.choice([*REALS, scalar, "0.0", "1.0", "1e-40", "float('nan')"])
        return self.choice(
            [
                f"{scalar} = {self.integer(SCALARS, [])}",
                f"{scalar} = {self.choice(['0', '2', f'tl.sum({tile})', 'mix(a, b)', 'mix(b, c)'])}",
                f"{tile} = {self.integer(TILES, SCALARS)}",
                f"{tile} = {self.choice([f'{other}.T', f'tl.full((4, 4), {scalar}, tl.int32)', 'at'])}",
                f"{tile} = tl.max({other}, 1)[None, :].broadcast_to(4, 4).reshape(16).reshape(4, 4)",
                f"{tile} = tl.load(out + 32 + at, {other} < {scalar}, 5)",
                f"{real} = {self.choice(REALS)} {self.choice('+-*/')} {operand}",
                f"{real} = {real}.to(tl.{self.choice(['float16', 'bfloat16', 'int32'])}).to(tl.float32)",
                f"tl.store(out + 32 + at, {tile}, {other} >= {scalar})",
            ]
        )

    def block(self, depth):
        lines = []
        for _ in range(self.randint(2, 5)):
            x, kind = self.choice(SCALARS), self.randrange(8) if depth else None
            if kind == 0:
                lines += [f"if {x} & 1:", *self.block(depth - 1), "else:", *self.block(depth - 1)]
            elif kind == 1:
                lines += [f"for i in range({x} & 3):", *self.block(depth - 1), f"    {x} += i"]
            elif kind == 2:
                lines += [f"n{depth} = {x} & 3", f"while n{depth} > 0:", *self.block(depth - 1), f"    n{depth} -= 1"]
            else:
                lines.append(self.statement())
        return ["    " + line for line in lines]


@pytest.mark.parametrize("seed", range(100))
def test_optimizing_keeps_every_bit(seed, tmp_path):
    writer = Writer(seed)
    path = tmp_path / "random_kernel.py"
    path.write_text(KERNEL.format("\n".join(writer.block(3) + writer.block(2))))
    kernel = runpy.run_path(str(path))["kernel"]
    rng = np.random.default_rng(seed)
    ints, reals = rng.integers(-9, 9, 16, dtype=np.int32), rng.standard_normal(16, np.float32)
    reals[:4] = [np.nan, np.inf, -0.0, 1e-42]
    results = np.zeros((2, 8 * 64), np.int32)
    for optimize in (False, True):
        with tilery.settings(optimize=optimize):
            kernel[(8,)](ints, reals, results[int(optimize)])
    np.testing.assert_array_equal(*results, err_msg=path.read_text())
