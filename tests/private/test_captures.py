"""`flowkeel private encrypt` and `decrypt`: what the provider sees, and what comes back."""

import json
import subprocess
from random import Random

import pytest

from ..elements.wire import (
    ACK,
    CLIENT,
    CLIENT6,
    SERVER,
    SERVER6,
    SYN,
    arp,
    ether,
    fragments,
    icmp,
    packed,
    read_capture,
    tcp,
    udp,
    write_capture,
)

MODES = ["flow", "endpoint"]
RULES = "drop to 10.0.0.0/8,fd00:bad::/32\naccept tcp to any port 80,443\naccept udp to any port 53\n"
SECRET = b"the planted payload"
STATION = "02:00:00:00:00:01"
SEAL, CARRIED = 44, 84


@pytest.fixture
def private(flowkeel, key, tmp_path):
    """Runs a verb from one capture to another. Returns the tally and the packets."""
    (tmp_path / "rules").write_text(RULES)

    def run(verb, source, *options, key=key):
        if isinstance(source, list):
            frames = [ether(STATION, STATION, p, 0x86DD if p[0] >> 4 == 6 else 0x0800) for p in source]
            write_capture(source := tmp_path / "made.pcap", enumerate(frames))
        target = tmp_path / f"{verb}ed.pcap"
        result = flowkeel(
            "private", verb, "--key", key, "--rules", "rules", *options, source, target, "--json"
        )
        assert result.returncode == 0, result.stderr
        tally, packets = json.loads(result.stdout), read_capture(target)
        assert tally["written"] == len(packets)
        return tally, packets

    return run


def length_of(packet):
    return 40 + int.from_bytes(packet[4:6]) if packet[0] >> 4 == 6 else int.from_bytes(packet[2:4])


def piece_of(packet):
    """A fragment's datagram, offset, whether more follow, and data. None for a whole packet."""
    if packet[0] >> 4 == 4:
        field, header = int.from_bytes(packet[6:8]), (packet[0] & 15) * 4
        name = packet[4:6] + packet[9:10] + packet[12:20]
        return (name, (field & 0x1FFF) * 8, field >> 13 & 1, packet[header:]) if field & 0x3FFF else None
    field = int.from_bytes(packet[42:44])
    return (packet[8:40] + packet[44:48], field & ~7, field & 1, packet[48:]) if packet[6] == 44 else None


def essence(datagram):
    """All but the fields that reassembly sets."""
    if datagram[0] >> 4 == 6:
        return datagram[:4] + datagram[6:]
    return datagram[:2] + datagram[4:6] + datagram[8:10] + datagram[12:]


def reference(packets):
    """Whole packets, as (bytes, whether reassembled), and how many were short, repeated or left over."""
    whole, waiting, short = [], {}, 0
    for packet in packets:
        if len(packet) < max(length_of(packet), 20):
            short += 1
        elif not (piece := piece_of(packet := packet[: length_of(packet)])):
            whole.append((packet, False))
        elif any(packet == each[3] for each in waiting.get(piece[0], ())):
            short += 1
        else:
            (held := waiting.setdefault(piece[0], [])).append((*piece[1:], packet))
            held.sort()
            data = b"".join(each[2] for each in held)
            if not held[-1][1] and held[-1][0] + len(held[-1][2]) == len(data):
                first = waiting.pop(piece[0])[0][3]
                header = first[: len(first) - len(held[0][2])]
                header = header[:6] + header[40:41] + header[7:40] if first[0] >> 4 == 6 else header
                whole.append((header + data, True))
    return whole, short + sum(map(len, waiting.values()))


def addresses_of(packet):
    return (packet[8:24], packet[24:40]) if packet[0] >> 4 == 6 else (packet[12:16], packet[16:20])


def transport_of(sealed):
    return 48 + sealed[41] * 8


def ip_packets_of(path):
    """As tshark finds them."""
    shallow = [word for name in ("tcp", "udp", "icmp", "icmpv6") for word in ("--disable-protocol", name)]
    command = ["tshark", "-nr", path, *shallow, "-T", "jsonraw", "-j", "none", "-Y", "ip or ipv6"]
    for frame in json.loads(subprocess.run(command, capture_output=True, check=True).stdout):
        layers = frame["_source"]["layers"]
        start = min(layers[name][1] for name in ("ip_raw", "ipv6_raw") if name in layers)
        yield bytes.fromhex(layers["frame_raw"][0])[start:]


def test_every_public_capture_comes_back(private, tmp_path, captures):
    for number, path in enumerate(sorted(captures.iterdir())):
        whole, others = reference(ip_packets_of(path))
        for mode in MODES if path.stat().st_size < 10_000 else [MODES[number % 2]]:
            tally, sealed = private("encrypt", path, "--mode", mode)
            print(path.name, mode, tally)
            assert sum(tally["dropped"].values()) - tally["dropped"].get("not_ip", 0) == others
            assert tally["dropped"].keys() <= {"not_ip", "truncated", "fragment_timeout", "fragment_overlap"}
            tally, opened = private("decrypt", tmp_path / "encrypted.pcap", "--mode", mode)
            assert tally["dropped"] == {}
            for back, (packet, joined), hidden in zip(opened, whole, sealed, strict=True):
                assert essence(back) == essence(packet) if joined else back == packet
                assert len(back) == length_of(back)
                # Four bytes occur in so much ciphertext by chance. Two addresses together do not.
                source, destination = addresses_of(packet)
                assert source + destination not in hidden
                assert source not in hidden[8:40] or source == bytes(4)
                assert destination not in hidden[8:40] or destination == bytes(4)
                assert packet[-16:] not in hidden


def planted(client, server):
    request = tcp(client, server, ACK, SECRET)
    echo, unreachable = (128, 1) if ":" in client[0] else (8, 3)
    return [
        tcp(client, server, SYN, options=bytes([2, 4, 0x23, 0])),
        request,
        udp(client, server, SECRET * 400),
        icmp(client[0], server[0], echo, 7, SECRET),
        icmp(server[0], client[0], unreachable, body=request),
        request[:-1] + b"!",  # A wrong checksum, as offload leaves in captures.
    ]


@pytest.mark.parametrize("mode", MODES)
def test_the_provider_sees_valid_ipv6_with_no_address_or_payload(private, tmp_path, mode):
    packets = planted(CLIENT, SERVER) + planted(CLIENT6, SERVER6)
    _, sealed = private("encrypt", packets, "--mode", mode)
    for secret in (SECRET[:8], *(packed(end[0]) for end in (CLIENT, SERVER, CLIENT6, SERVER6))):
        assert secret not in (tmp_path / "encrypted.pcap").read_bytes()

    checks = [word for name in ("tcp", "udp") for word in ("-o", f"{name}.check_checksum:true")]
    fields = [word for name in ("tcp", "udp", "icmpv6") for word in ("-e", f"{name}.checksum.status")]
    command = [
        "tshark",
        "-nr",
        "encrypted.pcap",
        *checks,
        "-T",
        "fields",
        "-E",
        "occurrence=f",
        "-e",
        "ipv6.opt.type",
        *fields,
    ]
    lines = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert [(line.split()[0], line.split()[-1]) for line in lines] == [("0x1e", "1")] * len(packets)
    assert private("decrypt", sealed, "--mode", mode)[1] == packets


def test_fragments_become_their_datagram_and_the_rest_is_counted(private, tmp_path):
    datagrams = [udp(CLIENT, SERVER, SECRET * 300), udp(CLIENT6, SERVER6, SECRET * 300)]
    pieces = [piece for datagram in datagrams for piece in reversed(fragments(datagram, 1000, 0))]
    odd = [fragments(datagrams[0], 1000, 2)[1], udp(CLIENT, SERVER, SECRET)[:-1]]
    frames = [ether(STATION, STATION, p, 0x86DD if p[0] >> 4 == 6 else 0x0800) for p in pieces + odd]
    write_capture(tmp_path / "in.pcap", enumerate([*frames, arp(1, STATION, STATION, CLIENT[0], SERVER[0])]))
    tally, sealed = private("encrypt", tmp_path / "in.pcap")
    assert tally["dropped"] == {"not_ip": 1, "truncated": 1, "fragment_timeout": 1}
    assert (tally["read"], tally["joined"]) == (15, 10)
    assert private("decrypt", sealed)[1] == datagrams


def test_in_mode_flow_a_hosts_connections_share_only_their_labels(private):
    packets = [tcp((CLIENT[0], port), SERVER, SYN) for port in range(2000, 2400)]
    _, sealed = private("encrypt", packets)
    assert len({packet[8:12] + packet[24:28] + packet[transport_of(packet) :][:4] for packet in sealed}) == 1
    suffixes = [packet[at : at + 12] for packet in sealed for at in (12, 28)]
    assert len({*suffixes}) == 800
    for bit in range(96):
        assert 310 < sum(int.from_bytes(suffix) >> bit & 1 for suffix in suffixes) < 490

    _, sealed = private("encrypt", packets, "--mode", "endpoint")
    assert (len({packet[8:24] for packet in sealed}), len({packet[24:40] for packet in sealed})) == (400, 1)


def test_altered_replayed_and_foreign_packets_are_counted_and_dropped(private, flowkeel, tmp_path):
    packets = [tcp(CLIENT, SERVER, ACK, SECRET, seq=number) for number in range(5)]
    _, sealed = private("encrypt", packets)

    def changed(number, at):
        packet = bytearray(sealed[number])
        packet[at] ^= 1 << Random(at).randrange(8)
        return bytes(packet)

    header = transport_of(sealed[0])
    # The payload, the hidden headers, the counter, an address, the outer sequence number, the key's number.
    bad = [changed(0, -1), changed(1, CARRIED), changed(2, SEAL + 23), changed(3, 39), changed(4, header + 7)]
    tally, opened = private("decrypt", [*bad, changed(0, SEAL + 1), packets[0], *sealed, *sealed[1:3]])
    assert opened == packets
    assert tally["dropped"] == {"bad_tag": 3, "altered": 2, "unknown_key": 1, "not_sealed": 1, "replayed": 2}

    assert flowkeel("private", "keygen", "-o", "other").returncode == 0
    tally, opened = private("decrypt", sealed, key=tmp_path / "other")
    assert (tally["dropped"], opened) == ({"bad_tag": 5}, [])
