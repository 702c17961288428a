"""Several controllers on a real three-member etcd."""

from contextlib import suppress

import pytest

from flowkeel.errors import StandbyError, UnavailableError
from flowkeel.lab import cluster
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover


def test_another_controller_takes_over_and_one_without_etcd_issues_no_epoch(
    relaxed, intact, eventually, router_status
):
    lab = relaxed("fw", "nat", controllers=3)

    def leader():
        with suppress(UnavailableError):
            return lab.leader()

    def epochs():
        return {status["epoch"] for node in lab.nodes if (status := router_status(lab, node))}

    with Traffic(lab, connections=100) as traffic:
        first, node = eventually(leader), lab.wait_ready().function("nat").active
        lab.crash(first, "etcd1")
        lab.crash(node)
        lab.wait_ready(without=[node])
        intact(traffic)

        second = eventually(leader)
        (third,) = lab.state.controllers.keys() - {first, second}
        with pytest.raises(StandbyError, match="on standby"):
            cluster.client_of(lab.state, third).status()
        before = lab.wait_ready()
        for controller in (second, third):
            lab.partition(controller, "etcd")
        # The leader still has its lease and its agents, so it decides on a failover that it cannot store.
        lab.crash(node := before.function("nat").active)
        eventually(lambda: leader() is None and "on standby" in lab.logs()[second].rpartition(" leads")[2])
        assert max(epochs()) == before.epoch

        lab.heal()
        after = lab.wait_ready(without=[node])
        assert after.epoch > before.epoch
        evictions = [entry.node for entry in lab.api.history("edge") if entry.kind == "evicted"]
        assert node in evictions
        intact(traffic)
