"""The standard elements that do not look at headers. Tests that take `stock` run upstream too."""

import pytest

from . import traffic, wire
from .differential import feed

FRAMES = [bytes([number]) * 20 for number in range(4)]


def test_paint_chooses_outputs(stock):
    graph = """src -> Classifier(0/00, 0/01, 0/02, -) => Paint(0), Paint(1), Paint(255), Paint(2)
               -> PaintTee(1) => (input -> PaintSwitch => Keep(a), Keep(b)), Keep(copy)"""
    outcome = feed(stock, graph, FRAMES, in_order=True)
    assert outcome.packets == {"a": FRAMES[0:3:2], "b": FRAMES[1:3], "copy": [FRAMES[1]]}


def test_paint_in_another_annotation(stock):
    graph = "src -> p :: Paint(0, 20) -> Paint(0) -> PaintSwitch(20) => Discard, Keep(a)"
    assert feed(stock, graph, FRAMES, first=["write p.color 1"])["a"] == FRAMES


@pytest.mark.parametrize(
    ("step", "output", "counts"),
    [
        ("switch 0", "0", [4, 0]),
        ("switch -1", "-1", [0, 0]),
        ("switch 2", "-1", [0, 0]),
        ("config 0", "0", [4, 0]),
    ],
)
def test_switch(stock, step, output, counts):
    outcome = feed(
        stock, "src -> s :: Switch(1) => Keep(a), Keep(b)", FRAMES, "s.switch", first=[f"write s.{step}"]
    )
    assert ([len(outcome[name]) for name in "ab"], outcome.handlers["s.switch"]) == (counts, output)


def test_pull_tee_copies_only_what_is_pulled(stock):
    graph = "src -> Queue -> t :: PullTee -> Unqueue(LIMIT 3, BURST 1) -> Keep(a); t[1] -> Keep(b)"
    assert feed(stock, graph, FRAMES, then=["wait 20ms"]).packets == {"a": FRAMES[:3], "b": FRAMES[:3]}


def test_truncate_notes_what_it_cut(stock):
    graph = "src -> Truncate(30) -> Truncate(10, EXTRA_LENGTH false) -> Truncate(4) -> Keep(a)"
    outcome = feed(stock, graph, [bytes(50), bytes(3)])
    assert (outcome["a"], outcome.wire_lengths["a"]) == ([bytes(4), bytes(3)], [30, 3])


def test_average_counter(bundled):
    frames = [(1_000_000 + 100_000 * step + 50_000 * (step > 0), bytes(10)) for step in range(30)]
    handlers = "a.count", "a.byte_count", "a.rate", "a.byte_rate"
    outcome = feed(bundled, "src -> a :: AverageCounter(1) -> Discard", frames, *handlers, simtime=True)
    assert [*map(float, outcome.handlers.values())] == pytest.approx(
        [20, 200, 20 / 1.95, 200 / 1.95], rel=1e-3
    )


def test_search_and_unstrip(bundled):
    graph = """src -> s :: Search("\\r\\n") -> Search(b, STRIP_AFTER false) -> t :: Tee -> Keep(a);
               t[1] -> UnstripAnno -> Keep(b); s[1] -> Keep(c)"""
    text = b"x" * 300 + b"\r\na body\r\n"
    assert feed(bundled, graph, [text, b"none\r"]).packets == {
        "a": [b"body\r\n"],
        "b": [text],
        "c": [b"none\r"],
    }


def test_unstrip_shows_no_stale_memory_past_the_headroom(bundled):
    graph = "src -> Strip(1) -> Unstrip(1000) -> Keep(a)"
    last = feed(bundled, graph, [b"\xff" * 1500] * 40 + [b"ab"], in_order=True)["a"][-1]
    assert (last[:800], last[-2:], len(last)) == (bytes(800), b"ab", 1001)


@pytest.mark.parametrize(
    ("element", "config", "result"),
    [
        ("Truncate(1)", "2", FRAMES[1][:2]),
        ("Classifier(0/00)", "0/01", FRAMES[1]),
        ("EtherEncap(1, 0:0:0:0:0:0, 0:0:0:0:0:0)", "0x101, 1:1:1:1:1:1, 1:1:1:1:1:1", b"\1" * 34),
    ],
)
def test_writing_the_configuration(stock, element, config, result):
    steps = [f'writeq it.config "{config}"', "write it.config nonsense"]
    outcome = feed(stock, f"src -> it :: {element} -> Keep(a)", FRAMES[1:2], "it.config", first=steps)
    assert (outcome["a"], outcome.handlers["it.config"]) == ([result], config)


def test_a_queue_keeps_its_packets_when_it_is_reconfigured(bundled):
    graph = "src -> q :: Queue(10) -> u :: Unqueue(ACTIVE false) -> Keep(a)"
    steps = ["write q.config 3", "write u.active true", "wait 1s"]
    outcome = feed(bundled, graph, FRAMES, "q.drops", then=steps, simtime=True)
    assert (outcome["a"], outcome.handlers["q.drops"]) == (FRAMES[:3], "1")


def test_threads_share_elements_and_lose_no_count(bundled):
    """Two threads send fragments, bad packets and ARP replies through the elements that keep anything."""
    packets = [wire.udp((f"198.18.1.{host}", 1), wire.SERVER, bytes(40), ttl=1) for host in (1, 2)]
    reply = wire.arp(2, traffic.STATIONS[0], traffic.STATIONS[1], wire.SERVER[0], "198.18.2.254")
    graph = """elementclass Source { $data | s :: InfiniteSource($data, 20000, 8, STOP true) -> output }
               c :: Counter -> a :: AverageCounter -> CheckIPHeader -> IPFragmenter(44)
               -> IPReassembler -> d :: DecIPTTL -> Discard; d[1] -> k :: CheckTCPHeader -> Discard;
               k[1] -> q :: ARPQuerier(198.18.2.254, 2:0:0:0:0:9, CAPACITY 40000) => out :: Discard, Discard;
               StaticThreadSched(s0/s 0, s1/s 1, s2/s 1);
               DriverManager(pause, pause, pause,
                             print "$(c.count) $(a.count) $(d.drops) $(k.drops) $(out.count)");
            """
    graph += "".join(f"s{i} :: Source(\\<{packet.hex()}>) -> c;" for i, packet in enumerate(packets))
    result = bundled.run(f"{graph} s2 :: Source(\\<{reply.hex()}>) -> [1]q", "-j", "2")
    assert result.stdout.split() == ["40000"] * 5, result.stderr


@pytest.mark.parametrize(
    ("element", "cause"),
    [
        ("Paint(256)", "COLOR: expected"),
        ("Paint(1, 40)", "40 to 47 belong to the chain"),
        ("Paint(1, AGGREGATE)", "a 1-byte annotation"),
        ("Switch(1)", "output 1 is not connected"),
        ("Print(CPU true)", "unsupported keyword CPU"),
        ('Search("")', "at least one byte"),
    ],
)
def test_bad_arguments(bundled, element, cause):
    assert cause in bundled.refusal(element, ports=1)


def test_delayed_packets_wait_for_their_time(stock):
    graph = """InfiniteSource(LIMIT 4) -> Queue -> DelayUnqueue(0.5) -> c :: Counter -> Discard;
               DriverManager(set start $(now), label more, wait 10ms, goto more $(lt $(c.count) 4),
                             print $(sub $(now) $start))"""
    assert 0.4 < float(stock.run(graph).stdout) < 30
