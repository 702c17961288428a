"""The Click graphs of a gateway, and of a tenant's edge at a point of presence."""

import hashlib
from collections.abc import Mapping
from ipaddress import IPv4Address

from flowkeel.chain.fields import SIDES
from flowkeel.provider import chains, messages
from flowkeel.provider.host.kernel import tun_of
from flowkeel.provider.model import TRANSIT, Pop

LAN_TUN, UPLINK_TUN = "fk-lan", "fk-uplink"


def public_tun(tenant: messages.TenantOrders) -> str:
    return f"fkp{tenant.number}"


def cache_name(tunnel: messages.TunnelOrders) -> str:
    return f"cache{tunnel.number}"


def _tun(device: str, mtu: int = chains.MTU) -> str:
    return f"KernelTun(0.0.0.0/0, DEVNAME {device}, MTU {mtu})"


def _tunnel(hub: str, port: int, tunnel: messages.TunnelOrders, cache_mib: int, *ends: IPv4Address) -> str:
    name, cache = tun_of(tunnel), cache_name(tunnel)
    device = f"{name} :: {_tun(name, chains.TUNNEL_MTU)};"
    if not cache_mib:
        return f"{device}\n{name} -> [{port}]{hub}[{port}] -> {name};"
    declared = f"{cache} :: Deduplicator({ends[0]}, {ends[1]}, CACHE {cache_mib}MiB);"
    return (
        f"{device}\n{declared}\n{name} -> [1]{cache}[1] -> [{port}]{hub}[{port}] -> [0]{cache}[0] -> {name};"
    )


def steering(orders: messages.GatewayOrders) -> str:
    """The Redirector's arguments."""

    def numbers(pops: list[str]) -> str:
        return " ".join(str(orders.tunnels[pop].number) for pop in pops)

    lists = {"SITE": orders.sites, "FROM": orders.sources, "TO": orders.preferences.clients}
    return ",\n  ".join(
        [
            f"{orders.site.address}, {chains.chain_address('inside')}, FAIL {orders.fail}",
            f"POPS {numbers(sorted(orders.tunnels))}, NEAREST {numbers(orders.preferences.nearest)}",
            *(f"LOCAL {prefix}" for prefix in orders.site.protected),
            *(f"BOUNCE {prefix}" for prefix in orders.site.bounce),
            *(
                f"{word} {prefix} {numbers(pops)}"
                for word, each in lists.items()
                for prefix, pops in each.items()
            ),
        ]
    )


def gateway_graph(orders: messages.GatewayOrders, arguments: str) -> str:
    site, far = orders.site, chains.edge_address("inside")
    lines = [
        "// A site's gateway. Composed by flowkeel from the controller's orders.",
        f"steer :: Redirector({arguments});",
        f"lan :: {_tun(LAN_TUN)} -> [0]steer[0] -> lan;",
        f"uplink :: {_tun(UPLINK_TUN)} -> [1]steer[1] -> uplink;",
        *(
            _tunnel("steer", port, tunnel, site.cache_mib, site.address, far)
            for port, (_, tunnel) in enumerate(sorted(orders.tunnels.items()), 2)
        ),
    ]
    return "".join(f"{line}\n" for line in lines)


def edge_graph(name: str, tenant: messages.TenantOrders, pop: Pop, ethers: Mapping[str, str]) -> str:
    arguments = [f"TRANSIT {TRANSIT}", *(f"SERVICE {own} {shown}" for own, shown in tenant.services.items())]
    for number, (site, _) in enumerate(tenant.sites):
        arguments += [f"PROTECTED {number} {prefix}" for prefix in (site.address, *site.protected)]
        arguments += [f"BOUNCE {number} {prefix}" for prefix in site.bounce]
    lines = [
        f"// The edge of the tenant {name}. Composed by flowkeel from the controller's orders.",
        "edge :: TenantEdge({});".format(",\n  ".join(arguments)),
        f"nat :: NAT({tenant.nat}, CAPACITY {tenant.capacity});",
        f"internet :: {_tun(public_tun(tenant))} -> split :: Classifier(16/{tenant.nat.packed.hex()}, -);",
        "split[0] -> [1]nat[1] -> [3]edge[3] -> [0]nat[0] -> internet;",
        "split[1] -> [2]edge[2] -> internet;",
    ]
    for port, side in enumerate(SIDES):
        interface = getattr(pop, side)
        ether = (b"\x06" + hashlib.sha256(f"{name} {pop.endpoint} {side}".encode()).digest()[:5]).hex(":")
        link = [f"ADDRESS {chains.edge_address(side)}/30", f"GATEWAY {chains.chain_address(side)}"]
        link += [f"ETHER {ether}", f"PHYSICAL {ethers[interface]}", f"VLAN {chains.vlan_of(tenant.number)}"]
        lines += [
            f"{side} :: VirtualGateway({', '.join(link)}, MTU {chains.MTU});",
            f"FromDevice({interface}, PROMISC true) -> {side} -> [{port}]edge;",
            f"edge[{port}] -> [1]{side}[1] -> ToDevice({interface});",
        ]
    for port, (site, tunnel) in enumerate(tenant.sites, 4):
        lines.append(
            _tunnel("edge", port, tunnel, site.cache_mib, chains.edge_address("inside"), site.address)
        )
    return "".join(f"{line}\n" for line in lines)
