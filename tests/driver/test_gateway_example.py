"""conf/gateway.click between two Linux hosts."""

# ruff: noqa: F811 (`network` is an imported fixture)

from ..support.gateway_peer import CLOSED_PORT, ECHO_PORT, Peer
from .test_devices import network  # noqa: F401 (a fixture)

INSIDE, PRIVATE, PUBLIC, OUTSIDE = "198.18.1.1", "198.18.1.254", "198.18.2.254", "198.18.2.1"


def test_the_gateway_carries_real_traffic(network, start, root):
    network.address(INSIDE, OUTSIDE, 1500)
    network.left.shell(f"ip route add default via {PRIVATE}")
    graph = f'require(library "{root}/conf/gateway.click")'
    control = start(graph, "LAN=left", "WAN=right", prefix=network.middle.prefix).control
    client, server = (Peer(host.spawn(*Peer.COMMAND)) for host in (network.left, network.right))

    for host, target in ((network.left, OUTSIDE), (network.left, PRIVATE), (network.right, PUBLIC)):
        assert f"bytes from {target}" in host.run("ping", "-c1", "-w30", target)
    assert f"From {PRIVATE}" in network.left.shell(f"! ping -c1 -w30 -t1 {OUTSIDE}")

    assert client.ask("tcp", OUTSIDE, ECHO_PORT).startswith(f"{PUBLIC}:")
    for size in (100, 4000):
        assert client.ask("udp", OUTSIDE, ECHO_PORT, size).startswith(f"{PUBLIC}:")
    assert client.ask("udp", OUTSIDE, CLOSED_PORT, 100) == "refused"
    assert server.ask("tcp", PUBLIC, 80).startswith(f"{OUTSIDE}:")

    assert [client.ask("fetch", OUTSIDE) for _ in range(6)] == ["True"] * 6
    assert " seq +12 " in control.read("nat/control.table")
    for host in (network.left, network.right):
        assert host.shell("nstat -asz TcpInCsumErrors UdpInCsumErrors").split()[2::3] == ["0", "0"]
