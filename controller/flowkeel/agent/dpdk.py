"""The part of a DPDK router's command line that depends on the server: its cores and its memory."""

import os
import re
from collections.abc import Sequence
from pathlib import Path


def dpdk_options(ports: Sequence[str], threads: int, cores: Sequence[int]) -> list[str]:
    """Thread i is pinned to the ith of `cores`. With none, each may run wherever the agent may."""
    anywhere = ",".join(map(str, sorted(os.sched_getaffinity(0))))
    places = (f"{i}@({cores[i % len(cores)] if cores else anywhere})" for i in range(threads))
    # Routers share no files, so that several can run on one server.
    memory = ["--in-memory"] if _has_huge_pages() else ["--no-huge", "--no-shconf", "-m", "512"]
    return ["--dpdk", f"--lcores={','.join(places)}", *memory, "--no-telemetry", *ports, "--"]


def _has_huge_pages() -> bool:
    return re.search(r"^HugePages_Free: +[1-9]", Path("/proc/meminfo").read_text(), re.MULTILINE) is not None
