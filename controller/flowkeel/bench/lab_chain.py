"""A firewall, a monitor and a NAT in a lab of their own, and filling their tables."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

from flowkeel.bench.context import Context
from flowkeel.bench.flows import DISCARD_PORT, INSIDE, POOL
from flowkeel.chain.bundle import Bundle
from flowkeel.chain.model import Chain
from flowkeel.errors import FlowkeelError
from flowkeel.lab import machine
from flowkeel.lab.api import Lab
from flowkeel.programs import python_module

FUNCTIONS = ("fw", "mon", "nat")

_STEP = 2000
"""Flows sent before the NAT's count is checked: few enough for the routers' receive rings."""
_TRIES = 20


@contextmanager
def start_lab(context: Context, profile: str, capacity: int) -> Iterator[Lab]:
    """Failover starts paused, so that the load of setting up moves no roles."""
    lasting = {"capacity": capacity, "timeouts": {"udp": 300}}
    spec = {
        "name": "bench",
        "protection": {"mode": "chain", "failures": 1, "profile": profile},
        "inside": {"interface": "lan", "address": f"{INSIDE[-2]}/{INSIDE.prefixlen}"},
        "outside": {"interface": "wan", "address": "198.18.64.254/24"},
        "functions": [
            {"name": "fw", "type": "firewall", "rules": "bench.rules", **lasting},
            {"name": "mon", "type": "monitor", "capacity": capacity},
            {"name": "nat", "type": "nat", "address": [str(address) for address in POOL], **lasting},
        ],
    }
    bundle = Bundle(Chain.model_validate(spec), {"bench.rules": b"accept outbound\n"})
    with Lab.up(bundle, directory=context.scratch / "lab", spares=1) as lab:
        lab.api.pause(lab.state.chain)
        yield lab


def fill(lab: Lab, flows: int) -> None:
    """Sends a packet of each flow from the client through the empty chain, to a server that ignores it."""
    ignore = f"""
        table ip filler {{
            chain input {{ type filter hook input priority 0; udp dport {DISCARD_PORT} drop; }}
        }}
    """
    machine.run(lab.state, "server", ["nft", "-f", "-"], ignore)
    command = lab.command("client", python_module("flowkeel.bench.filler", lab.server))
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True) as filler:
        try:
            for first in range(0, flows, _STEP):
                _add_flows(lab, filler, first, min(first + _STEP, flows))
        finally:
            filler.kill()


def require_flows(lab: Lab, flows: int) -> None:
    for function in FUNCTIONS:
        if (count := _count(lab, function)) < flows:
            raise FlowkeelError(f"{function} holds {count} flows, and should hold at least {flows}")


def _add_flows(lab: Lab, filler: subprocess.Popen[bytes], first: int, end: int) -> None:
    assert filler.stdin
    assert filler.stdout
    assert filler.stderr
    for _ in range(_TRIES):
        filler.stdin.write(b"%d %d\n" % (first, end))
        filler.stdin.flush()
        if not filler.stdout.readline():
            last_words = filler.stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise FlowkeelError(f"the sender of flows ended: {last_words or 'it was killed'}")
        count = -1
        while count < (count := _count(lab, "nat")) < end:  # For as long as it still rises.
            time.sleep(0.003)
        if count >= end:
            return
    raise FlowkeelError(f"the NAT stopped taking flows at {count}")


def _count(lab: Lab, function: str) -> int:
    return int(lab.read(function, "count"))
