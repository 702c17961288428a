"""Describes the machine that the figures come from."""

import os
import platform
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@cache
def _cpu_facts() -> dict[str, str]:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}


def _gigahertz() -> float:
    """Zero where the kernel does not say."""
    return round(float(_cpu_facts().get("cpu MHz", 0)) / 1000, 2)


def cycles(mpps: float) -> float:
    """What one core spends on each packet at that rate."""
    return _gigahertz() * 1000 / mpps


@dataclass(frozen=True)
class Hardware:
    cpu: str
    cores: int
    """Those that the benchmark may use."""
    virtual: bool
    memory_gib: float
    kernel: str
    load: float
    """The load average of the minute before the benchmark."""
    ghz: float = 0

    @classmethod
    def detect(cls) -> "Hardware":
        facts = _cpu_facts()
        return cls(
            cpu=facts.get("model name", platform.machine()),
            cores=len(os.sched_getaffinity(0)),
            virtual="hypervisor" in facts.get("flags", "").split(),
            memory_gib=round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30, 1),
            kernel=platform.release(),
            load=round(os.getloadavg()[0], 2),
            ghz=_gigahertz(),
        )

    def __str__(self) -> str:
        cores = f"{self.cores} {'virtual ' if self.virtual else ''}core(s)"
        cores += f" at {self.ghz:g} GHz" if self.ghz else ""
        return f"{self.cpu}, {cores}, {self.memory_gib:g} GiB, Linux {self.kernel}, load {self.load:g}"
