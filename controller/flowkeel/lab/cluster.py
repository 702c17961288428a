"""A lab with several controllers, which share a three-member etcd. Each has a host of its own."""

from collections.abc import Mapping
from dataclasses import replace
from ipaddress import ip_interface
from pathlib import Path

from flowkeel.client import Client
from flowkeel.endpoints import Endpoint, read_token
from flowkeel.errors import FlowkeelError, InputError, UnavailableError
from flowkeel.lab import machine, wiring
from flowkeel.lab.state import LabState
from flowkeel.lab.topology import Host, Topology
from flowkeel.programs import find_program, python_module

MAX_CONTROLLERS = 5
MEMBERS = ("etcd1", "etcd2", "etcd3")

_CLIENT_PORT, _PEER_PORT = 2379, 2380


def extend(topology: Topology, controllers: int) -> Topology:
    """Adds `controller2` and so on, and etcd's members, to the management network."""
    if not 1 <= controllers <= MAX_CONTROLLERS:
        raise InputError(f"a lab has from 1 to {MAX_CONTROLLERS} controllers, not {controllers}")
    if controllers == 1:
        return topology
    find_program("etcd")
    hosts = {host.name: host for host in topology.hosts}
    if "controller" not in hosts:
        raise InputError("this chain's lab has no controller")
    names = [*(f"controller{number}" for number in range(2, controllers + 1)), *MEMBERS]
    if clashing := hosts.keys() & names:
        raise InputError(f"the lab has its own host called {min(clashing)!r}, so no node can have that name")
    (link,) = hosts["controller"].links
    first = link.addresses[0]
    added = [
        Host(name, [replace(link, addresses=(ip_interface(f"{first.ip - n}/{first.network.prefixlen}"),))])
        for n, name in enumerate(names, 1)
    ]
    return replace(topology, hosts=[*topology.hosts, *added])


def describe(lab: LabState, topology: Topology) -> LabState:
    """Adds the addresses of what `extend` added."""
    added = [host for host in topology.hosts if host.name not in topology.nodes]
    addresses = {h.name: str(h.links[0].addresses[0].ip) for h in added if h.links[0].bridge == "management"}
    if not addresses.keys() >= set(MEMBERS):
        return lab
    controllers = {name: ip for name, ip in addresses.items() if name.startswith("controller")}
    port = lab.agent_endpoint.rpartition(":")[2]
    return replace(
        lab,
        controllers={name: f"{ip}:{port}" for name, ip in controllers.items()},
        etcd={name: addresses[name] for name in MEMBERS},
        agent_endpoint=",".join(f"{ip}:{port}" for ip in controllers.values()),
    )


def start_daemon(lab: LabState, host: str) -> None:
    machine.start_daemon(lab, host, (_etcd_command if host in lab.etcd else _controller_command)(lab, host))


def partition(lab: LabState, first: str, second: str, *, logs_only: bool, one_way: bool) -> None:
    if not lab.etcd:
        raise InputError("the lab has no etcd: start it with --controllers")
    known = [*lab.controllers, *lab.etcd]
    if first == second or logs_only or not {first, second} <= {"etcd", *known}:
        raise InputError(f"give two nodes; or, without --logs-only, two of {', '.join(known)} and etcd")
    senders, receivers = (list(lab.etcd) if name == "etcd" else [name] for name in (first, second))
    paths = [(sender, receiver) for sender in senders for receiver in receivers]
    wiring.cut(lab, paths if one_way else [*paths, *((to, by) for by, to in paths)], logs_only=False)


def _controller_command(lab: LabState, host: str) -> list[str]:
    directory = lab.directory / "hosts" / host
    directory.mkdir(mode=0o700, exist_ok=True)
    for token in lab.controller_directory.glob("*.token"):
        if not (directory / token.name).exists():
            (directory / token.name).hardlink_to(token)
    members = ",".join(f"{ip}:{_CLIENT_PORT}" for ip in lab.etcd.values())
    return python_module(
        "flowkeel",
        *("controller", "--name", host, "--data-dir", str(directory)),
        *("--listen", f"unix:{lab.api_sockets[host]}", "--agent-listen", lab.controllers[host]),
        *("--store", f"etcd://{members}?plaintext=yes"),
    )


def _etcd_command(lab: LabState, host: str) -> list[str]:
    peers = {name: f"http://{ip}:{_PEER_PORT}" for name, ip in lab.etcd.items()}
    return member_command(
        host, lab.directory / "hosts" / host, f"http://{lab.etcd[host]}:{_CLIENT_PORT}", peers
    )


def member_command(name: str, data_dir: Path, url: str, peers: Mapping[str, str]) -> list[str]:
    return [
        find_program("etcd"),
        *("--name", name, "--data-dir", str(data_dir), "--logger", "zap", "--log-level", "warn"),
        *("--listen-client-urls", url, "--advertise-client-urls", url),
        *("--listen-peer-urls", peers[name], "--initial-advertise-peer-urls", peers[name]),
        *("--initial-cluster", ",".join(f"{peer}={address}" for peer, address in peers.items())),
        *("--pre-vote", "--auto-compaction-retention", "1h"),
    ]


def client_of(lab: LabState, host: str, timeout: float = 5) -> Client:
    """Asks one controller only."""
    token = read_token(lab.controller_directory / "api.token")
    return Client(Endpoint(path=lab.api_sockets[host]), token, timeout)


def leader(lab: LabState) -> str:
    for host in lab.api_sockets:
        try:
            client_of(lab, host).status()
        except FlowkeelError:
            continue
        return host
    raise UnavailableError("no controller leads")
