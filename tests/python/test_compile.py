"""`compile`, compiled kernels, `preload`, and finding the source of a kernel."""

import importlib.util
import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from snippets import define

import tilery
import tilery.language as tl
from tilery import knobs
from tilery.backends.compiler import GPUTarget
from tilery.compiler import ASTSource, IRSource


def scale_fn(x, factor, stride, N: tl.constexpr):
    where = x + tl.arange(0, N) * stride
    tl.store(where, tl.load(where) * factor)


@pytest.fixture
def scale():
    return tilery.jit(scale_fn)


def test_a_compiled_kernel_launches_with_or_without_its_constants(scale):
    x = np.ones(4, np.float32)
    kernel = scale[(1,)](x, 2.0, 1, 4)
    for args in ((x, 2.0, 1, 4), (x, 2.0, 1), (x, 2.0)):
        kernel[1, 1, 1](*args)
    assert (x == 16).all()
    with pytest.raises(ValueError, match="compiled for stride=1"):
        kernel[(1,)](x, 2.0, 2, 4)
    with pytest.raises(TypeError, match="takes the arguments"):
        kernel[(1,)](x)
    with pytest.raises(TypeError, match="'x'"):
        kernel[(1,)]("text", 2.0)


def test_compile_from_a_signature(scale):
    source = ASTSource(scale, {"stride": "i64", "x": "*fp32", "factor": "fp32"}, {"N": 2})
    kernel = tilery.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": 8})
    x = np.ones(4, np.float32)
    kernel[(1,)](x, 3.0, 2)
    assert x.tolist() == [3, 1, 3, 1]
    assert (kernel.name, kernel.metadata.num_warps, kernel.metadata.target.arch) == ("scale_fn", 8, 90)
    with pytest.raises(ValueError, match="no type for 'factor'"):
        tilery.compile(ASTSource(scale, {"x": "*fp32"}))


def test_ttir_goes_out_and_comes_back(scale, tmp_path):
    x, path = np.ones(4, np.float32), tmp_path / "scale.ttir"
    path.write_text(scale.warmup(x, 2.0, 2, 2, grid=(1,)).asm["ttir"].replace("mulf", "addf"))
    assert IRSource(path).signature == {0: "*f32", 1: "f32", 2: "i32"}
    tilery.compile(str(path))[(1,)](x, 2.0, 2)
    scale[(1,)](x, 10.0, 2, 2, ir_override=str(path))
    assert x.tolist() == [13, 1, 13, 1]


def test_dumped_ir_can_be_edited_and_override_the_source(scale, tmp_path):
    x = np.ones(4, np.float32)
    with knobs.cache.scope(), knobs.compilation.scope():
        knobs.cache.dump_dir = knobs.cache.override_dir = str(tmp_path)
        knobs.compilation.dump_ir = True
        scale.warmup(x, 5.0, 1, 4, grid=(1,))
        (dumped,) = tmp_path.glob("*/scale_fn.ttir")
        dumped.write_text(dumped.read_text().replace("mulf", "addf"))
        knobs.compilation.override = True
        tilery.jit(scale_fn)[(1,)](x, 5.0, 1, 4)
    assert (x == 6).all()


@pytest.mark.parametrize(
    "name, message", [("bad.ttir", r"bad.ttir:2:\d+"), ("bad.ttgir", "TTGIR"), ("bad.ptx", "must have one .entry")]
)
def test_other_text_is_refused(name, message, tmp_path):
    (tmp_path / name).write_text("module {\n  nonsense\n}")
    with pytest.raises(tilery.CompilationError, match=message):
        tilery.compile(tmp_path / name)


def test_a_kernel_survives_pickling_as_inductor_does_it(scale):
    x = np.ones(4, np.float32)
    kernel = scale.warmup(x, 2.0, 1, 4, grid=(1,))
    scale.fn = scale.__globals__ = None
    copy = tilery.compiler.CompiledKernel.__new__(type(kernel))
    vars(copy).update(pickle.loads(pickle.dumps(vars(kernel) | {"metadata": None})), metadata=kernel.metadata)
    copy.run(1, 1, 1, 0, None, None, None, None, None, x, 2.0, 1, 4)
    assert (x == 2).all()


@tilery.jit
def negate(x):
    return -x


@tilery.jit
def rich(out, pair, FN: tl.constexpr, TYPE: tl.constexpr, FILL: tl.constexpr):
    tl.store(out, FN(pair[0] + pair[1]).to(TYPE) + FILL[0])


def test_preload_fills_the_cache():
    args, told = (np.zeros(1), (1, 16), negate, tl.float16, (0.5, math.inf, "text")), []
    with knobs.runtime.scope():
        knobs.runtime.jit_cache_hook = lambda compile, **_: told.append(compile["specialization_data"])
        original = rich.warmup(*args, grid=(1,), num_warps=2)
        rich.device_caches.clear()
        preloaded = rich.preload(told[0])
        assert rich[(1,)](*args, num_warps=2) is preloaded
    assert (preloaded.hash, len(told), args[0].item()) == (original.hash, 2, -16.5)
    with pytest.raises(RuntimeError, match="Specialization data is for"):
        negate.preload(told[0])
    for damaged in ("{", "[]", json.dumps(json.loads(told[0]) | {"version": 99})):
        with pytest.raises(ValueError, match="not specialization data"):
            rich.preload(damaged)


def test_asynchronous_compiling(scale):
    x = np.ones(4, np.float32)
    with ThreadPoolExecutor(2) as pool, tilery.AsyncCompileMode(pool):
        futures = [scale.warmup(x, 2.0, 1, n, grid=(1,)) for n in (1, 2, 4, 4)]
        assert futures[2] is futures[3]
        assert not scale.device_caches[0][0]
        assert scale[(1,)](x, 2.0, 1, 2) is futures[1].result()
    assert len(scale.device_caches[0][0]) == 3
    assert x.tolist() == [2, 2, 1, 1]


SOURCE = '''import tilery
import tilery.language as tl

class Kernels:
    @(lambda text: lambda fn: fn)("""
def decoy(): é""")
    @tilery.jit
    def größe(out, 值):
        """A docstring
that leaves the margin."""
# and a comment that does
        tl.store(out + 值, (7 +
  1))
'''


@pytest.mark.parametrize(
    "encoded",
    [
        SOURCE.encode(),
        SOURCE.rstrip().encode(),
        SOURCE.replace("\n", "\r\n").encode(),
        SOURCE.encode("utf-8-sig"),
        SOURCE.replace("    ", "\t").encode(),
        SOURCE.replace("\n\n", "\n\f\n").encode(),
        SOURCE.replace("import tilery\n", "import tilery  # \u2028 \x85\n").encode(),
        ("# coding: latin-1\n" + SOURCE.replace("值", "ñ").replace("\n\n", "\n")).encode("latin-1"),
    ],
    ids=["plain", "no last newline", "crlf", "bom", "tabs", "form feed", "odd separators", "latin-1"],
)
def test_source_files_of_every_kind(encoded, tmp_path):
    path = tmp_path / "ядро file.py"
    path.write_bytes(encoded)
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("kernels", path))
    module.__spec__.loader.exec_module(module)
    path.unlink()
    out = np.zeros(3, np.int32)
    module.Kernels.größe[(1,)](out, 2)
    assert out.tolist() == [0, 0, 8]
    with pytest.raises(tilery.InterpreterError, match="ядро file.py:12"):
        module.Kernels.größe[(1,)](out, 3)


def test_a_function_without_source_is_refused():
    with pytest.raises(ValueError, match="cannot read the source of kernel"):
        exec("@tilery.jit\ndef kernel(): pass", {"tilery": tilery})


@pytest.mark.parametrize("ending", ["", "    # its own\n", '    """\nleft of the margin\n"""\n', "    (1,\n2)\n"])
def test_a_function_ends_where_python_says(ending):
    text = f"def f(\n    x,\n):\n    return x\n{ending}"
    f = define(f"@tilery.jit\n{text}\n# of the next\ndef g(): pass\n")["f"]
    assert f.src == text and f.parse() is not f.parse()
