"""Starts a Click driver on chosen cores, with DPDK's virtual devices. It needs no huge pages, NIC or root."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from flowkeel.bench.runs import CannotRunError
from flowkeel.errors import FlowkeelError
from flowkeel.programs import find_program

_PATIENCE = 120


def cores(count: int) -> list[int]:
    """The first cores that this process may use, so `taskset` chooses them."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < count:
        raise CannotRunError(f"it needs {count} cores, and may use only {len(allowed)}")
    return allowed[:count]


def replay(capture: Path, *, endless: bool, port: int = 0) -> str:
    """A port that receives a capture from the driver's directory. An endless one replays it from memory."""
    return f"net_pcap{port},rx_pcap={capture.name},infinite_rx={int(endless)}"


@dataclass(frozen=True)
class Driver:
    name: str
    process: subprocess.Popen[str]
    log: Path

    def failure(self, what: str) -> FlowkeelError:
        lines = [line.strip() for line in self.log.read_text(errors="replace").splitlines()]
        own = [line for line in lines if line and not line.startswith("EAL: ")] or lines
        return FlowkeelError(f"{self.name} {what}: {' / '.join(own[-4:]) or 'it gave no reason'}")

    def output(self) -> str:
        """Waits for a graph that stops by itself."""
        try:
            printed = self.process.communicate(timeout=_PATIENCE)[0]
        except subprocess.TimeoutExpired:
            raise self.failure(f"did not stop within {_PATIENCE} s") from None
        if self.process.returncode != 0:
            raise self.failure(f"ended with status {self.process.returncode}")
        return printed


@contextmanager
def start(
    name: str,
    program: Path,
    directory: Path,
    on: Sequence[int],
    devices: Sequence[str],
    arguments: Sequence[str],
    *,
    within: Sequence[str] = (),
) -> Iterator[Driver]:
    """It gets a thread `on` each of those cores; with none, it has no DPDK. `within` enters a namespace."""
    eal = ["--no-huge", "-m", "2048", "--no-pci", "--no-telemetry", "--no-shconf"]
    eal += ["-l", ",".join(map(str, on)), *(f"--vdev={device}" for device in devices)]
    # A polling driver must not outlive the benchmark, even one that is killed.
    guard = [find_program("setpriv"), "--pdeathsig", "KILL"]
    log = directory / f"{name}.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*within, *guard, str(program), *(["--dpdk", *eal, "--"] if on else []), *arguments],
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
