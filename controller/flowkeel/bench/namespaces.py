"""The same namespaces, veths and bridges as a lab has, with none of Flowkeel's daemons."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from flowkeel.bench.runs import CannotRunError
from flowkeel.errors import FlowkeelError
from flowkeel.lab import machine, wiring
from flowkeel.lab.api import Lab
from flowkeel.lab.state import LabState, start_time
from flowkeel.lab.topology import Topology
from flowkeel.programs import find_program


@contextmanager
def network(directory: Path, topology: Topology) -> Iterator[Lab]:
    for folder in ("namespaces", "hosts", "logs"):
        (directory / folder).mkdir(parents=True, exist_ok=True)
    rootless = not machine.is_privileged()
    holder = machine.start_holder(own_user_namespace=rootless)
    state = LabState(
        directory=directory,
        pid=holder.pid,
        started=start_time(holder.pid),
        own_user_namespace=rootless,
        chain="",
        client=str(topology.client[0]),
        server=str(topology.server[0]),
        nodes=topology.nodes,
        ports=topology.ports,
        fabric="",
        agent_endpoint="",
        agent_options=[],
    )
    with Lab(state, holder) as lab:
        wiring.build(state, topology)
        yield lab


def program(name: str) -> str:
    try:
        return find_program(name)
    except FlowkeelError:
        raise CannotRunError(f"{name} is missing; `make bench` installs it") from None


def wait(lab: Lab, condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 15
    while not condition():
        if time.monotonic() > deadline:
            logs = (f"{host}: {' / '.join(log.splitlines()[-2:])}" for host, log in lab.logs().items())
            raise FlowkeelError(f"gave up waiting for {what} ({'; '.join(logs)})")
        time.sleep(0.02)
