"""Tests that take `server` run on the bundled driver, and again on the Click in $CLICK_PREFIX."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from ..driver.conftest import eventually, packets, start  # noqa: F401 (fixtures)
from ..driver.test_devices import network  # noqa: F401


class Server:
    """The three commands, with a run directory of their own."""

    def __init__(self, commands, folder, host_options=()):
        self.commands = commands
        self.folder = folder
        self.host_options = host_options
        self.prefix = ()
        # Too long for a socket's address.
        self.run_dir = folder / ("run directory " * 9).strip()

    def command(self, name, *arguments):
        return [*self.prefix, self.commands / name, "--run-dir", self.run_dir, *map(str, arguments)]

    def run(self, name, *arguments, **options):
        options = {"cwd": self.folder, "input": ""} | options
        result = subprocess.run(
            self.command(name, *arguments),
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
            **options,
        )
        assert "Traceback" not in result.stderr
        return result

    def install(self, *arguments, status=0, **options):
        """Returns the messages."""
        result = self.run("click-install", *self.host_options, *arguments, **options)
        assert result.returncode == status, result.stderr
        return result.stderr

    def read(self, handler):
        result = self.run("flowkeel-handler", handler)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def uninstall(self):
        assert self.run("click-uninstall").returncode == 0

    def routers(self):
        """The processes that have the run directory's graph on their command line."""
        graph = os.fsencode(self.run_dir / "private/router.click")
        found = []
        for words in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if graph in words.read_bytes():
                    found.append(int(words.parent.name))
        return found


@pytest.fixture
def bundled_server(build, driver, tmp_path):
    server = Server(build / "bin", tmp_path)
    yield server
    server.uninstall()


@pytest.fixture
def upstream_server(bundled_server, package):
    prefix, folder = package
    bundled_server.host_options = ("--click-prefix", prefix, "-C", folder)
    return bundled_server


@pytest.fixture(params=["bundled", "upstream"] if os.environ.get("CLICK_PREFIX") else ["bundled"])
def server(request):
    return request.getfixturevalue(f"{request.param}_server")
