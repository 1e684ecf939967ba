"""Reads an hsaco back with LLVM's own tools."""

import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path


@cache
def _folder():
    return Path(subprocess.check_output(["llvm-config-22", "--bindir"], text=True).strip())


def _run(tool, hsaco, *flags):
    with tempfile.NamedTemporaryFile() as file:
        file.write(hsaco)
        file.flush()
        return subprocess.check_output([_folder() / tool, *flags, file.name], text=True)


def _fields(text):
    pairs = re.findall(r"\.(\w+): +(\S+)", text)
    return {key: int(value) if value.isdecimal() else value for key, value in pairs}


def metadata(hsaco):
    """That of its one kernel. "args" lists the arguments, hidden ones too, in order."""
    notes = _run("llvm-readelf", hsaco, "--notes")
    before, arguments, after = re.split(r"\.args:\n((?: {6}.*\n)*)", notes)
    return _fields(before + after) | {"args": [_fields(text) for text in arguments.split("      - ")[1:]]}


def instructions(hsaco):
    """Each as it is disassembled."""
    return re.findall(r"^\t(\S.*?) *//", _run("llvm-objdump", hsaco, "--disassemble"), re.MULTILINE)
