"""Links with delay. The kernel may lack netem, so a host passes their frames through the driver."""

import os
import socket
import time
from collections.abc import Mapping
from contextlib import closing, suppress

from flowkeel.errors import FlowkeelError, InputError
from flowkeel.hosts import find_host
from flowkeel.lab import machine
from flowkeel.lab.state import LabState

HOST = "backbone"
LONGEST_MS = 1000

Delays = Mapping[tuple[str, str], float]
"""Milliseconds from one of that host's interfaces to another. Frames go only where this says."""


def check(milliseconds: float) -> None:
    if not 0 <= milliseconds <= LONGEST_MS:
        raise InputError(f"a delay is from 0 to {LONGEST_MS} ms, not {milliseconds:g}")


def start(lab: LabState, delays: Delays, ethers: Mapping[str, str] | None = None) -> None:
    """If only one host lies beyond each interface, `ethers` spares it the frames that are for others."""
    folder = lab.directory / "hosts" / HOST
    folder.mkdir(mode=0o700, exist_ok=True)
    interfaces = sorted(lab.ports[HOST])
    lines = [f"to_{name} :: Null -> ToDevice({name});" for name in interfaces]
    for name in interfaces:
        targets = [to for source, to in delays if source == name]
        lines.append(f"FromDevice({name}, PROMISC true) -> from_{name} :: Tee({len(targets)});")
        for port, to in enumerate(targets):
            delay = f"{name}_{to} :: DelayUnqueue({delays[name, to]:.3f}ms)"
            wanted = (
                f"Classifier(0/{ethers[to].replace(':', '')}, 0/01%01) => Null, Null -> " if ethers else ""
            )
            lines.append(f"from_{name}[{port}] -> {wanted}Queue(50000) -> {delay} -> to_{to};")
    (folder / "graph.click").write_text("\n".join(lines))
    machine.run(lab, HOST, ["ip", "-batch", "-"], "".join(f"link set dev {name} up\n" for name in interfaces))
    driver = [str(find_host().program), "-u", "control", "graph.click"]
    machine.start_daemon(lab, HOST, ["env", "--chdir", str(folder), *driver])
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError, ConnectionRefusedError):
            return change(lab, {})
        time.sleep(0.02)
    raise FlowkeelError(f"the lab's {HOST} did not come up: {lab.log_file(HOST).read_text()[-2000:].strip()}")


def change(lab: LabState, delays: Delays) -> None:
    folder = os.open(lab.directory / "hosts" / HOST, os.O_PATH)
    try:
        with socket.socket(socket.AF_UNIX) as control, closing(control.makefile("rw")) as talk:
            control.settimeout(10)
            control.connect(f"/proc/self/fd/{folder}/control")  # A socket's path may have only 107 bytes.
            talk.readline()
            for (source, to), milliseconds in delays.items():
                print(f"WRITE {source}_{to}.delay {milliseconds:.3f}ms", file=talk, flush=True)
                if not (reply := talk.readline()).startswith("2"):
                    raise FlowkeelError(f"the lab's {HOST} refused the delay: {reply.strip()}")
    finally:
        os.close(folder)
