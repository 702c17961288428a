"""ChainNode between two real routers: output commit, promotion, and refusing bad input."""

import json
import os
import subprocess

import pytest

from .edge import EDGE, connect, segment
from .pair import IN, OUT, Pair, RefusedError, eventually
from .wire import ACK, CLIENT, FIN, PUBLIC, SERVER, SYN, tcp, udp

PLACEMENTS = pytest.mark.parametrize("heads", [("n1", "n1"), ("n1", "n2")], ids=["together", "apart"])


@pytest.fixture
def pair(host):
    with Pair(host) as made:
        yield made


@PLACEMENTS
@pytest.mark.parametrize(
    "held", [segment(OUT, 7000, SYN), segment(IN, 6000, FIN | ACK)], ids=["syn", "reverse-fin"]
)
def test_with_logs_blocked_only_established_flows_pass(pair, heads, held):
    pair.start(EDGE, ["fw", "nat"])
    pair.deploy(*heads)
    connect(pair, 5000)
    connect(pair, 6000)
    way, packet, translated = held

    pair.logs_blocked = True
    seen = []
    # The second copy only reads what the first wrote. Each is followed through the chain by other data.
    for attempt in (b"first", b"second", b"third"):
        pair.send(way, packet)
        seen += pair.deliver(*segment(way, 5000, ACK, attempt))
    assert translated not in seen + pair.exits(way)

    pair.logs_blocked = False
    assert translated in pair.deliver(*held)


@PLACEMENTS
def test_full_size_packets_and_mappings_survive_promotion(pair, heads):
    pair.start(EDGE, ["fw", "nat"])
    pair.deploy(*heads)
    connect(pair, 5000)
    for way in (OUT, IN):
        pair.deliver(*segment(way, 5000, ACK, bytes(range(146)) * 10))
    mappings = pair.routers[heads[1]].read("nat.mappings")

    pair.crash_and_promote("n1")
    for way in (IN, OUT):
        pair.deliver(*segment(way, 5000, ACK, b"after"))
    assert pair.routers["n2"].read("nat.mappings") == mappings == f"tcp {CLIENT[0]}:5000 {PUBLIC}:5000"


def compile_tally(host, root):
    flags = ["-I", root / "driver/include", "-I", root]
    if host.prefix:
        flags = ["-isystem", host.prefix / "include", "-DHAVE_CONFIG_H", "-DCLICK_USERLEVEL"]
        flags += subprocess.check_output(["pkg-config", "--cflags", "libdpdk"], text=True).split()
    command = [os.environ.get("CXX", "g++"), "-std=c++20", "-shared", "-fPIC", *flags, "-I", root / "lib"]
    command += [root / "tests/elements/tally.cc", "-L", host.library, "-lflowkeel"]
    subprocess.run([*command, "-o", host.folder / "tally.uo"], check=True)


def test_a_users_element_is_replicated_even_for_packets_that_it_drops(pair, root):
    compile_tally(pair.host, root)
    declarations = """require(package tally);
        mine :: { input[0] -> tally :: Tally -> [0]output; input[1] -> [1]output; };"""
    pair.start(declarations, ["mine"])
    pair.deploy("n1")
    head, replica = pair.routers.values()

    for _ in range(5):
        pair.send(OUT, tcp(CLIENT, SERVER, SYN))
    eventually(lambda: replica.read("mine/tally.count") == "5")

    # The element knows nothing of stamps, and still its packet waits.
    pair.logs_blocked = True
    pair.send(OUT, udp(CLIENT, SERVER))
    eventually(lambda: head.status()["functions"][0]["held"] == 1)
    assert (replica.read("mine/tally.count"), pair.exits(OUT)) == ("5", [])
    pair.logs_blocked = False
    assert eventually(lambda: pair.exits(OUT)) == [udp(CLIENT, SERVER, ttl=63)]

    pair.crash_and_promote("n1")
    pair.send(OUT, udp(CLIENT, SERVER))
    assert eventually(lambda: pair.exits(OUT)) == [udp(CLIENT, SERVER, ttl=63)]
    assert replica.read("mine/tally.count") == "7"


def test_bad_layouts_are_refused_and_change_nothing(pair):
    pair.start(EDGE, ["fw", "nat"])
    good = pair.deploy("n1", "n2")
    connect(pair, 5000)
    fw, nat = good["functions"]
    newer = good | {"epoch": 9}
    bad = [
        ("", "bad layout"),
        (json.dumps(newer)[:-1], "bad layout"),
        (good | {"epoch": 1}, "older"),
        (newer | {"version": 2}, "version 1"),
        (newer | {"functions": [nat, fw]}, "not those of this graph"),
        (newer | {"nodes": good["nodes"][:1]}, "not among the nodes"),
        (newer | {"functions": [fw | {"head": "n2", "term": 9, "replicas": []}, nat | {"term": 10}]}, "term"),
    ]

    def roles(router):
        status = router.status()
        return status["epoch"], status["sides"], [(f["role"], f["term"]) for f in status["functions"]]

    for router in pair.routers.values():
        before = roles(router)
        for layout, cause in bad:
            with pytest.raises(RefusedError, match=cause):
                router.write("node.layout", layout if isinstance(layout, str) else json.dumps(layout))
        router.write("node.layout", json.dumps(good))
        assert roles(router) == before
    pair.deliver(*segment(IN, 5000, ACK, b"still open"))


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ("FUNCTIONS mno", "no element or compound is called 'mno'"),
        ("FUNCTIONS mon other", "need 7 inputs and outputs, but 5 are wired"),
        ("FUNCTIONS mon, KEY_FILE short.key", "32 hexadecimal digits"),
        ("FUNCTIONS mon, INSIDE mon", "INSIDE"),
        ("FUNCTIONS mon, DETECT 0", "DETECT"),
    ],
)
def test_a_bad_node_argument_gives_file_line_and_cause(host, keywords, cause):
    (host.folder / "short.key").write_text("00ff\n")
    node = f"ChainNode(CHAIN c, NODE n, ETHER 02:00:00:00:03:01, IP 198.18.3.1, {keywords})"
    monitor = "mon :: Monitor; Idle -> mon -> Discard; Idle -> [1]mon[1] -> Discard"
    message = host.refusal(f"{node}; {monitor}", ports=5)
    assert "graph.click:2" in message
    assert cause in message


def test_shards_refuse_a_function_whose_packets_would_lose_their_shard(host):
    node = "ChainNode(CHAIN c, NODE n, ETHER 02:00:00:00:03:01, IP 198.18.3.1, FUNCTIONS f, SHARDS 2)"
    function = """f :: { mon :: Monitor; input -> Queue -> later :: Unqueue -> mon -> output;
                         input[1] -> [1]mon[1] -> [1]output }"""
    message = host.refusal(f"{node}; {function}; Idle -> f -> Discard; Idle -> [1]f[1] -> Discard", ports=5)
    assert "f/mon cannot be in one function with f/later" in message
