"""The same captures, sent through the bundled driver and through the Click in $CLICK_PREFIX, give the same
packets, printed text and handler values. Where a case steers round something, docs/differences.md says why.

Every CheckIPHeader states CHECKSUM, whose default differs between Click and FastClick.
"""

import functools
import random
from dataclasses import dataclass, replace
from pathlib import Path
from signal import SIGABRT

import pytest

from . import traffic, wire
from .differential import PRELUDE, assert_same, feed, is_fastclick, is_plain_ethernet, shortest_last_fragment
from .patterns import pattern, samples

IP = "src -> Classifier(12/0800) -> Strip(14) -> CheckIPHeader(CHECKSUM true)"
WHOLE = f"{IP} -> IPClassifier(ip unfrag)"


@dataclass(frozen=True)
class Case:
    graph: str
    handlers: tuple[str, ...] = ()
    in_order: bool = False
    then: tuple[str, ...] = ("wait 10ms",)  # Script instructions for after the capture
    needs: str = ""  # a class that only one of the hosts has
    padded: bool = False  # each frame gains 1 to 32 zeros, up to a multiple of 32 bytes


def fan(element, count, name="out"):
    return f"{element} => " + ", ".join(f"Keep({name}{port})" for port in range(count))


def checks(protocol):
    graph = f"{IP} -> {fan(f'c :: Check{protocol}Header(DETAILS true)', 2)}"
    # Click's CheckICMPHeader does not clear its detailed counts at the start.
    return Case(graph, ("c.drops",) if protocol == "ICMP" else ("c.drops", "c.drop_details"))


SHORTHAND = [
    "dst tcp port www or https or 22",
    "udp domain and src 198.18.1.1 or 198.18.2.1",
    "fin ack",
    "icmp echo or icmp type timeexceeded or 13",
    "src net 198.18.2.0 mask 255.255.255.128 ? ssh : ftp",
    "src port & 1 == 1 and ip ttl 1 or 2",
    "dst 198.19.0.0/16",
    "src ether host 02:00:00:00:00:02 and not dst ether 02:00:00:01:00:01",
    "udp or 47",
    "transp[1] & 0xf0 > 16",
    "-",
]
ROUTES = (
    "198.18.1.254/32 0, 198.18.1.0/24 1, 198.18.2.128/25 198.18.2.9 1, 198.18/16 2, 224.0.0.0/3 1.2.3.4 0"
)

CASES = {
    "strip": Case(
        "src -> t :: Tee -> Strip(1) -> Unstrip(1) -> Keep(a); t[1] -> Truncate(30) -> Null -> Keep(b)"
    ),
    "queue": Case(
        "src -> q :: Queue(100000) -> p :: PullTee -> c :: Counter -> a :: AverageCounter -> Unqueue"
        " -> Keep(a); p[1] -> EtherEncap(0x88b5, 2:0:0:0:0:1, 2:0:0:0:0:2) -> Keep(b)",
        ("q.drops", "q.capacity", "c.count", "c.byte_count", "a.count", "a.byte_count"),
        then=("label drain", "wait 1ms", "goto drain $(gt $(q.length) 0)"),
    ),
    "print": Case("src -> Print(show) -> Print(show2, -1, CONTENTS ASCII, TIMESTAMP true) -> Discard"),
    "classifier": Case(
        "src -> "
        + fan("Classifier(12/0806 20/0001, 12/0800 !14/45, 12/08?0 23/10%f0, 36/00??%ff00, !12/08, -)", 6)
    ),
    "paint": Case(
        "src -> c :: Classifier(12/0806, 23/06, 23/11, -) => Paint(1), Paint(255), Paint(9), Paint(0) "
        f"-> t :: PaintTee(1) -> {fan('PaintSwitch', 2)}; t[1] -> s :: Switch(1) => Keep(never), Keep(copy)",
        ("s.switch",),
        in_order=True,
    ),
    "check ip": Case(
        "src -> Classifier(12/0800) -> "
        + fan("c :: CheckIPHeader(OFFSET 14, CHECKSUM true, DETAILS true, INTERFACES 198.18.1.254/24)", 2),
        ("c.drops", "c.drop_details"),
    ),
    "check ip without checksum": Case(
        "src -> Classifier(12/0800) -> Strip(14) -> "
        + fan("CheckIPHeader(CHECKSUM false, BADSRC 198.18.1.1, GOODDST 198.18.2.1)", 2)
    ),
    "check tcp": checks("TCP"),
    "check udp": checks("UDP"),
    "check icmp": checks("ICMP"),
    "set checksums": Case(
        f"{WHOLE} -> StoreIPAddress(198.18.9.9, 12) -> SetIPChecksum"
        " -> c :: IPClassifier(tcp, udp[4:2] > 7, -);"
        f"c[0] -> SetTCPChecksum(true) -> Keep(tcp); c[1] -> {fan('SetUDPChecksum', 2)}; c[2] -> Keep(other)"
    ),
    "addresses": Case(
        f"{IP} -> IPClassifier(src != 0.0.0.0 and ip len > 51) -> t :: Tee;"
        "t[0] -> GetIPAddress(12) -> StoreIPAddress(dst) -> Keep(a);"
        "t[1] -> StoreIPAddress(198.18.9.9, src) -> Keep(b);"
        "t[2] -> GetIPAddress(IP src) -> StoreIPAddress(16) -> Keep(c)"
    ),
    "ttl": Case(f"{IP} -> {fan('d :: DecIPTTL(MULTICAST false)', 2)}", ("d.drops",)),
    "options": Case(
        f"{IP} -> o :: IPGWOptions(198.18.1.254) -> Keep(good);"
        "o[1] -> ICMPError(198.18.1.254, parameterproblem) -> FixIPSrc(198.18.2.254) -> Keep(errors)",
        ("o.drops",),
    ),
    **{
        f"error {name}": Case(
            f"{IP} -> IPClassifier(not icmp or ip len > 39)"
            f" -> ICMPError(198.18.1.254, {rest}) -> FixIPSrc(198.18.2.254) -> Keep(a)"
        )
        for name, rest in {
            "needfrag": "unreachable, needfrag, PMTU 1280",
            "redirect": "redirect, host, BADADDRS 198.18.1.255 198.18.1.2, MTU 100",
            "expired": "11, SET_FIX_ANNO false",
        }.items()
    },
    "ping": Case(f"{WHOLE} -> {fan('ICMPPingResponder', 2)}"),
    "fragment": Case(f"{IP} -> {fan('f :: IPFragmenter(300)', 2)}", ("f.drops", "f.fragments")),
    "fragment and join": Case(f"{WHOLE} -> IPFragmenter(100) -> IPReassembler -> Keep(a)"),
    "shorthand": Case(
        "src -> Classifier(12/0800) -> CheckIPHeader(OFFSET 14, CHECKSUM true) -> IPClassifier(ip len > 51)"
        f" -> {fan('IPClassifier(' + ', '.join(SHORTHAND) + ')', len(SHORTHAND))}"
    ),
    "filter": Case(
        f"{IP} -> IPClassifier(ip len > 35) -> "
        + fan("IPFilter(deny src 198.18.1.2, 1 tcp && ack, drop ip frag, allow dst port < 1024, 2 icmp)", 3)
    ),
    **{
        table: Case(
            f"{IP} -> r :: {table}({ROUTES}); r[0], r[1] -> StoreIPAddress(16) -> Keep(a); r[2] -> Keep(b)",
            ("r.table", "r.lookup 198.18.2.200", "r.lookup 198.18.1.1", "r.lookup 9.9.9.9"),
            in_order=True,
        )
        for table in ("StaticIPLookup", "RadixIPLookup")
    },
    "ip print": Case(
        f"{IP} -> Paint(7) -> IPPrint(show) -> IPPrint(show2, CONTENTS hex, MAXLENGTH 70, TIMESTAMP false) "
        "-> IPPrint(show3, ID true, TTL true, TOS true, LENGTH true, PAINT true, SWAP false) "
        "-> IPClassifier(not tcp or tcp[12] 0x50) -> IPPrint(show4, PAYLOAD ascii) -> Discard"
    ),
    "arp print": Case(
        # The second Classifier passes the frames that hold a whole message.
        "src -> Classifier(12/0806) -> Classifier(41/00%80, 41/80%80) => m :: MarkIPHeader(14), m;"
        "m -> ARPPrint(show, ETHER true) -> Discard",
        in_order=True,
    ),
    "arp responder": Case(
        "src -> "
        + fan("r :: ARPResponder(198.18.0.0/16 2:0:0:0:0:9, 198.18.1.254 198.19.7.7 2:0:0:0:0:8)", 2),
        ("r.table", "r.lookup 198.18.1.254", "r.lookup 9.9.9.9"),
    ),
    "search": Case(
        'src -> Paint(0, 16) -> Paint(0, 17) -> s :: Search("\\<c612>") -> t :: Tee -> Keep(a);'
        't[1] -> Search("\\<00>", STRIP_AFTER false) -> UnstripAnno -> Keep(b); s[1] -> Keep(c)',
        needs="Search",
        padded=True,  # see test_search_past_the_end
    ),
}


generated = functools.cache(traffic.mixed)


def need(upstream, name):
    if upstream.run(f"Idle -> {name}(x) -> Discard", "-q").returncode != 0:
        pytest.skip(f"this host has no {name}")


def compare(bundled, upstream, case, frames):
    if case.needs:
        need(upstream, case.needs)
    if case.padded:
        frames = wire.read_capture(frames) if isinstance(frames, Path) else frames
        frames = [frame + bytes(32 - len(frame) % 32) for frame in frames]
    singly = False
    if is_fastclick(upstream):
        # Given longer batches, FastClick hangs or corrupts its heap in these two.
        singly = "IPFragmenter" in case.graph or "ARPResponder" in case.graph
        # FastClick words this handler in its own way.
        case = replace(case, handlers=tuple(name for name in case.handlers if name != "c.drop_details"))
    ours, theirs = (
        feed(host, case.graph, frames, *case.handlers, then=case.then, in_order=in_order)
        for host, in_order in ((bundled, case.in_order), (upstream, case.in_order or singly))
    )
    assert_same(ours, theirs)
    return ours


@pytest.mark.parametrize("name", CASES)
def test_generated_traffic(bundled, stock_upstream, name):
    for seed in range(3):
        outcome = compare(bundled, stock_upstream, CASES[name], generated(seed))
        assert outcome.packets or outcome.printed
        assert [output for output, packets in outcome.packets.items() if not packets] in ([], ["never"])


@pytest.mark.parametrize("name", CASES)
def test_real_traffic(bundled, stock_upstream, captures, name):
    readable = [path for path in sorted(captures.iterdir()) if is_plain_ethernet(path)]
    assert readable
    for path in readable:
        compare(bundled, stock_upstream, CASES[name], path)


@pytest.mark.parametrize("seed", range(20))
def test_generated_patterns(bundled, stock_upstream, seed):
    chance = random.Random(seed)
    frames = [traffic.framed(packet) for packet in samples(chance)]
    drawn = [", ".join(pattern(chance, branch % 4)[0] for _ in range(3)) for branch in range(10)]
    branches = [fan(f"IPClassifier({patterns}, -)", 4, f"{branch}-") for branch, patterns in enumerate(drawn)]
    # Click fails an assertion of its own while it compiles a few of them.
    usable = [
        b for b in branches if stock_upstream.run(f"{PRELUDE} Idle -> {b}", "-q").returncode != -SIGABRT
    ]
    assert len(usable) >= 8
    graph = f"{IP} -> t :: Tee;" + ";\n".join(f"t[{port}] -> {branch}" for port, branch in enumerate(usable))
    compare(bundled, stock_upstream, Case(graph), frames)


def test_search_past_the_end(bundled, stock_upstream):
    """With AVX2, FastClick searches whole blocks of 32 bytes, and so finds what lies past the end."""
    need(stock_upstream, "Search")
    graph = "src -> Truncate(20) -> s :: Search(ab) -> Keep(found); s[1] -> Keep(missed)"
    frames = [b"x" * 24 + b"ab" + b"x" * 40]
    missed, emptied = {"found": [], "missed": [b"x" * 20]}, {"found": [b""], "missed": []}
    assert feed(bundled, graph, frames).packets == missed
    in_blocks = stock_upstream.configuration_says("#define HAVE_AVX2 1")
    assert feed(stock_upstream, graph, frames).packets == (emptied if in_blocks else missed)


def test_reassembly(bundled, stock_upstream):
    frames, whole = traffic.shuffled_fragments(1, shortest=shortest_last_fragment(stock_upstream))
    case = Case("src -> CheckIPHeader(OFFSET 14, CHECKSUM true) -> IPReassembler -> Strip(14) -> Keep(a)")
    assert compare(bundled, stock_upstream, case, frames)["a"] == whole


def test_address_resolution(bundled, stock_upstream):
    """The requests are left out, since how many there are depends on how fast the host runs."""
    replies = [
        wire.arp(2, traffic.STATIONS[0], f"02:00:00:00:01:0{i}", host, "198.18.1.254")
        for i, host in enumerate([*traffic.HOSTS, "127.0.0.1"])
    ]
    graph = """src -> c :: Classifier(12/0800, 12/0806 20/0002) -> Strip(14) -> CheckIPHeader(CHECKSUM true)
               -> q :: ARPQuerier(198.18.1.254/24, 2:0:0:0:0:9) -> Keep(a); c[1] -> [1]q[1] -> Discard"""
    case = Case(graph, ("q.count", "q.length", "q.responses", "q.drops", "q.broadcast"), in_order=True)
    assert compare(bundled, stock_upstream, case, traffic.mixed(4) + replies).handlers["q.length"] == "0"
