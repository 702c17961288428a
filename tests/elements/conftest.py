"""Every test that takes `host` runs on the bundled driver, and again on the Click in $CLICK_PREFIX."""

import os
from pathlib import Path

import pytest

from .differential import StockHost
from .hosts import Host
from .pair import Pair, RollbackPair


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


@pytest.fixture
def stock_upstream(tmp_path):
    """The upstream host with only its own elements."""
    if not os.environ.get("CLICK_PREFIX"):
        pytest.skip("set CLICK_PREFIX to an installed Click or FastClick to compare the driver with it")
    prefix = Path(os.environ["CLICK_PREFIX"]).resolve()
    return StockHost(prefix / "bin" / "click", tmp_path, prefix / "lib", prefix)


@pytest.fixture(params=["bundled", "stock_upstream"] if os.environ.get("CLICK_PREFIX") else ["bundled"])
def stock(request):
    """Like `host`, for tests of the standard elements, which need no package."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def captures(root):
    """Public captures that are kept outside the repository."""
    folder = Path(os.environ.get("FLOWKEEL_CAPTURES", root / "../shared/data/captures"))
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent; set FLOWKEEL_CAPTURES to the folder of sample captures")
    return folder.resolve()


@pytest.fixture(params=["chain", "rollback"])
def protected(request, host):
    """Starts one function on n2. Returns the pair, and a function after which n1 has taken over."""
    rollback = request.param == "rollback"
    with (RollbackPair if rollback else Pair)(host) as pair:

        def replay():
            pair.routers["n2"].process.kill()
            pair.appoint(2, ("n1", 1), ("n1", 2))
            status = pair.routers["n1"].status()
            assert status["logger"]["duplicates"] > 0
            assert status["logger"]["diverged"] == status["master"]["diverged"] == 0

        def start(name, element, preamble=""):
            pair.start(f"{preamble}{name} :: {element};", [name])
            if not rollback:
                pair.deploy("n2")
                return pair, lambda: pair.crash_and_promote("n2")
            # No snapshot follows, so the backup replays it all, with the configuration that it has by then.
            pair.appoint(1, ("n1", 1), ("n2", 1), 60_000)
            return pair, replay

        yield start
