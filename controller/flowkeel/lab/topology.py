"""Plans the hosts, links and addresses of a lab for a chain."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from ipaddress import IPv4Network, IPv6Network, ip_interface

from flowkeel.chain.fields import LINK_LOCAL, IpAddress, IpInterface, IpNetwork
from flowkeel.chain.model import Chain, Side
from flowkeel.chain.sides import LEAST_IPV6_MTU
from flowkeel.errors import InputError
from flowkeel.lab.state import SWITCH
from flowkeel.names import MAX_NODES

SPARES = 2
"""Enough to return to full protection after each of two crashes."""

_LAB_ADDRESSES: dict[int, IpNetwork] = {
    4: IPv4Network("198.18.0.0/15"),
    6: IPv6Network("fd00:f10:0:fe00::/55"),
}
_OTHER_HOSTS = ("client", "server", "router", "controller", SWITCH)
_SIDES = ("lan", "wan")
_WIREGUARD_OVERHEAD = 80


@dataclass(frozen=True)
class Link:
    interface: str
    bridge: str
    mtu: int = 1500
    addresses: tuple[IpInterface, ...] = ()
    vlan: int | None = None
    queues: int = 1


@dataclass(frozen=True)
class Host:
    name: str
    links: list[Link]
    gateways: tuple[IpAddress, ...] = ()
    forwards: bool = False


@dataclass(frozen=True)
class Topology:
    hosts: list[Host]
    nodes: list[str]
    client: tuple[IpAddress, ...]
    """An address for each IP version, IPv4 first."""
    server: tuple[IpAddress, ...]
    controller: IpAddress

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


def plan(
    chain: Chain, *, spares: int = SPARES, fabric_mtu: int = 1500, far_mtu: int | None = None
) -> Topology:
    if chain.io.pci:
        raise InputError("the lab has no NICs: leave 'pci' out of the chain's 'io'")
    nodes = _node_names(chain, spares)
    management, fabric = itertools.islice(_free_networks(chain, 4), 2)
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
            Link(chain.fabric.interface, "fabric", fabric_mtu, (_nth(fabric, number),), queues=queues),
            Link(inside.interface, "lan", mtus["lan"], queues=queues),
            *([Link(outside.interface, "wan", mtus["wan"], queues=queues)] if outer_bridge == "wan" else []),
            Link(management_interface, "management", addresses=(_nth(management, number),)),
        ]
        hosts.append(Host(name, links))
    hosts.append(Host("controller", [Link("eth0", "management", addresses=(_nth(management, 254),))]))

    client = _neighbour(chain, inside, "client", "lan")
    outer = _hosts_outside(chain, outer_bridge, far_mtu)
    client_ips, server_ips = (
        tuple(own.ip for own in host.links[0].addresses) for host in (client, outer[-1])
    )
    # The server's first address is the one that the client is told to use.
    server_ips = tuple(sorted(server_ips, key=lambda address: address.version not in inside.versions))
    return Topology([*hosts, client, *outer], nodes, client_ips, server_ips, management[254])


def plan_private(
    chain: Chain, provided: Topology | None, sides: Sequence[str], mtu: int, far_mtu: int | None
) -> Topology:
    """Puts `gateway` where the chain's nodes would be, and an uplink from it to the provider's `tunnel`.

    `provided` is the plan for the provider's chain, if it has one, whose interfaces are `sides`.
    """
    if clashing := {"gateway", "tunnel"} & set(chain.nodes):
        raise InputError(f"the lab has its own host called {min(clashing)!r}, so no node can have that name")
    own = plan(chain, far_mtu=far_mtu)
    network = next(itertools.islice(_free_networks(chain, 4), 3, None))

    def end(name: str, number: int, links: list[Link]) -> Host:
        taken = [link.interface for link in links]
        interface = next(free for n in itertools.count() if (free := f"uplink{n}") not in taken)
        uplink = Link(interface, "uplink", max(1500, mtu + _WIREGUARD_OVERHEAD), (_nth(network, number),))
        return Host(name, [uplink, *links], forwards=True)

    def sealed(link: Link) -> Link:
        return replace(link, bridge=f"sealed-{link.bridge}") if link.bridge in _SIDES else link

    hosts = [host for host in own.hosts if host.name in ("client", "router", "server")]
    hosts.append(
        end("gateway", 1, [replace(link, queues=1) for link in own.hosts[0].links if link.bridge in _SIDES])
    )
    if provided is None:
        return replace(own, hosts=[*hosts, end("tunnel", 254, [])], nodes=[])
    theirs = [host for host in provided.hosts if host.name in (*provided.nodes, "controller")]
    theirs = [replace(host, links=[*map(sealed, host.links)]) for host in theirs]
    tunnel = end("tunnel", 254, [sealed(Link(*pair, mtu)) for pair in zip(sides, _SIDES, strict=True)])
    return replace(provided, hosts=[*theirs, tunnel, *hosts], client=own.client, server=own.server)


def _neighbour(chain: Chain, side: Side, name: str, bridge: str) -> Host:
    """A host on a side's network, which routes through the chain."""
    own = [side.addresses_of(version)[0] for version in sorted(side.versions)]
    addresses = tuple(free_address(chain, side, address.network) for address in own)
    return Host(name, [Link("eth0", bridge, side.mtu, addresses, side.vlan)], tuple(a.ip for a in own))


def _hosts_outside(chain: Chain, bridge: str, far_mtu: int | None) -> list[Host]:
    """The server, after a router if the chain names one. It has the IP versions that lead there."""
    side = chain.outside
    if not side.gateway:
        if far_mtu is not None:
            raise InputError("the lab has a far link only if the chain's outside has a 'gateway'")
        return [_neighbour(chain, side, "server", bridge)]
    if far_mtu is not None and far_mtu < LEAST_IPV6_MTU and side.gateway_of(6):
        raise InputError(f"with IPv6, the far link's MTU must be at least {LEAST_IPV6_MTU}")
    near: list[IpInterface] = []
    through, beyond = [], []
    for hop in sorted(side.gateway, key=lambda hop: hop.version):
        candidates = side.addresses_of(hop.version)
        own = next((address for address in candidates if hop in address.network), candidates[0])
        if hop in LINK_LOCAL:
            near += [_within(LINK_LOCAL, hop), free_address(chain, side, own.network)]
        else:
            near.append(_within(own.network, hop))
        through.append(own.ip)
        # The first two are for management and the fabric.
        beyond.append(next(itertools.islice(_free_networks(chain, hop.version), 2, None)))
    mtu = far_mtu or 1500
    far, server = (tuple(_nth(network, number) for network in beyond) for number in (254, 1))
    links = [Link("eth0", bridge, side.mtu, tuple(near), side.vlan), Link("eth1", "beyond", mtu, far)]
    return [
        Host("router", links, tuple(through), forwards=True),
        Host("server", [Link("eth0", "beyond", mtu, server)], tuple(address.ip for address in far)),
    ]


def _node_names(chain: Chain, spares: int) -> list[str]:
    if clashing := [name for name in chain.nodes if name in _OTHER_HOSTS]:
        raise InputError(f"the lab has its own host called {clashing[0]!r}, so no node can have that name")
    spread = 1 if chain.protection.mode == "rollback" else len(chain.functions)
    spread = max(spread, *(chain.instances_of(function).max for function in chain.functions))
    working = max(spread, chain.protection.replicas + 1)
    return list(chain.nodes) or [f"n{number + 1}" for number in range(min(working + spares, MAX_NODES))]


def _free_networks(chain: Chain, version: int) -> Iterator[IpNetwork]:
    room = _LAB_ADDRESSES[version]
    used = [address.network for side in chain.sides.values() for address in side.address]
    routed = (route.to for side in chain.sides.values() for route in side.routes)
    used += [prefix for prefix in routed if prefix.prefixlen > room.prefixlen]
    networks: list[IpNetwork] = list(room.subnets(prefixlen_diff=9))
    for network in reversed(networks):
        if not any(network[0] in other or other[0] in network for other in used):
            yield network
    raise InputError(f"the chain leaves the lab no room in {room}")


def free_address(chain: Chain, side: Side, network: IpNetwork) -> IpInterface:
    hops = {*side.gateway, *(route.via for route in side.routes)}
    for address in network.hosts():
        if not side.owns(address) and address not in hops:
            return _within(network, address)
    raise InputError(f"{network} of chain {chain.name} has no address left for a lab host")


def _nth(network: IpNetwork, number: int) -> IpInterface:
    return _within(network, network[number])


def _within(network: IpNetwork, address: IpAddress) -> IpInterface:
    return ip_interface(f"{address}/{network.prefixlen}")
