"""The network between nodes loses frames, or is cut, under kernel TCP."""

import json
import re
import time

import pytest

from flowkeel.errors import InputError
from flowkeel.programs import find_program
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover


def nat_pair(status):
    nat = status.function("nat")
    return nat.active, nat.replicas[0]


def fabric_loss(lab, first, second):
    """The share of 500 pings between two nodes' kernels that go unanswered."""
    (device,) = json.loads(
        lab.run(second, find_program("ip"), "-j", "-4", "address", "show", "fabric").stdout
    )
    output = lab.run(
        first, "ping", "-qc500", "-i0.002", "-l20", "-W0.2", device["addr_info"][0]["local"]
    ).stdout
    sent, answered = map(int, re.search(r"(\d+) packets transmitted, (\d+) received", output).groups())
    return 1 - answered / sent


def test_a_tenth_of_all_frames_is_lost_and_then_a_node(relaxed, intact, eventually, flowkeel):
    lab = relaxed(spares=1)
    for percent in (-1, 101, float("nan")):
        with pytest.raises(InputError, match="0 to 100"):
            lab.loss(percent)
    with Traffic(lab, connections=200, arrivals=50) as traffic:
        assert fabric_loss(lab, "n1", "n2") < 0.05
        lab.loss(1)
        assert flowkeel("lab", "loss", "10", FLOWKEEL_LAB=str(lab.state.directory)).returncode == 0
        mappings = int(lab.read("nat", "count"))
        traffic.open(100)
        assert 0.1 < fabric_loss(lab, "n1", "n2") < 0.3  # 19% there and back.
        eventually(lambda: int(lab.read("nat", "count")) >= mappings + 100)

        # What was logged over the lossy fabric is now all there is, and it is copied over that fabric too.
        node = lab.wait_ready().function("nat").active
        lab.crash(node)
        lab.wait_ready(without=[node])
        lab.heal()
        intact(traffic, added=100)
        assert fabric_loss(lab, *sorted(set(lab.nodes) - {node})[:2]) < 0.05


@pytest.mark.parametrize("victim", [0, 1], ids=["head", "replica"])
def test_a_pair_is_cut_while_connections_open_and_one_crashes_before_any_failover(
    relaxed, intact, eventually, victim
):
    lab = relaxed(spares=1)
    with Traffic(lab, connections=200, arrivals=50) as traffic:
        lab.wait_ready()
        pair = nat_pair(lab.api.pause("edge"))
        traffic.open(100)
        lab.partition(*pair)
        traffic.open(50)
        lab.wait_for(lambda status: not status.forwarding)
        eventually(lambda: lab.run("client", "ss", "-Htn", "state", "syn-sent").stdout)
        lab.crash(pair[victim])
        lab.api.resume("edge")
        lab.wait_ready(without=[pair[victim]])
        intact(traffic, added=150)


def test_a_pair_is_cut_while_connections_open_and_the_one_that_was_kept_crashes(relaxed, intact):
    lab = relaxed(spares=1)
    with Traffic(lab, connections=200, arrivals=50) as traffic:
        pair = set(nat_pair(lab.wait_ready()))
        lab.partition(*pair)
        traffic.open(100)
        (kept,) = pair & lab.wait_for(lambda status: status.ready and len(pair & status.nodes) == 1).nodes
        lab.crash(kept)
        lab.wait_ready(without=[kept])
        intact(traffic, added=100)


@pytest.mark.parametrize("step", [1, -1], ids=["head-to-replica", "replica-to-head"])
def test_a_one_way_partition_costs_one_node_until_it_heals(relaxed, intact, flowkeel, router_status, step):
    lab = relaxed(spares=1)
    with Traffic(lab, connections=200, arrivals=50) as traffic:
        lab.wait_ready()
        sender, receiver = pair = nat_pair(lab.api.pause("edge"))[::step]
        cut = flowkeel("lab", "partition", *pair, "--one-way", FLOWKEEL_LAB=str(lab.state.directory))
        assert cut.returncode == 0
        traffic.open(100)
        lab.wait_for(lambda status: f"{receiver} cannot hear {sender}" in status.problems)
        assert receiver not in [
            peer["name"] for peer in router_status(lab, sender)["peers"] if peer["silent"]
        ]

        lab.api.resume("edge")
        lab.wait_for(lambda status: status.ready and len(status.nodes & set(pair)) == 1)
        intact(traffic, added=100)
        lab.heal()
        lab.wait_for(lambda status: status.ready and status.nodes >= set(pair))
        intact(traffic, added=100)


def test_logs_blocked_one_way_show_in_status_and_verify_within_a_second(relaxed, flowkeel):
    lab = relaxed("nat", spares=0)  # No traffic, so only the head's own records can show it.
    head, replica = nat_pair(lab.wait_ready())
    lab.partition(replica, head, logs_only=True, one_way=True)  # No log travels this way.
    assert lab.api.verify("edge").safe

    lab.partition(head, replica, logs_only=True, one_way=True)
    blocked_at = time.monotonic()
    assert not lab.api.verify("edge").safe
    status = lab.wait_for(lambda status: not status.protected)
    assert time.monotonic() - blocked_at < 1
    assert status.forwarding
    assert any(re.match(rf"{replica} is \d+ ms behind on nat", problem) for problem in status.problems)
    result = flowkeel("verify", "--json", FLOWKEEL_LAB=str(lab.state.directory))
    assert (result.returncode, json.loads(result.stdout)["safe"]) == (1, False)

    lab.heal()
    lab.wait_ready()
    assert lab.api.verify("edge").safe
