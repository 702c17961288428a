"""Tests that take `host` run on the bundled driver, and again on the Click in $CLICK_PREFIX."""

import functools
import shutil
import subprocess
from pathlib import Path

import pytest

from ..elements.conftest import bundled, captures, host, protected, upstream
from ..elements.hosts import Host

__all__ = ["bundled", "captures", "host", "protected", "upstream"]


class WithFlows(Host):
    def command(self, graph, *options, **keywords):
        return super().command(f"require(package flows); {graph}", *options, **keywords)


@pytest.fixture(scope="session")
def flows_package(build, root, tmp_path_factory):
    """The examples in conf/flows, and StreamDump."""

    @functools.cache
    def compile_for(prefix):
        package = tmp_path_factory.mktemp("packages") / "flows.uo"
        sources = [*sorted((root / "conf/flows").glob("*.cc")), Path(__file__).with_name("streamdump.cc")]
        command = [build / "bin/flowkeel-c++", *sources, "--click", prefix or "bundled", "-o", package]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
        return package

    return compile_for


@pytest.fixture
def flows(host, flows_package):
    shutil.copy(flows_package(host.prefix), host.folder)
    return WithFlows(**vars(host))
