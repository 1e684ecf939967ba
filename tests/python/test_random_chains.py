"""Random runs of loads, lanewise ops and stores, on the shapes, masks and overlaps that chains treat specially."""

import os
import random

import ml_dtypes
import numpy as np
import pytest
from shortcuts import assert_same_as_dense, awkward
from snippets import define

ROUNDS = int(os.environ.get("TILERY_TEST_ROUNDS", 30))
TYPES = {
    "float32": np.float32,
    "float16": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
    "float8e4nv": ml_dtypes.float8_e4m3fn,
    "float8e5": ml_dtypes.float8_e5m2,
    "int32": np.int32,
    "int16": np.int16,
    "int8": np.int8,
}
SHAPES = [
    (1, 16),
    (1, 64),
    (1, 128),
    (1, 512),
    (1, 1024),
    (2, 512),
    (8, 128),
    (8, 64),
    (16, 32),
    (16, 16),
    (64, 4),
    (2, 16),
]
ON_ANY = [
    "{a} + {b}",
    "{a} - {b}",
    "{a} * {b}",
    "{a} * {a}",
    "3 - {a}",
    "tl.abs({a})",
    "tl.maximum({a}, {b})",
    "tl.minimum({a}, 2)",
]
ON_ANY += [
    "tl.where({a} < {b}, {c}, {b})",
    "tl.where(live, {a}, 0)",
    "tl.where(({a} > 0) & live, {b}, {c})",
    "({a} >= {b})",
]
ON_ANY += ["{a} - tl.sum({b}, -1, keep_dims=True)", "tl.max({a}, 0, keep_dims=True) * {b}", "{a} * scale"]
ON_FLOATS = [
    "{a} / {b}",
    "tl.clamp({a}, -1.5, {b})",
    "tl.exp({a}.to(tl.float32))",
    "{a}.to(tl.float32).to(tl.int32, bitcast=True)",
]
ON_FLOATS += ["{a}.to(tl.uint8)", "{a}.to(tl.uint16)", "tl.clamp({a}, {b}, {c}, tl.PropagateNan.ALL)"]
ON_INTS = [
    "{a} >> ({b} & 15)",
    "{a} << 3",
    "{a} & {b}",
    "{a} ^ {b}",
    "{a}.to(tl.uint8) >> 2",
    "{a}.to(tl.uint32)",
    "{a}.to(tl.uint16) < 900",
]


def random_body(rng, types):
    """Accesses to one of the arrays x0 to x2 may be at the same lanes, beside them, or across them."""
    values, lines = [], []

    def place():
        array = rng.randrange(3)
        shift = rng.choice(["0", "0", "0", "1", "COLUMNS", "2 * ROWS * pitch"])
        return (
            f"x{array} + at + {shift}",
            types[array],
            rng.choice(["live", "live", "live", "live", "None", "column < 9"]),
        )

    def operand(kind):
        name, own = rng.choice(values[-4:])
        return (
            f"{name}.to(tl.float32).to(tl.{kind})"
            if "float8" in own + kind and own != kind
            else f"{name}.to(tl.{kind})"
        )

    for step in range(rng.randrange(4, 16)):
        roll = rng.random()
        if step < 2 or roll < 0.1:
            pointer, kind, mask = place()
            other = "None" if mask == "None" else rng.choice(["None", "1.0"])
            lines.append(f"v{step} = tl.load({pointer}, {mask}, {other})")
        elif roll < 0.25:
            pointer, kind, mask = place()
            lines.append(f"tl.store({pointer}, {operand(kind)}, {mask})")
            continue
        else:
            kind = rng.choice([name for name in [*types, "float32"] if "float8" not in name])
            form = rng.choice(ON_ANY + (ON_INTS if kind.startswith("int") else ON_FLOATS))
            lines.append(f"v{step} = ({form.format(a=operand(kind), b=operand(kind), c=operand(kind))}).to(tl.{kind})")
        values.append((f"v{step}", kind))
    return [*lines, f"tl.store(x2 + at, {operand(types[2])}, live)", "tl.store(done, 1)"]


@pytest.mark.parametrize("seed", range(8))
def test_chains_give_what_single_ops_give(seed):
    rng = random.Random(seed)
    for _ in range(ROUNDS):
        types = rng.choices(list(TYPES), [5, 2, 2, 1, 1, 2, 1, 2], k=3)
        rows, columns = rng.choice(SHAPES)
        lines = ["column = tl.arange(0, COLUMNS)", "at, live = column, (column >= first) & (column < last)"]
        if rows > 1:
            lines += ["row = tl.arange(0, ROWS)[:, None]", "at, live = row * pitch + at, live & (row < bottom)"]
        source = "@tilery.jit(do_not_specialize=['first', 'last', 'bottom', 'pitch'])\n"
        source += "def kernel(x0, x1, x2, done, first, last, bottom, pitch, scale, "
        source += "ROWS: tl.constexpr, COLUMNS: tl.constexpr):"
        source += "".join(f"\n    {line}" for line in lines + random_body(rng, types))
        kernel = define(source)["kernel"]
        arrays = [awkward(TYPES[name], number) for number, name in enumerate(types)] + [np.zeros(1, np.int32)]
        edges = [
            (0, columns, rows),
            (0, columns * 3 // 4, rows),
            (0, rng.randint(1, columns), rows - 1),
            (3, columns - 1, rows),
        ]
        for edge in edges:
            arguments = (
                *edge,
                rng.choice([columns, columns, 2 * columns, columns + 3, columns // 2]),
                3,
                rows,
                columns,
            )
            print(source, types, arguments)
            assert_same_as_dense(
                lambda *data, kernel=kernel, arguments=arguments: kernel[(1,)](*data, *arguments), *arrays
            )
