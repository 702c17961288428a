"""Firewall, Monitor, NAT, IPRewriter and VirtualGateway in real graphs."""

import subprocess

import pytest

from .hosts import Wait
from .wire import (
    ACK,
    BROADCAST,
    CLIENT,
    PUBLIC,
    RST,
    SERVER,
    STRANGER,
    SYN,
    arp,
    checksum,
    ether,
    icmp,
    ip,
    read_capture,
    tcp,
    udp,
    write_capture,
)

OUT, IN = 0, 1
SEEN = (PUBLIC, CLIENT[1])
VIRTUAL, PHYSICAL, NEIGHBOUR = "02:fc:00:00:00:01", "02:00:00:00:01:01", "02:00:00:00:01:09"
MACS = f"ETHER {VIRTUAL}, PHYSICAL {PHYSICAL}"
GATEWAY = f"VirtualGateway(ADDRESS 198.18.1.254/24, {MACS}"


def handshake(seen):
    return [
        (OUT, tcp(CLIENT, SERVER, SYN)),
        (IN, tcp(SERVER, seen, SYN | ACK)),
        (OUT, tcp(CLIENT, SERVER, ACK, b"ask")),
        (IN, tcp(SERVER, seen, ACK, b"answer")),
    ]


def test_firewall_applies_inline_rules_before_the_file(host):
    (host.folder / "my rules").write_bytes(b"\xef\xbb\xbf# Saved on Windows\r\naccept outbound\r\n")
    refused = [(OUT, tcp(CLIENT, (SERVER[0], 25), SYN)), (IN, tcp(STRANGER, CLIENT, SYN))]
    result = host.play(
        'Firewall("my rules", RULE drop tcp to any port 25)',
        [*handshake(CLIENT), *refused, (IN, tcp(STRANGER, CLIENT, ACK))],
        "drops",
        "count",
        "connections",
    )
    assert result.outputs == [[packet for way, packet in handshake(CLIENT) if way == port] for port in (0, 1)]
    assert result.drops == {"policy": 2, "no_flow": 1}
    assert result.handlers["count"] == "1"
    assert result.handlers["connections"] == "tcp 198.18.1.1:5000 198.18.2.1:80"


def test_monitor_counts_flows_and_passes_those_beyond_its_capacity(host):
    steps = [(OUT, udp(CLIENT, SERVER)), (IN, udp(SERVER, CLIENT, bytes(72))), (OUT, udp(CLIENT, STRANGER))]
    result = host.play("Monitor(CAPACITY 1)", steps, "packets", "bytes", "untracked", "flows")
    assert result.outputs == [[steps[0][1], steps[2][1]], [steps[1][1]]]
    assert result.handlers == {
        "packets": "3",
        "bytes": "158",
        "untracked": "1",
        "flows": "udp 198.18.1.1:5000 198.18.2.1:80 1 29 1 100",
    }


@pytest.mark.parametrize(("mapping", "peer"), [("endpoint", ""), ("flow", " 198.18.2.1:80")])
def test_nat_translates_udp_ping_and_errors(host, mapping, peer):
    seen = (PUBLIC, 7000)
    steps = [
        (OUT, udp(CLIENT, SERVER)),
        (OUT, icmp(CLIENT[0], SERVER[0], 8, 1)),
        (OUT, udp(("198.18.1.2", 7000), SERVER)),
        (IN, udp(SERVER, seen)),
        (IN, icmp(SERVER[0], PUBLIC, 0, 7000)),
        (IN, icmp("198.19.0.1", PUBLIC, 11, body=udp(seen, SERVER))),
    ]
    result = host.play(f"NAT({PUBLIC}, PORTS 7000, MAPPING {mapping})", steps, "drops", "mappings")
    assert result.outputs == [
        [udp(seen, SERVER), icmp(PUBLIC, SERVER[0], 8, 7000)],
        [
            udp(SERVER, CLIENT),
            icmp(SERVER[0], CLIENT[0], 0, 1),
            icmp("198.19.0.1", CLIENT[0], 11, body=udp(CLIENT, SERVER)),
        ],
    ]
    assert result.drops == {"no_port": 1}
    assert f"udp 198.18.1.1:5000 {PUBLIC}:7000{peer}" in result.handlers["mappings"].splitlines()


def test_nat_leaves_a_shared_packets_other_copy_alone(host):
    packets = [udp((CLIENT[0], port), SERVER) for port in range(2000, 2100)]
    write_capture(host.folder / "in.pcap", [(1, bytes(14) + packet) for packet in packets])
    result = host.run(f"""
        FromDump(in.pcap, STOP true) -> Strip(14) -> CheckIPHeader -> both :: Tee;
        both[0] -> nat :: NAT({PUBLIC}) -> ToDump(0.pcap, ENCAP IP);
        both[1] -> ToDump(1.pcap, ENCAP IP);
        Idle -> [1]nat[1] -> Discard;""")
    assert result.returncode == 0, result.stderr
    assert read_capture(host.folder / "0.pcap") == [udp((PUBLIC, port), SERVER) for port in range(2000, 2100)]
    assert read_capture(host.folder / "1.pcap") == packets


@pytest.mark.parametrize(
    ("specs", "forward", "outputs"),
    [
        (f"pattern {PUBLIC} 1024-65535 - - 0 1, drop", (SEEN, SERVER), (0, 1)),
        (f"pattern {PUBLIC} 1024-65535# - - 1 0, discard", ((PUBLIC, 1024), SERVER), (1, 0)),
        (f"pattern {PUBLIC} 9-9? - - 0 1, drop", ((PUBLIC, 9), SERVER), (0, 1)),
        ("pattern - - 198.18.2.2 81 0 1, drop", (CLIENT, STRANGER), (0, 1)),
        ("keep 0 1, drop", (CLIENT, SERVER), (0, 1)),
    ],
)
def test_rewriter_patterns(host, specs, forward, outputs):
    steps = [(OUT, udp(CLIENT, SERVER)), (IN, udp(*reversed(forward))), (IN, udp(SERVER, (PUBLIC, 1)))]
    result = host.play(f"{host.rewriter}({specs})", steps, "drops", "table_size")
    assert [result.outputs[port] for port in outputs] == [[udp(*forward)], [udp(SERVER, CLIENT)]]
    assert result.drops == {"no_flow": 1}
    assert result.handlers["table_size"] == "1"


@pytest.mark.parametrize("verb", ["pass", "passthrough", "nochange"])
def test_rewriter_passes_what_it_does_not_know_and_counts_refusals(host, verb):
    others = [udp(SERVER, CLIENT), icmp(SERVER[0], CLIENT[0], 8)]
    steps = [(OUT, udp(CLIENT, SERVER)), (OUT, udp(CLIENT, STRANGER)), *((IN, packet) for packet in others)]
    element = f"{host.rewriter}(pattern {PUBLIC} - - - 0 1, {verb} 1, MAPPING_CAPACITY 1)"
    result = host.play(element, steps, "mapping_failures")
    assert result.outputs == [[udp(SEEN, SERVER)], others]
    assert result.handlers["mapping_failures"] == "1"


def configured(host, name, keywords=""):
    """The element, and the client as the server sees it."""
    start, seen = {
        "Firewall": ("Firewall(RULE accept outbound, CAPACITY 4096", CLIENT),
        "Monitor": ("Monitor(CAPACITY 4096", CLIENT),
        "NAT": (f"NAT({PUBLIC}, CAPACITY 4096", SEEN),
        "IPRewriter": (f"{host.rewriter}(pattern {PUBLIC} - - - 0 1, drop, MAPPING_CAPACITY 4096", SEEN),
    }[name]
    return f"{start}, {keywords})" if keywords else f"{start})", seen


@pytest.mark.parametrize("name", ["Firewall", "Monitor", "NAT", "IPRewriter"])
def test_bad_packets_are_counted_by_reason_and_dropped(host, name):
    good = tcp(CLIENT, SERVER, SYN)
    cut = [good[:size] for size in range(1, len(good))] + [ip(CLIENT[0], SERVER[0], 17, bytes(7))]
    malformed = [b"\x55" + good[1:], b"\x44" + good[1:], good[:32] + b"\xf0" + good[33:]]
    element, seen = configured(host, name)
    result = host.play(element, [(OUT, packet) for packet in [*cut, *malformed, good]], "drops", gap=0)
    assert result.drops == {"truncated": len(cut), "malformed": len(malformed)}
    assert result.outputs == [[tcp(seen, SERVER, SYN)], []]


@pytest.mark.parametrize(
    ("name", "keyword", "flow"),
    [
        *((name, "UDP_TIMEOUT", "udp") for name in ("Firewall", "NAT", "IPRewriter")),
        *((name, "TCP_TIMEOUT", "open") for name in ("Firewall", "NAT", "IPRewriter")),
        *((name, "ICMP_TIMEOUT", "ping") for name in ("Firewall", "NAT")),
        *((name, "TCP_TRANSITORY_TIMEOUT", f) for name in ("Firewall", "NAT") for f in ("opening", "reset")),
        ("IPRewriter", "TCP_NODATA_TIMEOUT", "opening"),
        ("IPRewriter", "TCP_DONE_TIMEOUT", "reset"),
    ],
)
def test_a_flow_lasts_while_it_is_used_within_its_timeout(host, name, keyword, flow):
    element, seen = configured(host, name, f"{keyword} 10s")
    segment = tcp(SERVER, seen, ACK)
    start, reply = {
        "udp": ([(OUT, udp(CLIENT, SERVER))], udp(SERVER, seen)),
        "ping": ([(OUT, icmp(CLIENT[0], SERVER[0], 8, 5000))], icmp(SERVER[0], seen[0], 0, 5000)),
        "opening": (handshake(seen)[:1], segment),
        "open": (handshake(seen), segment),
        "reset": ([*handshake(seen), (OUT, tcp(CLIENT, SERVER, RST))], segment),
    }[flow]
    steps = [*start, Wait(9.9), (IN, reply), Wait(9.9), (IN, reply), Wait(10.1), (IN, reply)]
    result = host.play(element, steps, "drops")
    assert len(result.outputs[IN]) == sum(port == IN for port, _ in start) + 2
    assert sum(result.drops.values()) == 1


def test_idle_flows_leave_the_table_with_no_traffic(host):
    steps = [(OUT, udp((CLIENT[0], port), SERVER)) for port in range(100)]
    result = host.play("Monitor(TIMEOUT 5s)", [*steps, Wait(3), steps[0], Wait(3)], "count")
    assert result.handlers["count"] == "1"


def test_gateway_resolves_answers_and_forwards(host):
    own = "198.18.1.254"
    steps = [
        (1, udp(SERVER, CLIENT, b"waits")),
        (0, arp(2, VIRTUAL, NEIGHBOUR, CLIENT[0], own)),
        (1, udp(SERVER, CLIENT, bytes(1000))),
        (0, ether(VIRTUAL, NEIGHBOUR, icmp(CLIENT[0], own, 8, body=bytes(40)))),
        (0, ether(VIRTUAL, NEIGHBOUR, udp(CLIENT, SERVER) + bytes(17))),
        (0, ether(VIRTUAL, NEIGHBOUR, udp(CLIENT, SERVER)[:-1])),
        (0, ether(PHYSICAL, NEIGHBOUR, udp(CLIENT, SERVER))),
        (1, udp(CLIENT, SERVER)),
    ]
    result = host.play(f"{GATEWAY}, MTU 600)", steps, "drops", "neighbours")
    assert result.outputs[0] == [udp(CLIENT, SERVER, ttl=63)]
    announcement = arp(1, BROADCAST, VIRTUAL, own, own)
    request, *data = (frame for frame in result.outputs[1] if frame != announcement)
    assert announcement in result.outputs[1]
    assert request == arp(1, BROADCAST, VIRTUAL, own, CLIENT[0])
    large = steps[2][1][20:]
    assert data == [
        ether(NEIGHBOUR, PHYSICAL, packet).ljust(60, b"\0")
        for packet in (
            steps[0][1],
            ip(SERVER[0], CLIENT[0], 17, large[:576], fragment=0x2000),
            ip(SERVER[0], CLIENT[0], 17, large[576:], fragment=576 // 8),
            icmp(own, CLIENT[0], 0, body=bytes(40), fragment=0x4000),
        )
    ]
    assert result.drops == {"truncated": 1, "no_route": 1}
    assert result.handlers["neighbours"] == "1"


@pytest.mark.parametrize(
    ("element", "cause"),
    [
        ("Firewall", "give RULES or RULE"),
        ("Firewall(absent.rules)", "absent.rules: No such file"),
        ("Firewall(/dev/null)", "/dev/null:1: there are no rules"),
        ("Firewall(.)", "Is a directory"),
        ("Firewall(/dev/zero)", "longer than 67108864 bytes"),
        ("Firewall(bad.rules)", "bad.rules:3: found '99999', expected a port"),
        ("Firewall(RULE accept, RULE allow)", "RULE 'allow': found 'allow'"),
        ("Firewall(RULE accept, CAPACITY 0)", "CAPACITY"),
        ("Firewall(RULE accept, UDP_TIMEOUT 0)", "from 1 ms to 14 days"),
        ("Monitor(TIMEOUT 400h)", "from 1 ms to 14 days"),
        ("Monitor(TIMEOUT -1)", "TIMEOUT"),
        ("Monitor(CAPACTY 10)", "CAPACTY"),
        ("NAT", "at least one public address"),
        ("NAT(224.0.0.1)", "not routable"),
        (f"NAT({PUBLIC}, PORTS 0-9)", "within 1-65535"),
        (f"NAT({PUBLIC}, MAPPING cone)", "'endpoint' or 'flow'"),
        ("{rewriter}(drop)", "it has 1 for 2"),
        ("{rewriter}(drop, pass 2)", "input 1: there is no output '2'"),
        ("{rewriter}(pattern 1.2.3.400 - - - 0 1, drop)", "bad source address"),
        ("{rewriter}(pattern - 9-1 - - 0 1, drop)", "bad source port"),
        ("{rewriter}(pattern - - - 0 0 1, drop)", "bad destination port"),
        ("{rewriter}(pattern named 0 1, drop)", "no IPRewriterPatterns defines 'named'"),
        (f"VirtualGateway({MACS})", "ADDRESS"),
        (f"{GATEWAY}, GATEWAY 198.19.0.1)", "in no ADDRESS's subnet"),
        (f"{GATEWAY}, ROUTE 198.19.0.0/16)", "a prefix and a next hop"),
        (f"{GATEWAY}, VLAN 4095)", "VLAN"),
    ],
)
def test_a_bad_argument_gives_file_line_and_cause(host, element, cause):
    (host.folder / "bad.rules").write_text("# Comment\naccept outbound\ndrop tcp to any port 99999\n")
    message = host.refusal(element.format(rewriter=host.rewriter))
    assert "graph.click:2" in message
    assert cause in message


def test_every_example_graph_passes_check(root, driver):
    # tests/pass runs those that need compiled elements.
    graphs = sorted({*(root / "conf").rglob("*.click")} - {*(root / "conf/elements").iterdir()})
    assert graphs
    for graph in graphs:
        text = graph.read_text()
        if "elementclass Function" in text:
            text += "\nf :: Function; Idle -> [0]f[0] -> Discard; Idle -> [1]f[1] -> Discard;"
        result = subprocess.run(
            [driver, "--check"], input=text, cwd=graph.parent, capture_output=True, text=True, check=False
        )
        assert (result.returncode, result.stderr) == (0, ""), graph


def sums(packet):
    """What a receiver computes for the IP header and for the transport, right or wrong."""
    start, end = (packet[0] & 15) * 4, int.from_bytes(packet[2:4])
    pseudo = packet[12:20] + bytes([0, packet[9]]) + (end - start).to_bytes(2)
    unchecked = packet[9] == 17 and packet[start + 6 : start + 8] == bytes(2)
    transport = (b"" if packet[9] == 1 else pseudo) + packet[start:end]
    return checksum(packet[:start]), None if unchecked else checksum(transport)


@pytest.mark.parametrize("name", ["dns.pcap", "web-dns-mixed.pcap", "web-keepalive.pcap", "tls13.pcap"])
def test_real_traffic_is_translated_with_its_checksums_intact(host, captures, name):
    result = host.run(f"""
        FromDump("{captures / name}", STOP true) -> Classifier(12/0800) -> Strip(14) -> MarkIPHeader
          -> mon :: Monitor -> fw :: Firewall(RULE accept) -> ToDump(0.pcap, SNAPLEN 0, ENCAP IP)
          -> nat :: NAT({PUBLIC}) -> ToDump(1.pcap, SNAPLEN 0, ENCAP IP);
        Idle -> [1]nat[1] -> [1]fw[1] -> [1]mon[1] -> Discard;""")
    assert result.returncode == 0, result.stderr
    before, after = (read_capture(host.folder / f"{port}.pcap") for port in (0, 1))
    assert after
    assert {packet[12:16] for packet in after} == {bytes([198, 18, 2, 254])}

    def kept(packet):
        return packet[:10], packet[16:20], packet[40:], sums(packet)

    remaining = map(kept, before)
    assert all(kept(packet) in remaining for packet in after), "the output is a subsequence of the input"
