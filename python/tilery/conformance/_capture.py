"""A launch and a subject's outputs in one file: an uncompressed ZIP of JSON, TTIR and .npy arrays of bytes.

Nothing in a file is trusted. Its sizes are checked before anything is read, so reading takes no more memory than the
file's own size, and no option in it can name a file or a flag of a tool.
"""

from __future__ import annotations

import dataclasses
import json
import linecache
import os
import re
import tempfile
import time
import tokenize
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy
from numpy.lib import format as npy

from .. import _core, _settings, knobs
from ..backends._options import Options
from ..backends.compiler import _name_of, parse_target
from ..compiler._program import Program
from ..errors import TritonError
from ..runtime._types import type_canonicalisation_dict
from ._launch import DOTS, Argument, Bytes, Launch, Numerics, Outputs, Storage
from ._verdict import Divergence

FORMAT, VERSION = "tilery-capture", 1
MAX_BYTES = 8 << 30
_MAX_TEXT_BYTES = 64 << 20
_MAX_DIRECTORY_BYTES = 16 << 20
_CHUNK_BYTES = 1 << 24
_MANIFEST, _IR = "launch.json", "kernel.ttir"
_OPTIONS = {"num_warps": int, "num_stages": int, "num_ctas": int, "maxnreg": int, "enable_fp_fusion": bool}
_OPTIONS |= {"enable_reflect_ftz": bool, "launch_cooperative_grid": bool}
_FILE_NAME = re.compile(rb'"((?:[^"\\\n]|\\.)*)":\d+:\d')
_ESCAPE = re.compile(rb"\\(?:([0-9A-F]{2})|(.))")
# What the readers of ZIP, JSON, TTIR and NumPy's headers raise.
_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    tokenize.TokenError,
    TritonError,
    SyntaxError,
    ValueError,
    TypeError,
    OverflowError,
    OSError,
    EOFError,
    RuntimeError,
)


class CaptureError(ValueError):
    """A file is not a capture that can be opened."""


class Capture(NamedTuple):
    launch: Launch
    outputs: Outputs
    subject: str
    sources: dict[str, str]  # by the file names in the IR
    divergence: Divergence | None


def _source_files(ir: str) -> list[str]:
    def unescaped(escape: re.Match[bytes]) -> bytes:
        return bytes.fromhex(escape[1].decode()) if escape[1] else escape[2]

    return sorted(os.fsdecode(_ESCAPE.sub(unescaped, name)) for name in set(_FILE_NAME.findall(ir.encode())))


def save(
    path: str | os.PathLike[str], launch: Launch, outputs: Outputs, subject: str, divergence: Divergence | None = None
) -> None:
    """The file appears whole or not at all. Storages that did not change are stored once."""
    launch, program, ir = launch.moved(outputs.addresses), launch.program, launch.module.text(True)
    arrays = {f"before/{index}.npy": storage.data for index, storage in enumerate(launch.storages)}
    for index, (before, after) in enumerate(zip(launch.storages, outputs.storages, strict=True)):
        if not numpy.array_equal(before.data, after):
            arrays[f"after/{index}.npy"] = after
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"tilery {_core.version}",
        "name": program.name,
        "subject": subject,
        "target": _name_of(program.target),
        "options": {
            name: kind(value)
            for name, kind in _OPTIONS.items()
            if (value := getattr(program.options, name, None)) is not None
        },
        "numerics": {name: value for name, value in vars(outputs.numerics).items() if name != "listing"},
        "grid": launch.grid,
        "arguments": [
            # As text, since JSON has no NaN or infinity.
            one._asdict()
            | {"label": label, "type": type}
            | ({"value": repr(one.value)} if isinstance(one.value, float) else {})
            for (label, type), one in zip(program.parameters, launch.arguments, strict=True)
        ],
        "storages": [{"address": address, "size": len(data)} for address, data in launch.storages],
        "divergence": divergence and dataclasses.asdict(divergence),
        "sources": {name: "".join(linecache.getlines(name)) for name in _source_files(ir)},
    }
    texts = {_MANIFEST: json.dumps(manifest, indent=1).encode(), _IR: ir.encode()}
    if max(map(len, texts.values())) > _MAX_TEXT_BYTES:
        raise CaptureError(f"its IR or source is over the limit of {_MAX_TEXT_BYTES >> 20} MiB")
    if sum(map(len, arrays.values())) + sum(map(len, texts.values())) + _MAX_DIRECTORY_BYTES > MAX_BYTES:
        raise CaptureError(f"its arrays are over the limit of {MAX_BYTES >> 30} GiB")
    with tempfile.TemporaryDirectory(dir=Path(path).parent, prefix=".saving-") as folder:
        with zipfile.ZipFile(Path(folder, "capture"), "w") as archive:
            for name, text in texts.items():
                archive.writestr(name, text)
            for name, array in arrays.items():
                with archive.open(name, "w", force_zip64=True) as member:
                    npy.write_array(member, array, version=(1, 0), allow_pickle=False)
        os.replace(Path(folder, "capture"), path)


def save_in_folder(launch: Launch, outputs: Outputs, subject: str, divergence: Divergence | None) -> str:
    """Under a new name, in the setting `capture_dir` or else in the cache."""
    folder = Path(_settings.read("capture_dir") or Path(_settings.read("cache_dir") or knobs.cache.dir, "captures"))
    folder.mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"[^A-Za-z0-9_]", "_", launch.name)[:60]
    path = folder.absolute() / f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}.tilery"
    save(path, launch, outputs, subject, divergence)
    return str(path)


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise CaptureError(problem)


def _field(record: Any, name: str, *kinds: type) -> Any:
    _require(isinstance(record, dict) and name in record, f"{_MANIFEST} lacks {name!r}")
    _require(type(record[name]) in kinds, f"{name!r} in {_MANIFEST} has the wrong type")
    return record[name]


def _integers(record: Any, name: str, least: int, most: int) -> tuple[int, ...]:
    values = _field(record, name, list)
    _require(all(type(value) is int and least <= value <= most for value in values), f"{name!r} is out of range")
    return tuple(values)


class _LimitedReads:
    """Keeps ZipFile from taking in a directory of any size."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def read(self, size: int = -1) -> bytes:
        _require(size <= max(_MAX_DIRECTORY_BYTES, _CHUNK_BYTES), "it lists too many members")
        return self._file.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


def _read_into(member: Any, data: Bytes) -> Bytes:
    for start in range(0, len(data), _CHUNK_BYTES):
        chunk = data[start : start + _CHUNK_BYTES]
        _require(member.readinto(chunk) == len(chunk), f"{member.name} is cut short")
    _require(not member.read(1), f"{member.name} is longer than it says")
    return data


def _read_text(archive: zipfile.ZipFile, name: str) -> bytes:
    _require(name in archive.NameToInfo, f"it has no {name}")
    size = archive.getinfo(name).file_size
    _require(size <= _MAX_TEXT_BYTES, f"{name} is over the limit of {_MAX_TEXT_BYTES >> 20} MiB")
    with archive.open(name) as member:
        return _read_into(member, numpy.empty(size, numpy.uint8)).tobytes()


def _read_bytes(archive: zipfile.ZipFile, name: str, size: int) -> Bytes:
    _require(name in archive.NameToInfo, f"it has no {name}")
    _require(0 <= size <= archive.getinfo(name).file_size, f"{name} is smaller than its storage")
    with archive.open(name) as member:
        _require(npy.read_magic(member) == (1, 0), f"{name} is not in version 1.0 of NumPy's format")
        shape, _, dtype = npy.read_array_header_1_0(member)
        _require(shape == (size,) and dtype == numpy.uint8, f"{name} is not an array of {size} bytes")
        return _read_into(member, numpy.empty(size, numpy.uint8))


def _read_argument(record: Any, storages: list[Storage], type: str) -> Argument:
    value = _field(record, "value", bool, int, str)
    argument = Argument(
        float(value) if isinstance(value, str) else value,
        _field(record, "storage", int),
        _field(record, "offset", int),
        _field(record, "dtype", str),
        _integers(record, "shape", 0, 2**62),
        _integers(record, "strides", -(2**62), 2**62),
        _field(record, "padding", str, None.__class__),
        _field(record, "rounds_to_tf32", bool),
    )
    is_descriptor = "tensordesc" in type
    _require(argument.dtype in set(type_canonicalisation_dict.values()) - {"void"}, "an array has an unknown type")
    _require(argument.padding in (("zero", "nan") if is_descriptor else (None,)), "an argument's padding is wrong")
    _require(-1 <= argument.storage < len(storages), "an argument is in a storage that is not there")
    _require(type.startswith("*") or is_descriptor == (argument.storage >= 0), "an argument does not fit its parameter")
    _require(isinstance(value, str) or -(2**63) <= value < 2**64, "an integer is out of range")
    _require(not isinstance(value, str) or type[0] in "fb", "a float is given for an integer or a pointer")
    if argument.storage >= 0:
        _require(0 <= argument.offset < 2**62, "an array starts outside its storage")
        argument.view(storages[argument.storage].data)  # raises if it reaches outside
    return argument


def _read_divergence(record: Any) -> Divergence:
    frames = [tuple(frame) for frame in _field(record, "frames", list)]
    for frame in frames:
        match frame:
            case (str(), int(line), int(column), str() | None) if 0 <= min(line, column) <= max(line, column) < 2**32:
                continue
        raise CaptureError("the diverging line is malformed")
    program = _integers(record, "program", 0, 2**31 - 1)
    _require(len(program) == 3, "the diverging program is malformed")
    return Divergence(program, frames, _field(record, "what", str))


def _read(archive: zipfile.ZipFile, size: int) -> Capture:
    members = archive.infolist()
    _require(all(member.compress_type == zipfile.ZIP_STORED for member in members), "it has compressed members")
    _require(sum(member.file_size for member in members) <= size, "its members claim more bytes than it has")
    manifest = json.loads(_read_text(archive, _MANIFEST))
    _require(_field(manifest, "format", str) == FORMAT, "it is not a capture of Tilery's")
    version = _field(manifest, "version", int)
    _require(version == VERSION, f"it is of version {version}, and this Tilery reads version {VERSION}")

    storages, after, end = [], [], 0
    for index, record in enumerate(_field(manifest, "storages", list)):
        address, length = _field(record, "address", int), _field(record, "size", int)
        _require(0 <= address <= address + length < 2**63, "a storage's address is out of range")
        storages.append(Storage(address, _read_bytes(archive, f"before/{index}.npy", length)))
        changed = f"after/{index}.npy"
        after.append(_read_bytes(archive, changed, length) if changed in archive.NameToInfo else storages[-1].data)
    for address, length in sorted((address, len(data)) for address, data in storages if len(data)):
        _require(address >= end, "two storages overlap")
        end = address + length

    module = _core.read_module(_read_text(archive, _IR), _IR)
    records, types = _field(manifest, "arguments", list), [type for _, type in module.signature()[1]]
    _require(len(records) == len(types), f"the kernel takes {len(types)} arguments, but there are {len(records)}")
    arguments = tuple(_read_argument(record, storages, type) for record, type in zip(records, types, strict=True))
    parameters = [(_field(record, "label", str), _field(record, "type", str)) for record in records]
    target, given = parse_target(_field(manifest, "target", str)), _field(manifest, "options", dict)
    options = Options(target, {name: _field(given, name, kind) for name, kind in _OPTIONS.items() if name in given})
    grid = _integers(manifest, "grid", 0, 2**31 - 1)
    _require(len(grid) == 3, "the grid does not have three axes")
    facts = _field(manifest, "numerics", dict)
    names = [field.name for field in dataclasses.fields(Numerics)[1:-1]]
    numerics = Numerics(_field(facts, "dots", str), *(_field(facts, name, bool) for name in names))
    _require(numerics.dots in DOTS, "it names an unknown matrix unit")
    given, located = _field(manifest, "sources", dict), _field(manifest, "divergence", dict, type(None))
    divergence = None if located is None else _read_divergence(located)
    # Every file that is named gets a text, so that none of this machine's is opened to show a line.
    named = [*_source_files(module.text(True)), *(frame[0] for frame in (divergence.frames if divergence else ()))]
    sources = {name: _field(given, name, str) if name in given else "" for name in named}
    return Capture(
        Launch(
            Program(module, target, _field(manifest, "name", str), parameters, options),
            grid,
            arguments,
            tuple(storages),
        ),
        Outputs(after, numerics, [storage.address for storage in storages]),
        _field(manifest, "subject", str),
        sources,
        divergence,
    )


def load(path: str | os.PathLike[str]) -> Capture:
    """Raises CaptureError, which names the file and what is wrong with it."""
    try:
        _require(Path(path).is_file(), "there is no such file" if not Path(path).exists() else "it is not a file")
        size = os.path.getsize(path)
        _require(size <= MAX_BYTES, f"it has {size:,} bytes, and the limit is {MAX_BYTES >> 30} GiB")
        with open(path, "rb") as file, zipfile.ZipFile(_LimitedReads(file)) as archive:  # type: ignore[call-overload]
            return _read(archive, size)
    except CaptureError as error:
        raise CaptureError(f"cannot open {os.fspath(path)}: {error}") from None
    except _SIGNS_OF_DAMAGE as error:
        raise CaptureError(
            f"cannot open {os.fspath(path)}: it is damaged ({str(error) or type(error).__name__})"
        ) from None
