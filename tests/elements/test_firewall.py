"""Firewall in real graphs."""

import json
import os

import pytest

from .hosts import Wait
from .pair import IN, OUT, Pair, RefusedError, eventually
from .wire import (
    ACK,
    CLIENT,
    CLIENT6,
    PUBLIC,
    RST,
    SERVER,
    SERVER6,
    STRANGER,
    SYN,
    fragments,
    icmp,
    mac,
    tcp,
    udp,
)

NEAR, FAR = "02:00:00:00:00:01", "02:00:00:00:00:02"


def frame(way, packet, *tags, kind=None):
    """Of two tags, the outer is 802.1ad's."""
    source, destination = (NEAR, FAR) if way == OUT else (FAR, NEAR)
    kinds = [0x88A8] * (len(tags) - 1) + [0x8100]
    header = b"".join(tpid.to_bytes(2) + tag.to_bytes(2) for tpid, tag in zip(kinds, tags, strict=False))
    kind = kind or (0x86DD if packet[0] >> 4 == 6 else 0x0800)
    return way, mac(destination) + mac(source) + header + kind.to_bytes(2) + packet


def by_port(steps):
    return [[packet for way, packet in steps if way == port] for port in (OUT, IN)]


@pytest.mark.parametrize(("client", "server"), [(CLIENT, SERVER), (CLIENT6, SERVER6)])
@pytest.mark.parametrize("strict", [True, False])
def test_segments_must_fit_the_scaled_window_unless_told_otherwise(host, client, server, strict):
    scale = bytes([1, 3, 3, 4])
    honest = [
        (OUT, tcp(client, server, SYN, seq=100, window=1000, options=scale)),
        (IN, tcp(server, client, SYN | ACK, seq=900, ack=101, window=1000, options=scale)),
        (OUT, tcp(client, server, ACK, seq=101, ack=901, window=1000)),
        (IN, tcp(server, client, ACK, b"far", seq=16_000, ack=101, window=1000)),
    ]
    forged = [(IN, tcp(server, client, flags, b"x", seq=18_000, ack=101)) for flags in (ACK, RST)]
    steps = [*honest, *forged, (IN, tcp(server, client, SYN | RST))]
    result = host.play(f"Firewall(RULE accept outbound, STRICT {str(strict).lower()})", steps, "drops")
    assert result.outputs == by_port(honest if strict else honest + forged)
    assert result.drops == {"bad_state": 1} | ({"out_of_window": 2} if strict else {})


@pytest.mark.parametrize(
    ("client", "server", "router", "too_big"),
    [(CLIENT, SERVER, STRANGER[0], 3), (CLIENT6, SERVER6, "fd00:2::2", 2)],
)
def test_errors_pass_while_their_flow_lasts_and_a_rule_says_how_long(host, client, server, router, too_big):
    def error(about):
        return IN, icmp(router, client[0], too_big, body=udp(client, about))

    brief, usual, unknown = server, (server[0], 81), (server[0], 82)
    opening = [step for far in (brief, usual) for step in ((OUT, udp(client, far)), (IN, udp(far, client)))]
    late = [error(brief), (IN, udp(brief, client)), (IN, udp(usual, client))]
    steps = [*opening, Wait(6), error(brief), error(unknown), Wait(6), *late]
    element = "Firewall(RULE accept outbound udp to port 80 timeout 10, RULE accept outbound)"
    result = host.play(element, steps, "drops")
    assert result.outputs == by_port([*opening, error(brief), late[-1]])
    assert result.drops == {"no_flow": 2, "policy": 1}


def test_ipv6_is_rejected_with_its_own_messages_and_no_faster_than_allowed(host):
    element = "Firewall(RULE reject with admin-prohibited udp, RULE reject, REJECT_RATE 20)"
    datagram, syn = udp(CLIENT6, SERVER6), tcp(CLIENT6, SERVER6, SYN, seq=7)
    result = host.play(element, [(OUT, datagram), *[(OUT, syn)] * 5], "drops")
    answers = [
        icmp(SERVER6[0], CLIENT6[0], 1, body=datagram, code=1),
        tcp(SERVER6, CLIENT6, RST | ACK, ack=8),
    ]
    assert (result.outputs, result.drops) == ([[], answers], {"rejected": 6})


def test_sets_come_from_files_and_rules_count_their_connections(host):
    (host.folder / "bad hosts").write_text(f"; listed\r\n{STRANGER[0]}/32 ; why\r\nfd00:2::/32\r\n")
    element = """Firewall(SET bad "bad hosts", RULE drop to @bad name "a \\"list\\"",
                          RULE "accept udp to port 53,80", RULE drop vlan 7, OUTSIDE_VLAN 7)"""
    allowed = [(OUT, udp(CLIENT, SERVER)), (IN, udp(SERVER, CLIENT))]
    refused = [(OUT, udp(CLIENT, STRANGER)), (OUT, udp(CLIENT6, SERVER6)), (IN, udp(STRANGER, CLIENT))]
    result = host.play(element, [*allowed, *refused, (OUT, tcp(CLIENT, SERVER, SYN))], "counters", "policy")
    assert result.outputs == by_port(allowed)
    counters, policy = (json.loads(result.handlers[name]) for name in ("counters", "policy"))
    counts = [(rule["name"], rule["packets"], rule["bytes"]) for rule in counters["rules"]]
    assert counts == [('a "list"', 2, 78), ("", 2, 58), ("", 1, 29)]
    assert [default["packets"] for default in counters["defaults"]] == [1]
    assert policy.items() >= {"format": "flowkeel", "rules": 3, "sets": 1, "prefixes": 2}.items()


def test_the_counters_show_which_classbench_rule_matched(host):
    (host.folder / "filters").write_text(
        "@198.18.1.0/24\t0.0.0.0/0\t0 : 65535\t80 : 80\t0x06/0xFF\t0x1000/0x1000\n"
        "@198.18.1.0/24\t0.0.0.0/0\t0 : 65535\t0 : 65535\t0x01/0xFF\t0x0800/0xff00\n"
        "@0.0.0.0/0\t198.18.2.1/32\t0 : 65535\t0 : 65535\t0x10/0xF0\t0x0000/0x0000\n"
    )
    matching = [tcp(CLIENT, SERVER, ACK), *[icmp(CLIENT[0], SERVER[0], 8)] * 2, *[udp(CLIENT, SERVER)] * 3]
    others = [tcp(CLIENT, SERVER, SYN), icmp(CLIENT[0], SERVER[0], 13)]
    result = host.play("Firewall(filters)", [(OUT, packet) for packet in matching + others], "counters")
    assert result.outputs == [matching, []]
    assert [rule["packets"] for rule in json.loads(result.handlers["counters"])["rules"]] == [1, 2, 3]


def test_a_rejection_finds_its_way_back_through_a_nat(host):
    element = f"""{{ fw :: Firewall(RULE accept outbound udp, RULE reject); nat :: NAT({PUBLIC});
        input[0] -> fw -> nat -> [0]output; input[1] -> [1]nat[1] -> [1]fw[1] -> [1]output }}"""
    public = (PUBLIC, CLIENT[1])
    steps = [(OUT, udp(CLIENT, SERVER)), (IN, udp(STRANGER, public)), (OUT, tcp(CLIENT, SERVER, SYN, seq=7))]
    result = host.play(element, steps, "fw.drops")
    error = icmp(PUBLIC, STRANGER[0], 3, body=steps[1][1], code=3, fragment=0x4000)
    assert result.outputs == [
        [udp(public, SERVER), error],
        [tcp(SERVER, CLIENT, RST | ACK, ack=8, fragment=0x4000)],
    ]
    assert result.handlers["fw.drops"] == "rejected 2"


def test_in_a_wire_each_vlan_has_its_own_connections(host):
    rules = "RULE reject vlan 30, RULE accept outbound vlan 0-10"
    pieces = fragments(udp(CLIENT, STRANGER, bytes(2000)), 1480)
    passing = [
        frame(OUT, udp(CLIENT, SERVER), 0xA00A),
        frame(IN, udp(SERVER, CLIENT), 10),
        frame(OUT, udp(CLIENT6, SERVER6), 10, 20),
        frame(IN, udp(SERVER6, CLIENT6), 10, 20),
        *(frame(OUT, piece, 10) for piece in pieces),
        frame(IN, bytes(28), 99, kind=0x0806),
    ]
    refused = [
        frame(IN, udp(SERVER, CLIENT)),
        frame(IN, udp(SERVER, CLIENT), 9),
        frame(IN, udp(SERVER6, CLIENT6), 10, 21),
        frame(OUT, udp(CLIENT, SERVER), 0, 11),
        frame(OUT, udp(CLIENT, SERVER), 1, 2, 3),
        frame(OUT, udp(CLIENT, SERVER), kind=0x8847),
        frame(OUT, udp(CLIENT, SERVER), kind=0x86DD),
        (OUT, bytes(13)),
        frame(OUT, tcp(CLIENT, SERVER, SYN), 30, 5),
    ]
    result = host.play(f"Firewall(ETHERNET true, {rules})", passing + refused, "drops", "connections")
    reset = frame(IN, tcp(SERVER, CLIENT, RST | ACK, ack=1, fragment=0x4000), 30, 5)
    assert result.outputs == by_port([*passing, reset])
    assert result.drops == {"policy": 4, "unsupported": 2, "malformed": 1, "truncated": 1, "rejected": 1}
    assert "udp [fd00:1::1]:5000 [fd00:2::1]:80 vlan 10.20" in result.handlers["connections"].splitlines()


def test_a_burst_fills_the_table_for_half_a_minute(host):
    known = [(OUT, udp(CLIENT, SERVER)), (IN, udp(SERVER, CLIENT))]
    burst = [(OUT, udp((CLIENT[0], port), STRANGER)) for port in range(1, 101)]
    steps = [*known, *burst, (OUT, tcp(CLIENT, SERVER, SYN)), Wait(31), known[1]]
    result = host.play("Firewall(RULE accept outbound, CAPACITY 16)", steps, "drops", "evictions", "count")
    assert result.outputs == by_port([*known, *burst[:15], steps[-3], known[1]])
    assert result.drops == {"table_full": 85}
    assert (result.handlers["evictions"], result.handlers["count"]) == ("1", "2")


def test_a_reload_happens_whole_or_not_at_all_on_every_node(host):
    def arguments(rules):
        return f"{rules}, CAPACITY 1024"

    def reload(router, rules):
        router.write("fw.reload", arguments(rules))
        return eventually(lambda: (status := router.read("fw.reload_status")) != "pending" and status)

    large = "".join(f"drop tcp to 198.19.{n // 256}.{n % 256} port 9\n" for n in range(10_100))
    (host.folder / "large.rules").write_text(f"{large}drop udp to port 81\naccept outbound\n")
    (host.folder / "broken.rules").write_text(f"{large}allow\n")
    os.mkfifo(host.folder / "pipe")
    with Pair(host) as pair:
        pair.start(f"fw :: Firewall({arguments('RULE accept outbound')});", ["fw"])
        pair.deploy("n1")
        kept, ended = SERVER, (SERVER[0], 81)
        for server in (kept, ended):
            pair.deliver(OUT, udp(CLIENT, server), udp(CLIENT, server, ttl=63))
        for router in pair.routers.values():
            before = router.read("fw.policy")
            with pytest.raises(RefusedError, match="found 'allow'"):
                reload(router, "RULE drop, RULE allow")
            with pytest.raises(RefusedError, match="CAPACITY6 cannot be changed"):
                reload(router, "RULE drop, CAPACITY6 5")
            assert reload(router, "broken.rules").startswith("failed: broken.rules:10101: found 'allow'")
            router.write("fw.reload", arguments("pipe"))
            assert router.read("fw.policy") == before
            assert "nothing was written" in eventually(lambda r=router: r.read("fw.reload_status")[7:])
            assert reload(router, "large.rules") == "done"

        first = json.loads(pair.routers["n1"].read("fw.counters"))
        last = json.loads(pair.routers["n1"].read(f"fw.counters {first['next']}"))
        assert (len(first["rules"]), len(last["rules"]), last["next"]) == (10_000, 102, None)
        assert last["rules"][-1]["packets"] >= 2

        pair.crash_and_promote("n1")
        pair.send(IN, udp(ended, CLIENT))
        assert set(pair.deliver(IN, udp(kept, CLIENT), reply := udp(kept, CLIENT, ttl=63))) == {reply}
        assert pair.routers["n2"].read("fw.connections") == "udp 198.18.1.1:5000 198.18.2.1:80"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("dump", "dump:2: this is an iptables rule set; convert it with 'flowkeel rules convert'"),
        ("RULE accept, SET bad dump", "dump:2: found '*filter', expected an address"),
        ("RULE accept, SET bad", "SET takes a name and a file"),
        ("RULE accept, SET b/d dump", "found 'b/d', expected a set's name"),
        ("RULE jump 100%s", "RULE 'jump 100%s': found '100%s'"),
        ("RULE accept, ETHERNET true, INSIDE_VLAN 5", "leave out INSIDE_VLAN"),
    ],
)
def test_a_bad_argument_gives_its_cause(host, arguments, cause):
    (host.folder / "dump").write_text("# Generated\n*filter\nCOMMIT\n")
    assert cause in host.refusal(f"Firewall({arguments})")
