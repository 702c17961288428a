"""Composed graphs, as the driver's own check sees them."""

import pytest

from flowkeel.chain.check import check_chain
from flowkeel.chain.composer import compose, example_node
from flowkeel.chain.loader import load_chain
from flowkeel.errors import InputError
from flowkeel.hosts import ClickHost

MONITOR = "{name: mon, type: monitor}"
PASS_THROUGH = "elementclass Function {\n input[0] -> %s -> [0]output;\n input[1] -> [1]output;\n}\n"


@pytest.fixture
def checked(driver):
    def check(path):
        source = load_chain(path)
        check_chain(source, ClickHost("bundled", driver))
        return compose(source.bundle, example_node(source.bundle.chain)).text

    return check


def test_every_setting_reaches_the_graph(edge, checked):
    timeouts = "timeouts: {tcp: 900, tcp_transitory: 30, udp: 20, icmp: 10}"
    graph = checked(
        edge(
            ("failures: 1", "failures: 2, profile: fast, authenticate: true"),
            ("1.254/24", "1.254/24, vlan: 7, mtu: 1400, routes: [{to: 198.18.9.0/24, via: 198.18.1.9}]"),
            ("198.18.2.254/24", "[198.18.2.254/24, 198.18.2.253/24], gateway: 198.18.2.1"),
            ("edge.rules", f"edge.rules, capacity: 11, {timeouts}"),
            ("type: monitor", "type: monitor, capacity: 12"),
            ("type: nat", "type: nat, address: 198.18.2.253, ports: 2000-3000, mapping: flow"),
            ("functions:", "fabric: eth9\nfunctions:"),
        )
    )
    expected = """DETECT 10, KEY_FILE, VLAN 7, MTU 1400, ROUTE 198.18.9.0/24 198.18.1.9,
        ADDRESS 198.18.2.253/24,
        GATEWAY 198.18.2.1, CAPACITY 11, TCP_TIMEOUT 900, TCP_TRANSITORY_TIMEOUT 30, UDP_TIMEOUT 20,
        ICMP_TIMEOUT 10, Monitor(CAPACITY 12, CAPACITY6 0),
        NAT(ADDRESS 198.18.2.253, PORTS 2000-3000, MAPPING flow,
        FromDevice(eth9)"""
    assert [text for text in expected.split(",") if text.strip() not in graph] == []


def test_a_firewall_gets_its_sets_its_settings_and_the_sides_vlans(edge, checked, tmp_path):
    keys = "sets: {click: hosts}, strict: false, reject_rate: 0, capacity6: 0, timeouts: {unanswered: 3}"
    (tmp_path / "own.rules").write_text("accept from @click vlan 7\n")
    (tmp_path / "hosts").write_text("198.18.1.0/25\n")
    path = edge(("edge.rules", f"own.rules, {keys}"), ("1.254/24", "1.254/24, vlan: 7"))
    expected = "SET click, STRICT false, REJECT_RATE 0, CAPACITY6 0, UNANSWERED_TIMEOUT 3, INSIDE_VLAN 7"
    graph = checked(path)
    assert [text for text in expected.split(", ") if text not in graph] == []

    (tmp_path / "hosts").write_text("198.18.1.0/25\n198.18.1.0/33\n")
    with pytest.raises(InputError, match=f"{tmp_path}/hosts:2: found '198.18.1.0/33'"):
        checked(path)


def test_two_vlans_share_one_device(edge, checked):
    graph = checked(
        edge(("interface: lan", "interface: t, vlan: 1"), ("interface: wan", "interface: t, vlan: 2"))
    )
    assert (graph.count("FromDevice(t,"), graph.count("ToDevice(t)")) == (1, 1)


def test_a_file_name_stays_text(edge, checked, tmp_path):
    name = 'a"); Oops($x /*.rules'.replace("/", "\\")
    (tmp_path / name).write_text("accept outbound\n")
    graph = checked(edge(("edge.rules", f"'{name}'")))
    assert "Oops(" not in graph
    assert "$" not in graph


def test_each_function_gets_its_own_files_definition(edge, checked, tmp_path):
    (tmp_path / "x.click").write_text(PASS_THROUGH % "Counter")
    (tmp_path / "y.click").write_text(PASS_THROUGH % "Null")
    functions = "{name: a, click: x.click}\n  - {name: b, click: y.click}\n  - {name: c, click: x.click}"
    graph = checked(edge((MONITOR, functions)))
    order = ["x.click", "a :: Function", "c :: Function", "y.click", "b :: Function"]
    assert sorted(order, key=graph.index) == order


@pytest.mark.parametrize(
    ("function", "file", "content", "line", "cause"),
    [
        (
            "{name: f, type: firewall, rules: my file}",
            "my file",
            "# Fine.\naccept\npermit tcp\n",
            3,
            "permit",
        ),
        ("{name: f, click: f.click}", "f.click", PASS_THROUGH % "Countr", 2, "Countr"),
        ("{name: f, click: f.click}", "f.click", PASS_THROUGH % "Counter(BOGUS 1)", 2, "BOGUS"),
    ],
    ids=["rule", "class", "argument"],
)
def test_an_error_in_a_named_file_has_that_files_line(
    edge, checked, tmp_path, function, file, content, line, cause
):
    (tmp_path / file).write_text(content)
    with pytest.raises(InputError) as caught:
        checked(edge((MONITOR, function)))
    places = [(p.file, p.line) for p in caught.value.problems if cause in p.message]
    assert places[:1] == [(str(tmp_path / file), line)], caught.value


def test_an_error_in_the_composed_text_has_the_chain_files_line(edge, checked, tmp_path):
    (tmp_path / "f.click").write_text(PASS_THROUGH % "Null")
    (tmp_path / "broken.uo").write_bytes(b"not a shared object")
    path = edge((MONITOR, "{name: f, click: f.click, packages: [broken.uo]}"))
    with pytest.raises(InputError) as caught:
        checked(path)
    assert (caught.value.problems[0].file, caught.value.problems[0].line) == (str(path), 8)
