"""Branches, loops and early returns compute what Python computes."""

import random

import pytest
from snippets import build, define, run

import tilery


def statements(rng, depth, in_loop):
    """Random lines over the variables a, b and c, whose values stay small and positive."""
    lines = []
    for _ in range(rng.randint(1, 3)):
        x, y, z = (rng.choice("abc") for _ in range(3))
        test = rng.choice([f"({x} + {y}) % 3 == 0", f"{x} > {y}", f"{x} % 2 == 1", "True", "False"])
        kind = rng.choice(["assign", "swap", "choose"] + ["if", "if", "else", "for", "while", "unroll"] * (depth > 0))
        if kind == "assign":
            lines.append(f"{x} = ({y} * 3 + {z} + {rng.randint(0, 9)}) % 101")
        elif kind == "swap":
            lines.append(f"{x}, {y} = {y}, {x}")
        elif kind == "choose":
            lines.append(f"{x} = {y} if {test} else {z} + 1")
        else:
            counter = f"i{depth}"
            bounds = rng.choice([f"{x} % 3", f"{x} % 5, 0, -2"])
            head = {
                "for": [f"for {counter} in range({bounds}):", f"    {y} += {counter}"],
                "while": [f"w{depth} = {x} % 3", f"while w{depth} > 0:", f"    w{depth} -= 1"],
                "unroll": [f"for s{depth} in static_range(2):"],
            }.get(kind, [f"if {test}:"])
            inner = in_loop or kind in ("for", "while")
            lines += head + [f"    {line}" for line in statements(rng, depth - 1, inner)]
            if kind == "else":
                lines += ["else:"] + [f"    {line}" for line in statements(rng, depth - 1, inner)]
    if not in_loop and depth < 4 and rng.random() < 0.3:
        lines.append(f"return a + {rng.randint(0, 9)}, b * 128 + c")
    return lines


@pytest.mark.sampled(15)
@pytest.mark.parametrize("seed", range(40))
def test_random_programs_agree_with_python(seed):
    rng = random.Random(seed)
    lines = [*statements(rng, 4, False), *statements(rng, 4, False), "return a, b * 128 + c"]
    source = "def program(a, b, c):\n" + "".join(f"    {line}\n" for line in lines)
    in_python = define(source, static_range=range)["program"]
    compiled = tilery.jit(define(source, static_range=tilery.language.static_range)["program"])
    body = """
        for i in range(16):
            first, second = program(i, i * 7 % 11, n)
            tl.store(out + 2 * i, first)
            tl.store(out + 2 * i + 1, second)
    """
    expected = [value for i in range(16) for value in in_python(i, i * 7 % 11, 5)]
    assert run(body, 5, 32, program=compiled) == expected


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ("n", range(5)),
        ("n, -4, -3", range(5, -4, -3)),
        ("2, 20, n", range(2, 20, 5)),
        ("n, n", []),
        ("n.to(tl.uint32) + 2147483641, 2147483650", range(2147483646, 2147483650)),
        ("2**40, 2**40 + n.to(tl.int64)", range(2**40, 2**40 + 5)),
    ],
)
def test_ranges(bounds, expected):
    body = f"""
        for i in range({bounds}):
            tl.store(out, i)
            out += 1
    """
    assert run(body, 5, 8, "int64") == [*expected, *[0] * (8 - len(expected))]


@pytest.mark.sampled(4)
@pytest.mark.parametrize("n", [0, 17, 299, 300])
def test_hundreds_of_early_returns_do_not_nest(n):
    body = """
        for i in tl.static_range(300):
            if n == i:
                return
            tl.store(out, i + 1)
    """
    assert run(body, n) == [n]


def test_a_walrus_in_the_test_reaches_the_body():
    body = """
        total = 0
        while (half := n // 2) > 0:
            total += half
            n = half
        tl.store(out, total)
    """
    assert run(body, 20) == [10 + 5 + 2 + 1]


def test_nested_loops_are_walked_once(capsys):
    lines = ["total = 0", *(f"{' ' * i}for i{i} in range(n):" for i in range(18))]
    lines += [f"{' ' * 18}{line}" for line in ("tl.static_print('walked')", "total += 1")]
    assert run("\n".join([*lines, "tl.store(out, total)"]), 1) == [1]
    assert capsys.readouterr().out == "walked\n"


def test_a_loop_carries_only_what_changes():
    body = """
        block = tl.make_block_ptr(out, (n, n), (n, 1), (0, 0), (4, 4), (1, 0))
        for i in range(n):
            block = tl.advance(block, (0, 4))
            if False:
                n = 0
    """
    assert "-> (i64)" in build(body)


def test_code_that_is_never_reached_may_be_invalid():
    body = """
        if n is None:
            misspelt = {1: lambda: 0}
            raise ValueError
        tl.store(out, 4 if True else undefined)
    """
    assert run(body) == [4]


def test_a_placeholder_may_be_rebound_inside_a_branch():
    body = """
        mask = None
        if n > 0:
            mask = n > 1
            tl.store(out, 1, mask=mask)
        tl.store(out + 1, 2, mask=mask)
    """
    assert run(body, 3, 2) == [1, 2]
