"""TTIR in and out, end to end: upstream's dumps run, and what Tilery prints reads back."""

import pathlib
import random
import runpy
import sys

import numpy as np
import pytest

import tilery
import tilery.language as tl

DUMPS = pathlib.Path(__file__).parents[1] / "ttir"
VALUES = np.random.default_rng(0).integers(-20, 20, 32, dtype=np.int32)


def run(kernel, programs=1, values=VALUES):
    out = np.full(32, -77, np.int32)
    kernel[(programs, 1, 1)](values, out)
    return out.tolist()


@pytest.fixture
def compile_text(tmp_path):
    def compile_text(text):
        path = tmp_path / "kernel.ttir"
        path.write_text(text)
        return tilery.compile(str(path))

    return compile_text


def early_returns():
    return [-77 if i % 5 == 0 else 10 if x > 10 else 2 * x if x > 0 else x - 1 for i, x in enumerate(VALUES.tolist())]


def calls_and_loops():
    def classify(x):
        return (2 * x, 1) if x > 5 else (-x, 2) if x < 0 else (x + 1, 3)

    def steps(count):
        value, kind = classify(sum(value * kind for value, kind in map(classify, VALUES[:count].tolist())))
        while value > 1:
            value, kind = 3 * value + 1 if value % 2 else value // 2, kind + 1
        return kind

    return [steps(count) for count in range(32)]


def regions():
    state, out = 0, []
    for x in VALUES.tolist():
        state = state * int(np.fmod(x, 2)) + x
        out.append(np.sign(x - state) + 10 * VALUES.argmax() + 1000 * (x * state >> 32))
    return out


def descriptors():
    return [-77 if i % 8 >= 6 else VALUES[i] + 1 if i < 24 else 1 for i in range(32)]


EXPECTED = {"early_returns": early_returns, "calls_and_loops": calls_and_loops}
EXPECTED |= {"regions": regions, "descriptors": descriptors}


@pytest.mark.parametrize("path", sorted(DUMPS.glob("*.sm*.ttir")), ids=lambda path: path.stem)
@pytest.mark.parametrize("optimize", [False, True])
def test_upstream_dump_runs(path, optimize):
    with tilery.settings(optimize=optimize):
        assert run(tilery.compile(str(path)), 32) == EXPECTED[path.name.partition(".")[0]]()


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("stage", ["source", "ttir"])
def test_printed_text_reads_back_and_runs(name, stage, compile_text, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", tilery)
    monkeypatch.setitem(sys.modules, "triton.language", tl)
    kernel = runpy.run_path(str(DUMPS / "dumped_kernels.py"))[name]
    text = kernel.warmup(VALUES, VALUES, grid=(1,)).asm[stage]
    reread = compile_text(text)
    assert reread.asm["source"] == text
    assert run(reread, 32) == EXPECTED[name]()


def over_tiles(body):
    """A kernel that loads %x and stores %y, both tensor<32xi32>."""
    return f"""tt.func @k(%src: !tt.ptr<i32>, %out: !tt.ptr<i32>) {{
        %i = tt.make_range {{start = 0 : i32, end = 32 : i32}} : tensor<32xi32>
        %0 = tt.splat %src : !tt.ptr<i32> -> tensor<32x!tt.ptr<i32>>
        %1 = tt.addptr %0, %i : tensor<32x!tt.ptr<i32>>, tensor<32xi32>
        %x = tt.load %1 : tensor<32x!tt.ptr<i32>>
        {body}
        %2 = tt.splat %out : !tt.ptr<i32> -> tensor<32x!tt.ptr<i32>>
        %3 = tt.addptr %2, %i : tensor<32x!tt.ptr<i32>>, tensor<32xi32>
        tt.store %3, %y : tensor<32x!tt.ptr<i32>>
        tt.return
    }}"""


@pytest.mark.parametrize("lanes", [str(VALUES.reshape(4, 8).tolist()), f'"0x{VALUES.astype("<i4").tobytes().hex()}"'])
def test_dense_constant(lanes, compile_text):
    body = (
        f"%c = arith.constant dense<{lanes}> : tensor<4x8xi32> %y = tt.reshape %c : tensor<4x8xi32> -> tensor<32xi32>"
    )
    assert run(compile_text(over_tiles(body))) == VALUES.tolist()


@pytest.mark.parametrize(("op", "read_as"), [("mulsi", np.int32), ("mului", np.uint32)])
def test_extended_product(op, read_as, compile_text):
    body = f"""%c = arith.constant dense<-1234567891> : tensor<32xi32>
               %low, %y = arith.{op}_extended %x, %c : tensor<32xi32>"""
    values = VALUES * 99999999
    factor = int(np.int32(-1234567891).view(read_as))
    high = np.array([x * factor >> 32 for x in values.view(read_as).tolist()]).astype(np.int32)
    assert run(compile_text(over_tiles(body)), values=values) == high.tolist()


@pytest.mark.parametrize("seed", range(10))
def test_any_acyclic_branches_run(seed, compile_text):
    """Each block mixes its number into a value, and branches on one bit of the result."""
    rng, count = random.Random(seed), 12
    targets = [[rng.randint(block + 1, min(block + 4, count)) for _ in range(2)] for block in range(count)]
    text = """tt.func @k(%src: !tt.ptr<i32>, %out: !tt.ptr<i32>) {
        %id = tt.get_program_id x : i32
        %p = tt.addptr %out, %id : !tt.ptr<i32>, i32
        cf.br ^b0(%id : i32)"""
    for block in rng.sample(range(count), count):
        text += """
        ^bN(%aN: i32):
            %cN = arith.constant N : i32
            %sN = arith.shrui %aN, %cN : i32
            %vN = arith.addi %aN, %cN : i32
            %tN = arith.trunci %sN : i32 to i1
            tt.store %p, %vN : !tt.ptr<i32>
            cf.cond_br %tN, ^b{}(%vN : i32), ^b{}(%sN : i32)""".format(*targets[block]).replace("N", str(block))
    text += f"\n^b{count}(%unused: i32): tt.return }}"

    def follow(value):
        block = 0
        while block < count:
            stored, shifted = value + block, value >> block
            block, value = (targets[block][0], stored) if shifted & 1 else (targets[block][1], shifted)
        return stored

    assert run(compile_text(text), 32) == [follow(program) for program in range(32)]


def test_malformed_text_names_its_line_and_column(compile_text):
    with pytest.raises(tilery.CompilationError, match=r"kernel\.ttir:6:29: %nothing is not defined"):
        compile_text(over_tiles("%y = arith.addi %x, %nothing : tensor<32xi32>"))


def test_a_fault_at_run_time_points_into_the_text(compile_text):
    with pytest.raises(Exception, match=r"kernel\.ttir:5"):
        run(compile_text(over_tiles("%y = math.absi %x : tensor<32xi32>")), values=np.zeros(4, np.int32))
