"""Every lanewise op, cast and atomic, on every type that the IR allows, against the interpreter on edge values.

TILERY_TEST_THOROUGH=1 takes every 16-bit value, many more random ones, and ptxas for every target.
"""

import itertools

import ml_dtypes
import numpy as np
import pytest
from lowered import IS_THOROUGH, MACHINES, assemble, needs_plugin, run

pytestmark = needs_plugin

INTEGERS = {"i1": np.uint8, "i8": np.uint8, "i16": np.uint16, "i32": np.uint32, "i64": np.uint64}
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
FP8 = {
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E4M3B15": np.uint8,  # it has no NaN, so bits are compared
}
DTYPES = INTEGERS | FLOATS | FP8
BLOCK = 64
CONSTANTS = {"zero": 0, "minus_one": -1, "seven": 7, "width": 32}
RANDOM_COUNT = 1 << (17 if IS_THOROUGH else 11)


def size(elem):
    return np.dtype(DTYPES[elem]).itemsize


def bits_of(values):
    return values.view(f"u{values.itemsize}")


def edges(elem):
    if elem == "i1":
        return np.array([0, 1], np.uint8)
    width = 8 * size(elem)
    if elem in INTEGERS:
        values = [0, 1, 2, 3, 7, width - 1, width, width + 1, 2 ** (width - 1) - 1, 2 ** (width - 1)]
        return np.array(values + [-value % 2**width for value in values], DTYPES[elem])
    if elem in FP8:
        return np.array([0, 1, 8, 0x38, 0x7B, 0x7C, 0x7E, 0x7F, 0x80, 0x81, 0xB8, 0xFC, 0xFF], np.uint8)
    info = ml_dtypes.finfo(DTYPES[elem])
    least, normal = float(info.smallest_subnormal), float(info.smallest_normal)
    values = np.array([0, least, 3 * least, normal, 0.1, 0.5, 1, 1.5, 3, 60000, float(info.max), np.inf, np.nan])
    return bits_of(np.concatenate([values, -values]).astype(DTYPES[elem]))


def random_bits(elem, count, seed):
    high = 1 if elem == "i1" else 2 ** (8 * size(elem)) - 1
    bits = np.random.default_rng(seed).integers(0, high, count, f"u{size(elem)}", endpoint=True)
    return bits >> (np.arange(count) % (8 * size(elem))).astype(bits.dtype) if elem in INTEGERS and high > 1 else bits


def whole_blocks(values):
    return np.resize(values, -(-len(values) // BLOCK) * BLOCK)


def operands(elem):
    """Every pair of edge values, then random bits; the third operand cancels some of the products."""
    pairs = np.array(list(itertools.product(edges(elem), repeat=2))).T
    a, b = (whole_blocks(np.concatenate([pairs[i], random_bits(elem, RANDOM_COUNT, i)])) for i in range(2))
    c = np.random.default_rng(2).permutation(a)
    if elem in FLOATS:
        with np.errstate(all="ignore"):
            c[::3] = bits_of(-a.view(DTYPES[elem]) * b.view(DTYPES[elem]))[::3]
    return [a, b, c]


def near_ties(elem):
    """Values on, and one step beside, the ties and limits of every narrower type."""
    if size(elem) == 1:
        return np.arange(2 if elem == "i1" else 256, dtype=np.uint8)
    if size(elem) == 2 and IS_THOROUGH:
        return np.arange(1 << 16, dtype=np.uint16)
    tails = [0, *(odd * 2.0**-bits for bits in (3, 4, 8, 11, 24) for odd in (1, 3))]
    mantissas = [1.75, 1.875, *(1 + tail for tail in tails), *(2 - tail for tail in tails)]
    if elem in INTEGERS:
        values = [int(sign * m * 2**e) for m in mantissas for e in range(8 * size(elem)) for sign in (1, -1)]
        bits = np.array([value % 2 ** (8 * size(elem)) for value in values], DTYPES[elem])
    else:
        exponents = [-150, -149, -134, -133, -127, -126, *range(-26, 17), 30, 31, 32, 62, 63, 64, 127]
        with np.errstate(over="ignore"):
            values = np.outer(mantissas, np.ldexp(1.0, exponents)).ravel()
            bits = bits_of(np.concatenate([values, -values[::3]]).astype(DTYPES[elem]))
    return np.concatenate([edges(elem), bits - 1, bits, bits + 1, random_bits(elem, RANDOM_COUNT // 4, 0)])


def tile(elem):
    return f"tensor<{BLOCK}x{elem}>"


def pointers(name, array, elem):
    return f"""
        %{name}.base = tt.bitcast %{array} : !tt.ptr<i8> -> !tt.ptr<{elem}>
        %{name}.bases = tt.splat %{name}.base : !tt.ptr<{elem}> -> {tile(f"!tt.ptr<{elem}>")}
        %{name} = tt.addptr %{name}.bases, %at : {tile(f"!tt.ptr<{elem}>")}, {tile("i32")}"""


def kernel_text(elem, input_count, rows):
    """Each row is a result type and an op on %x0, %x1 and so on, or on %next, which points at the next row's output."""
    names = [f"in{i}" for i in range(input_count)] + [f"out{i}" for i in range(len(rows))]
    params = ", ".join(f"%{name}: !tt.ptr<i8> {{tt.divisibility = 16 : i32}}" for name in names)
    text = f"""tt.func public @lanes({params}) {{
        %program = tt.get_program_id x : i32
        %block = arith.constant {BLOCK} : i32
        %first = arith.muli %program, %block : i32
        %firsts = tt.splat %first : i32 -> {tile("i32")}
        %range = tt.make_range {{start = 0 : i32, end = {BLOCK} : i32}} : {tile("i32")}
        %at = arith.addi %firsts, %range : {tile("i32")}
        %limit = arith.constant dense<{BLOCK - 16}> : {tile("i32")}
        %mask = arith.cmpi slt, %range, %limit : {tile("i32")}"""
    for name, value in CONSTANTS.items():
        text += f"\n%{name} = arith.constant dense<{value}> : {tile('i32')}"
    for i in range(input_count):
        text += pointers(f"from{i}", f"in{i}", elem) + f"\n%x{i} = tt.load %from{i} : {tile(f'!tt.ptr<{elem}>')}"
    text += "".join(pointers(f"to{i}", f"out{i}", result) for i, (result, _) in enumerate(rows))
    for i, (result, op) in enumerate(rows):
        if op:
            op = op.replace("%next", f"%to{i + 1}")
            text += f"\n%y{i} = {op}\ntt.store %to{i}, %y{i} : {tile(f'!tt.ptr<{result}>')}"
    return f"module {{ {text}\ntt.return\n}} }}"


def as_doubles(bits, elem):
    with np.errstate(invalid="ignore"):
        return bits.view(DTYPES[elem]).astype(np.float64)


def check(machine, elem, inputs, rows, is_close=None, num_warps=1):
    """A row with no op is memory for the row before it, and starts as the last input."""
    text = kernel_text(elem, len(inputs), rows)
    outputs = [np.zeros(len(inputs[0]), f"u{size(result)}") if op else inputs[-1] for result, op in rows]
    expected, found = (
        run(text, where, len(inputs[0]) // BLOCK, inputs + outputs, num_warps=num_warps)[len(inputs) :]
        for where in ("interp", machine)
    )
    faults = []
    for i, (result, _) in enumerate(rows):
        op, agrees = rows[i][1] or rows[i - 1][1], found[i] == expected[i]
        if result not in INTEGERS:
            ours, theirs = as_doubles(found[i], result), as_doubles(expected[i], result)
            agrees |= np.isnan(ours) & np.isnan(theirs)
            if is_close:
                agrees |= is_close(ours, theirs)
        for at in np.flatnonzero(~agrees)[:2]:
            given = ", ".join(hex(array[at]) for array in inputs)
            faults.append(f"{op} of {given} gives {found[i][at]:#x}, not {expected[i][at]:#x}")
    assert not faults, "\n".join(faults)


def same_type_rows(elem, unary, binary):
    return [(elem, f"{op} %x0 : {tile(elem)}") for op in unary] + [
        (elem, f"{op} %x0, %x1 : {tile(elem)}") for op in binary
    ]


def integer_rows(elem):
    names = "addi subi muli divsi divui remsi remui andi ori xori shli shrsi shrui minsi minui maxsi maxui"
    rows = same_type_rows(elem, ["math.absi"], ["tt.mulhiui", *(f"arith.{name}" for name in names.split())])
    predicates = "eq ne slt sle sgt sge ult ule ugt uge".split()
    return rows + [("i1", f"arith.cmpi {predicate}, %x0, %x1 : {tile(elem)}") for predicate in predicates]


def float_rows(elem):
    predicates = "oeq one olt ole ogt oge ord ueq une ult ule ugt uge uno".split()
    rows = [("i1", f"arith.cmpf {predicate}, %x0, %x1 : {tile(elem)}") for predicate in predicates]
    rows += [(elem, f"math.absf %x0 : {tile(elem)}")]
    rows += [(elem, f"arith.select %mask, %x0, %x1 : {tile('i1')}, {tile(elem)}")]
    if elem in FP8:
        return rows
    binary = [f"arith.{name}f" for name in "add sub mul rem minnum maxnum minimum maximum".split()]
    unary = ["arith.negf", "math.floor", "math.ceil", "tt.precise_sqrt"]
    rows += same_type_rows(elem, unary, [*binary, "tt.precise_divf"])
    rows += [(elem, f"tt.clampf %x0, %x1, %x2, propagateNan = {nan} : {tile(elem)}") for nan in ("none", "all")]
    return rows + [(elem, f"math.fma %x0, %x1, %x2 : {tile(elem)}")]


def approximate_rows(elem):
    unary = [f"math.{name}" for name in "sqrt rsqrt exp exp2 log log2 sin cos erf".split()]
    return same_type_rows(elem, unary, ["arith.divf"])


def cast_rows(elem):
    def cast(op, to, attributes=""):
        return to, f"{op} %x0{attributes} : {tile(elem)} {'->' if op.startswith('tt.') else 'to'} {tile(to)}"

    if elem in INTEGERS:
        names, place = list(INTEGERS), list(INTEGERS).index(elem)
        rows = [cast("arith.trunci", to) for to in names[:place]]
        rows += [cast(f"arith.ext{sign}i", to) for to in names[place + 1 :] for sign in "su"]
        return rows + [cast(f"arith.{sign}itofp", to) for to in FLOATS | FP8 for sign in "su"]
    rows = [cast(f"arith.fpto{sign}i", to) for to in INTEGERS for sign in "su"]
    rows += [cast("tt.fp_to_fp", to, f", rounding = {mode}") for to in FLOATS | FP8 for mode in ("rtne", "rtz")]
    return rows + [cast("tt.bitcast", f"i{8 * size(elem)}")]


def atomic_rows(elem):
    kinds = ["exch"]
    kinds += ["add", "min", "max"] if elem not in FP8 else []
    kinds += ["and", "or", "xor", "umin", "umax"] if elem in INTEGERS else []
    modes = itertools.cycle(itertools.product(["relaxed", "acquire", "release", "acq_rel"], ["gpu", "cta", "sys"]))
    types, rows = f"{tile(f'!tt.ptr<{elem}>')}, {tile(elem)}", []
    for kind, (ordering, scope) in zip(kinds, modes, strict=False):
        op = f"tt.atomic_rmw {kind}, {ordering}, {scope}, %next, %x0, %mask : ({types}, {tile('i1')}) -> {tile(elem)}"
        rows += [(elem, op), (elem, None)]
    swap = f"tt.atomic_cas acq_rel, gpu, %next, %x0, %x1 : ({types}, {tile(elem)}) -> {tile(elem)}"
    return rows + [(elem, swap), (elem, None)]


def on_machines(elems, everywhere):
    """Only some types are lowered differently from one target to another."""
    return [(elem, machine) for elem in elems for machine in MACHINES if machine != "sm_80" or elem in everywhere]


@pytest.mark.parametrize(("elem", "machine"), on_machines(INTEGERS, []))
def test_integer_ops(elem, machine):
    check(machine, elem, operands(elem), integer_rows(elem))


@pytest.mark.parametrize(("elem", "machine"), on_machines(FLOATS | FP8, ["f8E4M3FN"]))
def test_exact_float_ops(elem, machine):
    check(machine, elem, operands(elem), float_rows(elem))


@pytest.mark.parametrize(("elem", "machine"), on_machines(FLOATS, []))
def test_approximate_float_ops(elem, machine):
    ordinary = np.random.default_rng(0).uniform(-4, 4, (2, 500))
    special = np.array(list(itertools.product([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan], repeat=2))).T
    inputs = [bits_of(whole_blocks(row.astype(DTYPES[elem]))) for row in np.hstack([special, ordinary])]
    ulps = 1 if size(elem) == 2 else 6
    tolerance = ulps * float(ml_dtypes.finfo(DTYPES[elem]).eps)

    def is_close(ours, theirs):
        return np.isclose(ours, theirs, rtol=tolerance, atol=0) & (theirs != 0)

    check(machine, elem, inputs, approximate_rows(elem), is_close)


@pytest.mark.parametrize(("elem", "machine"), on_machines(DTYPES, ["f8E4M3FN", "f16", "f32"]))
def test_casts(elem, machine):
    check(machine, elem, [whole_blocks(near_ties(elem))], cast_rows(elem))


ATOMIC_TYPES = [*INTEGERS, *FLOATS, "f8E5M2"]


@pytest.mark.parametrize(("elem", "machine"), on_machines(ATOMIC_TYPES, ["f16", "bf16", "f32"]))
def test_atomics(elem, machine):
    value, old, other = operands(elem)
    if elem == "f32":  # the hardware's addition flushes subnormals
        for bits in (value, old):
            bits[bits & 0x7FFFFFFF < 0x0D000000] &= 0x80000000
    check(machine, elem, [value, other, old], atomic_rows(elem))


@pytest.mark.parametrize(("elem", "machine"), on_machines(["f8E4M3FN", "f8E5M2", "f16", "bf16", "f32"], ["bf16"]))
def test_lanes_that_have_no_partner(elem, machine):
    check(machine, elem, operands(elem), float_rows(elem) + cast_rows(elem), num_warps=BLOCK // 32)


@pytest.mark.parametrize("machine", MACHINES[1:])
def test_constant_divisors_and_shift_counts(machine):
    cases = itertools.product(["divsi", "remsi", "divui", "remui", "shli", "shrsi"], CONSTANTS)
    rows = [("i32", f"arith.{op} %x0, %{name} : {tile('i32')}") for op, name in cases]
    check(machine, "i32", operands("i32")[:1], rows)


TARGETS = ["sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_100", "sm_103", "sm_110", "sm_120", "sm_121"]


def rows_of(elem):
    rows = integer_rows(elem) if elem in INTEGERS else float_rows(elem)
    rows += approximate_rows(elem) if elem in FLOATS else []
    return rows + cast_rows(elem) + atomic_rows(elem)


def assembly_cases():
    if IS_THOROUGH:
        return list(itertools.product(DTYPES, TARGETS))
    spread = zip(["f32", "i8", "i64", "f8E4M3FN", "f64", "f16", "i1", "i16", "i32", "f8E5M2"], TARGETS, strict=True)
    return [*spread, ("bf16", "sm_80"), ("bf16", "sm_90"), ("f32", "sm_90")]


@pytest.mark.parametrize(("elem", "target"), assembly_cases())
def test_ptxas_takes_every_op(elem, target):
    ptx = assemble(kernel_text(elem, 3, rows_of(elem)), target, num_warps=1)
    assert f".target {target}" in ptx
