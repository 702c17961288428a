"""What is taken from an iptables dump, and what is reported. test_against_linux.py checks the verdicts."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkeel.errors import InputError
from flowkeel.rules.ranges import contains, merged, under_mask

from .policies import conversion, findings, policy


def dump(*rules, head=":FORWARD DROP [0:0]"):
    """The first rule is on line 3."""
    return "\n".join(["*filter", head, *rules, "COMMIT", ""])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("-s ! 10.0.0.0/255.0.0.0 -j DROP", "drop from not 10.0.0.0/8"),
        ("--src 10.9/16 --protocol ! udp --jump DROP", "drop protocol not 17 from 10.9.0.0/16"),
        ("-p tcp --destination-port=ssh -c 5 300 -j ACCEPT", "accept tcp to any port 22"),
        ("-p udp --sport :1023 -j REJECT", "reject with port-unreachable udp from any port 0-1023"),
        ("-p tcp --syn -j REJECT --reject-with tcp-reset", "reject with reset tcp flags syn/fin+syn+rst+ack"),
        ("-j REJECT --reject-with icmp-host-prohibited", "reject with host-prohibited"),
        ("-j REJECT --reject-with icmp-proto-unreachable", "reject with protocol-unreachable"),
        ("-j REJECT --reject-with icmp6-addr-unreachable", "reject with host-unreachable"),
        ("-p icmp --icmp-type fragmentation-needed -j ACCEPT", "accept icmp type 3/4"),
        ("-d 10.0.0.1/255.254.255.255", "count to 10.0.0.1,10.1.0.1"),
        ("-i lan -m limit -j ACCEPT", "accept outbound limit 3/hour burst 5"),
        ("! -f -j ACCEPT # all", "accept"),
    ],
)
def test_spellings(rule, expected):
    assert policy(dump(f"-A FORWARD {rule}")) == [expected]


def test_commands_build_chains_in_order():
    text = """
        iptables -P FORWARD DROP
        iptables -A FORWARD -p esp -j ACCEPT
        iptables -F
        iptables -N web
        iptables -A web -p tcp --dport 80 -j ACCEPT
        iptables -A FORWARD -j web
        iptables -I FORWARD -p icmp -j DROP
        iptables -t filter -I FORWARD 2 -p udp -j DROP
    """
    assert policy(text) == ["drop icmp", "drop udp", "jump ip.filter.web", "accept tcp to any port 80"]


def test_a_rule_is_named_after_its_line():
    text = conversion(dump('[5:300] -A FORWARD -m comment --comment "a\\\\b" -j DROP')).text
    assert r'drop name "a:3: -A FORWARD -m comment --comment \"a\\\\b\" -j DROP"' in text.splitlines()


@pytest.mark.parametrize(
    ("rule", "feature"),
    [
        ("-m recent --update --seconds 60 -j DROP", "recent"),
        ("-m conntrack --ctstate DNAT -j ACCEPT", "nat-state"),
        ("-m conntrack --ctorigdst 10.0.0.1 -j ACCEPT", "ctorigdst"),
        ("-p tcp --tcp-option 2 -j DROP", "tcp-option"),
        ("-p sctp --dport 9 -j DROP", "sctp"),
        ("-p sctp -m multiport --dports 9 -j DROP", "ports"),
        ("-s 0.0.0.1/0.0.0.255 -j DROP", "mask"),
        ("-s host.invalid -j DROP", "hostname"),
        ("-j ACCPET", "accpet"),
        ("-f -j DROP", "fragment"),
        ("-m set --match-set bad src -j DROP", "ipset"),
        ("-j NFQUEUE --queue-num 1", "nfqueue"),
    ],
)
def test_what_cannot_be_honoured_is_an_error_until_waived(rule, feature):
    text = dump(f"-A FORWARD {rule}", "-A FORWARD -j ACCEPT")
    (problem,) = conversion(text).report.problems(need_bindings=True)
    assert (problem.line, f"[{feature}]" in problem.message, "left out" in problem.message) == (3, True, True)
    for waiver in (feature, "3", "a:3"):
        assert policy(text, waive=[waiver]) == ["accept"]
    assert conversion(text, waive=["4", "log"]).report.unwaived


def test_a_waived_log_still_counts():
    assert policy(dump("-A FORWARD -p esp -j LOG --log-prefix -x"), waive=["log"]) == ["count protocol 50"]


def test_a_rule_that_cannot_be_reached_needs_no_waiver_or_binding():
    odd = "-m recent --set -o tun0 -j DROP"
    text = dump(
        ":end - [0:0]",
        ":unused - [0:0]",
        f"-A FORWARD -i lo {odd}",
        "-A FORWARD -i lan -j end",
        f"-A FORWARD -i lan {odd}",
        f"-A unused {odd}",
        f"-A INPUT {odd}",
        "-A end -j DROP",
    )
    report = conversion(text).report
    assert (report.rules, report.problems(need_bindings=True)) == (2, [])
    assert [place.line for place in report.unreachable] == [5, 7]
    assert {each.chain: each.rules for each in report.ignored} == {
        "ip filter INPUT": 1,
        "ip filter unused": 1,
    }


def test_a_rule_after_one_that_is_left_out_can_be_reached():
    text = dump("-A FORWARD -m time --weekdays Mon -j ACCEPT", "-A FORWARD -m recent --set")
    assert findings(text) == [(3, "time"), (4, "recent")]


def test_nat_rules_name_what_replaces_them():
    text = "*nat\n-A POSTROUTING -j SNAT --to-source 198.18.2.9\n"
    text += "-A PREROUTING -d 198.18.2.9 -i wan -p tcp --dport 2222 -j DNAT --to 10.0.0.2:22\nCOMMIT"
    source, destination = (finding.message() for finding in conversion(text).report.findings)
    assert "type: nat, address: 198.18.2.9}" in source
    assert "{protocol: tcp, address: 198.18.2.9, port: 2222, to: 10.0.0.2, to_port: 22}" in destination
    assert findings(text, hook="input") == [(3, "nat")]


def test_the_version_with_no_dump_is_dropped():
    v4, v6 = dump("-A FORWARD -p tcp -j ACCEPT"), dump("-A FORWARD -s fd00::/8 -j ACCEPT")
    for text, missing in ((v4, "6"), (v6, "4")):
        result = conversion(text)
        assert result.lines[3].text.startswith(f"drop ipv{missing}")
        assert f"all IPv{missing} is dropped" in result.report.notes[0]
    for pair in ((v4, v6), (v6, v4), (v4, v4), (f"{v4}# Generated by ip6tables-save\n{v4}",)):
        assert conversion(*pair).report.notes == []
    with pytest.raises(InputError, match="second IPv6 dump"):
        conversion(v6, v6)


def test_ipsets_come_from_their_own_dump():
    sets = "create bad hash:net family inet\nadd bad 10.0.0.0/8\nadd bad 198.18.0.1\ncreate pair hash:ip,port"
    text = dump("-A FORWARD -m set ! --match-set bad dst -j ACCEPT")
    assert policy(text, sets) == ["accept to not 10.0.0.0/8,198.18.0.1"]
    assert findings(text.replace("bad", "pair"), sets) == [(3, "ipset")]
    assert findings(text, f"{sets}\nadd bad 10.1.0.0/16 nomatch") == [(3, "ipset")]


def test_interfaces_are_never_guessed():
    text = dump("-A FORWARD -i eth0 -o ppp+ -j ACCEPT")
    assert list(conversion(text).report.unbound) == ["eth0", "ppp+"]
    assert list(conversion(text, inside=["eth+"], outside=[]).report.unbound) == ["ppp+"]
    assert policy(text, inside=["eth0"], outside=["ppp0"]) == ["accept outbound"]
    assert policy(text, inside=["eth0"], absent=["ppp+"]) == []


def test_interfaces_share_a_side_only_if_the_rules_agree_or_networks_are_given():
    same = dump("-A FORWARD -i eth0 -j ACCEPT", "-A FORWARD -i eth1 -j ACCEPT")
    assert policy(same, inside=["eth0", "eth1"]) == ["accept outbound"]
    different = same.replace("eth1 -j", "eth1 -p tcp -j")
    for inside in (["eth0", "eth1"], ["eth+"]):
        assert "differently" in conversion(different, inside=inside).report.ambiguous.message
    assert policy(different, inside=["eth0=10.0.0.0/8", "eth1=172.16.0.0/12"]) == [
        "accept outbound ipv4 from 10.0.0.0/8",
        "accept outbound ipv4 tcp from 172.16.0.0/12",
    ]
    with pytest.raises(InputError, match="behind both"):
        conversion(different, inside=["eth0=10.0.0.0/8", "eth1=10.1.0.0/16"])


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("*filter\n-A FORWARD -j DROP\n", 1, "no COMMIT"),
        ("*fitler\nCOMMIT", 1, "no table 'fitler'"),
        (dump("-A FORWRAD -j DROP"), 3, "no chain FORWRAD"),
        (dump("-A FORWARD -g later"), 3, "no chain later"),
        (dump("-N a", "-A FORWARD -j a --queue-num 1"), 4, "unknown option --queue-num"),
        (dump("-A FORWARD --dport 80 -j DROP"), 3, "unknown option --dport"),
        (dump("-A FORWARD --dport 80 -j LOG"), 3, "unknown option --dport"),
        (dump("-A FORWARD -p tcp --dport 70000"), 3, "more than 65535"),
        (dump("-A FORWARD -p tcp --dport 90:80"), 3, "backwards"),
        (dump("-A FORWARD -s 10.0.0.256"), 3, "not an IPv4 address"),
        (dump("-A FORWARD -s 10.0.0.0/33"), 3, "more than 32"),
        (dump("-A FORWARD -s"), 3, "takes 1 value"),
        (dump("-A FORWARD -m state --state OLD"), 3, "not a connection state"),
        (dump('-A FORWARD -m comment --comment "open'), 3, "not closed"),
        (dump("-I FORWARD 2 -j DROP"), 3, "has 0 rules"),
        (dump("-D FORWARD 1"), 3, "expected one of"),
        (dump("-N a", "-N b", "-A FORWARD -j a", "-A a -j b", "-A b -g a"), 7, "loop: a > b > a"),
    ],
)
def test_faults_name_their_line(text, line, cause):
    with pytest.raises(InputError) as raised:
        conversion(text)
    assert (raised.value.problems[0].line, cause in raised.value.problems[0].message) == (line, True)


WORDS = (
    '-p tcp -m state --state NEW ! -s 10.0.0.1/8 --dport 1:2 -j -g MARK --set-mark , "" / -i + limit --limit'
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=8))
def test_any_words_give_a_policy_or_an_error(words):
    try:
        assert conversion(dump(" ".join(["-A FORWARD", *words]))).lines
    except InputError as error:
        assert [problem.line for problem in error.problems] == [3]  # noqa: PT017


BYTES = st.integers(0, 255)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(BYTES, BYTES), max_size=3), BYTES)
def test_masks_are_exact(spans, mask):
    ranges = merged(spans)
    result = under_mask(ranges, mask, 255)
    assert all(contains(result, value) == contains(ranges, value & mask) for value in range(256))
