"""`pytest --tilery`: the tests, and the Pythons that they start, get Tilery when they import triton."""

from __future__ import annotations

import os
from collections.abc import Generator

import pytest

from . import _alias, _core, _flags


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("tilery").addoption("--tilery", action="store_true", help="make `import triton` yield Tilery")
    about = "what tilery.conformance.test_matrix judges"
    parser.getgroup("tilery").addoption("--tilery-subject", default="interp", metavar="S", help=about)


def _enable() -> None:
    _alias.alias_triton()
    _alias.pass_to_children(os.environ)


def _is_free(parser: pytest.Parser, option: str) -> bool:
    try:
        return option in parser.parse_known_and_unknown_args([option])[1]
    except pytest.UsageError:  # it wants a value
        return False


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    if early_config.known_args_namespace.tilery or "--fake-cuda" in args:
        _enable()
    if "--fake-cuda" in args:  # a conftest may ask PyTorch for a GPU
        from . import _fake_cuda

        _flags.fake_cuda()
        _fake_cuda.enable()
    yield
    # Every suite loads this plugin, so it takes an option only if that was given and nothing else has taken it.
    given = {str(arg).partition("=")[0] for arg in args}
    for option, keywords in _flags.declarations():
        if given & {option, "-h", "--help"} and _is_free(parser, option):
            parser.getgroup("tilery").addoption(option, **keywords)


def pytest_configure(config: pytest.Config) -> None:
    # When a conftest names this plugin, it is loaded too late for the hook above.
    if config.getoption("tilery"):
        _enable()
    if config.getoption("usepdb", False):
        from ._debugger import expect_post_mortem

        expect_post_mortem()
    flagged = any(config.getoption(keywords["dest"], None) for _, keywords in _flags.declarations())
    if flagged or config.getoption("tilery"):
        try:
            _flags.apply(vars(config.option).get)
        except ValueError as error:
            raise pytest.UsageError(str(error)) from None


def pytest_report_header(config: pytest.Config) -> list[str]:
    return [f"triton: Tilery {_core.version}"] if config.getoption("tilery") else []
