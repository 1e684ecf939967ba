"""Runs the commands and the Python of the manual, and follows its links."""

import ast
import os
import re
import runpy
import shlex
import subprocess
import sys

import pytest
from shipped import ROOT

import tilery
from tilery.__main__ import main

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Pages whose blocks of a kind have a test of their own, or are left to one that is too long for every change.
ELSEWHERE = {
    ("sh", "ahead-of-time.md"): "tests/cuda/test_ahead_of_time.py",
    ("sh", "c-api.md"): "tests/python/test_c_api.py",
    ("sh", "installing.md"): "tools/try-wheels",
    ("python", "debugging.md"): "tests/python/test_pdb.py",
    ("python", "new-ops.md"): "tests/python/test_new_ops.py",
}
# What the manual's excerpts take for granted.
SCRIPT = """
import numpy as np, tilery, tilery.language as tl

@tilery.jit
def kernel(x, out, n=16, BLOCK: tl.constexpr = 16):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) * 2, i < n)

@tilery.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)

(x, y, out), n, grid = np.ones((3, 1024), np.float32), 100, (1,)
with open("kernel.ttir", "w") as file:
    file.write(kernel[grid](x, out, 1).asm["ttir"])

def test_it():
    kernel[grid](x, y)
    assert y[0] == 2
"""
# The simulator stands in for a GPU, and long runs are cut short.
SHORTER = {
    r"subject (cuda|hip)": "subject sim:sm_80",
    r"--count \d+": "--count 2",
    r"^tilery conform(?!.*--only)": "tilery conform --only arith.addi-int8-w4",
    r"^tilery (conform|fuzz)": r"tilery \1 --jobs 1",
    r"-n 16": "-k arith.addi-int8-w4",
    r"^pytest tests/language": "pytest tests/language/test_random.py --collect-only",
}


def blocks(kind):
    for page in PAGES:
        if (kind, page.name) not in ELSEWHERE:
            for number, text in enumerate(re.findall(rf"```{kind}\n(.*?)```", page.read_text(), re.DOTALL)):
                yield f"{page.name}-{number}", text


COMMANDS = sorted(
    {
        line.partition(" #")[0].strip().removeprefix(".venv/bin/")
        for _, text in blocks("sh")
        for line in text.splitlines()
    }
)
RUNNABLE = [line for line in COMMANDS if re.match("(tilery|python|pytest) (?!tests/lib|.*bench/)", line)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in ("script.py", "train.py", "test_script.py"):
        (tmp_path / name).write_text(SCRIPT)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "tests/recordings").mkdir(parents=True)
    (tmp_path / "tests/recordings/h100.json").write_bytes((ROOT / "tests/recordings/h100.json").read_bytes())
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("command", RUNNABLE)
def test_command(command, folder):
    for pattern, replacement in SHORTER.items():
        command = re.sub(pattern, replacement, command)
    program, *words = shlex.split(command)
    if words[0] in ("conform", "fuzz"):
        assert main(words) == 0
    else:
        python = [sys.executable] if program == "python" else [sys.executable, "-m", program]
        subprocess.run([*python, *words], check=True, cwd=ROOT if words[0].startswith("tests/") else folder)
    assert all(os.path.getsize(word) for word in words if word.endswith(".html"))


def test_the_other_commands_are_those_of_the_build():
    """They install, or run the suites and benchmarks themselves."""
    for line in {*COMMANDS} - {*RUNNABLE}:
        assert re.match("make |pip install |.*bench/|pytest tests/libraries|tests/cross/|(tar -xf )?tilery-gpu", line)
    named = {target for page in PAGES for target in re.findall(r"(?:^|`)make ([\w-]+)", page.read_text(), re.M)}
    assert "demo" in named and named <= {*re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)}
    assert all((ROOT / test).exists() for test in ELSEWHERE.values())


@pytest.mark.parametrize("text", [pytest.param(text, id=name) for name, text in blocks("python")])
def test_python(text, folder):
    if text.startswith("tl."):  # a line of a kernel
        assert ast.parse(text).body
        return
    text = text.replace('check("triton")', 'check("interp")').replace('device="cuda"', 'device="cpu"')
    (script := folder / "excerpt.py").write_text("import torch\n" * ("torch." in text) + SCRIPT + text)
    if "alias_triton" in text:
        subprocess.run([sys.executable, script], check=True)
    else:
        with tilery.settings(simulate="sm_80" if "verify(" in text else None):
            runpy.run_path(str(script))


def test_the_excerpt_of_the_c_api_compiles():
    (text,) = re.findall(r"```c\n(.*?)```", (ROOT / "docs/c-api.md").read_text(), re.DOTALL)
    opening = '#include "include/tilery.h"\n#include "examples/c/problem.h"\nvoid check(TlyDiagnostic *);\n'
    source = f"{opening}void excerpt(void) {{{text}}}"
    subprocess.run(["cc", "-Werror", "-fsyntax-only", f"-I{ROOT}", "-xc", "-"], input=source, text=True, check=True)


def anchors(page):
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", page, re.M)}


def test_links_and_paths_lead_somewhere():
    folders = "api|backends|bench|compiler|conformance|docs|examples|interp|launch|platform|python|runtime|tests|tools"
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", re.sub("`.*?`", "", prose)):
            target = page.parent / (path or page.name)
            if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
                broken.append((page.name, path, anchor))
        for path in re.findall(rf"[` ]((?:{folders})/[\w/.-]*\w)(?=[` ])", prose):
            if not any(next(base.glob(f"{path}*"), None) for base in (ROOT, ROOT / "python/tilery")):
                broken.append((page.name, path))
    assert not broken


def test_the_readme_lists_every_page():
    assert {page.name for page in PAGES[2:]} <= {*re.findall(r"\(docs/(.+?)\)", PAGES[0].read_text())}
