"""The generated input."""

import struct
from ipaddress import IPv4Address, IPv4Network

import pytest

from flowkeel.bench import flows


def frames(path):
    data = path.read_bytes()
    magic, _, _, _, _, _, link_type = struct.unpack_from("<IHHIIII", data)
    assert (magic, link_type) == (0xA1B2C3D4, 1)
    at = 24
    while at < len(data):
        kept, length = struct.unpack_from("<II", data, at + 8)
        assert kept == length
        yield data[at + 16 : at + 16 + kept]
        at += 16 + kept


@pytest.mark.parametrize("server", [None, int(IPv4Address("198.18.64.1"))])
def test_datagrams_are_valid_and_stay_in_the_benchmarking_range(server):
    for flow in range(0, 1_000_000, 997):
        packet = flows.datagram(flow, server)
        total = sum(struct.unpack_from("!10H", packet))
        assert (total & 0xFFFF) + (total >> 16) == 0xFFFF
        assert int.from_bytes(packet[2:4]) == len(packet) == 20 + int.from_bytes(packet[24:26])
        assert IPv4Address(packet[12:16]) in flows.INSIDE
        assert IPv4Address(packet[16:20]) in IPv4Network("198.18.0.0/15")


def test_no_two_flows_share_a_source():
    packets = map(flows.datagram, range(200_000))
    assert len({packet[12:16] + packet[20:22] for packet in packets}) == 200_000


@pytest.mark.parametrize("count", [1, 1000, 7001, 60_000])
def test_a_capture_is_whole_rounds_of_smallest_frames(tmp_path, count):
    found = list(frames(flows.capture(tmp_path, count)))
    assert len(found) >= flows.FEWEST_FRAMES
    assert len(set(found)) == count
    assert found == found[:count] * (len(found) // count)
    assert {(len(frame), frame[12:14]) for frame in found} == {(60, b"\x08\x00")}
