"""`flowkeel rules`, chain files that name dumps, and files that are untidy."""

import json
import re
import shlex
import shutil

import pytest

from flowkeel.chain.imports import import_rules
from flowkeel.chain.loader import load_chain
from flowkeel.chain.model import Chain
from flowkeel.errors import InputError, Problem
from flowkeel.rules.native import load_policy
from flowkeel.rules.sources import Source

from .policies import conversion

SIDES = ["--inside", "eth1", "--inside", "eth2=198.18.1.128/26", "--outside", "eth0", "--absent", "tun+"]
CLEAN = {
    "flowkeel": "drop outbound tcp to any port 25\naccept outbound\naccept inbound udp to fd00::/8 port 53\n",
    "cidr": "198.18.7.0/24\nfd00:ab::/32\n198.19.0.1\n",
    "classbench": "@198.18.0.0/24 198.19.0.0/16 0 : 65535 80 : 80 0x06/0xff 0x0000/0x0000\n" * 3,
    "iptables": """*filter
:FORWARD DROP [0:0]
:web - [0:0]
-A FORWARD -m state --state related,established -j ACCEPT
-A FORWARD -s 198.18.0.0/24 -p tcp -j web
-A web -p tcp -m multiport --dports http,443 -j REJECT --reject-with tcp-reset
COMMIT
""",
    "nftables": """table inet filter {
chain forward {
type filter hook forward priority 0; policy drop;
ct state related,established accept
ip saddr 198.18.0.0/24 jump web
}
chain web {
tcp dport { http, 443 } reject with tcp reset
}
}
""",
}
UNTIDY = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "tabs": lambda text: text.replace(" ", "\t").replace("\n", "\t\n\t").encode(),
    "comments": lambda text: ("# *nat {\n" + text.replace("\n", " # it's \"é\n  # -j\n")).encode("latin-1"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n\n")).rstrip().encode(),
    "upper case": lambda text: text.upper().encode(),
    "counters": lambda text: re.sub(r"(?m)^-A", "[12:3456] -A", text).replace("[0:0]", "[7:890]").encode(),
}


@pytest.fixture(autouse=True)
def _built(driver):
    pass


@pytest.fixture
def example(root, tmp_path):
    """Copies conf/imported.yaml with a piece of its text replaced."""

    def write(old="", new=""):
        shutil.copy(root / "conf/imported.iptables", tmp_path)
        text = (root / "conf/imported.yaml").read_text()
        assert old in text
        (tmp_path / "imported.yaml").write_text(text.replace(old, new, 1))
        return tmp_path / "imported.yaml"

    write()
    return write


def meaning(content):
    source = Source.decode("rules", content)
    if source.format == "native":
        loaded = load_policy("rules", source.text, lambda line, cause: Problem(cause, "rules", line))
        return loaded["format"], loaded["hash"]
    result = conversion(source)
    assert (result.report.rules, result.report.problems(need_bindings=True)) == (3, [])
    return result.report.format, [line.text.lower() for line in result.lines]


@pytest.mark.parametrize("kind", CLEAN)
def test_untidy_files_give_the_same_policy(namespaces, kind):
    clean = meaning(CLEAN[kind].encode())
    assert clean[0] == kind
    for name, untidy in UNTIDY.items():
        assert meaning(untidy(CLEAN[kind])) == clean, name
    assert meaning(CLEAN[kind].replace("198.18.", "198.17.").replace("25", "26").encode()) != clean


@pytest.mark.parametrize("kind", CLEAN)
def test_check_detects_the_format_and_counts_the_rules(namespaces, flowkeel, tmp_path, kind):
    (tmp_path / "file").write_text(CLEAN[kind])
    result = flowkeel("rules", "check", "file", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"], report["format"], report["rules"]) == (0, True, kind, 3)


def test_check_prints_the_flags_that_would_waive(flowkeel, example):
    refused = flowkeel("rules", "check", "imported.iptables")
    assert refused.returncode == 1
    assert "imported.iptables:19: cannot honour [log]" in refused.stderr
    assert "imported.iptables:8: ignored: chain ip filter INPUT (1 rule)" in refused.stdout

    flags = shlex.split(refused.stderr.rpartition("add: ")[2])
    waived = flowkeel("rules", "check", "imported.iptables", *flags)
    assert waived.returncode == 0
    assert "took 10 rules" in waived.stdout
    assert "imported.iptables:5: waived [nat]" in waived.stdout
    assert "--absent: tun+, eth0, eth2, eth1" in waived.stdout


def test_convert_refuses_to_guess_and_writes_what_a_chain_would_hold(flowkeel, example, tmp_path):
    command = ["rules", "convert", "imported.iptables", "--waive", "log,nat", "--output", "out.rules"]
    refused = flowkeel(*command, *SIDES[:-2])
    assert (refused.returncode, (tmp_path / "out.rules").exists()) == (1, False)
    assert "imported.iptables:15: the interface tun+ is on no side" in refused.stderr
    assert flowkeel(*command, *SIDES).returncode == 0
    assert (tmp_path / "out.rules").read_bytes() == load_chain(example()).bundle.files["imported.iptables"]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b"accept\naccept outbund\n", [], "file:2: "),
        (b"\x7fELF\0\0\0\1\0", [], "file:1: this is not text"),
        (CLEAN["iptables"].encode(), ["--inside", "eth0=10.0.0.1/8"], "--inside: "),
    ],
)
def test_bad_input_exits_with_2(flowkeel, tmp_path, content, options, cause):
    (tmp_path / "file").write_bytes(content)
    result = flowkeel("rules", "check", "file", *options)
    assert (result.returncode, cause in result.stderr) == (2, True)


def test_check_takes_the_sets_that_a_chain_file_would_give(flowkeel, tmp_path):
    (tmp_path / "file").write_text("drop to @bad\naccept\n")
    (tmp_path / "good list").write_text("198.19.0.0/16\n")
    (tmp_path / "wrong").write_text("198.19.0.0/16\nnonsense\n")
    assert "took 2 rules" in flowkeel("rules", "check", "file", "--set", "bad=good list").stdout
    for option, cause in (("bad=wrong", "wrong:2: found 'nonsense'"), ("a)b=wrong", "expected NAME=FILE")):
        result = flowkeel("rules", "check", "file", "--set", option)
        assert (result.returncode, cause in result.stderr) == (2, True)


def test_validate_says_that_ipv6_is_dropped(flowkeel, example):
    result = flowkeel("validate", example())
    assert (result.returncode, "all IPv6 is dropped" in result.stdout) == (0, True)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("[log, nat]", "nat", ["imported.iptables:19: cannot honour", "imported.yaml:11: to accept"]),
        (
            "waive:",
            "sets: {a: imported.yaml}\n    waive:",
            ["imported.yaml:11: imported.iptables cannot name"],
        ),
        (", absent: tun+", "", ["imported.iptables:15: the interface tun+", "imported.yaml:10: under"]),
        ("=198.18.1.128/26", "", ["treat eth1 and eth2 differently"]),
        ("128/26", "129/26", ["imported.yaml:10: functions[0].interfaces.inside"]),
        ("rules: imported.iptables", "rules: imported.yaml", ["imported.yaml:11: 'waive' is only for"]),
    ],
)
def test_a_chain_file_names_the_original_line(example, old, new, expected):
    with pytest.raises(InputError) as raised:
        load_chain(example(old, new))
    assert all(part in str(raised.value) for part in expected)


def test_a_chain_takes_both_versions_and_its_own_interface_names(example, tmp_path):
    (tmp_path / "v4").write_text("-A FORWARD -i lan -m set --match-set staff src -j ACCEPT\n")
    (tmp_path / "v6").write_text("-A FORWARD -i wan -j DROP\n")
    (tmp_path / "sets").write_text("create staff hash:ip\nadd staff 198.18.1.7\n")
    head = example().read_text().partition("  - name: fw")[0]
    (tmp_path / "both.yaml").write_text(
        head + "  - {name: fw, type: firewall, rules: v4, rules6: v6, ipsets: sets}"
    )
    source = load_chain(tmp_path / "both.yaml")
    lines = [line.text for line in source.conversions["v4"].lines if line.place]
    assert (sorted(lines), source.warnings) == (["accept outbound from 198.18.1.7", "drop inbound"], [])

    # The controller converts what a client of its API has not, and leaves alone what is converted.
    originals = {name: (tmp_path / name).read_bytes() for name in source.bundle.files}
    for files in (originals, dict(source.bundle.files)):
        import_rules(source.bundle.chain, files, None, lambda _, message: Problem(message))
        assert files == source.bundle.files


def test_a_firewall_that_was_stored_without_the_import_keys_is_unchanged(root):
    chain = load_chain(root / "conf/edge.yaml").bundle.chain
    stored = chain.model_dump(mode="json")
    stored["functions"][0] = {"name": "fw", "type": "firewall", "rules": "edge.rules", "capacity": None}
    assert Chain.model_validate(stored) == chain


@pytest.mark.parametrize(
    ("name", "kind", "rules"),
    [("classbench-acl1_10k.txt", "classbench", 9774), ("cidr-country-nl-v6.txt", "cidr", 1900)],
)
def test_public_lists(flowkeel, samples, name, kind, rules):
    report = json.loads(flowkeel("rules", "check", samples / name, "--json").stdout)
    assert (report["format"], report["rules"]) == (kind, rules)
