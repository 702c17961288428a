"""The standard elements, and Script's language."""

import os
from pathlib import Path

import pytest


def source(data, more=""):
    return f"InfiniteSource(\\<{data}>, LIMIT 1, STOP true {more})"


def test_strip_unstrip_and_encapsulation(click):
    graph = f"""{source("0102030405")} -> Strip(2) -> Print(a) -> Unstrip(1) -> Print(b)
                -> Strip(9) -> Print(c)
                -> EtherEncap(0x0800, 2:0:0:0:0:1, 02-00-00-00-00-02) -> Print(d, -1) -> Discard"""
    assert click.printed(graph) == [
        "a: 3 | 030405",
        "b: 4 | 02030405",
        "c: 0",
        "d: 14 | 02000000 00020200 00000001 0800",
    ]


def test_writing_to_a_clone_leaves_the_others_alone(click):
    graph = f"""{source("ff" * 15)} -> t :: Tee(2) -> Strip(14) -> EtherEncap(0, 0:0:0:0:0:0, 0:0:0:0:0:0)
                -> Print(a) -> Discard; t[1] -> Print(b) -> Discard"""
    assert click.printed(graph) == [
        "a: 15 | 00000000 00000000 00000000 0000ff",
        "b: 15 | ffffffff ffffffff ffffffff ffffff",
    ]


@pytest.mark.parametrize(
    ("pattern", "data", "matches"),
    [
        ("0/01", "01", True),
        ("1/0203040506", "010203040506", True),
        ("1/0203040506", "010203040507", False),
        ("1/0203040506", "0102030405", False),
        ("0/?1 2/30%f0", "a1ff3f", True),
        ("0/?1 2/30%f0", "a1ff4f", False),
        ("0/01????????06", "01aabbccdd06", True),
        ("!0/0102", "0103", True),
        ("!0/0102", "0102", False),
        ("!9/01", "01", True),
    ],
)
def test_classifier_patterns(click, pattern, data, matches):
    graph = f"{source(data)} -> Classifier({pattern}, -) => yes :: Discard, Discard"
    assert click.values(graph, "yes.count") == [str(int(matches))]


def test_classifier_keeps_each_outputs_order(click, packets):
    frames = [bytes([index * 7 % 13, index]) for index in range(200)]
    packets.write("in.pcap", frames)
    patterns = ", ".join(f"0/{port:02x}" for port in range(12))
    sinks = ", ".join(f"ToDump({port}.pcap)" for port in range(12))
    click.succeed(f"FromDump(in.pcap, STOP true) -> Classifier({patterns}) => {sinks}")
    for port in range(12):
        assert packets.read(f"{port}.pcap") == [frame for frame in frames if frame[0] == port]


def test_bad_ip_headers_are_counted_by_reason(click, packets):
    good = [packets.ip(), packets.ip(options=bytes([1] * 8)), packets.ip()]
    bad = [
        packets.ip()[:19],
        packets.ip(first=0x65),
        packets.ip(first=0x44),
        packets.ip()[:-1],
        packets.ip(first=0x4F),
        packets.ip(length=19),
        packets.ip()[:8] + b"\1" + packets.ip()[9:],
        packets.ip(source="198.18.0.255"),
    ]
    packets.write("in.pcap", [good[0] + b"padding", *bad, good[1] + b"padding", good[2]])
    graph = """FromDump(in.pcap, STOP true) -> c :: CheckIPHeader(INTERFACES 198.18.0.9/24)
               => ToDump(good.pcap), ToDump(bad.pcap)"""
    details = click.output(graph, "-h", "c.drop_details")
    assert [int(line.split("\t")[0]) for line in details.splitlines()] == [1, 1, 1, 3, 1, 1]
    assert (packets.read("good.pcap"), packets.read("bad.pcap")) == (good, bad)

    graph = "FromDump(in.pcap, STOP true, BURST 1) -> c :: {} -> Discard"
    assert click.values(graph.format("CheckIPHeader"), "c.drops") == ["7"]
    assert click.values(graph.format("CheckIPHeader(CHECKSUM false)"), "c.drops") == ["6"]
    assert click.values(graph.format("MarkIPHeader"), "c.drops") == ["2"]


def test_queue_overflow_and_unqueue_limit(click):
    graph = """InfiniteSource(LIMIT 30, BURST 30) -> q :: Queue(20) -> u :: Unqueue(LIMIT 5) -> Discard;
               q[1] -> over :: Discard; DriverManager(wait 1s)"""
    handlers = "q.length q.highwater_length q.drops over.count u.count"
    assert click.values(graph, handlers, "--simtime") == ["15", "20", "10", "10", "5"]


def test_counter_calls_at_the_exact_packet(click):
    graph = """InfiniteSource(LENGTH 10, LIMIT 32, BURST 32, STOP true) -> c :: Counter(COUNT_CALL 5 s.run)
               -> d :: Discard; s :: Script(TYPE PASSIVE, print "$(c.count) $(c.byte_count) $(d.count)")"""
    assert click.output(graph, "-h", "c.byte_count").splitlines() == ["5 50 4", "320"]


@pytest.mark.parametrize("path", ["", "-> Unqueue"])
def test_rated_source_in_simulated_time(click, path):
    graph = f"RatedSource(RATE 500) {path} -> c :: Counter -> Discard; DriverManager(wait 1.999s)"
    count, rate = click.values(graph, "c.count c.rate", "--simtime")
    assert int(count) == 1000
    assert float(rate) == pytest.approx(500, rel=0.02)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("div 12345678 2000000", "6.172839"),
        ("div 4 2", "2"),
        ("idiv 7 2", "3"),
        ("add 9007199254740992 1", "9007199254740993"),
        ("sub 1 $(mul 1.5 0x2)", "-2"),
        ("mod 7 3", "1"),
        ("max 1 5 2", "5"),
        ("le 10 9", "false"),
        ("ne a b", "true"),
        ("nand true $(not false)", "false"),
        ("if $(in b a b) yes no", "yes"),
        ('sprintf "%04x-%s-%.1f%%" 255 a 2', "00ff-a-2.0%"),
        ("readable version", "true"),
    ],
)
def test_script_functions(click, expression, value):
    assert click.output(f"DriverManager(print $({expression}))") == value + "\n"


def test_script_control_flow_and_files(click, tmp_path):
    graph = """sum :: Script(TYPE PASSIVE, return $(add $1 $2 $#));
               DriverManager(set n 3, label top, printn >>out $n, set n $(sub $n 1), goto top $(gt $n 0),
                             print sum.run 10 20, read sum.class, stop, print "unreached")"""
    result = click.succeed(graph)
    assert (result.stdout, result.stderr) == ("32\n", "sum.class:\nScript\n")
    assert (tmp_path / "out").read_text() == "321"


def test_script_reports_faults_and_goes_on(click):
    assert click.printed("d :: DriverManager(print $(div 1 0), write nobody.reset, label top, goto top)") == [
        "config:1: d :: DriverManager: div: division by zero",
        "config:1: d :: DriverManager: no element named 'nobody'",
        "config:1: d :: DriverManager: ended after 1000 jumps without a wait",
    ]


def test_driver_manager_takes_stop_requests_as_steps(click):
    graph = """s :: InfiniteSource(LIMIT 3, STOP true) -> c :: Counter -> Discard;
               DriverManager(pause, print c.count, write s.reset, pause, print c.count)"""
    assert click.output(graph).split() == ["3", "6"]


def test_same_output_as_an_installed_click(click, packets):
    if "CLICK_PREFIX" not in os.environ:
        pytest.skip("set CLICK_PREFIX to an installed Click or FastClick")
    packets.write("in.pcap", [*packets.frames(40), bytes(60), packets.frames(1)[0][:-1]])
    graph = """elementclass Check { $skip | input -> Strip($skip) -> CheckIPHeader(CHECKSUM true) -> output }
               FromDump(in.pcap, STOP true) -> k :: Classifier(12/0800, -) -> Check(14) -> c :: Counter
               -> EtherEncap(0x0800, 2:0:0:0:0:3, 2:0:0:0:0:4) -> ToDump(out.pcap); k[1] -> Discard;
               DriverManager(pause, print $(div $(c.byte_count) 7))"""
    ours = click.output(graph), packets.read("out.pcap")
    click.command = [Path(os.environ["CLICK_PREFIX"]) / "bin/click"]
    assert (click.output(graph), packets.read("out.pcap")) == ours
