"""Times elements inside a running router, with Stopwatch."""

import socket
import struct
from collections.abc import Iterable
from pathlib import Path

from flowkeel.bench.router import Router
from flowkeel.errors import FlowkeelError

Tuple = tuple[int, int, int, int]
"""Source, destination, and their ports."""


def laps(router: Router, watch: str, count: int) -> list[float]:
    """Nanoseconds a packet on each lap. Every packet must come back."""
    router.write(f"{watch}.run", count)
    results = [[*map(int, line.split())] for line in router.read(f"{watch}.result").splitlines()]
    for back, _ in results:
        if back != count:
            raise FlowkeelError(f"only {back} of {count} packets came back to {watch}")
    return [nanoseconds / count for _, nanoseconds in results]


def write_datagrams(
    path: Path, flows: Iterable[Tuple], size: int, *, ipv6: bool = False, gap_us: int = 0
) -> None:
    """A capture with a UDP packet of `size` bytes for each flow, with right checksums."""
    length = size - (40 if ipv6 else 20)
    with path.open("wb") as file:
        file.write(struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 0xFFFF, 101))
        for number, (source, to, source_port, to_port) in enumerate(flows):
            # A one's complement sum of 16-bit words is their plain sum modulo 0xFFFF.
            if ipv6:
                header = struct.pack("!IHBB", 6 << 28, length, socket.IPPROTO_UDP, 64)
                header += source.to_bytes(16) + to.to_bytes(16)
            else:
                total = 0x4500 + size + (64 << 8 | socket.IPPROTO_UDP) + source + to
                header = struct.pack(
                    "!HH4xBBHII", 0x4500, size, 64, socket.IPPROTO_UDP, -total % 0xFFFF, source, to
                )
            total = source + to + socket.IPPROTO_UDP + 2 * length + source_port + to_port
            body = struct.pack("!HHHH", source_port, to_port, length, -total % 0xFFFF or 0xFFFF)
            file.write(
                struct.pack("<IIII", *divmod(number * gap_us, 10**6), size, size)
                + header
                + body.ljust(length, b"\0")
            )
