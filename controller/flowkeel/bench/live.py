"""Kernel TCP through one NAT between veths: the bundled driver, Click and nftables."""

import json
from collections.abc import Iterator
from functools import partial
from ipaddress import IPv4Address, IPv4Interface
from pathlib import Path

from flowkeel.bench import namespaces
from flowkeel.bench.context import Context
from flowkeel.bench.results import Result, Target
from flowkeel.bench.runs import Contender, alternate
from flowkeel.errors import FlowkeelError
from flowkeel.lab import machine
from flowkeel.lab.api import Lab
from flowkeel.lab.topology import Host, Link, Topology

RUNS = 5
SECONDS = 2
TARGET = Target("ratio", ">=", 1)

_CLIENT, _INSIDE = IPv4Interface("198.18.1.10/24"), IPv4Interface("198.18.1.254/24")
_SERVER, _OUTSIDE = IPv4Interface("198.18.2.10/24"), IPv4Interface("198.18.2.254/24")
_OFFLOADS = [word for name in ("tx", "rx", "sg", "tso", "gso", "gro") for word in (name, "off")]

_GRAPH = f"""
elementclass Side {{ $device, $address |
  FromDevice($device, BURST 32) -> kinds :: Classifier(12/0806 20/0001, 12/0806 20/0002, 12/0800);
  out :: Queue(4096) -> ToDevice($device, BURST 32);
  kinds[0] -> ARPResponder($address $device:eth) -> out;
  kinds[1] -> [1]arp :: ARPQuerier($address, $device:eth) -> out;
  kinds[2] -> Strip(14) -> CheckIPHeader(CHECKSUM true) -> output;
  input -> DecIPTTL -> arp;
}}
inside :: Side(lan, {_INSIDE.ip});
outside :: Side(wan, {_OUTSIDE.ip});
nat :: IPRewriter(pattern {_OUTSIDE.ip} 1024-65535 - - 0 1, drop);
inside -> nat -> outside -> [1]nat[1] -> inside;
"""
_RULES = """
table ip nat {
    chain out { type nat hook postrouting priority srcnat; oifname "wan" masquerade; }
}
"""


def measure(context: Context) -> Iterator[Result]:
    context.say("TCP through one NAT")
    ours = Contender("flowkeel-click", partial(run, context, context.driver))
    click = Contender("Click", lambda: run(context, context.need_click()))
    kernel = Contender("nftables", partial(run, context, None))
    alternate(context.runs or RUNS, context.say, ours, click, kernel)
    for name, other, target in (("click", click, TARGET), ("nftables", kernel, None)):
        title = f"TCP through one NAT between veths, against {other.label}"
        yield Result(
            f"live.{name}", title, ours.figure("Gbit/s", float), other.figure("Gbit/s", float), target
        )


def run(context: Context, program: Path | None, seconds: int = SECONDS) -> float:
    """Gbit/s through a Click driver or, with no `program`, through the kernel."""
    iperf, topology = namespaces.program("iperf3"), _topology(kernel=program is None)
    with namespaces.network(context.scratch / "live", topology) as lab:
        for host in topology.hosts:
            for link in host.links:
                machine.run(lab.state, host.name, ["ip", "link", "set", link.interface, "up"])
                machine.run(lab.state, host.name, ["ethtool", "--offload", link.interface, *_OFFLOADS])
        if program:
            machine.start_daemon(lab.state, "nat", [str(program), "-e", _GRAPH])
        else:
            machine.run(lab.state, "nat", ["nft", "-f", "-"], _RULES)
        machine.start_daemon(lab.state, "server", [iperf, "--server", "--forceflush"])
        namespaces.wait(lab, lambda: "listening" in lab.logs()["server"], "iperf3 to start")
        return _transfer(lab, iperf, seconds)


def _transfer(lab: Lab, iperf: str, seconds: int) -> float:
    options = ["--json", "--omit=1", f"--time={seconds}", "--connect-timeout=10000"]
    report = json.loads(lab.run("client", iperf, f"--client={lab.server}", *options).stdout or "{}")
    if "sum_received" not in report.get("end", ()):
        raise FlowkeelError(f"iperf3 failed: {report.get('error')} {lab.logs().get('nat', '')}".strip())
    if f"Accepted connection from {_OUTSIDE.ip}," not in lab.logs()["server"]:
        raise FlowkeelError("the server did not see the NAT's address")
    return float(report["end"]["sum_received"]["bits_per_second"]) / 1e9


def _topology(*, kernel: bool) -> Topology:
    sides = (("lan", _INSIDE), ("wan", _OUTSIDE))
    links = [Link(side, side, addresses=(address,) if kernel else ()) for side, address in sides]
    hosts = [
        Host("nat", links, forwards=kernel),
        Host("client", [Link("eth0", "lan", addresses=(_CLIENT,))], (_INSIDE.ip,)),
        Host("server", [Link("eth0", "wan", addresses=(_SERVER,))]),
    ]
    return Topology(hosts, ["nat"], (_CLIENT.ip,), (_SERVER.ip,), IPv4Address(0))
