"""`flowkeel gateway`: sends a site's traffic through its provider."""

import json
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from flowkeel.outsourcing.network import ip, try_ip
from flowkeel.outsourcing.wireguard import WireGuard
from flowkeel.provider import messages
from flowkeel.provider.chains import MTU
from flowkeel.provider.client import ProviderClient
from flowkeel.provider.host import graphs, kernel
from flowkeel.provider.host.follower import Follower
from flowkeel.provider.host.graphs import LAN_TUN, UPLINK_TUN
from flowkeel.provider.host.router import Router

_FROM_LAN, _FROM_UPLINK = 0x666B0001, 0x666B0002
"""Routing tables."""
_CALL_INTERVAL = 2.0


class GatewayDaemon:
    def __init__(
        self,
        client: ProviderClient,
        inside: Sequence[str],
        outside: str,
        directory: Path,
        run_dir: Path | None,
    ) -> None:
        self._inside, self._outside = inside, outside
        self._follower = Follower(
            directory, (messages.GatewayReport, messages.GatewayOrders), client.report_gateway
        )
        self._wireguard, self._router = WireGuard(run_dir=run_dir), Router(directory / "router")
        self._tunnels: dict[int, kernel.Tunnel] = {}
        self._worked_at: dict[int, float] = {}
        self._obeyed: messages.GatewayOrders | None = None

    def run(self) -> None:
        """The rules stay when it ends, so that nothing then passes."""
        with ExitStack() as undo:
            self._guard(None)
            kernel.remove_leftovers()
            for device in (LAN_TUN, UPLINK_TUN):
                kernel.make_tun(undo, device, MTU)
                kernel.forward_from(device, rp_filter=0)
            ip(f"route replace default dev {LAN_TUN} table {_FROM_LAN}")
            for interface in (*self._inside, self._outside):
                table = _FROM_UPLINK if interface == self._outside else _FROM_LAN
                rule = f"priority 1000 iif {interface} table {table}"
                try_ip(f"rule del {rule}")
                ip(f"rule add {rule}")
                kernel.forward_from(interface)
            undo.callback(self._close)
            self._follower.serve(self._obey)

    def _close(self) -> None:
        self._router.close()
        for tunnel in self._tunnels.values():
            tunnel.close()

    def _obey(self, orders: messages.GatewayOrders) -> dict[str, object]:
        for pop, each in orders.tunnels.items():
            with self._follower.attempt(f"the tunnel to {pop}"):
                if each.number not in self._tunnels:
                    self._tunnels[each.number] = kernel.Tunnel(self._wireguard, self._follower.key, each)
                    self._worked_at[each.number] = time.monotonic()
                self._tunnels[each.number].keep(each)
        if orders is not self._obeyed or not self._router.is_running():
            self._steer(orders)
        for number in self._tunnels.keys() - {each.number for each in orders.tunnels.values()}:
            self._tunnels.pop(number).close()
        return self._observe(orders)

    def _steer(self, orders: messages.GatewayOrders) -> None:
        old, arguments = self._obeyed, graphs.steering(orders)
        graph = graphs.gateway_graph(orders, arguments)
        if not old or (old.site, old.fail) != (orders.site, orders.fail):
            self._guard(orders)
            try_ip(f"route flush table {_FROM_UPLINK}")
            for prefix in orders.site.bounce:
                ip(f"route replace {prefix} dev {UPLINK_TUN} table {_FROM_UPLINK}")
        if (
            old
            and self._router.is_running()
            and graphs.gateway_graph(old, arguments) == graph
            and graphs.steering(old) != arguments
        ):
            self._router.change("steer.reload", arguments, graph)
        self._router.keep(graph)
        self._obeyed = orders

    def _observe(self, orders: messages.GatewayOrders) -> dict[str, object]:
        status, now, tunnels = json.loads(self._router.read("steer.status")[0]), time.monotonic(), {}
        round_trips = {each["pop"]: each.get("round_trip_ms") for each in status["tunnels"]}
        caches = {
            pop: graphs.cache_name(each) for pop, each in orders.tunnels.items() if orders.site.cache_mib
        }
        for pop, each in orders.tunnels.items():
            tunnels[pop] = report = messages.TunnelReport(round_trip_ms=round_trips[each.number])
            if pop in caches:
                counts = json.loads(self._router.read(f"{caches[pop]}.status")[0])
                report.plain_bytes, report.coded_bytes = (
                    counts["sent"][k] + counts["received"][k] for k in ("plain", "coded")
                )
            overdue = (
                report.round_trip_ms is None and now - self._worked_at.get(each.number, now) > _CALL_INTERVAL
            )
            if overdue:
                self._tunnels[each.number].call_again()
            if overdue or report.round_trip_ms is not None:
                self._worked_at[each.number] = now
        drops = self._router.drops("steer", *caches.values())
        return {"tunnels": tunnels, "flows": status["flows"], "bypassed": status["bypassed"], "drops": drops}

    def _guard(self, orders: messages.GatewayOrders | None) -> None:
        """Nothing crosses between the site and its uplink but through the router."""
        inside, outside = kernel.listed(f'"{name}"' for name in self._inside), f'"{self._outside}"'
        private = orders.site.protected if orders else []
        pairs = ((inside, f'"{LAN_TUN}"'), (outside, f'"{UPLINK_TUN}"'))
        forward = [
            f'{way} "{LAN_TUN}" tcp flags syn tcp option maxseg size set {MTU - 40}'
            for way in ("iifname", "oifname")
        ]
        forward += [f"iifname {a} oifname {b} accept" for pair in pairs for a, b in (pair, pair[::-1])]
        # Its errors about tunnelled packets would leave by the uplink, and quote private addresses.
        quoting = (f"@th,192,32 & {int(each.netmask)} == {int(each.network_address)}" for each in private)
        errors = f"oifname {outside} icmp type {{ destination-unreachable, time-exceeded }}"
        chains = {
            "filter hook forward priority 0": forward,
            "filter hook output priority 0": [f"{errors} {each} drop" for each in quoting],
        }
        if orders and orders.fail == "open" and private:
            # A packet passes the kernel twice. Were the first time tracked, the second could have no NAT.
            chains["filter hook prerouting priority raw"] = [
                f"iifname {each} fib daddr type != local notrack" for each in pairs[0]
            ]
            chains["nat hook postrouting priority srcnat"] = [
                f"oifname {outside} ip saddr {each} masquerade" for each in private
            ]
            forward.append(f"iifname {outside} oifname {inside} ct status snat ct direction reply accept")
        forward += [f"{way} {each} drop" for way in ("iifname", "oifname") for pair in pairs for each in pair]
        kernel.load_table("inet flowkeel_gateway", chains)
