"""The usual Linux failover, tuned for speed: two nftables firewalls with keepalived and conntrackd."""

from ipaddress import IPv4Address, IPv4Interface
from pathlib import Path
from string import Template

from flowkeel.bench import namespaces
from flowkeel.bench.context import Context
from flowkeel.bench.namespaces import program, wait
from flowkeel.bench.outage import CONNECTIONS, Outage, Watch, cut_power
from flowkeel.lab import machine
from flowkeel.lab.api import Lab
from flowkeel.lab.topology import Host, Link, Topology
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
    conntrackd, keepalived = program("conntrackd"), program("keepalived")
    with namespaces.network(context.scratch / "pair", _topology()) as lab:
        for host in _NUMBERS:
            _start_firewall(lab, host, conntrackd)
        _start_vrrp(lab, _ACTIVE, keepalived, misses)
        wait(lab, lambda: _has_taken_over(lab, _ACTIVE), "the first firewall to take the addresses")
        with Traffic(lab, connections=CONNECTIONS) as traffic:
            wait(lab, lambda: _states(lab, _STANDBY) >= CONNECTIONS, "conntrackd to copy the connections")
            # Only now can it fail over, just as Flowkeel's failover is paused during set-up.
            _start_vrrp(lab, _STANDBY, keepalived, misses)
            watch = Watch(traffic, lambda: _has_taken_over(lab, _STANDBY))
            cut_power(lab, _ACTIVE)
            wait(lab, lambda: _has_taken_over(lab, _STANDBY), "the standby to take over")
            return watch.finish()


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
    wait(lab, Path(f"{_stem(lab, host)}.sock").exists, "conntrackd to start")


def _start_vrrp(lab: Lab, host: str, keepalived: str, misses: int) -> None:
    file = _configuration(lab, host, "keepalived.conf", priority=255 - _NUMBERS[host], misses=misses)
    options = ["--dont-fork", "--vrrp", "--log-console", "--no-syslog", f"--use-file={file}"]
    options += [f"--pid={_stem(lab, host)}.pid", f"--vrrp_pid={_stem(lab, host)}.vrrp.pid"]
    machine.start_daemon(lab.state, host, [keepalived, *options])
    wait(lab, lambda: "Entering BACKUP STATE" in lab.logs()[host], "keepalived to start")


def _has_taken_over(lab: Lab, host: str) -> bool:
    return "Entering MASTER STATE" in lab.logs()[host]


def _states(lab: Lab, host: str) -> int:
    return int(lab.run(host, "cat", f"{_CONNTRACK}count").stdout or 0)
