"""The rewriters, their mappers and their helpers in real graphs, and against an upstream host's own."""

import random
import re
import struct

import pytest

from .hosts import Wait
from .wire import ACK, CLIENT, FIN, PUBLIC, RST, SERVER, STRANGER, SYN, icmp, tcp, udp

OUT, IN = 0, 1
HIDE = f"pattern {PUBLIC} 1024-65535# - - 0 1"
ROUTER = "198.19.0.1"
FTP, FTP_DATA = (SERVER[0], 21), (SERVER[0], 20)
CLASSES = re.compile(r"\b(\w+Rewriter|IPRewriterPatterns|\w+Mapper)\b")


def ours(graph):
    """With the class names that mean Flowkeel's elements on every host."""
    return CLASSES.sub(r"Flowkeel\1", graph)


def play(host, graph, steps, *handlers):
    return host.play(ours(graph), steps, *handlers, before="CheckIPHeader")


def client(number):
    return (f"198.18.{number // 250}.{number % 250 + 1}", 5000)


def destinations(packets):
    return [packet[19] for packet in packets]


def errors_beside(rewriter, unmatched="Discard"):
    """Errors go to ICMPRewriter, and all else to the rewriter `rw`."""
    return f"""{{ rw :: {rewriter};
        input[0] -> a :: Classifier(!9/01, 20/00%f7, -); a[0], a[1] -> [0]rw[0] -> [0]output;
        input[1] -> b :: Classifier(!9/01, 20/00%f7, -); b[0], b[1] -> [1]rw[1] -> [1]output;
        a[2] -> ICMPRewriter(rw) -> [0]output;
        b[2] -> errors :: ICMPRewriter(rw) -> [1]output; errors[1] -> {unmatched} }}"""


TWO_SHARING = """{{ {};
    input[0] -> kind :: Classifier(9/06, -); input[1] -> reply :: Classifier(9/06, -);
    kind[0] -> [0]t; kind[1] -> [0]u; reply[0] -> [1]t; reply[1] -> [1]u;
    t[0] -> [0]output; u[0] -> [0]output; t[1] -> [1]output; u[1] -> [1]output }}"""
NAMED = TWO_SHARING.format(
    f"AddressInfo(me {PUBLIC}); IPRewriterPatterns(p me 1024-1100# - -);"
    "t :: TCPRewriter(pattern p 0 1, drop); u :: UDPRewriter(pattern p 0 1, pass 1)"
)
FTP_GATEWAY = f"""{{ rw :: IPRewriter({HIDE}, drop);
    input[0] -> port :: Classifier(22/0015, -); port[0] -> ftp :: FTPPortMapper(rw, rw, 0) -> [0]rw;
    port[1] -> [0]rw[0] -> [0]output; input[1] -> [1]rw[1] -> [1]output }}"""


def test_rewriters_that_share_a_pattern_take_its_ports_in_one_sequence(host):
    steps = [(OUT, udp(CLIENT, SERVER)), (OUT, tcp(CLIENT, SERVER, SYN)), (OUT, udp(CLIENT, STRANGER))]
    assert play(host, NAMED, steps).outputs[OUT] == [
        udp((PUBLIC, 1024), SERVER),
        tcp((PUBLIC, 1025), SERVER, SYN),
        udp((PUBLIC, 1026), STRANGER),
    ]


def test_a_compound_uses_its_own_pattern_before_another_of_that_name(host):
    graph = """{ IPRewriterPatterns(p - - 198.18.2.8 -);
        input[0] -> { IPRewriterPatterns(p - - 198.18.2.9 -);
                      input -> IPRewriter(pattern p 0 0) -> output } -> [0]output;
        input[1] -> IPRewriter(pattern p 0 0) -> [1]output }"""
    result = play(host, graph, [(port, udp(CLIENT, SERVER)) for port in (0, 1)])
    assert list(map(destinations, result.outputs)) == [[9], [8]]


def test_round_robin_passes_over_a_pattern_with_no_free_port(host):
    graph = f"""IPRewriter(LB, drop);
        LB :: RoundRobinIPMapper(- - 198.18.2.7 - 0 1, {PUBLIC} 9 198.18.2.8 - 0 1, - - 198.18.2.9 - 0 1)"""
    steps = [(OUT, udp(client(number), SERVER)) for number in (0, 1, 1, 2, 3, 4, 5)]
    result = play(host, graph, [*steps, (IN, udp(("198.18.2.8", 80), (PUBLIC, 9)))])
    assert destinations(result.outputs[OUT]) == [7, 8, 8, 9, 7, 9, 7]
    assert result.outputs[IN] == [udp(SERVER, client(1))]


def test_source_hashing_spreads_hosts_and_moves_only_those_of_a_removed_server(host):
    def servers(*numbers):
        patterns = ", ".join(f"- - 198.18.9.{number} - 0 1 {number}" for number in numbers)
        steps = [(OUT, udp(client(number), peer)) for peer in (SERVER, STRANGER) for number in range(400)]
        result = play(host, f"IPRewriter(m, drop); m :: SourceIPHashMapper(128 0xbeef, {patterns})", steps)
        chosen = destinations(result.outputs[OUT])
        assert chosen[:400] == chosen[400:]
        return chosen[:400]

    four, three = servers(1, 2, 3, 4), servers(4, 1, 2)
    assert all(60 < four.count(number) < 140 for number in (1, 2, 3, 4))
    assert all(before in (3, after) for before, after in zip(four, three, strict=True))


def test_tables_list_both_directions(host):
    steps = [(OUT, udp(CLIENT, SERVER)), (OUT, tcp(CLIENT, SERVER, SYN))]
    result = play(
        host, f"IPRewriter({HIDE}, drop, UDP_TIMEOUT 1h)", steps, "tcp_table", "udp_table", "capacity"
    )
    assert result.handlers["tcp_table"].splitlines() == [
        "(198.18.1.1, 5000, 198.18.2.1, 80) => (198.18.2.254, 1025, 198.18.2.1, 80) [*0 1] i0 exp300",
        "(198.18.2.1, 80, 198.18.2.254, 1025) => (198.18.2.1, 80, 198.18.1.1, 5000) [0 *1] i0 exp300",
    ]
    assert result.handlers["udp_table"].endswith("198.18.1.1, 5000) [0 *1] i0 exp3600")
    assert result.handlers["capacity"] == "262144"


def test_lookup_and_a_lowered_capacity(host):
    def source(number):
        return f"InfiniteSource(\\<{tcp(client(number), SERVER, SYN).hex()}>, LIMIT 1, STOP true)"

    result = host.run(
        ours(f"""rw :: TCPRewriter(pattern {PUBLIC} 7 - - 0 0, keep 0 0, MAPPING_CAPACITY 9) -> Discard;
        {source(0)} -> [0]rw; {source(1)} -> [1]rw; {source(2)} -> [1]rw;
        DriverManager(pause, pause, pause,
                      print $(rw.lookup 198.18.0.1 5000 198.18.2.1 www),
                      print $(rw.lookup 198.18.2.1 80 {PUBLIC} 7), print "[$(rw.lookup 0.0.0.1 1 0.0.0.1 1)]",
                      write rw.capacity 10, print $(rw.capacity) $(rw.size),
                      write rw.capacity 1, print $(rw.capacity) $(rw.size), stop)""")
    )
    assert result.stdout.splitlines() == [
        f"{PUBLIC} 7 198.18.2.1 80",
        "198.18.2.1 80 198.18.0.1 5000",
        "[]",
        "9 3",
        "1 1",
    ]
    assert "from 0 to 9" in result.stderr


def test_a_full_table_evicts_what_would_time_out_first_once_its_guarantee_is_over(host):
    rewriters = """t :: TCPRewriter(keep 0 1, drop, MAPPING_CAPACITY u, TCP_NODATA_TIMEOUT 1h);
                    u :: UDPRewriter(keep 0 1, drop, MAPPING_CAPACITY 2, GUARANTEE 10s)"""
    segment, first, second = tcp(CLIENT, SERVER, SYN), udp(client(1), SERVER), udp(client(2), SERVER)
    replies = [tcp(SERVER, CLIENT, ACK), udp(SERVER, client(1)), udp(SERVER, client(2))]
    steps = [(OUT, segment), (OUT, first), Wait(4), (OUT, second), Wait(7), (OUT, second)]
    steps += [(IN, reply) for reply in replies]
    result = play(host, TWO_SHARING.format(rewriters), steps, "u.mapping_failures", "t.size", "t.table_size")
    assert result.outputs == [[segment, first, second], [replies[0], replies[2]]]
    assert list(result.handlers.values()) == ["1", "2", "1"]


@pytest.mark.parametrize(
    ("ways", "lasts"),
    [((OUT, IN), False), ((OUT,) * 4, False), ((OUT, IN, IN), True), ((OUT,) * 4 + (IN,), True)],
)
@pytest.mark.parametrize(
    "element",
    [
        "IPRewriter(keep 0 1, drop, UDP_TIMEOUT 10, UDP_STREAMING_TIMEOUT 1min, REAP_INTERVAL 1)",
        "UDPRewriter(keep 0 1, drop, TIMEOUT 10, STREAMING_TIMEOUT 1min)",
    ],
)
def test_only_a_streaming_flow_gets_the_streaming_timeout(host, element, ways, lasts):
    packets = [udp(CLIENT, SERVER), udp(SERVER, CLIENT)]
    result = play(host, element, [*((way, packets[way]) for way in ways), Wait(30), (IN, packets[IN])])
    assert len(result.outputs[IN]) == ways.count(IN) + lasts


def test_a_guarantee_outlasts_a_shorter_timeout(host):
    reply = (IN, icmp(SERVER[0], CLIENT[0], 0, 3))
    steps = [(OUT, icmp(CLIENT[0], SERVER[0], 8, 3)), Wait(7), reply, Wait(9), reply]
    assert len(play(host, "ICMPPingRewriter(keep 0 1, drop, TIMEOUT 1, GUARANTEE 8)", steps).outputs[IN]) == 1


def test_a_ping_with_identifier_zero_lets_no_request_in(host):
    steps = [(OUT, icmp(CLIENT[0], SERVER[0], 8)), *((IN, icmp(SERVER[0], PUBLIC, kind)) for kind in (8, 0))]
    steps += [(OUT, icmp(CLIENT[0], SERVER[0], 0, 5)), (OUT, udp(CLIENT, SERVER))]
    result = play(host, f"ICMPPingRewriter(pattern {PUBLIC} 0-9# - 80 0 1, drop)", steps, "drops")
    assert result.outputs == [[icmp(PUBLIC, SERVER[0], 8)], [icmp(SERVER[0], CLIENT[0], 0)]]
    assert result.drops == {"no_flow": 2, "unsupported": 1}


def test_errors_are_translated_both_ways_and_the_rest_leave_by_the_second_output(host):
    seen = (PUBLIC, 1024)
    good = icmp(ROUTER, PUBLIC, 11, body=udp(seen, SERVER))
    others = [icmp(ROUTER, PUBLIC, 3, body=udp(seen, STRANGER)), good[:-1] + b"y", icmp(ROUTER, PUBLIC, 13)]
    steps = [(OUT, udp(CLIENT, SERVER)), (IN, good), *((IN, packet) for packet in others)]
    steps += [(OUT, icmp("198.18.1.9", SERVER[0], 3, body=udp(SERVER, CLIENT)))]
    result = play(host, errors_beside(f"IPRewriter({HIDE}, drop)", "[0]output"), steps)
    assert result.outputs[IN] == [icmp(ROUTER, CLIENT[0], 11, body=udp(CLIENT, SERVER))]
    assert result.outputs[OUT][1:] == [*others, icmp(PUBLIC, SERVER[0], 3, body=udp(SERVER, seen))]


def sack(*edges):
    return struct.pack(f"!4B{len(edges)}I", 1, 1, 5, 2 + 4 * len(edges), *(edge % 2**32 for edge in edges))


def ftp_session(start):
    """Steps that open a connection, ask for data, and get it; and what must come of them."""
    seen = (PUBLIC, 1024)
    command, translated = b"PORT 198,18,1,1,3,9\r\n", b"PORT 198,18,2,254,4,1\r\n"
    end = start + len(command)
    steps = [
        (OUT, tcp(CLIENT, FTP, SYN, seq=start - 1)),
        (OUT, tcp(CLIENT, FTP, ACK, command, seq=start)),
        (OUT, tcp(CLIENT, FTP, ACK, b"RETR x\r\n", seq=end)),
        (IN, tcp(FTP, seen, ACK, ack=start, options=sack(end + 2, end + 10))),
        (OUT, tcp(CLIENT, FTP, ACK, command, seq=start)),
        (IN, tcp(FTP, seen, ACK, ack=end + 10)),
        (IN, tcp(FTP_DATA, (PUBLIC, 1025), SYN)),
    ]
    outbound = [
        tcp(seen, FTP, SYN, seq=start - 1),
        tcp(seen, FTP, ACK, translated, seq=start),
        tcp(seen, FTP, ACK, b"RETR x\r\n", seq=end + 2),
        tcp(seen, FTP, ACK, translated, seq=start),
    ]
    inbound = [
        tcp(FTP, CLIENT, ACK, ack=start, options=sack(end, end + 8)),
        tcp(FTP, CLIENT, ACK, ack=end + 8),
        tcp(FTP_DATA, (CLIENT[0], 777), SYN),
    ]
    return steps, [outbound, inbound]


@pytest.mark.parametrize("start", [1000, 2**32 - 10])
def test_ftp_shifts_numbers_and_sack_blocks_and_repeats_itself(host, start):
    steps, expected = ftp_session(start)
    assert play(host, FTP_GATEWAY, steps).outputs == expected


@pytest.mark.parametrize(
    "command",
    [
        b"PORT 198,18,1,7,3,9\r\n",
        b"PORT 198,18,1,1,3,9",
        b"PORT 198,18,1,1,3,256\r\n",
        b"PORT 198,18,1,1,3\r\n",
        b"PORT 198,18,1,1,0,0\r\n",
        b"STOR PORT 198,18,1,1,3,9\r\n",
    ],
)
def test_ftp_opens_no_port_for_anything_but_a_whole_command_from_its_own_host(host, command):
    # Cut before the last word that could be taken for a command.
    cut = command.rindex(b"PORT")
    parts = [(0, command[:cut]), (cut, command[cut:])]
    steps = [(OUT, tcp(CLIENT, FTP, ACK, part, seq=seq)) for seq, part in parts]
    result = play(host, FTP_GATEWAY, steps, "rw.size")
    assert result.outputs[OUT] == [tcp((PUBLIC, 1024), FTP, ACK, part, seq=seq) for seq, part in parts]
    assert result.handlers["rw.size"] == "1"


def mixed_traffic():
    """Flows, replies to the ports that they may have been given, and errors about both."""
    chance = random.Random(1)
    for _ in range(1500):
        server = chance.choice([SERVER, STRANGER, ("198.18.2.9", 8080)])
        sender = (f"198.18.1.{chance.randint(1, 5)}", chance.randint(1020, 1030))
        target = chance.choice([sender, (PUBLIC, chance.randint(1024, 1100))])
        port, ends = chance.choice([(OUT, (sender, server)), (IN, (server, target))])
        payload = chance.randbytes(chance.randint(0, 9))
        flags = chance.choice([SYN, ACK, FIN | ACK, RST])
        ping = icmp(ends[0][0], ends[1][0], 8 if port == OUT else 0, ends[port][1])
        kinds = [udp(*ends, payload), tcp(*ends, flags, payload), ping]
        if port == IN:
            causes = [udp(target, server), tcp(target, server, SYN), icmp(target[0], server[0], 8, target[1])]
            # Click leaves a quoted checksum as it is, so these quote none.
            cause = chance.choice(causes)[:28]
            cause = cause[:26] + bytes(2) if cause[9] == 17 else cause
            kinds.append(icmp(ROUTER, target[0], chance.choice([3, 4, 5, 11, 12]), body=cause))
        yield port, chance.choice(kinds)


COMPARED = {
    "hide": f"IPRewriter({HIDE}, drop)",
    "few-ports": f"IPRewriter(pattern {PUBLIC} 1024-1031# - - 0 1, nochange 1)",
    "redirect": f"IPRewriter(pattern {PUBLIC} 1024-65535# 198.18.2.9 8080 1 0, pass 0)",
    "keep": "IPRewriter(keep 0 1, drop)",
    "full": "IPRewriter(keep 0 1, pass 1, MAPPING_CAPACITY 40)",
    "tcp": f"TCPRewriter({HIDE}, pass 1)",
    "udp": f"UDPRewriter({HIDE}, drop)",
    "ping": f"ICMPPingRewriter({HIDE}, pass 1)",
    "named": NAMED,
    "round-robin": f"""IPRewriter(m, drop); IPRewriterPatterns(p {PUBLIC} 1024-1040# 198.18.2.9 8080);
                       m :: RoundRobinIPMapper(p 0 1, {PUBLIC} 1041-2000# - - 1 0)""",
    "errors": errors_beside(f"IPRewriter({HIDE}, drop)"),
    "ping-errors": errors_beside(f"ICMPPingRewriter({HIDE}, pass 1)"),
    "ftp": FTP_GATEWAY,
}


@pytest.mark.parametrize("name", COMPARED)
def test_the_same_packets_leave_as_from_the_hosts_own_elements(stock_upstream, host, name):
    steps = ftp_session(1000)[0] if name == "ftp" else list(mixed_traffic())
    theirs = stock_upstream.play(COMPARED[name], steps, before="CheckIPHeader").outputs
    assert all(len(packets) > len(steps) // 100 for packets in theirs)
    assert play(host, COMPARED[name], steps).outputs == theirs


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("IPRewriter(drop, drop, REPLY_ANNO 3)", "REPLY_ANNO"),
        ("TCPRewriter(drop, drop, UDP_TIMEOUT 3)", "UDP_TIMEOUT"),
        ("UDPRewriter(drop, drop, GUARANTEE 400h)", "14 days"),
        ("IPRewriter(drop, nobody)", "or a mapper's name, not 'nobody'"),
        ("IPRewriter(drop, pattern - - - - 0)", "and then two outputs"),
        ("IPRewriter(drop, pattern - # - - 0 1)", "bad source port '#'"),
        ("IPRewriter(drop, it)", "not one of Flowkeel's mappers"),
        ("IPRewriter(drop, m); m :: RoundRobinIPMapper(- - - - 0 2)", "input 1: there is no output '2'"),
        ("IPRewriter(drop, drop, MAPPING_CAPACITY 0)", "MAPPING_CAPACITY: expected a number from 1"),
        ("IPRewriter(drop, drop, MAPPING_CAPACITY it)", "only name each other"),
        ("IPRewriter(drop, drop); IPRewriterPatterns(p - - - -, p - - - -)", "'p' is defined twice"),
        ("IPRewriter(drop, drop); IPRewriterPatterns(p - - -)", "pattern 'p': a pattern is"),
        ("IPRewriter(drop, drop); RoundRobinIPMapper", "at least one pattern"),
        ("IPRewriter(drop, drop); SourceIPHashMapper(9, - - - - 0 1 1)", "SEED"),
        ("IPRewriter(drop, drop); SourceIPHashMapper(9999999 1, - - - - 0 1 1)", "NNODES"),
        ("IPRewriter(drop, drop); SourceIPHashMapper(9 1, - - - - 0 1)", "a number as its ID"),
        ("IPRewriter(drop, drop); SourceIPHashMapper(9 1, - - 0 1 5, - - 0 1 5)", "ID 5 is taken"),
        (
            "IPRewriter(drop, drop); Idle -> ICMPRewriter(it nobody) -> Discard",
            "no element is called 'nobody'",
        ),
        ("UDPRewriter(keep 0 1, drop); Idle -> FTPPortMapper(it, it, 0) -> Discard", "no IPRewriter or TCP"),
        ("IPRewriter(keep 0 1, drop); Idle -> FTPPortMapper(it, it, 1) -> Discard", "no input 1 that makes"),
    ],
)
def test_a_bad_argument_gives_file_line_and_cause(host, graph, cause):
    message = host.refusal(ours(graph))
    assert "graph.click:2" in message
    assert cause in message


def test_a_function_may_not_use_a_mapper_outside_it(host):
    result = host.run(
        ours("""node :: ChainNode(CHAIN c, NODE n, FUNCTIONS rw, ETHER 02:00:00:00:03:01, IP 198.18.3.1);
        rw :: IPRewriter(m, drop); m :: RoundRobinIPMapper(- - - - 0 1, - - - - 0 1);
        Idle -> [0]node[0] -> Discard; Idle -> [1]node[1] -> Discard; Idle -> [2]node[2] -> Discard;
        node[3] -> [0]rw[0] -> [3]node; node[4] -> [1]rw[1] -> [4]node"""),
        "-q",
    )
    assert result.returncode > 0
    assert "uses the state of 'm'" in result.stderr
