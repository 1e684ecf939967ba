"""The short names by which a signature spells types: "fp32", "*kbf16", "u1"."""

from __future__ import annotations

from typing import Any

# Each with what the language, PyTorch, NumPy, ml_dtypes and C call it.
_SPELLINGS = {
    "u1": "bool int1 uint1 i1",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32 int",
    "i64": "int64",
    "u8": "uint8",
    "u16": "uint16",
    "u32": "uint32",
    "u64": "uint64",
    "fp8e4nv": "float8e4nv float8_e4m3fn",
    "fp8e4b8": "float8e4b8 float8_e4m3fnuz",
    "fp8e4b15": "float8e4b15",
    "fp8e5": "float8e5 float8_e5m2",
    "fp8e5b16": "float8e5b16 float8_e5m2fnuz",
    "fp16": "float16 half",
    "bf16": "bfloat16",
    "fp32": "float32 float",
    "fp64": "float64 double",
    "void": "",
}
type_canonicalisation_dict = {name: short for short, names in _SPELLINGS.items() for name in (short, *names.split())}


def element_name(dtype: Any) -> str:
    """The short name of any library's dtype."""
    name = type_canonicalisation_dict.get(str(dtype).rpartition(".")[2])
    if name is None:
        raise TypeError(f"kernels have no type for arrays of {dtype}; `reinterpret` passes the bits as another type")
    return name


def element_size(dtype: Any) -> int:
    name = element_name(dtype)
    return 1 if name.startswith("fp8") else max(1, int(name.lstrip("iufpb")) // 8)


def annotation_name(annotation: Any) -> str:
    """The short name of an annotation that is a type of the language; otherwise its text."""
    if isinstance(annotation, type):
        text = annotation.__name__
    elif hasattr(annotation, "element_ty"):
        return ("*k" if getattr(annotation, "const", False) else "*") + annotation_name(annotation.element_ty)
    else:
        text = str(annotation).strip()
    if text.startswith("const ") and (pointer := annotation_name(text.removeprefix("const "))).startswith("*"):
        return "*k" + pointer[1:]
    if text.startswith("*") or text.endswith("*"):
        return "*" + annotation_name(text[1:] if text.startswith("*") else text[:-1])
    for module in ("tl.", "triton.language.", "tilery.language."):
        text = text.removeprefix(module)
    return type_canonicalisation_dict.get(text.removesuffix("_t"), text)
