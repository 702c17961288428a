"""Fixtures and rules shared by every pytest suite."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    """Slow tests are deselected, because a skip says that the machine lacks something and can fail CI."""
    if not config.getoption("slow"):
        slow = [item for item in items if item.get_closest_marker("slow")]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if item not in slow]


def pytest_configure():
    """A background job ignores SIGINT, and so would the commands that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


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


@pytest.fixture(scope="session")
def package(root, build):
    """The upstream host's prefix, and the folder of the package built for it."""
    if not os.environ.get("CLICK_PREFIX"):
        pytest.skip("set CLICK_PREFIX to an installed Click or FastClick to test the package on it")
    prefix = Path(os.environ["CLICK_PREFIX"]).resolve()
    folder = build / f"package-{prefix.name}"
    places = [f"BUILD={os.path.relpath(build, root)}", f"PACKAGE_DIR={os.path.relpath(folder, root)}"]
    # Parallel workers take turns, or one would relink the package while another loads it.
    lock = ["flock", build / "package.lock"]
    subprocess.run([*lock, "make", "package", f"WITH_CLICK={prefix}", *places], cwd=root, check=True)
    return prefix, folder


@pytest.fixture
def flowkeel(tmp_path):
    """Runs the command, out of sight of any lab or controller that the developer has running."""

    def run(*arguments, **environment):
        inherited = {name: value for name, value in os.environ.items() if name != "FLOWKEEL_API"}
        result = subprocess.run(
            [sys.executable, "-m", "flowkeel", *map(str, arguments)],
            env=inherited | {"FLOWKEEL_LAB": str(tmp_path / "lab")} | environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert "Traceback" not in result.stderr
        assert "internal error" not in result.stderr
        return result

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A CI machine that cannot run the lab must not look like one on which failover works."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true" and item.get_closest_marker("failover"):
        report.outcome = "failed"
        report.longrepr = f"a failover test may not be skipped in CI: {report.longrepr}"
    return report


@pytest.fixture
def complete(build):
    """What bash offers for the last word of a line."""

    def run(line, **environment):
        script = """source <(flowkeel completion bash)
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _flowkeel_completion flowkeel; echo "${COMPREPLY[@]}" """
        inherited = {name: value for name, value in os.environ.items() if name != "FLOWKEEL_API"}
        inherited["PATH"] = f"{build}/bin:{os.environ['PATH']}"
        command = ["bash", "-c", script, "bash", *line.split(" ")]
        return subprocess.check_output(command, env=inherited | environment, text=True, timeout=60).split()

    return run


@pytest.fixture
def schemathesis(tmp_path):
    """Sends an API seeded requests, good and bad, made from its OpenAPI document. Returns the report."""

    def run(url, token, *options, parameters=()):
        checks = ["not_a_server_error", "ignored_auth", "unsupported_method"]
        checks += [f"{part}_conformance" for part in ("status_code", "content_type", "response_schema")]
        # The event stream must end.
        fixed = {"query.seconds": 0, **dict(parameters)}
        settings = "".join(f"{json.dumps(name)} = {json.dumps(value)}\n" for name, value in fixed.items())
        (tmp_path / "schemathesis.toml").write_text(f"[parameters]\n{settings}")
        command = [Path(sys.prefix) / "bin/schemathesis", "run", f"{url}/api/v1/openapi.json", "--no-color"]
        command += ["--header", f"Authorization: Bearer {token}", "--checks", ",".join(checks), *options]
        command += ["--seed", os.environ.get("API_SEED", "1"), "--phases", "examples,coverage,fuzzing"]
        command += ["--max-examples", os.environ.get("API_EXAMPLES", "10")]
        command += ["--generation-database", "none", "--suppress-health-check", "all"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        print(result.stdout)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture
def dashboard():
    """Runs `flowkeel dashboard`, and gives its URL."""

    @contextmanager
    def run(**environment):
        inherited = {name: value for name, value in os.environ.items() if name != "FLOWKEEL_API"}
        command = [sys.executable, "-m", "flowkeel", "dashboard", "--port", "0", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=inherited | environment, **pipes) as process:
            try:
                yield json.loads(process.stdout.readline())["url"]
            finally:
                process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)

    return run


@pytest.fixture
def page(tmp_path, monkeypatch):
    """Headless Chromium, which can reach only 127.0.0.1."""
    from selenium import webdriver

    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.fail("install chromium and chromium-driver, as `make check` does", pytrace=False)
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (
        "--headless",
        "--no-sandbox",  # Its sandbox does not run as root.
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-component-update",
        "--remote-debugging-pipe",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={tmp_path}/chromium",
    ):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        size = {"width": 1200, "height": 750, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        yield Page(browser)
        # A script's fault, or something that the content security policy stopped.
        faults = [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]
        assert [entry for entry in faults if entry["source"] != "network"] == []


class Page:
    def __init__(self, browser):
        self.browser = browser

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        """Of the matching elements that can be seen."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((each) => each.checkVisibility()).map((each) => each.textContent)"""
        return self.browser.execute_script(script, selector)

    def wait(self, selector, pattern):
        """Until all the text of some such element matches."""
        deadline = time.monotonic() + 60
        while not any(re.fullmatch(pattern, text) for text in self.texts(selector)):
            assert time.monotonic() < deadline, f"no {selector} is {pattern!r}:\n{self.find('body').text}"
            time.sleep(0.1)
