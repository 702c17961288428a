"""The rollback elements between two real routers: recovery, bounds, and refusing bad input."""

import json

import pytest

from .edge import EDGE, connect, segment
from .pair import IN, OUT, RefusedError, RollbackPair, eventually
from .wire import ACK, SYN

NODE = "Idle -> node :: RollbackNode(CHAIN c, NODE n1, ETHER 02:00:00:00:03:01, IP 198.18.3.1{}) -> Discard;"
MASTER = "from :: FromLogger(node); to :: ToLogger(node); from[1] -> [1]to;"


@pytest.fixture
def pair(host):
    with RollbackPair(host) as made:
        made.start(EDGE, ["fw", "nat"])
        yield made


@pytest.mark.parametrize("snapshot_ms", [1, 60_000], ids=["from-a-snapshot", "by-replay"])
def test_a_backup_recovers_mappings_and_sends_nothing_twice(pair, snapshot_ms):
    pair.appoint(1, ("n1", 1), ("n2", 1), snapshot_ms)
    connect(pair, 5000)
    for way in (OUT, IN):
        pair.deliver(*segment(way, 5000, ACK, bytes(range(146)) * 10))
    mappings = pair.routers["n2"].read("nat.mappings")
    if snapshot_ms == 1:
        eventually(lambda: pair.logger()["input_bytes"] == 0)
    pair.routers["n2"].process.kill()
    pair.exits(OUT), pair.exits(IN)
    released = pair.logger()["released"]
    way, packet, translated = segment(IN, 5000, ACK, b"while there is no master")
    pair.send(way, packet)
    eventually(lambda: pair.logger()["logged"] > released)

    pair.appoint(2, ("n1", 1), ("n1", 2))
    assert pair.exits(IN, wait=30) == [translated]
    assert pair.exits(OUT) == []
    assert pair.routers["n1"].read("nat.mappings") == mappings
    status = pair.routers["n1"].status()
    assert status["logger"]["duplicates"] == (0 if snapshot_ms == 1 else released)
    assert status["master"]["origin"] == "snapshot"
    assert status["logger"]["diverged"] == status["master"]["diverged"] == 0


def test_a_new_logger_gets_a_whole_snapshot(pair):
    pair.appoint(1, ("n1", 1), ("n2", 1))
    connect(pair, 5000)
    pair.appoint(2, ("n2", 2), ("n2", 1))
    pair.appoint(3, ("n2", 2), ("n1", 3))
    for way in (IN, OUT):
        pair.deliver(*segment(way, 5000, ACK, b"after"))


def test_a_full_log_drops_input_and_never_state(pair):
    pair.appoint(1, ("n1", 1), ("n2", 1))
    connect(pair, 5000)
    pair.logs_blocked = True
    pair.send(*segment(OUT, 6000, SYN)[:2])
    _, large, _ = segment(OUT, 5000, ACK, bytes(1400))

    def overflows():
        for _ in range(50):
            pair.send(OUT, large)
        return "log_full" in pair.routers["n1"].read("node.drops")

    eventually(overflows)
    assert pair.exits(OUT) == []
    assert pair.logger()["input_bytes"] <= 1 << 20

    pair.routers["n2"].process.kill()
    pair.appoint(2, ("n1", 1), ("n1", 2))
    eventually(lambda: pair.logger()["released"] == pair.logger()["logged"])
    assert len(pair.routers["n1"].read("nat.mappings").splitlines()) == 2
    pair.deliver(*segment(IN, 6000, SYN | ACK))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"epoch": 1}, "epoch 1 is older than this node's, 2"),
        ({"master": {"node": "n9", "term": 1}}, "the master 'n9' is not among the nodes"),
        ({"logger": {"node": "n1", "since": 4}}, "since must be from 1 to the epoch"),
        ({"snapshot_ms": 0}, "snapshot_ms must be from 1 to 60000"),
        ({"master": None}, "bad layout"),
    ],
)
def test_a_bad_layout_is_refused_and_changes_nothing(pair, change, cause):
    layout = pair.appoint(2, ("n1", 1), ("n2", 1))
    with pytest.raises(RefusedError, match=cause):
        pair.routers["n1"].write("node.layout", json.dumps(layout | {"epoch": 3} | change))
    connect(pair, 5000)


@pytest.mark.parametrize(
    ("keywords", "graph", "cause"),
    [
        (", LOG_LIMIT 0", "", "LOG_LIMIT"),
        ("", "OutputLogger(node) => Discard, Discard;", "needs both an InputLogger and an OutputLogger"),
        ("", f"{MASTER} from -> to; FromLogger(node) => Discard, Discard;", "node has another FromLogger"),
        ("", f"{MASTER} from -> m :: Monitor -> to; Idle -> [1]m[1] -> Discard;", "m comes after FromLogger"),
        (
            ", FUNCTIONS f",
            f"{MASTER} from -> f :: {{ input -> q :: Queue -> Unqueue -> output }} -> to;",
            "f/q",
        ),
    ],
    ids=["limit", "half-a-logger", "two-shims", "unlisted", "queue"],
)
def test_a_graph_that_could_not_be_recovered_is_refused(host, keywords, graph, cause):
    result = host.run(NODE.format(keywords) + graph, "-q")
    assert result.returncode > 0
    assert cause in result.stderr


def test_status_names_the_elements_that_declare_nothing(host):
    function = (
        "f :: { input -> Counter -> c :: Counter(COUNT_CALL 3 s.run) -> output; s :: Script(TYPE PASSIVE) }"
    )
    result = host.run(
        f"{NODE.format(', FUNCTIONS f')} {MASTER} from -> {function} -> to;", "-q", "-h", "node.status"
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["undeclared"] == [
        {"element": "f/c", "class": "Counter"},
        {"element": "f/s", "class": "Script"},
    ]
