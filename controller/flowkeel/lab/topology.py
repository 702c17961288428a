"""Plans the hosts, links and addresses of a lab for a chain."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface, IPv4Network

from flowkeel.chain.model import Chain, Side
from flowkeel.errors import InputError
from flowkeel.lab.state import SWITCH
from flowkeel.names import MAX_NODES

SPARES = 2
"""Enough to return to full protection after each of two crashes."""

_LAB_ADDRESSES = IPv4Network("198.18.0.0/15")
_OTHER_HOSTS = ("client", "server", "router", "controller", SWITCH)


@dataclass(frozen=True)
class Link:
    interface: str
    bridge: str
    mtu: int = 1500
    address: IPv4Interface | None = None
    vlan: int | None = None
    queues: int = 1


@dataclass(frozen=True)
class Host:
    name: str
    links: list[Link]
    gateway: IPv4Address | None = None
    forwards: bool = False


@dataclass(frozen=True)
class Topology:
    hosts: list[Host]
    nodes: list[str]
    client: IPv4Address
    server: IPv4Address
    controller: IPv4Address

    @property
    def ports(self) -> dict[str, dict[str, str]]:
        """For each host, the switch port of each interface."""
        return {
            host.name: {link.interface: f"{link.bridge}-{number}" for link in host.links}
            for number, host in enumerate(self.hosts, 1)
        }

    @property
    def bridges(self) -> list[str]:
        return sorted({link.bridge for host in self.hosts for link in host.links})


def plan(chain: Chain, *, spares: int = SPARES, fabric_mtu: int = 1500) -> Topology:
    if chain.io.pci:
        raise InputError("the lab has no NICs: leave 'pci' out of the chain's 'io'")
    nodes = _node_names(chain, spares)
    management, fabric, beyond = itertools.islice(_free_networks(chain), 3)
    inside, outside = chain.inside, chain.outside
    outer_bridge = "lan" if outside.interface == inside.interface else "wan"
    mtus = {"lan": inside.mtu, "wan": outside.mtu}
    if outer_bridge == "lan":
        mtus["lan"] = max(mtus.values())

    taken = {chain.inside.interface, chain.outside.interface, chain.fabric.interface}
    management_interface = next(name for n in itertools.count() if (name := f"mgmt{n}") not in taken)
    hosts, queues = [], chain.io.queues
    for number, name in enumerate(nodes, 1):
        links = [
            Link(chain.fabric.interface, "fabric", fabric_mtu, _nth(fabric, number), queues=queues),
            Link(inside.interface, "lan", mtus["lan"], queues=queues),
            *([Link(outside.interface, "wan", mtus["wan"], queues=queues)] if outer_bridge == "wan" else []),
            Link(management_interface, "management", address=_nth(management, number)),
        ]
        hosts.append(Host(name, links))
    hosts.append(Host("controller", [Link("eth0", "management", address=_nth(management, 254))]))

    client = _free_address(chain, inside)
    hosts.append(Host("client", [Link("eth0", "lan", inside.mtu, client, inside.vlan)], inside.address[0].ip))
    if outside.gateway is None:
        server = _free_address(chain, outside)
        link = Link("eth0", outer_bridge, outside.mtu, server, outside.vlan)
        hosts.append(Host("server", [link], outside.address[0].ip))
    else:
        server, far = _nth(beyond, 1), _nth(beyond, 254)
        own = next(address for address in outside.address if outside.gateway in address.network)
        near = IPv4Interface((outside.gateway, own.network.prefixlen))
        links = [
            Link("eth0", outer_bridge, outside.mtu, near, outside.vlan),
            Link("eth1", "beyond", address=far),
        ]
        hosts.append(Host("router", links, own.ip, forwards=True))
        hosts.append(Host("server", [Link("eth0", "beyond", address=server)], far.ip))
    return Topology(hosts, nodes, client.ip, server.ip, management[254])


def _node_names(chain: Chain, spares: int) -> list[str]:
    if clashing := [name for name in chain.nodes if name in _OTHER_HOSTS]:
        raise InputError(f"the lab has its own host called {clashing[0]!r}, so no node can have that name")
    spread = 1 if chain.protection.mode == "rollback" else len(chain.functions)
    working = max(spread, chain.protection.replicas + 1)
    return list(chain.nodes) or [f"n{number + 1}" for number in range(min(working + spares, MAX_NODES))]


def _free_networks(chain: Chain) -> Iterator[IPv4Network]:
    used = [address.network for side in chain.sides.values() for address in side.address]
    used += [route.to for side in chain.sides.values() for route in side.routes if route.to.prefixlen > 15]
    for network in reversed(list(_LAB_ADDRESSES.subnets(new_prefix=24))):
        if not any(network.overlaps(other) for other in used):
            yield network
    raise InputError(f"the chain leaves the lab no room in {_LAB_ADDRESSES}")


def _free_address(chain: Chain, side: Side) -> IPv4Interface:
    network = side.address[0].network
    hops = {side.gateway, *(route.via for route in side.routes)}
    for address in network.hosts():
        if not side.owns(address) and address not in hops:
            return IPv4Interface((address, network.prefixlen))
    raise InputError(f"{network} of chain {chain.name} has no address left for a lab host")


def _nth(network: IPv4Network, number: int) -> IPv4Interface:
    return IPv4Interface((network[number], network.prefixlen))
