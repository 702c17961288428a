"""Sends a capture through a graph and gathers all that comes of it, so that hosts can be compared.

A graph takes frames from `src`, and ends each path in `Keep(NAME)` or `Discard`. Print elements whose label
starts with `show` are gathered too. To add a case, see CASES in test_differential.py.
"""

import re
import struct
from dataclasses import dataclass, field
from pathlib import Path

from .hosts import Host
from .wire import write_capture

PRELUDE = "elementclass Keep { $name | input -> ToDump(kept-$name.pcap, SNAPLEN 0) }"


class StockHost(Host):
    """An installed Click or FastClick without Flowkeel's package, which its own elements do not need."""

    def command(self, graph, *options, name="graph.click"):
        (self.folder / name).write_text(graph)
        return [self.program, *options, name]


@dataclass(frozen=True)
class Outcome:
    packets: dict[str, list[bytes]]  # by Keep's name
    wire_lengths: dict[str, list[int]]
    printed: dict[str, list[str]]  # by label, each with its continuation lines
    handlers: dict[str, str]
    messages: str = field(compare=False)  # all of standard error

    def __getitem__(self, name):
        return self.packets[name]


def feed(host, graph, frames, *handlers, first=(), then=(), in_order=False, simtime=False):
    """Runs `graph` on a capture's path, or on frames, each of which may be (microseconds, frame).

    `first` and `then` are Script instructions for before and after the capture. `handlers` are read last, and
    may have parameters. Batches reorder packets whose paths part and meet again, unless `in_order`.
    With `simtime`, the gaps between frames are kept.
    """
    for stale in host.folder.glob("kept-*"):
        stale.unlink()
    capture = frames if isinstance(frames, Path) else _write(host.folder / "in.pcap", frames)
    batches = not host.prefix or is_fastclick(host)
    options = ", BURST 1" * (in_order and batches) + ", TIMING true" * simtime
    reads = [f'printn >kept-{index}.txt "$({handler})"' for index, handler in enumerate(handlers)]
    script = ", ".join([*first, "write src.active true", "pause", *then, *reads])
    source = f'src :: FromDump("{capture}", STOP true, ACTIVE false{options})'
    result = host.run(f"{PRELUDE} {source}; {graph};\nDriverManager({script})", *["--simtime"] * simtime)
    assert result.returncode == 0, f"{host.program}: {result.stderr}"

    records = {path.stem.removeprefix("kept-"): _records(path) for path in host.folder.glob("kept-*.pcap")}
    printed = {}
    for label, text in re.findall(r"^(show\w*): (.*(?:\n  .*)*)", result.stderr, re.MULTILINE):
        printed.setdefault(label, []).append(text)
    return Outcome(
        {name: [data for data, _ in kept] for name, kept in records.items()},
        {name: [length for _, length in kept] for name, kept in records.items()},
        printed,
        {name: (host.folder / f"kept-{i}.txt").read_text().strip() for i, name in enumerate(handlers)},
        result.stderr,
    )


def assert_same(ours, theirs):
    """Names the first packet or line in which two outcomes differ."""
    for part in ("packets", "wire_lengths", "printed"):
        mine, other = getattr(ours, part), getattr(theirs, part)
        assert mine.keys() == other.keys(), part
        for name in sorted(mine):
            for index, (a, b) in enumerate(zip(mine[name], other[name], strict=False)):
                assert a == b, f"{part} of {name}, number {index}:\n  ours   {_show(a)}\n  theirs {_show(b)}"
            counts = len(mine[name]), len(other[name])
            assert counts[0] == counts[1], f"{part} of {name}: we have {counts[0]}, and they have {counts[1]}"
    assert ours.handlers == theirs.handlers, f"ours {ours.handlers}, theirs {theirs.handlers}"


def is_fastclick(host):
    return host.configuration_says("#define HAVE_BATCH 1")


def shortest_last_fragment(host):
    """What the host can reassemble in any order; see test_a_short_last_fragment_that_comes_early."""
    return 8 if is_fastclick(host) else 1


def is_plain_ethernet(path):
    """Whether Click itself can read the capture, and finds Ethernet frames in it."""
    header = path.read_bytes()[:24]
    return header[:4] == bytes.fromhex("d4c3b2a1") and header[20:] == bytes([1, 0, 0, 0])


def _show(value):
    return value.hex(" ", -4) if isinstance(value, bytes) else repr(value)


def _write(path, frames):
    timed = [f if isinstance(f, tuple) else (1_000_000 + 1000 * i, f) for i, f in enumerate(frames)]
    write_capture(path, timed)
    return path


def _records(path):
    data, at, records = path.read_bytes(), 24, []
    while at < len(data):
        size, length = struct.unpack_from("<II", data, at + 8)
        at += 16 + size
        records.append((data[at - size : at], length))
    return records
