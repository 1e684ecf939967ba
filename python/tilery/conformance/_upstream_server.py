"""Runs launches on upstream Triton. This is a script for a process of its own, and imports nothing of Tilery's."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import linecache
import os
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

_SLOT = 256


def _define(source: str) -> dict[str, Any]:
    file = f"<case {hash(source):x}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    libdevice = importlib.import_module("triton.language.extra.libdevice")
    scope = {"__name__": "case", "tilery": triton, "tl": tl, "libdevice": libdevice}
    exec(compile(source, file, "exec"), scope)
    return scope


def _launcher(request: dict[str, Any]) -> Callable[[list[Any]], Any]:
    grid, options = request["grid"], request["options"]
    if request["name"]:
        kernel = _define(request["source"])[request["name"]]
        return lambda arguments: kernel[grid](*arguments, **options)
    with tempfile.NamedTemporaryFile("w", suffix=".ttir") as file:
        file.write(request["source"])
        file.flush()
        compiled = triton.compile(file.name, options=options)
    return lambda arguments: compiled[grid](*arguments) or compiled


def _typed(bits: torch.Tensor, dtype: str) -> Any:
    names = {"int1": "bool", "float8e4nv": "float8_e4m3fn", "float8e5": "float8_e5m2"}
    known = getattr(torch, names.get(dtype, dtype), None)
    return bits.view(known) if known else triton.reinterpret(bits, getattr(tl, dtype))


def _run(request: dict[str, Any]) -> dict[str, Any]:
    """An array argument is a dict of its dtype, its bits, its skip, and perhaps a descriptor's fields."""
    arrays = [value for value in request["arguments"] if isinstance(value, dict)]
    size = 0
    for array in arrays:
        start = size + array["skip"] * array["bits"].itemsize
        array["place"] = slice(start, start + array["bits"].nbytes)
        size = triton.cdiv(array["place"].stop, _SLOT) * _SLOT
    host = np.zeros(size, np.uint8)
    for array in arrays:
        host[array["place"]] = array["bits"].view(np.uint8)
    device = torch.from_numpy(host).cuda()

    def argument(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        tensor = _typed(device[value["place"]], value["dtype"])
        return TensorDescriptor(tensor, *value["descriptor"]) if value["descriptor"] else tensor

    compiled = _launcher(request)([argument(value) for value in request["arguments"]])
    host = device.cpu().numpy()
    after = [host[array["place"]].view(array["bits"].dtype) for array in arrays]
    return {"arrays": after, "assembly": compiled.asm.get("ptx") or compiled.asm["amdgcn"]}


def _answer(request: dict[str, Any] | None) -> dict[str, Any]:
    if request is None:
        arch = triton.runtime.driver.active.get_current_target().arch
        return {"target": f"sm_{arch}" if isinstance(arch, int) else arch, "version": triton.__version__}
    with tempfile.TemporaryFile() as printed:
        os.dup2(printed.fileno(), 1)
        answer = _run(request)
        ctypes.CDLL(None).fflush(None)
        printed.seek(0)
        return answer | {"printed": printed.read().decode(errors="replace")}


def _device_has_failed() -> bool:
    with contextlib.suppress(Exception):
        torch.cuda.synchronize()
        return False
    return True


def _serve(connection: Connection) -> None:
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    connection.send(None)
    with contextlib.suppress(EOFError):
        while True:
            request = connection.recv()
            try:
                answer = _answer(request)
            except Exception as error:
                cause: BaseException = error
                while cause.__cause__:
                    cause = cause.__cause__
                answer = {"error": type(cause).__name__, "message": str(cause), "is_fatal": _device_has_failed()}
            connection.send(answer)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[-1])))
