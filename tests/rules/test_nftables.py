"""What is taken from an nftables rule set, and what is reported. test_against_linux.py has the verdicts."""

import json
import subprocess

import pytest

from flowkeel.errors import InputError
from flowkeel.programs import find_program
from flowkeel.rules.sources import Source

from .policies import conversion, findings, policy

pytestmark = pytest.mark.usefixtures("namespaces")


def table(*rules, family="inet", head="type filter hook forward priority 0"):
    """The first rule is on line 4."""
    return "\n".join([f"table {family} t {{", "chain c {", head, *rules, "}", "}", ""])


def test_rules_keep_their_file_and_line(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/web.nft").write_bytes(b"\xef\xbb\xbf# Web\r\ntcp dport $web accept\r\n")
    (tmp_path / "main.nft").write_text(
        """define web = { 80,
                          443 }   # } "
        table inet t {
          chain gone { drop; }
          chain c { type filter hook forward priority 0; policy drop; udp dport 1 accept; udp dport 2 accept
            include "more/*.nft"
            iif eth7 udp dport { 3,
                4 } \\
                comment "; }" jump gone
          }
        }
        flush chain inet t gone
        add rule inet t gone udp dport 5 drop
        insert rule inet t c udp dport 6 drop
        inet t c udp dport 7 drop
        """.replace('comment "; }" jump gone', 'jump gone comment "; }"')
    )
    result = conversion(Source.read(tmp_path / "main.nft"), inside=["eth7"])
    assert [(line.place.short, line.text.split()[-1]) for line in result.lines if line.place] == [
        ("main.nft:14", "6"),
        ("main.nft:5", "1"),
        ("main.nft:5", "2"),
        ("web.nft:2", "80,443"),
        ("main.nft:7", "3-4"),
        ("main.nft:15", "7"),
        ("main.nft:13", "5"),
    ]


def test_what_cannot_be_honoured_is_reported_with_its_line():
    rules = {
        "ct status dnat accept": "ct-status",
        "fib saddr . iif oif missing drop": "fib",
        "ether saddr 02:00:00:00:00:01 drop": "ether-saddr",
        "th dport 53 drop": "ports",
        "limit rate over 1 mbytes/second drop": "byte-limit",
        "quota over 1 mbytes drop": "quota",
        "meter m { ip saddr limit rate over 1/second } drop": "meter",
        "add @seen { ip saddr limit rate over 1/second } drop": "set",
        "tcp dport 1 jump { drop; }": "inline-chain",
        "udp dport 1 log drop": "log",
        "udp dport 2 ct mark set 1 accept": "ct-mark-set",
        "udp dport 3 reject with icmpv6 policy-fail": "reject-kind",
    }
    text = table(*rules).replace("{", "{ set seen { type ipv4_addr; flags dynamic; };", 1)
    assert findings(text) == list(enumerate(rules.values(), 4))
    assert policy(text, waive=list(rules.values())) == [
        "drop udp to any port 1",
        "accept udp to any port 2",
        "reject with admin-prohibited ipv6 udp to any port 3",
    ]


def test_chains_that_see_frames_or_translate_are_reported_and_others_ignored():
    text = table("drop", family="netdev", head="type filter hook ingress device eth5 priority 0")
    text += table("masquerade", "drop", family="ip", head="type nat hook postrouting priority 100")
    text += table("drop", family="arp", head="type filter hook input priority 0")
    text += table("drop").replace("{", "{ flags dormant;", 1)
    report = conversion(text).report
    assert [(f.place.line, f.gap.feature) for f in report.findings] == [
        (4, "ingress"),
        (10, "nat"),
        (11, "nat"),
    ]
    assert [(each.place.line, each.chain) for each in report.ignored] == [(15, "arp t c"), (21, "inet t c")]
    assert "all of it passes" in report.notes[0]


def test_listed_json_gives_the_same_policy():
    text = table(
        "ct state new ip saddr . tcp dport != { 10.0.0.1 . ssh } drop", "icmp type echo-request accept"
    )
    script = f"{find_program('nft')} -f - && {find_program('nft')} -j list ruleset"
    listed = subprocess.check_output(["unshare", "-Urn", "sh", "-c", script], input=text, text=True)
    pretty = json.dumps(json.loads(listed), indent=1)
    assert policy(listed) == policy(pretty) == policy(text)
    assert all(
        '"rule"' in pretty.split("\n")[line.place.line - 1] for line in conversion(pretty).lines if line.place
    )


def test_a_large_set_is_taken_whole():
    hosts = ", ".join(f"10.{number >> 8}.{number & 255}.1" for number in range(3000))
    text = conversion(table(f"ip saddr {{ {hosts} }} drop")).text
    assert sum(len(line.split()) - 2 for line in text.splitlines() if line.startswith("set ")) == 3000


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (table("", "# none", "tcp dprot 22 accept"), 6, "syntax error"),
        (table("ip saddr host.invalid drop"), 4, "not looked up"),
        (table("jump nowhere"), 4, "No such file"),
        (table('include "more.nft"'), 4, "cannot include"),
        ('{"nftables": [\n{"table": }]}', 2, "bad JSON"),
        ('{"nftables": [{"rule": 1}]}', 1, "not what 'nft -j list ruleset' prints"),
    ],
)
def test_faults_name_their_line(text, line, cause):
    with pytest.raises(InputError) as raised:
        conversion(text)
    assert (raised.value.problems[0].line, cause in raised.value.problems[0].message) == (line, True)


@pytest.mark.parametrize(("name", "cause"), [("main.nft", "include itself"), ("absent/*.nft", "cannot find")])
def test_bad_includes_are_refused(tmp_path, name, cause):
    (tmp_path / "main.nft").write_text(f'include "{name}"\n')
    with pytest.raises(InputError, match=cause):
        conversion(Source.read(tmp_path / "main.nft"))
