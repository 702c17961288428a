"""These tests share a machine that may stall any process, so a false alarm can move roles at any moment.

They read roles just before acting, and assert nothing about time.
"""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import pytest
import yaml

from flowkeel.agent.control_socket import ControlSocket
from flowkeel.agent.process import CONTROL_FILE


@pytest.fixture
def upstream(request):
    """With FAILOVER_HOST=upstream, labs run on the host in $CLICK_PREFIX. Its prefix and package folder."""
    return request.getfixturevalue("package") if os.environ.get("FAILOVER_HOST") == "upstream" else None


@pytest.fixture
def start_lab(start_lab, upstream):
    """Upstream's routers need several times the CPU, so a lab of them on few cores raises false alarms."""
    return partial(start_lab, click=upstream[0], profile="relaxed") if upstream else start_lab


@pytest.fixture
def compile_element(root, build, upstream, tmp_path):
    """Makes NAME.uo of a source file, for the host that labs run on unless it is only for the bundled one."""

    def run(source, name, *, bundled=False):
        flags, library = [f"-I{root}", f"-I{root}/driver/include"], build / "lib"
        if upstream and not bundled:
            prefix, library = upstream
            flags = ["-isystem", prefix / "include", "-DHAVE_CONFIG_H", "-DCLICK_USERLEVEL"]
            flags += subprocess.check_output(["pkg-config", "--cflags", "libdpdk"], text=True).split()
        compiler = [os.environ.get("CXX", "g++"), "-std=c++20", "-shared", "-fPIC", f"-I{root}/lib", *flags]
        subprocess.run(
            [*compiler, source, f"-L{library}", "-lflowkeel", "-o", tmp_path / f"{name}.uo"], check=True
        )

    return run


@pytest.fixture
def lab(start_lab, root):
    return start_lab(root / "conf/edge.yaml")


@pytest.fixture
def relaxed(start_lab, root, tmp_path):
    """Starts a variant of conf/edge.yaml whose detection is slow, so that false alarms are rare."""

    def start(*functions, failures=1, nodes=(), protection=(), keys=(), **options):
        chain = yaml.safe_load((root / "conf/edge.yaml").read_text())
        known = {function["name"]: function for function in chain["functions"]}
        chain["functions"] = [known[f] if isinstance(f, str) else f for f in functions or known]
        chain["protection"] = {"failures": failures, "profile": "relaxed", **dict(protection)}
        chain.update(keys)
        if nodes:
            chain["nodes"] = list(nodes)
        shutil.copy(root / "conf/edge.rules", tmp_path)
        (tmp_path / "chain.yaml").write_text(json.dumps(chain))
        return start_lab(tmp_path / "chain.yaml", **options)

    return start


@pytest.fixture
def router_pid():
    """The process of a node's router, or None between two runs."""

    def find(lab, node):
        for pid in lab.processes(node):
            with suppress(OSError):
                if b"router.click" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    return pid
        return None

    return find


@pytest.fixture
def router_status():
    """What a node's router itself says, whatever the controller believes. None if it is not running."""

    async def ask(lab, node):
        for path in lab.state.directory.glob(f"hosts/{node}/routers/*/{CONTROL_FILE}"):
            with (
                suppress(FileNotFoundError, ConnectionError),
                closing(await ControlSocket.open(path)) as control,
            ):
                await control.greet()
                return json.loads(await control.read("node.status"))
        return None

    return lambda lab, node: asyncio.run(asyncio.wait_for(ask(lab, node), 60))


@pytest.fixture
def background():
    """Starts a command on a lab's host for the rest of the test."""
    with ExitStack() as stack:

        def start(lab, host, *argv):
            pipe = subprocess.PIPE
            process = subprocess.Popen(
                lab.command(host, [*map(str, argv)]), stdin=pipe, stdout=pipe, text=True
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def command(flowkeel):
    def run(lab, *arguments, status=0):
        result = flowkeel(*arguments, FLOWKEEL_LAB=str(lab.state.directory))
        assert result.returncode == status, result.stdout + result.stderr
        return json.loads(result.stdout) if "--json" in arguments else result.stdout + result.stderr

    return run


@pytest.fixture
def numbered_udp(background):
    """Checks that every datagram sent meanwhile, in either direction, arrives once and in order."""

    def ask(process):
        print(file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    @contextmanager
    def run(lab):
        assert lab.run("client", "ping", "-c1", "-w30", lab.server).returncode == 0  # Fills the ARP caches.
        ends = []
        for role in ("server", "client"):
            script = str(Path(__file__).with_name("numbered.py"))
            ends.append(background(lab, role, sys.executable, script, role, lab.server))
            assert ends[-1].stdout.readline()
        yield
        time.sleep(0.1)
        counts = [ask(end) for end in ends]
        deadline = time.monotonic() + 5
        for end, sent in zip(ends, reversed(counts), strict=True):
            while sum(map(len, received := ask(end))) < sum(sent) and time.monotonic() < deadline:
                time.sleep(0.05)
            for numbers, count in zip(received, sent, strict=True):
                assert count > 10
                assert sorted(set(range(count)) - set(numbers)) == [], "lost"
                assert len(numbers) == count, "duplicated"
                assert [n for place, n in enumerate(numbers) if n != place] == [], "reordered"

    return run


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
    """Checks that nothing has happened to any connection, of the first ones or the `added` ones."""

    def check(traffic, added=0):
        report = traffic.report(patience=60)
        assert (report.broken, report.refused, report.corrupted) == (0, 0, 0), report.causes
        assert report.mappings.items() >= traffic.baseline.mappings.items()
        assert len(set(report.mappings.values())) == report.open == traffic.baseline.open + added
        assert report.probe_remappings == 0
        assert report.verified > traffic.baseline.verified
        return report

    return check
