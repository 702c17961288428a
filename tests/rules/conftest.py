import os
import subprocess
from pathlib import Path

import pytest

from ..elements.hosts import Host
from .linux import Linux


@pytest.fixture(scope="session")
def samples(root):
    """Public rule files that are kept outside the repository."""
    folder = Path(os.environ.get("FLOWKEEL_RULE_SAMPLES", root / "../shared/data/firewall"))
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent; set FLOWKEEL_RULE_SAMPLES to the folder of sample rule files")
    return folder.resolve()


@pytest.fixture(scope="session")
def namespaces():
    if subprocess.run(["unshare", "--user", "--map-root-user", "--net", "true"], check=False).returncode:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "user namespaces are not allowed here"
        )


@pytest.fixture(scope="module")
def linux(namespaces):
    kernel = Linux()
    assert kernel.ready
    yield kernel
    kernel.close()


@pytest.fixture
def host(driver, build, tmp_path):
    return Host(driver, tmp_path, build / "lib")
