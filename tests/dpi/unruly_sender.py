"""Sends a Linux socket reordered and overlapping segments through a router, in a new network namespace.

The arguments are a file for the router's output, "honest" or "lying", and the router's command. It prints
what each connection's socket has received, in JSON.
"""

import json
import select
import socket
import struct
import subprocess
import sys
from pathlib import Path
from random import Random

from ..elements.wire import ACK, CLIENT, FIN, SERVER, SYN, ether, tcp

CONNECTIONS = 40
SERVER_ETHER, CLIENT_ETHER = "02:00:00:00:00:02", "02:00:00:00:00:01"
NETWORK = f"""
link add near type veth peer name client
link add far type veth peer name server address {SERVER_ETHER}
link set near up\nlink set client up\nlink set far up\nlink set server up
address add {SERVER[0]}/32 dev server
route add {CLIENT[0]}/32 dev server quickack 1
neighbour add {CLIENT[0]} lladdr {CLIENT_ETHER} dev server
"""
GRAPH = f"""
FromDevice(near, PROMISC true) -> Classifier(12/0800) -> Strip(14) -> it
  -> EtherEncap(0x0800, {CLIENT_ETHER}, {SERVER_ETHER}) -> Queue -> ToDevice(far);
FromDevice(far, PROMISC true) -> Classifier(12/0800) -> Strip(14) -> [1]it[1]
  -> EtherEncap(0x0800, {SERVER_ETHER}, {CLIENT_ETHER}) -> Queue -> ToDevice(near);
"""


class Connection:
    def __init__(self, tap, port, first):
        self.tap, self.port, self.first, self.theirs = tap, port, first, 0
        for _ in range(600):
            self.send(-1, flags=SYN)
            if self.hear() is not None:
                self.send(0)
                return
        raise TimeoutError

    def send(self, offset, data=b"", flags=ACK):
        numbers = {"seq": self.first + offset, "ack": self.theirs, "window": 60_000}
        packet = tcp((CLIENT[0], self.port), SERVER, flags, data, **numbers)
        self.tap.send(ether(SERVER_ETHER, CLIENT_ETHER, packet))

    def hear(self):
        """The offset that has last been acknowledged, or None after a silence."""
        offset = None
        while select.select([self.tap], [], [], 0.1 if offset is None else 0)[0]:
            port, sequence, acknowledged, flags = struct.unpack_from("!HIIxB", self.tap.recv(2000), 36)
            if port == self.port:
                self.theirs = sequence + 1 if flags & SYN else self.theirs
                offset = (acknowledged - self.first) % 2**32
        return offset


def converse(tap, listener, port, random, *, lying):
    text = random.randbytes(random.randrange(2000, 6000))
    wraps = 2**32 - random.randrange(len(text))
    link = Connection(tap, port, random.choice([wraps, wraps, wraps - 2**31, random.getrandbits(32)]))
    for _ in range(30):
        at = random.randrange(len(text))
        data = text[at : at + random.choice([1, 7, 100, 500, 1400])]
        link.send(at, random.randbytes(len(data)) if lying and random.random() < 0.4 else data)
    done = 0
    while done < len(text):
        # A router that enforces drops the long ones if they contradict a lie.
        for size in (1, 8, 64, 1400):
            link.send(done, text[done : done + size])
        done = max(done, link.hear() or 0)
    link.send(done, flags=FIN | ACK)
    with listener.accept()[0] as accepted, accepted.makefile("rb") as file:
        accepted.settimeout(30)
        return {"sent": text.hex(), "received": file.read().hex()}


def main(output, manner, *command):
    subprocess.run(["ip", "-batch", "-"], input=NETWORK, text=True, check=True)
    subprocess.run(["ethtool", "-K", "server", "tx", "off"], check=True, stdout=subprocess.DEVNULL)
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    tap.bind(("client", 0x0800))
    listener, random = socket.create_server(SERVER), Random(1)
    with Path(output).open("w") as file, subprocess.Popen(command, stdout=file) as router:
        try:
            ports = range(5000, 5000 + CONNECTIONS)
            print(
                json.dumps(
                    {port: converse(tap, listener, port, random, lying=manner == "lying") for port in ports}
                )
            )
        finally:
            router.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
