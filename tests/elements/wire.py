"""Builds packets and capture files. Addresses are text, IPv4 or IPv6, and an end is (address, port)."""

import socket
import struct

FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
CLIENT, SERVER, STRANGER = ("198.18.1.1", 5000), ("198.18.2.1", 80), ("198.18.2.2", 81)
PUBLIC = "198.18.2.254"
CLIENT6, SERVER6, PUBLIC6 = ("fd00:1::1", 5000), ("fd00:2::1", 80), "fd00:2::fe"
BROADCAST = "ff:ff:ff:ff:ff:ff"


def checksum(data):
    total = sum(struct.unpack(f"!{(len(data) + 1) // 2}H", data + bytes(len(data) % 2)))
    while total > 0xFFFF:
        total = (total & 0xFFFF) + (total >> 16)
    return ~total & 0xFFFF


def _with_sum(data, at, value):
    return data[:at] + struct.pack("!H", value) + data[at + 2 :]


def packed(address):
    return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)


def _pseudo_header(source, destination, protocol, body):
    return packed(source) + packed(destination) + struct.pack("!HH", protocol, len(body))


def ip(source, destination, protocol, body, *, ttl=64, fragment=0, extensions=()):
    """`fragment` is IPv4's field. `extensions` are IPv6's, each (type, what follows its first two bytes)."""
    if ":" in source:
        for kind, rest in reversed(extensions):
            protocol, body = kind, bytes([protocol, (len(rest) - 6) // 8]) + rest + body
        return (
            struct.pack("!IHBB", 6 << 28, len(body), protocol, ttl)
            + packed(source)
            + packed(destination)
            + body
        )
    header = struct.pack("!BxHxxHBBxx", 0x45, 20 + len(body), fragment, ttl, protocol)
    header += socket.inet_aton(source) + socket.inet_aton(destination)
    return _with_sum(header, 10, checksum(header)) + body


def _transport(source, destination, protocol, rest, at, **fields):
    body = struct.pack("!HH", source[1], destination[1]) + rest
    value = checksum(_pseudo_header(source[0], destination[0], protocol, body) + body)
    body = _with_sum(body, at, value or (0xFFFF if protocol == 17 else 0))
    return ip(source[0], destination[0], protocol, body, **fields)


def udp(source, destination, payload=b"x", **fields):
    rest = struct.pack("!Hxx", 8 + len(payload)) + payload
    return _transport(source, destination, 17, rest, 6, **fields)


def tcp(source, destination, flags, payload=b"", *, seq=0, ack=0, window=0, options=b"", **fields):
    header = struct.pack("!IIBBH4x", seq % 2**32, ack % 2**32, 0x50 + 4 * len(options), flags, window)
    rest = header + options + payload
    return _transport(source, destination, 6, rest, 16, **fields)


def icmp(source, destination, kind, identifier=0, body=b"ping", *, code=0, **fields):
    message = struct.pack("!BBxxHxx", kind, code, identifier) + body
    protocol, pseudo = (58, _pseudo_header(source, destination, 58, message)) if ":" in source else (1, b"")
    return ip(source, destination, protocol, _with_sum(message, 2, checksum(pseudo + message)), **fields)


def fragments(packet, size, identification=1):
    """Cuts a packet with no options or extension headers. Each piece has `size` bytes of its payload."""
    six = packet[0] >> 4 == 6
    header, payload, pieces = packet[: 40 if six else 20], packet[40 if six else 20 :], []
    for at in range(0, len(payload), size):
        data, more = payload[at : at + size], at + size < len(payload)
        if six:
            first = header[:4] + struct.pack("!HB", 8 + len(data), 44) + header[7:]
            first += struct.pack("!BxHI", header[6], at | more, identification)
        else:
            first = header[:2] + struct.pack("!HHH", 20 + len(data), identification, at // 8 | more << 13)
            first += header[8:10] + bytes(2) + header[12:]
            first = _with_sum(first, 10, checksum(first))
        pieces.append(first + data)
    return pieces


def mac(text):
    return bytes.fromhex(text.replace(":", ""))


def ether(to, sender, body, kind=0x0800):
    return mac(to) + mac(sender) + struct.pack("!H", kind) + body


def arp(operation, to, sender, sender_ip, target_ip):
    body = struct.pack("!HHBBH", 1, 0x0800, 6, 4, operation) + mac(sender) + socket.inet_aton(sender_ip)
    body += (mac(to) if operation == 2 else bytes(6)) + socket.inet_aton(target_ip)
    return ether(to, sender, body, 0x0806).ljust(60, b"\0")


def write_capture(path, frames):
    """`frames` are (microseconds, Ethernet frame)."""
    records = (
        struct.pack("<IIII", *divmod(time, 1_000_000), len(frame), len(frame)) + frame
        for time, frame in frames
    )
    path.write_bytes(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 0x40000, 1) + b"".join(records))


def read_capture(path):
    """The packets of a little-endian pcap file."""
    data, at, packets = path.read_bytes(), 24, []
    while at < len(data):
        (size,) = struct.unpack_from("<I", data, at + 8)
        packets.append(data[at + 16 : at + 16 + size])
        at += 16 + size
    return packets
