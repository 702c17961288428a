"""The provider's end of the tunnels: a Linux router beside its chain, or itself the chain under nftables."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from flowkeel.chain.fields import SIDES, Model, Name
from flowkeel.chain.private import Provider, PublicKey, TunnelMtu
from flowkeel.outsourcing import network
from flowkeel.outsourcing.daemon import Children, serve
from flowkeel.outsourcing.wireguard import Tunnels

NFTABLES_FILE = "provider.nft"


class TunnelEnd(Model):
    """What tunnel.yaml holds."""

    name: Name
    provider: Provider
    port: Annotated[int, Field(ge=1, le=65534)]
    gateway_key: PublicKey
    mtu: TunnelMtu


def run_tunnel_end(end: TunnelEnd, folder: Path, key: Path, run_dir: Path | None) -> None:
    names = network.Names(end.name)
    network.require_forwarding()

    def set_up(children: Children) -> None:
        routes = network.Routes(names, children.undo)
        routes.guard()
        if end.provider.type == "nftables":
            network.run(["nft", "-f", str(folder.absolute() / NFTABLES_FILE)])  # Before any packet can pass.
        Tunnels(names, run_dir).open(children, key, end.gateway_key, end.mtu, end.port, None)
        if end.provider.type == "nftables":
            _join_tunnels(names, routes)
        else:
            _join_chain(end, names, routes, children)

    serve(set_up)


def _join_tunnels(names: network.Names, routes: network.Routes) -> None:
    inside, outside = (names.device("wg", side) for side in SIDES)
    routes.lead(inside, f"dev {outside}")
    routes.lead(outside, f"dev {inside}")
    # For the errors with which rules reject. The gateway takes those from either tunnel.
    network.ip(f"-6 address add {names.end_address('inside')} dev {inside} nodad")
    network.ip(f"-6 route add {network.CIPHERTEXT} dev {inside} metric 65535")


def _join_chain(end: TunnelEnd, names: network.Names, routes: network.Routes, children: Children) -> None:
    for side, interface in zip(SIDES, (end.provider.inside, end.provider.outside), strict=True):
        tunnel, own = names.device("wg", side), names.end_address(side)
        network.bring_up(interface, end.mtu)
        # Linux seeks a next hop from a link-local address, and cannot use its own for a second or two.
        for address in (own, f"fe80::{own.ip.exploded[:19]}/64"):
            network.ip(f"-6 address replace {address} dev {interface} nodad")
            children.undo.callback(network.try_ip, f"-6 address del {address} dev {interface}")
        routes.lead(tunnel, f"via {names.chain_address(side).ip} dev {interface}")
        routes.lead(interface, f"dev {tunnel}")
