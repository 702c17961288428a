"""States a chain on its nodes as a problem, and reads the plan as aims. Nothing here does I/O."""

from collections.abc import Mapping, Sequence
from typing import Any

from flowkeel.chain.instances import INLET, OUTLET, function_of
from flowkeel.chain.model import Chain
from flowkeel.control.instances.tiers import Aim, Aims
from flowkeel.control.layout import Layout
from flowkeel.planning.checker import Usage
from flowkeel.planning.plan import Placement
from flowkeel.planning.problem import Problem

SWITCH = "(switch)"
"""Stands for the networks that the nodes share. No node can have this name."""

_UNLIMITED = 1e9
_WEIGHTS = 1000
_MOVE_COST = 0.5
"""So that what runs stays where it is, unless moving it saves something."""

Capacities = Mapping[str, Mapping[str, float]]
"""By node. `bandwidth` is that of its link."""


def taken_by(problem: dict[str, Any], plan: Placement) -> dict[str, dict[str, float]]:
    usage = Usage(Problem.model_validate(problem), plan)
    taken = {node: dict(used) for node, used in usage.nodes.items()}
    for ends, load in usage.links.items():
        (node,) = ends - {SWITCH}
        taken.setdefault(node, {})["bandwidth"] = load
    return taken


def state(
    chain: Chain,
    capacities: Capacities,
    taken: Sequence[Capacities],
    domains: Mapping[str, str],
    layout: Layout | None,
) -> dict[str, Any]:
    """A node's router has one thread, so a second instance of a function there would add nothing."""
    planning, functions = (
        chain.planning,
        list(dict.fromkeys(function_of(stage.name) for stage in chain.stages)),
    )
    ends, own = [name for name in functions if name in (INLET, OUTLET)], {f.name: f for f in chain.functions}
    nodes, links = {}, []
    for node, capacity in capacities.items():
        left = {
            name: max(0, round(amount - sum(each[node].get(name, 0) for each in taken if node in each), 9))
            for name, amount in capacity.items()
        }
        links.append({"between": [node, SWITCH], "capacity": left.pop("bandwidth", _UNLIMITED)})
        nodes[node] = {**left, "domain": domains.get(node)}
    running: dict[str, dict[str, list[str]]] = {}
    for group in layout.functions if layout else ():
        running.setdefault(function_of(group.name), {})[group.head] = group.nodes[1:]

    def offerings(name: str) -> list[dict[str, Any]]:
        whole = {"name": "whole", "throughput": chain.throughput, "cpu": int(name not in ends)}
        return [each.model_dump() for each in own[name].offerings] or [whole] if name in own else [whole]

    protection = planning.model_dump(include={"replica", "replication", "spare"})
    return {
        "nodes": {**nodes, SWITCH: {}},
        "links": links,
        "offerings": {name: offerings(name) for name in functions},
        "chain": {"source": SWITCH, "target": SWITCH, "throughput": chain.throughput, "functions": functions},
        "weights": {"move": _MOVE_COST if layout else 0} | planning.weights.model_dump(exclude_defaults=True),
        "protection": {"replicas": chain.protection.replicas, "stateless": ends, **protection},
        "limits": {name: chain.instances_of(own[name]).max if name in own else 1 for name in functions},
        "one_per_node": True,
        "running": {name: heads for name, heads in running.items() if name in functions},
    }


def aims_of(plan: Placement) -> Aims:
    aims: dict[str, dict[str, Aim]] = {}
    for stage, function in sorted({(each.stage, each.function) for each in plan.instances}):
        shares = plan.shares(stage)
        aims[function] = {
            node: Aim(
                max(1, round(_WEIGHTS * share / sum(shares.values()))),
                tuple(each.node for each in plan.replicas if (each.stage, each.of) == (stage, node)),
            )
            for node, share in sorted(shares.items(), key=lambda item: -item[1])
        }
    return aims
