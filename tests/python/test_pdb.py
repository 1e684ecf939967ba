"""Drives a real pdb through a terminal: under `tilery run`, `python -m pdb`, pytest and IPython."""

import os
import re
import sys
from pathlib import Path

import pexpect
import pytest

SCRIPT = Path(__file__).with_name("hunted.py")
LINES = {text.partition("# ")[2]: number for number, text in enumerate(SCRIPT.read_text().splitlines(), 1)}
# The fork is followed at once by an exec, so the test run's other threads do not matter.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of forkpty:DeprecationWarning")
STOPS_ON_ITS_LINE = sys.version_info >= (3, 13)  # before that, breakpoint() stops on the next one


class Terminal:
    def __init__(self, folder, *arguments, prompt=r"\(Pdb\) "):
        settings = {"TERM": "dumb", "NO_COLOR": "1", "HOME": str(folder), "PYTHONBREAKPOINT": ""}
        self.prompt = prompt
        self.child = pexpect.spawn(
            sys.executable,
            list(map(str, arguments)),
            cwd=folder,
            env=os.environ | settings,
            encoding="utf-8",
            timeout=120,
            dimensions=(50, 500),
        )
        self.child.delaybeforesend = None

    def read(self):
        self.child.expect(self.prompt)
        return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]|\r", "", self.child.before)

    def ask(self, command):
        self.child.sendline(command)
        return self.read().partition("\n")[2].strip()

    def move(self, command):
        return place(self.ask(command))

    def finish(self, command):
        self.child.sendline(command)
        self.child.expect(pexpect.EOF)
        self.child.wait()
        return self.child.before, self.child.exitstatus


@pytest.fixture
def start(tmp_path):
    terminals = []

    def start(*arguments, **options):
        terminals.append(Terminal(tmp_path, *arguments, **options))
        return terminals[-1]

    yield start
    for terminal in terminals:
        terminal.child.delayafterclose = 0
        terminal.child.close(force=True)


def place(text):
    """The marker of the line that pdb says it is at."""
    number = int(re.findall(r"^> .*\((\d+)\)\w+\(\)", text, re.MULTILINE)[-1])
    return next((marker for marker, line in LINES.items() if line == number and marker), number)


def test_the_commands_work_on_the_kernels_lines_and_variables(start):
    pdb = start("-m", "tilery", "run", SCRIPT, "stop")
    opening = pdb.read()
    assert (pdb.move("n") if STOPS_ON_ITS_LINE else place(opening)) == "kernel:loop"
    assert pdb.ask("p pid, BLOCK, shifted") == "(1, 4, tensor([4.5, 5.5, 6.5, 7.5], dtype=float32))"
    assert pdb.ask("p x[1], np.sum(x).item(), x.handle.data[2].item(), tl.max(x * 2)") == "(5.0, 22.0, 6.0, 14.0)"
    assert pdb.ask("x_ptr + offsets") == "x_ptr + [4, 5, 6, 7]"
    assert pdb.ask("args").splitlines()[1:3] == ["out_ptr = out_ptr + 0", "n = 14"]
    assert re.search(rf"{LINES['kernel:loop']}\s+->\s+for i in range\(2\)", pdb.ask("l"))
    assert pdb.move("n") == "kernel:call"
    assert "--Call--" in pdb.ask("s")
    assert pdb.move("s") == "scale:first"
    assert re.findall(r"\)(\S+)\(\)\n", pdb.ask("w")) == ["<module>", "main", "kernel", "scale"]
    assert (pdb.move("up"), pdb.ask("p i")) == ("kernel:call", "0")
    assert (pdb.move("up"), pdb.ask("p out[:5].tolist()")) == ("main:launch", "[0.0, 6.0, 12.0, 18.0, 0.0]")
    assert pdb.move("down 2") == "scale:first"
    assert "--Return--" in pdb.ask("r")
    assert pdb.ask("retval") == "tensor([ 8., 10., 12., 14.], dtype=float32)"
    assert pdb.move("n") == "kernel:loop"
    pdb.ask("display x")
    assert pdb.move("n") == "kernel:call"
    assert "display x: tensor([24., 30., 36., 42.]" in pdb.ask("n")
    pdb.ask("x = 0")
    assert "does not see the assignment to x" in pdb.ask("n")
    pdb.ask(f"b {LINES['kernel:store']}, pid == 3")
    assert (pdb.move("c"), pdb.ask("p offsets")) == ("kernel:store", "tensor([12, 13, 14, 15], dtype=int32)")
    output, status = pdb.finish("c")
    assert ("total 546.0" in output, status) == (True, 0)


def test_pdb_enters_a_kernel_from_the_host_and_ends_in_a_post_mortem(start):
    pdb = start("-m", "tilery", "run", "-m", "pdb", SCRIPT, "fault")
    pdb.read()
    pdb.ask(f"tbreak {LINES['main:launch']}")
    assert pdb.move("c") == "main:launch"
    assert "--Call--" in pdb.ask("s")
    assert (pdb.move("n"), pdb.ask("p n")) == ("kernel:first", "16")
    pdb.ask("b scale")
    assert (pdb.move("c"), pdb.ask("p factor")) == ("scale:first", "2")
    pdb.ask("clear 2")
    ending = pdb.ask("c")
    assert "OutOfBoundsError" in ending and place(ending) == "kernel:load"
    assert pdb.ask("p pid, tl.program_id(0), tl.max(offsets)") == "(3, 3, 15)"
    assert pdb.move("up") == "main:launch"


def test_the_hunt_in_the_manual_goes_as_it_says(start, tmp_path):
    root, script = SCRIPT.parents[2], tmp_path / "buggy_normalize.py"
    script.write_text((root / "examples" / script.name).read_text())
    page = (root / "docs" / "debugging.md").read_text()
    blocks = re.findall(r"```(console|diff|python)\n(.*?)```", page, re.DOTALL)
    assert len(blocks) == 7
    for kind, text in blocks:
        if kind == "python":
            assert text in script.read_text()
        for old, new in re.findall(r"^-(.*\n)((?:\+.*\n)*)", text, re.MULTILINE) if kind == "diff" else ():
            script.write_text(script.read_text().replace(old, re.sub(r"(?m)^\+", "", new)))
        if kind != "console":
            continue
        (command, opening), *turns = (part.split("\n", 1) for part in text.removeprefix("$ ").split("(Pdb) "))
        terminal = start("-m", *command.split(), prompt=[r"\(Pdb\) ", pexpect.EOF])
        assert terminal.read().replace(f"{tmp_path}/", "").endswith(opening)
        for question, answer in turns:
            assert terminal.ask(question).replace(f"{tmp_path}/", "") == answer.strip()


def test_ctrl_c_opens_a_post_mortem_in_a_kernel_that_hangs(start, tmp_path):
    (tmp_path / "spin.py").write_text(
        "import numpy, triton, triton.language as tl\n"
        "@triton.jit\n"
        "def spin(flag):\n"
        "    turns = 0\n"
        "    while tl.atomic_add(flag, 0) == 0:\n"
        "        turns += 1\n"
        "        if turns % 1000000 == 999999: print('spinning')\n"
        "spin[(1,)](numpy.zeros(1, 'int32'))\n"
    )
    pdb = start("-m", "tilery", "run", "--post-mortem", "spin.py")
    pdb.child.expect("spinning\r")
    pdb.child.sendintr()
    assert re.search(r"spin.py\([5-7]\)spin\(\)", pdb.read())
    assert pdb.ask("p turns >= 999999") == "True"
    assert "KeyboardInterrupt" in pdb.finish("c")[0]


def test_pytest_suspends_its_capture_and_its_post_mortem_is_in_the_kernel(start, tmp_path):
    (tmp_path / "hunted.py").write_text(SCRIPT.read_text())
    (tmp_path / "test_it.py").write_text(
        "from hunted import main\ndef test_stop(): main('stop')\ndef test_fault(): main('fault')\n"
    )
    plugins = ("-p", "tilery.pytest_plugin", "-p", "no:cacheprovider", "--disable-plugin-autoload")
    pdb = start("-m", "pytest", *plugins, "--tilery", "--pdb", "test_it.py")
    pdb.read()
    assert pdb.ask("p pid") == "1"
    assert pdb.move("c") == "kernel:load"
    assert pdb.ask("p pid, tl.sum(offsets)") == "(3, 54)"
    output, status = pdb.finish("c")
    assert ("1 failed, 1 passed" in output, status) == (True, 1)


def test_ipython_stops_in_the_kernel_of_a_cell(start):
    shell = start(
        "-m", "IPython", "--simple-prompt", "--colors=nocolor", prompt=r"In \[\d+\]: |\.\.\.: |ipdb> |\(Pdb\) "
    )
    shell.read()
    cell = ["@tilery.jit", "def k(p):", "    at = tl.arange(0, 4)", "    breakpoint()", "    tl.load(p + at)", ""]
    for line in ["import numpy as np, tilery, tilery.language as tl", *cell, "%pdb on", "k[(1,)](np.zeros(3))"]:
        shell.ask(line)
    assert "tl.load(p + at)" in shell.ask("l")
    assert shell.ask("p tl.sum(at)") == "6"
    assert "OutOfBoundsError" in shell.ask("c")
    assert shell.ask("p p + at") == "p + [0, 1, 2, 3]"
