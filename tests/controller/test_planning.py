"""Placement through the API, and chain files that state a throughput."""

import pytest
import yaml

from flowkeel.chain.loader import load_chain
from flowkeel.control.instances.tiers import Aim
from flowkeel.control.planning import statement
from flowkeel.errors import InputError
from flowkeel.planning.plan import Options
from flowkeel.planning.problem import Problem
from flowkeel.planning.solve import solve
from flowkeel.planning.topologies import load_problem


def test_the_api_solves_with_progress_and_reads_no_file(controller, root):
    steps, problem = [], load_problem(root / "conf/problems/line.yaml")
    assert controller.client.place(problem, Options(solver="kariz"), progress=steps.append).cost == 4.4
    assert steps == ["Kariz, placing firewall: cost 4.4"]

    document = yaml.safe_load((root / "conf/problems/line.yaml").read_text())
    status, plan = controller.request("POST", "/api/v1/plans", {"problem": document | {"links": []}})
    assert (status, plan["feasible"], plan["shortage"]) == (200, False, ["bandwidth"])
    for body, cause in (
        ({"problem": document | {"topology": "/etc/hosts"}}, "send 'nodes' and 'links' in its place"),
        ({"problem": document | {"chain": {}}}, "the key 'source' is missing"),
        ({"problem": document, "time_limit": 601}, "at most 600 s"),
        ({"problem": document, "solver": "guess"}, "solver"),
    ):
        status, reply = controller.request("POST", "/api/v1/plans", body)
        assert (status, cause in str(reply)) == (422, True), reply


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            [("type: monitor", "type: monitor, offerings: {name: a, throughput: 1}")],
            "only if the chain states a 'throughput'",
        ),
        ([("functions:", "planning: {spare: true}\nfunctions:")], "only if the chain states a 'throughput'"),
        ([("functions:", "throughput: fast\nfunctions:")], "throughput"),
        ([("functions:", "throughput: 1\ninstances: 2\nfunctions:")], "give only 'max'"),
        ([("functions:", "throughput: 1\nfunctions:"), ("mode: chain", "mode: rollback")], "has no plan"),
    ],
)
def test_a_chain_that_cannot_have_a_plan_is_refused(edge, changes, cause):
    with pytest.raises(InputError, match=cause):
        load_chain(edge(*changes))


def test_a_plan_keeps_domains_apart_and_the_next_chain_gets_what_is_left(root):
    chain = load_chain(root / "conf/planned.yaml").bundle.chain
    assert (chain.throughput, [stage.name for stage in chain.stages]) == (150, ["Inlet", "fw", "fw@2", "nat"])
    capacities, domains = (
        {name: {"cpu": 1.3} for name in ("a", "b", "c", "d")},
        {"a": "x", "b": "x", "c": "x"},
    )
    problem = statement.state(chain, capacities, [], domains, None)
    plan = solve(Problem.model_validate(problem), Options())
    aims = statement.aims_of(plan)
    assert sorted(aim.weight for aim in aims["fw"].values()) in ([333, 667], [500, 500])
    assert list(aims["Inlet"].values()) == [Aim(1000, ())]
    for node, aim in (*aims["fw"].items(), *aims["nat"].items()):
        assert "d" in (node, *aim.replicas)

    taken = statement.taken_by(problem, plan)
    assert sum(each["cpu"] for each in taken.values()) == pytest.approx(2.8)
    second = statement.state(chain, capacities, [taken], domains, None)
    assert solve(Problem.model_validate(second), Options()).shortage == ["cpu"]
