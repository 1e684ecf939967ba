"""The judge can fail: faults are planted in a subject's tile IR or LLVM IR, and each must be caught."""

import linecache
import math
import re

import numpy as np
import pytest
import small_workloads

import tilery
import tilery.language as tl
from tilery import _core
from tilery.conformance import verify
from tilery.conformance._judge import judge
from tilery.conformance._subjects import Launch, Subject, find_subject


class Faulty(Subject):
    def __init__(self, name, stage, edit):
        honest = find_subject(name)
        super().__init__(honest.backend, honest.target)
        self.stage, self.edit = stage, edit

    def program(self, launch):
        program = launch.program
        text = program.module.text(True) if self.stage == "ttir" else program.listing("llir", simulated=True)
        edited = self.edit(text)
        assert edited != text, "the fault found no place"
        if self.stage == "ttir":
            return program.with_module(_core.read_module(edited, "faulty.ttir"))
        twin = program.with_module(program.module)
        twin.given, twin._description = {"llir": edited}, program.code(True).description
        return twin


def swap(pattern, replacement, count=1):
    return lambda text: re.sub(pattern, replacement, text, count=count)


def rewrite(op, make):
    """Passes the f32 result of the first such op through more ops: `make(type, shape)` takes %old to %new."""

    def replace(match):
        name, rest, type, shape, location = match.groups()
        lines = [f"%old = {rest}", *make(type, shape and list(map(int, shape.split("x"))))]
        return "\n".join(f"{line} {location}" for line in lines).replace("%new", name)

    return swap(rf"(%[\w.]+) = ({op} .*?(tensor<([\dx]+)xf32>|f32)) (loc\(#\w+\))", replace)


def one_lane(op, lane, factor):
    def make(type, shape):
        line = f"tensor<{math.prod(shape)}x"
        return [
            f"%lanes = tt.make_range {{end = {math.prod(shape)} : i32, start = 0 : i32}} : {line}i32>",
            f"%chosen = arith.constant dense<{lane}> : {line}i32>",
            f"%is_flat = arith.cmpi eq, %lanes, %chosen : {line}i32>",
            f"%is_it = tt.reshape %is_flat : {line}i1> -> {type.replace('f32', 'i1')}",
            f"%factor = arith.constant dense<{factor:e}> : {type}",
            f"%wrong = arith.mulf %old, %factor : {type}",
            f"%new = arith.select %is_it, %wrong, %old : {type.replace('f32', 'i1')}, {type}",
        ]

    return rewrite(op, make)


def through(op, narrow):
    def make(type, _):
        short = type.replace("f32", narrow)
        return [f"%short = arith.truncf %old : {type} to {short}", f"%new = arith.extf %short : {short} to {type}"]

    return rewrite(op, make)


no_barriers = swap(r".*call void @llvm.nvvm.barrier.*\n", "", 0)
toward_zero = swap(r"arith.truncf (%\S+) : (\S+) to (\S+)", r"tt.fp_to_fp \1, rounding = rtz : \2 -> \3", 0)
one_round_short = swap(
    r"((?:%.* = )?scf.for %\S+ = %\S+ to )(%\S+)( step (%\S+))", r"%end = arith.subi \2, \4 : i32\n\1%end\3"
)
one_product_short = swap(
    r"(%\S+ = arith.subi (%k), (%\w+) : i32)", r"%one = arith.constant 1 : i32\n%less = arith.subi \2, %one : i32\n\1"
)


def last_product_masked(text):
    return swap(r"arith.subi %k, (%done)", r"arith.subi %less, \1", 0)(one_product_short(text))


# name: the workload, the fault, and some of the source line that must be blamed
IN_TILE_IR = {
    "a sum for a difference": ("axpy", swap("arith.addf", "arith.subf"), "alpha *"),
    "one lane a few ulps off": ("axpy", one_lane("arith.addf", 77, 1.000001), "alpha *"),
    "a mask one lane too long": ("axpy", swap("cmpi slt", "cmpi sle"), "live = i < n"),
    "a store without its mask": ("axpy", swap(r"(tt.store %\S+, %\S+), %\S+( : .*<f32>)", r"\1\2"), "tl.store"),
    "a store dropped": ("axpy", swap(r"tt.store .*<f32>.*", ""), "tl.store"),
    "exp2 for exp": ("softmax", swap("math.exp ", "math.exp2 "), "weight = tl.exp"),
    "one exponential 0.1% off": ("softmax", one_lane("math.exp", 300, 1.001), "weight = tl.exp"),
    "masked lanes that count": ("softmax", swap("0xFF800000", "0.0", 0), "row = tl.load"),
    "rounding toward zero": ("layer_norm", toward_zero, "tl.store"),
    "a scale in fp16": ("layer_norm", through("math.rsqrt", "f16"), "scale = tl.rsqrt"),
    "erf in bf16": ("gated_gelu", through("math.erf", "bf16"), "activation = "),
    "the low half of a product": ("dropout", swap("tt.mulhiui", "arith.muli"), "kept = tl.rand"),
    "a comparison reversed": ("dropout", swap("cmpf ogt", "cmpf ole"), "kept = tl.rand"),
    "log2 for log": ("cross_entropy", swap("math.log ", "math.log2 "), "tl.store"),
    "the last chunk left out": ("cross_entropy", one_round_short, "col = start"),
    "a transpose dropped": ("transpose", swap(r"tt.trans (%\S+) \{.*?\}", r"tt.reshape \1"), "tl.store"),
    "a scan backwards": ("prefix_sum", swap("reverse = false", "reverse = true"), "tl.cumsum"),
    "an exchange for a sum": ("scatter_add", swap("atomic_rmw fadd", "atomic_rmw exch"), "tl.atomic_add"),
    "a K loop one product short": ("matmul", last_product_masked, "lhs = tl.load"),
    "an accumulator in fp16": ("matmul", through("tt.dot", "f16"), "acc = tl.dot"),
    "one lane of a product": ("matmul", one_lane("tt.dot", 1234, 1.001), "acc = tl.dot"),
    "a K loop one block short": ("matmul_descriptors", one_round_short, "acc = tl.dot"),
    "a product rounded toward zero": ("matmul_descriptors", toward_zero, "c.store"),
    "the diagonal masked": ("causal_attention", swap("cmpi sge", "cmpi sgt"), "score = tl.where"),
    "weights rounded toward zero": ("causal_attention", toward_zero, "acc = tl.dot"),
    "one score 1% off": ("causal_attention", one_lane("tt.dot", 99, 1.01), "score = tl.dot"),
}

IN_LLVM_IR = {
    "a shuffle from the wrong lane": ("layer_norm", swap(r"(shfl.sync.bfly.i32\(i32 -1, i32 %\w+, i32) 4,", r"\1 2,")),
    "a product for an FMA": (
        "axpy",
        swap(r"call float @llvm.fma.f32\(float (%\w+), float (%\w+), [^)]*\)", r"fmul float \1, \2"),
    ),
}


def expect_caught(fault, name):
    workload, edit, source = IN_TILE_IR[fault]
    subject = Faulty(name, "ttir", edit)
    launch = small_workloads.record(workload, subject.target)
    verdict = judge(launch, subject.run(launch), subject)
    assert not verdict.ok
    assert source in linecache.getline(verdict.divergence.file, verdict.divergence.line), str(verdict)


@pytest.mark.parametrize("fault", IN_TILE_IR)
def test_a_fault_in_tile_ir_is_caught_and_its_line_found(fault):
    expect_caught(fault, "sim:sm_90")


@pytest.mark.parametrize("fault", IN_LLVM_IR)
def test_a_fault_in_llvm_ir_is_caught(fault):
    workload, edit = IN_LLVM_IR[fault]
    subject = Faulty("sim:sm_90", "llir", edit)
    launch = small_workloads.record(workload, subject.target)
    assert not judge(launch, subject.run(launch)).ok


@pytest.mark.parametrize("workload", ["softmax", "transpose"])
def test_the_simulator_itself_stops_at_a_dropped_barrier_in_shared_memory(workload):
    subject = Faulty("sim:sm_90", "llir", no_barriers)
    with pytest.raises(tilery.InterpreterError, match="shared.memory"):
        subject.run(small_workloads.record(workload, subject.target))


@tilery.jit
def spread_last(x, out, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(x + i, tl.load(x + i) + 1)
    tl.debug_barrier()
    tl.store(out + i, tl.load(x + N - 1))


def test_a_dropped_barrier_in_global_memory_is_caught():
    honest, faulty = find_subject("sim:sm_90"), Faulty("sim:sm_90", "llir", no_barriers)
    launch = Launch.record(spread_last, (1,), np.zeros((2, 512), np.float32), {"N": 512}, honest.target)
    assert judge(launch, honest.run(launch)).ok
    assert [output.label for output in judge(launch, faulty.run(launch)).outputs if output.wrong] == ["out"]


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize("workload", small_workloads.NAMES)
def test_without_a_fault_a_workload_passes_with_little_undecided(workload, target):
    grid, args, kwargs = small_workloads.launches()[workload]
    with tilery.settings(simulate=target):
        (verdict,) = verify(small_workloads.KERNELS[workload][grid], *args, **kwargs)
    assert verdict.ok
    assert verdict.undecided < 0.01 * verdict.elements
