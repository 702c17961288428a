"""A lab for a chain at several sites. Each has a fabric of its own, and all share the two sides' networks."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import permutations

from flowkeel.chain.model import Chain
from flowkeel.errors import InputError
from flowkeel.lab import delays, topology
from flowkeel.lab.topology import Host, Link, Topology

WAN_DELAY_MS = 50


def plan(chain: Chain, *, spares: int, fabric_mtu: int, far_mtu: int | None) -> Topology:
    chains = chain.site_chains
    first = chains[0]
    for other in chains:
        if other.interfaces != first.interfaces or delays.HOST in other.nodes:
            raise InputError(
                f"in the lab, sites have the same interface names, and no node called {delays.HOST}"
            )
    sides = {
        name: side.model_copy(
            update={"address": tuple(a for each in chains for a in each.sides[name].address)}
        )
        for name, side in first.sides.items()
    }
    nodes = tuple(node for each in chains for node in each.nodes)
    whole = first.model_copy(update={**sides, "nodes": nodes})
    planned = topology.plan(whole, spares=spares, fabric_mtu=fabric_mtu, far_mtu=far_mtu)
    fabrics = {node: f"fabric{number}" for number, each in enumerate(chains) for node in each.nodes}
    faces = {"client": whole.inside, "router" if whole.outside.gateway else "server": whole.outside}

    def placed(host: Host) -> Host:
        link, *others = host.links
        if host.name in fabrics:
            link = replace(link, bridge=fabrics[host.name])
        elif side := faces.get(host.name):
            further = {own.network for own in side.address} - {own.network for own in link.addresses}
            added = (topology.free_address(whole, side, network) for network in sorted(further, key=str))
            link = replace(link, addresses=(*link.addresses, *added))
        return replace(host, links=[link, *others])

    backbone = Host(delays.HOST, [Link(f"site{n}", f"fabric{n}", fabric_mtu) for n in range(len(chains))])
    return replace(planned, hosts=[*map(placed, planned.hosts), backbone])


def between(interfaces: Iterable[str], milliseconds: float) -> delays.Delays:
    return dict.fromkeys(permutations(interfaces, 2), milliseconds)
