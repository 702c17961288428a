"""Random faults under churning flows. `make soak` runs half an hour of them; by default there are two."""

import os
import random
import signal
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import pytest

from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

MINUTES = float(os.environ.get("SOAK_MINUTES", "0"))
SEED = int(os.environ.get("SOAK_SEED", "1"))
INTERVAL = 20

# One-packet flows, 100 a second, that the tables must expire.
CHURN = """
import itertools, socket, sys, time
for port in itertools.cycle(range(10_000, 30_000)):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.sendto(b"", (sys.argv[1], port))
    time.sleep(0.01)
"""


class Faults:
    """Each is mended before it returns. One node is spared, since a restart would hide a leak."""

    KINDS = (
        "crash",
        "kill_router",
        "freeze",
        "partition",
        "block_logs",
        "loss",
        "switchover",
        "stall_controller",
    )

    def __init__(self, lab, router_pid):
        self.lab, self.router_pid = lab, router_pid
        self.spared = lab.nodes[0]
        self.random = random.Random(SEED)

    def inject(self):
        kind = self.random.choice(self.KINDS)
        getattr(self, kind)()
        self.lab.wait_for(lambda status: status.ready and status.nodes == set(self.lab.nodes))
        return kind

    def victims(self, count):
        return self.random.sample([node for node in self.lab.nodes if node != self.spared], count)

    def last(self):
        time.sleep(self.random.uniform(0.05, 3))

    def crash(self):
        (node,) = self.victims(1)
        self.lab.crash(node)
        self.lab.wait_ready(without=[node])
        self.lab.power_on(node)

    def kill_router(self):
        epoch = self.lab.status().epoch
        os.kill(self.router_pid(self.lab, *self.victims(1)), signal.SIGKILL)
        self.lab.wait_for(lambda status: status.epoch > epoch)

    def freeze(self, host=None):
        host = host or self.victims(1)[0]
        self.lab.freeze(host)
        self.last()
        self.lab.thaw(host)

    def stall_controller(self):
        self.freeze("controller")

    def partition(self, **how):
        self.lab.partition(*self.victims(2), one_way=self.random.random() < 0.5, **how)
        self.last()
        self.lab.heal()

    def block_logs(self):
        self.partition(logs_only=True)

    def loss(self):
        self.lab.loss(self.random.uniform(1, 10))
        self.last()
        self.lab.heal()

    def switchover(self):
        self.lab.api.switchover("edge", self.random.choice(["fw", "mon", "nat"]))


def resident_mib(lab):
    """Of each daemon and router, by host, kind and process."""
    sizes = {}
    for host in [*lab.nodes, "controller"]:
        for pid in lab.processes(host):
            with suppress(OSError):
                kind = "router" if b"router.click" in Path(f"/proc/{pid}/cmdline").read_bytes() else "daemon"
                pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
                sizes[host, kind, pid] = pages * os.sysconf("SC_PAGE_SIZE") / 2**20
    return sizes


def test_faults_break_no_connection_and_memory_stays_flat(start_lab, root, background, router_pid, intact):
    lab = start_lab(root / "conf/edge.yaml", spares=1, profile="relaxed")
    faults, injected, sizes = Faults(lab, router_pid), Counter(), defaultdict(list)
    rounds = round(MINUTES * 60 / INTERVAL) or 2
    background(lab, "client", sys.executable, "-c", CHURN, lab.server)
    with Traffic(lab, connections=200, arrivals=50) as traffic:
        began = time.monotonic()
        for number in range(1, rounds + 1):
            kind = faults.inject()
            injected[kind] += 1
            report = intact(traffic)
            print(f"{number}: {kind}, gap {report.gap_ms:.0f} ms, {report.opened} connections", flush=True)
            for process, size in resident_mib(lab).items():
                sizes[process].append(size)
            if MINUTES:
                time.sleep(max(0, began + number * INTERVAL - time.monotonic()))
    assert "state_lost" not in [entry.kind for entry in lab.api.history(limit=10_000)]

    print(f"seed {SEED}: {dict(injected)}")
    lasting = {process: samples for process, samples in sizes.items() if len(samples) == rounds}
    assert {kind for _, kind, _ in lasting} == {"router", "daemon"}
    for (host, kind, _), samples in lasting.items():
        # Buffers and caches have the first half in which to reach their bounds.
        settled, last = max(samples[: rounds // 2]), max(samples[rounds // 2 :])
        print(f"{host} {kind}: {samples[0]:.1f} MiB at first, {settled:.1f} by half time, then {last:.1f}")
        assert not MINUTES or last <= settled * 1.03 + 2, (host, kind, samples)
