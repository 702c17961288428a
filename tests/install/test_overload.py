"""Kernel TCP through a NAT that is hot-swapped while a flood overloads it."""

import pytest

from flowkeel.traffic.api import Traffic

from ..elements.wire import ether, udp

CLIENT, SERVER, ROUTER = (f"02:00:00:00:00:0{number}" for number in (1, 2, 3))
# The chain of checks makes a packet cost the router more than it costs the flood's sender.
GATEWAY = f"""
elementclass Ten {{ input -> {"CheckIPHeader -> " * 10} output }}
elementclass Hundred {{ input -> {"Ten -> " * 10} output }}
lan :: FromDevice(left, PROMISC true) -> Classifier(12/0800) -> Strip(14) -> {"Hundred -> " * 10}
  nat :: NAT(198.18.2.254, CAPACITY $FLOWS) -> EtherEncap(0x0800, {ROUTER}, {SERVER}) -> ToDevice(right);
FromDevice(right, PROMISC true) -> Classifier(12/0800) -> Strip(14) -> CheckIPHeader
  -> [1]nat[1] -> EtherEncap(0x0800, {ROUTER}, {CLIENT}) -> ToDevice(left);
"""


class Ends:
    server = "198.18.2.1"

    def __init__(self, network):
        self.hosts = {"client": network.left, "server": network.right}
        for host, ethernet, subnet in (
            (network.left, CLIENT, "198.18.1"),
            (network.right, SERVER, "198.18.2"),
        ):
            host.shell(
                f"""ip link set eth0 address {ethernet}; ip address add {subnet}.1/24 dev eth0
                ip neighbour add {subnet}.254 lladdr {ROUTER} dev eth0"""
            )
            # TCP backs off for as long as the flood has lasted. Newer kernels can be told to retry sooner.
            host.shell(
                "cd /proc/sys/net/ipv4; echo 255 > tcp_retries2; sysctl -qe net.ipv4.tcp_rto_max_ms=1000"
            )
        network.left.shell("ip route add 198.18.2.0/24 via 198.18.1.254")

    def command(self, host, argv):
        return [*self.hosts[host].prefix, *argv]


@pytest.fixture
def gateway(bundled_server, network):
    bundled_server.prefix = network.middle.prefix
    (bundled_server.folder / "gateway.click").write_text(GATEWAY)
    bundled_server.install("-j2", "gateway.click", "FLOWS=4096")
    yield bundled_server
    bundled_server.prefix = ()


def test_hot_swaps_under_overload_finish_and_break_no_connection(gateway, network, start, eventually):
    def await_overload():
        drops = int(gateway.read("lan.kernel_drops"))
        eventually(lambda: int(gateway.read("lan.kernel_drops")) > drops + 10_000)

    junk = ether(ROUTER, CLIENT, udp(("198.18.1.1", 9), ("198.18.2.1", 9)))
    with Traffic(Ends(network), connections=50, arrivals=0) as traffic:
        flood = start(
            f"InfiniteSource(\\<{junk.hex()}>, BURST 32) -> ToDevice(eth0)", prefix=network.left.prefix
        )
        for flows in (4096, 100_000, 100_000, 512):
            await_overload()
            assert gateway.install("-h", "gateway.click", f"FLOWS={flows}") == ""
        await_overload()
        flood.stop()
        report = traffic.report(patience=120)
        assert (report.open, report.broken, report.corrupted) == (50, 0, 0), report.causes
        assert report.mappings == traffic.baseline.mappings
        assert report.verified > traffic.baseline.verified

        # The same test fails if the state is not kept.
        gateway.install("gateway.click", "FLOWS=4096")
        assert traffic.report(patience=1).broken == 50
