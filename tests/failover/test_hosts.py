"""Ordinary programs on untouched Linux hosts, and every example chain."""

import hashlib
import json
import random
import sys
from pathlib import Path

import pytest

from flowkeel.programs import find_program
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

EXAMPLES = sorted((Path(__file__).parents[2] / "conf").glob("*.yaml"))

# Not http.server's own main, which looks up the host's name in a DNS that the lab does not have.
SERVE_FILES = """
import http.server, os, socketserver, sys
os.chdir(sys.argv[1])
socketserver.TCPServer(("", 8000), http.server.SimpleHTTPRequestHandler).serve_forever()
"""

# One echo request of each size up to the MTU, with DF set. A false alarm may drop one, so each is retried.
PING_EVERY_SIZE = """
import os, socket, struct, sys
sock = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
sock.setsockopt(socket.IPPROTO_IP, 10, 2)  # IP_MTU_DISCOVER, IP_PMTUDISC_DO
sock.settimeout(0.5)

def answered(size):
    body = struct.pack("!HH", 7, size) + os.urandom(size - 28)
    total = int.from_bytes(b"\\x08\\x00" + body + bytes(size % 2)) % 0xFFFF
    sock.sendto(struct.pack("!BBH", 8, 0, 0xFFFF - total) + body, (sys.argv[1], 0))
    try:
        while sock.recv(2000)[24:] != body:
            pass
    except TimeoutError:
        return False
    return True

print(sum(any(answered(size) for _ in range(20)) for size in range(28, 1501)))
"""


def test_ping_curl_and_iperf3_work_at_mtu_1500(lab, background, python, eventually, tmp_path):
    assert "tcp-segmentation-offload: on" in lab.run("client", find_program("ethtool"), "-k", "eth0").stdout
    assert lab.run("client", "ping", "-c1", "-w30", "-Mdo", "-s1472", lab.server).returncode == 0
    assert int(python(lab, "client", PING_EVERY_SIZE, lab.server)) == 1501 - 28

    content = random.randbytes(8 << 20)
    (tmp_path / "big").write_bytes(content)
    background(lab, "server", sys.executable, "-c", SERVE_FILES, tmp_path)
    background(lab, "server", "iperf3", "--server")
    eventually(lambda: len(lab.run("server", "ss", "-Hltn").stdout.splitlines()) == 2)
    url = f"http://{lab.server}:8000/big"
    assert lab.run("client", "curl", "-fsS", "--noproxy", "*", "-o", tmp_path / "got", url).returncode == 0
    assert hashlib.sha256((tmp_path / "got").read_bytes()).digest() == hashlib.sha256(content).digest()

    result = json.loads(lab.run("client", "iperf3", "--json", "--bidir", "-t1", "-c", lab.server).stdout)
    assert "error" not in result
    assert result["end"]["sum_received"]["bytes"] > 0
    assert result["end"]["sum_received_bidir_reverse"]["bytes"] > 0

    # The nodes' kernels stay out of it: they own no virtual address, and answer no fabric frame.
    for node in lab.nodes:
        assert "198.18." not in lab.run(node, find_program("ip"), "address").stdout
        rows = [
            line.split() for line in lab.run(node, "grep", "^Icmp:", "/proc/net/snmp").stdout.splitlines()
        ]
        assert dict(zip(*rows, strict=True))["OutMsgs"] == "0"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_every_example_validates_and_carries_traffic(flowkeel, start_lab, example):
    assert flowkeel("validate", example).returncode == 0
    bundled_only = {"click": None} if example.name == "provider.yaml" else {}
    lab = start_lab(example, spares=0, **bundled_only)
    with Traffic(lab, connections=10) as traffic:
        assert (traffic.baseline.open, traffic.baseline.broken) == (10, 0)
        assert traffic.baseline.probes_answered > 0
        assert int(lab.read("fw", "count")) >= 11
