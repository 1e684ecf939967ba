"""Compiling for a GPU that is not there: the stages, the toolkit, dumps and overrides, and the disk cache."""

import json
import os
import pickle
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tilery
import tilery.language as tl
from tilery import knobs
from tilery.backends import _plugin, _store
from tilery.backends.compiler import GPUTarget
from tilery.backends.nvidia import _toolkit
from tilery.compiler import ASTSource
from tilery.language.extra import libdevice
from tilery.runtime.cache import _base32
from tilery.runtime.errors import PTXASError

HOPPER = GPUTarget("cuda", 90, 32)
pytestmark = pytest.mark.usefixtures("driver_folder")


@tilery.jit
def scale(x, FACTOR: tl.constexpr):
    where = x + tl.arange(0, 128)
    tl.store(where, tl.load(where) * FACTOR + 1)


def build(factor=3.0, target=HOPPER, kernel=scale, **options):
    """The kernel, with `was_cached`."""
    told = []
    with knobs.compilation.scope():
        knobs.compilation.listener = lambda cache_hit, **_: told.append(cache_hit)
        compiled = tilery.compile(ASTSource(kernel, {"x": "*fp32"}, {"FACTOR": factor}), target, options)
    (compiled.was_cached,) = told
    return compiled


@pytest.mark.parametrize("arch, name", [(80, "sm_80"), (90, "sm_90a")])
def test_every_stage_is_there(arch, name):
    kernel = build(target=GPUTarget("cuda", arch, 32), num_warps=2)
    assert list(kernel.asm) == ["source", "ttir", "ttgir", "mlir", "llir", "ptx", "cubin"]
    assert "tt.load" in kernel.asm["ttir"] and "llvm.func" in kernel.asm["mlir"] and "define" in kernel.asm["llir"]
    assert f".target {name}\n" in kernel.asm["ptx"] and kernel.kernel == kernel.asm["cubin"]
    assert __file__ in kernel.asm["ptx"] and b".debug_line" in kernel.asm["cubin"]
    assert "FFMA" in kernel.asm["sass"] and 4 < kernel.n_regs < 32 and kernel.n_spills == 0
    assert (kernel.metadata.num_warps, kernel.metadata.shared) == (2, 0)


def test_options_and_knobs_reach_ptxas(monkeypatch, capsys):
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    monkeypatch.setenv("TRITON_DUMP_PTXAS_LOG", "1")
    kernel = build(enable_fp_fusion=False, ptx_version=83, maxnreg=40)
    assert "FFMA" not in kernel.asm["sass"] and __file__.encode() not in kernel.asm["cubin"]
    assert ".version 8.3" in kernel.asm["ptx"] and ".maxnreg 40" in kernel.asm["ptx"]
    assert "registers" in capsys.readouterr().out
    with pytest.raises(PTXASError, match="no-such-option"):
        build(ptx_options="--no-such-option")
    with pytest.raises(ValueError, match="ptx_version must be from 70"):
        build(ptx_version=999)


def test_bad_inline_ptx_is_traced_to_its_line():
    @tilery.jit
    def kernel(x, FACTOR: tl.constexpr):
        tl.store(x, tl.inline_asm_elementwise("frobnicate.b32 $0, $1;", "=r,r", [tl.load(x)], tl.float32, True, 1))

    with pytest.raises(PTXASError, match=f"frobnicate.*from {__file__}:{kernel.starting_line_number + 2}"):
        build(kernel=kernel)


def test_missing_pieces_are_named(monkeypatch):
    @tilery.jit
    def kernel(x, FACTOR: tl.constexpr):
        tl.store(x, libdevice.tgamma(tl.load(x)))

    with pytest.raises(FileNotFoundError, match="library libdevice is to be read from /nowhere.bc"):
        build(kernel=kernel, extern_libs={"libdevice": "/nowhere.bc"})
    monkeypatch.setattr(_toolkit, "find_libdevice", lambda: None)
    with pytest.raises(tilery.CompilationError, match="cannot find libdevice.10.bc: install nvidia-nvvm"):
        build(kernel=kernel)
    with pytest.raises(RuntimeError, match="compiles for sm_80 and later, not for sm_75"):
        build(target=GPUTarget("cuda", 75, 32)).asm["ptx"]

    monkeypatch.setattr(_plugin, "PATH", "/nowhere/libtilery_gpu.so")
    _plugin.load.cache_clear()
    x, interpreted = np.ones(128, np.float32), build()
    interpreted[(1,)](x)
    assert x[0] == 4
    with pytest.raises(RuntimeError, match="plug-in, /nowhere/libtilery_gpu.so, is missing"):
        interpreted.asm["ptx"]
    with tilery.settings(simulate="sm_90"), pytest.raises(RuntimeError, match="plug-in.*is missing"):
        scale[(1,)](x, 17.0)


def test_ptxas_must_suit_the_gpu_and_the_driver(gpu, tmp_path, monkeypatch):
    for release in ("13.0", "12.4", "12.9"):
        program = tmp_path / release / "bin" / "ptxas"
        program.parent.mkdir(parents=True)
        program.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {release}, V{release}.1'")
        program.chmod(0o755)
    monkeypatch.setattr(_toolkit, "_roots", lambda: [tmp_path / release for release in ("13.0", "12.4", "12.9")])
    assert _toolkit.ptx_version(_toolkit.find_ptxas(90)) == 90
    gpu.variable("cuda_version").value = 12020
    assert [_toolkit.ptx_version(_toolkit.find_ptxas(arch)) for arch in (90, 120)] == [84, 88]
    monkeypatch.setenv("TRITON_PTXAS_PATH", str(tmp_path / "13.0" / "bin" / "ptxas"))
    assert "driver loads code from CUDA 12 at the latest" in _toolkit.find_ptxas(90)


@pytest.mark.parametrize("stage", ["ttir", "llir", "ptx"])
def test_a_dumped_stage_can_be_edited_and_put_back(stage, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TRITON_KERNEL_DUMP", "1")
        patch.setenv("TRITON_DUMP_DIR", str(tmp_path / "dump"))
        build()
    dumped = {path.suffix[1:]: path for path in tmp_path.glob("dump/*/scale.*")}
    assert dumped.keys() == {"ttir", "ttgir", "mlir", "llir", "ptx", "cubin", "sass"}
    edited = dumped.pop(stage)
    edited.write_text(edited.read_text().replace("3.000000e+00", "5.000000e+00").replace("0f40400000", "0f40A00000"))
    for other in dumped.values():
        other.unlink()
    by_option = build(ir_override=str(edited))
    monkeypatch.setenv("TRITON_KERNEL_OVERRIDE", "1")
    monkeypatch.setenv("TRITON_OVERRIDE_DIR", str(tmp_path / "dump"))
    for kernel in (by_option, build()):
        assert "0f40A00000" in kernel.asm["ptx"] and not kernel.was_cached
    monkeypatch.delenv("TRITON_KERNEL_OVERRIDE")
    assert "0f40400000" in build().asm["ptx"]


def test_compiled_code_is_pickled_with_its_kernel(gpu, monkeypatch):
    kernel = build()
    kernel._init_handles()
    state = pickle.dumps(vars(kernel) | {"metadata": None, "src": None})
    monkeypatch.setattr(_plugin, "load", None)
    copy = tilery.compiler.CompiledKernel.__new__(type(kernel))
    vars(copy).update(pickle.loads(state), metadata=kernel.metadata, src=kernel.src)
    copy.run(7, 1, 1, 0x900, None, None, None, None, None, gpu.array(np.ones(128, np.float32)), 3.0)
    assert [(launch.grid[0], launch.stream) for launch in gpu.launches] == [(7, 0x900)]


def test_a_cached_kernel_needs_no_compiler(monkeypatch, tmp_path):
    first = build()
    monkeypatch.setattr(_plugin, "load", None)
    monkeypatch.setattr(_toolkit, "assemble", None)
    again = build()
    assert (first.was_cached, again.was_cached, again.metadata, again.n_regs) == (
        False,
        True,
        first.metadata,
        first.n_regs,
    )
    # This is where Inductor looks.
    assert (tmp_path / "cache" / _base32(again.hash) / "scale.cubin").read_bytes() == again.asm["cubin"] == first.kernel


def test_the_key_covers_what_changes_the_code(monkeypatch, tmp_path):
    library = tmp_path / "libdevice.bc"
    library.write_bytes(open(_toolkit.find_libdevice(), "rb").read())
    monkeypatch.setenv("TRITON_LIBDEVICE_PATH", str(library))
    monkeypatch.setattr(_toolkit, "assemble", lambda *_: _toolkit.Assembled(b"", 0, 0))
    ptxas = _toolkit.find_ptxas(90)

    @tilery.constexpr_function
    def outside():
        return float(os.environ.get("OUTSIDE", 1))

    @tilery.jit
    def kernel(x, FACTOR: tl.constexpr):
        tl.store(x, FACTOR * outside())

    changes = [
        lambda: None,
        lambda: monkeypatch.setenv("OUTSIDE", "2"),
        lambda: monkeypatch.setenv("PTXAS_OPTIONS", "-O1"),
        lambda: monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1"),
        lambda: monkeypatch.setenv("TRITON_OVERRIDE_ARCH", "sm80"),
        lambda: os.utime(library, (0, 0)),
        lambda: monkeypatch.setattr(_plugin, "build_stamp", lambda: "another build"),
        lambda: monkeypatch.setattr(_toolkit, "find_ptxas", lambda arch: ptxas._replace(build="another ptxas")),
    ]
    for change in changes:
        change()
        assert [build(kernel=kernel).was_cached for _ in range(2)] == [False, True]
    assert not build(4.0, kernel=kernel).was_cached and not build(kernel=kernel, num_warps=8).was_cached
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    assert not build(kernel=kernel).was_cached


def edit_record(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "cubin cut short": ("cubin", lambda path: os.truncate(path, 100)),
    "cubin with a flipped bit": ("cubin", flip_a_bit),
    "cubin of a terabyte": ("cubin", lambda path: os.truncate(path, 1 << 40)),
    "ptx gone": ("ptx", os.unlink),
    "ptx is a pipe": ("ptx", lambda path: (path.unlink(), os.mkfifo(path))),
    "record empty": ("json", lambda path: os.truncate(path, 0)),
    "record of Triton's": ("json", lambda path: path.write_text('{"hash": "0", "shared": 0}')),
    "record nested deeply": ("json", lambda path: path.write_text("[" * 100_000)),
    "record of another version": ("json", lambda path: edit_record(path, version=_store.FORMAT_VERSION + 1)),
    "record edited": ("json", lambda path: path.write_text(path.read_text().replace(" 128,", " 64,"))),
}


def test_damage_costs_a_recompile_and_is_repaired():
    good = build()
    for name, (extension, damage) in DAMAGE.items():
        damage(Path(good.metadata_group[f"scale.{extension}"]))
        again = build()
        assert (again.was_cached, again.kernel, again.metadata) == (False, good.kernel, good.metadata), name
        assert build().was_cached, name


def test_an_entry_is_not_believed_under_another_key(tmp_path):
    wanted, other = build(3.0), build(4.0)
    for name, path in other.metadata_group.items():
        os.replace(path, wanted.metadata_group[name])
    assert build(3.0).kernel == wanted.kernel != other.kernel


def test_a_cache_that_cannot_be_written_costs_nothing_else(tmp_path):
    good = build()
    (tmp_path / "file").touch()
    with tilery.settings(cache_dir=tmp_path / "file" / "cache"):
        assert build().kernel == good.kernel
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with tilery.settings(cache_dir=tmp_path / "full"):
            unstored = build()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (unstored.kernel, unstored.metadata_group) == (good.kernel, {}) and unstored.hash != good.hash
    assert [path for path in (tmp_path / "full").rglob("*") if path.is_file()] == []


def test_processes_share_a_cache(tmp_path):
    script = """
import sys
from tilery.backends import _store
for turn in range(150):
    _store.keep("ab", "k", sys.argv[1], {"ptx": sys.argv[1].encode() * 5000, "cubin": sys.argv[1].encode() * 9000})
    entry = _store.fetch("ab", "k")
    assert entry is None or set(entry.stages["ptx"] + entry.stages["cubin"]) == set(entry.facts.encode())
"""
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda mark: subprocess.check_call([sys.executable, "-c", script, mark]), "xyz"))
    assert sorted(path.name for path in (tmp_path / "cache").glob("*/*")) == ["k.cubin", "k.json", "k.ptx"]


def test_an_earlier_architecture_is_assembled_for_the_gpu_at_hand():
    kernel = build(arch="sm80")
    assert ".target sm_80" in kernel.asm["ptx"] and "sm_90" in kernel.asm["sass"]


def test_too_few_registers_for_an_instruction():
    @tilery.jit
    def kernel(x, FACTOR: tl.constexpr):
        where = x + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
        tl.store(where, tl.dot(tl.load(where), tl.load(where)))

    with pytest.raises(tilery.OutOfResources, match="registers, Required: .*limit: 24. .*`maxnreg`"):
        build(kernel=kernel, maxnreg=24)
