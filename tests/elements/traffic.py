"""Seeded Ethernet traffic with odd and damaged packets, from few addresses so that patterns match."""

import random
import struct

from . import wire

HOSTS = ["198.18.1.1", "198.18.1.2", "198.18.1.254", "198.18.2.1", "198.18.2.130", "198.19.7.7"]
ODD_HOSTS = ["0.0.0.0", "127.0.0.1", "198.18.1.255", "224.0.0.5", "239.200.1.2", "255.255.255.255"]
PORTS = [0, 21, 22, 53, 80, 443, 1023, 1024, 5000, 65535]
STATIONS = ["02:00:00:00:00:01", "02:00:00:00:00:02", "02:00:00:01:00:01"]
OPTIONS = [
    bytes([1, 1, 1, 0]),
    bytes([148, 4, 0, 0]),  # Router Alert, which fragments copy
    bytes([7, 11, 4]) + bytes(9),  # Record Route with room
    bytes([1, 7, 7, 8, 198, 18, 0, 9]),  # and full
    bytes([7, 7, 4, 0, 0, 0, 0, 148, 4, 0, 0, 0]),
    bytes([7, 6, 4, 0, 0, 0, 0, 0]),  # with room for part of an address
    bytes([1, 1, 130, 9]),  # longer than the header
    bytes([130, 1, 0, 0]),
]


def put(data, at, new):
    return data[:at] + new + data[at + len(new) :]


def mended(packet):
    """With the right IP length and header checksum."""
    packet = put(put(packet, 2, len(packet).to_bytes(2)), 10, bytes(2))
    return put(packet, 10, wire.checksum(packet[: (packet[0] & 15) * 4]).to_bytes(2))


def with_options(packet, options):
    return mended(bytes([0x45 + len(options) // 4]) + packet[1:20] + options + packet[20:])


def fragment(packet, start, end=None):
    """Part of the payload of a packet without options; the last fragment if `end` is None."""
    field = start // 8 | (0 if end is None else 0x2000)
    return mended(put(packet[:20], 6, field.to_bytes(2)) + packet[20:][start:end])


def framed(packet):
    return wire.ether(STATIONS[0], STATIONS[1], packet)


def datagram(chance):
    """A valid IP packet without options."""
    ends = [
        (chance.choice(HOSTS if chance.random() < 0.9 else ODD_HOSTS), chance.choice(PORTS)) for _ in "sd"
    ]
    payload = chance.randbytes(chance.choice([0, 1, 8, 12, 33, 100, 601, 1400]))
    kind = chance.choices(["tcp", "udp", "icmp", "other"], [4, 3, 3, 1])[0]
    if kind == "tcp":
        packet = wire.tcp(*ends, chance.choice([2, 18, 16, 24, 17, 4, chance.randrange(256)]), payload)
    elif kind == "udp":
        packet = wire.udp(*ends, payload)
        packet = put(packet, 26, bytes(2)) if chance.random() < 0.2 else packet
    elif kind == "icmp":
        message = chance.choice([0, 8, 8, 8, 3, 3, 4, 5, 11, 12, 13, 15, 17, 42])
        body = wire.udp(*ends[::-1], payload[:20]) if message in (3, 4, 5, 11, 12) else payload
        packet = wire.icmp(ends[0][0], ends[1][0], message, chance.randrange(65536), body)
    else:
        packet = wire.ip(ends[0][0], ends[1][0], chance.choice([2, 47, 50, 132, 253]), payload)
    tos, ttl = chance.choice([0, 0, 1, 2, 3, 0x10, 0xB8]), chance.choice([0, 1, 2, 64, 64, 64, 255])
    fields = struct.pack("!HHB", chance.randrange(65536), chance.choice([0, 0, 0x4000]), ttl)
    return mended(put(put(packet, 1, bytes([tos])), 4, fields))


def _damaged(chance, packet):
    at = chance.randrange(len(packet))
    flipped = put(packet, min(at, 20 + at % 24, len(packet) - 1), chance.randbytes(1))
    return chance.choice(
        [
            packet[:at],
            put(packet, at % 20, chance.randbytes(1)),
            put(packet, 0, bytes([chance.choice([0x44, 0x4F, 0x65])])),
            mended(packet[: max(20, min(at, 20 + at % 40))]),
            flipped,
            flipped,
        ]
    )


def _ip_frame(chance):
    packet, roll = datagram(chance), chance.random()
    if roll < 0.12:
        packet = with_options(packet, chance.choice(OPTIONS))
    elif roll < 0.2:
        packet = fragment(packet, *chance.choice([(0, 8), (0, 24), (8, 32), (16, None)]))
    elif roll < 0.45:
        packet = _damaged(chance, packet)
    frame = wire.ether(chance.choice(STATIONS), chance.choice(STATIONS), packet)
    return frame.ljust(60, b"\0") if chance.random() < 0.5 else frame


def _other_frame(chance):
    frame = wire.arp(
        chance.choice([1, 1, 2, 3, 9, 77]), *chance.sample(STATIONS, 2), *chance.sample(HOSTS, 2)
    )
    noise = chance.randbytes(chance.randrange(1, 80))
    return chance.choice(
        [frame, frame, frame, frame[: chance.randrange(1, 42)], put(frame, 15, b"\6"), noise]
    )


def mixed(seed, count=1500):
    chance = random.Random(seed)
    return [_ip_frame(chance) if chance.random() < 0.85 else _other_frame(chance) for _ in range(count)]


def shuffled_fragments(seed, count=150, shortest=1):
    """Frames of fragments out of order, with some lost and some repeated; and the whole datagrams.

    A last fragment carries at least `shortest` bytes.
    """
    chance, frames, whole = random.Random(seed), [], []
    for index in range(count):
        payload = chance.randbytes(chance.randrange(24, 900))
        packet = mended(put(wire.udp(wire.CLIENT, wire.SERVER, payload), 4, index.to_bytes(2)))
        cuts = sorted(chance.sample(range(8, len(packet) - 20 - shortest + 1, 8), 3))
        pieces = [fragment(packet, *span) for span in zip([0, *cuts], [*cuts, None], strict=True)]
        chance.shuffle(pieces)
        if index % 10 == 0:
            pieces.pop()
        else:
            whole.append(packet)
        frames += map(framed, pieces[:1] * (index % 3 == 0) + pieces)
    return frames, whole
