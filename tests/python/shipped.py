"""Kernels, and ways to build them, for the tests of the C API and of ahead-of-time builds."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import tilery
import tilery.language as tl
from tilery.backends.nvidia._toolkit import header_folders
from tilery.tools import link
from tilery.tools.compile import CompileArgs, compile_kernel

ROOT = Path(__file__).parents[2]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]


@tilery.jit
def scale(x, y, factor, n, step, BLOCK: tl.constexpr = 128):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.sin(tl.load(x + i * step, i < n)) * factor, i < n)


@tilery.jit
def matmul(a, b, c, M, N, K, row_of_a, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n, k = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN), tl.arange(0, BK)
    total = tl.zeros((BM, BN), tl.float32)
    for first in range(0, K, BK):
        left = tl.load(a + m[:, None] * row_of_a + (first + k), (m[:, None] < M) & (first + k < K), 0.0)
        right = tl.load(b + (first + k)[:, None] * N + n, ((first + k)[:, None] < K) & (n < N), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + m[:, None] * N + n, total, (m[:, None] < M) & (n < N))


@tilery.jit
def copy_block(source, out):
    tl.store(out + tl.arange(0, 8)[:, None] * 16 + tl.arange(0, 16), source.load([0, 0]))


MATMUL = dict.fromkeys("ab", "*fp16") | {"c": "*fp32"} | dict.fromkeys(["M", "N", "K", "row_of_a"], "i32")


def whole_numbers(*shape):
    """Aligned to 16 bytes, as all that NumPy allocates is."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float16)


def compile_to_c(folder, kernel, signature, grid, path=__file__, **flags):
    """Returns the function's name."""
    flags = {"target": "sm_90", "out_path": f"{folder}/"} | flags
    return compile_kernel(CompileArgs(str(path), kernel, signature, grid, **flags))[0]


def link_headers(folder, functions, *flags):
    headers = [next(folder.glob(f"*.{'_'.join(name.split('_')[-2:])}.h")) for name in functions]
    return link.main([*map(str, headers), "-o", str(folder / "linked"), *flags])


def c_compiler(*arguments, **keywords):
    return subprocess.run(
        ["cc", *(f"-isystem{folder}" for folder in header_folders()[:1]), *arguments], check=True, **keywords
    )


def load_sources(folder, driver):
    """All the C in the folder as a library, whose functions have the prototypes of its headers."""
    c_compiler("-std=c99", *STRICT, "-shared", "-fPIC", *folder.glob("*.c"), driver, "-o", folder / "libkernels.so")
    library = ctypes.CDLL(str(folder / "libkernels.so"))
    handles = {"CUstream": ctypes.c_void_p, "CUdeviceptr": ctypes.c_uint64}
    for header in folder.glob("*.h"):
        for name, parameters in re.findall(r"^CUresult (\w+)\((CUstream.*)\);", header.read_text(), re.MULTILINE):
            types = [parameter.split()[0].removesuffix("_t") for parameter in parameters.split(",")]
            getattr(library, name).argtypes = [handles.get(type) or getattr(ctypes, f"c_{type}") for type in types]
    return library


def run_manual(page, folder):
    """Runs the first block of commands of that page in a copy of examples/c, and returns what they print."""
    shutil.copytree(ROOT / "examples" / "c", folder, dirs_exist_ok=True)
    commands = re.search(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]
    programs = 'python() { "$PYTHON" "$@"; }; tilery() { python -m tilery "$@"; }\n'
    shell = ["sh", "-ec", programs + commands]
    return subprocess.check_output(shell, cwd=folder, env=os.environ | {"PYTHON": sys.executable}, text=True)
