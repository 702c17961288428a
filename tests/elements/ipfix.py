"""Collects IPFIX, and has tshark decode it."""

import json
import os
import re
import socket
import subprocess
from contextlib import suppress
from datetime import UTC, datetime

from .wire import ether, udp, write_capture


class Collector:
    """A socket on loopback."""

    def __init__(self, host="127.0.0.1"):
        self._socket = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        self._socket.bind((host, 0))
        self._socket.setblocking(False)
        port = self._socket.getsockname()[1]
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()

    def messages(self):
        """(The sender, the message) for each that has come since the last call."""
        found = []
        with suppress(BlockingIOError):
            while True:
                data, sender = self._socket.recvfrom(65536)
                found.append((sender[:2], data))
        return found


def _records(tree):
    for name, part in tree.items():
        if name.startswith("Flow ") and isinstance(part, dict):
            yield dict(_leaves(part))
        elif isinstance(part, dict):
            yield from _records(part)


def _leaves(tree):
    for name, part in tree.items():
        yield from _leaves(part) if isinstance(part, dict) else [(name.removeprefix("cflow."), part)]


def decode(messages, folder):
    """The data records, by tshark's names for their fields. It must find no fault, even in the sequence."""
    frames = [
        (
            number,
            ether("02:00:00:00:00:01", "02:00:00:00:00:02", udp(_ipv4(sender), ("198.19.0.9", 4739), data)),
        )
        for number, (sender, data) in enumerate(messages)
    ]
    write_capture(folder / "ipfix.pcap", frames)
    command = ["tshark", "-n", "-r", folder / "ipfix.pcap", "-d", "udp.port==4739,cflow", "-T", "json"]
    text = subprocess.run(
        command, env=os.environ | {"TZ": "UTC"}, capture_output=True, text=True, check=True
    ).stdout
    assert not re.search(r"_ws\.(expert|malformed)", text), text[:5000]
    records = []
    for packet in json.loads(text):
        layers = packet["_source"]["layers"]
        assert layers["cflow"]["cflow.version"] == "10"
        origin = {"exporter": layers["ip"]["ip.src"], "od_id": layers["cflow"]["cflow.od_id"]}
        records += [record | origin for record in _records(layers["cflow"])]
    return records


def _ipv4(sender):
    return ("198.19.0.1", sender[1]) if ":" in sender[0] else tuple(sender)


def seconds(text):
    """A time as tshark prints it, since 1970."""
    whole, fraction = text.removesuffix(" UTC").split(".")
    return datetime.strptime(whole, "%b %d, %Y %H:%M:%S").replace(tzinfo=UTC).timestamp() + float(
        f".{fraction}"
    )
