"""The flow layer's streams against tshark's and Linux's, and its examples."""

import json
import os
import re
import subprocess
import sys
from collections import Counter

import pytest

from ..elements.pair import IN, OUT, eventually
from ..elements.wire import ACK, CLIENT, CLIENT6, FIN, SERVER, SERVER6, SYN, tcp
from .unruly_sender import CONNECTIONS, GRAPH

CAPTURES = [
    "http-gzip",
    "http-pipelined",
    "http-post-large",
    "ipv6-http-rawip",
    "web-keepalive",
    "web-dns-mixed",
]


def dumped(text):
    """Each stream's sender and bytes."""
    streams = {}
    for number, sender, _, digits in map(str.split, text.splitlines()):
        streams.setdefault((number, sender), bytearray()).extend(bytes.fromhex(digits))
    return [(sender, bytes(data)) for (_, sender), data in streams.items()]


def followed(capture):
    """The same, from tshark."""

    def tshark(*options):
        return subprocess.run(
            ["tshark", "-nr", capture, *options], capture_output=True, text=True, check=True
        ).stdout

    numbers = {*tshark("-Y", "tcp.len > 0 && !icmp", "-T", "fields", "-e", "tcp.stream").split()}
    for report in tshark("-q", *(f"-zfollow,tcp,raw,{number}" for number in numbers)).split("Node 0: ")[1:]:
        first, second, *lines = report.partition("\n====")[0].splitlines()
        for sender, indented in ((first, False), (second.removeprefix("Node 1: "), True)):
            data = bytes.fromhex("".join(line for line in lines if line.startswith("\t") == indented))
            if data:
                yield sender, re.sub(rb"\[\d+ bytes missing in capture file\]\0?", b"", data)


@pytest.mark.parametrize("name", CAPTURES)
def test_streams_are_tshark_s(flows, captures, name):
    capture = captures / f"{name}.pcap"
    graph = f'FromDump("{capture}", STOP true, FORCE_IP true) -> it :: StreamDump(MIDSTREAM true) -> Discard;'
    result = flows.run(f"{graph} Idle -> [1]it[1] -> Discard;")
    assert result.returncode == 0, result.stderr
    ours, theirs = Counter(dumped(result.stdout)), Counter(followed(capture))
    assert theirs
    assert [[(sender, len(data)) for sender, data in extra] for extra in (ours - theirs, theirs - ours)] == [
        [],
        [],
    ]


@pytest.mark.parametrize(("manner", "enforce"), [("honest", "false"), ("honest", "true"), ("lying", "true")])
def test_streams_are_what_a_linux_socket_receives(flows, root, manner, enforce):
    if subprocess.run(["unshare", "-Urn", "true"], check=False).returncode != 0:
        pytest.skip("this machine does not allow user namespaces")
    router = flows.command(f"it :: StreamDump(ENFORCE {enforce}); {GRAPH}")
    command = ["unshare", "-Urn", sys.executable, "-m", "tests.dpi.unruly_sender", "dump", manner, *router]
    environment = flows.environment | {
        "PYTHONPATH": str(root),
        "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin",
    }
    links = json.loads(subprocess.check_output(command, cwd=flows.folder, env=environment, timeout=120))
    received = {f"{CLIENT[0]}:{port}": bytes.fromhex(each["received"]) for port, each in links.items()}
    assert dict(dumped((flows.folder / "dump").read_text())) == received
    intact = sum(each["sent"] == each["received"] for each in links.values())
    assert intact == CONNECTIONS if manner == "honest" else intact < CONNECTIONS / 4


def handshake(client=CLIENT, server=SERVER):
    return [
        (OUT, tcp(client, server, SYN, seq=99, window=9000)),
        (IN, tcp(server, client, SYN | ACK, seq=499, ack=100, window=9000)),
        (OUT, data(0, b"", client, server)),
    ]


def data(offset, payload, client=CLIENT, server=SERVER, flags=ACK):
    return tcp(client, server, flags, payload, seq=100 + offset, ack=500, window=9000)


def test_accounting_ignores_retransmissions_and_reports_those_that_differ(flows):
    sent = [(0, b"a" * 60), (0, b"a" * 60), (120, b"c" * 60), (130, b"c" * 20), (0, b"a" * 59 + b"!")]
    steps = handshake() + [(OUT, data(*each)) for each in sent] + handshake(CLIENT6, SERVER6)
    result = flows.play("Accounting", steps, "usage")
    assert sorted(result.handlers["usage"].splitlines()) == [f"{CLIENT[0]} 420 1", f"{CLIENT6[0]} 180 0"]
    assert result.outputs == [[packet for port, packet in steps if port == way] for way in (OUT, IN)]


def test_the_logger_prints_each_request_however_it_is_cut(flows):
    body = b"GET /in-a-body HTTP/1.1\r\n\r\n"
    text = b"GET /a HTTP/1.1\r\nHost: a\r\n\r\nPOST /b\x1b HTTP/1.1\r\ncontent-length: %d\r\n\r\n%s" % (
        len(body),
        body,
    )
    text += b"GET /c HTTP/1.1\r\n\r\n"
    steps, expected = [], []
    for size in (1, 7, 50, 200):
        client, starts = (CLIENT[0], 5000 + size), range(0, len(text), size)
        order = reversed(starts) if size == 7 else starts
        steps += handshake(client) + [(OUT, data(at, text[at : at + size], client)) for at in order]
        expected += [f"{CLIENT[0]}:{client[1]} {line} HTTP/1.1" for line in ("GET /a", "POST /b^[", "GET /c")]
    other = (SERVER[0], 81)
    steps += [*handshake(server=other), (OUT, data(0, text, server=other))]
    assert flows.play("HttpLogger", steps).errors.splitlines() == expected


def test_an_ended_connection_frees_its_buffers(flows):
    steps = [*handshake(), (OUT, data(0, b"hello"))]
    assert flows.play("Accounting", steps, "buffered").handlers["buffered"] != "0"
    steps += [(OUT, data(5, b"", flags=FIN | ACK)), (IN, tcp(SERVER, CLIENT, FIN | ACK, seq=500, ack=106))]
    steps += [(OUT, tcp(CLIENT, SERVER, ACK, seq=106, ack=501))]
    assert flows.play("Accounting", steps, "buffered").handlers["buffered"] == "0"


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ('FILTER "tcp prot 80"', "FILTER: can't parse filter expression"),
        ("BUFFER 65 MiB", "at most 64 MiB"),
        ("ENFORCE true, MIDSTREAM true", "excludes MIDSTREAM"),
    ],
)
def test_bad_keywords_are_refused(flows, keywords, cause):
    assert cause in flows.refusal(f"Accounting({keywords})")


def test_connections_buffers_and_accounts_survive_a_crash(flows, protected):
    pair, take_over = protected("meter", "Accounting(CAPACITY 100, MEMORY 1 MiB)", "require(package flows);")

    def pass_on(way, packet):
        pair.send(way, packet)
        eventually(lambda: [each[20:] for each in pair.exits(way, wait=0.5)] == [packet[20:]])

    for step in [*handshake(), (OUT, data(0, b"a" * 60)), (OUT, data(120, b"c" * 60))]:
        pass_on(*step)
    take_over()
    for each in ((0, b"a" * 60), (120, b"c" * 60), (120, b"x" * 60)):
        pass_on(OUT, data(*each))
    assert pair.routers["n1"].read("meter.usage") == f"{CLIENT[0]} 420 1"
