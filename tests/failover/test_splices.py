"""Functions are added to a running chain, and removed from it."""

import json

import pytest

from flowkeel.chain.loader import load_chain
from flowkeel.errors import ConflictError, FlowkeelError
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

MONITOR = {"name": "mon", "type": "monitor"}


@pytest.fixture
def with_functions(tmp_path):
    def load(*functions):
        chain = json.loads((tmp_path / "chain.yaml").read_text())
        known = {function["name"]: function for function in chain["functions"]}
        chain["functions"] = [known[f] if isinstance(f, str) else f for f in functions]
        (tmp_path / "changed.yaml").write_text(json.dumps(chain))
        return load_chain(tmp_path / "changed.yaml").bundle

    return load


def names(status):
    return [function.name for function in status.functions]


@pytest.mark.parametrize("shards", [1, 2])
def test_the_other_functions_keep_their_state(relaxed, with_functions, intact, eventually, shards):
    lab = relaxed("fw", "nat", nodes=["n1", "n2", "n3", "n4"], keys={"shards": shards})
    with Traffic(lab, connections=50) as traffic:
        # This node misses the change, and comes back with a router that lacks the new function.
        lab.freeze("n4")
        lab.wait_ready(without=["n4"])
        larger = with_functions("fw", MONITOR, "nat")
        assert lab.api.dry_run(larger).action == "update"
        assert lab.api.apply(larger).result == "updated"
        lab.thaw("n4")
        status = lab.wait_for(lambda s: s.ready and "n4" in s.nodes)
        assert (names(status), status.revision) == (["fw", "mon", "nat"], 2)
        assert not any(function.state_lost for function in status.functions)
        intact(traffic)
        assert int(lab.read("mon", "count")) >= 50

        lab.api.switchover("edge", "mon", "n4")
        lab.crash(node := lab.active("nat"))
        lab.wait_ready(without=[node])
        intact(traffic)

        # The first function goes, so the inside's address moves.
        assert names(lab.api.apply(with_functions(MONITOR, "nat")).chain) == ["mon", "nat"]
        lab.power_on(node)
        lab.wait_for(lambda s: s.ready and node in s.nodes)
        intact(traffic)
        lab.api.switchover("edge", "nat", node)
        intact(traffic)
        assert lab.api.verify("edge").safe


def test_a_function_that_does_not_start_changes_nothing(relaxed, with_functions, tmp_path, intact):
    lab = relaxed("fw", "nat", nodes=["n1", "n2", "n3"])
    (tmp_path / "bad.click").write_text(
        "elementclass Function { input -> Absent -> output; input[1] -> [1]output }"
    )
    bad = with_functions("fw", {"name": "bad", "click": "bad.click"}, "nat")
    with Traffic(lab, connections=20) as traffic:
        for discard_state in (False, True):
            with pytest.raises(FlowkeelError, match="Absent"):
                lab.api.apply(bad, discard_state=discard_state)
            status = lab.wait_for(lambda s: s.ready and len(s.nodes) == 3)
            assert (names(status), status.revision) == (["fw", "nat"], 1)
            intact(traffic)

        lab.crash("n3")
        lab.wait_ready(without=["n3"])
        with pytest.raises(
            ConflictError, match="must be emptied to restart its router, but there is nowhere"
        ):
            lab.api.apply(with_functions("fw", MONITOR, "nat"))
        assert names(lab.api.apply(with_functions("nat")).chain) == ["nat"]  # Removing needs no room.
        intact(traffic)
