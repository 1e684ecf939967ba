"""compare.py COMMAND...: checks that another build's `launch` gives this machine's bits."""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

import tilery
import tilery.language as tl

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
import test_chains as chains
import test_determinism as cases


@tilery.jit
def orders(x, y):
    return tl.sort(x, 1) + tl.flip(y, 0)


@tilery.jit
def mixes(x, y):
    live = (tl.arange(0, x.shape[1]) < 45)[None, :]
    return tl.where(x < 0, chains.passes_nans_on(x, y, live), chains.reads_bits(x, y, live))


def agrees(command, fn, dtype, folder):
    x, y = cases.awkward_inputs(dtype)
    out = np.zeros_like(x)
    (folder / "data").write_bytes(x.tobytes() + y.tobytes() + out.tobytes())
    kernel = cases.apply[(cases.PROGRAMS,)](x, y, out, fn, cases.SIDE)
    (folder / "kernel.ttir").write_text(kernel.asm["ttir"])
    arguments = [folder / "kernel.ttir", str(cases.PROGRAMS), folder / "data"]
    subprocess.run([*command, *arguments], check=True, timeout=120)
    return (folder / "data").read_bytes() == x.tobytes() + y.tobytes() + out.tobytes()


def main():
    functions = cases.arithmetic, cases.transcendentals, cases.reductions, cases.scans, cases.products
    dtypes = np.float16, ml_dtypes.bfloat16, np.float32, np.float64
    pairs = [*itertools.product((*functions, cases.conversions, orders), dtypes), *((mixes, t) for t in dtypes[:3])]
    with tempfile.TemporaryDirectory() as folder:
        wrong = [(fn.__name__, t.__name__) for fn, t in pairs if not agrees(sys.argv[1:], fn, t, Path(folder))]
    print(f"{len(pairs) - len(wrong)} of {len(pairs)} kernels give the same bits", *wrong)
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
