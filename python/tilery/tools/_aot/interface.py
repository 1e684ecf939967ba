"""What C code sees of one specialization. Its header records this for `tilery link`."""

from __future__ import annotations

import json
import os
import re
from functools import cache
from typing import Any, NamedTuple

from . import BuildError
from .signature import DIVISIBLE, IS_ONE, Parameter, is_integer

RECORD_VERSION = 1
_RECORD = "// tilery-link: "

_FLOATS = ("fp16", "bf16", "fp32", "fp64")
_KEYWORDS = """
    alignas alignof asm auto bool break case catch char class const constexpr continue default delete do double else
    enum explicit export extern false float for friend goto if inline int long main namespace new nullptr operator
    private protected public register restrict return short signed sizeof static struct switch template this throw
    true try typedef typeof union unsigned using virtual void volatile while
""".split()


class Vendor(NamedTuple):
    binary: str  # the stage that its driver loads
    header: str
    result: str
    stream: str
    pointer: str
    success: str
    invalid: str


VENDORS = {
    "cuda": Vendor(
        "cubin", "cuda.h", "CUresult", "CUstream", "CUdeviceptr", "CUDA_SUCCESS", "CUDA_ERROR_INVALID_VALUE"
    ),
    "hip": Vendor(
        "hsaco",
        "hip/hip_runtime_api.h",
        "hipError_t",
        "hipStream_t",
        "hipDeviceptr_t",
        "hipSuccess",
        "hipErrorInvalidValue",
    ),
}


def check_name(name: str, alone: bool = False) -> str:
    """Unless it stands `alone`, it only begins the name of a function."""
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or (alone and name in _KEYWORDS):
        raise BuildError(f"{name!r} cannot name a function in C: choose another with --out-name")
    return name


def spell(text: str) -> str:
    """As a part of an identifier."""
    return "".join(chr(byte) if bytes([byte]).isalnum() else f"_{byte:02x}" for byte in text.encode(errors="replace"))


class Argument(NamedTuple):
    """A parameter, in C."""

    parameter: Parameter
    name: str
    type: str

    @property
    def condition(self) -> str:
        """That of its hint; empty if it has none."""
        conditions = {IS_ONE: f"{self.name} == 1", DIVISIBLE: f"(uintptr_t){self.name} % {DIVISIBLE} == 0"}
        return conditions.get(self.parameter.hint, "")


def _argument(index: int, parameter: Parameter, vendor: Vendor) -> Argument:
    name, type, _ = parameter
    # The prefix keeps it from being a keyword, a macro or a name of the generated code.
    plain = "_".join(re.findall(r"\w+", name, re.ASCII))
    in_c = f"arg_{name}" if plain == name else f"arg{index}_{plain}"
    if type.startswith(("*", "tensordesc")):
        return Argument(parameter, in_c, vendor.pointer)
    if is_integer(type) and type[1:] in ("1", "8", "16", "32", "64"):
        return Argument(parameter, in_c, f"{'u' * (type[0] == 'u')}int{max(int(type[1:]), 8)}_t")
    if type not in _FLOATS:
        raise BuildError(f"C has no type for {name}, which is a {type}")
    return Argument(parameter, in_c, "double")


class Interface(NamedTuple):
    name: str  # which it shares with the other specializations of its kernel
    function: str
    algorithm: str  # its constants and options, as a part of an identifier
    backend: str
    parameters: list[Parameter]

    @property
    def vendor(self) -> Vendor:
        return VENDORS[self.backend]

    @property
    def all_arguments(self) -> list[Argument]:
        return [_argument(index, parameter, self.vendor) for index, parameter in enumerate(self.parameters)]

    @property
    def arguments(self) -> list[Argument]:
        """Those that its own function takes."""
        return [argument for argument in self.all_arguments if argument.parameter.hint != IS_ONE]

    @property
    def record(self) -> str:
        return _RECORD + json.dumps({"version": RECORD_VERSION, **self._asdict()})


def _read_record(text: str) -> Interface:
    fields = json.loads(text)
    if (version := fields.pop("version")) != RECORD_VERSION:
        raise ValueError(f"it has version {version!r}, and this Tilery reads version {RECORD_VERSION}")
    interface = Interface(**fields | {"parameters": [Parameter(*parameter) for parameter in fields["parameters"]]})
    for name in (interface.name, interface.function, f"_{interface.algorithm}"):
        check_name(name)
    if interface.backend not in VENDORS or any(a.parameter.hint and not a.condition for a in interface.all_arguments):
        raise ValueError("it has an unknown back end or hint")
    return interface


def read_header(path: str | os.PathLike[str]) -> list[Interface]:
    with open(path, encoding="utf-8", errors="replace") as header:
        records = [line.removeprefix(_RECORD) for line in header if line.startswith(_RECORD)]
    try:
        return list(map(_read_record, records))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise BuildError(f"the record in {path} cannot be read: {error}") from None


@cache
def _templates() -> Any:
    import jinja2

    loader = jinja2.FileSystemLoader(os.path.dirname(__file__))
    layout: dict[str, Any] = dict.fromkeys(("trim_blocks", "lstrip_blocks", "keep_trailing_newline"), True)
    environment = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, **layout)
    # For a // comment: it is one line of ASCII, which no backslash ends.
    environment.filters["quoted"] = json.dumps
    return environment


def render(template: str, **values: Any) -> str:
    return _templates().get_template(f"{template}.j2").render(**values)
