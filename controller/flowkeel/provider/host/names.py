"""Feeds gdnsd, and leaves out of its answers the points of presence that no longer answer."""

import logging
import select
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from flowkeel.errors import FlowkeelError
from flowkeel.hosts import replace_file
from flowkeel.programs import find_program
from flowkeel.provider.host.worker import Worker
from flowkeel.provider.messages import PopOrders
from flowkeel.provider.model import is_within

log = logging.getLogger(__name__)

_INTERVAL, _SILENCE = 0.05, 0.35
_HANDOVER_PATIENCE = 15.0
_QUERY = struct.pack("!6H", 0, 0, 1, 0, 0, 0) + b"\0" + struct.pack("!2H", 6, 1)
"""For the root's SOA. A refusal is answer enough."""


def configuration(orders: PopOrders, dead: Collection[str], directory: Path) -> dict[str, str]:
    """gdnsd's files, by their paths."""
    pops, own = orders.pops, orders.pops[orders.name]

    def alive(order: list[str]) -> str:
        return f"[{', '.join([pop for pop in order if pop not in dead] or [orders.name])}]"

    maps, resources, records = [], [], dict[str, str]()
    for number, answers in enumerate(orders.answers):
        # A map's own list must have every PoP, so the default goes with the two halves of all addresses.
        nets = dict.fromkeys(("0.0.0.0/1", "128.0.0.0/1"), answers.preferences.nearest)
        nets |= {
            str(prefix): order for prefix, order in answers.preferences.clients.items() if prefix.prefixlen
        }
        lists = " ".join(f'"{prefix}" => {alive(order)}' for prefix, order in nets.items())
        everyone = ", ".join(sorted(pops, key=lambda pop: pop != orders.name))
        maps.append(f"m{number} => {{ datacenters => [{everyone}], nets => {{ {lists} }} }}")
        for name, addresses in answers.names.items():
            records[name] = f"r{len(records)}"
            places = " ".join(f"{pop} => {address}" for pop, address in addresses.items())
            resources.append(
                f"{records[name]} => {{ map => m{number}, service_types => up, dcmap => {{ {places} }} }}"
            )
    state = str(directory / "state").replace("\\", "\\\\").replace('"', '\\"')
    options = f'listen => {own.endpoint}, run_dir => /run/flowkeel-gdnsd, state_dir => "{state}"'
    options += ", udp_threads => 1, tcp_threads => 1, min_ttl => 1"
    geoip = "plugins => {{ geoip => {{\nmaps => {{\n{}\n}}\nresources => {{\n{}\n}}\n}} }}\n"
    files = {
        "config": f"options => {{ {options} }}\n"
        + (geoip.format("\n".join(maps), "\n".join(resources)) if maps else "")
    }
    for zone in orders.zones:
        lines = [f"@ {orders.ttl} SOA {own.nameserver}. hostmaster 1 7200 1800 259200 {orders.ttl}"]
        lines += [f"@ 3600 NS {name}." for name in sorted({pop.nameserver for pop in pops.values()})]
        lines += [
            f"{name}. {orders.ttl}/{orders.ttl} DYNA geoip!{key}"
            for name, key in records.items()
            if is_within(name, zone)
        ]
        files[f"zones/{zone}"] = "".join(f"{line}\n" for line in lines)
    return files


class NameServer(Worker):
    def __init__(
        self, directory: Path, wrapper: Sequence[str], orders: Callable[[], PopOrders | None]
    ) -> None:
        super().__init__(orders)
        self._directory, self._wrapper = directory.absolute(), wrapper
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._unanswered: dict[str, float] = {}
        """For how long each other PoP has been asked in vain. Time spent on anything else does not count."""
        self._served: tuple[PopOrders | None, set[str]] = (None, set())
        self._files: dict[str, str] = {}
        self._server: subprocess.Popen[bytes] | None = None

    def step(self, orders: PopOrders) -> None:
        dead = self._ask_around(orders)
        running = self._server is not None and self._server.poll() is None
        if running and orders is self._served[0] and dead == self._served[1]:
            return
        if dead != self._served[1]:
            log.warning("DNS leaves out: %s", ", ".join(sorted(dead)) or "no PoP")
        if (files := configuration(orders, dead, self._directory)) != self._files or not running:
            self._replace(files)
        self._served = (orders, dead)

    def _ask_around(self, orders: PopOrders) -> set[str]:
        others = {str(pop.endpoint): name for name, pop in orders.pops.items() if name != orders.name}
        self._unanswered = {name: self._unanswered.get(name, 0) + _INTERVAL for name in others.values()}
        for address in others:
            with suppress(OSError):
                self._socket.sendto(_QUERY, (address, 53))
        deadline = time.monotonic() + _INTERVAL
        while (left := deadline - time.monotonic()) > 0 and select.select([self._socket], [], [], left)[0]:
            with suppress(OSError, KeyError):
                self._unanswered[others[self._socket.recvfrom(512)[1][0]]] = 0
        return {name for name, silence in self._unanswered.items() if silence > _SILENCE}

    def _replace(self, files: dict[str, str]) -> None:
        """A new gdnsd takes over the old one's sockets, so no query is lost."""
        for folder in ("zones", "state"):
            (self._directory / folder).mkdir(mode=0o700, parents=True, exist_ok=True)
        for stale in (self._directory / "zones").iterdir():
            if f"zones/{stale.name}" not in files:
                stale.unlink()
        for path, text in files.items():
            replace_file(self._directory / path, text.encode())
        server = [find_program("gdnsd"), "-c", str(self._directory), "-R", "start"]
        (self._directory / "gdnsd.log").unlink(missing_ok=True)  # The old one still writes to it.
        with (self._directory / "gdnsd.log").open("wb") as messages:
            command = [find_program("setpriv"), "--pdeathsig", "KILL", *self._wrapper, *server]
            new = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=messages)
        deadline = time.monotonic() + _HANDOVER_PATIENCE
        while b"DNS listeners started" not in (said := (self._directory / "gdnsd.log").read_bytes()):
            if new.poll() is not None or time.monotonic() > deadline:
                new.kill()
                new.wait()
                raise FlowkeelError(f"gdnsd did not start: {said[-500:].decode(errors='replace')}")
            time.sleep(0.005)
        old, self._server, self._files = self._server, new, files
        if old:
            threading.Thread(target=old.wait, daemon=True).start()
