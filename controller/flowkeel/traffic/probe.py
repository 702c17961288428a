"""Sends a UDP datagram every millisecond, and answers each line of input with the longest gap since the last.

A gap runs from the first probe sent after a reply until the next reply, so time in which this process was not
scheduled, and sent nothing, is not charged to the network.
"""

import json
import os
import select
import socket
import sys
import time
from contextlib import suppress

INTERVAL = 0.001


class Probe:
    def __init__(self, address: tuple[str, int]) -> None:
        self.sock = socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET, socket.SOCK_DGRAM)
        self.sock.connect(address)
        self.sock.setblocking(False)
        self.mapping: bytes | None = None
        self._unanswered_since: float | None = None
        self._gap = 0.0
        self._sent = self._answered = self._remapped = 0

    def send(self) -> None:
        if self._unanswered_since is None:
            self._unanswered_since = time.monotonic()
        self._sent += 1
        with suppress(OSError):  # An ICMP error is one more way of getting no answer.
            self.sock.send(b"%d" % self._sent)

    def receive(self) -> None:
        with suppress(OSError):
            while True:
                mapping = self.sock.recv(2048).partition(b" ")[2]
                self._note_gap()
                self._unanswered_since = None
                self._answered += 1
                self._remapped += self.mapping not in (None, mapping)
                self.mapping = mapping

    def report(self) -> dict[str, float]:
        self._note_gap()
        gap, self._gap = self._gap, 0.0
        return {
            "gap_ms": gap * 1000,
            "probes_sent": self._sent,
            "probes_answered": self._answered,
            "probe_remappings": self._remapped,
        }

    def _note_gap(self) -> None:
        if self._unanswered_since is not None:
            self._gap = max(self._gap, time.monotonic() - self._unanswered_since)


def main(host: str, port: str) -> None:
    probe = Probe((host, int(port)))
    due = time.monotonic()
    while True:
        inputs = [probe.sock.fileno(), 0]
        readable = select.select(inputs, [], [], max(0.0, due - time.monotonic()))[0]
        probe.receive()
        if 0 in readable:
            if not os.read(0, 4096):
                return
            print(json.dumps(probe.report()), flush=True)
        if (now := time.monotonic()) >= due:
            probe.send()
            due = max(due + INTERVAL, now)


if __name__ == "__main__":
    main(*sys.argv[1:])
