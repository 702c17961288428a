"""Fixtures and rules shared by every pytest suite."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def root():
    """The top of the checkout."""
    return ROOT


@pytest.fixture(scope="session")
def build():
    """The build directory, which holds the virtual environment that runs the tests."""
    return Path(sys.prefix).parent


@pytest.fixture(scope="session")
def driver(build):
    """The path of flowkeel-click."""
    path = Path(os.environ.get("FLOWKEEL_CLICK", build / "bin" / "flowkeel-click"))
    if not path.exists():
        pytest.fail(f"{path} is missing: run make", pytrace=False)
    return path


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A CI machine that cannot run the lab must not look like one on which failover works."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true" and item.get_closest_marker("failover"):
        report.outcome = "failed"
        report.longrepr = f"a failover test may not be skipped in CI: {report.longrepr}"
    return report
