"""Servers die under a thousand kernel TCP connections."""

import os
import signal
from pathlib import Path

import pytest

from flowkeel.chain.loader import load_chain
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover


def delivered(lab):
    """The TCP and UDP packets that the kernels of the client and the server have received."""
    total = 0
    for host in ("client", "server"):
        rows = [line.split() for line in lab.run(host, "cat", "/proc/net/snmp").stdout.splitlines()]
        for names, values in zip(rows[::2], rows[1::2], strict=True):
            counters = dict(zip(names, values, strict=True))
            if names[0] in ("Tcp:", "Udp:"):
                total += int(counters.get("InSegs", 0)) + int(counters.get("InDatagrams", 0))
    return total


def nat_mappings(lab):
    rows = [line.split() for line in lab.read("nat", "mappings").splitlines()]
    return {row[1]: row[2] for row in rows if row[0] == "tcp"}


@pytest.mark.parametrize("function", ["fw", "mon", "nat"], ids=["first", "middle", "last"])
def test_two_crashes_in_turn_break_nothing(lab, intact, function):
    with Traffic(lab, connections=1000, arrivals=50) as traffic:
        before = traffic.baseline
        assert {seen.partition(":")[0] for seen in before.mappings.values()} == {"198.18.2.254"}
        crashed = []
        for _ in range(2):
            # The second crash leaves only a copy that was made after the first.
            crashed.append(lab.wait_ready().function(function).active)
            lab.crash(crashed[-1])
            assert lab.wait_ready(without=crashed).protected
            report = intact(traffic)
            assert report.open == 1000
            assert report.opened > before.opened
            assert report.probes_answered > before.probes_answered
            before = report
        assert nat_mappings(lab).items() >= before.mappings.items()
    assert 0 < delivered(lab) <= int(lab.read("mon", "packets"))
    assert "state_lost" not in [entry.kind for entry in lab.api.history(limit=10_000)]


def test_two_crashes_at_once_break_nothing_with_two_replicas(start_lab, root, intact):
    lab = start_lab(root / "conf/campus.yaml")
    with Traffic(lab, connections=200) as traffic:
        nat = lab.wait_ready().function("nat")
        lab.crash(nat.active, nat.replicas[0])
        lab.wait_ready(without=[nat.active, nat.replicas[0]])
        intact(traffic)


def test_a_crashed_node_returns_and_takes_over_in_turn(start_lab, root, intact):
    lab = start_lab(root / "conf/edge.yaml", spares=0)
    with Traffic(lab, connections=100) as traffic:
        first = lab.wait_ready().function("nat").active
        lab.crash(first)
        lab.wait_ready(without=[first])
        lab.power_on(first)
        lab.wait_for(lambda status: first in status.nodes)
        for other in set(lab.nodes) - {first}:
            lab.wait_ready()
            lab.crash(other)
            lab.wait_for(lambda status, gone=other: status.forwarding and gone not in status.nodes)
        assert {function.active for function in lab.status().functions} == {first}
        assert not lab.status().protected
        intact(traffic)


def test_a_router_that_dies_is_restarted_with_no_role(lab, intact):
    with Traffic(lab, connections=100) as traffic:
        before = lab.wait_ready()
        node = before.function("nat").active
        (router,) = [
            pid for pid in lab.processes(node) if b"router.click" in Path(f"/proc/{pid}/cmdline").read_bytes()
        ]
        os.kill(router, signal.SIGKILL)
        lab.wait_for(lambda status: status.ready and status.epoch > before.epoch + 1 and node in status.nodes)
        assert "admitted" in [entry.kind for entry in lab.api.history() if entry.node == node]
        intact(traffic)


def test_without_protection_a_crash_loses_state_and_says_so(start_lab, root):
    lab = start_lab(load_chain(root / "conf/edge.yaml").bundle.with_protection(mode="none"))
    with Traffic(lab, connections=50, arrivals=0) as traffic:
        node = lab.wait_ready().function("nat").active
        lab.crash(node)
        status = lab.wait_ready(without=[node])
        assert (status.protected, status.function("nat").state_lost) == (False, True)
        assert traffic.report(patience=3).broken > 0
    assert lab.run("client", "ping", "-c1", "-w30", lab.server).returncode == 0
