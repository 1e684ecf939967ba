"""`pytest --tilery`: the tests, and the Pythons that they start, get Tilery when they import triton."""

from __future__ import annotations

import os

import pytest

from . import _alias, _core


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("tilery").addoption("--tilery", action="store_true", help="make `import triton` yield Tilery")


def _enable() -> None:
    _alias.alias_triton()
    _alias.pass_to_children(os.environ)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if early_config.known_args_namespace.tilery:
        _enable()


def pytest_configure(config: pytest.Config) -> None:
    # When a conftest names this plugin, it is loaded too late for the hook above.
    if config.getoption("tilery"):
        _enable()


def pytest_report_header(config: pytest.Config) -> list[str]:
    return [f"triton: Tilery {_core.version}"] if config.getoption("tilery") else []
