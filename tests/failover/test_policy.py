"""Classes of traffic, and failure domains."""

import json

import pytest

from flowkeel.chain.loader import load_chain
from flowkeel.errors import ConflictError
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover


@pytest.mark.parametrize("mode", ["chain", "rollback"])
def test_each_class_takes_its_own_functions_across_a_failover(relaxed, mode, tmp_path, intact):
    classes = [
        {"name": "private", "protocol": "tcp", "outside_port": 7001, "through": ["fw"]},
        {"name": "counted", "outside_port": 7000, "through": ["fw", "mon", "nat"]},
        {"name": "rest", "through": ["fw", "nat"]},
    ]
    lab = relaxed(protection={"mode": mode}, keys={"classes": classes}, nodes=["n1", "n2", "n3", "n4"])

    def seen_as(traffic):
        return {address.partition(":")[0] for address in intact(traffic).mappings.values()}

    def packets():
        return int(lab.read("mon", "packets"))

    with (
        Traffic(lab, connections=5, port=7001, idle=True) as private,
        Traffic(lab, connections=5, port=7002, idle=True) as rest,
    ):
        assert packets() == 0
        with Traffic(lab, connections=20) as counted:
            lab.crash(node := lab.active("nat"))
            lab.wait_ready(without=[node])
            assert seen_as(private) == {lab.state.client}
            assert seen_as(rest) == seen_as(counted) == {"198.18.2.254"}
            assert packets() > 0
        assert lab.api.verify("edge").safe

        chain = json.loads((tmp_path / "chain.yaml").read_text())
        chain["classes"][1]["outside_port"] = 7002
        (tmp_path / "chain.yaml").write_text(json.dumps(chain))
        changed = load_chain(tmp_path / "chain.yaml").bundle
        if mode == "rollback":
            with pytest.raises(ConflictError, match="cannot change live: classes"):
                lab.api.apply(changed)
            return
        assert lab.api.apply(changed).result == "updated"
        before = packets()
        intact(private)
        assert packets() == before
        intact(rest)
        assert packets() > before


def test_two_chains_share_servers_and_survive_the_loss_of_a_domain(relaxed, tmp_path, intact):
    lab = relaxed("fw", "nat", nodes=["n1", "n2", "n3", "n4"], domains=3)
    racks = {node.name: node.domain for node in lab.api.nodes()}
    assert racks == {"n1": "rack1", "n2": "rack2", "n3": "rack3", "n4": "rack1"}
    second = json.loads((tmp_path / "chain.yaml").read_text()) | {
        "name": "second",
        "inside": {"interface": "lan", "address": "198.18.1.253/24"},
        "outside": {"interface": "wan", "address": "198.18.2.253/24"},
    }
    (tmp_path / "second.yaml").write_text(json.dumps(second))
    lab.api.apply(load_chain(tmp_path / "second.yaml").bundle)

    def check(without=()):
        for chain in ("edge", "second"):
            for function in lab.wait_ready(chain=chain, without=without).functions:
                assert len({racks[node] for node in (function.active, *function.replicas)}) == 2
                assert not function.state_lost

    with Traffic(lab, connections=20) as traffic:
        check()
        lab.crash("n1", "n4")
        check(without=["n1", "n4"])
        intact(traffic)
