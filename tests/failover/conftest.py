"""These tests share a machine that may stall any process, so a false alarm can move roles at any moment.

They read roles just before acting, and assert nothing about time.
"""

import subprocess
import sys
import time
from contextlib import ExitStack

import pytest


@pytest.fixture
def lab(start_lab, root):
    return start_lab(root / "conf/edge.yaml")


@pytest.fixture
def background():
    """Starts a command on a lab's host for the rest of the test."""
    with ExitStack() as stack:

        def start(lab, host, *argv):
            pipe = subprocess.PIPE
            process = subprocess.Popen(lab.command(host, argv), stdin=pipe, stdout=pipe, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def python():
    """Runs a script on a lab's host, and returns what it prints."""

    def run(lab, host, script, *arguments):
        result = lab.run(host, sys.executable, "-c", script, *arguments, timeout=120)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture
def eventually():
    """Returns the first true result of a function."""

    def wait(function, timeout=60):
        deadline = time.monotonic() + timeout
        while not (result := function()):
            assert time.monotonic() < deadline, "the condition never held"
            time.sleep(0.05)
        return result

    return wait


@pytest.fixture
def intact():
    """Checks that nothing has happened to any connection since the traffic began."""

    def check(traffic):
        report = traffic.report(patience=60)
        assert (report.broken, report.refused, report.corrupted) == (0, 0, 0), report.causes
        assert report.mappings == traffic.baseline.mappings
        assert report.probe_remappings == 0
        assert report.verified > traffic.baseline.verified
        return report

    return check
