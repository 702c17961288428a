"""The chain that a tenant gets at each point of presence."""

from ipaddress import IPv4Address
from typing import Any

from flowkeel.chain.fields import SIDES
from flowkeel.provider.model import TRANSIT, Pop, Provider, Tenant

MTU = 1400
"""Of tenants' packets. It leaves room for redundancy elimination and WireGuard within 1500."""
TUNNEL_MTU = 1420

_FIRST_VLAN = 100


def chain_address(side: str) -> IPv4Address:
    return TRANSIT[4 * SIDES.index(side) + 1]


def edge_address(side: str) -> IPv4Address:
    return chain_address(side) + 1


def gateway_address(tunnel: int) -> IPv4Address:
    """The source of a gateway's pings."""
    return TRANSIT[16 + tunnel]


def vlan_of(tenant: int) -> int:
    return _FIRST_VLAN + tenant


def chain_name(tenant: str, pop: str) -> str:
    return f"{tenant}.{pop}"


def _side(side: str, interface: str, number: int) -> dict[str, object]:
    addresses = {"address": f"{chain_address(side)}/30", "gateway": str(edge_address(side))}
    return {"interface": interface, "vlan": vlan_of(number), "mtu": MTU, **addresses}


def policy_of(tenant: Tenant) -> dict[str, Any]:
    """Its keys are where the tenant's file has them, so that errors find their lines."""
    policy = {
        key: value for key, value in tenant.document().items() if key in ("functions", "classes", "instances")
    }
    sides = {side: _side(side, Pop.model_fields[side].default, 0) for side in SIDES}
    return {"name": tenant.name, **policy, **sides}


def chain_at(provider: Provider, name: str, tenant: Tenant, number: int) -> dict[str, Any]:
    pop = provider.pops[name]
    return policy_of(tenant) | {
        "name": chain_name(tenant.name, name),
        "tenant": tenant.name,
        "protection": provider.protection.model_dump(),
        "nodes": pop.nodes,
        "fabric": pop.fabric,
        **{side: _side(side, getattr(pop, side), number) for side in SIDES},
    }
