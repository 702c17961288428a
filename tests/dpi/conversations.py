"""Writes TCP conversations to a capture, and has Flowkeel or Suricata judge it."""

import json
import os
import shutil
import socket
import struct
import subprocess
from collections import defaultdict
from dataclasses import dataclass, replace

import pytest
import yaml

from flowkeel.ids.headers import DEFAULT_VARIABLES

from ..elements.wire import ACK, FIN, SYN, checksum

VARIABLES = {"HOME_NET": "10.0.0.0/8", "HTTP_PORTS": "[80,8080]"}
CLIENT, SERVER = 0, 1


@dataclass(frozen=True)
class Conversation:
    segments: tuple[tuple[int, bytes], ...]
    """Each with the side that sends it."""
    client: tuple[str, int] = ("10.0.0.1", 40000)
    server: tuple[str, int] = ("100.64.0.1", 80)

    @property
    def ends(self):
        return frozenset({self.client, self.server})

    def splits(self, only=None):
        """With one segment cut in two, at every place; and with a segment for each byte."""
        for number, (side, data) in enumerate(self.segments):
            for at in range(1, len(data)) if only in (None, side) else ():
                halves = ((side, data[:at]), (side, data[at:]))
                yield replace(self, segments=self.segments[:number] + halves + self.segments[number + 1 :])
        yield replace(self, segments=tuple((side, bytes([b])) for side, data in self.segments for b in data))

    def packets(self):
        """With no TCP checksums. Every segment is acknowledged."""
        hosts = [socket.inet_aton(host) for host, _ in (self.client, self.server)]
        ports, sent = (self.client[1], self.server[1]), [999, 4_294_967_280]

        def packet(side, flags, data=b""):
            header = struct.pack("!BxH4xBBxx", 0x45, 40 + len(data), 64, 6) + hosts[side] + hosts[1 - side]
            numbers = sent[side] % 2**32, sent[1 - side] % 2**32 if flags & ACK else 0
            sent[side] += len(data) + bool(flags & (SYN | FIN))
            tcp = struct.pack("!HHIIBBH4x", ports[side], ports[1 - side], *numbers, 0x50, flags, 65535)
            return header[:10] + checksum(header).to_bytes(2) + header[12:] + tcp + data

        yield from (packet(CLIENT, SYN), packet(SERVER, SYN | ACK), packet(CLIENT, ACK))
        for side, data in self.segments:
            for at in range(0, len(data), 1460):
                yield from (packet(side, ACK | 0x08, data[at : at + 1460]), packet(1 - side, ACK))
        yield from (packet(CLIENT, FIN | ACK), packet(SERVER, FIN | ACK), packet(CLIENT, ACK))


def write_conversations(path, conversations):
    with path.open("wb") as file:
        file.write(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 0xFFFF, 101))
        for number, conversation in enumerate(conversations):
            seconds, milliseconds = divmod(1_700_000_000_000 + number, 1000)
            for packet in conversation.packets():
                file.write(
                    struct.pack("<IIII", seconds, 1000 * milliseconds, len(packet), len(packet)) + packet
                )
    return path


def by_conversation(eve):
    """The sids of the alerts, by the two ends."""
    found = defaultdict(list)
    for event in map(json.loads, eve.splitlines()):
        ends = frozenset((event[f"{end}_ip"], event[f"{end}_port"]) for end in ("src", "dest"))
        found[ends].append(event["alert"]["signature_id"])
    return found


def suricata_program():
    if not (program := shutil.which(os.environ.get("SURICATA", "suricata"))):
        pytest.skip("install Suricata 7, or set SURICATA to it, to compare alerts with it")
    return program


def run_suricata(folder, capture, rules):
    """Its alerts, and what it says of the rules."""
    variables = DEFAULT_VARIABLES | VARIABLES
    groups = {
        f"{kind}-groups": {name: text for name, text in variables.items() if name.endswith("PORTS") == ports}
        for kind, ports in (("address", False), ("port", True))
    }
    http = {"personality": "IDS", "request-body-limit": "1mb", "response-body-limit": "1mb"}
    for side in ("request", "response"):
        http |= {f"{side}-body-minimal-inspect-size": "32kb", f"{side}-body-inspect-window": "4kb"}
    settings = {
        "vars": groups,
        "outputs": [{"eve-log": {"enabled": True, "filename": "eve.json", "types": ["alert"]}}],
        "app-layer": {"protocols": {"http": {"enabled": True, "libhtp": {"default-config": http}}}},
        "stream": {"checksum-validation": False, "memcap": "1gb", "reassembly": {"memcap": "1gb"}},
        "packet-alert-max": 200,
        "flow": {"memcap": "1gb"},
    }
    (folder / "suricata.yaml").write_text("%YAML 1.1\n---\n" + yaml.safe_dump(settings))
    (folder / "eve.json").unlink(missing_ok=True)
    command = [suricata_program(), "-c", "suricata.yaml", "-S", rules, "-r", capture, "-l", ".", "-k", "none"]
    result = subprocess.run(
        [*command, "--runmode", "single"], cwd=folder, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return by_conversation((folder / "eve.json").read_text()), result.stdout + result.stderr
