"""A second failure comes while, or just after, a new copy is made."""

import time

import pytest

from flowkeel.lab import machine
from flowkeel.lab.state import SWITCH
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

# Opens UDP flows from 4,000 ports, slowly enough that few are dropped.
FILL = """
import socket, sys, time
for port in range(10_000, 14_000):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.bind(("", port))
        sock.sendto(b"", (sys.argv[1], 9))
    if port % 50 == 0:
        time.sleep(0.005)
"""


def ration_logs(lab, source, receivers, size):
    """Lets only the first `size` bytes of log frames through from a node to each of some others."""
    port = {node: lab.state.ports[node]["fabric"] for node in lab.nodes}
    rules = "".join(
        f'iif "{port[source]}" oif "{port[node]}" ip protocol udp @th,72,8 & 1 == 1'
        f" quota over {size} bytes drop\n"
        for node in receivers
    )
    table = f"table bridge ration {{\nchain forward {{\ntype filter hook forward priority 2\n{rules}}}\n}}\n"
    machine.run(lab.state, SWITCH, ["nft", "-f", "-"], table)


def test_the_source_of_a_copy_crashes_halfway(relaxed, intact, python, eventually, router_status):
    lab = relaxed("nat", failures=2, spares=2)
    with Traffic(lab, connections=200, arrivals=50) as traffic:
        python(lab, "client", FILL, lab.server)
        table = set(lab.read("nat", "mappings").splitlines())
        assert len(table) > 3000
        status = lab.wait_ready()
        source, (first, survivor) = status.function("nat").active, status.function("nat").replicas
        ration_logs(lab, source, status.spares, 50_000)
        lab.crash(first)
        lab.wait_for(lambda status: status.function("nat").learners)
        (learner,) = lab.api.pause("edge").function("nat").learners
        lab.wait_for(lambda status: (status.function("nat").lag_ms or 0) > 500)
        (copy,) = router_status(lab, learner)["functions"]
        assert (copy["role"], copy["synced"]) == ("replica", False)
        assert copy["position"] > 0

        traffic.open(100)
        lab.crash(source)
        lab.api.resume("edge")
        assert lab.wait_ready(without=[first, source]).function("nat").active == survivor
        intact(traffic, added=100)

        # Only the copy that was interrupted is left.
        lab.crash(*lab.wait_ready().nodes - {learner})
        lab.wait_for(lambda status: status.forwarding and status.nodes == {learner})
        intact(traffic, added=100)
        assert table <= set(lab.read("nat", "mappings").splitlines())


def test_a_returning_node_only_learns_until_it_has_the_idle_connections(relaxed, intact, router_status):
    lab = relaxed(nodes=["a", "b"])
    with Traffic(lab, connections=200, idle=True) as traffic:
        lab.crash("a")
        lab.wait_for(lambda status: status.forwarding and status.nodes == {"b"})
        traffic.open(100)
        before = intact(traffic, added=100)

        lab.partition("b", "a", logs_only=True, one_way=True)
        lab.power_on("a")
        lab.wait_for(lambda status: "a" in status.nodes)
        until = time.monotonic() + 1
        while time.monotonic() < until:
            status, own = lab.status(), router_status(lab, "a")
            assert not status.protected
            assert [(f.active, f.replicas) for f in status.functions] == [("b", [])] * 3
            assert not any(role["role"] == "head" or role.get("synced") for role in own["functions"])
            assert own["sides"] == []
            time.sleep(0.05)

        lab.heal()
        assert [function.replicas for function in lab.wait_ready().functions] == [["a"]] * 3
        lab.crash("b")
        lab.wait_for(lambda status: status.forwarding and status.nodes == {"a"})
        assert intact(traffic, added=100).mappings == before.mappings
