"""The op matrix as pytest items: `pytest --pyargs tilery.conformance.test_matrix --tilery-subject cuda`."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from ._matrix import matrix
from ._results import Generated
from ._session import DEFAULT_TIMEOUT
from ._trial import Examination, describe_subject
from ._workers import Worker


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    target, _ = describe_subject(metafunc.config.getoption("tilery_subject"))
    metafunc.parametrize("case", matrix(target), ids=lambda case: case.name)


@pytest.fixture(scope="module")
def worker(pytestconfig: pytest.Config) -> Iterator[Worker]:
    worker = Worker(Examination(pytestconfig.getoption("tilery_subject")), DEFAULT_TIMEOUT)
    yield worker
    worker.close()


def test_case(worker: Worker, case: Generated) -> None:
    result = worker.run(case)
    if result.failed:
        pytest.fail(f"{result.status}: {result.headline}\n{result.details}\n\n{result.script}", pytrace=False)
    if result.status != "passed":
        pytest.skip(f"{result.status}: {result.headline}")
