"""Runs on a lab's host. Each line of input is a method's name and arguments, in JSON. Prints its result."""

import errno
import json
import os
import socket
import struct
import sys
import threading
import time

BULK_PORT, CLIENT_PORT = 7100, 7101
BLOCK = bytes(range(251)) * 256


class Peer:
    def __init__(self):
        self.moved, self.fault, self.stopping = 0, None, False

    def _run(self, work):
        def guarded():
            try:
                work()
            except (OSError, ValueError) as error:
                self.fault = repr(error)

        self.thread = threading.Thread(target=guarded, daemon=True)
        self.thread.start()

    def sink(self):
        listener = socket.create_server(("", BULK_PORT))
        # A burst must draw no ICMP errors: the kernel limits those, and `knock` needs them.
        self.silent = socket.socket(type=socket.SOCK_DGRAM)
        self.silent.bind(("", BULK_PORT))

        def receive():
            with listener, listener.accept()[0] as connection, connection.makefile("rb") as stream:
                while block := stream.read(len(BLOCK)):
                    if block != BLOCK:
                        raise ValueError("the data were damaged")
                    self.moved += len(block)

        self._run(receive)

    def source(self, server):
        self.connection = socket.create_connection((server, BULK_PORT), 60, ("", CLIENT_PORT))

        def send():
            with self.connection:
                while not self.stopping:
                    self.connection.sendall(BLOCK)
                    self.moved += len(BLOCK)
                    time.sleep(0.002)  # Leaves the routers some of a small machine.

        self._run(send)

    def progress(self):
        return self.moved, self.fault

    def finish(self):
        self.stopping = True
        self.thread.join(60)
        return self.progress()

    def forge(self, server, count):
        """Segments on the transfer's ports. Their numbers are random, so hardly one in a thousand fits."""
        with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP) as raw:
            for _ in range(count):
                header = struct.pack("!HH8sBBH4x", CLIENT_PORT, BULK_PORT, os.urandom(8), 0x50, 0x10, 1000)
                raw.sendto(header + b"forged", (server, 0))

    def knock(self, protocol, host, port, size=1):
        """The error with which a connection or a datagram is refused."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.socket(family, socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM) as probe:
            probe.settimeout(10)
            try:
                probe.connect((host, port))
                probe.send(bytes(size))
                probe.recv(1)
            except OSError as error:
                return errno.errorcode.get(error.errno, "silence")
        return "answered"

    def burst(self, server, count):
        for number in range(count):
            with socket.socket(type=socket.SOCK_DGRAM) as sender:
                sender.bind(("", 20_000 + number))
                sender.sendto(b"!", (server, BULK_PORT))
            time.sleep(0.0002)


if __name__ == "__main__":
    peer = Peer()
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(getattr(peer, name)(*arguments)), flush=True)
