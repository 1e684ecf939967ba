"""Runs every lesson, with the command that it recommends. Each checks its own results."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from traces import recordings

EXAMPLES = Path(__file__).parents[2] / "examples"
LESSONS = re.findall(r"^\| \d+ \| \[(.+?)\]", (EXAMPLES / "README.md").read_text(), re.MULTILINE)


def run(lesson, folder, typed=""):
    command = re.search(r"^    (?:tilery|python) (.*examples/.*)", (EXAMPLES / lesson).read_text(), re.MULTILINE)
    words = (command[1] if command else f"examples/{lesson}").replace("examples/", f"{EXAMPLES}/").split()
    arguments = ["-m", "tilery", *words] if command and command[0].split()[0] == "tilery" else words
    done = subprocess.run([sys.executable, *arguments], cwd=folder, input=typed, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_script_is_a_listed_lesson():
    assert {path.name for path in EXAMPLES.glob("*.py")} == {*LESSONS, "buggy_normalize.py"}


@pytest.mark.parametrize("lesson", [lesson for lesson in LESSONS if lesson != "find_a_bug.py"])
def test_lesson(lesson, tmp_path):
    assert run(lesson, tmp_path)
    for page in tmp_path.glob("*.html"):
        for recording in recordings(page.read_text()):
            assert not {"problem", "gpuProblem", "error"} & recording.keys() and not recording.fault
            assert len(recording.programs) == recording.covered


def test_the_sanitizer_and_the_debugger_find_the_bug(tmp_path):
    commands = re.findall(r"`(p [^`]+|c)`", (EXAMPLES / "find_a_bug.py").read_text())
    output = run("find_a_bug.py", tmp_path, "\n".join(commands) + "\n")
    for text in ("row_max gives [9. 0.]", "undefined-lanes", "tensor([0., 0.]", "mended_row_max gives [ 9. -1.]"):
        assert text in output
