"""Runs graphs on the bundled driver, or on an installed Click or FastClick."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from .wire import read_capture, write_capture


@dataclass(frozen=True)
class Wait:
    """A pause between two packets, in simulated time."""

    seconds: float


@dataclass(frozen=True)
class Result:
    outputs: list[list[bytes]]
    handlers: dict[str, str]
    errors: str = ""

    @property
    def drops(self):
        return {reason: int(count) for reason, count in map(str.split, self.handlers["drops"].splitlines())}


@dataclass(frozen=True)
class Host:
    program: Path
    folder: Path
    library: Path  # holds libflowkeel.so and, for an upstream host, the package
    prefix: Path | None = None

    @property
    def rewriter(self):
        return "FlowkeelIPRewriter" if self.prefix else "IPRewriter"

    @property
    def environment(self):
        return os.environ | {"CLICKPATH": f"{self.library}:{self.folder}:"}

    def configuration_says(self, text):
        headers = (self.prefix / "include/click").glob("config*.h") if self.prefix else []
        return any(text in header.read_text() for header in headers)

    def command(self, graph, *options, name="graph.click"):
        preamble = "require(package flowkeel); " if self.prefix else ""
        (self.folder / name).write_text(preamble + graph)
        return [self.program, *options, name]

    def run(self, graph, *options):
        return subprocess.run(
            self.command(graph, *options),
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60,
            check=False,
        )

    def refusal(self, element, ports=2):
        """What the host says about an element, on line 2 of its graph, that it must not accept."""
        wiring = "".join(f"Idle -> [{port}]it[{port}] -> Discard;" for port in range(ports))
        result = self.run(f"\nit :: {element};\n{wiring}", "-q")
        assert result.returncode > 0, result.stderr
        return result.stderr

    def play(self, element, steps, *handlers, before=None, gap=1000):
        """Sends each (port, packet) of `steps` to an element with two ports, `gap` microseconds apart."""
        if any(isinstance(step, Wait) for step in steps) and self.configuration_says("#undef HAVE_SIMTIME"):
            pytest.skip("this host was built without simulated time")
        frames, time = [], 1_000_000
        for step in steps:
            time += round(step.seconds * 1e6) if isinstance(step, Wait) else gap
            if not isinstance(step, Wait):
                frames.append((time, bytes([step[0]]) + bytes(13) + step[1]))
        # The run lasts until this frame, which goes to neither port.
        write_capture(self.folder / "in.pcap", [*frames, (time + gap, b"\xff" * 14)])
        before = before or "Null"
        graph = f"it :: {element};\n"
        # Splitting a batch between the ports would lose the order of the steps.
        burst = ", BURST 1" if gap and self.configuration_says("#define HAVE_BATCH 1") else ""
        graph += f"FromDump(in.pcap, TIMING true, STOP true{burst}) -> port :: Classifier(0/00, 0/01);\n"
        for port in range(2):
            graph += f"port[{port}] -> Strip(14) -> {before} -> [{port}]it[{port}]"
            graph += f" -> ToDump({port}.pcap, SNAPLEN 0, ENCAP IP);\n"
        options = [word for handler in handlers for word in ("-h", _full_name(handler))]
        result = self.run(graph, "--simtime", *options)
        assert result.returncode == 0, result.stderr
        outputs = [read_capture(self.folder / f"{port}.pcap") for port in range(2)]
        return Result(outputs, _split_handlers(result.stdout, handlers), result.stderr)


def _full_name(handler):
    """`inner.handler` belongs to an element in the compound."""
    return f"it/{handler}" if "." in handler else f"it.{handler}"


def _split_handlers(text, names):
    if len(names) == 1:
        return {names[0]: text.strip()}
    values = {}
    for name in reversed(names):
        text, _, value = text.rpartition(f"{_full_name(name)}:\n")
        values[name] = value.strip()
    return values
