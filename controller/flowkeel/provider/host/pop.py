"""`flowkeel pop`: the edge of a point of presence. Each tenant has a router, and each site a tunnel."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from ipaddress import IPv4Address
from pathlib import Path

from flowkeel.outsourcing.network import bring_up, ip, try_ip
from flowkeel.outsourcing.wireguard import WireGuard
from flowkeel.programs import find_program
from flowkeel.provider import messages
from flowkeel.provider.chains import MTU
from flowkeel.provider.client import ProviderClient
from flowkeel.provider.host import graphs, kernel
from flowkeel.provider.host.follower import Follower
from flowkeel.provider.host.names import NameServer
from flowkeel.provider.host.pinger import Pinger
from flowkeel.provider.host.router import Router
from flowkeel.provider.model import Pop

_NOT_THE_INTERNET = ("10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16")


class _Edge:
    """All that one tenant has here."""

    def __init__(self, directory: Path, orders: messages.TenantOrders) -> None:
        self.router = Router(directory)
        self.tunnels: dict[int, kernel.Tunnel] = {}
        self._device, self._routed = graphs.public_tun(orders), set[IPv4Address]()
        with ExitStack() as undo:
            kernel.make_tun(undo, self._device, MTU)
            kernel.forward_from(self._device, rp_filter=0)
            self._undo = undo.pop_all()

    def route(self, addresses: set[IPv4Address]) -> None:
        for address in self._routed - addresses:
            try_ip(f"route del {address} dev {self._device}")
        for address in addresses - self._routed:
            ip(f"route replace {address} dev {self._device}")
        self._routed = addresses

    def close(self) -> None:
        self.router.close()
        for tunnel in self.tunnels.values():
            tunnel.close()
        self._undo.close()


class PopDaemon:
    def __init__(self, client: ProviderClient, directory: Path, run_dir: Path | None) -> None:
        for program in ("gdnsd", "fping"):
            find_program(program)
        self._directory, self._wireguard = directory, WireGuard(run_dir=run_dir)
        self._follower = Follower(directory, (messages.PopReport, messages.PopOrders), client.report_pop)
        self._names = NameServer(directory / "dns", self._wireguard.wrapper(), lambda: self._follower.orders)
        self._pinger = Pinger(lambda: self._follower.orders)
        self._edges: dict[tuple[str, int], _Edge] = {}
        self._pop: Pop | None = None
        self._ethers: Mapping[str, str] = {}

    def run(self) -> None:
        kernel.remove_leftovers()
        self._names.start()
        self._pinger.start()
        with closing(self):
            self._follower.serve(self._obey)

    def close(self) -> None:
        for edge in self._edges.values():
            edge.close()

    def _obey(self, orders: messages.PopOrders) -> dict[str, object]:
        if (pop := orders.pops[orders.name]) != self._pop:
            self._ethers = {interface: bring_up(interface, MTU) for interface in (pop.inside, pop.outside)}
            _guard(pop)
            kernel.forward_from(pop.uplink)
            self._pop = pop
        for key in self._edges.keys() - {(name, tenant.number) for name, tenant in orders.tenants.items()}:
            self._edges.pop(key).close()
        drops = {}
        for name, tenant in orders.tenants.items():
            with self._follower.attempt(f"tenant {name}"):
                drops[name] = self._serve(name, tenant, pop)
        for subject, worker in (("DNS", self._names), ("pings", self._pinger)):
            with self._follower.attempt(subject):
                worker.check()
        return {"drops": drops, "round_trips": self._pinger.round_trips}

    def _serve(self, name: str, tenant: messages.TenantOrders, pop: Pop) -> dict[str, int]:
        if (name, tenant.number) not in self._edges:
            self._edges[name, tenant.number] = _Edge(self._directory / "tenants" / name, tenant)
        edge = self._edges[name, tenant.number]
        for _, orders in tenant.sites:
            if orders.number not in edge.tunnels:
                edge.tunnels[orders.number] = kernel.Tunnel(self._wireguard, self._follower.key, orders)
        edge.router.keep(graphs.edge_graph(name, tenant, pop, self._ethers))
        edge.route({tenant.nat, *tenant.services.values()})
        for number in edge.tunnels.keys() - {orders.number for _, orders in tenant.sites}:
            edge.tunnels.pop(number).close()
        for _, orders in tenant.sites:
            with self._follower.attempt(f"tenant {name}, port {orders.port}"):
                edge.tunnels[orders.number].keep(orders)
        return edge.router.drops(
            "edge", "nat", *(graphs.cache_name(t) for site, t in tenant.sites if site.cache_mib)
        )


def _guard(pop: Pop) -> None:
    """Tenants reach the Internet, each other's public addresses and the name server, and nothing else."""
    tenants, uplink, sides = '"fkp*"', f'"{pop.uplink}"', f'{{ "{pop.inside}", "{pop.outside}" }}'
    own = f"iifname {tenants} ip daddr {pop.endpoint}"
    chains = {
        "filter hook forward priority 0": [
            *(f"iifname {each} oifname {tenants} accept" for each in (tenants, uplink)),
            f"iifname {tenants} oifname {uplink} ip daddr != {kernel.listed(_NOT_THE_INTERNET)} accept",
            *(f"iifname {each} drop" for each in (tenants, uplink, sides)),
            f"oifname {tenants} drop",
        ],
        "filter hook input priority 0": [
            f"{own} meta l4proto {{ tcp, udp }} th dport 53 accept",
            f"{own} icmp type echo-request accept",
            *(f"iifname {each} drop" for each in (tenants, sides)),
        ],
        "filter hook output priority 0": [f"oifname {tenants} icmp type redirect drop"],
    }
    kernel.load_table("inet flowkeel_pop", chains)
