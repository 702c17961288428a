"""AddressInfo, PortInfo and ScheduleInfo, and the argument types that use their names."""

import pytest

NAMES = "AddressInfo(me 198.18.1.9/24 02:00:00:00:00:09, net 198.19.0.0/16);"


def values(host, graph, *calls):
    result = host.run(f"{graph};\nDriverManager({', '.join(f'print {call}' for call in calls)})")
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.mark.parametrize(
    ("name", "address"),
    [
        ("me", "198.18.1.9"),
        ("me:ip", "198.18.1.9"),
        ("me:bcast", "198.18.1.255"),
        ("net:gw", "198.19.0.1"),
        ("lo", "127.0.0.1"),
    ],
)
def test_address_names(stock, name, address):
    graph = f"Idle -> q :: ARPQuerier({name}, me) -> Discard; Idle -> [1]q; {NAMES}"
    assert values(stock, graph, "q.ipaddr") == [address]


def test_prefixes_prefer_the_address_and_handlers_take_names(stock):
    graph = f"""{NAMES} Idle -> r :: RadixIPLookup(me 0, me:ipnet 1, net me 2) => Discard, Discard, Discard;
                Idle -> e :: EtherEncap(0x0800, me, me:eth) -> Discard"""
    calls = ["r.lookup me", "r.lookup 198.18.1.10", "r.lookup net:gw", "e.src", "e.dst"]
    assert values(stock, graph, *calls) == ["0", "1", "2 198.18.1.9", *["02-00-00-00-00-09"] * 2]


def test_names_are_local_to_a_compound(stock):
    encap = "Idle -> e :: EtherEncap(1, a, b) -> Discard"
    graph = (
        f"AddressInfo(a 2:0:0:0:0:1, b 2:0:0:0:0:2); c :: {{ AddressInfo(a 2:0:0:0:0:3); {encap} }}; {encap}"
    )
    assert [line[-1] for line in values(stock, graph, "e.src", "c/e.src", "c/e.dst")] == ["1", "3", "2"]
    assert stock.run(f"{{ AddressInfo(a 2:0:0:0:0:1, b 2:0:0:0:0:2) }}; {encap}", "-q").returncode == 1


@pytest.mark.parametrize(
    "graph",
    [
        "AddressInfo(me)",
        "AddressInfo(me 198.18.1)",
        NAMES + "Idle -> StoreIPAddress(net, 0) -> Discard",
        NAMES + "Idle -> EtherEncap(1, net, me) -> Discard",
        "PortInfo(game many)",
        "Idle -> Paint(1, AGGREGATE) -> Discard",
    ],
)
def test_refusals(stock, graph):
    assert stock.run(graph, "-q").returncode == 1


def test_port_names(stock):
    (stock.folder / "in").write_text("!data proto dport\nU 7000\nT 7000\nT 8443\nU 53\nT 80\n")
    graph = """PortInfo(game 7000/udp play # a comment, admin 8443);
        FromIPSummaryDump(in, STOP true)
        -> IPClassifier(udp dst port play or tcp dst port admin or udp port domain)
        -> ToIPSummaryDump(-, HEADER false, FIELDS proto dport)"""
    assert stock.run(graph).stdout.splitlines() == ["U 7000", "T 8443", "U 53"]


@pytest.mark.parametrize(("outer", "ratio"), [("", 0.5), ("c 4", 2), ("c 4, c/i 3", 3), ("c 4, b 0.25", 8)])
def test_shares_of_a_thread(stock, outer, ratio):
    graph = f"""c :: {{ i :: InfiniteSource(BURST 1) -> output; ScheduleInfo(i 0.5) }}
        -> n :: Counter -> Discard;
        b :: InfiniteSource(BURST 1, LIMIT 20000, STOP true) -> Discard; ScheduleInfo({outer})"""
    if stock.prefix and outer.startswith("c 4") and "c/i" not in outer:
        pytest.skip("upstream ignores a compound's share here, though its manual says otherwise")
    if stock.configuration_says("#undef HAVE_STRIDE_SCHED"):
        pytest.skip("this host was built without stride scheduling")
    assert int(stock.run(graph, "-h", "n.count").stdout) == pytest.approx(20000 * ratio, rel=0.05)
