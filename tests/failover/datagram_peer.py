"""Sends reordered fragments and tagged frames from a lab's host. It runs as `python -m`."""

import random
import select
import socket
import sys
import time

from ..elements.wire import BROADCAST, arp, ether, fragments, icmp, mac, packed, udp

TRIES = 40
OWN_ETHER = "02:00:00:00:77:01"


def family(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def echo(port):
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as sock:
        sock.bind(("::", int(port)))
        print("ready", flush=True)
        while True:
            sock.sendto(*sock.recvfrom(65536))


def exchange(client, server, port, size):
    """Prints how many of eight flows had a datagram echoed, whose fragments were sent out of order."""
    chance, echoed = random.Random(), 0
    with socket.socket(family(client), socket.SOCK_RAW, socket.IPPROTO_RAW) as raw:
        for own_port in range(20_000, 20_008):
            with socket.socket(family(client), socket.SOCK_DGRAM) as sock:
                sock.bind((client, own_port))
                payload = chance.randbytes(int(size))
                packet = udp((client, own_port), (server, int(port)), payload)
                for _ in range(TRIES):
                    first, *rest = fragments(packet, 1200, chance.randrange(1, 65536))
                    for piece in [*chance.sample(rest, len(rest)), first]:
                        raw.sendto(piece, (server, 0))
                    if select.select([sock], [], [], 0.5)[0]:
                        echoed += sock.recv(65536) == payload
                        break
                else:
                    break
    print(echoed)


class Trunk:
    """The tagged frames of eth0."""

    def __init__(self):
        self.sock = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
        self.sock.bind(("eth0", 0))
        self.sock.setsockopt(263, 8, 1)  # SOL_PACKET, PACKET_AUXDATA: Linux takes a frame's tag out of it.

    def send(self, vlan, frame):
        self.sock.send(frame[:12] + b"\x81\x00" + vlan.to_bytes(2) + frame[12:])

    def frames(self, seconds):
        """Each (VLAN, frame) that arrives meanwhile."""
        deadline = time.monotonic() + seconds
        while select.select([self.sock], [], [], max(0, deadline - time.monotonic()))[0]:
            frame, ancillary, _, _ = self.sock.recvmsg(2000, 64)
            yield int.from_bytes(ancillary[0][2][16:18], sys.byteorder) & 0xFFF, frame


def cross_vlans(inside_ether, outside_ether, *ways):
    """Sends datagrams of each version `out` from VLAN 10 or `in` from 20. Prints where they arrive."""
    trunk = Trunk()
    for near, far in (("198.18.1.9", "198.18.2.9"), ("fd00:1::9", "fd00:2::9")):
        kind = 0x86DD if ":" in near else 0x0800
        legs = {
            "out": (10, inside_ether, (near, 1000), (far, 2000)),
            "in": (20, outside_ether, (far, 2000), (near, 1000)),
        }
        for vlan, gateway, source, destination in map(legs.get, ways):
            expected = udp(source, destination, b"tagged" * 10, ttl=63)
            arrived = None
            for _ in range(TRIES):
                trunk.send(vlan, ether(gateway, OWN_ETHER, udp(source, destination, b"tagged" * 10), kind))
                for tag, frame in trunk.frames(0.5):
                    if frame[14:] == expected:
                        arrived = tag
                        break
                    if answer := resolve(frame, destination[0]):
                        trunk.send(tag, answer)
                if arrived is not None:
                    break
            print(arrived)


def resolve(frame, address):
    """The answer, if the frame asks who has the address."""
    asker = frame[6:12].hex(":")
    if frame[:6] == mac(BROADCAST) and frame[12:14] == b"\x08\x06" and frame[38:42] == packed(address):
        return arp(2, asker, OWN_ETHER, address, socket.inet_ntoa(frame[28:32]))
    if frame[12:14] == b"\x86\xdd" and frame[54] == 135 and frame[62:78] == packed(address):
        source, body = (
            socket.inet_ntop(socket.AF_INET6, frame[22:38]),
            packed(address) + b"\2\1" + mac(OWN_ETHER),
        )
        return ether(asker, OWN_ETHER, icmp(address, source, 136, 0x6000, body, ttl=255), 0x86DD)
    return None


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
