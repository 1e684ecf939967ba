"""Verification as users meet it: the setting, the call, sweeps, captures and `tilery replay`."""

import io
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from snippets import define

import tilery
import tilery.language as tl
from tilery.__main__ import main
from tilery.compiler._program import Program
from tilery.conformance import VerificationError, _capture, verify
from tilery.conformance._judge import judge
from tilery.conformance._subjects import Launch, find_subject
from tilery.runtime.errors import OutOfBoundsError
from tilery.tools.tensor_descriptor import TensorDescriptor

SCALE = """
@tilery.jit
def scale(x, out, factor, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i)
    scaled = value * factor
    tl.store(out + i, tl.abs(scaled))
"""


@pytest.fixture(autouse=True)
def simulated(tmp_path):
    with tilery.settings(simulate="sm_90", capture_dir=tmp_path / "captures"):
        yield


@pytest.fixture
def scale():
    return define(SCALE)["scale"]


def arrays():
    return np.arange(1, 129, dtype=np.float32), np.zeros((8, 16), np.float32)


def miscompile(monkeypatch, when=lambda program: True):
    """From here on the simulator's compiler turns products of floats into sums."""
    code = Program.code

    def faulty(program, simulated):
        text = program.module.text(True).replace("arith.mulf", "arith.addf")
        return code(program.with_module(tilery._core.read_module(text, "")) if when(program) else program, simulated)

    monkeypatch.setattr(Program, "code", faulty)


def test_a_verified_launch_runs_once_and_gives_its_verdict(scale):
    x, _ = arrays()
    (verdict,) = verify(scale[(2,)], x, x, 3.0, BLOCK=64)
    assert x.tolist() == list(range(3, 387, 3))
    assert (verdict.ok, verdict.subject, verdict.elements, verdict.undecided) == (True, "sim:sm_90", 128, 0)
    assert json.loads(json.dumps(verdict.as_dict()))["elements"] == 128


def test_verifying_nothing_is_an_error(scale):
    with tilery.settings(simulate=False), pytest.raises(ValueError, match="nothing was verified"):
        verify(scale[(2,)], *arrays(), 3.0, BLOCK=64)


def test_a_stray_access_is_reported_before_the_launch(scale):
    x, out = arrays()
    with pytest.raises(OutOfBoundsError, match=r"program \(2, 0, 0\)"):
        verify(scale[(3,)], x, out, 3.0, BLOCK=64)
    assert not out.any()


@pytest.fixture
def failure(scale, monkeypatch):
    with monkeypatch.context() as patch:
        miscompile(patch)
        with tilery.settings(verify=True), pytest.raises(VerificationError) as caught:
            scale[(2,)](*arrays(), 2.0, BLOCK=64)
    return caught.value


def test_a_mismatch_shows_its_elements_and_the_first_line_that_diverges(failure):
    assert "scale on sim:sm_90 (num_warps=4, num_stages=3): 127 of 128 elements are wrong" in str(failure)
    assert "out[0, 0] is 3.0, not 2.0 (off by 1)" in str(failure)
    assert "at worst, out[7, 15] is 130.0, not 256.0 (off by 126)" in str(failure)
    assert "the first value that diverges is `scaled`: 63 of 64 lanes are wrong" in str(failure)
    assert "\n    scaled = value * factor\n" in str(failure)
    assert failure.verdict.capture in str(failure)


def test_code_that_overrides_the_compilers_is_judged_against_the_source(scale, tmp_path):
    honest = scale[(2,)](*arrays(), 2.0, BLOCK=64).asm["llir"]
    (tmp_path / "edited.llir").write_text(honest.replace("fmul", "fadd"))
    with pytest.raises(VerificationError, match="(?s)127 of 128 elements are wrong.*its code was overridden"):
        verify(scale[(2,)], *arrays(), 2.0, BLOCK=64, ir_override=str(tmp_path / "edited.llir"))


def test_a_sweep_finds_a_fault_of_other_options_and_leaves_the_arrays_alone(scale, monkeypatch):
    x, _ = arrays()
    with tilery.settings(verify_sweep="num_warps,num_stages"):
        verdicts = verify(scale[(2,)], x, x, 2.0, BLOCK=64)
        assert x.tolist() == list(range(2, 258, 2))
        assert len({(verdict.num_warps, verdict.num_stages) for verdict in verdicts}) == 8
        miscompile(monkeypatch, lambda program: program.options.num_warps == 2)
        with pytest.raises(VerificationError, match="num_warps=2"):
            verify(scale[(4,)], x, x, 2.0, BLOCK=32)


def test_a_sweep_tries_every_config_of_an_autotuner(scale, monkeypatch):
    def launch(x):
        tuned = tilery.autotune([tilery.Config({"BLOCK": size}) for size in (32, 64, 128)], [])(define(SCALE)["scale"])
        tuned[lambda meta: (128 // meta["BLOCK"],)](x, x, 2.0)

    x, _ = arrays()
    with tilery.settings(verify_sweep="configs"):
        assert len(verify(launch, x)) == 4
        assert x.tolist() == list(range(2, 258, 2))
        miscompile(monkeypatch, lambda program: "128xf32" in program.module.text())
        with pytest.raises(VerificationError) as caught:
            verify(launch, x)
    assert "BLOCK: 128" in caught.value.__notes__[0]


def test_the_flag_counts_and_shows_what_was_undecided(tmp_path):
    script = tmp_path / "script.py"
    masked = SCALE.replace("tl.load(x + i)", "tl.load(x + i, i < 100)")
    script.write_text(
        f"import numpy, tilery, tilery.language as tl\n{masked}\nscale[(2,)](*numpy.ones((2, 128)), 2.0, 64)"
    )
    command = [sys.executable, "-m", "tilery", "run", "--simulate", "sm_80", "--verify", script]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert re.search(r"script.py:\d+: RuntimeWarning: scale on sim:sm_80.* 28 undecided", shown)
    assert "verified scale: 1 launch, 128 elements, 0 wrong, 28 undecided (28 from undefined behaviour)" in shown


def test_replay_shows_the_saved_mismatch_with_no_source_on_this_machine(failure):
    command = [sys.executable, "-m", "tilery", "replay", failure.verdict.capture]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stdout.strip() == str(failure).rpartition("\n")[0]


def test_replay_stops_the_debugger_at_the_diverging_line(failure):
    command = [sys.executable, "-m", "tilery", "replay", "--debug", failure.verdict.capture]
    done = subprocess.run(command, input="p factor\nq\n", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(r"-> scaled = value \* factor\n\(Pdb\) .*2\.", done.stdout)


@pytest.mark.parametrize("option", ["--sanitize", "--subject=interp", "--subject=sim:sm_80"])
def test_replay_runs_the_launch_again(failure, option, capsys):
    assert main(["replay", option, failure.verdict.capture]) == 0
    assert re.search("finds nothing|0 of 128 elements are wrong", capsys.readouterr().out)


@tilery.jit
def add_listed(table, blocks, factor):
    i = tl.arange(0, 16)
    rows = tl.load(tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32)) + i)
    blocks.store([tl.program_id(0), 0], tl.minimum(rows, factor)[None, :] + blocks.load([tl.program_id(0), 4]))


def test_a_capture_carries_pointer_tables_descriptors_and_infinities(tmp_path):
    rows = [np.full(16, value, np.float32) for value in (1, 2)]
    blocks = TensorDescriptor.from_tensor(np.ones((4, 16), np.float32)[1:3], [1, 16], "nan")
    interpreter = find_subject("interp")
    args = (np.array([row.ctypes.data for row in rows]), blocks, float("inf"))
    launch = Launch.record(add_listed, (2,), args, {}, find_subject("sim:sm_90").target)
    _capture.save(tmp_path / "file", launch, interpreter.run(launch), "interp")
    rows[0][:] = 9
    capture = _capture.load(tmp_path / "file")
    for outputs in (capture.outputs, interpreter.run(capture.launch), find_subject("sim:sm_90").run(capture.launch)):
        np.testing.assert_equal(capture.launch.arrays(outputs)["blocks"][:, [0, 15]], [[2, np.nan], [3, np.nan]])
        assert judge(capture.launch, outputs).ok
    assert np.load(tmp_path / "file", allow_pickle=False)["before/0"].dtype == np.uint8


def test_a_capture_of_version_1_keeps_opening(capsys):
    assert main(["replay", str(Path(__file__).with_name("version-1.tilery"))]) == 1
    assert "out[0, 0] is 3.0, not 2.0" in capsys.readouterr().out


def members(change):
    def damage(path):
        with zipfile.ZipFile(path) as archive:
            contents = {name: archive.read(name) for name in archive.namelist()}
        compression = change(contents) is zipfile.ZIP_DEFLATED and zipfile.ZIP_DEFLATED
        with zipfile.ZipFile(path, "w", compression) as archive:
            for name, data in contents.items():
                archive.writestr(name, data)

    return damage


def field(*keys, value):
    def change(contents):
        record = manifest = json.loads(contents["launch.json"])
        for key in keys[:-1]:
            record = record[key]
        record[keys[-1]] = value
        contents["launch.json"] = json.dumps(manifest)

    return members(change)


def pickled():
    stream = io.BytesIO()
    np.save(stream, np.array([print] * 512, object))
    return stream.getvalue()


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[data.index(np.float32(77).tobytes())] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "missing": (Path.unlink, "there is no such file"),
    "empty": (lambda path: path.write_bytes(b""), "damaged"),
    "cut short": (lambda path: os.truncate(path, 3000), "damaged"),
    "a bit flipped": (flip_a_bit, "Bad CRC"),
    "oversized": (lambda path: os.truncate(path, 9 << 30), "the limit is 8 GiB"),
    "compressed": (members(lambda contents: zipfile.ZIP_DEFLATED), "compressed members"),
    "no IR": (members(lambda contents: contents.pop("kernel.ttir")), "it has no kernel.ttir"),
    "bad IR": (members(lambda contents: contents.update({"kernel.ttir": "module {"})), "kernel.ttir:1"),
    "deep JSON": (members(lambda contents: contents.update({"launch.json": "[" * 10**6})), "damaged"),
    "a pickle": (members(lambda contents: contents.update({"before/0.npy": pickled()})), "not an array of 512 bytes"),
    "a bad header": (members(lambda c: c.update({"before/0.npy": c["before/0.npy"].replace(b"}", b"(")})), "damaged"),
    "a later version": (field("version", value=2), "version 2, and this Tilery reads version 1"),
    "another format": (field("format", value="other"), "not a capture"),
    "a huge storage": (field("storages", 0, "size", value=1 << 50), "smaller than its storage"),
    "a view outside": (field("arguments", 0, "shape", value=[10**6]), "damaged"),
    "a view before": (field("arguments", 0, "strides", value=[-4]), "damaged"),
    "no such storage": (field("arguments", 0, "storage", value=7), "a storage that is not there"),
    "an array for a scalar": (field("arguments", 2, "storage", value=0), "does not fit its parameter"),
    "a grid of text": (field("grid", value=["1", 1, 1]), "'grid' is out of range"),
    "three warps": (field("options", "num_warps", value=3), "power of 2"),
    "an unknown target": (field("target", value="../x"), "expected cpu"),
}


@pytest.fixture
def copy(tmp_path):
    path = tmp_path / "copy.tilery"
    path.write_bytes(Path(__file__).with_name("version-1.tilery").read_bytes())
    return path


@pytest.mark.parametrize("case", DAMAGE)
def test_a_damaged_capture_is_refused(copy, case, capsys):
    damage, message = DAMAGE[case]
    damage(copy)
    assert main(["replay", str(copy)]) == 2
    assert re.match(f"tilery replay: cannot open {re.escape(str(copy))}: .*{message}", capsys.readouterr().err)


def test_a_capture_names_no_file_or_flag_and_sends_the_terminal_no_commands(copy, capsys):
    field("options", "ptx_options", value="--output-file=elsewhere")(copy)
    field("name", value="\x1b[2J")(copy)
    field("divergence", "frames", value=[[__file__, 1, 0, None]])(copy)
    assert _capture.load(copy).launch.program.options.ptx_options is None
    assert _capture.load(copy).sources[__file__] == ""
    field("divergence", value=None)(copy)
    assert main(["replay", str(copy)]) == 1
    assert capsys.readouterr().out.startswith("\\x1b[2J on sim:sm_90")
