"""A limit holds over two shards, through a live change and a crash."""

import sys

import pytest

pytestmark = pytest.mark.failover

SEND = """
import socket, sys, time
senders = [socket.socket(socket.AF_INET, socket.SOCK_DGRAM) for _ in range(int(sys.argv[2]))]
for number in range(300):
    senders[number % len(senders)].sendto(b"x", (sys.argv[1], 7000))
    time.sleep(0.001)
"""
COUNT = """
import socket, sys
receiver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
receiver.bind(("", 7000))
print(0, flush=True)
for _ in sys.stdin:
    count = 0
    try:
        while receiver.recv(10, socket.MSG_DONTWAIT):
            count += 1
    except BlockingIOError:
        print(count, flush=True)
"""


@pytest.mark.parametrize(("mode", "forgiven"), [("chain", 1 / 4), ("rollback", 0)])
def test_a_limit_is_neither_multiplied_nor_divided_nor_reset(
    mode, forgiven, relaxed, tmp_path, background, python, command, eventually
):
    limiter = {
        "name": "limit",
        "type": "limiter",
        "rate": "1 packets/h",
        "burst": "100 packets",
        "per": "inside",
    }
    lab = relaxed("fw", limiter, protection={"mode": mode}, keys={"shards": 2}, spares=1)
    receiver = background(lab, "server", sys.executable, "-c", COUNT)
    assert receiver.stdout.readline()
    arrived = 0

    def total():
        nonlocal arrived
        print(file=receiver.stdin, flush=True)
        arrived += int(receiver.stdout.readline())
        return arrived

    def flood(flows):
        python(lab, "client", SEND, lab.server, str(flows))
        eventually(lambda: "rate_limit" in lab.read("limit", "drops"))

    # One packet fills the chain's ARP cache, so that no burst has to wait for that.
    python(lab, "client", SEND.replace("300", "1"), lab.server, "1")
    eventually(lambda: total() == 1)
    flood(1)
    eventually(lambda: total() >= 100)
    flood(20)
    assert total() == 100

    path = tmp_path / "chain.yaml"
    path.write_text(path.read_text().replace("100 packets", "200 packets"))
    command(lab, "apply", path)
    flood(20)
    eventually(lambda: total() >= 200)

    node = lab.wait_ready().function("limit").active
    lab.crash(node)
    lab.wait_ready(without=[node])
    flood(20)
    assert total() <= 200 * (1 + forgiven)
