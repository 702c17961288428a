import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from flowkeel.chain.loader import load_chain
from flowkeel.errors import InputError

MONITOR = "{name: mon, type: monitor}"
NAT = "{name: nat, type: nat"
INSIDE = "address: 198.18.1.254/24"


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("protection:", "protecton:", 3, "unknown key 'protecton'; did you mean 'protection'?"),
        ("interface: wan", "interfce: wan", 5, "outside: unknown key 'interfce'; did you mean 'interface'?"),
        ("rules:", "rule:", 7, "functions[0]: unknown key 'rule'; did you mean 'rules'?"),
        (
            MONITOR,
            "{name: mon, type: monitor, zzz: 1}",
            8,
            "unknown key 'zzz'; expected name, type, instances, offerings, capacity",
        ),
        ("functions:", "name: again\nfunctions:", 6, "duplicate key 'name', first on line 2"),
        ("  - " + MONITOR, "\t- " + MONITOR, 8, "does not allow a tab"),
        (MONITOR, "{name: mon, type: monitor", 9, "from line 8"),
        ("name: edge\n", "", 2, "the key 'name' is missing"),
        ("name: edge", "name:", 2, "name: expected a single value, found nothing"),
        ("name: edge", "name: 'a, b)'", 2, "is not allowed"),
        ("name: edge", "name: !secret edge", 2, "the tag !secret"),
        ("name: edge", "name: ed\0ge", 2, "control character U+0000"),
        ("chain, failures: 1", "rollback, failures: 2", 3, "so it survives one failure"),
        ("chain, failures: 1", "rollback, failures: 0", 3, "say 'mode: none'"),
        ("mode: chain", "mode: rollback, snapshot_ms: 0", 3, "greater than or equal to 1"),
        ("mode: chain", "mode: rollback, log_limit_mib: 4097", 3, "less than or equal to 4096"),
        ("mode: chain", "mode: on", 3, "expected 'chain', 'rollback' or 'none', found 'on'"),
        ("failures: 1", "failures: one", 3, "expected a whole number, found 'one'"),
        ("failures: 1", "failures: 0", 3, "say 'mode: none'"),
        (INSIDE, "address: 198.18.1.254", 4, "needs a prefix length"),
        (INSIDE, "address: 198.18.1.256/24", 4, "expected something like 198.18.1.254/24"),
        (INSIDE, "address: 198.18.1.255/24", 4, "network or broadcast address"),
        (INSIDE, "address: []", 4, "the list is empty"),
        (INSIDE, "address: [198.18.1.254/24,\n  'fd00::g/64']", 5, "expected something like fd00:1::fe/64"),
        (INSIDE, "address: 'fd00::1%a)/64'", 4, "with no '%'"),
        (INSIDE, "address: 'fd00::/64'", 4, "anycast address"),
        (INSIDE, "address: 'ff02::1/64'", 4, "not a unicast address"),
        (INSIDE, "address: 'fe80::1/64'", 4, "an address that is not link-local"),
        (INSIDE, "address: 'fd00::1/64'", 5, "share no IP version"),
        (INSIDE, "address: [198.18.1.254/24, 'fd00::1/64'], mtu: 1279", 4, "IPv6 needs at least 1280"),
        (INSIDE, INSIDE + ", gateway: 'fe80::1'", 4, "none of this side's subnets"),
        (INSIDE, INSIDE + ", gateway: [198.18.1.1,\n  198.18.1.2]", 5, "already an IPv4 gateway"),
        (INSIDE, INSIDE + ", routes: [{to: 'fd00::/8', via: 198.18.1.1}]", 4, "needs an IPv6 next hop"),
        (NAT, NAT + ", address: 'fd00::1'", 9, "the outside has no IPv6 address"),
        (INSIDE, "address: 198.18.2.1/16", 5, "overlaps the inside's 198.18.0.0/16"),
        (INSIDE, INSIDE + ", gateway: 198.18.9.1", 4, "none of this side's subnets"),
        (INSIDE, INSIDE + ", gateway: 198.18.1.254", 4, "the chain's own address"),
        (INSIDE, INSIDE + ", routes: [{to: 198.18.9.1/24, via: 198.18.1.1}]", 4, "host bits set"),
        (INSIDE, INSIDE + ", vlan: 4095", 4, "less than or equal to 4094"),
        ("interface: wan", "interface: lan", 5, "different interfaces or VLANs"),
        ("interface: wan", "interface: fabric", 5, "the fabric's interface"),
        ("interface: wan", "interface: 'wan) -> Discard'", 5, "is not allowed"),
        (
            "type: monitor",
            "type: moniter",
            8,
            "'moniter' is not firewall, monitor, nat, balancer, limiter, guard, dpi or detector",
        ),
        (MONITOR, "{name: mon}", 8, "needs 'type'"),
        (MONITOR, "mon", 8, "needs 'type'"),
        ("name: mon", "name: fw", 8, "fw appears twice"),
        ("name: mon", "name: node", 8, "reserved"),
        ("edge.rules", "absent.rules", 7, "absent.rules: No such file or directory"),
        ("edge.rules", ".", 7, "Is a directory"),
        (NAT, NAT + ", ports: 9-1", 9, "not a range of ports"),
        (NAT, NAT + ", address: 198.18.2.7", 9, "nothing would answer ARP"),
        ("functions:", "nodes: [a]\nfunctions:", 6, "at least 2 nodes"),
        ("functions:", "functions:" + f"\n  - {MONITOR}" * 16, 6, "more than 16 items"),
    ],
)
def test_a_fault_is_reported_once_with_its_line_and_cause(edge, old, new, line, cause):
    path = edge((old, new))
    with pytest.raises(InputError) as caught:
        load_chain(path)
    (problem,) = caught.value.problems
    assert (problem.file, problem.line) == (str(path), line)
    assert cause in problem.message


def test_all_faults_are_reported_in_order(edge):
    with pytest.raises(InputError) as caught:
        load_chain(edge(("type: nat", "type: nat, mapping: cone"), ("failures: 1", "failures: x")))
    assert [problem.line for problem in caught.value.problems] == [3, 9]


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text.replace("\n", "\r\n").encode(), id="crlf"),
        pytest.param(lambda text: text.encode("utf-8-sig"), id="bom"),
        pytest.param(lambda text: text.encode("utf-16"), id="utf-16"),
    ],
)
def test_an_editors_habits_do_not_change_a_chain(edge, save):
    path = edge(("name: edge", "name: edge  # Büro, 東京"))
    expected = load_chain(path).bundle
    for file in (path, path.with_suffix(".rules")):
        file.write_bytes(save(file.read_text()))
    assert load_chain(path).bundle == expected


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_json_loads_the_same(edge, indent):
    path = edge()
    expected = load_chain(path).bundle
    path.write_text(json.dumps(yaml.safe_load(path.read_text()), indent=indent))
    assert load_chain(path).bundle == expected


def test_json_may_escape_any_character_but_not_half_of_one(edge, tmp_path):
    path = edge()
    text = json.dumps(yaml.safe_load(path.read_text()))
    (tmp_path / "edge.rules").rename(tmp_path / "\U0001f525.rules")
    path.write_text(text.replace("edge.rules", "\\ud83d\\udd25.rules"))
    assert [*load_chain(path).bundle.files] == ["\U0001f525.rules"]
    path.write_text(text.replace("edge.rules", "\\ud83d.rules"))
    with pytest.raises(InputError) as caught:
        load_chain(path)
    assert "is not valid Unicode" in caught.value.problems[0].message


def test_yaml_does_not_reinterpret_scalars(edge):
    chain = load_chain(edge(("name: edge", "name: no"), (INSIDE, INSIDE + ", vlan: 010"))).bundle.chain
    assert (chain.name, chain.inside.vlan) == ("no", 10)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"- a", "expected keys and values, found a list"),
        (b"name: a\n---\nname: b", "another document"),
        (b"name: caf\xe9", "not UTF-8"),
        (b"- " * 5000, "nested"),
        (b"a: &a [*a]", "nested"),
        (
            b"a0: &a0 x\n"
            + b"".join(b"a%d: &a%d [%s]\n" % (n + 1, n + 1, b"*a%d," % n * 9) for n in range(9)),
            "values",
        ),
        (b"#" * (1 << 21), "larger than 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_chain_file_is_refused(tmp_path, content, cause):
    (tmp_path / "c.yaml").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_chain(tmp_path / "c.yaml")


def test_a_click_file_must_define_function(edge, tmp_path):
    (tmp_path / "mine.click").write_text("// elementclass Function\nelementclass Other { input -> output }")
    with pytest.raises(InputError, match=r"mine\.click:1: the file must define 'elementclass Function'"):
        load_chain(edge((MONITOR, "{name: mine, click: mine.click}")))


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    at=st.integers(0, 600), cut=st.integers(0, 12), insert=st.text("{}[]:,-&*!|>'\"#\n\t ?%a0é", max_size=4)
)
def test_a_damaged_file_loads_or_names_a_line(root, tmp_path, at, cut, insert):
    text = (root / "conf/campus.yaml").read_text()
    (tmp_path / "campus.rules").touch()
    (tmp_path / "c.yaml").write_text(text[:at] + insert + text[at + cut :])
    try:
        load_chain(tmp_path / "c.yaml")
    except InputError as error:
        lines = [problem.line for problem in error.problems]
    else:
        return
    assert lines
    assert all(1 <= line <= text.count("\n") + 5 for line in lines)
