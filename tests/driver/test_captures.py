"""FromDump and ToDump."""

import pytest


@pytest.mark.parametrize("path", ["", "-> Queue(4) -> Unqueue(1)", "-> Unqueue", "-> Queue -> Counter"])
def test_round_trip_by_push_and_pull(click, packets, path):
    frames = packets.frames(100) + packets.frames(2, size=9000) + packets.frames(1, size=60000)
    packets.write("in.pcap", frames)
    click.succeed(f"FromDump(in.pcap, STOP true) {path} -> ToDump(out.pcap, SNAPLEN 0, NANO false)")
    assert list(packets.records("out.pcap")) == list(packets.records("in.pcap"))


def test_snap_length_keeps_the_true_length(click, packets):
    packets.write("in.pcap", [bytes(100)] * 2)
    click.succeed("FromDump(in.pcap, STOP true) -> ToDump(cut.pcap, 40)")
    click.succeed("FromDump(cut.pcap, STOP true) -> ToDump(out.pcap)")
    assert list(packets.records("out.pcap")) == [(100, 0, 100, bytes(40)), (100, 1000, 100, bytes(40))]


def test_force_ip(click, packets):
    tagged = packets.ETHERNET[:12] + bytes.fromhex("8100 0005 0800") + packets.ip()
    good, bad = [packets.frames(1)[0], tagged], [bytes(60), tagged[:-12]]
    packets.write("in.pcap", bad + good)
    click.succeed("FromDump(in.pcap, STOP true, FORCE_IP true) => ToDump(ip.pcap), ToDump(other.pcap)")
    assert (packets.read("ip.pcap"), packets.read("other.pcap")) == (good, bad)


def test_link_type_is_passed_on(click, packets):
    packets.write("in.pcap", [packets.ip()], link_type=101)
    click.succeed("f :: FromDump(in.pcap, STOP true) -> ToDump(out.pcap, USE_ENCAP_FROM f)")
    assert click.values("f :: FromDump(out.pcap, STOP true) -> Discard", "f.encap f.count") == ["IP", "1"]


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ("START_AFTER 2, INTERVAL 3", [2, 3, 4]),
        ("START 108", [8, 9]),
        ("END_AFTER 2", [0, 1]),
        ("SAMPLE 0", []),
    ],
)
def test_time_ranges(click, packets, keywords, expected):
    packets.write("in.pcap", [bytes([n]) for n in range(10)], gap=1_000_000)
    click.succeed(f"FromDump(in.pcap, STOP true, {keywords}) -> ToDump(out.pcap)")
    assert [frame[0] for frame in packets.read("out.pcap")] == expected


def test_timing_active_and_end_call(click, packets):
    packets.write("in.pcap", packets.frames(10), gap=1_000_000)
    graph = """f :: FromDump(in.pcap, TIMING true, ACTIVE false, END_CALL m.step) -> Discard;
               m :: DriverManager(wait 1h, print f.count, write f.active true, wait 3.5s, print f.count,
                                  pause, print f.count)"""
    assert click.output(graph, "--simtime").split() == ["0", "4", "10"]


def test_file_cut_mid_packet(click, packets, tmp_path):
    packets.write("in.pcap", packets.frames(5))
    (tmp_path / "in.pcap").write_bytes((tmp_path / "in.pcap").read_bytes()[:-3])
    result = click.succeed("f :: FromDump(in.pcap, STOP true) -> Discard", "-h", "f.count")
    assert result.stdout == "4\n"
    assert result.stderr.startswith("config:1: warning: in.pcap: truncated")


def test_bad_files(click, tmp_path):
    (tmp_path / "text").write_text("This is not a capture at all.")
    assert "FromDump: text: unknown file format" in click.refusal("FromDump(text) -> Discard")
    assert "FromDump: absent: No such file" in click.refusal("FromDump(absent) -> Discard")
    assert "ToDump: absent/out: No such file" in click.refusal("Idle -> ToDump(absent/out)")
    full = click.printed("InfiniteSource(LIMIT 999, STOP true) -> ToDump(/dev/full)")
    assert full == ["config:1: cannot write /dev/full: No space left on device"]


def test_a_hot_swap_neither_repeats_nor_loses_packets(start, packets, eventually, tmp_path):
    frames = packets.frames(9)
    packets.write("in.pcap", frames)
    graph = "FromDump(in.pcap) -> u :: Unqueue(LIMIT 4) -> ToDump(out.pcap)"
    graph += " -> t :: ToIPSummaryDump(out, HEADER false)"
    router = start(graph, "-R")
    eventually(lambda: router.control.number("t.count") == 4)
    assert router.control.ask(f"WRITE hotconfig {graph}; FromDump(absent) -> Discard")[0] == 520
    router.control.write(f"hotconfig Idle; {graph.replace('LIMIT 4', '')}")
    eventually(lambda: router.control.number("t.count") == 9)
    router.stop()
    assert packets.read("out.pcap") == frames
    assert len((tmp_path / "out").read_text().splitlines()) == 9
