"""Builds a planned network, and breaks and mends its links."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from flowkeel.errors import FlowkeelError
from flowkeel.lab import machine
from flowkeel.lab.state import SWITCH, LabState
from flowkeel.lab.topology import Host, Topology
from flowkeel.programs import find_program

# Byte 1 of a fabric frame's UDP payload holds its flags, and bit 0 says that it carries log bytes.
_CARRIES_LOGS = "ip protocol udp @th,72,8 & 1 == 1"
_FAULTS = """
table bridge faults {
    chain forward { type filter hook forward priority 0; }
    chain loss { type filter hook forward priority 1; }
}
"""
_LOSS_STEPS = 1_000_000
_SYSCTL = (
    'for setting; do file=/proc/sys/${setting%=*}; test ! -e "$file" || echo "${setting#*=}" >"$file"; done'
)
_EVERYWHERE = {4: "0.0.0.0/0", 6: "::/0"}
_NO_IPV6 = "net/ipv6/conf/default/disable_ipv6=1"


def build(lab: LabState, topology: Topology) -> None:
    script = 'unshare=$1; shift; for file; do : >"$file" && "$unshare" --net="$file" true || exit; done'
    mount_points = [str(lab.mount_point(host.name)) for host in topology.hosts]
    machine.run(
        lab, SWITCH, ["sh", "-c", script, "sh", find_program("unshare"), *mount_points], contained=True
    )
    _set(
        lab, SWITCH, _NO_IPV6, *(f"net/bridge/bridge-nf-call-{kind}tables=0" for kind in ("ip", "ip6", "arp"))
    )
    # `ip -batch` splits lines at spaces, which the lab's directory may contain.
    batch = ["sh", "-c", 'cd "$1" && exec "$2" -batch -', "sh", str(lab.directory), find_program("ip")]
    machine.run(lab, SWITCH, batch, _lines(_switch_commands(topology)), contained=True)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda host: _configure(lab, host), topology.hosts))


def finish_packets_for(lab: LabState, nodes: Iterable[str]) -> None:
    """Only the bundled driver's packet sockets take unfinished checksums and GSO frames."""
    for node in nodes:
        for port in lab.ports[node].values():
            machine.run(lab, SWITCH, ["ethtool", "--offload", port, "tx", "off", "tso", "off", "gso", "off"])


def set_links(lab: LabState, hosts: Iterable[str], *, up: bool) -> None:
    ports = [port for host in hosts for port in lab.ports[host].values()]
    commands = (f"link set dev {port} {'up' if up else 'down'}" for port in ports)
    machine.run(lab, SWITCH, ["ip", "-batch", "-"], _lines(commands))


def cut(lab: LabState, paths: Iterable[tuple[str, str]], *, logs_only: bool) -> None:
    """Drops the frames of each (sender, receiver): on the fabric, if they are nodes."""

    def port(host: str) -> str:
        return lab.ports[host][lab.fabric if host in lab.nodes else "eth0"]

    def path(sender: str, receiver: str) -> str:
        (bridge, number), other = port(sender).split("-"), port(receiver).split("-")[0]
        source = f'iif "{port(sender)}"' if bridge == other else f"ether saddr {_ether(0, int(number))}"
        return f'{source} oif "{port(receiver)}"'

    match = _CARRIES_LOGS if logs_only else ""
    rules = (f"add rule bridge faults forward {path(*each)} {match} drop" for each in paths)
    machine.run(lab, SWITCH, ["nft", "-f", "-"], _FAULTS + _lines(rules))


def set_loss(lab: LabState, share: float) -> None:
    rules = ["flush chain bridge faults loss"]
    if losing := round(share * _LOSS_STEPS):
        chance = f"numgen random mod {_LOSS_STEPS} <= {losing - 1}"
        ports = (lab.ports[node][lab.fabric] for node in lab.nodes)
        rules += [f'add rule bridge faults loss iif "{port}" {chance} drop' for port in ports]
    machine.run(lab, SWITCH, ["nft", "-f", "-"], _FAULTS + _lines(rules))


def heal(lab: LabState) -> None:
    machine.run(lab, SWITCH, ["nft", "-f", "-"], _FAULTS + "flush table bridge faults\n")


def first_ether(lab: LabState, host: str) -> str:
    """The Ethernet address of a host's first interface."""
    return _ether(0, list(lab.ports).index(host) + 1)


def _ether(link: int, host: int) -> str:
    return f"02:00:00:00:{link:02x}:{host:02x}"


def _switch_commands(topology: Topology) -> Iterable[str]:
    for bridge in topology.bridges:
        yield f"link add name {bridge} up type bridge mcast_snooping 0"
    ports = topology.ports
    for number, host in enumerate(topology.hosts, 1):
        for index, link in enumerate(host.links):
            port, ether = ports[host.name][link.interface], _ether(index, number)
            peer = f"name {link.interface} address {ether} mtu {link.mtu} netns ./namespaces/{host.name}"
            queues = f" numrxqueues {link.queues} numtxqueues {link.queues}" if link.queues > 1 else ""
            own = f"name {port} mtu {link.mtu} master {link.bridge}{queues}"
            yield f"link add {own} up type veth peer {peer}{queues}"


def _configure(lab: LabState, host: Host) -> None:
    if any(address.version == 6 for link in host.links for address in link.addresses):
        # Nobody else has these addresses, and the check would keep them unusable for a second or two.
        devices = ("all", "default", *(link.interface for link in host.links))
        _set(lab, host.name, *(f"net/ipv6/conf/{device}/accept_dad=0" for device in devices))
    commands = ["link set dev lo up"]
    for link in host.links:
        if not link.addresses:
            continue  # A node's side, which its agent brings up.
        device = link.interface
        commands.append(f"link set dev {device} up")
        if link.vlan:
            device = f"{link.interface}.{link.vlan}"
            commands.append(f"link add link {link.interface} name {device} up type vlan id {link.vlan}")
        commands += [f"address add {address} dev {device}" for address in link.addresses]
    commands += [f"route add {_EVERYWHERE[hop.version]} via {hop}" for hop in host.gateways]
    try:
        machine.run(lab, host.name, ["ip", "-batch", "-"], _lines(commands))
    except FlowkeelError as error:
        if any(link.vlan for link in host.links):
            raise FlowkeelError(f"{error} (for 'vlan', a lab needs the kernel's 8021q module)") from None
        raise
    if host.forwards:
        _set(lab, host.name, "net/ipv4/ip_forward=1", "net/ipv6/conf/all/forwarding=1")


def _set(lab: LabState, host: str, *settings: str) -> None:
    """Sets those sysctls that this kernel has."""
    machine.run(lab, host, ["sh", "-c", _SYSCTL, "sh", *settings])


def _lines(commands: Iterable[str]) -> str:
    return "".join(f"{command}\n" for command in commands)
