"""Types the commands of docs/servers.md on hosts that have only their cables and a management address.

Each host has its own network, name, /var/lib and /etc/default. `systemctl` and `scp` are the scripts in
stand-ins/. The checkout's build takes the place of the package, which `make check-packages` tests.
"""

import os
import re
import shutil
import subprocess
import time
from contextlib import ExitStack
from ipaddress import ip_interface
from pathlib import Path

import pytest

from flowkeel.lab import machine, wiring
from flowkeel.lab.api import Lab
from flowkeel.lab.state import LabState, start_time
from flowkeel.lab.topology import Host, Link, Topology
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

SERVERS = ["s1", "s2", "s3"]
MANAGEMENT = {"s1": "198.19.255.1", "s2": "198.19.255.2", "s3": "198.19.255.3", "you": "198.19.255.9"}
BOOT = """hostname "$0" && cd "$HOME" && for each in var/lib etc/default etc/hosts; do
    mount --bind "$HOSTS/$0/$each" "/$each" || exit; done && exec bash --norc"""
WAITS = ("flowkeel status", "flowkeel verify", "scp ")
"""A person would repeat these until the daemons have caught up."""


@pytest.fixture
def bare(tmp_path):
    """A lab with the page's networks, and no daemon."""

    def port(bridge, address):
        return Link("eth0", bridge, addresses=(ip_interface(f"{address}/24"),))

    cables = [Link("eth1", "lan"), Link("eth2", "wan"), Link("eth3", "fabric")]
    hosts = [Host(name, [port("mgmt", ip), *cables * (name in SERVERS)]) for name, ip in MANAGEMENT.items()]
    hosts += [Host("client", [port("lan", "198.18.1.1")]), Host("server", [port("wan", "198.18.2.1")])]
    topology = Topology(hosts, SERVERS, (), (), None)
    for folder in ("namespaces", "logs"):
        (tmp_path / "lab" / folder).mkdir(parents=True)
    unprivileged = not machine.is_privileged()
    try:
        holder = machine.start_holder(own_user_namespace=unprivileged)
    except machine.NoNamespacesError as error:
        pytest.skip(error.message)
    process = (holder.pid, start_time(holder.pid), unprivileged)
    network = ("198.18.1.1", "198.18.2.1", SERVERS, topology.ports, "eth3")
    with Lab(LabState(tmp_path / "lab", *process, "edge", *network, "", []), holder) as lab:
        wiring.build(lab.state, topology)
        yield lab
        print(*lab.logs().values(), sep="\n")


class Shells:
    """A shell on each host."""

    def __init__(self, lab, root, build, stack):
        self.files = lab.state.directory / "hosts"
        self._lab, self._stack, self._shells = lab, stack, {}
        self._environment = {
            "PATH": f"{Path(__file__).with_name('stand-ins')}:{build}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOSTS": self.files,
            "UNITS": root / "tools/packaging/systemd",
            "PREFIX": build,
        } | {name: value for name, value in os.environ.items() if name == "FLOWKEEL_CLICK"}
        for host in lab.state.ports:
            for folder in ("root", "var/lib/flowkeel", "etc/default"):
                (self.files / host / folder).mkdir(parents=True)
            shutil.copy(root / "tools/packaging/deb/default", self.files / host / "etc/default/flowkeel")
            (self.files / host / "etc/hosts").write_text(
                "".join(f"{ip} {n}\n" for n, ip in MANAGEMENT.items())
            )
            self.log_in(host)

    def log_in(self, host):
        command = self._lab.state.command(
            host, ["unshare", "--mount", "--uts", "sh", "-c", BOOT, host], contained=True
        )
        own = {"HOME": self.files / host / "root", "LOG": self._lab.state.log_file(host)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        shell = subprocess.Popen(command, env=self._environment | own, text=True, **pipes)
        self._shells[host] = self._stack.enter_context(shell)

    def run(self, host, command):
        shell, output = self._shells[host], ""
        print(f'{{ {command}\n}} </dev/null; echo "status: $?"', file=shell.stdin, flush=True)
        while not (line := shell.stdout.readline()).startswith("status: "):
            assert line, output
            output += line.rstrip() + "\n"
        return line == "status: 0\n", output

    def follow(self, section):
        """Each command must succeed, and print what the page shows but for the numbers."""
        blocks = "".join(re.findall(r"```console\n(.*?)```", section, re.DOTALL))
        steps = re.findall(r"^(\w+)\$ (.*)\n((?:(?!\w+\$ ).*\n)*)", blocks, re.MULTILINE)
        assert steps
        for prompt, command, shown in steps:
            pattern = re.sub(r"\d+", r"\\d+", re.escape(shown or "…\n")).replace("…\\\n", "(.*\n)*")
            for host in SERVERS if prompt == "each" else [prompt]:
                deadline = time.monotonic() + 60 * command.startswith(WAITS)
                while not ((result := self.run(host, command))[0] and re.fullmatch(pattern, result[1])):
                    assert time.monotonic() < deadline, f"{host}$ {command}\n{result[1]}"
                    time.sleep(0.5)


def test_the_page_leads_to_a_failover_that_breaks_no_connection(bare, root, build, intact):
    page = (root / "docs/servers.md").read_text()
    sections = {text.partition("\n")[0]: text for text in page.split("\n## ") if "```console" in text}
    with ExitStack() as stack:
        shells = Shells(bare, root, build, stack)
        (shells.files / "you/root/edge.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
        for title in ("The networks", "Start the controller", "Start the agents", "Apply a chain"):
            shells.follow(sections.pop(title))

        with Traffic(bare, connections=20) as traffic:
            bare.crash("s3")
            shells.follow(sections.pop("Cut the power"))
            intact(traffic)
            assert re.search(r"evicted +s3 ", shells.run("you", "flowkeel history")[1])

            wiring.set_links(bare.state, ["s3"], up=True)
            shells.log_in("s3")
            assert shells.run("s3", "systemctl enable --now flowkeel-agent")[0]
            shells.follow(sections.pop("Bring it back"))
            intact(traffic)
        assert list(sections) == ["Install"]

        assert not shells.run("you", "curl -sf http://s1:7641/liveness")[0]
        assert shells.run("you", "curl -sf --cacert .flowkeel/ca.crt https://s1:7641/liveness")[0]
        tab = "source <(flowkeel completion bash); COMP_WORDS=(flowkeel drain s) COMP_CWORD=2"
        offered = shells.run("you", f"{tab}; _flowkeel_completion flowkeel; echo ${{COMPREPLY[@]}}")
        assert offered == (True, "s1 s2 s3\n")
