"""Redirector, TenantEdge and Deduplicator in real graphs."""

import json
import random

import pytest

from .differential import feed
from .wire import CLIENT, CLIENT6, SERVER, SERVER6, ether, fragments, udp

NOBODY = "02:00:00:00:00:01"


def framed(packets, gap=1000):
    return [
        (1_000_000 + gap * number, ether(NOBODY, NOBODY, packet)) for number, packet in enumerate(packets)
    ]


def test_two_deduplicators_restore_every_packet(host):
    dice = random.Random(1)
    packets = [udp(SERVER, CLIENT, dice.randbytes(1300)) for _ in range(64)] * 5
    packets += [udp(SERVER6, CLIENT6, bytes(500)), *fragments(udp(SERVER, CLIENT, bytes(3000)), 1000)]
    graph = """near :: Deduplicator(198.18.0.1, 198.18.0.2);  far :: Deduplicator(198.18.0.2, 198.18.0.1);
               src -> Strip(14) -> near -> [1]far[1] -> Keep(a);  Idle -> far -> [1]near[1] -> Discard"""
    outcome = feed(host, graph, framed(packets), "near.status", "far.drops", in_order=True)
    assert (outcome["a"], outcome.handlers["far.drops"]) == (packets, "")
    sent = json.loads(outcome.handlers["near.status"])["sent"]
    assert sent["coded"] < 0.3 * sent["plain"] == 0.3 * sum(map(len, packets))


def test_a_redirector_uses_only_a_tunnel_that_answers(host):
    graph = """steer :: Redirector(198.19.224.17, 198.19.224.1, POPS 4 5, DETECT 60, LOCAL 198.18.1.0/24);
               src -> Strip(14) -> steer -> Discard;  Idle -> [1]steer[1] -> Discard;
               Idle -> [2]steer[2] -> Discard;
               steer[3] -> MarkIPHeader -> c :: IPClassifier(icmp, -) -> ICMPPingResponder
                 -> Queue -> Unqueue -> [3]steer;
               c[1] -> Keep(a)"""
    packets = [udp(CLIENT, SERVER), udp(SERVER, SERVER)]
    outcome = feed(host, graph, framed(packets), "steer.status", "steer.drops", first=["wait 200ms"])
    assert (outcome["a"], outcome.handlers["steer.drops"]) == (packets[:1], "not_in_manifest 1")
    status = json.loads(outcome.handlers["steer.status"])
    assert ([tunnel["up"] for tunnel in status["tunnels"]], status["flows"]) == ([False, True], 1)


def test_a_tenant_s_edge_translates_a_service_s_fragments(host):
    idle = "".join(f"Idle -> [{port}]edge[{port}] -> Discard;" for port in (0, 3, 4))
    graph = f"""edge :: TenantEdge(PROTECTED 0 198.18.1.0/24, SERVICE {CLIENT[0]} 198.18.11.2);  {idle}
                src -> Strip(14) -> [2]edge[2] -> Discard;  Idle -> [1]edge[1] -> Keep(a)"""
    pieces = fragments(udp(SERVER, ("198.18.11.2", CLIENT[1]), bytes(2000)), 1000)
    assert feed(host, graph, framed(reversed(pieces)))["a"] == fragments(
        udp(SERVER, CLIENT, bytes(2000)), 1000
    )


@pytest.mark.parametrize(
    ("element", "ports", "cause"),
    [
        ("Deduplicator(198.18.0.1, 198.18.0.2, CACHE 3MiB)", 2, "a power of two"),
        ("Redirector(198.18.0.1, 198.18.0.2, POPS 1 1)", 4, "a different number for each port"),
        (
            "Redirector(198.18.0.1, 198.18.0.2, POPS 1, TO 198.18.2.0/24 2)",
            3,
            "TO: expected a prefix and some of the POPS",
        ),
        ("Redirector(198.18.0.1, 198.18.0.2, POPS 1, FAIL ajar)", 3, "FAIL: expected 'closed' or 'open'"),
        ("TenantEdge(PROTECTED 1 198.18.1.0/24)", 5, "a site that has a port"),
        ("TenantEdge(SERVICE 198.18.1.1 198.18.2.1, SERVICE 198.18.1.2 198.18.2.1)", 5, "repeats an address"),
    ],
)
def test_a_bad_argument_gives_its_cause(host, element, ports, cause):
    assert cause in host.refusal(element, ports)
