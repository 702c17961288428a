"""Networks from files, and fat trees."""

import json
import re
from collections import Counter
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from flowkeel.chain.document import Document
from flowkeel.chain.loader import interpret, read_document
from flowkeel.errors import InputError
from flowkeel.errors import Problem as Fault
from flowkeel.planning.problem import Problem

MAX_TOPOLOGY_BYTES = 16 << 20

Network = tuple[dict[str, dict[str, Any]], dict[tuple[str, str], float]]
"""Nodes, and the capacity between pairs of them."""


def load_problem(path: Path) -> Problem:
    return with_network(read_document(path), path.parent)


def with_network(document: Document, folder: Path | None) -> Problem:
    """The result lists its nodes and links. With no `folder`, no file is read."""
    given = interpret(document, Problem)
    if given.topology and folder is None:
        raise InputError("'topology' names a file: send 'nodes' and 'links' in its place")
    if given.topology and folder:
        nodes, links = _read(folder / given.topology, given)
    elif given.fat_tree:
        nodes, links = fat_tree(
            given.fat_tree, given.defaults.node.model_dump(exclude_none=True), given.defaults.link
        )
    else:
        return given
    ends = {end for link in given.links for end in link.between}
    for name, node in given.nodes.items():
        if name not in nodes and name not in ends:
            fault = document.problem(
                ("nodes", name), f"the topology has no node {name!r}, and no link joins it"
            )
            raise InputError(f"{document.file} is not valid", [fault])
        nodes[name] = nodes.get(name, {}) | node.model_dump(exclude_none=True)
    replaced = {frozenset(link.between) for link in given.links}
    own = [link.model_dump() for link in given.links]
    others = [
        {"between": pair, "capacity": size} for pair, size in links.items() if frozenset(pair) not in replaced
    ]
    data = given.document() | {"nodes": nodes, "links": [*own, *others], "topology": None, "fat_tree": None}
    return interpret(Document(document.file, data, document.lines), Problem)


def fat_tree(k: int, host: dict[str, Any], capacity: float) -> Network:
    """Hosts are h0, h1, …, and those under one edge switch share a failure domain."""
    half, pairs = k // 2, []
    nodes = {f"h{n}": {"domain": f"edge{n // half}"} | host for n in range(k * half * half)}
    pairs += [(f"h{n}", f"edge{n // half}") for n in range(k * half * half)]
    for switch in range(k * half):
        pod, place = divmod(switch, half)
        pairs += [(f"edge{switch}", f"agg{pod * half + n}") for n in range(half)]
        pairs += [(f"agg{switch}", f"core{place * half + n}") for n in range(half)]
    return nodes | {name: {} for _, name in pairs}, dict.fromkeys(pairs, capacity)


def _read(path: Path, problem: Problem) -> Network:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TOPOLOGY_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_TOPOLOGY_BYTES:
        raise InputError(f"{path} is larger than {MAX_TOPOLOGY_BYTES >> 20} MiB")
    try:
        return _network(_parse(content), problem)
    except (
        nx.NetworkXError,
        ParseError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        fault = Fault(f"it lacks {error}" if isinstance(error, KeyError) else str(error), str(path))
        raise InputError(f"{path} is not a topology in GML, GraphML or node-link JSON", [fault]) from None


def _parse(content: bytes) -> "nx.Graph[Any]":
    text = content.decode(json.detect_encoding(content), "replace").strip()
    if text.startswith("<"):
        return nx.read_graphml(BytesIO(content), force_multigraph=True)
    if text.startswith("{"):
        data = json.loads(text)
        return nx.node_link_graph(data | {"multigraph": True}, edges="edges" if "edges" in data else "links")
    # The Topology Zoo's files have parallel links and do not say so. NetworkX takes only ASCII.
    if not re.search(r"\bmultigraph\s", text):
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1", text, count=1)
    return nx.parse_gml(text.encode("ascii", "xmlcharrefreplace").decode(), label="id")


def _network(graph: "nx.Graph[Any]", problem: Problem) -> Network:
    labels = {key: str(data.get("label") or data.get("name") or key) for key, data in graph.nodes(data=True)}
    uses = Counter(labels.values())
    names = {key: label if uses[label] == 1 else f"{label}#{key}" for key, label in labels.items()}
    default, wanted = problem.defaults.node.model_dump(exclude_none=True), [*problem.resources, "domain"]
    nodes = {
        names[key]: default | {k: str(data[k]) for k in wanted if k in data}
        for key, data in graph.nodes(data=True)
    }
    arcs: dict[tuple[str, str], float] = {}
    for one, other, data in graph.edges(data=True):
        speed = float(data["LinkSpeedRaw"]) / 1e6 if "LinkSpeedRaw" in data else problem.defaults.link
        arcs[names[one], names[other]] = arcs.get((names[one], names[other]), 0) + float(
            data.get("capacity", speed)
        )
    # A directed file lists a link once for each way.
    return nodes, {
        (a, b): max(size, arcs.get((b, a), 0))
        for (a, b), size in arcs.items()
        if a < b or (a != b and (b, a) not in arcs)
    }
