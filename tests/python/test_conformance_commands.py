"""`tilery conform`, `tilery fuzz` and the pytest items, on sound subjects and on one with planted faults."""

import json
import pathlib
import runpy
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tilery import _core
from tilery.__main__ import main
from tilery.conformance import _trial

HERE = pathlib.Path(__file__).parent


@pytest.fixture
def faulty_triton(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(HERE / "conformance_standins"))
    yield
    _trial._upstream().close()
    _trial.describe_subject.cache_clear()


def conform(*arguments):
    return main(["conform", "--jobs", "1", *map(str, arguments)])


def test_every_kind_of_failure_is_reported_and_the_run_goes_on(faulty_triton, tmp_path, capsys):
    expected = {
        "tt.mulhiui-int32-w4": "crash",
        "tt.precise_sqrt-float32-w4": "error",
        "math.erf-float32-w4": "hang",
        "tt.scan-int32-sum-w4": "wrong",
        "tt.descriptor_load-bfloat16-w4": "passed",
        "tt.print-int32-w4": "passed",
    }
    files = [part for kind in ("json", "junit", "html") for part in (f"--{kind}", tmp_path / kind)]
    assert conform("--subject", "triton", "--only", "|".join(expected), "--timeout", 10, *files) == 1
    assert "tt.scan (int32-sum): wrong" in capsys.readouterr().out

    report = json.loads((tmp_path / "json").read_text())
    assert (report["format"], report["version"], report["target"]) == ("tilery-conformance", 1, "sm_90")
    assert {case["name"]: case["status"] for case in report["cases"]} == expected
    assert "Segmentation fault" in report["cases"][0]["headline"]
    assert report["cases"][0]["details"].startswith("Fatal Python error")

    suite = ElementTree.parse(tmp_path / "junit").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["6", "1", "3"]
    assert "<script>" in suite.find("testcase[@classname='tt.precise_sqrt']/error").get("message")

    page = (tmp_path / "html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "http" not in page.replace("http-equiv", "")
    assert "4 of 6 cases failed" in page


def test_a_finding_is_printed_as_a_short_script_that_fails_in_the_same_way(faulty_triton, tmp_path, capsys):
    def is_suitable(source):
        return "tl.cumsum(" in source and source.count("\n") > 60 and not any(f"{name}(" in source for name in others)

    others = ("umulhi", "erf", "sqrt_rn")
    first = next(index for index in range(999) if is_suitable(_core.fuzz_case("sm_90", 5, index)[1]))
    assert main(["fuzz", "--subject", "triton", "--seed", "5", "--first", str(first), "--count", "1"]) == 1
    script = capsys.readouterr().out.rpartition("case.check('triton')\n")
    kernel = script[0].partition("def kernel")[2].partition("\n\n")[0]
    assert "tl.cumsum(" in kernel and kernel.count("\n") <= 4
    (tmp_path / "finding.py").write_text(script[0] + script[1])
    with pytest.raises(AssertionError, match="results differ from the reference"):
        runpy.run_path(str(tmp_path / "finding.py"))


def test_the_time_limit_ends_a_case_that_hangs(faulty_triton, capsys):
    assert conform("--subject", "triton", "--only", "math.erf", "--timeout", 9999, "--time-limit", 2) == 1
    assert "no cases, 6 not run" in capsys.readouterr().out


def test_shards_share_out_the_cases(capsys):
    def names(*arguments):
        assert conform("--subject", "interp", "--list", "--warps", "2", *arguments) == 0
        return capsys.readouterr().out.split()

    shards = [names("--shard", f"{index}/3") for index in (1, 2, 3)]
    assert sorted(sum(shards, [])) == sorted(names()) and max(map(len, shards)) - min(map(len, shards)) <= 1


def test_a_subject_is_held_to_a_recording(tmp_path, capsys):
    path, chosen = tmp_path / "recording.json", ["--subject", "interp", "--only", "arith.addi-int8"]
    assert conform(*chosen, "--record", path) == 0
    recording = json.loads(path.read_text())
    assert len(recording["digests"]) == 3
    recording["digests"][min(recording["digests"])] = "0" * 10
    path.write_text(json.dumps(recording))
    assert conform(*chosen, "--against", path) == 1
    assert "1 wrong, 2 passed" in capsys.readouterr().out


@pytest.mark.parametrize(
    "arguments, content, message",
    [
        (["--subject", "abacus"], "", "abacus"),
        (["--shard", "0/2"], "", "i from 1 to n"),
        (["--warps", "3"], "", "power of two"),
        (["--only", "("], "", "not a regular expression"),
        (["--only", "no such op"], "", "no case's name"),
        (["--timeout", "nan"], "", "expected above 0"),
        (["--html", "no/such/folder/report.html"], "", "cannot write"),
        (["--against", "FILE"], "{", "cannot read the recording"),
        (["--against", "FILE"], "[]", "is not a recording"),
        (["--against", "FILE"], '{"format": "tilery-recording", "version": 2}', "of version 2"),
    ],
)
def test_bad_arguments_are_refused(arguments, content, message, tmp_path, capsys):
    (tmp_path / "file").write_text(content)
    with pytest.raises(SystemExit, match="2"):
        conform("--subject", "interp", *(tmp_path / "file" if part == "FILE" else part for part in arguments))
    assert message in capsys.readouterr().err


def test_the_cases_are_pytest_items(tmp_path):
    command = ["-m", "pytest", "-q", "--pyargs", "tilery.conformance.test_matrix", "--tilery-subject", "interp"]
    run = subprocess.run([sys.executable, *command, "-k", "tt.join-int8"], capture_output=True, text=True, cwd=tmp_path)
    assert "3 passed" in run.stdout, run.stdout + run.stderr
