"""Checks a plan against its problem. It shares no code with the solvers, and trusts nothing in the plan."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise

from flowkeel.planning.plan import Placement
from flowkeel.planning.problem import Problem

TOLERANCE = 1e-5
"""As a share of the chain's throughput, of a capacity, or of the cost."""


class Usage:
    """What a plan takes."""

    def __init__(self, problem: Problem, plan: Placement) -> None:
        self.nodes: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
        self.links: defaultdict[frozenset[str], float] = defaultdict(float)
        users = [(replica.node, problem.protection.replica.resources, 1) for replica in plan.replicas]
        for each in plan.instances:
            offering = next(o for o in problem.offerings[each.function] if o.name == each.offering)
            users.append((each.node, offering.resources, each.count))
        for node, demand, count in users:
            own = self.nodes[node]
            for resource, amount in demand.items():
                own[resource] += count * amount
        for route in plan.routes:
            for pair in pairwise(route.path):
                self.links[frozenset(pair)] += route.throughput


def violations(problem: Problem, plan: Placement) -> list[str]:
    if found := list(_unknown(problem, plan)):
        return found
    usage = Usage(problem, plan)
    checks = (_instances(problem, plan), _conservation(problem, plan), _replicas(problem, plan))
    return [
        fault
        for check in (*checks, _capacities(problem, plan, usage), _cost(problem, plan, usage))
        for fault in check
    ]


def _unknown(problem: Problem, plan: Placement) -> Iterator[str]:
    stages, links = (
        dict(enumerate(problem.chain.functions, 1)),
        {frozenset(link.between) for link in problem.links},
    )
    for each in plan.instances:
        offered = stages.get(each.stage) == each.function and any(
            o.name == each.offering for o in problem.offerings[each.function]
        )
        if not offered or each.count < 1 or each.throughput < 0:
            yield f"stage {each.stage} has no {each.count} instance(s) of {each.function} {each.offering}"
    for route in plan.routes:
        if (
            not route.path
            or route.throughput < 0
            or any(frozenset(pair) not in links for pair in pairwise(route.path))
        ):
            yield f"no route can take {route.throughput} along {route.path}"
    hosts = [
        *(each.node for each in plan.instances),
        *(each.node for each in plan.replicas),
        *filter(None, [plan.spare]),
    ]
    yield from (
        f"{node} is no server"
        for node in hosts
        if node not in problem.nodes or not any(problem.nodes[node].resources.values())
    )


def _instances(problem: Problem, plan: Placement) -> Iterator[str]:
    for stage, function in enumerate(problem.chain.functions, 1):
        own, sizes = (
            [e for e in plan.instances if e.stage == stage],
            {o.name: o.throughput for o in problem.offerings[function]},
        )
        for each in own:
            if each.throughput > each.count * sizes[each.offering] + TOLERANCE * problem.chain.throughput:
                yield f"{function} on {each.node} carries more than its instances can"
        count = sum(each.count for each in own)
        if count > problem.limits.get(function, count):
            yield f"{function} has more instances than its limit"
        if problem.one_per_node and count > len({each.node for each in own}):
            yield f"a node has two instances of {function}"


def _conservation(problem: Problem, plan: Placement) -> Iterator[str]:
    """What a stage has at a node comes by routes from the last stage, and leaves by routes to the next."""
    chain = problem.chain
    balance: defaultdict[Hashable, float] = defaultdict(float)
    balance["leaving", 0, chain.source] = balance["reaching", len(chain.functions) + 1, chain.target] = (
        chain.throughput
    )
    for each in plan.instances:
        balance["reaching", each.stage, each.node] += each.throughput
        balance["leaving", each.stage, each.node] += each.throughput
    for replica in plan.replicas:
        share = plan.shares(replica.stage).get(replica.of, 0)
        balance["replicating", replica.stage, replica.of, replica.node] += (
            share * problem.protection.replication
        )
    for route in plan.routes:
        if route.kind == "replication":
            balance["replicating", route.stage, route.path[0], route.path[-1]] -= route.throughput
        else:
            balance["leaving", route.stage, route.path[0]] -= route.throughput
            balance["reaching", route.stage + 1, route.path[-1]] -= route.throughput
    yield from (
        f"the traffic {key} is off by {rest:g}"
        for key, rest in balance.items()
        if abs(rest) > TOLERANCE * chain.throughput
    )


def _replicas(problem: Problem, plan: Placement) -> Iterator[str]:
    for stage, function in enumerate(problem.chain.functions, 1):
        for node in plan.shares(stage):
            copies = [node, *(each.node for each in plan.replicas if (each.stage, each.of) == (stage, node))]
            domains = {problem.nodes[name].domain or (name,) for name in copies}
            if not len(domains) == len(copies) == 1 + problem.replicas_of(function):
                yield f"{function} on {node} does not have its replicas, each in a domain of its own"
    if problem.protection.spare and plan.spare is None:
        yield "there is no spare"


def _capacities(problem: Problem, plan: Placement, usage: Usage) -> Iterator[str]:
    if plan.spare in usage.nodes:
        yield f"the spare, {plan.spare}, is in use"
    for node, used in usage.nodes.items():
        for holder in filter(None, (node, plan.spare)):
            for resource, amount in used.items():
                if amount > problem.nodes[holder].resources.get(resource, 0) * (1 + TOLERANCE):
                    yield f"{holder} lacks the {resource} for all that is on {node}"
    for link in problem.links:
        if usage.links.get(frozenset(link.between), 0) > link.capacity + TOLERANCE * problem.chain.throughput:
            yield f"the link between {' and '.join(link.between)} is overfull"


def _cost(problem: Problem, plan: Placement, usage: Usage) -> Iterator[str]:
    weights, running = problem.weights, problem.running
    cost = sum(
        weights.of(resource) * amount for used in usage.nodes.values() for resource, amount in used.items()
    )
    moves = len(
        {
            (each.stage, each.node)
            for each in plan.instances
            if each.node not in running.get(each.function, {})
        }
    )
    for replica in plan.replicas:
        moves += not any(
            replica.node in (head, *rest) for head, rest in running.get(replica.function, {}).items()
        )
    cost += weights.bandwidth * sum(usage.links.values()) + weights.move * moves
    if plan.cost is None or abs(cost - plan.cost) > TOLERANCE * cost:
        yield f"it costs {cost:g}, and not {plan.cost}"
