"""Every test that takes `host` runs on the bundled driver, and again on the Click in $CLICK_PREFIX."""

import os
import subprocess
from pathlib import Path

import pytest

from .hosts import Host


@pytest.fixture(scope="session")
def package(root, build):
    """The upstream host's prefix, and the folder of the package built for it."""
    if not os.environ.get("CLICK_PREFIX"):
        pytest.skip("set CLICK_PREFIX to an installed Click or FastClick to test the package on it")
    prefix = Path(os.environ["CLICK_PREFIX"]).resolve()
    folder = build / f"package-{prefix.name}"
    places = [f"BUILD={os.path.relpath(build, root)}", f"PACKAGE_DIR={os.path.relpath(folder, root)}"]
    subprocess.run(["make", "package", f"WITH_CLICK={prefix}", *places], cwd=root, check=True)
    return prefix, folder


@pytest.fixture
def upstream(package, tmp_path):
    prefix, folder = package
    return Host(prefix / "bin" / "click", tmp_path, folder, prefix)


@pytest.fixture
def bundled(driver, build, tmp_path):
    return Host(driver, tmp_path, build / "lib")


# With no upstream host, the tests that take `upstream` report the skip for all.
@pytest.fixture(params=["bundled", "upstream"] if os.environ.get("CLICK_PREFIX") else ["bundled"])
def host(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def captures(root):
    """Public captures that are kept outside the repository."""
    folder = Path(os.environ.get("FLOWKEEL_CAPTURES", root / "../shared/data/captures"))
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent; set FLOWKEEL_CAPTURES to the folder of sample captures")
    return folder.resolve()
