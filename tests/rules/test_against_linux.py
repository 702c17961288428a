"""Linux, with the original rules, and Firewall, with the converted ones, give packets the same verdicts."""

import os
from collections import Counter
from ipaddress import ip_network
from random import Random

import pytest

from flowkeel.rules.convert import Settings, convert
from flowkeel.rules.interfaces import Binding
from flowkeel.rules.sources import Source

from ..elements.wire import ACK, CLIENT, CLIENT6, RST, SERVER, SERVER6, SYN, icmp, tcp
from . import generated
from .conversations import IN, OUT, Packet, conversations, number_of, numbered, one_hop_on

RULE_SETS = int(os.environ.get("RULE_SETS", "40"))
FILES = {"iptables-restore": "rules.v4", "ip6tables-restore": "rules.v6", "nft": "rules.nft"}
VERSIONS = {"iptables-restore": [4], "ip6tables-restore": [6], "nft": [4, 6]}

DMZ = ("iptables-ferm-dmz.rules", {"eth0": [], "eth2": ["192.168.1.0/24"]}, "eth1")
DSL = ("iptables-ferm-dsl.rules", {"eth0": [], "eth1": []}, "ppp0")
OPENVPN = ("iptables-serverfault-769294.rules", {"as0t0": [], "as0t1": []}, "eth0")
IPSEC = ("iptables-vpn-gateway.rules", {"ppp0": []}, "eth0")
HOST = ("nft-host.nft", {"lan": []}, "eth0")


def converted(rules, hook, inside, outside, waivers):
    bindings = [Binding("inside", name, tuple(map(ip_network, nets))) for name, nets in inside.items()]
    sources = [Source(FILES[program], text) for program, text in rules.items()]
    conversion = convert(sources, Settings(hook, [*bindings, Binding("outside", outside)], waivers))
    assert conversion.report.problems(need_bindings=True) == []
    return conversion


def talk(random, rules, count):
    versions = [version for program in rules for version in VERSIONS[program]]
    return conversations(random, "\n".join(rules.values()), versions, count)


def compare(linux, host, random, rules, policy, hook, inside, outside, packets):
    """How many of the packets that the rules judged were accepted, and how many dropped."""

    def interface(packet):
        if packet.way != OUT or hook == "input":
            return outside if packet.way != OUT else None
        near = [name for name, nets in inside.items() if any(packet.source in ip_network(n) for n in nets)]
        return random.choice(near or [name for name, nets in inside.items() if not nets])

    by_linux = linux.passed(rules, hook, inside, outside, [(interface(p), p.data) for p in packets])
    if hook == "input":
        # Output chains are no part of the policy, so a conversation in which they drop a packet says nothing.
        spoilt = {p.conversation for p in packets if p.way == OUT and number_of(p.data) not in by_linux}
        packets = [packet for packet in packets if packet.conversation not in spoilt]

    (host.folder / "policy").write_text(policy)
    result = host.play("Firewall(policy, CAPACITY 4096)", [(p.way, one_hop_on(p.data)) for p in packets])
    sent = {number_of(packet.data): one_hop_on(packet.data) for packet in packets}
    by_firewall = {
        number_of(out) for port in result.outputs for out in port if sent.get(number_of(out)) == out
    }

    if wrong := (by_linux & sent.keys()) ^ by_firewall:
        first = next(packet for packet in packets if number_of(packet.data) in wrong)
        story = [
            f"{'out' if p.way == OUT else 'in '} Linux {number in by_linux} Firewall {number in by_firewall} "
            + p.data[:80].hex()
            for p in packets
            if p.conversation == first.conversation and (number := number_of(p.data))
        ]
        pytest.fail(
            "\n".join([f"{len(wrong)} verdicts differ", *story, *rules.values(), policy]), pytrace=False
        )
    judged = [packet for packet in packets if hook == "forward" or packet.way != OUT]
    return Counter("accepted" if number_of(packet.data) in by_firewall else "dropped" for packet in judged)


@pytest.mark.parametrize(
    ("sample", "hook", "waived"),
    [
        (DMZ, "forward", {"nat": [7, 8, 9, 10, 11, 12]}),
        (DMZ, "input", {"nat": [7, 8, 9, 10]}),
        (DSL, "forward", {"nat": [7]}),
        (DSL, "input", {}),
        (OPENVPN, "forward", {"nat": [14]}),
        (OPENVPN, "input", {}),
        (IPSEC, "forward", {"nat": [3]}),
        (IPSEC, "input", {"policy": [16], "log": [48]}),
        (HOST, "input", {"nat": [40, 41], "log": [66, 69, 72, 75, 78, 81, 144]}),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else value if isinstance(value, str) else "",
)
def test_public_rule_files(linux, host, samples, sample, hook, waived):
    name, inside, outside = sample
    program, text = "nft" if name.endswith(".nft") else "iptables-restore", (samples / name).read_text()
    conversion = converted({program: text}, hook, inside, outside, list(waived))
    found = [(finding.gap.feature, finding.place.line) for finding in conversion.report.findings]
    assert found == [(feature, line) for feature, lines in waived.items() for line in lines]

    # Logging changes no verdict, so Linux keeps it.
    gone = {line for feature, lines in waived.items() if feature != "log" for line in lines}
    if hook == "input":
        # This chain is ignored, but would translate the packets that stand for the host's own.
        gone |= {
            number for number, line in enumerate(text.splitlines(), 1) if line.startswith("-A POSTROUTING")
        }
    kept = "".join(line for number, line in enumerate(text.splitlines(True), 1) if number not in gone)
    random, rules = Random(name), {program: kept}
    packets = talk(random, rules, 1200)
    verdicts = compare(linux, host, random, rules, conversion.text, hook, inside, outside, packets)
    assert min(verdicts["accepted"], verdicts["dropped"]) >= 50, verdicts


def test_errors_about_queries_and_about_refused_connections(linux, host):
    rules = """table inet t { chain f { type filter hook forward priority 0; policy drop
        ct state established,related accept; iifname lan ct state new accept; }; }"""
    packets = []
    for client, server, query, error in ((CLIENT, SERVER, 13, 3), (CLIENT6, SERVER6, 139, 1)):
        asked, syn = icmp(client[0], server[0], query, 7), tcp(client, server, SYN, seq=1)
        about = [
            icmp(server[0], client[0], error, body=q)
            for q in (asked, icmp(client[0], server[0], query, 8), syn)
        ]
        steps = [(OUT, asked), (IN, about[0]), (IN, about[1]), (OUT, syn), (IN, about[2])]
        packets += [*steps, (IN, tcp(server, client, RST | ACK, ack=2)), (IN, about[2])]
    packets = [Packet(0, way, numbered(data, number)) for number, (way, data) in enumerate(packets, 1)]
    wiring = ("forward", {"lan": []}, "wan")
    policy = converted({"nft": rules}, *wiring, []).text
    assert compare(linux, host, Random(0), {"nft": rules}, policy, *wiring, packets) == {
        "accepted": 10,
        "dropped": 4,
    }


@pytest.mark.parametrize("first", range(0, RULE_SETS, 20))
def test_generated_rule_sets(linux, host, first):
    verdicts = []
    # In the order of their hooks, which spares the namespace from being wired again.
    for number in sorted(range(first, first + 20), key=lambda number: number % 8):
        random = Random(number)
        hook, rules = generated.rule_set(random, number)
        wiring = (hook, generated.INSIDE, generated.OUTSIDE)
        policy = converted(rules, *wiring, ["log"]).text
        packets = talk(random, rules, 150)
        verdicts.append(compare(linux, host, random, rules, f"# Set {number}\n{policy}", *wiring, packets))
    total = sum(verdicts, Counter())
    print(f"sets {first} to {first + 19}: {dict(total)}")
    assert min(total["accepted"], total["dropped"]) >= 1000
    assert sum(min(each["accepted"], each["dropped"]) >= 10 for each in verdicts) >= len(verdicts) / 2
