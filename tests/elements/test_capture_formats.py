"""FromDump on every kind of capture file."""

import bz2
import gzip
import struct
import subprocess

import pytest

from .wire import read_capture, udp

PACKETS = [udp(("198.18.1.1", port), ("198.18.2.2", 53), bytes(range(port))) for port in range(1, 41)]
LINK_HEADERS = {
    1: bytes(12) + b"\x08\0",
    0: b"\2\0\0\0",
    101: b"",
    228: b"",
    113: bytes(14) + b"\x08\0",
    276: b"\x08\0" + bytes(18),
}
COMPRESSORS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress}


def pcap(order="<", nano=False, link=1, snap=65535):
    """Packet n, from 1, has the time 7 s + n microseconds."""
    data = struct.pack(order + "IHHiIII", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, 0, 0, snap, link)
    for n, packet in enumerate(PACKETS, 1):
        frame = LINK_HEADERS[link] + packet
        data += (
            struct.pack(order + "4I", 7, n * 1000 if nano else n, len(frame[:snap]), len(frame))
            + frame[:snap]
        )
    return data


def pcapng(order="<"):
    """The same, from one interface that counts microseconds and one that counts nanoseconds."""

    def block(kind, body):
        body += bytes(-len(body) % 4)
        return (
            struct.pack(order + "II", kind, len(body) + 12) + body + struct.pack(order + "I", len(body) + 12)
        )

    data = block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1))
    data += block(1, struct.pack(order + "HHI", 1, 0, 65535))
    data += block(1, struct.pack(order + "HHIHHB3xI", 1, 0, 65535, 9, 1, 9, 0))
    for n, packet in enumerate(PACKETS, 1):
        frame, time = LINK_HEADERS[1] + packet, (7_000_000 + n) * 1000 ** (n % 2)
        data += block(
            6, struct.pack(order + "5I", n % 2, *divmod(time, 2**32), len(frame), len(frame)) + frame
        )
    return data


FILES = {
    "big-endian": pcap(">"),
    "nanosecond": pcap(nano=True),
    "big-endian nanosecond": pcap(">", nano=True),
    "cut by snap length": pcap(snap=42),
    "pcapng": pcapng(),
    "big-endian pcapng": pcapng(">"),
} | {f"link type {link}": pcap(link=link) for link in LINK_HEADERS}
EXPECTED = [f"7.{n:06} {n} {28 + n}" for n in range(1, 41)]
SUMMARY = "-> ToIPSummaryDump(-, HEADER false, BAD_PACKETS true, FIELDS timestamp sport ip_len)"


def read(host, data, keywords=""):
    (host.folder / "in").write_bytes(data)
    result = host.run(f"FromDump(in, STOP true, FORCE_IP true, {keywords}) {SUMMARY}")
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines(), result.stderr


@pytest.mark.parametrize("kind", FILES)
def test_formats(bundled, kind):
    assert read(bundled, FILES[kind]) == (EXPECTED, "")


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
def test_compressed_in_one_piece_or_two(bundled, compress):
    assert read(bundled, compress(pcapng())) == (EXPECTED, "")
    assert read(bundled, compress(pcap()[:1000]) + compress(pcap()[1000:])) == (EXPECTED, "")


def test_compressed_standard_input(bundled):
    command = bundled.command(f"FromDump(-, STOP true, FORCE_IP true) {SUMMARY}")
    result = subprocess.run(
        command, cwd=bundled.folder, input=gzip.compress(pcap()), capture_output=True, check=True
    )
    assert result.stdout.decode().splitlines() == EXPECTED


CUT = {
    "in a packet": pcap()[:-3],
    "in a record's header": pcap()[: -len(PACKETS[-1]) - 14 - 5],
    "pcapng": pcapng()[:-9],
    "and then compressed": gzip.compress(pcap()[:-3]),
    "after it was compressed": gzip.compress(pcap(), compresslevel=0)[:-11],
}


@pytest.mark.parametrize("kind", CUT)
def test_a_cut_file_yields_what_is_whole_and_a_warning(bundled, kind):
    lines, messages = read(bundled, CUT[kind])
    assert lines == EXPECTED[:-1]
    assert messages.startswith("graph.click:1: warning: in: truncated")
    assert messages.count("\n") == 1


def test_a_wrong_gzip_checksum_is_reported(bundled):
    packed = gzip.compress(pcap())
    assert "warning: in: damaged compressed data" in read(bundled, packed[:-8] + bytes(4) + packed[-4:])[1]


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_file_positions(bundled, suffix):
    third = 24 + 2 * (16 + 14) + len(PACKETS[0]) + len(PACKETS[1])
    data = COMPRESSORS[suffix](pcap())
    assert read(bundled, data, f"FILEPOS {third}")[0] == EXPECTED[2:]
    graph = f"""f :: FromDump(in, STOP true) -> Discard;
        DriverManager(pause, print f.filepos, print f.packet_filepos,
                      write f.filepos {third}, pause, print f.count, print f.filesize)"""
    last = len(pcap()) - 16 - 14 - len(PACKETS[-1])
    assert bundled.run(graph).stdout.split() == [
        str(len(pcap())),
        str(last),
        "78",
        "-" if suffix else str(len(data)),
    ]


def test_extend_interval_loses_no_packet(stock):
    (stock.folder / "in").write_bytes(pcap())
    # FastClick makes the call before it sends the batch that it has been gathering.
    burst = ", BURST 1" if stock.configuration_says("#define HAVE_BATCH 1") else ""
    graph = f"""f :: FromDump(in, INTERVAL 10us, END_CALL m.step{burst}) -> c :: Counter -> Discard;
        m :: DriverManager(pause, print c.count, write f.extend_interval 5us, pause, print c.count)"""
    assert stock.run(graph).stdout.split() == ["10", "15"]


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".bz2", bz2)])
def test_compressed_output(bundled, suffix, module):
    (bundled.folder / "in").write_bytes(pcap(link=101))
    bundled.run(f"FromDump(in, STOP true) -> ToDump(out{suffix}, ENCAP IP)")
    (bundled.folder / "out").write_bytes(module.decompress((bundled.folder / f"out{suffix}").read_bytes()))
    assert read_capture(bundled.folder / "out") == PACKETS


# Packets in all, as the collection's own notes count them, and the link type.
PUBLIC = {
    "dns.pcap": (428, "ETHER"),
    "http-gzip.pcap": (14, "ETHER"),
    "http-pipelined.pcap": (49, "ETHER"),
    "http-post-large.pcap": (38, "ETHER"),
    "icmp-errors.pcapng": (15, "ETHER"),
    "ipv4-fragments.pcap": (53, "ETHER"),
    "ipv6-fragments-dns.pcap": (8, "ETHER"),
    "ipv6-http-rawip.pcap": (81, "IP"),
    "linux-sll2.pcap": (6, "LINUX_SLL2"),
    "multi-interface.pcapng": (6, "ETHER"),
    "nanosec-bigendian.pcap": (10, "ETHER"),
    "tcp-fast-retransmit.pcap": (39, "ETHER"),
    "tls-many-flows.pcap": (7451, "ETHER"),
    "tls13.pcap": (21, "ETHER"),
    "vlan-icmp.pcap": (15, "ETHER"),
    "web-dns-mixed.pcap": (106, "ETHER"),
    "web-keepalive.pcap": (751, "ETHER"),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_captures_plain_gzipped_and_cut(bundled, captures, name):
    data = (captures / name).read_bytes()
    count, encap = PUBLIC[name]
    for file, contents in {
        "plain": data,
        "packed": gzip.compress(data, 1),
        "cut": data[: len(data) // 4 * 3 | 1],
    }.items():
        (bundled.folder / file).write_bytes(contents)
    paths = "".join(
        f"{f} :: FromDump({f}, STOP true) -> ToDump({f}.out, 0, USE_ENCAP_FROM {f});"
        for f in ("plain", "packed", "cut")
    )
    result = bundled.run(paths + "DriverManager(pause 3, print plain.encap)")
    plain, packed, cut = (read_capture(bundled.folder / f"{file}.out") for file in ("plain", "packed", "cut"))
    assert (len(plain), result.stdout.strip()) == (count, encap)
    assert packed == plain
    assert 0 < len(cut) < count
    assert cut == plain[: len(cut)]
    assert result.stderr.startswith("graph.click:1: warning: cut: truncated")
