"""Faults short of death: blocked replication, freezes and partitions."""

import sys

import pytest

from flowkeel.chain.loader import load_chain
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

LISTEN = """
import socket
listener = socket.create_server(("", 7001))
print("listening", flush=True)
listener.accept()
"""
CONNECT = """
import socket, sys
print("connecting", flush=True)
socket.create_connection((sys.argv[1], 7001))
"""


def pause_with_a_link_for_the_nat_alone(lab, bundle):
    """Returns the NAT's head and replica, between which no other function's log travels."""
    for _ in range(10):
        lab.wait_ready()
        lab.api.pause("edge")
        pairs = {f.name: {f.active, *f.replicas, *f.learners} for f in lab.status().functions}
        if len(pairs["nat"]) == 2 and pairs["nat"] not in (pairs["fw"], pairs["mon"]):
            lab.wait_ready()
            return pairs["nat"]
        lab.api.delete("edge")  # A false alarm has moved the roles.
        lab.api.apply(bundle)
    pytest.fail("the roles never stayed where they were first placed")


def test_without_the_nats_logs_old_flows_pass_and_new_ones_do_not(lab, root, background, intact):
    pair = pause_with_a_link_for_the_nat_alone(lab, load_chain(root / "conf/edge.yaml").bundle)
    listener = background(lab, "server", sys.executable, "-c", LISTEN)
    assert listener.stdout.readline() == "listening\n"
    with Traffic(lab, connections=100, arrivals=0) as traffic:
        epoch = lab.wait_ready().epoch
        lab.partition(*pair, logs_only=True)
        connector = background(lab, "client", sys.executable, "-c", CONNECT, lab.server)
        assert connector.stdout.readline() == "connecting\n"
        # By then the SYN has been sent again, and that copy, which writes nothing, is held too.
        status = lab.wait_for(lambda status: (status.function("nat").lag_ms or 0) > 2500)
        assert (status.protected, status.epoch) == (False, epoch)
        intact(traffic)
        assert lab.run("server", "ss", "-Htn", "state", "connected", "sport", "7001").stdout == ""
        assert (connector.poll(), listener.poll()) == (None, None)

        lab.heal()
        assert (connector.wait(60), listener.wait(60)) == (0, 0)
        assert lab.wait_ready().epoch == epoch
        intact(traffic)


def test_a_replica_that_gets_no_logs_is_replaced(lab, intact):
    with Traffic(lab, connections=100) as traffic:
        nat = lab.wait_ready().function("nat")
        pair = {nat.active, *nat.replicas}
        lab.partition(*pair, logs_only=True)
        lab.wait_for(lambda s: s.ready and all({f.active, *f.replicas} != pair for f in s.functions))
        intact(traffic)


def test_a_frozen_node_is_replaced_and_does_no_harm_when_it_thaws(lab, intact):
    with Traffic(lab, connections=200, arrivals=50) as traffic:
        node = lab.wait_ready().function("nat").active
        lab.freeze(node)
        lab.wait_ready(without=[node])
        intact(traffic)
        lab.thaw(node)
        lab.wait_for(lambda status: status.ready and node in status.nodes)
        intact(traffic)


def test_a_cut_pair_loses_one_node_until_it_heals(lab, intact):
    with Traffic(lab, connections=200, arrivals=50) as traffic:
        status = lab.wait_ready()
        pair = {status.function("fw").active, *status.function("fw").replicas}
        lab.partition(*pair)
        lab.wait_for(lambda status: status.ready and len(pair & status.nodes) == 1)
        intact(traffic)
        lab.heal()
        lab.wait_for(lambda status: status.ready and pair <= status.nodes)
        intact(traffic)


def test_a_stalling_chain_forwards_nothing_while_it_lacks_a_replica(start_lab, root):
    bundle = load_chain(root / "conf/edge.yaml").bundle.with_protection(degraded="stall")
    lab = start_lab(bundle, spares=0)
    for node in ("n1", "n2"):
        lab.wait_ready()
        lab.crash(node)
        lab.wait_for(lambda status, gone=node: gone not in status.nodes)
    lab.wait_for(lambda status: not any("no recent report" in problem for problem in status.problems))
    assert not lab.status().forwarding
    assert lab.run("client", "ping", "-c1", "-w1", lab.server).returncode != 0
    lab.power_on("n1")
    assert lab.run("client", "ping", "-c1", "-w60", lab.server).returncode == 0
