"""Random problems, and a search of every plan of a tiny one."""

import math
from collections import Counter
from itertools import combinations, combinations_with_replacement, pairwise, product
from random import Random

import networkx as nx

from flowkeel.planning.problem import Problem


def network(dice, size, extra_links, capacities):
    names = [f"n{number}" for number in range(size)]
    pairs = {(dice.choice(names[:number]), names[number]) for number in range(1, size)}
    pairs |= set(dice.sample(list(combinations(names, 2)), min(extra_links, size - 1)))
    return names, [{"between": pair, "capacity": dice.choice(capacities)} for pair in sorted(pairs)]


def random_problem(seed):
    """With every feature that a problem may have. About half have no plan."""
    dice = Random(seed)
    names, links = network(dice, dice.randint(2, 7), dice.randint(0, 4), [0, 60, 130, 400, 400, 1000, 1000])
    nodes = {
        n: {
            "cpu": dice.choice([0, 2, 4, 6, 8]),
            "memory": dice.choice([4, 16]),
            "domain": dice.choice([None, "a", "b"]),
        }
        for n in names
    }
    offerings = {
        function: [
            {
                "name": f"o{n}",
                "throughput": dice.choice([33.3, 50, 80, 200]),
                "cpu": dice.choice([0.5, 1, 2]),
                "memory": dice.randint(0, 3),
            }
            for n in range(dice.randint(1, 3))
        ]
        for function in "fg"
    }
    chain = {
        "source": dice.choice(names),
        "target": dice.choice(names),
        "throughput": dice.choice([40, 99.9, 150]),
    }
    protection = {"replicas": dice.choice([0, 0, 1, 2]), "replica": {"cpu": dice.choice([0, 0.5])}}
    protection |= {
        "replication": dice.choice([0, 0.3]),
        "spare": dice.random() < 0.25,
        "stateless": dice.choice([[], ["g"]]),
    }
    return Problem.model_validate(
        {
            "nodes": nodes,
            "links": links,
            "offerings": offerings,
            "chain": chain | {"functions": dice.choices("fg", k=dice.randint(1, 3))},
            "weights": {
                "bandwidth": dice.choice([0, 0.01, 0.1]),
                "memory": dice.choice([0, 0.2]),
                "move": dice.choice([0, 1]),
            },
            "protection": protection,
            "limits": dice.choice([{}, {}, {"f": 2}]),
            "one_per_node": dice.random() < 0.2,
            "running": {"f": {dice.choice(names): [dice.choice(names)]}},
        }
    )


def tiny_problem(seed):
    dice = Random(seed)
    protected = seed % 3 == 0
    names, links = network(dice, dice.randint(3, 4), dice.randint(0, 1), [2, 4, 6, 8])
    sizes = [{"name": str(size), "throughput": size, "cpu": dice.randint(1, size + 1)} for size in (1, 2)]
    protection = {"replicas": 1, "replica": {"cpu": 1}, "replication": 1, "spare": dice.random() < 0.4}
    return Problem.model_validate(
        {
            "nodes": {
                name: {"cpu": dice.randint(0, 4), "domain": dice.choice([None, "a"])} for name in names
            },
            "links": links,
            "offerings": {"f": sizes, "g": dice.choice([sizes[:1], sizes[1:]])},
            "chain": {
                "source": names[0],
                "target": dice.choice(names),
                "throughput": 2,
                "functions": ["f", "g"][: 2 - protected],
            },
            "weights": {"bandwidth": dice.choice([0.1, 1])},
            "protection": protection if protected else {},
        }
    )


def least_cost(problem):
    """Each unit of traffic tries every node for each function, and every path. None if nothing fits."""
    chain, protection, nodes = problem.chain, problem.protection, problem.nodes
    graph = nx.Graph([link.between for link in problem.links])
    room = {frozenset(link.between): link.capacity for link in problem.links}
    cpu = {name: node.resources["cpu"] for name, node in nodes.items()}

    def cores(function, units):
        offerings = problem.offerings[function]
        choices = (each for count in (1, 2) for each in combinations_with_replacement(offerings, count))
        return min(
            sum(o.resources["cpu"] for o in each)
            for each in choices
            if sum(o.throughput for o in each) >= units
        )

    best = math.inf
    for units in combinations_with_replacement(
        product(nodes, repeat=len(chain.functions)), int(chain.throughput)
    ):
        sites = Counter(site for unit in units for site in zip(chain.functions, unit, strict=True))
        others = [
            [n for n in nodes if (nodes[n].domain or n) != (nodes[node].domain or node)] for _, node in sites
        ]
        for replicas in product(*others) if protection.replicas else [()]:
            load = Counter(replicas)
            for (function, node), count in sites.items():
                load[node] += cores(function, count)
            spare = any(name not in load and cpu[name] >= max(load.values()) for name in nodes)
            if any(load[name] > cpu[name] for name in load) or (protection.spare and not spare):
                continue
            trips = [trip for unit in units for trip in pairwise((chain.source, *unit, chain.target))]
            trips += [
                (site[1], other)
                for site, other in zip(sites, replicas, strict=False)
                for _ in range(sites[site])
            ]
            for paths in product(*(list(nx.all_simple_paths(graph, *trip)) for trip in trips)):
                used = Counter(frozenset(pair) for path in paths for pair in pairwise(path))
                if all(used[link] <= room[link] for link in used):
                    best = min(best, load.total() + problem.weights.bandwidth * used.total())
    return None if best == math.inf else best
