"""ARPQuerier, ARPTable, ARPResponder and ARPPrint."""

import pytest

from . import wire
from .differential import feed
from .traffic import put
from .wire import BROADCAST, CLIENT

ME, MY_ETHER, PEER, PEER_ETHER = "198.18.1.254", "02:00:00:00:00:09", "198.18.1.7", "02:00:00:00:00:07"
REPLY = wire.arp(2, MY_ETHER, PEER_ETHER, PEER, ME)
SECOND = 1_000_000


def datagram(to=PEER, number=0):
    return wire.udp(CLIENT, (to, number))


def sent(number=0, to=PEER, ether=PEER_ETHER):
    return wire.ether(ether, MY_ETHER, datagram(to, number))


def request(to=BROADCAST, about=PEER):
    return wire.arp(1, to, MY_ETHER, ME, about)[:42]


def query(host, frames, *handlers, arguments="", more="", **options):
    """The IP frames and the requests that an ARPQuerier emits, and its handlers' values."""
    graph = f"""{more} src -> c :: Classifier(12/0806, -)
                -> [1]q :: ARPQuerier({ME}/24, {MY_ETHER} {arguments});
                c[1] -> CheckIPHeader -> q => Keep(a), Keep(b)"""
    outcome = feed(host, graph, frames, *(f"q.{name}" for name in handlers), in_order=True, **options)
    return outcome["a"], outcome["b"], *outcome.handlers.values()


def test_packets_wait_for_the_reply(stock):
    frames = [datagram(number=1), REPLY, datagram(number=2)]
    assert query(stock, frames, "queries", "responses", "length") == (
        [sent(1), sent(2)],
        [request()],
        "1",
        "1",
        "0",
    )


def test_addresses_that_need_no_request(stock):
    ethers = {"198.18.1.255": BROADCAST, "255.255.255.255": BROADCAST, "239.200.1.2": "01:00:5e:48:01:02"}
    frames = [datagram(to) for to in [*ethers, "0.0.0.0"]]
    assert query(stock, frames, "drops") == ([sent(0, to, ether) for to, ether in ethers.items()], [], "1")


def test_bad_replies_teach_nothing(bundled):
    bad = [
        REPLY[:41],
        put(REPLY, 21, b"\1"),
        put(REPLY, 15, b"\6"),
        put(REPLY, 18, b"\7"),
        put(REPLY, 22, b"\1"),
    ]
    assert query(bundled, [datagram(), *bad], "length") == ([], [request()], "1")


def test_the_table_can_be_written(stock):
    steps = [
        f"write q.insert {PEER} {PEER_ETHER}",
        "write q.insert 1.2.3.4 2:0:0:0:0:1",
        "write q.delete 1.2.3.4",
    ]
    frames, requests, table = query(stock, [datagram()], "table", first=steps)
    assert (frames, requests) == ([sent()], [])
    assert [line.split()[:3] for line in table.splitlines() if " 1 " in line] == [
        [PEER, "1", "02-00-00-00-00-07"]
    ]


def test_at_most_ten_requests_a_second(bundled):
    frames = [(SECOND + 7000 * i, datagram()) for i in range(140)]
    assert query(bundled, frames, "length", simtime=True) == ([], [request()] * 10, "140")


@pytest.mark.parametrize(
    ("arguments", "poll"), [("", request(PEER_ETHER)), (", BROADCAST_POLL true", request())]
)
def test_entries_are_polled_and_then_expire(bundled, arguments, poll):
    frames = [(SECOND, REPLY), *((seconds * SECOND, datagram(number=seconds)) for seconds in (59, 62, 302))]
    assert query(bundled, frames, arguments=arguments, simtime=True) == (
        [sent(59), sent(62)],
        [poll, request()],
    )


def test_packets_do_not_wait_for_ever(bundled):
    outcome = query(
        bundled, [datagram()], "count", "drops", arguments=", TIMEOUT 5s", then=["wait 7s"], simtime=True
    )
    assert outcome == ([], [request()], "0", "1")


@pytest.mark.parametrize(("limit", "kept"), [("CAPACITY 4", [3, 4]), ("ENTRY_PACKET_CAPACITY 2", [0, 1])])
def test_waiting_packets_are_bounded(stock, limit, kept):
    frames = [*(datagram(number=number) for number in range(5)), REPLY]
    assert query(stock, frames, arguments=f", {limit}")[0] == [*map(sent, kept)]


def test_a_scan_is_bounded_and_counted(bundled):
    scan = [datagram(f"10.0.{i >> 8}.{i & 255}") for i in range(1000)]
    frames, _, *counts = query(
        bundled, [*scan, datagram(), REPLY], "count", "length", "drops", arguments=", ENTRY_CAPACITY 100"
    )
    assert (frames, counts) == ([sent()], ["100", "99", "901"])


def test_a_shared_table(stock):
    more = (
        f"t :: ARPTable; Idle -> other :: ARPQuerier({ME}, {MY_ETHER}, TABLE t) -> Discard; Idle -> [1]other;"
    )
    steps = [f"write other.insert {PEER} {PEER_ETHER}"]
    assert query(stock, [datagram()], arguments=", TABLE t", more=more, first=steps) == ([sent()], [])


def test_one_name_stands_for_both_addresses(stock):
    graph = f"""AddressInfo(me {ME} {MY_ETHER}); src -> CheckIPHeader -> q :: ARPQuerier(me)
                -> t :: Tee -> Keep(a); Idle -> [1]q;
                t[1] -> ARPPrint(show, TIMESTAMP false) -> ARPResponder({PEER} me:eth) -> Keep(b)"""
    outcome = feed(stock, graph, [datagram()])
    assert (outcome["a"], outcome["b"]) == ([request()], [wire.arp(2, MY_ETHER, MY_ETHER, PEER, ME)[:42]])
    assert outcome.printed == {"show": [f"arp who-has {PEER} tell {ME}"]}


def test_the_longest_prefix_answers(stock):
    def asking(about):
        return wire.arp(1, BROADCAST, PEER_ETHER, PEER, about)

    proxy = "02:00:00:00:00:08"
    graph = f"""AddressInfo(me {ME} {MY_ETHER});
                src -> r :: ARPResponder(198.18.0.0/16 1.1.1.1 {proxy}, me) => Keep(a), Keep(b)"""
    steps = ["write r.remove 1.1.1.1", f"write r.add 2.2.2.0/24 {proxy}"]
    others = [asking("1.1.1.1"), REPLY, asking(ME)[:41]]
    answers = {ME: MY_ETHER, "198.18.9.9": proxy, "2.2.2.2": proxy}
    outcome = feed(stock, graph, [*map(asking, answers), *others], f"r.lookup {ME}", first=steps)
    assert outcome["a"] == [
        wire.arp(2, PEER_ETHER, ether, about, PEER)[:42] for about, ether in answers.items()
    ]
    assert (outcome["b"], *outcome.handlers.values()) == (others, "02-00-00-00-00-09")


def test_arp_print_finds_an_unmarked_message(bundled):
    outcome = feed(bundled, "src -> ARPPrint(show, ETHER true) -> Discard", [REPLY, sent(), REPLY[:30]])
    stations = "02-00-00-00-00-07 > 02-00-00-00-00-09"
    assert outcome.printed["show"] == [
        f"1.000000: {stations}: arp reply {PEER} is-at 02-00-00-00-00-07",
        f"1.002000: {stations}: truncated-arp (16)",
    ]


@pytest.mark.parametrize(
    ("element", "ports", "cause"),
    [
        (f"ARPQuerier({ME})", 2, "ETH: required argument is missing"),
        (f"ARPQuerier({ME}, {MY_ETHER}, TABLE it)", 2, "not ARPTable"),
        (f"ARPResponder({ME})", 1, "and one Ethernet address"),
        (f"ARPResponder({ME} nobody)", 1, "'nobody' is no IP address"),
    ],
)
def test_bad_arguments(bundled, element, ports, cause):
    assert cause in bundled.refusal(element, ports)
