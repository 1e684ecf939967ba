"""What the package ships besides its code: type stubs, and the way to the plug-in's wheel."""

import runpy
import tomllib

import jedi
import pytest
from shipped import ROOT

import tilery
import tilery.language as tl
from tilery import _core
from tilery.__main__ import main
from tilery.backends import _plugin


def test_the_stubs_are_current():
    for path, text in runpy.run_path(str(ROOT / "tools" / "stubs.py"))["stubs"]().items():
        assert path.read_text() == text, "run `make stubs`"


def typed(code):
    project = jedi.Project(tilery.__path__[0], sys_path=[f"{tilery.__path__[0]}/.."], smart_sys_path=False)
    return jedi.Script(
        f"import tilery.language as tl\n{code}", project=project, environment=jedi.InterpreterEnvironment()
    )


def test_an_editor_completes_every_name():
    assert {*tl.__all__} <= {completion.name for completion in typed("tl.").complete()}
    assert {"sum", "exp", "to", "dtype"} <= {completion.name for completion in typed("tl.load(p).").complete()}


@pytest.mark.parametrize(
    "name, first", [("exp", "x"), ("atomic_add", "pointer"), ("sum", "input"), ("extra.libdevice.tanh", "arg0")]
)
def test_an_editor_shows_parameters_and_docs(name, first):
    [signature] = typed(f"tl.{name}(").get_signatures()
    names = [parameter.name for parameter in signature.params]
    assert names[0] == first and "_semantic" not in names
    assert eval(f"tl.{name}").__doc__.splitlines()[0] in signature.docstring()


def test_the_extra_asks_for_this_version_of_the_plugin():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert f"tilery-gpu=={_core.version}" in extras["gpu"]


def test_only_the_plugin_of_this_version_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(_core, "__file__", str(tmp_path / "tilery" / "_core.so"))
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    for version in ("0.0.1", _core.version):
        path = tmp_path / "tilery_gpu" / version / "libtilery_gpu.so"
        path.parent.mkdir(parents=True)
        path.touch()
        assert (_plugin._find() == str(path)) == (version == _core.version)


def test_the_doctor_says_how_to_get_the_plugin(monkeypatch, capsys):
    monkeypatch.setattr(_plugin, "PATH", "/nowhere/libtilery_gpu.so")
    assert main(["doctor"]) == 0
    rows = {line[:18].strip(): line[18:] for line in capsys.readouterr().out.splitlines()}
    assert rows["back ends"] == "the CPU interpreter" and "tilery[gpu]" in rows["GPU plug-in"]
