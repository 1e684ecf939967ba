"""What Inductor does with a kernel for a GPU: it compiles in a worker, pickles the result, and makes a launcher."""

import subprocess
import sys

SCRIPT = """
import ctypes, os, pickle, torch, triton, triton.language as tl
from torch._inductor.runtime import triton_heuristics
from torch._inductor.runtime.compile_tasks import _worker_compile_triton
from torch._inductor.runtime.hints import DeviceProperties
from torch.utils._triton import triton_hash_with_backend

torch.cuda.is_available = lambda: True
torch.version.cuda = torch.version.cuda or "13.0"
driver = ctypes.CDLL(os.environ["TRITON_LIBCUDA_PATH"] + "/libcuda.so.1")


def load():
    device = DeviceProperties("cuda", 0, 132, 90, 9, 65536, 2048, 1024, 32)
    signature = {"x": "*fp32", "xnumel": "i32", "XBLOCK": "constexpr"}

    @triton_heuristics.pointwise(
        size_hints={"x": 64},
        triton_meta={"signature": signature, "device": device, "constants": {}, "configs": [{}]},
        inductor_meta={"grid_type": "Grid1D", "kernel_name": "fill", "backend_hash": triton_hash_with_backend()},
    )
    @triton.jit
    def fill(x, xnumel, XBLOCK: tl.constexpr):
        i = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
        tl.store(x + i, 1.0, i < xnumel)

    return fill


def from_worker(**changes):
    (result,) = pickle.loads(pickle.dumps(_worker_compile_triton(load, {}, changes)[0])).compile_results
    return result


static = from_worker(strict_static_triton_launcher=True)
static.reload_cubin_path()
kernel = static.kernel
assert open(kernel.cubin_path, "rb").read() == kernel.cubin_raw and b"fill" in kernel.cubin_raw
assert (kernel.arg_tys, kernel.has_global_scratch, kernel.has_profile_scratch) == ("Oi", True, True)

streams = []
record = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(ctypes.c_uint64), ctypes.c_void_p)(
    lambda device, launch, params: streams.append(launch[4])
)
ctypes.c_void_p.in_dll(driver, "on_launch").value = ctypes.cast(record, ctypes.c_void_p).value
launcher = from_worker(use_static_triton_launcher=False).make_launcher()
launcher(0x1000, 1000, stream=0x77)
assert (streams, launcher.n_regs) == ([0x77], 40)

# It writes an import for a bare name in a user's kernel only if this holds.
assert tl.store.__module__.startswith("triton") and tl.extra.libdevice.tanh.__module__.startswith("triton")
"""


def test_both_of_its_launchers(gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    (tmp_path / "script.py").write_text(SCRIPT)
    subprocess.run([sys.executable, "-m", "tilery", "run", tmp_path / "script.py"], check=True)
