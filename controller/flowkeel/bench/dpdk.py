"""Starts a Click driver on one core, with DPDK's virtual devices. It needs no huge pages, NIC or root."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from flowkeel.bench.runs import CannotRunError
from flowkeel.errors import FlowkeelError
from flowkeel.programs import find_program


def cores(count: int) -> list[int]:
    """The first cores that this process may use, so `taskset` chooses them."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < count:
        raise CannotRunError(f"it needs {count} cores, and may use only {len(allowed)}")
    return allowed[:count]


def replay(capture: Path, *, endless: bool) -> str:
    """A port that receives a capture from the driver's directory. An endless one replays it from memory."""
    return f"net_pcap0,rx_pcap={capture.name},infinite_rx={int(endless)}"


@dataclass(frozen=True)
class Driver:
    name: str
    process: subprocess.Popen[str]
    log: Path

    def failure(self, what: str) -> FlowkeelError:
        lines = [line.strip() for line in self.log.read_text(errors="replace").splitlines()]
        own = [line for line in lines if line and not line.startswith("EAL: ")] or lines
        return FlowkeelError(f"{self.name} {what}: {' / '.join(own[-4:]) or 'it gave no reason'}")


@contextmanager
def start(
    name: str, program: Path, directory: Path, core: int, devices: Sequence[str], arguments: Sequence[str]
) -> Iterator[Driver]:
    eal = ["--no-huge", "-m", "2048", "--no-pci", "--no-telemetry", "--no-shconf", "-l", str(core)]
    eal += [f"--vdev={device}" for device in devices]
    # A polling driver must not outlive the benchmark, even one that is killed.
    guard = [find_program("setpriv"), "--pdeathsig", "KILL"]
    log = directory / f"{name}.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*guard, str(program), "--dpdk", *eal, "--", *arguments],
            cwd=directory,
            env=os.environ | {"RUNTIME_DIRECTORY": str(directory)},  # DPDK's, in place of /var/run.
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            errors="replace",
            start_new_session=True,
        ) as process,
    ):
        try:
            yield Driver(name, process, log)
        finally:
            process.kill()
