"""Finds what ran out, by taking constraints away until there is a plan."""

import math
from collections.abc import Callable
from typing import Any

import networkx as nx

from flowkeel.planning.problem import Node, Problem, Protection
from flowkeel.planning.task import UNREACHABLE, Task

Shortage = tuple[list[str], str]
"""The things, and a sentence."""

_PLENTY = 1e9


def certain_shortage(task: Task) -> Shortage | None:
    """What can be seen with no search."""
    chain, names = task.problem.chain, task.names
    if task.hops(task.source)[task.target] == UNREACHABLE:
        return ["bandwidth"], f"bandwidth ran out: no path leads from {chain.source} to {chain.target}"
    if task.source != task.target:
        graph: nx.Graph[int] = nx.Graph()
        graph.add_weighted_edges_from(
            ((*ends, size) for ends, size in zip(task.ends, task.link_capacity, strict=True)), "capacity"
        )
        most, (near, _) = nx.minimum_cut(graph, task.source, task.target)
        if most < chain.throughput - task.tiny:
            cut = [f"{names[a]} – {names[b]}" for a, b in task.ends if (a in near) != (b in near)]  # noqa: RUF001
            links = ", ".join(cut[:4]) + (f" and {len(cut) - 4} more" if len(cut) > 4 else "")
            return [
                "bandwidth"
            ], f"bandwidth ran out: only {most:g} of {chain.throughput:g} can cross {links}"
    for function, catalogue in zip(task.functions, task.catalogues, strict=True):
        if not any(
            catalogue.shelf(room).largest.throughput for room in {task.capacity[node] for node in task.hosts}
        ):
            lacking = [
                name
                for r, name in enumerate(task.resources)
                if all(
                    demand[r] > max((task.capacity[n][r] for n in task.hosts), default=0)
                    for _, demand in catalogue.offerings
                )
            ]
            lacking = lacking or task.resources or ["servers"]
            return lacking, f"{' and '.join(lacking)} ran out: no node has room for an instance of {function}"
    for r, name in enumerate(task.resources):
        unit = tuple(float(other == r) for other in range(len(task.resources)))
        needed = sum(
            each.least(unit) + task.replicas(stage) * task.replica[r]
            for stage, each in enumerate(task.catalogues)
        )
        if math.isfinite(needed) and needed > (
            total := sum(task.capacity[node][r] for node in task.hosts)
        ) * (1 + 1e-9):
            return [
                name
            ], f"{name} ran out: the chain needs at least {needed:g}, and the nodes have {total:g}"
    copies, domains = (
        1 + max(map(task.replicas, range(len(task.functions)))),
        {task.domains[n] for n in task.hosts},
    )
    if len(domains) < copies:
        return [
            "domains"
        ], f"failure domains ran out: the replicas need {copies}, and there are {len(domains)}"
    return None


def likely_shortage(problem: Problem, solvable: Callable[[Problem], bool]) -> Shortage:
    def changed(**changes: Any) -> Problem:
        return problem.model_copy(update=changes)

    links = tuple(
        link.model_copy(update={"capacity": _PLENTY if link.capacity else 0}) for link in problem.links
    )
    if solvable(changed(links=links)):
        return [
            "bandwidth"
        ], "bandwidth ran out: the links cannot carry the traffic by way of the nodes that have room"
    if problem.protection.spare and solvable(
        changed(links=links, protection=problem.protection.model_copy(update={"spare": False}))
    ):
        return ["spare"], "room for a spare ran out: there is a plan only with none"
    enough = [
        name
        for name in problem.resources
        if solvable(changed(links=links, nodes=_with_plenty(problem, [name])))
    ]
    if enough or solvable(changed(links=links, nodes=_with_plenty(problem, problem.resources))):
        names = enough or problem.resources
        replicas = problem.protection.replicas and solvable(changed(links=links, protection=Protection()))
        what = "the replicas" if replicas else "whole instances"
        return (
            names,
            f"{(' or ' if enough else ' and ').join(names)} ran out: the nodes have no room for {what}",
        )
    for function in problem.chain.functions:
        largest = max(offering.throughput for offering in problem.offerings[function])
        if (limit := problem.limits.get(function)) and limit * largest < problem.chain.throughput:
            return [
                "instances"
            ], f"instances ran out: {function} may have {limit}, which carry {limit * largest:g}"
    return ["nodes"], "nodes ran out: there are too few for the instances and their replicas"


def _with_plenty(problem: Problem, resources: list[str]) -> dict[str, Node]:
    more = dict.fromkeys(resources, _PLENTY)
    return {
        name: Node.model_validate(node.model_dump() | more) if any(node.resources.values()) else node
        for name, node in problem.nodes.items()
    }
