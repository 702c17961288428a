"""`flowkeel place`, with its files and its drawing."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import pytest

from flowkeel.errors import InputError
from flowkeel.planning.plan import Options
from flowkeel.planning.solve import solve
from flowkeel.planning.topologies import load_problem

REST = """offerings: {fw: {name: one, throughput: 100, cpu: 1}}
chain: {source: %s, target: %s, throughput: 250, functions: fw}
"""


@pytest.fixture
def problem_on(tmp_path):
    def load(network, source="a", target="b"):
        (tmp_path / "p.yaml").write_text(f"{network}\n" + REST % (json.dumps(source), json.dumps(target)))
        return load_problem(tmp_path / "p.yaml")

    return load


@pytest.mark.parametrize("solver", ["mip", "kariz"])
def test_the_command_prints_a_plan_and_its_progress(flowkeel, root, solver):
    result = flowkeel("place", root / "conf/problems/line.yaml", "--solver", solver, "--json")
    plan = json.loads(result.stdout)
    assert (result.returncode, plan["feasible"], plan["cost"], plan["gap"]) == (0, True, 4.4, 0)
    assert [(each["function"], each["count"]) for each in plan["instances"]] == [("firewall", 2)]
    assert sum(route["throughput"] * (len(route["path"]) - 1) for route in plan["routes"]) == 240
    assert "cost 4.4" in result.stderr


def test_no_plan_exits_with_1_and_names_stay_text_in_the_drawing(flowkeel, root, tmp_path):
    text = (root / "conf/problems/line.yaml").read_text().replace("name: small", "name: '<b>&'")
    for throughput, status, said in (("120", 0, "2 firewall <b>&: 120"), ("200", 1, "bandwidth ran out")):
        (tmp_path / "p.yaml").write_text(text.replace("120", throughput))
        result = flowkeel("place", tmp_path / "p.yaml", "--svg", tmp_path / "p.svg")
        assert result.returncode == status, result.stderr
        assert said in "".join(ElementTree.parse(tmp_path / "p.svg").getroot().itertext())
    assert flowkeel("place", tmp_path / "p.yaml", "--time-limit", "0").returncode == 2


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("between: [b, c]", "between: [b, d]", 3, "there is no node 'd'; there is a, b, c"),
        ("between: [b, c]", "between: [b, a]", 3, "two nodes that no other link joins"),
        ("cpu: 0", "cpu: -1", 2, "nodes.c.cpu"),
        ("cpu: 0", "cpu: lots", 2, "nodes.c.cpu"),
        ("cpu: 0", "cpu: nan", 2, "nodes.c.cpu"),
        ("cpu: 0", "CPU: 0", 2, "a resource is a lower-case word"),
        ("throughput: 100", "throughput: 0", 4, "throughput"),
        ("throughput: 120", "throughput: 1e9", 5, "over 10,000 instances"),
        ("functions: [firewall]", "functions: [nat]", 5, "no offerings for 'nat', only for firewall"),
        ("bandwidth: 0.01", "bandwith: 0.01", 6, "no node or offering has this resource"),
        ("weights:", "wieghts:", 6, "did you mean 'weights'"),
        ("weights:", "fat_tree: 5\nweights:", 6, "multiple of 2"),
        ("weights:", "fat_tree: 4\ntopology: x\nweights:", 6, "either 'topology' or 'fat_tree'"),
    ],
)
def test_a_fault_gives_its_line_and_cause(root, tmp_path, old, new, line, cause):
    (tmp_path / "p.yaml").write_text((root / "conf/problems/line.yaml").read_text().replace(old, new))
    with pytest.raises(InputError) as refusal:
        load_problem(tmp_path / "p.yaml")
    (problem,) = refusal.value.problems
    assert (problem.line, cause in problem.message) == (line, True), problem


def test_a_fat_tree_is_the_chapter_s(problem_on):
    problem = problem_on("fat_tree: 6\nnodes: {h3: {cpu: 4}}", "h0", "h53")
    cores = [node.resources["cpu"] for node in problem.nodes.values() if node.resources]
    assert (len(problem.nodes), len(problem.links), len(cores), sum(cores)) == (99, 162, 54, 53 * 20 + 4)
    graph = nx.Graph([link.between for link in problem.links])
    assert {degree for _, degree in graph.degree} == {1, 6}
    assert len(list(nx.all_shortest_paths(graph, "h0", "h53"))) == 9
    with pytest.raises(InputError, match="the topology has no node 'h54'"):
        problem_on("fat_tree: 6\nnodes: {h54: {cpu: 4}}", "h0", "h53")


def test_three_formats_give_one_network(problem_on, tmp_path):
    (tmp_path / "net.gml").write_text(
        """graph [ node [ id 0 label "Zürich" cpu 3 ] node [ id 1 label "X" ] node [ id 2 label "X" ]
           edge [ source 0 target 1 capacity 100 ] edge [ source 1 target 0 LinkSpeedRaw 155000000.0 ]
           edge [ source 1 target 2 ] edge [ source 2 target 2 ] ]""",
        encoding="utf-8-sig",
    )
    graph = nx.MultiGraph([(0, 1, {"capacity": 100}), (0, 1, {"capacity": 155}), (1, 2, {})])
    graph.add_nodes_from([(0, {"name": "Zürich", "cpu": 3}), (1, {"name": "X"}), (2, {"name": "X"})])
    nx.write_graphml(graph, tmp_path / "net.graphml")
    (tmp_path / "net.json").write_text(json.dumps(nx.node_link_data(graph.to_directed(), edges="links")))
    for kind in ("gml", "graphml", "json"):
        problem = problem_on(
            f"topology: net.{kind}\ndefaults: {{node: {{cpu: 1}}, link: 300}}", "Zürich", "X#2"
        )
        assert {name: node.resources["cpu"] for name, node in problem.nodes.items()} == {
            "Zürich": 3,
            "X#1": 1,
            "X#2": 1,
        }
        assert sorted(link.capacity for link in problem.links) == [255, 300]


@pytest.mark.parametrize(
    "content", ["", "graph [ node [", "<graphml", '{"nodes": 1}', "[1]", '{"nodes": []}', "\0\xff"]
)
def test_a_broken_topology_is_refused(problem_on, tmp_path, content):
    (tmp_path / "net").write_text(content)
    with pytest.raises(InputError, match="is not a topology in GML, GraphML or node-link JSON"):
        problem_on("topology: net")


def test_public_topologies_load_and_take_a_chain(problem_on, root):
    folder = Path(os.environ.get("FLOWKEEL_TOPOLOGIES", root / "../shared/data/topologies"))
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent; set FLOWKEEL_TOPOLOGIES to a folder of GML and JSON topologies")
    files = sorted(folder.resolve().iterdir())
    assert files
    for file in files:
        graph = nx.read_gml(file.with_suffix(".gml"))
        first, *_, last = graph.nodes
        problem = problem_on(f"topology: {file}", first, last)
        assert {frozenset(link.between) for link in problem.links} == set(map(frozenset, graph.edges))
        assert solve(problem, Options()).cost == pytest.approx(
            3 + 2.5 * nx.shortest_path_length(graph, first, last)
        )
