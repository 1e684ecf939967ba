"""The sanitizer as it is used: whole scripts, its switches, its reports and the exit status."""

import json
import os
import pickle
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from sanitizing import check, findings_of, flags, floats, marks, source_of, zeros
from snippets import define

import tilery
from tilery.runtime.errors import DeviceAssertionError, SanitizerError

SCRIPTS = Path(__file__).with_name("sanitizer_scripts")
RACE = "tl.store(out, tl.program_id(0))"


@pytest.mark.parametrize("script", sorted(SCRIPTS.glob("bug_*.py")), ids=lambda path: path.stem)
def test_a_buggy_script_is_reported_at_its_marked_line(script):
    with tilery.settings(sanitize=True), pytest.raises(SanitizerError) as caught:
        runpy.run_path(str(script))
    ((kind, line),) = marks(script.read_text())
    assert [(finding["kind"], finding["line"]) for finding in caught.value.findings] == [(kind, line)]
    assert kind in str(caught.value) and f"{script}:{line}:" in str(caught.value)


@pytest.mark.parametrize("seed", [0, 7])
@pytest.mark.parametrize("script", sorted(SCRIPTS.glob("ok_*.py")), ids=lambda path: path.stem)
def test_a_correct_script_is_silent(script, seed, capsys):
    with tilery.settings(sanitize=True, sanitize_shuffle=seed):
        runpy.run_path(str(script))
    assert capsys.readouterr() == ("ok\n", "")


def launch(source, grid=2, **settings):
    with tilery.settings(sanitize=True, **settings):
        define(source)["kernel"][(grid,)](flags(1))


def test_the_report_reads_in_full():
    with pytest.raises(SanitizerError) as caught:
        launch(source_of(RACE, ["out"]), 4)
    finding = caught.value.findings[0]
    assert str(caught.value).splitlines() == [
        "tilery sanitizer: write-write-race in kernel kernel, 3 times",
        "this store writes 1 where another program has written 0, and nothing orders the two",
        f"  at {finding['file']}:3:5, in kernel",
        f"    {RACE}",
        "    ^",
        "  in program (1, 0, 0), out[0] of shape (1,) and strides (1,)",
        "the other side is this store",
        "  at the same place",
        "  in program (0, 0, 0)",
        f"launched from line {launch.__code__.co_firstlineno + 2} of {__file__}",
        f"fix: {finding['fix']}",
    ]
    assert pickle.loads(pickle.dumps(caught.value)).findings == caught.value.findings


def test_unrolled_repeats_fold_and_separate_faults_do_not():
    body = """
        for k in tl.static_range(3):
            tl.load(x + 4 + k)  # BUG: out-of-view-load
        tl.load(x + 7)  # BUG: out-of-view-load
    """
    assert [finding["count"] for finding in check(body, 5, x=floats(8)[:4])] == [15, 5]


@pytest.mark.parametrize(
    "source",
    [
        f"@tilery.jit\ndef kernel(out):\n    {RACE}  # tilery: ignore[write-write-race]",
        f"@tilery.jit\ndef kernel(out):\n    {RACE}  # tilery: ignore",
        f"@tilery.jit\ndef kernel(out):  # tilery: ignore[deadlock, race]\n    {RACE}",
        f"@tilery.jit  # tilery: ignore[race]\ndef kernel(out):\n    if True:\n        {RACE}",
        "@tilery.jit\ndef kernel(out):\n    tl.store(\n        out, tl.program_id(0)\n    )  # tilery: ignore[race]",
        f"@tilery.jit\ndef kernel(out):\n    put(out)  # tilery: ignore[race]\n@tilery.jit\ndef put(out):\n    {RACE}",
    ],
)
def test_a_comment_switches_a_kind_off(source):
    launch(source)
    with pytest.raises(SanitizerError):
        launch(source.replace("ignore", "ignore[overflow] #"))


def test_a_comment_covers_no_other_line_or_kernel():
    check(
        f"tl.store(x, tl.program_id(0))  # tilery: ignore\n{RACE}  # BUG: write-write-race", 2, x=flags(1), out=flags(1)
    )
    check(f"{RACE}  # BUG: write-write-race", 2, "@tilery.jit\ndef other():  # tilery: ignore\n    pass", out=flags(1))


def test_a_setting_switches_kinds_off():
    body = f"{RACE}\ntl.load(out + 1)"
    for ignored, left in [("race", ["out-of-view-load"]), (["out-of-view", "write-write-race"], [])]:
        findings = findings_of(body, 2, settings={"sanitize_ignore": ignored}, out=flags(2)[:1])
        assert [finding["kind"] for finding in findings] == left


def test_an_unknown_kind_is_refused():
    with pytest.raises(ValueError, match="sanitize_ignore: 'races' is not a kind.*deadlock"):
        launch(source_of("pass", ["out"]), sanitize_ignore="races")
    with pytest.raises(ValueError, match=":3: 'rice' is not a kind"):
        launch(source_of(f"{RACE}  # tilery: ignore[rice]", ["out"]))


def test_another_failure_keeps_its_type_and_carries_the_findings():
    source = source_of(f"{RACE}\ntl.device_assert(tl.program_id(0) < 1)", ["out"]).replace("jit", "jit(debug=True)")
    with pytest.raises(DeviceAssertionError) as caught:
        launch(source)
    assert "write-write-race" in caught.value.__notes__[0]


def test_too_large_a_grid_is_refused():
    with pytest.raises(ValueError, match="fewer than 2\\^32 programs"):
        findings_of("pass", (2**16, 2**16), out=zeros(1))


def test_the_json_report_gathers_launches(tmp_path):
    path = tmp_path / "new" / "report.json"
    launch(source_of("pass", ["out"]), sanitize_json=path)
    assert json.loads(path.read_text()) == {"format": "tilery-sanitizer", "version": 1, "findings": []}
    kernel = define(source_of(RACE, ["out"]))["kernel"]
    for _ in range(2):
        with tilery.settings(sanitize=True, sanitize_json=path), pytest.raises(SanitizerError) as caught:
            kernel[(3,)](flags(1))
    assert json.loads(path.read_text())["findings"] == [caught.value.findings[0] | {"count": 4}]
    assert os.listdir(path.parent) == ["report.json"]


@pytest.mark.parametrize("text", ["notes", "[]", '{"format": "tilery-sanitizer", "version": 2, "findings": []}'])
def test_a_file_that_is_not_a_report_is_left_alone(tmp_path, text):
    (path := tmp_path / "report.json").write_text(text)
    with pytest.raises(ValueError, match="not a sanitizer's report of version 1"):
        launch(source_of(RACE, ["out"]), sanitize_json=path)
    assert path.read_text() == text


KERNELS = f"""
import numpy as np
import tilery
import tilery.language as tl

@tilery.jit
def racy(out):
    {RACE}

@tilery.jit
def stray(out):
    tl.load(out + 1)
"""


def python(folder, text, *arguments, **variables):
    (folder / "test_it.py").write_text(KERNELS + textwrap.dedent(text))
    environment = {name: value for name, value in os.environ.items() if "SANITIZE" not in name} | variables
    command = [sys.executable, *arguments, "test_it.py"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=240)


def test_a_script_goes_on_and_fails_at_its_end(tmp_path):
    script = """
        import atexit
        atexit.register(print, "handlers ran")
        left_open = open("results", "w")
        left_open.write("kept")
        for _ in range(3):
            racy[(2,)](np.zeros(1, np.int32))
        try:
            stray[(1,)](np.zeros(1))
        except IndexError:
            print("caught")
    """
    done = python(tmp_path, script, TILERY_SANITIZE="1")
    assert (done.returncode, done.stdout) == (1, "caught\nhandlers ran\n")
    assert done.stderr.count("write-write-race") == done.stderr.count("out-of-bounds-load") == 1
    assert "test_it.py:8:" in done.stderr and done.stderr.endswith("tilery sanitizer: 2 findings\n")
    assert (tmp_path / "results").read_text() == "kept"


def test_the_command_starts_a_report_that_its_children_add_to(tmp_path):
    script = """
        import subprocess, sys
        if sys.argv[1:]:
            racy[(2,)](np.zeros(1, np.int32))
        else:
            assert subprocess.run([sys.executable, __file__, "child"]).returncode == 1
            racy[(2,)](np.zeros(1, np.int32))
    """
    command = ["-m", "tilery", "run", "--sanitize-json", "report.json"]
    assert python(tmp_path, script, *command).returncode == 1
    assert [finding["count"] for finding in json.loads((tmp_path / "report.json").read_text())["findings"]] == [2]
    done = python(tmp_path, "racy[(1,)](np.zeros(1, np.int32))", *command)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads((tmp_path / "report.json").read_text())["findings"] == []


def test_under_pytest_the_test_that_launched_the_kernel_fails(tmp_path):
    tests = """
        def test_first():
            racy[(2,)](np.zeros(1, np.int32))

        def test_alone():
            racy[(1,)](np.zeros(1, np.int32))

        def test_again():
            racy[(2,)](np.zeros(1, np.int32))
    """
    done = python(tmp_path, tests, "-m", "pytest", "--tilery", "--sanitize")
    assert done.returncode == 1 and "2 failed, 1 passed" in done.stdout
    assert "write-write-race" in done.stdout and "test_it.py:8:" in done.stdout
