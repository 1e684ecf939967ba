#!/usr/bin/env python3
"""Compile a file of workloads for an AMD GPU with Tilery and with upstream Triton, and set the code side by side.

No GPU is needed. Each figure is Tilery's, then upstream's. "loop" counts the instructions that are in a loop.
The run fails if Tilery spills where upstream does not.
"""

import argparse
import dataclasses
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

HERE = Path(__file__).resolve().parent
COLUMNS = ("registers", "spills", "lds", "code", "loop", "loop mfma", "loop lds", "loop global")
_LOOP_KINDS = {"loop": "", "loop mfma": "v_(mfma|wmma)", "loop lds": "ds_", "loop global": "(global|buffer)_"}


def launches(file: Path, only: list[str] | None = None) -> Iterator[tuple[str, Any, tuple[Any, ...], dict[str, Any]]]:
    """Each workload's launch at its size for a GPU, on tensors that have no memory."""
    import triton

    sys.path.insert(0, str(HERE))
    spec = importlib.util.spec_from_file_location(file.stem, file)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for name, make in list(vars(module).items()):
        if name.startswith("make_") and (not only or name[5:] in only):
            kernels = {key: value for key, value in vars(module).items() if isinstance(value, triton.JITFunction)}
            with mock.patch.dict(vars(module), spies := {key: mock.MagicMock() for key in kernels}):
                make("meta").launch()
            (key,) = (key for key, spy in spies.items() if spy.mock_calls)
            yield name[5:], kernels[key], *spies[key].__getitem__.return_value.call_args


def on_host(value: Any) -> Any:
    """An argument of the same type."""
    if hasattr(value, "block_shape"):
        return dataclasses.replace(value, base=on_host(value.base))
    return value.new_empty(16, device="cpu") if hasattr(value, "data_ptr") else value


def compile_launch(kernel: Any, args: tuple[Any, ...], named: dict[str, Any], arch: str) -> Any:
    """With the hints that a launch would give, and the two stages that are AMD's default."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import mangle_type

    signature, hints = dict.fromkeys(kernel.arg_names, "constexpr"), {}
    constants = {name: value for name, value in named.items() if name in signature}
    for index, (name, value) in enumerate(zip(kernel.arg_names, args, strict=False)):
        if type(value) is int and value == 1:
            constants[name] = 1
            continue
        signature[name] = mangle_type(on_host(value))
        if hasattr(value, "data_ptr") or (type(value) is int and value % 16 == 0):
            hints[index,] = [["tt.divisibility", 16]]
        if hasattr(value, "data_ptr") and value.nbytes < 2**31:  # upstream then uses buffer instructions
            hints[index,].append(["tt.pointer_range", 32])
        if hasattr(value, "block_shape") and value.shape[-1] % 16 == 0 and "tilery" in sys.modules:
            hints[index,] = [["tly.row_divisibility", 16]]
    options = {"num_warps": named.get("num_warps", 4), "num_stages": min(named.get("num_stages", 2), 2)}
    target = GPUTarget("hip", arch, 64 if arch.startswith("gfx9") else 32)
    return triton.compile(triton.compiler.ASTSource(kernel, signature, constants, hints), target, options)


def in_loops(assembly: str) -> list[str]:
    """The instructions of the blocks that can reach themselves."""
    blocks = re.split(r"^(?=\.LBB\w+:)", assembly, flags=re.MULTILINE)
    blocks = [part for block in blocks for part in re.split(r"(\ts_c?branch\w* \S+)", block) if part]
    places = {block.partition(":")[0]: index for index, block in enumerate(blocks) if block.startswith(".LBB")}

    def successors(index: int) -> list[int]:
        jump = re.match(r"\ts_(c?)branch\w* (\S+)", blocks[index])
        goes_on = bool(jump[1]) if jump else "s_endpgm" not in blocks[index]
        return [*([places[jump[2]]] if jump else []), *[index + 1] * (goes_on and index + 1 < len(blocks))]

    def repeats(index: int) -> bool:
        reached, waiting = set(), [index]
        while waiting:
            found = set(successors(waiting.pop())) - reached
            reached |= found
            waiting += found
        return index in reached

    return [name for index, block in enumerate(blocks) if repeats(index) for name in instructions(block)]


def instructions(assembly: str) -> list[str]:
    return re.findall(r"^\t([a-z]+_\w+)", assembly, re.MULTILINE)


def figures(compiled: Any) -> dict[str, int]:
    assembly = compiled.asm["amdgcn"]
    noted = {key: int(number) for key, number in re.findall(r"^\s+\.(\w+):\s+(\d+)$", assembly, re.MULTILINE)}
    loops = in_loops(assembly)
    return {
        "registers": noted["vgpr_count"],
        "spills": noted["vgpr_spill_count"] + noted["sgpr_spill_count"],
        "lds": compiled.metadata.shared,
        "code": len(instructions(assembly)),
        **{column: sum(bool(re.match(kind, name)) for name in loops) for column, kind in _LOOP_KINDS.items()},
    }


def measure(args: argparse.Namespace) -> dict[str, Any]:
    if args.child == "tilery":
        import tilery

        tilery.alias_triton()
    rows = {}
    for name, *launch in launches(args.file, args.only):
        compiled = compile_launch(*launch, args.arch)
        rows[name] = figures(compiled)
        if args.keep:
            args.keep.mkdir(parents=True, exist_ok=True)
            (args.keep / f"{name}.{args.child}.s").write_text(compiled.asm["amdgcn"])
    return rows


def run_child(implementation: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as cache:
        env = dict(os.environ, TRITON_CACHE_DIR=cache, TILERY_CACHE_DIR=cache)
        command = [sys.executable, __file__, *sys.argv[1:], "--child", implementation]
        done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{implementation} did not run (exit {done.returncode})")
    return json.loads(done.stdout.splitlines()[-1])


def report(ours: dict[str, Any], theirs: dict[str, Any]) -> int:
    print(f"{'':20}" + "".join(f"{column:>14}" for column in COLUMNS))
    for name, row in ours.items():
        print(f"{name:20}" + "".join(f"{f'{row[column]} / {theirs[name][column]}':>14}" for column in COLUMNS))
    worse = [name for name, row in ours.items() if row["spills"] and not theirs[name]["spills"]]
    print(f"spills where upstream does not: {', '.join(worse) or 'none'}")
    return int(bool(worse) or not ours)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--arch", default="gfx942")
    parser.add_argument("--file", type=Path, default=HERE / "kernels.py")
    parser.add_argument("--only", nargs="*", help="workload names")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write the assembly there")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(measure(args)))
        return 0
    return report(run_child("tilery"), run_child("upstream"))


if __name__ == "__main__":
    sys.exit(main())
