"""Writes the type stubs of the language. Editors need them, since its functions are made or wrapped at run time."""

import importlib
import inspect
import textwrap
from pathlib import Path
from types import ModuleType

import tilery.language as tl

SOURCE = Path(__file__).parents[1] / "python" / "tilery" / "language"
# Each module, and the one whose stub lends it the declarations that they share.
MODULES = {
    "": "math",
    "math": None,
    "extra.libdevice": None,
    "extra.cuda.libdevice": "extra.libdevice",
    "extra.hip.libdevice": "extra.libdevice",
}
EXPANDED = [tl.tensor, tl.tensor_descriptor]  # classes that get methods at run time
HEADING = """# Written by tools/stubs.py: run `make stubs` after changing the language.
# mypy: ignore-errors
from typing import Any
"""


def indent(text):
    return textwrap.indent(text, "    ")


def body(doc):
    text = inspect.cleandoc(doc or "").replace("\\", "\\\\").replace('"', '\\"' if doc and doc.endswith('"') else '"')
    return indent(f'"""{text}"""' if text else "...")


def parameter(param):
    if param.default is param.empty:
        return param.replace(annotation=param.empty)
    is_literal = type(param.default) in (type(None), bool, int, float, str, tuple)
    return param.replace(annotation=param.empty, default=param.default if is_literal else ...)


def unwrapped(value):
    return unwrapped(value.fn) if hasattr(value, "fn") else value


def is_ours(value):
    """Whether it is a function of the language, and not one that a user has added to a class."""
    return inspect.isfunction(value) and value.__module__.split(".")[1:2] == ["language"]


def function(name, value):
    """Its parameters take tensors and Python's values alike, so they have no types."""
    value = unwrapped(value)
    signature = inspect.signature(value)
    shown = [parameter(param) for param in signature.parameters.values() if not param.name.startswith("_")]
    result = signature.return_annotation
    if result not in ("None", "int", "str", *(cls.__name__ for cls in EXPANDED)):
        result = "tensor" if "libdevice" in value.__module__ else "Any"
    parameters = str(inspect.Signature(shown)).replace("=Ellipsis", "=...")
    return f"def {name}{parameters} -> {result}:\n{body(value.__doc__)}"


def members(cls):
    for name, value in sorted(vars(cls).items()):
        if isinstance(value, property):
            yield "@property\n" + function(name, value.fget)
        elif is_ours(unwrapped(value)) and name.startswith("_") == name.endswith("__"):
            yield function(name, value)
    yield "def __getattr__(self, name: str) -> Any: ..."


def declaration(name, value):
    if isinstance(value, ModuleType):
        return f"from . import {name} as {name}"
    if any(value is cls for cls in EXPANDED):
        return "\n".join([f"class {name}:", body(value.__doc__), *map(indent, members(value))])
    if isinstance(value, type):
        return f"from {value.__module__} import {value.__name__} as {name}"
    if callable(value):
        return function(name, value)
    return f"{name}: {type(value).__name__}"


def declarations(module):
    return {name: declaration(name, getattr(module, name)) for name in sorted(module.__all__)}


def stub(name):
    own = declarations(importlib.import_module(f".{name}", tl.__name__))
    if lender := MODULES[name]:
        for shared, _ in own.items() & declarations(importlib.import_module(f".{lender}", tl.__name__)).items():
            own[shared] = f"from {tl.__name__}.{lender} import {shared} as {shared}"
    return "\n".join([HEADING, *["from tilery.language import tensor"] * bool(name), *own.values(), ""])


def stubs():
    """The text of each, by its path."""
    return {SOURCE / f"{name.replace('.', '/') or '__init__'}.pyi": stub(name) for name in MODULES}


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text)
