"""The NAT element's arguments and handlers, and its manual's table of requirements."""

import re

import pytest

from .wire import CLIENT, CLIENT6, PUBLIC, PUBLIC6, SERVER, SERVER6, STRANGER, checksum, fragments, icmp, udp

OUT, IN = 0, 1
FRONT, BACK = (PUBLIC, 80), ("198.18.1.200", 8080)


def test_keywords_take_effect(host):
    other = (CLIENT[0], 5001)
    element = f"""NAT({PUBLIC}/32, PORTS 7000-7001, PARITY true, FILTERING address, HOST_LIMIT 1,
                      FORWARD_LIMIT 2, FORWARD udp 80 {BACK[0]}:8080)"""
    steps = [
        (OUT, udp(other, SERVER)),
        (OUT, udp(CLIENT, SERVER)),
        (IN, udp(STRANGER, (PUBLIC, 7001))),
        (OUT, udp(("198.18.1.2", 2), FRONT)),
        (IN, udp(SERVER, FRONT)),
        (IN, udp(STRANGER, FRONT)),
    ]
    result = host.play(element, steps, "drops", "mappings")
    assert result.outputs == [[udp((PUBLIC, 7001), SERVER)], [udp((PUBLIC, 7000), BACK), udp(SERVER, BACK)]]
    assert result.drops == {"host_limit": 2, "filtered": 1}
    assert f"udp 198.18.1.200:8080 {PUBLIC}:80 198.18.2.1:80" in result.handlers["mappings"].splitlines()


def test_a_refused_host_is_told_if_the_nat_rejects(host):
    refused = udp((CLIENT[0], 5001), SERVER)
    steps = [(OUT, udp(CLIENT, SERVER)), *[(OUT, refused)] * 500]
    result = host.play(f"NAT({PUBLIC}, CAPACITY 1, REJECT true)", steps, "drops", gap=1)
    assert result.drops == {"table_full": 500}
    assert 0 < len(result.outputs[IN]) < 200
    error = result.outputs[IN][0]
    assert error[12:20] == icmp(PUBLIC, CLIENT[0], 3)[12:20]
    assert (error[20], error[21], checksum(error[20:]), error[28:]) == (3, 13, 0, refused)


def test_fragments_are_translated_in_any_order(host):
    seen, payload = (PUBLIC, 7000), bytes(range(64))
    steps = [(OUT, piece) for piece in reversed(fragments(udp(CLIENT, SERVER, payload), 24))]
    steps += [(IN, fragments(udp(SERVER, seen, payload), 24)[number]) for number in (1, 2, 0)]
    result = host.play(f"NAT({PUBLIC}, PORTS 7000)", steps, "drops")
    assert result.outputs == [
        fragments(udp(*ends, payload), 24) for ends in ((seen, SERVER), (SERVER, CLIENT))
    ]


def test_ipv6_is_translated_only_with_an_address(host):
    steps = [(OUT, udp(CLIENT6, SERVER6)), (IN, udp(SERVER6, (PUBLIC6, 53)))]
    result = host.play(f"NAT({PUBLIC6}, FORWARD udp 53 [{CLIENT6[0]}]:5353)", steps, "mappings")
    assert result.outputs == [[udp((PUBLIC6, 5000), SERVER6)], [udp(SERVER6, (CLIENT6[0], 5353))]]
    assert "udp [fd00:1::1]:5000 [fd00:2::fe]:5000" in result.handlers["mappings"].splitlines()
    assert host.play(f"NAT({PUBLIC})", steps, "count").outputs == [[packet] for _, packet in steps]


def test_ipv6_beyond_the_scope_passes_unchanged(host):
    other, public = ("fd80:1::1", 5000), (PUBLIC6, 5000)
    steps = [(OUT, udp(other, SERVER6)), (OUT, udp(CLIENT6, SERVER6))]
    steps += [(IN, udp(SERVER6, to)) for to in (other, CLIENT6, public)]
    result = host.play(f"NAT({PUBLIC6}, SCOPE6 fd00::/9)", steps, "drops")
    assert result.outputs[OUT] == [udp(other, SERVER6), udp(public, SERVER6)]
    assert result.outputs[IN] == [udp(SERVER6, other), udp(SERVER6, CLIENT6)]
    assert result.drops == {"no_flow": 1}


@pytest.mark.parametrize(
    ("arguments", "cause", "target"),
    [
        ("FORWARD udp 80 198.18.1.200:8080", "", BACK),
        (
            "FORWARD udp 80 198.18.1.200:8080, FORWARD udp 80 198.18.1.2",
            "overlaps an earlier forward",
            CLIENT,
        ),
        ("FORWARD udp 80 198.18.1.200:8080, CAPACITY 9", "CAPACITY cannot change", CLIENT),
    ],
)
def test_reload_changes_the_forwards_or_nothing(host, arguments, cause, target):
    compound = f"""{{ nat :: NAT({PUBLIC}, FORWARD udp 80 198.18.1.1:5000);
        input[0] -> Script(TYPE PACKET, writeq nat.reload "{PUBLIC}, {arguments}", return 0) -> Discard;
        Idle -> [0]nat[0] -> [0]output; input[1] -> [1]nat[1] -> [1]output; }}"""
    steps = [(IN, udp(SERVER, FRONT)), (OUT, udp(CLIENT, SERVER)), (IN, udp(SERVER, FRONT))]
    result = host.play(compound, [*steps, (IN, udp(STRANGER, FRONT))], "nat.count")
    assert result.outputs[IN] == [udp(SERVER, CLIENT), udp(SERVER, CLIENT), udp(STRANGER, target)]
    assert cause in result.errors


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("ADDRESS 198.18.3.1/30", "has bits set beyond its prefix length"),
        ("ADDRESS fe80::1", "not routable"),
        ("FILTERING open", "'endpoint', 'address' or 'address-and-port'"),
        ("MAPPING flow, FILTERING endpoint", "always 'address-and-port'"),
        (f"ADDRESS {PUBLIC6}, SCOPE6 fd80::/9", "must also hold the public addresses"),
        ("HOST_LIMIT 0", "HOST_LIMIT"),
        ("FORWARD tcp 80", "FORWARD tcp 80: expected"),
        ("FORWARD tcp 80 [fd00::1]:80", "no ADDRESS of this IP version"),
    ],
)
def test_a_bad_argument_is_named(host, arguments, cause):
    assert cause in host.refusal(f"NAT({PUBLIC}, {arguments})")


def test_the_manual_has_every_requirement_and_names_real_tests(root):
    sources = "".join(
        path.read_text() for kind in ("cc", "py") for path in (root / "tests").rglob(f"*.{kind}")
    )
    tests = {
        ".".join(names) for names in re.findall(r"^TEST(?:_[FP])?\((\w+),\s+(\w+)\)", sources, re.MULTILINE)
    }
    tests |= set(re.findall(r"^def (test_\w+)", sources, re.MULTILINE))
    sections = dict(
        re.findall(r"### RFC (\d+)(.*?)(?=\n#|\Z)", (root / "docs/nat.md").read_text(), re.DOTALL)
    )
    for rfc, first, last in (("4787", 1, 14), ("5382", 1, 10), ("5508", 1, 11), ("7857", 2, 12)):
        rows = re.findall(r"^\| (\d+)[^|]*\|[^|]*\|([^|]*)\|([^|]*)\|$", sections[rfc], re.MULTILINE)
        assert {int(number) for number, _, _ in rows} == set(range(first, last + 1))
        for number, verdict, shown in rows:
            named = set(re.findall(r"`([^`]+)`", shown))
            assert named <= tests, (rfc, number)
            assert named or verdict.strip().startswith(("Not ", "Does not apply")), (rfc, number)
