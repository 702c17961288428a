"""Chains that are shorter than their replication, or whose functions keep no state or drop packets."""

import pytest

from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

STATELESS = "elementclass Function { input[0] -> Null -> [0]output; input[1] -> Null -> [1]output }"
DROP_PORT_9 = """
elementclass Function {
    input[0] -> port :: Classifier(9/11 22/0009, -);
    port[0] -> Discard;
    port[1] -> [0]output;
    input[1] -> [1]output;
}
"""
SEND_TO_PORT_9 = """
import socket, sys
for port in range(int(sys.argv[2]), int(sys.argv[2]) + 20):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.bind(("", port))
        sock.sendto(b"", (sys.argv[1], 9))
"""


def test_one_function_gets_two_pure_replicas_and_needs_only_one(relaxed, intact):
    lab = relaxed("nat", failures=2, spares=0)
    with Traffic(lab, connections=200, arrivals=50) as traffic:
        nat = lab.wait_ready().function("nat")
        assert sorted([nat.active, *nat.replicas]) == lab.nodes == ["n1", "n2", "n3"]
        traffic.open(100)
        lab.crash(nat.active, nat.replicas[0])
        status = lab.wait_for(lambda status: status.forwarding and status.nodes == {nat.replicas[1]})
        assert (status.protected, status.function("nat").state_lost) == (False, False)
        intact(traffic, added=100)


def test_stateless_and_dropping_functions_fail_over(relaxed, intact, python, eventually, tmp_path):
    (tmp_path / "wire.click").write_text(STATELESS)
    (tmp_path / "sieve.click").write_text(DROP_PORT_9)
    wire, sieve = ({"name": name, "click": f"{name}.click"} for name in ("wire", "sieve"))
    lab = relaxed("fw", wire, sieve, "nat", spares=1)

    def dropped_flows():
        return sum(line.endswith(":9") for line in lab.read("fw", "connections").splitlines())

    with Traffic(lab, connections=200, arrivals=50) as traffic:
        for turn, function in enumerate(("fw", "sieve", "wire"), 1):
            python(lab, "client", SEND_TO_PORT_9, lab.server, str(10_000 + 20 * turn))
            eventually(lambda turn=turn: dropped_flows() == 20 * turn)
            traffic.open(30)
            intact(traffic, added=30 * turn)
            node = lab.wait_ready().function(function).active
            lab.crash(node)
            lab.wait_ready(without=[node])
            # The firewall's record of packets that went no further was replicated all the same.
            assert dropped_flows() == 20 * turn
        intact(traffic, added=90)
        mappings = lab.read("nat", "mappings").splitlines()
        assert sum(line.startswith("udp") for line in mappings) == 1  # The probe's.
