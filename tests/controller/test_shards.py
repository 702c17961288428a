"""From `shards` and `threads` in a chain file to a node's graph and its router's thread count."""

import os

import pytest

from flowkeel.agent.supervisor import Settings
from flowkeel.chain.composer import compose, example_node
from flowkeel.chain.loader import load_chain
from flowkeel.errors import InputError


def test_shards_reach_the_graph(edge):
    bundle = load_chain(edge(("functions:", "shards: 4\nthreads: {n1: 2}\nfunctions:"))).bundle
    assert "SHARDS 4" in compose(bundle, example_node(bundle.chain)).text
    assert bundle.chain.threads == {"n1": 2}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("shards: 0", "shards: expected a number greater than or equal to 1"),
        ("shards: 33", "shards: expected a number less than or equal to 32"),
        ("threads: 2", "threads: expected keys and values"),
        ("threads: {n1: many}", "threads.n1: expected a whole number"),
        ("threads: {n/1: 2}", "threads.n/1: 'n/1' is not allowed"),
        ("threads: {c: 2}\nnodes: [a, b]", "threads.c: c is not among the chain's nodes"),
    ],
)
def test_bad_numbers_are_named_with_their_line(edge, keys, message):
    path = edge(("functions:", f"{keys}\nfunctions:"))
    with pytest.raises(InputError) as caught:
        load_chain(path)
    (problem,) = caught.value.problems
    assert problem.message.startswith(message)
    assert path.read_text().splitlines()[problem.line - 1] == keys.partition("\n")[0]


@pytest.mark.parametrize(
    ("fields", "option", "threads"),
    [
        ({}, None, 1),
        ({"shards": 2}, None, 2),
        ({"shards": 8}, None, 3),
        ({"shards": 8}, 5, 5),
        ({"threads": 4}, 5, 4),
    ],
)
def test_the_chain_file_outranks_the_agent_and_that_the_cores(monkeypatch, fields, option, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 5})
    settings = Settings.of({"chain": "edge", "ether": "", "ip": "", "port": 7640} | fields)
    assert settings.thread_count(option) == threads


def test_service_ports_reach_the_node_in_the_fewest_ranges(edge):
    bundle = load_chain(edge(("functions:", "service_ports: [81, 8000 - 8099, 80, 8080]\nfunctions:"))).bundle
    assert "SERVICE_PORTS 80-81 8000-8099," in compose(bundle, example_node(bundle.chain)).text
