"""Classifier's and IPClassifier's languages, and IPFilter."""

import random

import pytest

from . import wire
from .differential import feed
from .patterns import pattern, samples
from .traffic import STATIONS, fragment, put, with_options
from .wire import CLIENT, SERVER

SYN = wire.tcp(CLIENT, SERVER, wire.SYN, b"hello")
PACKETS = {
    "syn": SYN,
    "reply": with_options(wire.tcp(SERVER, CLIENT, wire.SYN | wire.ACK), bytes([1, 1, 1, 1])),
    "dns": put(wire.udp(CLIENT, (SERVER[0], 53), ttl=1), 1, b"\3"),
    "ping": wire.icmp("198.19.0.1", SERVER[0], 8),
    "later": fragment(put(SYN, 28, SYN[20:24]), 8),  # its first bytes look like the SYN's ports
    "cut": SYN[:22],
}
MARKED = "src -> MarkIPHeader"


def matching(host, element):
    passed = feed(host, f"{MARKED} -> {element} -> Keep(a)", PACKETS.values())["a"]
    return " ".join(name for name, packet in PACKETS.items() if packet in passed)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("tcp", "syn reply later cut"),
        ("ip proto != tcp", "dns ping"),
        ("udp or 1", "dns ping"),
        ("ip proto tcpudp", "syn reply dns later cut"),
        ("www", "syn reply"),
        ("dst port domain or 5000", "reply dns"),
        ("port != 80", "dns"),
        ("not port 80", "dns ping later cut"),
        ("src port > 1023", "syn dns cut"),
        ("port < 5000", ""),
        ("src and dst port > 53", "syn reply"),
        ("dst port & 0xfff0 == 48", "dns"),
        ("syn ack", "reply"),
        ("syn && !ack", "syn"),
        ("icmp type != echo-reply", "ping"),
        ("src 198.19.0.0/16 or 198.18.2.1", "reply ping"),
        ("dst net 198.18.1.0 mask 255.255.255.0", "reply"),
        ("ip hl > 5 or frag", "reply later"),
        ("ce and ect and ip ttl <= 1 and ip dscp 0", "dns"),
        ("tcp[13] & 2 != 0", "syn reply"),
        ("transp[0:2] 5000", "syn dns cut"),
        ("tcp ? ack : udp ? false : true", "reply ping"),
        ("icmp or udp and false", "ping"),
    ],
)
def test_patterns(stock, text, names):
    assert matching(stock, f"IPClassifier({text})") == names


def test_names_from_address_info(stock):
    info = "AddressInfo(server 198.18.2.1, lan 198.18.1.0/24)"
    assert (
        matching(stock, f"{{ {info}; input -> IPClassifier(src server and dst net lan) -> output }}")
        == "reply"
    )


def test_ethernet_addresses(stock):
    frames = [wire.ether(to, sender, SYN) for to in STATIONS for sender in STATIONS]
    graph = f"src -> MarkIPHeader(14) -> IPClassifier(src ether host {STATIONS[0]}, ether {STATIONS[2]})"
    outcome = feed(stock, graph + " => Keep(a), Keep(b)", frames)
    assert (outcome["a"], outcome["b"]) == (frames[::3], [frames[i] for i in (2, 5, 7, 8)])


def test_filter_does_the_first_matching_action(stock):
    graph = f"{MARKED} -> IPFilter(deny frag, 1 udp, drop ack, allow tcp) => Keep(a), Keep(b)"
    outcome = feed(stock, graph, PACKETS.values())
    assert (outcome["a"], outcome["b"]) == ([SYN, PACKETS["cut"]], [PACKETS["dns"]])


@pytest.mark.parametrize("seed", range(10))
def test_generated_patterns_do_what_they_say(bundled, seed):
    chance = random.Random(seed)
    packets, graph, expected = samples(chance), f"{MARKED} -> t :: Tee", {}
    for branch in range(12):
        rules = [pattern(chance, branch % 4) for _ in range(4)]
        names = [f"{branch}-{port}" for port in range(4)]
        graph += f";\nt[{branch}] -> IPClassifier({', '.join(text for text, _ in rules)})"
        graph += " => " + ", ".join(f"Keep({name})" for name in names)
        left = packets
        for name, (_, holds) in zip(names, rules, strict=True):
            expected[name], left = [p for p in left if holds(p)], [p for p in left if not holds(p)]
    assert feed(bundled, graph, packets).packets == expected


@pytest.mark.parametrize("seed", range(10))
def test_generated_byte_patterns_on_packets_of_every_length(bundled, seed):
    """Few bytes and values, so that one clause often settles another, or seems to."""
    chance = random.Random(seed)
    packets = [bytes(chance.choices([0, 1, 3], k=chance.randrange(1, 8))) for _ in range(400)]

    def clause():
        at, size, inverted = chance.randrange(5), chance.randint(1, 2), chance.random() < 0.4
        value, mask = bytes(chance.choices([0, 1, 3], k=size)), bytes(chance.choices([1, 255], k=size))

        def holds(p):
            return len(p) >= at + size and all((p[at + i] ^ value[i]) & mask[i] == 0 for i in range(size))

        return f"{'!' * inverted}{at}/{value.hex()}%{mask.hex()}", lambda p: holds(p) != inverted

    rules = [[clause() for _ in range(3)] for _ in range(20)]
    texts = ", ".join(" ".join(text for text, _ in rule) for rule in rules)
    outcome = feed(
        bundled, f"src -> Classifier({texts}) => {', '.join(f'Keep({i})' for i in range(20))}", packets
    )
    for port, rule in enumerate(rules):
        matched = [p for p in packets if all(holds(p) for _, holds in rule)]
        assert outcome[str(port)] == matched
        packets = [p for p in packets if p not in matched]


def test_classifier_shows_its_program(stock):
    graph = "src -> c :: Classifier(12/0806 20/0001, 12/0806 20/0002, 12/0800, -) => d :: Discard, d, d, d"
    assert feed(stock, graph, [], "c.program").handlers["c.program"].splitlines()[:5] == [
        "0  12/08060000%ffff0000  yes->step 1  no->step 3",
        " 1  20/00010000%ffff0000  yes->[0]  no->step 2",
        " 2  20/00020000%ffff0000  yes->[1]  no->[3]",
        " 3  12/08000000%ffff0000  yes->[2]  no->[3]",
        "safe length 22",
    ]


@pytest.mark.parametrize(
    "element",
    [
        "Classifier(12/08, 12/0800)",
        "Classifier(0/01, 12/0806 12/0800)",
        "IPClassifier(tcp, tcp port 80)",
        "IPClassifier(udp, src port www and src port ftp)",
        "IPFilter(allow all, 1 udp)",
    ],
)
def test_an_output_that_nothing_reaches_gets_a_warning(bundled, element):
    said = feed(bundled, f"src -> {element} => Discard, Discard", []).messages
    assert "no packet can reach output 1" in said
    assert "output 0" not in said


def test_patterns_can_be_rewritten_and_a_bad_one_changes_nothing(bundled):
    steps = [
        "write c.config udp",
        "write c.pattern0 icmp",
        "write c.pattern0 tcp port",
        'writeq c.config "tcp, udp"',
    ]
    graph = f"{MARKED} -> c :: IPClassifier(tcp) -> Keep(a)"
    outcome = feed(bundled, graph, PACKETS.values(), "c.config", "c.pattern0", first=steps)
    assert outcome["a"] == [PACKETS["ping"]]
    assert outcome.handlers == {"c.config": "icmp", "c.pattern0": "icmp"}
    assert "expected a value for 'port'" in outcome.messages


def test_an_unmarked_packet_has_no_fields(bundled):
    outcome = feed(
        bundled, "src -> IPClassifier(tcp or ip ttl < 255 or port != 1, -) => Discard, Keep(a)", [SYN]
    )
    assert outcome["a"] == [SYN]


def test_thousands_of_rules(bundled):
    rules = ", ".join(f"deny src 10.{i >> 8}.{i & 255}.0/24 and dst tcp port {i}" for i in range(5000))
    packets = [wire.tcp(("10.19.135.9", 1), (SERVER[0], port), 0) for port in (4999, 4998)]
    assert feed(bundled, f"{MARKED} -> IPFilter({rules}, allow all) -> Keep(a)", packets)["a"] == packets[1:]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("permit tcp", "expected allow, deny, drop or an output's number, not 'permit'"),
        ("1 tcp", "output 1 is not connected"),
        ("allow tcp prot 80", "not 'prot'; did you mean"),
        ("allow tcp 80", "say what '80' is"),
        ("allow tcp udp", "two protocols in a row"),
        ("allow echo", "'echo' is ambiguous"),
        ("allow port 65536", "from 0 to 65535, not '65536'"),
        ("allow icmp port 1", "protocol 1 has no 'port'"),
        ("allow udp syn", "protocol 17 has no 'opt'"),
        ("allow dst udp and port 53", "a protocol has no src or dst"),
        ("allow src ttl 1", "'ttl' has no src or dst"),
        ("allow src > 1.2.3.4", "only be compared with == and !="),
        ("allow host 1.0.0.0/8", "expected an IP address"),
        ("allow net 1.2.3.4", "expected ADDRESS/LENGTH"),
        ("allow ip ttl & 256 0", "the mask is wider"),
        ("allow tcp opt != syn", "takes no mask or comparison"),
        ("allow ip[0:5] 1", "a length from 1 to 4"),
        ("allow tcp and", "at the end"),
        ("allow tcp ? syn", "expected ':' at the end"),
        ("allow tcp : udp", "not ':'"),
        ("allow " + "not " * 10000 + "tcp", "nested more than 64 deep"),
        ("allow " + "(" * 100 + "tcp" + ")" * 100, "nested more than 64 deep"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_rules(bundled, rule, cause):
    said = bundled.refusal(f"IPFilter(allow icmp, {rule})", ports=1)
    assert said.startswith("graph.click:2: it :: IPFilter: pattern 1")
    assert cause in said


def test_no_sequence_of_tokens_harms_the_parser(bundled):
    words = """ip tcp udp icmp transp src dst ether host net mask port opt win type proto ttl frag ce [ ]
               0 2:2 80 99999999999 & == != < >= ! not and or ? : true syn echo www
               1.2.3.4 1.0.0.0/8 1:2:3:4:5:6 é ^"""
    chance = random.Random(1)
    texts = [" ".join(chance.choices(words.split(), k=chance.randint(1, 6))) for _ in range(800)]
    steps = [f"write c.pattern0 {text}" for text in texts]
    graph = f"{MARKED} -> c :: IPClassifier(-) -> Keep(a)"
    outcome = feed(bundled, graph, PACKETS.values(), first=[*steps, "write c.pattern0 udp"])
    assert outcome["a"] == [PACKETS["dns"]]
    assert 400 < outcome.messages.count("pattern 0, ") < 800
