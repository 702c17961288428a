"""The devices and nftables rules of gateways and points of presence."""

import json
import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from flowkeel.errors import FlowkeelError
from flowkeel.outsourcing.daemon import Children
from flowkeel.outsourcing.network import ip, run, try_ip
from flowkeel.outsourcing.wireguard import WireGuard
from flowkeel.provider.chains import TUNNEL_MTU
from flowkeel.provider.messages import TunnelOrders

_OWN_DEVICE = r"fk[wtp][0-9]+"


def tun_of(tunnel: TunnelOrders) -> str:
    return f"fkt{tunnel.number}"


def listed(values: Iterable[object]) -> str:
    """As a set of nftables."""
    return f"{{ {', '.join(map(str, values))} }}"


def load_table(table: str, chains: dict[str, list[str]]) -> None:
    """Replaces it at once. Each chain is given by what follows `type` in its declaration."""
    body = "".join(
        f"chain c{number} {{ type {kind};\n" + "".join(f"{rule}\n" for rule in rules) + "}\n"
        for number, (kind, rules) in enumerate(chains.items())
    )
    run(
        ["nft", "-f", "-"],
        f"add table {table}\ndelete table {table}\n" + (f"table {table} {{\n{body}}}\n" if chains else ""),
    )


def forward_from(interface: str, **settings: int) -> None:
    for name, value in (settings | {"forwarding": 1}).items():
        try:
            Path("/proc/sys/net/ipv4/conf", interface, name).write_text(str(value))
        except OSError as error:
            raise FlowkeelError(f"cannot set {name} on the interface {interface}: {error.strerror}") from None


def make_tun(undo: ExitStack, name: str, mtu: int) -> None:
    """It outlasts the router, and so do its routes."""
    try_ip(f"link del dev {name}")
    ip(f"tuntap add dev {name} mode tun")
    undo.callback(try_ip, f"link del dev {name}")
    ip(f"link set dev {name} mtu {mtu} multicast off addrgenmode none txqueuelen 4096 up")


def remove_leftovers() -> None:
    """Of a daemon that was killed."""
    for link in json.loads(ip("-json link show")):
        if re.fullmatch(_OWN_DEVICE, link["ifname"]):
            try_ip(f"link del dev {link['ifname']}")


class Tunnel:
    """A WireGuard device and a TUN device, joined so that the kernel routes nothing between them."""

    def __init__(self, wireguard: WireGuard, key: Path, orders: TunnelOrders) -> None:
        self._wireguard, self._key = wireguard, key
        self._device, self._tun = f"fkw{orders.number}", tun_of(orders)
        self._orders: TunnelOrders | None = None
        with ExitStack() as undo:
            make_tun(undo, self._tun, TUNNEL_MTU)
            self._undo = undo.pop_all()
        self._children = Children(ExitStack())

    def keep(self, orders: TunnelOrders) -> None:
        """Starts WireGuard again if it has ended."""
        if self._orders is None or self._children.has_ended():
            self._open()
        if orders != self._orders:
            self._configure(orders)

    def call_again(self) -> None:
        """An end that has restarted has lost the session, and WireGuard would take 15 s to notice."""
        if self._orders:
            self._configure(self._orders)

    def close(self) -> None:
        self._children.undo.close()
        self._undo.close()

    def _open(self) -> None:
        self._orders = None
        self._children.undo.close()
        self._children = Children(ExitStack())
        self._wireguard.create(self._children, self._device)
        ip(f"link set dev {self._device} mtu {TUNNEL_MTU} multicast off addrgenmode none up")
        table, ends = f"netdev flowkeel_{self._device}", (self._device, self._tun)
        load_table(
            table,
            {
                f'filter hook ingress device "{a}" priority 0': [f'fwd to "{b}"']
                for a, b in (ends, ends[::-1])
            },
        )
        self._children.undo.callback(_drop_table, table)

    def _configure(self, orders: TunnelOrders) -> None:
        lines = ["[Interface]", f"PrivateKey = {self._key.read_text().strip()}"]
        lines += [] if orders.endpoint else [f"ListenPort = {orders.port}"]
        if orders.public_key:
            lines += ["[Peer]", f"PublicKey = {orders.public_key}", "AllowedIPs = 0.0.0.0/0"]
            lines += [f"Endpoint = {orders.endpoint}:{orders.port}"] if orders.endpoint else []
        self._wireguard.wg("setconf", self._device, "/dev/stdin", script="\n".join(lines) + "\n")
        self._orders = orders


def _drop_table(table: str) -> None:
    with suppress(FlowkeelError):
        load_table(table, {})
