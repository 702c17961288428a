"""Encrypted rules give sealed packets the verdicts that the clear rules give clear ones."""

import re
from collections import Counter
from ipaddress import IPv4Address, IPv6Address, ip_network
from random import Random

import pytest

from flowkeel.bench import classbench
from flowkeel.private.engine import Rules, Site
from flowkeel.private.rules import encrypt_rules
from flowkeel.rules.sources import Source

from ..elements.wire import SYN, icmp, tcp, udp
from ..rules import generated
from ..rules.conversations import IN, OUT, number_of, numbered, one_hop_on
from ..rules.test_against_linux import DMZ, DSL, HOST, IPSEC, OPENVPN, RULE_SETS, converted, talk

MODES = ["flow", "endpoint"]
GATEWAY = "PrefixMatchEncrypt(KEY key, RULES clear, MODE {}, REVEAL ttl, REVEAL dscp, MTU 9000)"
OUTSOURCED = """{{ enc :: {}; fw :: Firewall(encrypted); dec :: PrefixMatchDecrypt(enc);
    input[0] -> enc -> fw -> dec -> [0]output;
    input[1] -> [1]enc[1] -> [1]fw[1] -> [1]dec[1] -> [1]output }}"""


def encrypted(key, policy, interface=None):
    site = Site(key, Rules("clear", policy), reveal=["ttl", "dscp"])
    return encrypt_rules(site, nft_interface=interface).policy


def compare(host, key, policy, steps, mode):
    """What passes, and what a rejection answers, is the same to the byte. Counts the verdicts."""
    (host.folder / "clear").write_text(policy)
    (host.folder / "encrypted").write_text(encrypted(key, policy))
    clear = host.play("Firewall(clear)", steps, gap=2000).outputs
    sealed = host.play(OUTSOURCED.format(GATEWAY.format(mode)), steps, gap=2000).outputs
    for ours, theirs in zip(sealed, clear, strict=True):
        wrong = [f"{packet in ours} {packet[:80].hex()}" for packet in {*ours} ^ {*theirs}]
        assert not wrong, "\n".join([f"{len(wrong)} packets differ", *wrong[:5], policy[:5000]])
    passed = [{*packets} for packets in clear]
    return Counter("accepted" if packet in passed[way] else "dropped" for way, packet in steps)


def test_a_reply_belongs_only_to_its_own_query(host, key):
    there, back = ("198.18.1.1", "198.18.2.1"), ("198.18.2.1", "198.18.1.1")
    policy = (
        "option every-packet\naccept state established,related\n"
        "accept outbound state new icmp type 13,15/0,17/62"
    )
    steps = [
        (OUT, icmp(*there, kind, 7, code=code)) for kind, code in ((13, 0), (15, 1), (17, 61), (17, 200))
    ]
    steps += [(IN, icmp(*back, kind, identifier)) for kind in (14, 16, 18) for identifier in (7, 8)]
    steps += [(IN, icmp(*back, 3, body=icmp(*there, 13, identifier))) for identifier in (7, 8)]
    for mode in MODES:
        assert compare(host, key, policy, steps, mode) == {"accepted": 3, "dropped": 9}


def test_a_rejection_behind_a_spent_limit_gets_its_own_answer(host, key):
    policy = (
        "reject with reset tcp to any port 1\njump few limit 1/hour burst 1\nreject with host-unreachable\n"
        "chain few\naccept"
    )
    steps = [(OUT, tcp(("198.18.1.1", port), ("198.18.2.1", 80), SYN)) for port in (1000, 1001, 1002)]
    assert compare(host, key, policy, steps, "flow") == {"accepted": 1, "dropped": 2}


def honourable(policy):
    """Without what ciphertext refuses: fields that sealing changes, and codes of ICMP types above 54."""
    policy = re.sub(r' name ".*', "", policy)
    policy = re.sub(r"(?<=,54/1),55/1,\S*,255/1\b", "", policy)
    return re.sub(r" (length|next-header) (not )?\S+", "", policy)


def steps_for(random, rules, count):
    return [(packet.way, packet.data) for packet in talk(random, rules, count)]


def generated_policy(number):
    random = Random(number)
    hook, rules = generated.rule_set(random, number)
    policy = converted(rules, hook, generated.INSIDE, generated.OUTSIDE, ["log"]).text
    return honourable(policy), steps_for(random, rules, 150)


def beside(edges, most):
    return sorted({near for edge in edges for near in (edge - 1, edge, edge + 1) if 0 <= near <= most})


@pytest.mark.parametrize("seed", range(12))
def test_every_boundary_of_overlapping_ranges(host, key, seed):
    random = Random(seed)
    address, bits = (IPv6Address, 128) if seed % 2 else (IPv4Address, 32)
    edges = {}
    for kind, width in (("hosts", bits), ("ports", 16)):
        some = [random.getrandbits(width) for _ in range(3)]
        # Neighbours, the ends of the space, and the middle, where a carry crosses every word.
        edges[kind] = [0, 2**width - 1, 2 ** (width - 1), *some, some[0] + 1]
    lines, rules = ["option every-packet"], []
    for _ in range(16):
        spans = [sorted(random.choices(edges[kind], k=2)) for kind in ("hosts", "hosts", "ports", "ports")]
        spans = [span if random.random() < 0.6 else None for span in spans]
        words = [random.choice(["accept", "accept", "drop", "reject"]), random.choice(["tcp", "udp"])]
        for side, hosts, ports in zip(("from", "to"), spans[:2], spans[2:], strict=True):
            negation = [random.choice(["", "", "", "not"]) for _ in range(2)]
            words += [side, f"{negation[0]} {address(hosts[0])}-{address(hosts[1])}" if hosts else "any"]
            words += ["port {} {}-{}".format(negation[1], *ports)] if ports else []
        lines.append(" ".join(words))
        rules.append(spans)

    values = [beside(edges["hosts"], 2**bits - 1)] * 2 + [beside(edges["ports"], 65535)] * 2
    steps = []
    # Each field goes through all its boundaries, while the others lie on those of one rule.
    for spans in rules:
        for field in range(4):
            for value in values[field]:
                point = [random.choice(span or choices) for span, choices in zip(spans, values, strict=True)]
                point[field] = value
                ends = [(str(address(point[side])), point[side + 2]) for side in range(2)]
                packet = random.choice([tcp(*ends, SYN), udp(*ends)])
                steps.append((random.choice([OUT, IN]), numbered(packet, len(steps))))
    verdicts = compare(host, key, "\n".join(lines), steps, MODES[seed // 2 % 2])
    assert min(verdicts["accepted"], verdicts["dropped"]) >= 100, verdicts


@pytest.mark.parametrize("first", range(0, RULE_SETS, 20))
def test_generated_rule_sets(host, key, first):
    total = Counter()
    for number in range(first, first + 20):
        total += compare(host, key, *generated_policy(number), MODES[number // 8 % 2])
    print(f"sets {first} to {first + 19}: {dict(total)}")
    assert min(total["accepted"], total["dropped"]) >= 1000


@pytest.mark.parametrize("first", range(0, RULE_SETS // 2, 20))
def test_nftables_on_ciphertext_agrees_with_the_clear_firewall(bundled, linux, key, first):
    total = Counter()
    for number in range(first, first + 20):
        policy, steps = generated_policy(number)
        (bundled.folder / "clear").write_text(policy)
        clear = [(way, one_hop_on(packet)) for way, packet in steps]
        outputs = bundled.play("Firewall(clear)", clear).outputs
        expected = {number_of(packet) for way, packet in clear if packet in outputs[way]}

        sealed = [*map(iter, bundled.play(GATEWAY.format(MODES[number % 2]), steps).outputs)]
        packets = [
            ("in" if way == OUT else "out", numbered(next(sealed[way]), number_of(p))) for way, p in steps
        ]
        passed = linux.passed({"nft": encrypted(key, policy, "in")}, "forward", {"in": []}, "out", packets)
        wrong = [
            f"{n in passed} {way} {p[:80].hex()}"
            for way, p in steps
            if (n := number_of(p)) in passed ^ expected
        ]
        assert not wrong, "\n".join([f"set {number}", *wrong[:5], policy])
        total += Counter(accepted=len(passed), dropped=len(steps) - len(passed))
    assert min(total["accepted"], total["dropped"]) >= 1000


@pytest.mark.parametrize(
    ("sample", "hook"),
    [(sample, hook) for sample in (DMZ, DSL, OPENVPN, IPSEC) for hook in ("forward", "input")]
    + [(HOST, "input")],
    ids=lambda value: value[0] if isinstance(value, tuple) else value,
)
def test_public_rule_files(host, key, samples, sample, hook):
    name, inside, outside = sample
    rules = {"nft" if name.endswith(".nft") else "iptables-restore": (samples / name).read_text()}
    policy = honourable(converted(rules, hook, inside, outside, ["nat", "log", "policy"]).text)
    verdicts = compare(host, key, policy, steps_for(Random(name), rules, 800), MODES[hook == "input"])
    assert min(verdicts["accepted"], verdicts["dropped"]) >= 50, verdicts


@pytest.mark.parametrize(
    "name", ["cidr-country-nl-v4.txt", "cidr-country-nl-v6.txt", "cidr-et-spamhaus-drop.txt"]
)
def test_public_block_lists_at_every_boundary(host, key, samples, name):
    text = (samples / name).read_text()
    networks = [ip_network(word) for word in re.findall(r"^[\da-f.:]+/\d+", text, re.MULTILINE)]
    other = "fd00:1::1" if networks[0].version == 6 else "198.18.1.1"
    hosts = [str(host) for net in networks for host in (net[0] - 1, net[0], net[-1], net[-1] + 1)]
    steps = [
        (OUT, udp((other, 9), (at, 9))) if n % 3 else (IN, icmp(at, other, 128 if ":" in at else 8))
        for n, at in enumerate(hosts)
    ]
    verdicts = compare(host, key, text, steps, "flow")
    assert min(verdicts["accepted"], verdicts["dropped"]) >= len(networks), verdicts


@pytest.mark.parametrize("name", ["acl1_1k", "fw1_1k", "acl1_10k", "fw1_10k"])
def test_public_classbench_rules_at_their_boundaries(host, key, samples, name):
    random = Random(name)
    filters = classbench.parse(Source.read(samples / f"classbench-{name}.txt"))
    # With the last few, which match nearly everything, no packet would be dropped.
    filters = [each for each in filters if sum(high - low for low, high in each.spans[:2]) < 2**32 + 2**24]
    steps = []
    for each in random.sample(filters, 700):
        for field, (low, high) in enumerate(each.spans):
            for value in {max(low - 1, 0), low, high, min(high + 1, 65535 if field > 1 else 2**32 - 1)}:
                point = [*map(random.choice, each.spans)]
                point[field] = value
                ends = [(str(IPv4Address(point[side])), point[side + 2]) for side in range(2)]
                steps.append((OUT, udp(*ends) if each.protocols == (17,) else tcp(*ends, SYN)))
    verdicts = compare(host, key, "\n".join(each.text for each in filters), steps, "flow")
    assert min(verdicts["accepted"], verdicts["dropped"]) >= 200, verdicts
