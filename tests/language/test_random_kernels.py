"""Seeded random kernels against NumPy. They hunt for a shortcut that changes a result."""

import random

import numpy as np
import pytest
from snippets import define

import tilery
from tilery.runtime.errors import OutOfBoundsError

SHAPES = [(1, 8), (8, 1), (2, 2), (4, 16), (16, 4), (32, 128), (128, 32)]
SCALARS = [0, 1, -1, 2, 3, 7, 16, -20, 100, 2**31 - 5, -(2**31) + 3, 2**28]


def jit(parameters, lines):
    scalars = [name for name in parameters if name.startswith("s")]
    body = "\n".join(f"    {line}" for line in lines)
    source = f"@tilery.jit(do_not_specialize={scalars})\ndef kernel({', '.join(parameters)}):\n{body}\n"
    return define(source)["kernel"], source


@pytest.fixture
def optimizations(backend):
    """A GPU's code is always optimized."""
    return (True, False) if backend.is_reference else (True,)


def warps(seed):
    return [4, 8, 16, 2][seed % 4]


def quotient(a, b):
    a, b = a.astype(object), b.astype(object)
    magnitude = abs(a) // np.where(b == 0, 1, abs(b))
    return np.where(b == 0, -1, np.where((a < 0) == (b < 0), magnitude, -magnitude))


def wrap(values, dtype):
    return (np.asarray(values, object) % 2**64).astype(np.uint64).astype(dtype)


class Program:
    """Builds a kernel's text and its expected values side by side."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.shape = rows, columns = rng.choice(SHAPES)
        self.scalars = [rng.choice(SCALARS) for _ in range(4)]
        self.table = np.array([rng.randrange(-9, 40) for _ in range(max(self.shape))], np.int32)
        self.lines = [f"r = tl.arange(0, {rows})[:, None]", f"c = tl.arange(0, {columns})[None, :]"]
        self.ints, self.masks = [], []
        self.add("r", np.arange(rows, dtype=np.int32)[:, None])
        self.add("c", np.arange(columns, dtype=np.int32)[None, :])
        self.add("tl.load(table + r)", self.table[:rows, None])
        self.add("tl.load(table + c)", self.table[None, :columns])
        for index, value in enumerate(self.scalars):
            self.add(f"tl.full((1, 1), s{index}, tl.int32)", np.full((1, 1), value, np.int32))
        self.add("v0 < v4", self.ints[0][1] < self.ints[4][1])

    def add(self, text, values):
        name = f"v{len(self.ints) + len(self.masks)}"
        self.lines.append(f"{name} = {text}")
        (self.masks if values.dtype == bool else self.ints).append((name, values))

    def step(self):
        rng = self.rng
        (x, a), (y, b) = rng.choice(self.ints[-4:] + self.ints[:2]), rng.choice(self.ints)
        (m, p), (n, q) = rng.choice(self.masks[-3:]), rng.choice(self.masks)
        wide = np.promote_types(a.dtype, b.dtype)
        left, right = np.broadcast_arrays(a.astype(wide), b.astype(wide))
        to = rng.choice(["int8", "int16", "int32", "int64", "int64"])
        sign = rng.choice(["<", "<=", ">", ">=", "==", "!="])
        unsigned = f"u{wide}"
        choices = [
            lambda: (f"{x} + {y}", left + right),
            lambda: (f"{x} + {y}", left + right),
            lambda: (f"{x} - {y}", left - right),
            lambda: (f"{x} * {y}", left * right),
            lambda: (f"{x} << 2", a << 2),
            lambda: (f"{x} // {y}", wrap(quotient(left, right), wide)),
            lambda: (f"{x} % {y}", wrap(np.where(right == 0, -1, left - quotient(left, right) * right), wide)),
            lambda: (f"tl.minimum({x}, {y})", np.minimum(left, right)),
            lambda: (f"tl.maximum({x}, {y})", np.maximum(left, right)),
            lambda: (f"{x}.to(tl.{to})", a.astype(to)),
            lambda: (f"{x}.to(tl.u{a.dtype}).to(tl.int64)", a.astype(f"u{a.dtype}").astype(np.int64)),
            lambda: (f"{x} {sign} {y}", eval(f"a {sign} b", {"a": a, "b": b})),
            lambda: (
                f"{x}.to(tl.{wide}).to(tl.{unsigned}) {sign} {y}.to(tl.{wide}).to(tl.{unsigned})",
                eval(f"a {sign} b", {"a": left.astype(unsigned), "b": right.astype(unsigned)}),
            ),
            lambda: (f"{m} & {n}", p & q),
            lambda: (f"{m} | {n}", p | q),
            lambda: (f"tl.where({m}, {x}, {y})", np.where(p, left, right)),
            lambda: (f"tl.reshape(tl.trans({x}), {a.shape})", a.T.reshape(a.shape)),
            lambda: (f"tl.reshape(tl.trans({m}), {p.shape})", p.T.reshape(p.shape)),
            lambda: (f"tl.broadcast_to({x}, {self.shape})", np.broadcast_to(a, self.shape)),
        ]
        self.add(*rng.choice(choices)())


@pytest.mark.sampled(15)
@pytest.mark.parametrize("seed", range(150))
def test_index_arithmetic(seed, optimizations):
    program = Program(seed)
    for _ in range(25):
        program.step()
    values = program.rng.sample(program.ints + program.masks, 20)
    rows, columns = program.shape
    stores = [f"tl.store(out + {i * rows * columns} + r * {columns} + c, {v[0]})" for i, v in enumerate(values)]
    kernel, source = jit(["out", "table", "s0", "s1", "s2", "s3"], program.lines + stores)
    for optimize in optimizations:
        out = np.zeros((len(values), rows, columns), np.int64)
        with tilery.settings(optimize=optimize):
            kernel[(1,)](out, program.table, *program.scalars, num_warps=warps(seed + 1))
        for got, (name, want) in zip(out, values, strict=True):
            assert (got == want).all(), f"{name} with {program.scalars}\n{source}"


def random_shape(rng, lanes):
    shape = [1] * rng.randint(1, 8)
    for _ in range(lanes.bit_length() - 1):
        shape[rng.randrange(len(shape))] *= 2
    return tuple(shape)


def rearrange(rng, a):
    """A shape op on `x`, and its value."""
    order, axis = rng.sample(range(a.ndim), a.ndim), rng.randrange(a.ndim)
    shape, wider = random_shape(rng, a.size), tuple(extent if extent > 1 else rng.choice([1, 2]) for extent in a.shape)
    choices = [(f"tl.permute(x, {order})", a.transpose(order)), (f"tl.reshape(x, {shape})", a.reshape(shape))]
    if a.size <= 2048 and a.ndim <= 8:
        choices += [
            (f"tl.broadcast_to(x, {wider})", np.broadcast_to(a, wider)),
            (f"tl.expand_dims(x, {axis})", np.expand_dims(a, axis)),
            ("tl.join(x, ~x)", np.stack([a, ~a], -1)),
            (f"tl.flip(x, {axis})", np.flip(a, axis)),
        ]
    if a.shape[-1] == 2 and a.ndim > 1:
        choices += [("tl.split(x)[1]", a[..., 1])] * 3
    if a.dtype != bool:
        ramp = np.arange(a.shape[-1], dtype=np.int32)
        choices += [
            (f"x * 3 + tl.arange(0, {ramp.size})", a * 3 + ramp),
            (f"tl.max(x, {axis}, keep_dims=True)", a.max(axis, keepdims=True)),
            (f"tl.cumsum(x, {axis})", a.cumsum(axis, np.int32)),
        ]
    return rng.choice(choices)


@pytest.mark.sampled(15)
@pytest.mark.parametrize("seed", range(150))
def test_shape_ops_on_every_form_of_tile(seed, optimizations):
    rng = random.Random(seed)
    lanes = np.arange(rng.choice([1, 2, 16, 256]), dtype=np.int32)
    start = f"tl.arange(0, {lanes.size})"
    text, value = rng.choice([(f"{start} + s0", lanes + 5), (f"{start} < s0", lanes < 5), (f"{start} ^ s0", lanes ^ 5)])
    lines, expected = [f"x = {text}"], []
    for _ in range(8):
        text, value = rearrange(rng, value)
        at = f"tl.reshape(tl.arange(0, {value.size}), {value.shape})"
        lines += [f"x = {text}", f"tl.store(out + {len(expected)} + {at}, x)"]
        expected += value.ravel().tolist()
    kernel, source = jit(["out", "s0"], lines)
    for optimize in optimizations:
        out = np.zeros(len(expected), np.int32)
        with tilery.settings(optimize=optimize):
            kernel[(1,)](out, 5, num_warps=warps(seed))
        assert out.tolist() == expected, source


def random_statements(rng, depth):
    """Lines that mean the same in a kernel and, on NumPy arrays, in Python."""
    lines = []
    for _ in range(rng.randint(1, 3)):
        x, y, z = rng.sample("abcd", 3)
        headers = [f"for i{depth} in range(s0 % {rng.randint(1, 4)}):", f"if s1 % 3 == {rng.randrange(3)}:", "while"]
        header = rng.choice(headers) if depth and rng.random() < 0.6 else None
        if header is None:
            lines += [rng.choice([f"{x}, {y} = {y}, {x}", f"{x} = {y}", f"{x} = {x} + {y}", f"{x} = {y} ^ {z}"])]
            lines += [rng.choice([f"{z} = zeros + s1", "s1 = s1 + 1", f"{z} = {z} * 3"])]
            continue
        body = random_statements(rng, depth - 1)
        if header == "while":
            lines.append(f"n{depth} = s0 % 3")
            header, body = f"while n{depth} > 0:", [*body, f"n{depth} = n{depth} - 1"]
        lines += [header, *(f"    {line}" for line in body)]
    return lines


@pytest.mark.sampled(15)
@pytest.mark.parametrize("seed", range(100))
def test_tiles_carried_through_control_flow(seed, optimizations):
    rng = random.Random(seed)
    size, statements = rng.choice([8, 2048]), random_statements(rng, 3) + random_statements(rng, 2)
    lines = ["a, b, c, d = lanes, lanes ^ 5, zeros + s1, zeros", *statements]
    scope = {"lanes": np.arange(size, dtype=np.int32), "zeros": np.zeros(size, np.int32), "s0": 11, "s1": 4}
    exec("\n".join(lines), scope)
    stores = [f"tl.store(out + (tl.program_id(0) * 4 + {i}) * {size} + lanes, {x})" for i, x in enumerate("abcd")]
    start = f"lanes, zeros = tl.arange(0, {size}), tl.zeros(({size},), tl.int32)"
    kernel, source = jit(["out", "s0", "s1"], [start, *lines, *stores])
    for optimize in optimizations:
        out = np.zeros((3, 4, size), np.int32)
        with tilery.settings(optimize=optimize, threads=1):
            kernel[(3,)](out, 11, 4, num_warps=warps(seed))
        assert (out == [scope[x] for x in "abcd"]).all(), source


@pytest.mark.sampled(15)
@pytest.mark.parametrize("seed", range(300))
def test_accesses_touch_the_live_lanes_and_raise_if_one_is_outside(seed, backend):
    rng = random.Random(seed)
    rows, columns = rng.choice(SHAPES)
    kind = rng.choice(["load", "store", "atomic_add"])
    dtype = rng.choice(["int32", "float32", "int64"] + ([] if kind == "atomic_add" else ["int8", "float16"]))
    r, c = np.arange(rows)[:, None], np.arange(columns)[None, :]
    table = np.array([rng.randrange(rows) for _ in range(max(rows, columns))], np.int32)
    by_row, by_column = rng.choice([(columns, 1), (columns + 3, 1), (1, rows), (-columns, 1), (0, 1), (2, 0), (3, -2)])
    scope = {"r": r, "c": c, "tr": table[r], "tc": table[c], "s0": by_row, "s1": by_column}
    scope |= {"s2": rng.randrange(rows + 2), "s3": rng.randrange(columns + 2)}
    offsets = f"{rng.choice(['r', 'r', 'tr'])} * s0 + {rng.choice(['c', 'c', 'c', 'tc'])} * s1"
    terms = ["r < s2", "c < s3", "c >= s2", "r * 2 > s3", "tr % 2 == 0", "tc % 3 != 0", "r >= c", "r >= 0"]
    mask = " & ".join(f"({term})" for term in rng.sample(terms, rng.randint(1, 3)))
    at, live = np.broadcast_arrays(eval(offsets, scope), eval(mask, scope))
    if not backend.is_reference and kind != "load":  # lanes that write one address have no order on a GPU
        live = live & (np.unique(at[live]).size == live.sum())
        mask += "" if live.any() else " & (c < 0)"
    strays = 0.1 if backend.is_reference else 0
    start = -int(at[live].min(initial=0)) - (rng.random() < strays)
    at = at + start
    memory = (np.arange(max(1, at[live].max(initial=0) + (rng.random() < 1 - strays))) % 101).astype(dtype)
    tile = (np.arange(rows * columns) % 7 + 1).astype(dtype).reshape(rows, columns)

    lines = [
        f"r = tl.arange(0, {rows})[:, None]",
        f"c = tl.arange(0, {columns})[None, :]",
        "tr, tc = tl.load(table + r), tl.load(table + c)",
        f"mine, theirs = tile + r * {columns} + c, memory + ({offsets} + s4)",
        {
            "load": f"tl.store(mine, tl.load(theirs, {mask}, tl.load(mine)))",
            "store": f"tl.store(theirs, tl.load(mine), {mask})",
            "atomic_add": f"tl.store(mine, tl.atomic_add(theirs, tl.load(mine), {mask}))",
        }[kind],
    ]
    kernel, source = jit(["memory", "tile", "table", "s0", "s1", "s2", "s3", "s4"], lines)
    got_memory, got_tile = memory.copy(), tile.copy()
    arguments = (got_memory, got_tile, table, by_row, by_column, scope["s2"], scope["s3"], start)
    if ((at[live] < 0) | (at[live] >= memory.size)).any():
        with pytest.raises(OutOfBoundsError):
            kernel[(1,)](*arguments)
    else:
        kernel[(1,)](*arguments, num_warps=warps(seed))
        for lane in np.ndindex(rows, columns):
            if not live[lane]:
                tile[lane] *= kind != "atomic_add"
            elif kind == "load":
                tile[lane] = memory[at[lane]]
            elif kind == "store":
                memory[at[lane]] = tile[lane]
            else:
                tile[lane], memory[at[lane]] = memory[at[lane]], memory[at[lane]] + tile[lane]
    assert (got_memory == memory).all() and (got_tile == tile).all(), source


@pytest.mark.parametrize("lanes", [16, 4096])
def test_where_under_a_range_leaves_its_operand_alone(lanes):
    lines = [f"i = tl.arange(0, {lanes})", "x = tl.load(memory + i) + 1", "inside = (i >= s0) & (i < s1)"]
    lines += [
        f"tl.store(memory + {lanes} + i, tl.where(inside, x, -1))",
        "tl.store(memory + i, tl.where(i < s0, x, 7))",
    ]
    memory, i = np.zeros((2, lanes), np.int32), np.arange(lanes)
    jit(["memory", "s0", "s1"], lines)[0][(1,)](memory, 3, lanes - 2)
    assert (memory[0] == np.where(i < 3, 1, 7)).all() and (
        memory[1] == np.where((i >= 3) & (i < lanes - 2), 1, -1)
    ).all()


@pytest.mark.sampled(15)
@pytest.mark.parametrize("seed", range(60))
def test_runs_of_ops_on_large_tiles(seed, backend):
    """Queued ops, reused buffers and borrowed loads, with stores to the loaded memory in between."""
    rng = random.Random(seed)
    rows, columns = rng.choice([(16, 256), (64, 64), (256, 16), (2, 4096)])
    memory = np.random.default_rng(seed).integers(-9, 9, (2, rows, columns)).astype(np.float32)
    got, values = memory.copy(), [memory[0].copy(), memory[1].copy()]
    lines = [f"at = memory + tl.arange(0, {rows})[:, None] * {columns} + tl.arange(0, {columns})[None, :]"]
    lines += ["v0 = tl.load(at)", f"v1 = tl.load(at + {rows * columns})"]
    barrier = [] if backend.is_reference else ["tl.debug_barrier()"]
    for _ in range(40):
        i, j = rng.randrange(max(0, len(values) - 3), len(values)), rng.randrange(len(values))
        a, b, axis, half = values[i], values[j], rng.randrange(2), rng.randrange(2)
        if rng.random() < 0.1:
            lines += [*barrier, f"tl.store(at + {half * rows * columns}, v{i})", *barrier]
            memory[half] = a
            continue
        text, value = rng.choice(
            [
                (f"v{i} + v{j}", a + b),
                (f"v{i} * 0.5 - v{j}", a * 0.5 - b),
                (f"tl.where(v{i} < v{j}, v{i}, 3.0)", np.where(a < b, a, 3)),
                (f"(v{i} * 0.25).to(tl.float16).to(tl.float32)", (a * 0.25).astype(np.float16).astype(np.float32)),
                (f"v{i} - tl.max(v{j}, {axis}, keep_dims=True)", a - b.max(axis, keepdims=True)),
                (f"tl.load(at + {half * rows * columns})", memory[half].copy()),
            ]
        )
        lines.append(f"v{len(values)} = {text}")
        values.append(value)
    lines += [*barrier, f"tl.store(at, v{len(values) - 1} + v0)"]
    memory[0] = values[-1] + values[0]
    kernel, source = jit(["memory"], lines)
    kernel[(1,)](got, num_warps=16, enable_fp_fusion=False)
    assert np.array_equal(got, memory), source
