"""The client offers far more than the chain can carry."""

import itertools
import os
import statistics
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.failover

# What one function can queue in one direction: 8,192 packets held and 8,192 waiting to be run.
BUFFERS = 2 * 8192 * 2304
SINK = """
import socket, sys
sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
sock.bind(("", 9))
print("listening", flush=True)
sys.stdin.read()
"""
# Sends RATE datagrams a second on 64 flows for SECONDS, and prints the rate that it reached. One call sends
# 32 (UDP_SEGMENT), so the sender outruns the routers even when it has to share their cores.
FLOOD = """
import itertools, socket, sys, time
server, rate, seconds = sys.argv[1], float(sys.argv[2]), float(sys.argv[3])
flows = [socket.socket(socket.AF_INET, socket.SOCK_DGRAM) for _ in range(64)]
for port, sock in enumerate(flows, 10_000):
    sock.setsockopt(socket.SOL_UDP, 103, 64)
    sock.bind(("", port))
    sock.connect((server, 9))
began, sent = time.monotonic(), 0
for sock in itertools.cycle(flows):
    elapsed = time.monotonic() - began
    if elapsed >= seconds:
        break
    if sent > rate * elapsed:
        time.sleep(0.001)
    sent += sock.send(bytes(32 * 64)) // 64
print(sent / seconds)
"""


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_twice_the_sustainable_load_costs_neither_memory_nor_a_failover(
    start_lab, root, background, router_pid
):
    lab = start_lab(root / "conf/edge.yaml", spares=1, profile="default")
    sink = background(lab, "server", sys.executable, "-c", SINK)
    assert sink.stdout.readline() == "listening\n"

    def received():
        lines = Path(f"/proc/{sink.pid}/net/dev").read_text().splitlines()
        return next(int(line.partition(":")[2].split()[1]) for line in lines if "eth0:" in line)

    def offer(rate, seconds, meanwhile=lambda: None):
        """Returns the packets a second that were sent, and that arrived."""
        before = received()
        flood = background(lab, "client", sys.executable, "-c", FLOOD, lab.server, str(rate), str(seconds))
        meanwhile()
        return float(flood.stdout.readline()), (received() - before) / seconds

    routers = [router_pid(lab, node) for node in lab.nodes]
    epoch = lab.wait_for(lambda status: status.ready and status.nodes == set(lab.nodes)).epoch

    # The most that gets through at any rate, with or without loss, is at least the sustainable load.
    rate, sustained = 25_000, 0
    while rate < 4 * sustained or not sustained:
        rate *= 2
        carried = offer(rate, 0.5)[1]
        assert carried > 0
        sustained = max(sustained, carried)

    sustained = max(sustained, offer(4 * sustained, 2)[1])  # Buffers reach their bounds meanwhile.
    samples = []

    def watch_memory():
        for _ in range(31):
            samples.append([resident_bytes(pid) for pid in routers])
            time.sleep(0.25)

    offered, carried = offer(4 * sustained, 8, watch_memory)
    print(f"{sustained=:.0f} {offered=:.0f} {carried=:.0f} {samples=}")
    assert offered >= 2 * max(sustained, carried)
    assert carried > sustained / 10
    for sizes in zip(*samples, strict=True):
        # A queue may reach its bound late, in a step. A leak of even one byte a packet shows in every sample.
        assert statistics.median(after - before for before, after in itertools.pairwise(sizes)) < 16 << 10
        assert sizes[-1] - sizes[0] < BUFFERS
    assert lab.run("client", "ping", "-c1", "-w30", lab.server).returncode == 0
    assert lab.wait_ready().epoch == epoch, [entry.message for entry in lab.api.history()]
