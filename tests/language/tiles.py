"""Checks many expressions on tiles with one kernel, since compiling is what a test for a GPU spends its time on."""

import textwrap

import ml_dtypes
import numpy as np
from snippets import define

bfloat16, e4m3, e5m2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float16, bfloat16, np.float32, np.float64]

# Shapes and warps, from far fewer lanes than threads to many lanes in each thread.
GEOMETRIES = [
    ((1,), 1),
    ((2,), 4),
    ((32,), 1),
    ((64,), 4),
    ((1024,), 2),
    ((4096,), 16),
    ((1, 16), 2),
    ((64, 1), 4),
    ((4, 8), 8),
    ((32, 32), 4),
    ((256, 4), 2),
    ((8, 256), 8),
    ((2, 4, 8), 4),
    ((16, 2, 128), 16),
    ((4, 32, 4), 1),
    ((2, 2, 4, 16), 1),
    ((8, 4, 2, 32), 8),
]


def label(value):
    """A test's id."""
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return np.dtype(value).name if isinstance(value, type) else None


def in_turn(dtypes, geometries=GEOMETRIES):
    """Rows of (dtype, shape, warps) that use every dtype and every geometry."""
    count = max(len(dtypes), len(geometries))
    return [(dtypes[i % len(dtypes)], *geometries[i % len(geometries)]) for i in range(count)]


def whole_numbers(shape, dtype, limit=50, seed=0):
    """Their sums and products are exact in any order, as long as they stay small."""
    low = 0 if np.dtype(dtype).kind in "ub" else -limit
    return np.random.default_rng(seed).integers(low, 2 if dtype is bool else limit + 1, shape).astype(dtype)


def lanes(shape, strides=None):
    """The text of a tile of offsets, row-major unless there are strides."""
    strides = strides or [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    terms = []
    for axis, (extent, stride) in enumerate(zip(shape, strides, strict=True)):
        index = ", ".join(":" if other == axis else "None" for other in range(len(shape)))
        terms.append(f"tl.arange(0, {extent})[{index}] * {stride}")
    return f"({' + '.join(terms) or 0})"


def launch(body, arguments, grid=(1,), names=None, **options):
    """Runs lines of text as a kernel whose parameters are the keys of `arguments`."""
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    kernel = define(f"@tilery.jit\ndef kernel({', '.join(arguments)}):\n{body}\n", **(names or {}))["kernel"]
    return kernel[grid](*arguments.values(), **options)


def evaluate(tiles, models, setup="", **options):
    """The value of each expression in `models`, which has the shape of its model and is stored as its dtype.

    An array in `tiles` is loaded as a tile of that name. Anything else is passed as it is.
    """
    lines = [f"{name} = tl.load({name} + {lanes(x.shape)})" for name, x in tiles.items() if isinstance(x, np.ndarray)]
    lines.append(textwrap.dedent(setup))
    outputs = {}
    for text, model in models.items():
        out, model = f"out{len(outputs)}", np.asarray(model)
        outputs[out] = np.full(model.shape, 1 if model.dtype == bool else 77, model.dtype)
        lines += [f"{out}_value = {text}", f"tl.static_assert({out}_value.numel == {model.size})"]
        lines.append(f"tl.store({out} + {lanes(model.shape)}, {out}_value)")
    tiles = {name: x.copy() if isinstance(x, np.ndarray) else x for name, x in tiles.items()}
    launch("\n".join(lines), tiles | outputs, **options)
    return dict(zip(models, outputs.values(), strict=True))


def assert_same(got, expected, what="", rtol=0, atol=0):
    """NaNs are equal."""
    expected = np.asarray(expected)
    if got.dtype.kind in "iub":
        np.testing.assert_array_equal(got, expected, what)
    else:
        np.testing.assert_allclose(got.astype(np.float64), expected.astype(np.float64), rtol, atol, err_msg=what)


def check(tiles, expected, setup="", rtol=0, atol=0, **options):
    for text, got in evaluate(tiles, expected, setup, **options).items():
        assert_same(got, expected[text], text, rtol, atol)
