"""Tests that take `host` run on the bundled driver, and again on the Click in $CLICK_PREFIX."""

import functools
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ..elements.hosts import Host

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(scope="session")
def compiler(build):
    return build / "bin/flowkeel-c++"


@pytest.fixture(scope="session")
def compiled(compiler, root, tmp_path_factory):
    """The path of a package for a host. Each is compiled once, and may have no warning."""
    recipes = {
        "containers": [PROGRAMS / "containers.cc", "--audit", "-O0"],
        "racers": [PROGRAMS / "racers.cc"],
        "examples": sorted((root / "conf/elements").glob("*.cc")),
    }

    def compile_one(name, package, prefix):
        command = [compiler, *recipes[name], "--click", prefix or "bundled", "-o", package]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
        return package

    @functools.cache
    def compile_all(prefix):
        folder = tmp_path_factory.mktemp("packages")
        with ThreadPoolExecutor() as pool:
            return {name: pool.submit(compile_one, name, folder / f"{name}.uo", prefix) for name in recipes}

    return lambda name, prefix: compile_all(prefix)[name].result()


@pytest.fixture(params=["bundled", "upstream"] if os.environ.get("CLICK_PREFIX") else ["bundled"])
def host(request, driver, build, tmp_path):
    if request.param == "bundled":
        return Host(driver, tmp_path, build / "lib")
    prefix, folder = request.getfixturevalue("package")
    return Host(prefix / "bin/click", tmp_path, folder, prefix)


@pytest.fixture
def require(host, compiled):
    """Puts a package where the host finds it, and returns the statement that loads it."""

    def place(name):
        shutil.copy(compiled(name, host.prefix), host.folder)
        return f"require(package {name});"

    return place
