"""The `start_lab` fixture, which pytest finds wherever Flowkeel is installed. docs/lab.md has an example."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from flowkeel.lab.api import Lab

_LABS = pytest.StashKey[list["Lab"]]()


@pytest.fixture
def start_lab(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[..., "Lab"]]:
    """Starts a lab for a chain file, with the options of Lab.up, and takes it down after the test."""
    from flowkeel.lab.api import Lab
    from flowkeel.lab.machine import NoNamespacesError

    with ExitStack() as stack:

        def start(chain: Any, **options: Any) -> Lab:
            try:
                lab = Lab.up(chain, directory=tmp_path_factory.mktemp("lab"), **options)
            except NoNamespacesError as error:
                pytest.skip(error.message)
            stack.callback(lab.down, keep_logs=True)
            request.node.stash.setdefault(_LABS, []).append(lab)
            return lab

        yield start


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """A failed test shows what the daemons saw."""
    report = yield
    for lab in item.stash.get(_LABS, []) if report.failed else ():
        report.sections += [(f"lab log of {host}", log[-8000:]) for host, log in lab.logs().items()]
    return report
