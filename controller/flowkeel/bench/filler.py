"""Runs on a lab's client. For each line `FIRST END` of input, sends one packet of each of those flows."""

import socket
import sys
from contextlib import suppress
from ipaddress import IPv4Address

from flowkeel.bench.flows import datagram


def main(server: str) -> None:
    sock = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
    sock.connect((server, 0))
    address = int(IPv4Address(server))
    for line in sys.stdin:
        with suppress(OSError):  # The caller counts what arrived, and asks again.
            for flow in range(*map(int, line.split())):
                sock.send(datagram(flow, address))
        print(flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
