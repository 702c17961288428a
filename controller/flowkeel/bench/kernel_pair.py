"""The usual Linux failover, tuned for speed: two nftables firewalls with keepalived and conntrackd."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ipaddress import IPv4Address, IPv4Interface
from pathlib import Path
from string import Template

from flowkeel.bench.context import Context
from flowkeel.bench.outage import CONNECTIONS, Outage, Watch, cut_power
from flowkeel.bench.runs import CannotRunError
from flowkeel.errors import FlowkeelError
from flowkeel.lab import machine, wiring
from flowkeel.lab.api import Lab
from flowkeel.lab.state import LabState, start_time
from flowkeel.lab.topology import Host, Link, Topology
from flowkeel.programs import find_program
from flowkeel.traffic.api import Traffic

STANDARD_MISSES = 3
"""Adverts that VRRP says a standby must miss before it takes over."""

_TEMPLATES = Path(__file__).with_name("kernel")
_NETWORKS = {"lan": "198.18.1", "wan": "198.18.2", "sync": "198.18.3"}
_ACTIVE, _STANDBY = "fw1", "fw2"
_NUMBERS = {_ACTIVE: 1, _STANDBY: 2}
_END_HOST, _VIRTUAL = 10, 254
_CONNTRACK = "/proc/sys/net/netfilter/nf_conntrack_"
_CONNTRACK_SETTINGS = {
    "events": 1,
    "tcp_be_liberal": 1,  # TCP windows are not replicated, so they must not be enforced.
    "tcp_loose": 0,  # As in Flowkeel, a connection with no state is not taken up in mid-stream.
}


def run(context: Context, misses: int = STANDARD_MISSES) -> Outage:
    conntrackd, keepalived = _program("conntrackd"), _program("keepalived")
    with _network(context.scratch / "pair") as lab:
        for host in _NUMBERS:
            _start_firewall(lab, host, conntrackd)
        _start_vrrp(lab, _ACTIVE, keepalived, misses)
        _wait(lab, lambda: _has_taken_over(lab, _ACTIVE), "the first firewall to take the addresses")
        with Traffic(lab, connections=CONNECTIONS) as traffic:
            _wait(lab, lambda: _states(lab, _STANDBY) >= CONNECTIONS, "conntrackd to copy the connections")
            # Only now can it fail over, just as Flowkeel's failover is paused during set-up.
            _start_vrrp(lab, _STANDBY, keepalived, misses)
            watch = Watch(traffic, lambda: _has_taken_over(lab, _STANDBY))
            cut_power(lab, _ACTIVE)
            _wait(lab, lambda: _has_taken_over(lab, _STANDBY), "the standby to take over")
            return watch.finish()


def _program(name: str) -> str:
    try:
        return find_program(name)
    except FlowkeelError:
        raise CannotRunError(f"{name} is missing; `make bench` installs it") from None


def _address(network: str, number: int) -> IPv4Address:
    return IPv4Address(f"{_NETWORKS[network]}.{number}")


def _topology() -> Topology:
    def link(interface: str, network: str, number: int) -> Link:
        return Link(interface, network, addresses=(IPv4Interface((_address(network, number), 24)),))

    hosts = [
        Host(name, [link(network, network, number) for network in _NETWORKS], forwards=True)
        for name, number in _NUMBERS.items()
    ]
    hosts += [
        Host(name, [link("eth0", network, _END_HOST)], (_address(network, _VIRTUAL),))
        for name, network in (("client", "lan"), ("server", "wan"))
    ]
    no_controller = IPv4Address(0)
    client, server = ((_address(network, _END_HOST),) for network in ("lan", "wan"))
    return Topology(hosts, [*_NUMBERS], client, server, no_controller)


@contextmanager
def _network(directory: Path) -> Iterator[Lab]:
    """The same namespaces, veths and bridges as a lab has, with none of Flowkeel's daemons."""
    topology = _topology()
    for folder in ("namespaces", "hosts", "logs"):
        (directory / folder).mkdir(parents=True, exist_ok=True)
    rootless = not machine.is_privileged()
    holder = machine.start_holder(own_user_namespace=rootless)
    state = LabState(
        directory=directory,
        pid=holder.pid,
        started=start_time(holder.pid),
        own_user_namespace=rootless,
        chain="",
        client=str(topology.client[0]),
        server=str(topology.server[0]),
        nodes=topology.nodes,
        ports=topology.ports,
        fabric="sync",
        agent_endpoint="",
        agent_options=[],
    )
    with Lab(state, holder) as lab:
        wiring.build(state, topology)
        yield lab


def _configuration(lab: Lab, host: str, name: str, **more: object) -> str:
    """Fills in a template for one firewall, and returns the file's path."""
    own, stem = _NUMBERS[host], _stem(lab, host)
    template = Template((_TEMPLATES / name).read_text())
    path = Path(f"{stem}.{name}")
    path.write_text(template.substitute(_NETWORKS, own=own, peer=3 - own, stem=stem, **more))
    return str(path)


def _stem(lab: Lab, host: str) -> Path:
    return lab.state.directory / "hosts" / host


def _start_firewall(lab: Lab, host: str, conntrackd: str) -> None:
    machine.run(lab.state, host, ["nft", "-f", _configuration(lab, host, "rules.nft")])
    settings = (f"echo {value} >{_CONNTRACK}{name}" for name, value in _CONNTRACK_SETTINGS.items())
    machine.run(lab.state, host, ["sh", "-ec", "; ".join(settings)])
    file = _configuration(
        lab, host, "conntrackd.conf", root_only="# " if lab.state.own_user_namespace else ""
    )
    machine.start_daemon(lab.state, host, [conntrackd, "-C", file])
    _wait(lab, Path(f"{_stem(lab, host)}.sock").exists, "conntrackd to start")


def _start_vrrp(lab: Lab, host: str, keepalived: str, misses: int) -> None:
    file = _configuration(lab, host, "keepalived.conf", priority=255 - _NUMBERS[host], misses=misses)
    options = ["--dont-fork", "--vrrp", "--log-console", "--no-syslog", f"--use-file={file}"]
    options += [f"--pid={_stem(lab, host)}.pid", f"--vrrp_pid={_stem(lab, host)}.vrrp.pid"]
    machine.start_daemon(lab.state, host, [keepalived, *options])
    _wait(lab, lambda: "Entering BACKUP STATE" in lab.logs()[host], "keepalived to start")


def _has_taken_over(lab: Lab, host: str) -> bool:
    return "Entering MASTER STATE" in lab.logs()[host]


def _states(lab: Lab, host: str) -> int:
    return int(lab.run(host, "cat", f"{_CONNTRACK}count").stdout or 0)


def _wait(lab: Lab, condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 15
    while not condition():
        if time.monotonic() > deadline:
            logs = (f"{host}: {' / '.join(log.splitlines()[-2:])}" for host, log in lab.logs().items())
            raise FlowkeelError(f"gave up waiting for {what} ({'; '.join(logs)})")
        time.sleep(0.02)
