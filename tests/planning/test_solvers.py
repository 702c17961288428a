"""Both solvers, against the checker, each other and brute force."""

import copy
import os
import statistics
import time
from collections import Counter
from contextlib import suppress
from random import Random

import networkx as nx
import pytest
import yaml

from flowkeel.bench.placement import Scale, empty_network, simulate
from flowkeel.planning.checker import violations
from flowkeel.planning.exact import solve_exactly
from flowkeel.planning.heuristic import kariz
from flowkeel.planning.plan import Options
from flowkeel.planning.problem import Problem
from flowkeel.planning.routing import route
from flowkeel.planning.shortage import certain_shortage
from flowkeel.planning.solve import solve
from flowkeel.planning.task import Task
from flowkeel.planning.topologies import load_problem

from .cases import least_cost, random_problem, tiny_problem

SEEDS = int(os.environ.get("PLACEMENT_SEEDS", "150"))


def by_kariz(problem, epsilon=1):
    return kariz(Task(problem), epsilon, time.monotonic() + 600)


def test_every_plan_of_a_random_problem_passes_the_checker():
    ratios, outcomes = [], Counter()
    for seed in range(SEEDS):
        problem = random_problem(seed)
        exact, quick = solve_exactly(Task(problem), 600), by_kariz(problem)
        assert exact.finished, seed
        for plan in filter(None, (exact.plan, quick)):
            assert violations(problem, plan) == [], seed
        outcomes[bool(exact.plan), bool(quick)] += 1
        if exact.plan:
            assert certain_shortage(Task(problem)) is None, seed
            assert Task(problem).lower_bound() <= exact.plan.cost * (1 + 1e-6), seed
            assert exact.plan.cost == pytest.approx(exact.bound, rel=1e-4), seed
        if quick:
            assert exact.plan.cost <= quick.cost * (1 + 1e-5), seed
            ratios.append(quick.cost / exact.plan.cost)
    assert outcomes[False, False] > SEEDS / 10
    assert outcomes[True, True] > 9 * outcomes[True, False]
    assert statistics.fmean(ratios) < 1.05


def test_on_tiny_problems_the_exact_cost_is_that_of_brute_force():
    costs = []
    for seed in range(90):
        problem = tiny_problem(seed)
        plan, least = solve_exactly(Task(problem), 600).plan, least_cost(problem)
        assert (plan and plan.cost) == pytest.approx(least), seed
        costs.append(least)
    assert costs.count(None) > 5
    assert len(set(costs)) > 12


def test_routing_costs_what_networkx_finds():
    for seed in range(60):
        task, dice = Task(random_problem(seed)), Random(seed)
        nodes = range(len(task.names))
        supply, demand = (Counter(dice.choices(nodes, k=3)) for _ in range(2))
        room = [dice.randint(0, 3) if size else 0 for size in task.link_capacity]
        graph = nx.DiGraph()
        graph.add_nodes_from((node, {"demand": demand[node] - supply[node]}) for node in nodes)
        for (one, other), size in zip(task.ends, room, strict=True):
            graph.add_edges_from([(one, other), (other, one)], capacity=size, weight=1)
        routing = route(task, room, supply, supply, demand, {})
        least = None
        with suppress(nx.NetworkXUnfeasible):
            least = nx.min_cost_flow_cost(graph)
        assert (routing and routing.volume) == pytest.approx(least), seed


def test_a_large_epsilon_ends_the_improvement_rounds():
    """Routing fills the near nodes first, and leaves a third instance all but idle."""
    problem = Problem.model_validate(
        {
            "nodes": {"s": {"cpu": 1}, "a": {"cpu": 1}, "b": {"cpu": 2}},
            "links": [{"between": ["s", "a"], "capacity": 1000}, {"between": ["a", "b"], "capacity": 1000}],
            "offerings": {
                "f": [
                    {"name": "one", "throughput": 50, "cpu": 1},
                    {"name": "two", "throughput": 110, "cpu": 2},
                ]
            },
            "chain": {"source": "s", "target": "a", "throughput": 110, "functions": ["f"]},
            "weights": {"bandwidth": 0.002},
        }
    )
    coarse, fine = by_kariz(problem, 1000), by_kariz(problem)
    assert (coarse.shares(1), coarse.cost) == ({"s": 50, "a": 50, "b": 10}, 3.26)
    assert (fine.shares(1), fine.cost) == ({"b": 110}, 2.66)


def test_the_chapter_s_example_needs_three_detectors():
    names = "ABCDEF"
    problem = Problem.model_validate(
        {
            "nodes": {name: {"cpu": 8, "memory": 64} for name in names},
            "links": [
                {"between": list(pair), "capacity": 130} for pair in ("AB", "AD", "BC", "DE", "CF", "EF")
            ],
            "offerings": {
                "ids": [
                    {"name": "1", "throughput": 50, "cpu": 1, "memory": 24},
                    {"name": "2", "throughput": 80, "cpu": 1, "memory": 32},
                ],
                "fw": [
                    {"name": "1", "throughput": 100, "cpu": 1, "memory": 1.75},
                    {"name": "2", "throughput": 200, "cpu": 2, "memory": 3.5},
                ],
            },
            "chain": {"source": "A", "target": "F", "throughput": 210, "functions": ["ids", "fw"]},
        }
    )
    for solver in ("mip", "kariz"):
        plan = solve(problem, Options(solver=solver))
        assert (plan.cost, plan.status) == (pytest.approx(3 + 3 + 3 * 2.1), "optimal")


def test_the_experiment_frees_what_chains_held():
    scale = Scale(arrivals=40, arity=2)
    ours, exact = (simulate(scale, 2, 200, epsilon) for epsilon in (1, None))
    assert 20 < ours.acceptance <= exact.acceptance + 10 < 100
    assert ours.cost == pytest.approx(exact.cost, rel=0.1)


def test_a_search_that_is_cut_short_gives_its_best_plan_and_the_gap():
    problem = empty_network(6, 4, 500)
    problem = problem.model_copy(update={"chain": problem.chain.model_copy(update={"target": "h50"})})
    plan = solve(problem, Options(time_limit=0.001))
    assert (plan.feasible, plan.status) == (True, "feasible")
    assert plan.gap == pytest.approx(1 - plan.bound / plan.cost)
    assert 0 < plan.gap < 0.5


@pytest.fixture(scope="module")
def solved(root):
    problem = load_problem(root / "conf/problems/fat-tree.yaml")
    return problem, by_kariz(problem)


def _overfill(problem, plan):
    return problem.model_copy(
        update={"links": tuple(each.model_copy(update={"capacity": 349}) for each in problem.links)}
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda _, plan: setattr(plan, "cost", plan.cost - 0.01), "it costs"),
        (lambda _, plan: setattr(plan.instances[0], "count", 5), "lacks the cpu"),
        (lambda _, plan: setattr(plan.instances[0], "offering", "small"), "carries more"),
        (lambda _, plan: setattr(plan.instances[0], "offering", "huge"), "has no 1 instance"),
        (lambda _, plan: setattr(plan.instances[0], "node", "core0"), "core0 is no server"),
        (lambda _, plan: setattr(plan.routes[0], "throughput", 349), "is off by 1"),
        (lambda _, plan: setattr(plan.routes[0], "path", ["h0", "h9"]), "no route can take"),
        (lambda _, plan: setattr(plan.routes[-1], "throughput", 0), "'replicating'"),
        (
            lambda _, plan: setattr(plan.replicas[0], "node", "h1" if plan.replicas[0].of == "h0" else "h14"),
            "a domain of its own",
        ),
        (lambda _, plan: setattr(plan, "replicas", plan.replicas[1:]), "does not have its replicas"),
        (lambda _, plan: setattr(plan, "spare", plan.replicas[0].node), "is in use"),
        (lambda _, plan: setattr(plan, "spare", None), "there is no spare"),
        (_overfill, "is overfull"),
        (lambda problem, _: problem.model_copy(update={"limits": {"ids": 4}}), "than its limit"),
        (lambda problem, _: problem.model_copy(update={"one_per_node": True}), "two instances of ids"),
    ],
)
def test_the_checker_finds_each_kind_of_fault(solved, spoil, cause):
    problem, plan = solved[0], copy.deepcopy(solved[1])
    assert violations(problem, plan) == []
    assert cause in "\n".join(violations(spoil(problem, plan) or problem, plan))


@pytest.mark.parametrize("solver", ["mip", "kariz"])
@pytest.mark.parametrize(
    ("change", "shortage", "cause"),
    [
        (
            "chain: {source: a, target: c, throughput: 131, functions: firewall}",
            "bandwidth",
            "only 130 of 131 can cross",
        ),
        ("links: []", "bandwidth", "no path leads from a to c"),
        ("nodes: {a: {cpu: 1}, b: , c: }", "cpu", "needs at least 2, and the nodes have 1"),
        ("nodes: {a: {cpu: 0}, b: , c: }", "cpu", "no node has room for an instance of firewall"),
        ("nodes: {a: {cpu: 1.5}, b: {cpu: 0.9}, c: }", "cpu", "no room for whole instances"),
        (
            "offerings: {firewall: {name: x, throughput: 100, cpu: 1, memory: 2}}",
            "memory",
            "no node has room",
        ),
        (
            (
                "nodes: {a: , b: {cpu: 8}, c: }\n"
                "chain: {source: a, target: a, throughput: 70, functions: firewall}"
            ),
            "bandwidth",
            "by way of the nodes",
        ),
        ("protection: {replicas: 2}", "domains", "the replicas need 3, and there are 2"),
        ("protection: {replicas: 1, replication: 2}", "bandwidth", "cannot carry"),
        ("protection: {replicas: 1, replica: {cpu: 8.5}}", "cpu", "no room for the replicas"),
        ("protection: {replicas: 1, spare: true}", "spare", "only with none"),
        ("limits: {firewall: 1}", "instances", "firewall may have 1, which carry 100"),
    ],
)
def test_an_impossible_request_says_what_ran_out(root, solver, change, shortage, cause):
    document = yaml.safe_load((root / "conf/problems/line.yaml").read_text()) | yaml.safe_load(change)
    plan = solve(Problem.model_validate(document), Options(solver=solver))
    assert (plan.feasible, plan.cost, plan.instances, plan.shortage) == (False, None, [], [shortage])
    assert cause in plan.reason
    assert plan.status == "infeasible" or (solver == "kariz" and "the exact solver may" in plan.reason)
