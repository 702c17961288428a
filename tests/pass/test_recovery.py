"""Instrumented elements, run: unprotected, replicated, restored from snapshots, and replayed."""

import random
import struct
import time
from collections import Counter

import pytest

from ..elements.hosts import Host
from ..elements.pair import RefusedError, eventually
from ..elements.wire import read_capture, write_capture
from .nodes import DAY, Chain, Distant, Replay, Rollback

EACH_MODE = pytest.mark.parametrize("mode", [Chain, Rollback, Replay], ids=["chain", "snapshot", "replay"])


def orders(count):
    draw = random.Random(4)
    return [bytes([draw.randrange(25), *draw.randbytes(3)]) for _ in range(count)]


def unprotected(host, requirement, payloads, handler="dump"):
    """What Containers makes of each order with no protection, and then says."""
    write_capture(host.folder / "in.pcap", [(0, bytes(14) + payload) for payload in payloads])
    graph = f"{requirement} FromDump(in.pcap, STOP true) -> it :: Containers -> ToDump(out.pcap);"
    result = host.run(graph, "-h", f"it.{handler}")
    assert result.returncode == 0, result.stderr
    return (
        [frame[14:] for frame in read_capture(host.folder / "out.pcap")],
        result.stdout.strip(),
        result.stderr,
    )


@EACH_MODE
def test_every_kind_of_state_survives_as_if_nothing_had_happened(host, require, mode):
    script = orders(600)
    digests, dump, _ = unprotected(host, require("containers"), script)
    assert len(set(digests)) > 400
    with mode(host) as nodes:
        nodes.run(require("containers"), "Containers")
        nodes.protect()
        assert nodes.exchange(script[:400], window=8) == digests[:400]
        assert nodes.read("n2", "audit_failures") == "0"
        nodes.fail_over()
        assert nodes.exchange(script[400:]) == digests[400:]
        assert nodes.read("n1", "dump") == dump
        assert nodes.read("n1", "audit_failures") == "0"


def test_a_late_copy_keeps_nothing_that_configure_made_and_packets_erased(host, require):
    with Chain(host) as nodes:
        nodes.run(require("containers"), "Containers")
        nodes.install(nodes.layout(1, [{"head": "n2"}]))
        nodes.exchange([*orders(200), *(bytes([6, key, 0, 0]) for key in range(8)), bytes([3, 2, 0, 0])])
        assert nodes.read("n1", "dump") != nodes.read("n2", "dump")
        nodes.install(nodes.layout(2, [{"head": "n2", "learners": [{"node": "n1", "since": 2}]}]))
        eventually(lambda: nodes.read("n1", "dump") == nodes.read("n2", "dump"))


def test_state_passes_between_hosts(host, require, compiled, driver, build):
    if not host.prefix:
        pytest.skip("the other end is the bundled driver")

    class Mixed(Distant):
        def command(self, graph, *options, name):
            if name == "n2.click":
                return super().command(graph, *options, name=name)
            graph = graph.replace("package containers", f'package "{compiled("containers", None)}"')
            return Host(driver, self.folder, build / "lib").command(graph, *options, name=name)

    script = orders(400)
    digests, dump, _ = unprotected(host, require("containers"), script)
    with Chain(host) as nodes:
        nodes.host = Mixed(**vars(host))
        nodes.run(require("containers"), "Containers")
        nodes.protect()
        assert nodes.exchange(script[:300]) == digests[:300]
        nodes.fail_over()
        assert nodes.exchange(script[300:]) == digests[300:]
        assert nodes.read("n1", "dump") == dump


def test_tables_behave_as_dictionaries_do(host, require):
    draw = random.Random(5)
    script = [bytes([draw.choice([16] * 20 + [17, 18]), *draw.randbytes(3)]) for _ in range(2000)]
    sides = [Counter(), Counter()]
    for what, a, b, _ in script:
        if what == 16:
            sides[a % 2][b % 32] += a
        elif what == 17 and b % 4 == 0:
            sides.reverse()
        elif what == 18 and b % 8 == 0:
            sides[a % 2].clear()
    _, dump, _ = unprotected(host, require("containers"), script)
    found = [sorted(line.split()[1:]) for line in dump.splitlines() if line.startswith("side")]
    assert found == [sorted(f"{key}={total}" for key, total in side.items()) for side in sides]


@EACH_MODE
def test_large_state_is_logged_a_little_at_a_time(host, require, mode):
    with mode(host) as nodes:
        nodes.run(require("racers"), "Large")
        nodes.protect()
        nodes.exchange([b"\0"])
        before = nodes.logged_bytes() if mode is Chain else None
        nodes.exchange([bytes([at % 256]) for at in range(0, 2100, 7)])
        if mode is Chain:
            assert 0 < nodes.logged_bytes() - before < 300 * 512
        digest = nodes.read("n2", "digest")
        assert digest != nodes.read("n1", "digest") or mode is Chain
        nodes.fail_over()
        assert nodes.read("n1", "digest") == digest


def test_the_audit_finds_a_write_that_the_pass_cannot_see(host, require):
    script = [bytes([0, 1, 0, 0]), bytes([99, 1, 0, 0]), bytes([2, 9, 9, 0])]
    _, failures, messages = unprotected(host, require("containers"), script, "audit_failures")
    assert failures == "1"
    assert "it: audit: 'Containers::_matrix' changed, and the change was not logged" in messages


def test_two_functions_cannot_share_a_global(host, require):
    functions = "".join(
        f"{name} :: {{ input -> Containers -> output; input[1] -> [1]output }};" for name in "fg"
    )
    graph = f"""{require("containers")} {functions}
        node :: ChainNode(CHAIN c, NODE n1, FUNCTIONS f g, ETHER 02:00:00:00:03:01, IP 198.18.3.1);
        Idle -> [0]node[0] -> Discard; Idle -> [1]node[1] -> Discard; Idle -> [2]node[2] -> Discard;
        node[3] -> [0]f[0] -> [3]node; node[4] -> [1]f[1] -> [4]node;
        node[5] -> [0]g[0] -> [5]node; node[6] -> [1]g[1] -> [6]node;"""
    result = host.run(graph, "-q")
    assert result.returncode != 0
    assert "'global_total' is also used by" in result.stderr


def test_unprotected_threads_lose_no_count(host, require):
    graph = f"{require('racers')} it :: Racer -> Discard; DriverManager(pause 4);"
    for thread in range(4):
        graph += f"s{thread} :: InfiniteSource(LENGTH 64, LIMIT 20000, BURST 8, STOP true) -> it;"
        graph += f"StaticThreadSched(s{thread} {thread});"
    result = host.run(graph, "-j", "4", "-h", "it.counts")
    assert result.stdout.split() == ["160000", "80000", "80000", "0"], result.stderr


def test_pushes_batches_and_pulls_reach_the_element(host, require):
    graph = f"""{require("racers")} InfiniteSource(LIMIT 100, BURST 10) -> a :: Pusher
        -> Queue -> b :: Puller -> Discard;
        Script(label again, wait 0.01, goto again $(lt $(b.count) 100), print $(a.count) $(b.count), stop)"""
    assert host.run(graph).stdout.split() == ["100", "100"]


def test_a_source_on_a_replica_cannot_change_its_copy(host, require):
    with Chain(host) as nodes:
        source = "s :: InfiniteSource(LIMIT 5, ACTIVE false) -> it :: Pusher -> Discard"
        nodes.start(
            f"{require('racers')} f :: {{ {source}; input -> output; input[1] -> [1]output }};", ["f"]
        )
        nodes.protect()
        for node in ("n1", "n2"):
            nodes.routers[node].write("f/s.active", "true")
            eventually(lambda node=node: nodes.routers[node].read("f/s.count") == "5")
            assert nodes.read(node, "count") == ("0" if node == "n1" else "5")


@EACH_MODE
def test_racing_threads_are_recovered(host, require, mode):
    with mode(host, shards=4) as nodes:
        nodes.run(require("racers"), "Racer")
        nodes.protect()
        results = nodes.exchange([bytes(64)] * 640, flows=64, window=64)
        nodes.fail_over()
        if mode is Replay:
            # The logger has compared each with its original.
            assert nodes.logger()["duplicates"] == 640
        results += nodes.exchange([bytes(64)] * 64, flows=64)
        assert nodes.read("n1", "counts") == "1408 704 704 0"
    for lock in (1, 3):
        assert sorted(struct.unpack("8Q", result)[lock] for result in results) == list(range(704))


def ask(nodes, order):
    (answer,) = nodes.exchange([bytes(7) + order])
    return int.from_bytes(answer, "little", signed=True)


@EACH_MODE
@pytest.mark.parametrize("ahead", ["n1", "n2"])
def test_timers_tasks_handlers_and_the_steady_clock_go_on(host, require, mode, ahead):
    with mode(host, ahead=ahead) as nodes:
        nodes.run(require("racers"), "Sleeper")
        nodes.protect()
        seed = nodes.read("n2", "seed")
        with pytest.raises(RefusedError, match="does not serve"):
            nodes.write("n1", "note", "lost")
        with pytest.raises(RefusedError, match="cannot be reconfigured"):
            nodes.write("n2", "configure")
        nodes.write("n2", "note", "kept")
        nodes.write("n2", "delay", "500")
        started = time.monotonic()
        before = ask(nodes, b"a")
        assert (before > DAY * 1000 + (started - 60) * 1000) == (ahead == "n2")

        nodes.fail_over()
        assert 0 <= ask(nodes, b"t") - before <= (time.monotonic() - started) * 1000 + 1
        assert [nodes.read("n1", name) for name in ("seed", "notes", "delay")] == [seed, "kept", "500"]
        eventually(lambda: nodes.read("n1", "tasks") != "0")
        assert ask(nodes, b"t") - before >= 499
        ticks = int(nodes.read("n1", "ticks"))
        eventually(lambda: int(nodes.read("n1", "ticks")) > ticks + 1)
        assert [nodes.read("n1", name) for name in ("alarms", "tasks")] == ["1", "1"]


def test_in_a_chain_a_packet_waits_for_what_it_wrote_or_read(host, require):
    with Chain(host) as nodes:
        nodes.run(require("racers"), "Sleeper")
        nodes.protect()
        nodes.write("n2", "stop_ticking")
        ask(nodes, b"w")
        nodes.logs_blocked = True
        untouched = bytes(7) + b"n"
        for flow, order in enumerate((b"w", b"r"), 1):
            nodes.post(bytes(7) + order, flow)

            # It shares the fate of its batch, so it may take more than one to get by.
            def overtaken():
                nodes.post(untouched, random.randrange(10, 1000))
                return nodes.payloads(0.1)

            assert set(eventually(overtaken)) == {untouched}
        nodes.logs_blocked = False
        eventually(lambda: (2).to_bytes(8, "little") in nodes.payloads(0.1))


def test_a_hot_swap_keeps_state_and_timers(host, require):
    if host.prefix:
        pytest.skip("an upstream host needs click-install to add the element that moves state")
    loads = require("containers") + require("racers")
    elements = "c :: Containers -> Discard; Idle -> s :: Sleeper -> Discard;"
    script = orders(200)
    _, dump, _ = unprotected(host, loads, script)
    (host.folder / "new.click").write_text(
        f"""{loads} Idle -> {elements}
        Script(label again, wait 0.01, goto again $(lt $(s.ticks) 2),
               print $(s.notes), print $(c.dump), stop)"""
    )
    graph = f"""{loads} FromDump(in.pcap, STOP true) -> {elements}
        DriverManager(pause, write s.note kept, write s.stop_ticking,
                      write hotconfig require(library new.click), wait 30)"""
    result = host.run(graph, "-R")
    assert result.stdout.strip() == f"kept\n{dump}", result.stderr
