"""Compares the interpreter's shortcuts with its plainest way of running: one op at a time, on every lane."""

import numpy as np

from tilery import _core, _settings

SIZE = 8192


def awkward(dtype, seed):
    """Ordinary values, with NaNs of any payload, infinities and zeros of both signs among them."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(SIZE).astype(dtype)
    bits = values.view(f"u{values.itemsize}")
    if values.dtype.kind == "i":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, SIZE, dtype) >> rng.integers(
            0, 8 * values.itemsize, SIZE, dtype
        )
    bits[rng.integers(0, SIZE, 300)] = rng.integers(0, np.iinfo(bits.dtype).max, 300, bits.dtype)
    bits[rng.integers(0, SIZE, 20)] = np.iinfo(bits.dtype).max - rng.integers(0, 9, 20, bits.dtype)
    values[rng.integers(0, SIZE, 40)] = rng.choice([0, -0.0, np.inf, -np.inf], 40)
    return values


def assert_same_as_dense(launch, *arrays, threads=1):
    def run(**settings):
        copies = [array.copy() for array in arrays]
        with _settings.override(threads=threads, **settings):
            launch(*copies)
        return [copy.view(np.uint8) for copy in copies]

    expected = run(dense=True)
    assert any((want != array.view(np.uint8)).any() for want, array in zip(expected, arrays, strict=True))
    for isa in _core.supported_isas():
        for got, want in zip(run(isa=isa), expected, strict=True):
            assert np.array_equal(got, want), (isa, np.flatnonzero(got != want))
