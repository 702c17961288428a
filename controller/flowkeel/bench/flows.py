"""Generates the benchmark's input: the smallest UDP frames, one for each numbered flow."""

import struct
import zlib
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

INSIDE = IPv4Network("198.18.0.0/18")
SERVERS = IPv4Network("198.19.64.0/20")
POOL = tuple(IPv4Address("198.19.0.1") + number for number in range(32))
"""Public addresses with enough ports for a million flows."""
POOL_NAT = ", ".join(f"ADDRESS {address}" for address in POOL)
"""The pool as NAT's arguments."""
POOL_PATTERNS = ", ".join(f"{address} 1024-65535 - - 0 0" for address in POOL)
"""The same for a RoundRobinIPMapper."""
DISCARD_PORT = 9

FEWEST_FRAMES = 20_000
"""A capture is at least this long, so that few flows do not also mean packets that stay in the cache."""

# The two counts share no factor, so an address and port come round again only after their product.
_HOSTS, _PORTS = 10_007, 64_000
_FIRST_HOST, _FIRST_PORT = int(INSIDE[16]), 1024
_FIRST_SERVER, _SERVER_COUNT = int(SERVERS[1]), SERVERS.num_addresses - 2

_DATAGRAM = struct.Struct("!HHIHHIIHHHH18x")
_VERSION, _TTL_AND_UDP = 0x4500, 0x4011
_ETHERNET = bytes.fromhex("02fc00000001 02000000000a 0800")
_FRAME_SIZE = len(_ETHERNET) + _DATAGRAM.size
_FILE_HEADER = struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, _FRAME_SIZE, 1)
_RECORD_HEADER = struct.pack("<IIII", 0, 0, _FRAME_SIZE, _FRAME_SIZE) + _ETHERNET


def datagram(flow: int, server: int | None = None) -> bytes:
    """An IP packet from an address and port that no other flow has, by default to a scattered server."""
    source = _FIRST_HOST + flow % _HOSTS
    if server is None:
        server = _FIRST_SERVER + zlib.crc32(flow.to_bytes(4)) % _SERVER_COUNT
    size = _DATAGRAM.size
    # A one's complement sum of 16-bit words is their plain sum modulo 0xFFFF.
    checksum = -(_VERSION + size + _TTL_AND_UDP + source + server) % 0xFFFF
    port = _FIRST_PORT + flow % _PORTS
    return _DATAGRAM.pack(
        _VERSION, size, 0, _TTL_AND_UDP, checksum, source, server, port, DISCARD_PORT, size - 20, 0
    )


def capture(directory: Path, flows: int, first: int = 0) -> Path:
    """A pcap file of whole rounds through the flows. It is written once for each directory."""
    path = directory / f"flows-{first}-{flows}.pcap"
    if not path.exists():
        one_round = b"".join(_RECORD_HEADER + datagram(flow) for flow in range(first, first + flows))
        path.write_bytes(_FILE_HEADER + one_round * -(-FEWEST_FRAMES // flows))
    return path


def mbufs_for(path: Path) -> int:
    """A pool that holds a whole capture, and what is in flight. DPDK wants one less than a power of two."""
    frames = path.stat().st_size // (len(_RECORD_HEADER) + _DATAGRAM.size)
    return max(131_072, 1 << (frames + 16_384).bit_length()) - 1
