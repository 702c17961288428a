"""The elements in conf/elements."""

import functools
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from ..elements.hosts import Host, Wait
from ..elements.wire import ACK, CLIENT, SERVER, checksum, icmp, tcp, udp

OUT, IN = 0, 1
BACKENDS = [("198.18.2.11", 8001), ("198.18.2.12", 8002)]
BALANCER = "AdaptiveBalancer(198.18.2.1:80, 198.18.2.11:8001, 198.18.2.12:8002{})"


class WithExamples(Host):
    def command(self, graph, *options):
        return super().command(f"require(package examples); {graph}", *options)


@pytest.fixture
def examples(host, require):
    require("examples")
    return WithExamples(**vars(host))


@pytest.fixture
def play(examples):
    return functools.partial(examples.play, before="MarkIPHeader")


def client(number):
    return CLIENT[0], 5000 + number


def rows(text):
    return {name: [*map(int, numbers)] for name, *numbers in map(str.split, text.splitlines())}


def test_the_monitor_counts_each_hosts_bytes_up_to_its_capacity(play):
    steps = [(OUT, udp((f"198.18.1.{host}", 1), SERVER, bytes(72))) for host in (1, 2, 3, 1)]
    steps.append((IN, udp(SERVER, CLIENT, bytes(22))))
    result = play("BandwidthMonitor(CAPACITY 2)", steps, "hosts", "bytes", "untracked")
    assert rows(result.handlers["hosts"]) == {"198.18.1.1": [200, 50, 0], "198.18.1.2": [100, 0, 0]}
    assert (result.handlers["bytes"], result.handlers["untracked"]) == ("450", "1")
    assert [*map(len, result.outputs)] == [4, 1]


def test_the_monitor_follows_a_rate_and_forgets_idle_hosts(play):
    steady = [(OUT, udp(CLIENT, SERVER, bytes(972))), Wait(0.099)] * 100
    result = play("BandwidthMonitor(TIMEOUT 5)", [(OUT, udp(("198.18.1.2", 1), SERVER)), *steady], "hosts")
    assert rows(result.handlers["hosts"]) == {CLIENT[0]: [100_000, 0, pytest.approx(10_000, rel=0.1)]}


@pytest.mark.parametrize("make", [udp, lambda *ends: tcp(*ends, ACK)], ids=["udp", "tcp"])
def test_the_balancer_keeps_flows_on_their_backends_and_avoids_the_busy_one(play, make):
    ping, elsewhere = icmp(CLIENT[0], SERVER[0], 8), make(CLIENT, (SERVER[0], 81))
    steps = [(OUT, make(client(number), SERVER)) for number in (0, 0, 0, 0, 1, 2, 3, 4)]
    steps += [(OUT, ping), (OUT, elsewhere), *((IN, make(backend, client(0))) for backend in BACKENDS)]
    result = play(BALANCER.format(", CAPACITY 4"), steps, "backends", "refused")

    busy, quiet = BACKENDS if result.outputs[OUT][0] == make(client(0), BACKENDS[0]) else BACKENDS[::-1]
    balanced = [make(client(0), busy)] * 4 + [make(client(number), quiet) for number in (1, 2, 3)]
    assert result.outputs[OUT] == [*balanced, ping, elsewhere]
    assert set(result.outputs[IN]) == {make(SERVER, client(0)), make(quiet, client(0))}
    size = len(balanced[0])
    assert rows(result.handlers["backends"]) == {
        "{}:{}".format(*busy): [1, 5 * size],
        "{}:{}".format(*quiet): [3, 3 * size],
    }
    assert result.handlers["refused"] == "1"


def test_the_balancer_forgets_idle_flows_and_old_load(play):
    result = play(BALANCER.format(", TIMEOUT 3"), [(OUT, udp(CLIENT, SERVER)), Wait(10)], "backends")
    assert [*rows(result.handlers["backends"]).values()] == [[0, 0], [0, 0]]


def test_the_marker_demotes_long_flows(play):
    marker = "{ input -> PriorityMarker(THRESHOLD 250, CAPACITY 2) -> output; input[1] -> [1]output }"
    steps = [(OUT, udp(client(number), SERVER, bytes(72))) for number in (0, 0, 1, 0, 1, 2)]
    marked = play(marker, [*steps, (OUT, icmp(CLIENT[0], SERVER[0], 8))]).outputs[OUT]
    assert [packet[1] >> 2 for packet in marked] == [34, 34, 34, 8, 34, 8, 0]
    assert {checksum(packet[:20]) for packet in marked} == {0}


@pytest.mark.parametrize(
    ("element", "cause"),
    [
        ("AdaptiveBalancer(198.18.2.1:80)", "at least one backend"),
        ("AdaptiveBalancer(198.18.2.1:80, 198.18.2.2)", "'198.18.2.2' is not ADDRESS:PORT"),
        ("BandwidthMonitor(INTERVAL 0)", "INTERVAL must be at least 1 ms"),
    ],
)
def test_bad_arguments_are_refused(examples, element, cause):
    assert cause in examples.refusal(element)


# Each backend answers a line with its own port.
BACKEND_SERVERS = """
import asyncio
async def answer(reader, writer):
    while await reader.readline():
        writer.write(b"%d\\n" % writer.get_extra_info("sockname")[1])
async def main():
    servers = [await asyncio.start_server(answer, "0.0.0.0", port) for port in (8001, 8002)]
    print(flush=True)
    await servers[0].serve_forever()
asyncio.run(main())
"""

# For each line of input, asks every connection who is at its other end.
ASKER = """
import socket, sys
links = [socket.create_connection(("198.18.2.1", 8000), 60).makefile("rwb", 0) for _ in range(20)]
for _ in sys.stdin:
    for link in links:
        link.write(b"?" * 12000 + b"\\n")
    print(*(int(link.readline()) for link in links), flush=True)
"""


@pytest.mark.failover
@pytest.mark.parametrize("mode", ["chain", "rollback"])
def test_their_state_survives_a_crash(start_lab, compiled, root, tmp_path, mode):
    folder = shutil.copytree(root / "conf", tmp_path / "conf") / "elements"
    shutil.copy(compiled("examples", None), folder)
    lab = start_lab(folder / f"{mode}.yaml", profile="relaxed")

    with ExitStack() as stack:

        def run(host, script):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(
                subprocess.Popen(lab.command(host, [sys.executable, "-c", script]), **pipes)
            )
            stack.callback(process.kill)
            return process

        def backends():
            print(file=asker.stdin, flush=True)
            return asker.stdout.readline().split()

        run("server", BACKEND_SERVERS).stdout.readline()
        asker = run("client", ASKER)
        before = backends()
        assert set(before) == {"8001", "8002"}
        sent = rows(lab.read("examples", "meter.hosts"))["198.18.1.1"][0]
        assert sent > 20 * 12000

        node = lab.active("examples")
        lab.crash(node)
        assert lab.wait_ready(without=[node]).protected
        assert rows(lab.read("examples", "meter.hosts"))["198.18.1.1"][0] >= sent
        assert lab.read("examples", "marker.demoted") == "20"
        flows = [flows for flows, _ in rows(lab.read("examples", "balancer.backends")).values()]
        assert flows == [before.count("8001"), before.count("8002")]
        assert backends() == before
        assert lab.read("examples", "marker.demoted") == "20"
    assert "diverged" not in [entry.kind for entry in lab.api.history(limit=10_000)]
