"""FromIPSummaryDump and ToIPSummaryDump."""

import gzip
import hashlib

import pytest

from .wire import ether, icmp, ip, read_capture, tcp, udp, write_capture

A, B = "198.18.1.1", "198.18.2.2"
FIELDS = "timestamp ip_src sport ip_dst dport ip_proto ip_len ip_id ip_ttl ip_fragoff"
FIELDS += " tcp_seq tcp_flags ip_opt tcp_opt"
LINES = f"""\
1.500000 {A} 1 {B} 80 T 60 7 64 0! 4000000000 S . mss1460;sackok;ts1:2;wscale7
2.000001 {B} 80 {A} 1 T 1500 8 1 0 5 FPA rr{{{A}}}+2 sack1-2;sack3-4;99=0:5
3.000000 {A} 53 {B} 53 U 100 9 255 0+ - - lsrr{{{A}^{B}}};ts{{1,!45}}+1++3 -
4.000000 {A} - {B} - U 100 9 255 80 - - ts.ip{{{A}=1}}+1;99=7 -
5.000000 {A} - {B} - 47 64 0 3 0 - - ts.preip{{{A}=1^{B}}} -
"""


def convert(host, text, reading="", writing="", name="in"):
    (host.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    result = host.run(
        f"FromIPSummaryDump({name}, STOP true, {reading}) -> ToIPSummaryDump(-, HEADER false, {writing})"
    )
    assert result.returncode == 0, result.stderr
    return result


def describe(host, packets, writing):
    write_capture(
        host.folder / "in.pcap", [(1, ether("02:00:00:00:00:01", "02:00:00:00:00:0a", p)) for p in packets]
    )
    graph = f"FromDump(in.pcap, STOP true, FORCE_IP true) -> ToIPSummaryDump(-, HEADER false, {writing})"
    return host.run(graph).stdout.splitlines()


@pytest.mark.parametrize("checksum", ["true", "false"])
def test_text_round_trip(stock, checksum):
    assert (
        convert(stock, f"!data {FIELDS}\n{LINES}", f"CHECKSUM {checksum}", f"FIELDS {FIELDS}").stdout == LINES
    )


@pytest.mark.parametrize(
    ("fields", "line", "shown", "text"),
    [
        ("ip_opt", "ts{1,2}", "ip_opt", "ts{1,2^}"),
        ("ip_opt", f"ts.ip{{{A}=2^}}++3", "ip_opt", f"ts.ip{{{A}=2^}}++3"),
        ("ip_opt", f"rr{{{A}}},99=7", "ip_opt", f"rr{{{A}}};99=7"),
        ("tcp_opt", "mss1,sack1:2", "tcp_opt", "mss1;sack1-2"),
        ("proto wire_len", "U 100", "ip_len udp_len", "100 80"),
        ("eth_src src wire_len", f"2:0:0:0:0:1 {A} 100", "ip_len", "86"),
        ("ip_len wire_len", "50 100", "ip_len", "50"),
    ],
)
def test_what_a_line_implies(stock, fields, line, shown, text):
    assert convert(stock, f"!data {fields}\n{line}\n", "", f"FIELDS {shown}").stdout == text + "\n"


def test_too_many_columns(bundled):
    result = convert(bundled, "!data sport" + " id" * 300_000 + "\n" + "7\n" * 2000, "", "FIELDS sport")
    assert result.stdout == "7\n" * 2000
    assert result.stderr == "in:1: warning: !data: only 256 fields can be read\n"


def test_binary_round_trip(bundled):
    fields = FIELDS.removesuffix(" tcp_opt") + " tcp_ntopt"
    (bundled.folder / "text").write_text(f"!data {FIELDS}\n{LINES}")
    bundled.run(
        f"FromIPSummaryDump(text, STOP true) -> ToIPSummaryDump(packed, BINARY true, FIELDS {fields})"
    )
    packed = (bundled.folder / "packed").read_bytes()
    first = bytes.fromhex("00000001 0007a120 c6120101 0001 c6120202 0050 06 0000003c")
    assert packed.partition(b"\n!binary\n")[2][4:].startswith(first)
    assert convert(bundled, packed, "", f"FIELDS {FIELDS}").stdout == LINES.replace("ts1:2;", "")


def test_packets_are_what_a_host_would_send(stock):
    lines = f'{A} 1 {B} 2 U 64 - - - "hi"\n{A} 1 {B} 2 T 64 9 SA - "a b\\n"\n{A} - {B} - I 64 - - echo\n'
    (stock.folder / "in").write_text(
        "!data src sport dst dport proto ip_ttl tcp_seq tcp_flags icmp_type payload\n" + lines
    )
    stock.run("FromIPSummaryDump(in, STOP true, CHECKSUM true) -> ToDump(out.pcap, ENCAP IP)")
    expected = [
        udp((A, 1), (B, 2), b"hi"),
        tcp((A, 1), (B, 2), 0x12, b"a b\n", seq=9),
        icmp(A, B, 8, body=b""),
    ]
    assert read_capture(stock.folder / "out.pcap") == expected


def test_fields_of_real_packets(stock):
    packets = [
        udp((A, 1), (B, 2), b'\0"$\xff'),
        icmp(A, B, 8, 7),
        ip(A, B, 1, bytes.fromhex("0304 0000 0000 0578")),
    ]
    fields = (
        "FIELDS udp_len payload_len icmp_type_name icmp_code_name icmp_flowid icmp_nextmtu ip_frag ip_ecn"
    )
    assert describe(stock, packets, fields) == [
        "12 4 - - - - . no",
        "- 12 echo 0 7 - . no",
        "- 8 unreachable needfrag - 1400 . no",
    ]
    digest = hashlib.md5(b'\0"$\xff').hexdigest()
    assert describe(stock, packets[:1], "FIELDS payload payload_md5_hex") == [rf'"\000\"\$\377" {digest}']
    assert describe(stock, [udp((A, 1), (B, 2), b"")], "FIELDS payload_md5") == ["u3bJz@iaYsq6aMaMSJVq_b"]


def test_bad_packets(stock):
    whole = tcp((A, 1), (B, 2), 2)
    packets = [whole[:24], whole[:32] + b"\x20" + whole[33:]]
    assert describe(stock, packets, "BAD_PACKETS true, FIELDS sport tcp_seq") == [
        "!bad truncated IP missing 16",
        "1 -",
        "!bad TCP header length 2",
        "1 -",
    ]


def test_multipacket(stock):
    text = "!data count ip_len timestamp first_timestamp\n3 200 4 1\n"
    result = convert(stock, text, "MULTIPACKET true", "FIELDS count ip_len timestamp")
    assert result.stdout.splitlines() == ["1 66 1.000000", "1 66 2.500000", "1 68 4.000000"]


def test_gzip(stock):
    packed = gzip.compress(f"!data {FIELDS}\n{LINES}".encode())
    assert convert(stock, packed, "", f"FIELDS {FIELDS}", name="in.gz").stdout == LINES


def test_flow_defaults_and_inline_data(bundled):
    graph = f"""AddressInfo(a {A}); FromIPSummaryDump(DATA ">\n<\n!aggregate 5\n!flowid {B} 7 {B} 8\n>",
        STOP true, FIELDS direction, FLOWID a 1 {B} 2 U)
        -> ToIPSummaryDump(-, FIELDS src sport dport proto aggregate)"""
    assert bundled.run(graph).stdout.splitlines() == [
        "!IPSummaryDump 1.3",
        "!data ip_src sport dport ip_proto aggregate",
        f"{A} 1 2 U 0",
        f"{B} 2 1 U 0",
        f"{B} 7 8 T 5",
    ]


@pytest.mark.parametrize("ending", ["\r\n", "\r", " \t\n\n"])
def test_untidy_text(bundled, ending):
    text = "\ufeff" + f"# café\n!data {FIELDS}\n{LINES}".replace(" ", "\t ").replace("\n", ending).rstrip()
    result = convert(bundled, text, "", f"FIELDS {FIELDS}")
    assert (result.stdout, result.stderr) == (LINES, "")


def test_bad_values_are_named(bundled):
    result = convert(bundled, f"!data src sport\n{A} 70000\nnonsense\n{B} 2 3\n", "", "FIELDS src sport")
    assert result.stdout.splitlines() == [f"{A} 0", f"{B} 2"]
    assert result.stderr.splitlines() == [
        "in:2: warning: sport: cannot parse '70000'",
        "in:3: warning: ip_src: cannot parse 'nonsense'",
        "in:4: warning: this line has 3 columns, but 2 fields are named",
    ]


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("Idle -> ToIPSummaryDump(-, FIELDS ip_scr)", "unknown field 'ip_scr'; did you mean"),
        ("Idle -> ToIPSummaryDump(-, BINARY true, FIELDS payload)", "cannot have 'payload'"),
        ("FromIPSummaryDump(absent) -> Discard", "absent: No such file"),
        ("FromIPSummaryDump(/dev/null) -> Discard", "is empty"),
        (
            "FromIPSummaryDump(graph.click) -> Discard",
            "graph.click:1: FromIPSummaryDump@1 :: FromIPSummaryDump: no '!data'",
        ),
    ],
)
def test_refusals(bundled, graph, cause):
    result = bundled.run(graph, "-q")
    assert result.returncode == 1
    assert cause in result.stderr


@pytest.mark.parametrize("name", ["absent", "/dev/null"])
def test_allow_nonexistent(stock, name):
    result = stock.run(f"FromIPSummaryDump({name}, ALLOW_NONEXISTENT true, STOP true) -> Discard")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "name", ["dns", "ipv4-fragments", "tcp-fast-retransmit", "tls-many-flows", "vlan-icmp", "web-keepalive"]
)
def test_same_text_as_upstream(bundled, stock_upstream, captures, name):
    fields = f"""{FIELDS} ip_frag ip_hl ip_tos ip_dscp ip_ecn ip_sum tcp_ack tcp_off
        tcp_ntopt tcp_sack tcp_window tcp_urp udp_len icmp_type_name icmp_code icmp_seq
        payload payload_len payload_md5 ip_capture_len"""
    # These are annotations, which FastClick's FromDump does not clear.
    fields += "" if stock_upstream.configuration_says("#define HAVE_BATCH 1") else " count direction"
    graph = (
        f'FromDump("{captures / name}.pcap", STOP true, FORCE_IP true) -> ToIPSummaryDump(-, FIELDS {fields})'
    )
    ours = bundled.run(graph).stdout.splitlines()
    assert len(ours) > 2
    assert ours == stock_upstream.run(graph).stdout.splitlines()
