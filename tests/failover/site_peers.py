"""Runs on a lab's client or server, and prints JSON."""

import json
import select
import socket
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

PORT = 8000


def datagram_socket(port=0):
    link = socket.socket(type=socket.SOCK_DGRAM)
    link.bind(("", port))
    return link


def serve():
    """Answers each TCP connection and each datagram."""
    listener, datagrams = socket.create_server(("", PORT)), datagram_socket(PORT)
    print(flush=True)
    while True:
        for ready in select.select([listener, datagrams], [], [])[0]:
            if ready is datagrams:
                datagrams.sendto(*datagrams.recvfrom(100))
                continue
            with listener.accept()[0] as link:
                link.sendall(link.recv(100))


def ask(address, count):
    answered = 0
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM) * int(count):
        with socket.socket(type=kind) as link:
            link.settimeout(10)
            link.connect((address, PORT))
            link.send(b"?")
            answered += link.recv(100) == b"?"
    names, values = (line.split() for line in Path("/proc/net/netstat").read_text().splitlines()[:2])
    return {"answered": answered, "retransmitted": int(values[names.index("TCPSynRetrans")])}


def send(address, port, count, rate, flows=1):
    links, began = [datagram_socket() for _ in range(int(flows))], time.monotonic()
    for number in range(int(count)):
        if number % 10 == 0:
            time.sleep(max(0, began + number / int(rate) - time.monotonic()))
        links[number % len(links)].sendto(struct.pack("I", number), (address, int(port)))
    return int(count)


def open_flows(address, first, count):
    for port in range(int(first), int(first) + int(count)):
        with datagram_socket(port) as link:
            link.sendto(b"", (address, 9))
        time.sleep(0.0005)
    time.sleep(0.2)


def scan(address, first, count):
    for port in range(int(first), int(first) + int(count)):
        with socket.socket() as link, suppress(BlockingIOError):
            link.setblocking(False)
            link.connect((address, port))
    time.sleep(0.1)


def count(*ports):
    """Packets a second on each port, over five seconds that begin one after all have had some."""
    links, counts = [datagram_socket(int(port)) for port in ports], [0] * len(ports)
    print(flush=True)
    for link in links:
        link.recv(100)
    began = time.monotonic() + 1
    while (now := time.monotonic()) < began + 5:
        for ready in select.select(links, [], [], 0.1)[0]:
            ready.recv(100)
            counts[links.index(ready)] += now >= began
    return [each / 5 for each in counts]


if __name__ == "__main__":
    jobs = {"serve": serve, "ask": ask, "send": send, "open": open_flows, "scan": scan, "count": count}
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])), flush=True)
