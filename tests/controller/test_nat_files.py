"""From a NAT's keys in a chain file to a node's graph."""

import re

import pytest

from flowkeel.chain.composer import compose, example_node
from flowkeel.chain.loader import load_chain
from flowkeel.errors import InputError

WEB = "{protocol: tcp, port: 80, to: 198.18.1.1, to_port: 8080}"


def graph(edge, keys, top=""):
    bundle = load_chain(
        edge(("type: nat", f"type: nat, {keys}"), ("functions:", f"{top}\nfunctions:"))
    ).bundle
    return re.sub(r"\s+", " ", compose(bundle, example_node(bundle.chain)).text)


def test_every_key_reaches_the_element(edge):
    text = graph(
        edge,
        "address: [198.18.2.254, 198.18.3.0/30, 198.18.4.1 - 198.18.4.3], port_choice: random, parity: true,"
        " filtering: address, inbound_refresh: false, reject: true, host_limit: 5,"
        " forward_limit: 6, capacity6: 7, timeouts: {tcp_closing: 8},"
        f" forwards: [{WEB}, {{protocol: icmp, address: 198.18.3.1, to: 198.18.1.2}},"
        " {protocol: udp, address: 198.18.5.1, port: 50-59, to: 198.18.1.3}]",
    )
    assert (
        "NAT(ADDRESS 198.18.2.254, ADDRESS 198.18.3.0/30, ADDRESS 198.18.4.1-198.18.4.3, CAPACITY6 7,"
        " PORT_CHOICE random, PARITY true, FILTERING address, INBOUND_REFRESH false, REJECT true,"
        " HOST_LIMIT 5, FORWARD_LIMIT 6, TCP_CLOSING_TIMEOUT 8, FORWARD tcp 80 198.18.1.1:8080,"
        " FORWARD icmp 198.18.3.1 198.18.1.2, FORWARD udp 198.18.5.1:50-59 198.18.1.3);"
    ) in text
    looped = ["198.18.3.0/30", "198.18.4.1", "198.18.4.2/31", "198.18.5.1"]
    assert re.findall(r"HAIRPIN ([\d./]+)", text) == looped


@pytest.mark.parametrize(
    ("top", "ports"),
    [
        ("shards: 1", None),
        ("service_ports: 53", "53"),
        ("shards: 2", "80 8080"),
        ("shards: 2\nservice_ports: [8000-8999, 79, 9000]", "79-80 8000-9000"),
    ],
)
def test_service_ports_are_gathered_when_there_are_several_shards(edge, top, ports):
    found = re.search(r"SERVICE_PORTS ([^,]*),", graph(edge, f"forwards: [{WEB}]", top))
    assert (found and found[1]) == ports


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("address: 198.18.3.1/30", "has host bits set"),
        ("address: 198.18.3.9-198.18.3.1", "expected an address, a range"),
        ("address: '198.18.3.1-fd00::1'", "expected an address, a range"),
        ("address: 224.0.0.0/24", "not a unicast address"),
        ("address: 198.18.2.252/30", "nothing would answer ARP for 198.18.2.252"),
        ("address: 'fd00:9::1'", "the outside has no IPv6 address"),
        ("mapping: flow, filtering: address", "always 'address-and-port'"),
        ("forwards: [{protocol: tcp, to: 198.18.1.1}]", "the key 'port' is missing"),
        ("forwards: [{protocol: tcp, port: 0, to: 198.18.1.1}]", "not a port or a range"),
        ("forwards: [{protocol: tcp, port: 1, to: 198.18.1.1, toport: 2}]", "did you mean 'to_port'?"),
        ("forwards: [{protocol: tcp, port: 1-3, to: 198.18.1.1, to_port: 1-2}]", "as many as in 1-3"),
        ("forwards: [{protocol: tcp, port: 1, to: 198.18.1.254}]", "the chain's own address"),
        ("forwards: [{protocol: tcp, port: 1, to: 'fd00::1'}]", "the NAT has no IPv6 'address'"),
        ("forwards: [{protocol: tcp, address: 198.18.2.7, port: 1, to: 198.18.1.1}]", "nothing would answer"),
        ("forwards: [{protocol: icmp, to: 198.18.1.1}]", "answers pings for 198.18.2.254 itself"),
        (f"forwards: [{WEB}, {{protocol: tcp, port: 1-80, to: 198.18.1.2}}]", "forwards[1]: it overlaps"),
    ],
)
def test_a_fault_is_named_with_its_line(edge, keys, cause):
    with pytest.raises(InputError) as caught:
        graph(edge, keys)
    (problem,) = caught.value.problems
    assert cause in problem.message
    assert problem.line == 10
