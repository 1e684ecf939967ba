"""Philox against the Random123 known answers, and the distributions made from it."""

import numpy as np
import pytest

import tilery
import tilery.language as tl


@tilery.jit
def _words(out, counters, seed):
    words = tl.philox(seed, tl.load(counters), tl.load(counters + 1), tl.load(counters + 2), tl.load(counters + 3))
    for i in tl.static_range(4):
        tl.store(out + i, words[i])


@tilery.jit
def _draw(out, seed, start, FN: tl.constexpr, N: tl.constexpr):
    i = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out + i, FN(seed, start + i))


@pytest.mark.parametrize(
    "dtype, seed, counters, expected",
    [
        (np.uint32, 0, [0] * 4, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        (np.uint32, 2**64 - 1, [2**32 - 1] * 4, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            np.uint32,
            0x299F31D0A4093822,
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
@pytest.mark.parametrize("debug", [False, True])
def test_known_answers(dtype, seed, counters, expected, debug):
    out = np.empty(4, dtype)
    _words[(1,)](out, np.array(counters, dtype), seed, debug=debug)
    assert out.tolist() == expected


def test_64_bit_words_match_numpy():
    out = np.empty(4, np.uint64)
    _words[(1,)](out, np.array([6, 7, 8, 9], np.uint64), 12345)
    # NumPy advances the counter before each draw.
    assert out.tolist() == np.random.Philox(counter=[5, 7, 8, 9], key=12345).random_raw(4).tolist()


def test_a_wide_offset_fills_two_counters():
    drawn, words = np.empty(2, np.uint32), np.empty(4, np.uint32)
    _draw[(1,)](drawn, 1, (5 << 32) + 3, tl.randint, 2)
    _words[(1,)](words, np.array([3, 5, 0, 0], np.uint32), 1)
    assert drawn[0] == words[0]


@pytest.mark.parametrize("dtype, top", [(np.int32, 1 - 2**-24), (np.int64, 1 - 2**-23)])
def test_uniform_floats_stay_below_one(dtype, top):
    @tilery.jit
    def kernel(x, out):
        tl.store(out + tl.arange(0, 4), tl.uint_to_uniform_float(tl.load(x + tl.arange(0, 4))))

    out = np.empty(4, np.float32)
    kernel[(1,)](np.array([np.iinfo(dtype).min, -1, 0, np.iinfo(dtype).max], dtype), out)
    assert out.tolist() == [top, 0, 0, top]


@pytest.mark.parametrize("function, moments", [(tl.rand, [1 / 2, 1 / 3, 1 / 4]), (tl.randn, [0, 1, 0])])
def test_moments(function, moments):
    out = np.empty(1 << 17, np.float32)
    _draw[(out.size // 512,)](out, 42, 0, function, 512)
    np.testing.assert_allclose([np.mean(out**power) for power in (1, 2, 3)], moments, atol=0.03)


def test_fourfold_forms_begin_with_the_single_ones():
    @tilery.jit
    def kernel(out):
        lanes = tl.arange(0, 16)
        same = (tl.rand4x(7, lanes)[0] == tl.rand(7, lanes)) & (tl.randn4x(7, lanes)[0] == tl.randn(7, lanes))
        tl.store(out + lanes, same & (tl.randn4x(7, lanes)[3] != tl.randn4x(7, lanes)[1]))

    out = np.zeros(16, bool)
    kernel[(1,)](out)
    assert out.all()
