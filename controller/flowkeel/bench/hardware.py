"""Describes the machine that the figures come from."""

import os
import platform
from dataclasses import dataclass
from pathlib import Path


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

    @classmethod
    def detect(cls) -> "Hardware":
        lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
        facts = {key.strip(): value.strip() for key, _, value in lines}
        return cls(
            cpu=facts.get("model name", platform.machine()),
            cores=len(os.sched_getaffinity(0)),
            virtual="hypervisor" in facts.get("flags", "").split(),
            memory_gib=round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30, 1),
            kernel=platform.release(),
            load=round(os.getloadavg()[0], 2),
        )

    def __str__(self) -> str:
        cores = f"{self.cores} {'virtual ' if self.virtual else ''}core(s)"
        return f"{self.cpu}, {cores}, {self.memory_gib:g} GiB, Linux {self.kernel}, load {self.load:g}"
