"""What printing, breakpoints and being ready for a post-mortem cost on the interpreter, in processor time."""

import bdb
import contextlib
import io
import time
from collections.abc import Callable

import numpy as np

import tilery
import tilery.language as tl

PROGRAMS = 4096


@tilery.jit
def add(x, y, out, BLOCK: tl.constexpr):
    pid = tl.program_id(0)
    at = pid * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) + tl.load(y + at))


@tilery.jit
def matmul(a, b, c, n, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, n, 32):
        k = start + tl.arange(0, 32)
        total += tl.dot(tl.load(a + rows * n + k[None, :]), tl.load(b + k[:, None] * n + columns))
    tl.store(c + rows * n + columns, total)


@tilery.jit
def say():
    print(tl.program_id(0))


class Runner(bdb.Bdb):
    def user_line(self, frame: object) -> None:
        self.set_continue()


def microseconds(job: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(7):
        start = time.process_time()
        for _ in range(repeats):
            job()
        times.append((time.process_time() - start) / repeats)
    return min(times) * 1e6


def main() -> None:
    x, out = np.ones((2, PROGRAMS * 1024), np.float32)
    launches = {
        "one program": (lambda: add[(1,)](x, x, out, 16), 500),
        "add 2^22 floats": (lambda: add[(PROGRAMS,)](x, x, out, 1024), 1),
        "multiply 512 x 512 matrices": (lambda: matmul[(8, 8)](x, x, out, 512, 64), 1),
    }
    for name, launch in launches.items():
        plain = microseconds(*launch)
        with tilery.settings(post_mortem=True):
            print(f"{name:32}{plain:10.1f} us plain{microseconds(*launch):10.1f} us ready to stop")

    with contextlib.redirect_stdout(io.StringIO()):
        printing = microseconds(say[(PROGRAMS,)]) / PROGRAMS
    print(f"{'print a scalar':32}{printing:10.1f} us")
    runner = Runner()
    runner.set_break(__file__, add.starting_line_number + 3, cond="pid == -1")
    passing = microseconds(lambda: runner.runcall(lambda: add[(512,)](x, x, out, 1024))) / 512
    print(f"{'pass a conditional breakpoint':32}{passing:10.1f} us")


if __name__ == "__main__":
    with tilery.settings(threads=1):
        main()
