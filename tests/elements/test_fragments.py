"""Reassembly and hairpins in real graphs."""

import json
import random
import struct

import pytest

from .hosts import Wait
from .pair import OUT, Pair, RollbackPair, eventually
from .wire import CLIENT, CLIENT6, PUBLIC, SERVER, SERVER6, SYN, arp, ether, fragments, read_capture, tcp, udp

PAYLOAD = random.Random(1).randbytes(4096)
VIRTUAL, PHYSICAL, NEIGHBOUR = "02:fc:00:00:00:01", "02:00:00:00:01:01", "02:00:00:00:00:09"
GATEWAY = f"VirtualGateway(ADDRESS 198.18.1.254/24, ETHER {VIRTUAL}, PHYSICAL {PHYSICAL}"
FIREWALL = "Firewall(RULE accept outbound)"


def test_a_nat_takes_fragments_in_any_order_and_cuts_them_as_they_came(host):
    public = (PUBLIC, 7777)
    out, back = fragments(udp(CLIENT, SERVER, PAYLOAD), 1000), fragments(udp(SERVER, public, PAYLOAD), 1400)
    steps = [(0, out[i]) for i in (4, 2, 2, 0, 1, 3)] + [(1, piece) for piece in reversed(back)]
    result = host.play(f"NAT({PUBLIC}, PORTS 7777)", steps, "drops")
    assert result.outputs == [
        fragments(udp(public, SERVER, PAYLOAD), 1000),
        fragments(udp(SERVER, CLIENT, PAYLOAD), 1400),
    ]
    assert result.drops == {"fragment_overlap": 1}


@pytest.mark.parametrize(("client", "server"), [(CLIENT, SERVER), (CLIENT6, SERVER6)])
def test_a_firewall_judges_the_whole_datagram_and_keeps_the_order_of_a_batch(host, client, server):
    before, after = udp(client, server, b"before"), udp(client, server, b"after")
    out = fragments(udp(client, server, PAYLOAD), 1200)
    result = host.play(FIREWALL, [(0, packet) for packet in (before, *out[::-1], after)], "drops", gap=0)
    assert result.outputs == [[before, *out, after], []]

    reply, stray = (fragments(udp((server[0], port), client, PAYLOAD), 1200) for port in (server[1], 9))
    tiny = fragments(tcp(client, server, SYN, PAYLOAD), 8, identification=2)[0]
    overlapping = [fragments(udp(client, server, PAYLOAD), size, identification=3)[0] for size in (80, 88)]
    steps = [(0, before), *((1, piece) for piece in reply + stray), (0, tiny)]
    steps += [(0, piece) for piece in overlapping]
    # Half of a datagram from the outside must not complete one from the inside.
    steps += [(number % 2, piece) for number, piece in enumerate(out)]
    result = host.play(FIREWALL, [*steps, Wait(16)], "drops")
    assert result.outputs == [[before], reply]
    assert result.drops == {"policy": 1, "truncated": 1, "fragment_overlap": 2, "fragment_timeout": 4}


def test_a_function_in_a_chain_reassembles_for_itself(host):
    with Pair(host) as pair:
        pair.start(f"fw :: {FIREWALL};", ["fw"])
        pair.deploy("n1")
        sent, expected = (fragments(udp(CLIENT, SERVER, PAYLOAD, ttl=ttl), 1400) for ttl in (64, 63))
        pair.deliver(OUT, udp(CLIENT, SERVER), small := udp(CLIENT, SERVER, ttl=63))
        for piece in reversed(sent):
            pair.send(OUT, piece)
        seen = []
        eventually(lambda: seen.extend(pair.exits(OUT)) or expected[-1] in seen)
        assert [packet for packet in seen if packet != small] == expected


def test_under_rollback_it_does_not_since_no_replay_would_have_the_pieces(host):
    with RollbackPair(host) as pair:
        pair.start(f"fw :: {FIREWALL};", ["fw"])
        pair.appoint(1, ("n1", 1), ("n2", 1))
        for piece in fragments(udp(CLIENT, SERVER, PAYLOAD), 1400):
            pair.send(OUT, piece)
        eventually(lambda: pair.routers["n2"].read("fw.drops") == "fragment 3")
        assert pair.exits(OUT) == []


def datagrams(packets):
    """The payload of each complete fragmented datagram, by its addresses and identification."""
    pieces = {}
    for packet in packets:
        if packet[0] >> 4 == 4 and (field := struct.unpack_from("!H", packet, 6)[0] & 0x3FFF):
            data = packet[(packet[0] & 15) * 4 : struct.unpack_from("!H", packet, 2)[0]]
            key, offset, more = packet[4:6] + packet[12:20], (field & 0x1FFF) * 8, field >> 13
        elif packet[0] >> 4 == 6 and packet[6] == 44:
            (field,) = struct.unpack_from("!H", packet, 42)
            key, offset, more, data = packet[8:40] + packet[44:48], field & ~7, field & 1, packet[48:]
        else:
            continue
        pieces.setdefault(key, {})[offset] = data, more
    found = {}
    for key, parts in pieces.items():
        payload, more = b"", True
        while more and len(payload) in parts:
            data, more = parts[len(payload)]
            payload += data
        if not more:
            found[key] = payload
    return found


@pytest.mark.parametrize("name", ["ipv4-fragments.pcap", "ipv6-fragments-dns.pcap"])
def test_captured_datagrams_pass_a_firewall_intact(host, captures, name):
    frames = read_capture(captures / name)
    packets = [frame[14:] for frame in frames if frame[12:14] in (b"\x08\x00", b"\x86\xdd")]
    random.Random(2).shuffle(packets)
    result = host.play("Firewall(RULE option every-packet, RULE accept)", [(0, p) for p in packets], "drops")
    assert datagrams(result.outputs[0]) == datagrams(packets) != {}


def test_a_gateway_reassembles_only_if_asked(host):
    pieces = fragments(udp(CLIENT, SERVER, PAYLOAD), 1480, identification=0)
    steps = [(0, ether(VIRTUAL, NEIGHBOUR, piece)) for piece in [*reversed(pieces), pieces[0]]]
    result = host.play(f"{GATEWAY}, REASSEMBLE true)", steps, "reassembling")
    assert result.outputs[0] == [udp(CLIENT, SERVER, PAYLOAD, ttl=63)]
    assert result.handlers["reassembling"] == "1"
    assert len(host.play(f"{GATEWAY})", steps, "reassembling").outputs[0]) == len(steps)


def test_a_gateway_counts_the_ip_packets_that_pass_it(host):
    out, back = udp(CLIENT, SERVER, b"x" * 100), udp(SERVER, CLIENT, b"x")
    steps = [(0, ether(VIRTUAL, NEIGHBOUR, out))] * 2 + [(0, ether(NEIGHBOUR, NEIGHBOUR, out)), (1, back)]
    counts = json.loads(host.play(f"{GATEWAY})", steps, "traffic").handlers["traffic"])
    assert counts == {"received_packets": 2, "received_bytes": 256, "sent_packets": 1, "sent_bytes": 29}


def test_a_gateway_turns_hairpins_back_and_carries_only_its_own_versions(host):
    pool = ("198.19.0.7", 80)
    steps = [(0, arp(2, VIRTUAL, NEIGHBOUR, CLIENT[0], "198.18.1.254"))]
    steps += [(1, udp(SERVER, pool, PAYLOAD)), (1, udp(SERVER, CLIENT))]
    steps += [(0, ether(VIRTUAL, NEIGHBOUR, udp(CLIENT6, SERVER6), 0x86DD)), (1, udp(SERVER6, CLIENT6))]
    result = host.play(f"{GATEWAY}, HAIRPIN 198.19.0.0/29)", steps, "drops")
    assert result.outputs[0] == [udp(SERVER, pool, PAYLOAD, ttl=63)]
    assert result.outputs[1][-1] == ether(NEIGHBOUR, PHYSICAL, udp(SERVER, CLIENT))
    assert result.drops == {"unsupported": 1, "no_route": 1}


def test_gateways_with_no_node_work_together_as_a_node_s_do(host):
    outside = f"VirtualGateway(ADDRESS {PUBLIC}/24, ETHER {VIRTUAL}, PHYSICAL {PHYSICAL}, INSIDE inside)"
    pair = f"""{{ outside :: {outside};  input[0] -> inside :: {GATEWAY}) -> [1]outside;
        Idle -> outside -> [0]output;  outside[1] -> [1]output;  input[1] -> [1]inside[1] -> Discard }}"""
    steps = [(0, ether(VIRTUAL, NEIGHBOUR, udp(CLIENT, (to, 53)))) for to in ("198.18.1.254", PUBLIC)]
    result = host.play(pair, steps, "inside.drops")
    assert result.outputs[0] == [udp(CLIENT, (PUBLIC, 53), ttl=62)]
    assert result.handlers["inside.drops"] == "unsupported 1"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("ADDRESS fd00::1", "such as fd00:1::fe/64"),
        ("ADDRESS ff02::1/64", "such as fd00:1::fe/64"),
        ("ADDRESS fe80::1/64", "not link-local"),
        ("ADDRESS fd00::1/64, MTU 1279", "at least 1280"),
        ("GATEWAY fe80::1", "in no ADDRESS's subnet"),
        ("ADDRESS fd00::1/64, ROUTE ::/0 198.18.1.1", "of one IP version"),
        ("HAIRPIN pool", "an address or a prefix"),
    ],
)
def test_a_gateway_refuses_bad_arguments(host, arguments, cause):
    assert cause in host.refusal(f"{GATEWAY}, {arguments})")
