"""include/tilery.h through ctypes. The prototypes are read from the header."""

import ctypes
import re
from pathlib import Path

import numpy as np

import tilery
from tilery import _core
from tilery.backends.compiler import parse_target
from tilery.compiler import ASTSource

ROOT = Path(__file__).parents[2]
PACKAGE = Path(tilery.__path__[0])
HEADER = next(path for folder in (PACKAGE, ROOT) if (path := folder / "include" / "tilery.h").exists())
KINDS = {int(value): name.lower() for name, value in re.findall(r"TLY_DIAGNOSTIC_(\w+) = (\d+)", HEADER.read_text())}

library = ctypes.CDLL(_core.core_path())


def _ctype(declaration):
    if "*" in declaration:
        return ctypes.c_char_p if re.fullmatch(r"const char \*\w*", declaration) else ctypes.c_void_p
    name = declaration.split()[0]
    return None if name == "void" else getattr(ctypes, "c_" + (name if name == "size_t" else name.removesuffix("_t")))


for _result, _name, _parameters in re.findall(r"^(\w[\w *]*?)(tly_\w+)\(([^)]*)\);", HEADER.read_text(), re.MULTILINE):
    _function = getattr(library, _name)
    _function.restype = _ctype(_result)
    _function.argtypes = [_ctype(part.strip()) for part in _parameters.split(",") if part != "void"]


class Failure(Exception):
    """Its text starts with its kind."""


def check(diagnostic):
    if diagnostic:
        text = f"{KINDS[library.tly_diagnostic_kind(diagnostic)]}: {library.tly_diagnostic_text(diagnostic).decode()}"
        library.tly_diagnostic_free(diagnostic)
        raise Failure(text)


class DeviceAddress(int):
    pass


class Executable:
    def __init__(self, kernel, signature, constants, backend, *options, divisible=()):
        hints = {(position,): [["tt.divisibility", 16]] for position in divisible}
        text = tilery.compile(ASTSource(kernel, signature, constants, hints), parse_target("cpu")).asm["ttir"].encode()
        ir, self.handle = ctypes.c_void_p(), ctypes.c_void_p()
        check(library.tly_ir_load_text(text, len(text), None, ctypes.byref(ir)))
        listed = (ctypes.c_char_p * (len(options) + 1))(*map(str.encode, options))
        failure = library.tly_executable_create(ir, backend.encode(), listed, ctypes.byref(self.handle))
        library.tly_ir_free(ir)
        check(failure)

    def launch(self, grid, *values, stream=None):
        arguments = library.tly_arguments_create(len(values))
        for index, value in enumerate(values):
            if isinstance(value, np.ndarray):
                library.tly_arguments_set_array(arguments, index, value.ctypes.data, value.nbytes)
            else:
                kind = {DeviceAddress: "device_address", int: "int", float: "float"}[type(value)]
                getattr(library, f"tly_arguments_set_{kind}")(arguments, index, value)
        failure = library.tly_executable_launch(self.handle, arguments, *(*grid, 1, 1)[:3], stream)
        library.tly_arguments_free(arguments)
        check(failure)

    def __del__(self):
        library.tly_executable_free(self.handle)
