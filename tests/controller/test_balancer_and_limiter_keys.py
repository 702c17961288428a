"""The chain file's `balancer` and `limiter`."""

import json

import pytest
import yaml

from flowkeel.chain.composer import compose, example_node
from flowkeel.chain.loader import load_chain
from flowkeel.errors import InputError

SERVICE = {"name": "web", "address": "198.18.2.254", "port": 80, "backends": ["198.18.1.10:8080"]}


def balancer(clients="outside", **service):
    return {"name": "lb", "type": "balancer", "clients": clients, "services": [SERVICE | service]}


@pytest.fixture
def graph(root, tmp_path):
    def render(function, **keys):
        chain = yaml.safe_load((root / "conf/edge.yaml").read_text()) | {"functions": [function]} | keys
        (tmp_path / "chain.yaml").write_text(json.dumps(chain))
        bundle = load_chain(tmp_path / "chain.yaml").bundle
        return compose(bundle, example_node(bundle.chain)).text

    return render


def test_a_service_is_rendered_with_its_ports_and_no_text_of_the_users(graph):
    check = {"type": "udp", "port": 53, "send": "), x"}
    text = graph(
        balancer(check=check, backends=["198.18.1.10:8080", {"address": "198.18.1.11", "weight": 0}]),
        shards=2,
    )
    assert "SERVICE_PORTS 53 80 8080" in text
    assert "CHECK web udp port 53 source 198.18.2.254 interval 1000ms rise 2 fall 3 send 292c2078," in text
    assert "BACKEND web 198.18.1.10:8080 weight 1," in text
    assert "BACKEND web 198.18.1.11:80 weight 0)" in text


def test_backends_outside_are_probed_from_the_outsides_address(graph):
    text = graph(balancer("inside", address="198.18.9.9", backends="198.18.2.1", check="icmp"), shards=2)
    assert "CHECK web icmp source 198.18.2.254 " in text
    assert "SERVICE_PORTS" not in text


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (balancer(address="198.18.2.9"), "services[0].address: nothing would answer for 198.18.2.9"),
        (balancer("inside", address="198.18.1.9"), "choose one beyond the inside's subnets"),
        (balancer(backends="198.18.2.1"), "backends[0]: 198.18.2.1 is on the clients' side"),
        (balancer(backends="198.18.1.254"), "the chain's own address"),
        (balancer(backends=["198.18.1.1", "198.18.1.1:80"]), "backends[1]: 198.18.1.1:80 appears twice"),
        (balancer(backends="[fd00::1]:80"), "the service's address is IPv4"),
        (balancer(address="fd00::2", backends="fd00::1"), "both sides need an IPv6 address"),
        (balancer(backends="198.18.1.1:0"), "backends[0].port: expected a number"),
        (balancer(check="udp"), "check.send: a UDP check needs 1 to 512 bytes"),
        (balancer(check={"type": "tcp", "timeout_ms": 1001}), "is longer than the interval"),
        (balancer(check={"type": "tcp", "source": "198.18.1.254"}), "would not enter the chain"),
        (balancer(check={"type": "tcp", "fal": 1}), "did you mean 'fall'?"),
        ({"name": "x", "type": "limiter", "rate": "1 Mbit/s) -> Discard"}, "a rate is like '2.5 Mbit/s'"),
        ({"name": "x", "type": "limiter", "rate": "1 Mbit/s", "prefix": 24}, "prefix: needs 'per: inside'"),
    ],
)
def test_a_mistake_is_named(graph, function, cause):
    with pytest.raises(InputError) as refusal:
        graph(function)
    assert cause in refusal.value.problems[0].message
