"""Chains that are deployed by a plan."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

PEERS = Path(__file__).with_name("site_peers.py")


@pytest.fixture
def planned(root, tmp_path):
    """Writes the example, with other keys."""
    conf = shutil.copytree(root / "conf", tmp_path / "conf")

    def write(mode="chain", **keys):
        chain = yaml.safe_load((root / "conf/planned.yaml").read_text())
        chain |= {
            "protection": {"mode": mode, "profile": "relaxed"},
            "nodes": ["n1", "n2", "n3", "n4"],
            **keys,
        }
        chain["functions"][0] |= {"instances": {"max": 3}, "capacity": 8192}
        (conf / "planned.yaml").write_text(json.dumps(chain))
        return conf / "planned.yaml"

    return write


def follows_its_plan(lab, status):
    plan = lab.api.chain_plan("planned").plan
    wanted = {
        (e.function, e.node, *(r.node for r in plan.replicas if (r.stage, r.of) == (e.stage, e.node)))
        for e in plan.instances
        if e.function != "Inlet"
    }
    found = {(f.name.partition("@")[0], f.active, *f.replicas) for f in status.functions if f.name != "Inlet"}
    shares = {f.active: f.instance.share for f in status.functions if f.instance}
    total = sum(plan.shares(2).values())
    even = shares == pytest.approx({node: share / total for node, share in plan.shares(2).items()}, abs=0.002)
    return status.ready and not status.move and found == wanted and even


def count_of_packets(lab, instance):
    """Rule counters are each instance's own."""
    return sum(rule["packets"] for rule in json.loads(lab.read(instance, "counters"))["rules"])


def firewalls(status):
    return [f for f in status.functions if f.instance]


def test_two_firewalls_carry_flows_in_the_plan_s_proportions(start_lab, planned, python, command, tmp_path):
    lab = start_lab(planned(planning={"spare": True}), capacity={"cpu": 2, "bandwidth": 10_000})
    status, plan = (
        lab.wait_for(lambda status: follows_its_plan(lab, status)),
        lab.api.chain_plan("planned").plan,
    )
    assert sorted(round(f.instance.share, 2) for f in firewalls(status)) == [0.33, 0.67]
    assert plan.spare in status.spares
    assert lab.run("client", "ping", "-c1", "-w30", lab.server).returncode == 0
    assert lab.run("client", sys.executable, str(PEERS), "open", lab.server, "20000", "900").returncode == 0
    for function in firewalls(status):
        assert count_of_packets(lab, function.name) == pytest.approx(900 * function.instance.share, abs=60)
    assert "fw" in command(lab, "place", "--chain", "planned", "--svg", tmp_path / "plan.svg")

    refusal = command(lab, "apply", planned(planning={"spare": True}, throughput=301), status=1)
    assert "planned cannot carry 301 Mbit/s: instances ran out" in refusal
    assert lab.status().revision == 1


@pytest.mark.parametrize("mode", ["chain", "none"])
def test_it_plans_again_after_a_failure_and_for_a_new_throughput(start_lab, planned, intact, command, mode):
    lab = start_lab(planned(mode))

    def replanned(count, plans):
        def done(status):
            made = [entry for entry in lab.api.history("planned", 1000) if entry.kind == "planned"]
            return len(made) >= plans and len(firewalls(status)) == count and follows_its_plan(lab, status)

        return lab.wait_for(done)

    with Traffic(lab, connections=20) as traffic:
        status = replanned(2, 0)
        victim = next(f.active for f in firewalls(status) if mode == "chain" or f.active != lab.active("nat"))
        lab.crash(victim)
        status = replanned(2, 1)
        assert victim not in status.nodes
        assert len({f.active for f in firewalls(status)}) == 2
        intact(traffic)

        lab.crash("controller")
        lab.power_on("controller")
        lab.wait_ready()
        for plans, (throughput, count) in enumerate((("0.25 Gbit/s", 3), (80, 1), (250, 3)), 2):
            if mode == "none" and count == 1:
                break
            assert (
                command(lab, "apply", planned(mode, throughput=throughput), "--json")["result"] == "updated"
            )
            replanned(count, plans)
            intact(traffic)

    lab.crash(next(f.active for f in firewalls(lab.status()) if f.active != lab.active("nat")))
    status = lab.wait_for(lambda status: any("cannot carry 250 Mbit/s" in each for each in status.warnings))
    assert lab.run("client", "ping", "-c1", "-w30", lab.server).returncode == 0
