"""Numbered UDP datagrams both ways: `numbered.py client|server ADDRESS`.

Prints a line once all flows run. The first line of input stops the sending, and is answered with how many
datagrams each flow sent; the second, with the numbers that each flow received, in order of arrival.
"""

import json
import os
import select
import socket
import struct
import sys
import time
from contextlib import suppress

PORT = 7000
FLOWS = 4
INTERVAL = 0.001
DATAGRAM = struct.Struct("!I")


def open_socket():
    sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
    sock.setblocking(False)
    return sock


def main(role, address):
    sockets = [open_socket() for _ in range(FLOWS)]
    peers = [None] * FLOWS
    for flow, sock in enumerate(sockets):
        if role == "server":
            sock.bind((address, PORT + flow))
        else:
            peers[flow] = (address, PORT + flow)
    sent, received = [0] * FLOWS, [[] for _ in range(FLOWS)]
    sending, announced, due = True, role == "server", 0.0
    if announced:
        print("{}", flush=True)
    while True:
        readable = select.select([*sockets, 0], [], [], INTERVAL)[0]
        for flow, sock in enumerate(sockets):
            with suppress(BlockingIOError):
                while True:
                    data, peer = sock.recvfrom(64)
                    peers[flow] = peers[flow] or peer
                    received[flow].append(DATAGRAM.unpack(data)[0])
        if 0 in readable:
            if not os.read(0, 64):
                return
            print(json.dumps(sent if sending else received), flush=True)
            sending = False
        if not announced and all(received):
            announced = True
            print("{}", flush=True)
        if sending and time.monotonic() >= due:
            due = time.monotonic() + INTERVAL
            flow = min((f for f in range(FLOWS) if peers[f]), key=sent.__getitem__, default=None)
            if flow is not None:
                sockets[flow].sendto(DATAGRAM.pack(sent[flow]), peers[flow])
                sent[flow] += 1


if __name__ == "__main__":
    main(*sys.argv[1:])
