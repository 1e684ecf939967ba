"""Holds the tree to docs/architecture.md: what each folder uses, and what the core asks of the system."""

import ast
import re
import subprocess
from importlib.util import resolve_name
from pathlib import Path

import pytest
from shipped import ROOT

PACKAGE = ROOT / "python" / "tilery"
BUILD = ROOT / "build" / "release"
ISO_HEADERS = "ctype errno fenv inttypes math stdio stdlib string".split()


def table(heading):
    """The names in the first and the last column of each row."""
    rows = re.search(rf"^\| {heading} \|.*\n.*\n((?:\|.*\n)*)", (ROOT / "docs/architecture.md").read_text(), re.M)[1]
    cells = [row.split("|") for row in rows.splitlines()]
    return [(re.findall("`(.+?)`", row[1]), re.findall("`(.+?)`", row[-2])) for row in cells]


def test_each_folder_includes_only_what_it_may():
    rows = {place: uses for places, uses in table("Folder") for place in places}

    def row_of(path):
        return max((place for place in rows if path.is_relative_to(place)), key=len)

    def may_include(row, header):
        uses = rows[row]
        is_own = row_of(header) == row or {row, row_of(header)} == {"api", "include"}
        # Naming a folder does not name those inside it that have rows of their own, unless it has none itself.
        return is_own or any(header.is_relative_to(use) and (use not in rows or row_of(header) == use) for use in uses)

    tops = {place.split("/")[0] for place in rows}
    others = {"bench", "build", "dist", "docs", "examples", "tests", "tools"}
    assert {path.parts[len(ROOT.parts)] for path in ROOT.glob("[a-z]*/meson.build")} - others <= tops
    files = [path.relative_to(ROOT) for top in tops for path in (ROOT / top).rglob("*.[ch]")]
    strays = [
        f"{file} includes {header}"
        for file in files
        for header in re.findall(r'^#include "(.+)"', (ROOT / file).read_text(), re.M)
        if not may_include(row_of(file), Path(header))
    ]
    assert len(files) > 100 and not strays


def imported_at_once(node, package):
    """The modules that a statement imports when its own module loads."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{module}.{alias.name}" for alias in node.names)
    elif not isinstance(node, ast.FunctionDef) and getattr(getattr(node, "test", 0), "id", "") != "TYPE_CHECKING":
        for child in ast.iter_child_nodes(node):
            yield from imported_at_once(child, package)


def test_each_module_imports_only_what_it_may():
    rows = {module: (modules[0], uses) for modules, uses in table("Modules") for module in modules}
    strays = []
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        row, uses = rows[parts[0]]
        for name in imported_at_once(ast.parse(path.read_text()), ".".join(["tilery", *parts[:-1]])):
            package, module, *_ = *name.split("."), None
            if package == "tilery" and module in rows and rows[module][0] not in (row, *uses):
                strays.append(f"{'/'.join(parts)} imports {name}")
    assert not strays


def beyond_iso_c(objects):
    """What each object imports that strict C11's headers do not name, and neither Tilery, OpenMP nor SLEEF defines."""
    source = "".join(f"#include <{header}.h>\n" for header in ISO_HEADERS)
    declared = subprocess.check_output(["cc", "-std=c11", "-E", "-P", "-"], input=source, text=True)
    iso = {*re.findall(r"\w+", declared), "fopen64"} - {"aligned_alloc"}  # which Windows lacks
    listing = subprocess.check_output(["nm", "--undefined-only", "--print-file-name", *objects], text=True)
    imports = [(Path(line.split(":")[0]).name, line.split()[-1]) for line in listing.splitlines()]
    elsewhere = ("tly_", "GOMP_", "omp_", "Sleef_", "_")  # the last are the compiler's and the C library's own
    return {(file, name) for file, name in imports if name not in iso and not name.startswith(elsewhere)}


@pytest.mark.skipif(not (BUILD / "compile_commands.json").exists(), reason="it reads the objects of `make build`")
def test_only_the_platform_file_calls_the_system():
    commands = (BUILD / "compile_commands.json").read_text()
    outputs = re.findall(r'"output": "(lib(?:tilery\.so|isa_\w+\.a)\.p/.+)"', commands)
    imports = beyond_iso_c([BUILD / output for output in outputs])
    platform = {entry for entry in imports if entry[0] == "platform_platform.c.o"}
    assert {"dlopen", "clock_gettime", "uselocale"} <= {name for _, name in platform}
    assert not imports - platform
