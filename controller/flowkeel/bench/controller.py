"""Whether a real controller takes longer over one node's failure when it has many other chains."""

import asyncio
import gc
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from flowkeel.bench.context import Context
from flowkeel.bench.results import Result, Target
from flowkeel.bench.router import PATIENCE
from flowkeel.bench.runs import Contender, alternate
from flowkeel.bench.simulated_agent import SimulatedAgent
from flowkeel.chain.bundle import Bundle
from flowkeel.chain.composer import FIRST_FABRIC_PORT
from flowkeel.chain.model import Chain
from flowkeel.client import Client
from flowkeel.control.layout import Reason, Router
from flowkeel.control.placement import first_layout, policy_of
from flowkeel.control.store import Revision, Store
from flowkeel.endpoints import Endpoint, ensure_token
from flowkeel.errors import FlowkeelError, UnavailableError
from flowkeel.programs import python_module
from flowkeel.wire import Message

RUNS = 9
AGENTS = 200
FEW, MANY = 10, 1000
TARGET = Target("ratio", "<=", 2)

_VICTIM = "n0"
_WATCH = 1.0


@dataclass(frozen=True)
class Outcome:
    milliseconds: float
    reports_per_second: float
    core_percent: float


def measure(context: Context) -> Iterator[Result]:
    context.say(f"A controller with {AGENTS} simulated agents")
    many, few = (
        Contender(f"{chains:,} chains", Deployment(context.scratch / f"fleet{chains}", AGENTS, chains).run)
        for chains in (MANY, FEW)
    )
    alternate(context.runs or RUNS, context.say, many, few)
    yield Result(
        "controller",
        f"Deciding the failover of a node that has {FEW} chains, among {AGENTS} agents",
        many.figure("ms", attrgetter("milliseconds")),
        few.figure("ms", attrgetter("milliseconds")),
        TARGET,
        [
            many.figure("reports/s", attrgetter("reports_per_second"), "routine load"),
            many.figure("% of a core", attrgetter("core_percent"), "the controller at rest"),
        ],
    )


class Deployment:
    """Chains of three functions, on four nodes each. The node that fails is in the first FEW."""

    def __init__(self, directory: Path, agents: int, chains: int) -> None:
        self._directory = directory
        self._layouts: dict[str, dict[str, Message]] = {f"n{number}": {} for number in range(agents)}
        self._stored = directory.with_suffix(".db")
        others = list(self._layouts)[1:]
        with closing(Store(self._stored)) as store:
            for number in range(chains):
                nodes = [others[(4 * number + step) % len(others)] for step in range(4)]
                self._add(store, number, [_VICTIM, *nodes[1:]] if number < FEW else nodes)

    def run(self) -> Outcome:
        shutil.rmtree(self._directory, ignore_errors=True)
        self._directory.mkdir(mode=0o700)
        shutil.copy(self._stored, self._directory / "store.db")
        gc.disable()  # A collection here would be charged to the controller.
        try:
            with self._controller() as (pid, client):
                return asyncio.run(self._fail_a_node(pid, client))
        except TimeoutError:
            log = (self._directory / "log").read_text()[-1000:].strip()
            raise FlowkeelError(f"gave up waiting for the controller, which logged: {log}") from None
        finally:
            gc.enable()

    def _add(self, store: Store, number: int, nodes: list[str]) -> None:
        name = f"chain{number}"
        chain = Chain.model_validate(
            {
                "name": name,
                "inside": {"interface": "lan", "vlan": number + 1, "address": "198.18.1.254/24"},
                "outside": {"interface": "wan", "vlan": number + 1, "address": "198.18.2.254/24"},
                "functions": [{"name": f"f{n}", "type": "monitor"} for n in range(3)],
                "nodes": nodes,
            }
        )
        routers = [
            Router(name=node, incarnation=f"{n:016x}", ether=f"02:00:00:00:00:0{n}", ip=f"198.18.3.{n}")
            for n, node in enumerate(nodes, 1)
        ]
        layout = first_layout(policy_of(chain), routers, 1)
        groups = tuple(
            g.model_copy(update={"replicas": g.learners, "learners": ()}) for g in layout.functions
        )
        layout = layout.model_copy(update={"functions": groups})
        revision = Revision(Bundle(chain, {}), 1, name, FIRST_FABRIC_PORT + number, 1, None)
        store.add_revision(revision, layout, Reason(kind="applied", message="for a benchmark"))
        for node in nodes:
            self._layouts[node][name] = json.loads(layout.for_routers())

    @contextmanager
    def _controller(self) -> Iterator[tuple[int, Client]]:
        api, agents = self._directory / "api", self._directory / "agents"
        token = ensure_token(self._directory / "api.token")
        options = [
            "--data-dir",
            self._directory,
            "--listen",
            f"unix:{api}",
            "--agent-listen",
            f"unix:{agents}",
        ]
        with (
            (self._directory / "log").open("w") as log,
            subprocess.Popen(python_module("flowkeel", "controller", *options), stderr=log) as process,
        ):
            try:
                yield process.pid, Client(Endpoint(path=api), token)
            finally:
                process.kill()

    async def _fail_a_node(self, pid: int, client: Client) -> Outcome:

        def note() -> None:
            if not done.done() and all(agent.layouts[chain]["epoch"] > 1 for agent, chain in peers):
                done.set_result(time.monotonic())

        hit = list(self._layouts[_VICTIM])
        agents = {name: SimulatedAgent(name, own, note) for name, own in self._layouts.items()}
        peers = [
            (a, chain) for chain in hit for a in agents.values() if chain in a.layouts and a.name != _VICTIM
        ]
        done: asyncio.Future[float] = asyncio.get_running_loop().create_future()

        await _until_protected(client, without=None, connected=False)
        token, tasks = ensure_token(self._directory / "agent.token"), {}
        for name, agent in agents.items():
            tasks[name] = asyncio.create_task(agent.run(self._directory / "agents", token))
            await asyncio.sleep(0.002)  # Or they would overflow the listening socket's backlog.
        await _until_protected(client, without=None)

        began, used, sent = time.monotonic(), _cpu_seconds(pid), sum(a.reports_sent for a in agents.values())
        await asyncio.sleep(_WATCH)
        elapsed = time.monotonic() - began
        load = (sum(a.reports_sent for a in agents.values()) - sent) / elapsed
        share = (_cpu_seconds(pid) - used) / elapsed

        tasks[_VICTIM].cancel()
        began = time.monotonic()
        for agent, chain in peers:
            agent.accuse(_VICTIM, chain)
        ended = await asyncio.wait_for(done, PATIENCE)
        await _until_protected(client, without=_VICTIM)
        return Outcome(1000 * (ended - began), load, 100 * share)


async def _until_protected(client: Client, without: str | None, *, connected: bool = True) -> None:
    """Every chain. Before the agents are `connected`, it is enough that the controller answers."""
    async with asyncio.timeout(PATIENCE):
        while True:
            await asyncio.sleep(0.3)
            try:
                chains = await asyncio.to_thread(client.chains)
            except UnavailableError:
                continue
            if not connected or all(chain.protected and without not in chain.nodes for chain in chains):
                return


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
