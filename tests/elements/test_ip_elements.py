"""The standard IP elements. Tests that take `stock` run upstream too."""

import ipaddress
import random
import socket
import struct

import pytest

from . import traffic, wire
from .differential import feed, is_fastclick, shortest_last_fragment
from .traffic import fragment, mended, put, with_options
from .wire import CLIENT, SERVER

CHECKED = "src -> CheckIPHeader(CHECKSUM true)"
ROUTER = "198.18.1.254"
TCP, UDP = wire.tcp(CLIENT, SERVER, wire.SYN, b"hello"), wire.udp(CLIENT, SERVER, b"hello")
PING = wire.icmp(CLIENT[0], SERVER[0], 8, 7)
LONG = wire.udp(CLIENT, SERVER, bytes(range(92)))


def split(host, element, packets, *handlers, **options):
    """What leaves by outputs 0 and 1, and the handlers' values."""
    names = [f"it.{name}" for name in handlers]
    outcome = feed(host, f"{CHECKED} -> it :: {element} => Keep(a), Keep(b)", packets, *names, **options)
    return outcome["a"], outcome["b"], *outcome.handlers.values()


def through(host, elements, packets):
    return feed(host, f"{CHECKED} -> {elements} -> Keep(a)", packets)["a"]


@pytest.mark.parametrize(
    ("protocol", "good", "bad"),
    [
        (
            "TCP",
            [TCP],
            [UDP, mended(TCP[:39]), put(TCP, 32, b"\x40"), put(TCP, 32, b"\x70"), put(TCP, 41, b"?")],
        ),
        (
            "UDP",
            [UDP, put(UDP, 26, bytes(2))],
            [TCP, mended(UDP[:-1]), put(UDP, 25, b"\7"), put(UDP, 29, b"?")],
        ),
        (
            "ICMP",
            [PING, wire.icmp(*SERVER[:1] * 2, 3, 0, UDP[:28]), wire.icmp(*SERVER[:1] * 2, 13, 0, bytes(12))],
            [
                TCP,
                wire.icmp(*SERVER[:1] * 2, 3, 0, UDP[:27]),
                wire.icmp(*SERVER[:1] * 2, 13),
                put(PING, 29, b"?"),
            ],
        ),
    ],
)
def test_transport_checks(stock, protocol, good, bad):
    assert split(stock, f"Check{protocol}Header", bad + good, "drops") == (good, bad, str(len(bad)))


def test_the_older_form_of_check_ip_header(bundled):
    packets = [b"??" + wire.udp((source, 1), SERVER) for source in (ROUTER, "0.0.0.0", CLIENT[0])]
    assert feed(bundled, f"src -> CheckIPHeader({ROUTER}, 2) -> Keep(a)", packets)["a"] == packets[2:]


def test_checksums_are_set(stock):
    assert feed(stock, "src -> MarkIPHeader -> SetIPChecksum -> Keep(a)", [put(TCP, 10, b"??")])["a"] == [TCP]
    damaged = [put(TCP, 36, b"??"), put(TCP, 32, b"\x10"), mended(TCP[:30])]
    assert through(stock, "SetTCPChecksum(FIXOFF true)", damaged) == [TCP, TCP]
    unfit = [fragment(LONG, 0, 16), mended(UDP[:-1])]
    assert split(stock, "SetUDPChecksum", [put(UDP, 26, b"??"), *unfit]) == ([UDP], unfit)


def test_checksums_in_corner_cases(bundled):
    zero_sum = wire.udp(CLIENT, SERVER, wire.udp(CLIENT, SERVER, bytes(2))[26:28])
    assert zero_sum[26:28] == b"\xff\xff"
    assert through(bundled, "SetUDPChecksum", [put(zero_sum, 26, b"??")]) == [zero_sum]
    piece = fragment(wire.tcp(CLIENT, SERVER, 0, bytes(99)), 24, 64)
    assert through(bundled, "SetTCPChecksum", [piece]) == [piece]
    # The pseudo-header has the final destination, wherever on its route the packet is.
    hop, end = socket.inet_aton(ROUTER), socket.inet_aton(SERVER[0])
    routed = [
        with_options(put(TCP, 16, hop), b"\x83\7\4" + end + b"\0"),
        with_options(TCP, b"\x83\7\10" + hop + b"\0"),
    ]
    assert through(bundled, "CheckTCPHeader", routed) == routed


def test_stored_addresses_keep_checksums_right(stock):
    moved = (ROUTER, CLIENT[1])
    assert through(stock, f"StoreIPAddress({ROUTER}, src)", [TCP, UDP, put(UDP, 26, bytes(2))]) == [
        wire.tcp(moved, SERVER, wire.SYN, b"hello"),
        wire.udp(moved, SERVER, b"hello"),
        put(wire.udp(moved, SERVER, b"hello"), 26, bytes(2)),
    ]
    for get in ("GetIPAddress(12)", "GetIPAddress(IP src)"):
        assert through(stock, f"{get} -> StoreIPAddress(40)", [TCP]) == [put(TCP, 40, TCP[12:16])]


def test_an_address_is_not_stored_past_the_end(bundled):
    assert split(bundled, "StoreIPAddress(0.0.0.0, 41)", [TCP, UDP]) == ([TCP[:41] + bytes(4)], [UDP])


def test_time_to_live(stock):
    def packet(ttl, to=SERVER):
        return wire.udp(CLIENT, to, ttl=ttl)

    group = packet(1, ("224.0.0.5", 1))
    given = [*map(packet, range(256)), group]
    expected = [*map(packet, range(1, 255)), group], given[:2], "2"
    assert split(stock, "DecIPTTL(MULTICAST false)", given, "drops") == expected
    assert through(stock, "DecIPTTL(ACTIVE false)", given) == given


def test_record_route_and_parameter_problems(stock):
    full, bad = with_options(UDP, bytes([7, 7, 8, 1, 2, 3, 4, 0])), with_options(UDP, bytes([1, 7, 9, 4]))
    graph = f"{CHECKED} -> IPGWOptions({ROUTER}) => Keep(a), (input -> ICMPError({ROUTER}, 12) -> Keep(b))"
    outcome = feed(stock, graph, [UDP, with_options(UDP, bytes([7, 7, 4, 0, 0, 0, 0, 0])), full, bad])
    assert outcome["a"] == [UDP, with_options(UDP, bytes([7, 7, 8, 198, 18, 1, 254, 0])), full]
    assert [(error[20], error[24], error[28:]) for error in outcome["b"]] == [(12, 22, bad)]


def test_timestamp_option(bundled):
    def stamped(pointer, flags, body):
        return with_options(UDP, bytes([68, 4 + len(body), pointer, flags]) + body)

    mine, other, stranger = map(socket.inet_aton, (ROUTER, "198.18.2.254", "198.18.9.9"))
    now = (10**12 % 86_400_000).to_bytes(4)
    pairs = [
        (stamped(5, 0, bytes(8)), stamped(9, 0, now + bytes(4))),
        (stamped(5, 1, bytes(8)), stamped(13, 1, mine + now)),
        (stamped(5, 3, other + bytes(4)), stamped(13, 3, other + now)),
        (stamped(5, 3, stranger + bytes(4)), stamped(5, 3, stranger + bytes(4))),
        (stamped(9, 0x20, bytes(4)), stamped(9, 0x30, bytes(4))),
    ]
    bad = [
        stamped(9, 0xF0, bytes(4)),
        stamped(5, 2, bytes(8)),
        stamped(4, 0, bytes(4)),
        stamped(5, 1, bytes(4)),
    ]
    given = [(1, packet) for packet in [before for before, _ in pairs] + bad]
    element = f"IPGWOptions({ROUTER}, 198.18.2.254)"
    assert split(bundled, element, given, simtime=True) == ([after for _, after in pairs], bad)


def error_about(packet, kind, code, rest=bytes(4), source=ROUTER, options=b""):
    message = bytes([kind, code, 0, 0]) + rest + packet
    error = wire.ip(source, CLIENT[0], 1, put(message, 2, wire.checksum(message).to_bytes(2)), ttl=200)
    return with_options(put(error, 4, b"\0\1"), options)


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        (f"ICMPError({ROUTER}, timeexceeded, reassembly)", error_about(LONG, 11, 1)),
        (f"ICMPError({ROUTER}, unreachable, port, MTU 60)", error_about(LONG[:32], 3, 3)),
        (f"ICMPError({ROUTER}, 3, needfrag, PMTU 1280)", error_about(LONG, 3, 4, b"\0\0\5\0")),
        (f"ICMPError({ROUTER}, redirect, host)", error_about(LONG, 5, 1, LONG[16:20])),
        (
            f"ICMPError({ROUTER}, 4) -> FixIPSrc(1.2.3.4) -> FixIPSrc(5.6.7.8)",
            error_about(LONG, 4, 0, source="1.2.3.4"),
        ),
        (f"ICMPError({ROUTER}, 4, SET_FIX_ANNO false) -> FixIPSrc(1.2.3.4)", error_about(LONG, 4, 0)),
    ],
    ids=range(6),
)
def test_icmp_errors(stock, elements, expected):
    assert through(stock, elements, [LONG]) == [expected]


def test_what_gets_no_icmp_error(stock):
    sources, targets = ["0.0.0.0", "127.0.0.1", "224.0.0.1", "198.18.1.255"], ["224.0.0.1", "255.255.255.255"]
    silent = [wire.udp((host, 1), SERVER) for host in sources] + [
        wire.udp(CLIENT, (host, 1)) for host in targets
    ]
    silent += [fragment(LONG, 8), wire.icmp(CLIENT[0], SERVER[0], 11, 0, UDP)]
    element = f"ICMPError({ROUTER}, 11, BADADDRS 198.18.1.255)"
    assert through(stock, element, [*silent, PING]) == [error_about(PING, 11, 0)]


def test_an_error_goes_back_along_a_source_route(stock):
    routed = with_options(UDP, bytes([137, 15, 12, *[1] * 4, *[2] * 4, *[3] * 4, 0]))
    back = bytes([137, 11, 4, *[2] * 4, *[1] * 4, 0])
    assert through(stock, f"ICMPError({ROUTER}, 11)", [routed]) == [error_about(routed, 11, 0, options=back)]
    assert through(stock, f"ICMPError({ROUTER}, redirect)", [routed]) == []


def test_pings_are_answered(stock):
    empty = wire.icmp(CLIENT[0], SERVER[0], 8, 0, b"")
    replies = [wire.icmp(SERVER[0], CLIENT[0], 0, *rest, ttl=255) for rest in ((7,), (0, b""))]
    assert split(stock, "ICMPPingResponder", [PING, UDP, empty, replies[0]]) == (replies, [UDP, replies[0]])


def test_fragmenting(stock):
    forbidden = wire.udp(CLIENT, SERVER, bytes(99), fragment=0x4000)
    pieces = [fragment(LONG, *span) for span in ((0, 40), (40, 80), (80,), (16, 56), (56, 72))]
    given = [UDP, LONG, forbidden, fragment(LONG, 16, 72)]
    # Given longer batches, FastClick's IPFragmenter corrupts its heap.
    assert split(stock, "IPFragmenter(63)", given, "fragments", "drops", in_order=is_fastclick(stock)) == (
        [UDP, *pieces],
        [forbidden],
        "5",
        "1",
    )


def test_only_some_options_are_copied_to_fragments(stock):
    options = bytes([7, 3, 4, 148, 3, 0, 1, 0])
    assert through(stock, "IPFragmenter(84)", [with_options(LONG, options)]) == [
        with_options(fragment(LONG, 0, 56), options),
        with_options(fragment(LONG, 56), bytes([148, 3, 0, 0])),
    ]


def test_fragmenting_despite_df_and_with_no_room(bundled):
    crowded = with_options(LONG, bytes([1] * 40))
    given = [mended(put(LONG, 6, b"\x40")), crowded]
    pieces = [fragment(LONG, *span) for span in ((0, 40), (40, 80), (80,))]
    assert split(bundled, "IPFragmenter(63, HONOR_DF false)", given) == (pieces, [crowded])


def test_reassembly_in_any_order(stock):
    frames, whole = traffic.shuffled_fragments(0, shortest=shortest_last_fragment(stock))
    outcome = feed(stock, "src -> CheckIPHeader(OFFSET 14) -> IPReassembler -> Keep(a)", frames)
    assert outcome["a"] == [traffic.framed(packet) for packet in whole]


@pytest.mark.parametrize("size", [1, 7, 8])
def test_a_short_last_fragment_that_comes_early(stock, size):
    """Once it has the last fragment, FastClick frees any other that ends within 7 bytes of the end."""
    whole = wire.udp(CLIENT, SERVER, bytes(8 + size))
    lost = is_fastclick(stock) and size < 8
    assert through(stock, "IPReassembler", [fragment(whole, 16), fragment(whole, 0, 16)]) == (
        [] if lost else [whole]
    )


def test_overlaps_and_contradictions(bundled):
    other = put(LONG, 20, b"x" * 100)
    beyond = mended(put(fragment(LONG, 0, 8), 6, b"\x20\x20"))
    too_long = mended(put(fragment(LONG, 0, 8), 6, b"\x1f\xfe"))
    bad = [beyond, too_long, fragment(LONG[:60], 8), fragment(LONG, 0, 11), fragment(LONG, 8, 8)]
    given = [fragment(LONG, 16), *bad, fragment(other, 8, 24), fragment(LONG, 0, 8)]
    assert split(bundled, "IPReassembler", given, "drops", "memory") == (
        [put(LONG, 28, b"x" * 16)],
        [],
        "5",
        "0",
    )


def test_a_reassembled_packet_notes_its_longest_fragment(stock):
    graph = f"{CHECKED} -> IPReassembler(MAX_MTU_ANNO 20) -> Print(show, 0, PRINTANNO true) -> Discard"
    (line,) = feed(stock, graph, [fragment(LONG, 0, 24), fragment(LONG, 24)]).printed["show"]
    assert struct.unpack_from("H", bytes.fromhex(line.split("| ")[1]), 20) == (96,)


def test_incomplete_datagrams_are_given_up(bundled):
    given = [fragment(LONG, 0, 8), fragment(LONG, 16, 24)]
    rest = fragment(put(LONG, 28, bytes(8)), 0, 24)
    dump = "198.18.1.1 > 198.18.2.1 proto 17 id 0: 0-8 16-24"
    assert split(bundled, "IPReassembler", given, "dump", then=["wait 29s"], simtime=True) == ([], [], dump)
    assert split(bundled, "IPReassembler", given, "failures", then=["wait 32s"], simtime=True) == (
        [],
        [rest],
        "1",
    )
    # A capture that is read at full speed has only its timestamps to tell the time.
    assert split(bundled, "IPReassembler", [*given, (40_000_000, fragment(LONG, 8))], "count") == (
        [],
        [rest],
        "1",
    )


def test_a_flood_of_fragments_takes_bounded_memory(bundled):
    flood = [mended(put(fragment(LONG, 0, 8), 4, struct.pack("!HH", i, 0x2000 + i))) for i in range(1, 3000)]
    graph = f"{CHECKED} -> it :: IPReassembler(HIMEM 100000) -> Keep(a)"
    handlers = "it.memory", "it.count", "it.failures"
    outcome = feed(bundled, graph, [*flood, fragment(LONG, 0, 8), fragment(LONG, 8)], *handlers)
    memory, count, failures = map(int, outcome.handlers.values())
    assert (outcome["a"], count + failures) == ([LONG], len(flood))
    assert 0 < memory <= 100000


@pytest.mark.parametrize("table", ["StaticIPLookup", "RadixIPLookup"])
def test_routing(stock, table):
    routes = "198.18/16 1.1.1.1 1, 198.18.2.0/24 0, 198.18.2.1/32 - 1"
    graph = f"{CHECKED} -> r :: {table}({routes}) => Keep(a), (input -> StoreIPAddress(dst) -> Keep(b))"
    a, b, c, lost, gateway = (
        wire.udp(CLIENT, (host, 1))
        for host in ["198.18.2.2", "198.18.2.1", "198.18.3.1", "9.9.9.9", "1.1.1.1"]
    )
    outcome = feed(stock, graph, [a, b, c, lost], "r.lookup 198.18.0.1", "r.lookup 9.9.9.9", "r.table")
    assert (outcome["a"], outcome["b"]) == ([a], [b, gateway])
    listing = "198.18.0.0/16\t\t1.1.1.1\t\t1\n198.18.2.0/24\t\t-\t\t0\n198.18.2.1/32\t\t-\t\t1"
    assert list(outcome.handlers.values()) == ["1 1.1.1.1", "-1", listing]


def test_route_changes_are_all_or_nothing(bundled):
    steps = [
        "write r.add 1.0.0.0/8 9.9.9.9 0",
        'writeq r.ctrl "set 1.0.0.0/8 9.9.9.9 0\\nadd 2.0.0.0/8 0\\nremove 1.0.0.0/8\\nremove 3.0.0.0/8"',
        "write r.remove 1.0.0.0/8 9.9.9.9 0",
        'writeq r.ctrl "add 4.0.0.0/8 0\\r\\n\\nset 4.0.0.0/8 8.8.8.8 0"',
    ]
    outcome = feed(bundled, "src -> r :: RadixIPLookup(1.0.0.0/8 0) -> Discard", [], "r.table", first=steps)
    assert outcome.handlers["r.table"].split() == ["1.0.0.0/8", "-", "0", "4.0.0.0/8", "8.8.8.8", "0"]
    assert "1.0.0.0/8 has a route already" in outcome.messages
    assert "there is no route '3.0.0.0/8'" in outcome.messages


@pytest.mark.parametrize("seed", range(3))
def test_routes_come_and_go(bundled, seed):
    chance, routes, steps, expected = random.Random(seed), {}, [], []

    def address():
        return ipaddress.ip_address(0xC6120000 ^ chance.getrandbits(3) << chance.randrange(30))

    for step in range(1, 600):
        if routes and chance.random() < (0.3 if step < 300 else 0.7):
            del routes[network := chance.choice([*routes])]
            steps.append(f"write r.remove {network}")
        else:
            routes[network := ipaddress.ip_network((address(), chance.randrange(33)), strict=False)] = step
            steps.append(f"write r.set {network} {ipaddress.ip_address(step)} 0")
        for asked in (address(), network[0], network[-1]):
            best = max((n for n in routes if asked in n), key=lambda n: n.prefixlen, default=None)
            expected.append(f"0 {ipaddress.ip_address(routes[best])}" if best else "-1")
            steps.append(f"print r.lookup {asked}")
    result = bundled.run(f"Idle -> r :: RadixIPLookup -> Discard; DriverManager({', '.join(steps)})")
    assert (result.stdout.splitlines(), result.stderr) == (expected, "")


def test_ip_print(stock):
    unreachable = put(wire.icmp(SERVER[0], CLIENT[0], 3, 0, UDP), 21, b"\3")
    packets = [
        TCP,
        UDP,
        PING,
        unreachable,
        fragment(LONG, 8, 16),
        mended(TCP[:30]),
        wire.ip(ROUTER, ROUTER, 47, b""),
    ]
    graph = f"""{CHECKED} -> IPPrint(show, TIMESTAMP false) -> IPClassifier(unfrag and udp)
                -> IPPrint(show2, TTL true, LENGTH true, PAYLOAD ascii) -> IPPrint(OUTFILE out.txt)
                -> Discard"""
    assert feed(stock, graph, packets).printed == {
        "show": [
            "198.18.1.1.5000 > 198.18.2.1.80: S 0:6(6,45,45) win 0",
            "198.18.1.1.5000 > 198.18.2.1.80: udp 13",
            "198.18.1.1 > 198.18.2.1: icmp echo (7, 0)",
            "198.18.2.1 > 198.18.1.1: icmp 198.18.2.1 unreachable port udp/80",
            "198.18.1.1 > 198.18.2.1: udp (frag 0:8@8+)",
            "198.18.1.1.5000 > 198.18.2.1.80: truncated-tcp",
            "198.18.1.254 > 198.18.1.254: ip-proto-47",
        ],
        "show2": ["1.001000: ttl 64 length 33 198.18.1.1.5000 > 198.18.2.1.80: udp 13\n  hello"],
    }
    assert (stock.folder / "out.txt").read_text() == "1.001000: 198.18.1.1.5000 > 198.18.2.1.80: udp 13\n"


HEADER_READERS = [
    *[
        "CheckIPHeader",
        "CheckTCPHeader",
        "CheckUDPHeader",
        "CheckICMPHeader",
        "DecIPTTL",
        "ICMPPingResponder",
    ],
    *["SetIPChecksum", "SetTCPChecksum(true)", "SetUDPChecksum", "GetIPAddress(IP dst)", "GetIPAddress(16)"],
    *[f"StoreIPAddress({ROUTER}, src)", f"IPGWOptions({ROUTER})", f"ICMPError({ROUTER}, 3)", "IPReassembler"],
    *[
        f"Paint(1, FIX_IP_SRC) -> FixIPSrc({ROUTER})",
        "IPFragmenter(48)",
        "IPPrint(PAYLOAD hex, OUTFILE /dev/null)",
    ],
    *["IPClassifier(tcp win 1 or ip[40:4] > 0 or ether host 1:2:3:4:5:6)", "ARPPrint(OUTFILE /dev/null)"],
]


@pytest.mark.parametrize(
    "before",
    [
        "Strip(14)",
        "MarkIPHeader(14)",
        "MarkIPHeader(14) -> Strip(40)",
        *(f"CheckIPHeader(14) -> Truncate({length})" for length in (10, 30, 36, 45)),
    ],
)
def test_no_packet_harms_an_element_or_its_clones(bundled, before):
    """Marks that are missing, unchecked, or outside the packet. `make sanitize` makes this test sharper."""
    chance = random.Random(0)
    frames = traffic.mixed(9, 400)
    for _ in range(400):
        kind, size = chance.choice([7, 68, 131]), chance.randrange(2, 13)
        options = bytes([kind, size, chance.randrange(14), chance.randrange(4)]) + chance.randbytes(8)
        frames.append(traffic.framed(with_options(traffic.datagram(chance), options)))
    branches = "".join(
        f"t[{port + 1}] -> {element} -> Discard;" for port, element in enumerate(HEADER_READERS)
    )
    graph = (
        f"src -> {before} -> t :: Tee -> Keep(first); {branches} t[{len(HEADER_READERS) + 1}] -> Keep(last)"
    )
    outcome = feed(bundled, graph, frames)
    assert outcome["last"] == outcome["first"] != []


@pytest.mark.parametrize(
    ("element", "cause"),
    [
        ("CheckTCPHeader(OFFSET 1)", "unsupported keyword OFFSET"),
        ("GetIPAddress(16, IP dst)", "give either OFFSET or IP"),
        ("GetIPAddress(IP both)", "expected src or dst"),
        ("GetIPAddress(16, 38)", "40 to 47 belong to the chain"),
        ("StoreIPAddress(source)", "OFFSET: expected a number"),
        ("IPFragmenter(7)", "MTU: expected"),
        (f"ICMPError({ROUTER}, echo)", "8 is not a type of ICMP error"),
        (f"ICMPError({ROUTER}, redirect, needfrag)", "CODE: expected"),
        ("IPPrint(CONTENTS hex, PAYLOAD hex)", "not both"),
        ("IPPrint(OUTFILE no/such/file)", "cannot write no/such/file"),
        ("RadixIPLookup(1.0.0.0/8 1)", "route '1.0.0.0/8 1': output 1 is not connected"),
        ("StaticIPLookup(1.0.0.0/255.0.255.0 0)", "ones followed by zeros"),
        ("StaticIPLookup(1.0.0.0/8)", "expected ADDRESS/LENGTH [GATEWAY] OUTPUT"),
    ],
)
def test_bad_arguments(bundled, element, cause):
    said = bundled.refusal(element, ports=1)
    assert said.startswith("graph.click:2: it :: ")
    assert cause in said
