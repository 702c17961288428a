"""Plans the chains that state a throughput, and plans again when their nodes or their needs change."""

import asyncio
import json
import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from flowkeel.chain.model import Chain
from flowkeel.control.failover import Failover
from flowkeel.control.layout import Layout, Reason
from flowkeel.control.link import AgentLink
from flowkeel.control.planning import approach, statement
from flowkeel.control.planning.solver import solve_apart
from flowkeel.control.runner import ChainRunner
from flowkeel.control.store import Store
from flowkeel.errors import ConflictError, FlowkeelError, NotFoundError
from flowkeel.planning.plan import ChainPlan, PlanRequest

log = logging.getLogger(__name__)

_TICK = 0.1
_CALM = 1.0
"""How long the nodes must have stayed the same, so that one plan answers a burst of changes."""
_RETRY = 30.0
"""Other chains may have made room by then."""


class StoredPlan(ChainPlan):
    basis: str
    """What it was made for."""
    capacities: dict[str, dict[str, float]]
    takes: dict[str, dict[str, float]]
    reached: bool = False
    """From then on, an operator's moves are left alone."""


@dataclass
class _Change:
    basis: str
    due: float


class Planner:
    def __init__(
        self,
        store: Store,
        runners: Mapping[str, ChainRunner],
        links: Mapping[str, AgentLink],
        domains: Mapping[str, str],
    ) -> None:
        self._store, self._runners, self._links, self._domains = store, runners, links, domains
        self._plans: dict[str, StoredPlan] = {}
        self._changes: dict[str, _Change] = {}
        self._bases: dict[str, tuple[object, str]] = {}
        """Each with what it was worked out from, so that a chain at rest costs little."""
        self.turn = asyncio.Lock()
        """Held from the making of a plan until it is kept, so that no two count on the same room."""

    def lead(self) -> None:
        self._plans = {
            name: StoredPlan.model_validate_json(text) for name, text in self._store.records("plan").items()
        }

    def stand_by(self) -> None:
        self._plans, self._changes, self._bases = {}, {}, {}

    async def plan_of(self, name: str) -> ChainPlan:
        if name not in self._plans or name not in self._runners:
            raise NotFoundError(f"there is no chain called {name!r} that states a 'throughput'")
        return ChainPlan(problem=self._plans[name].problem, plan=self._plans[name].plan)

    async def make(self, chain: Chain, nodes: Iterable[str], layout: Layout | None = None) -> StoredPlan:
        """Raises ConflictError, with what ran out, if there is none."""
        capacities = self._capacities(chain.name, nodes)
        if not capacities:
            raise ConflictError(f"{chain.name} states a throughput, and no usable node has told its capacity")
        taken = [
            plan.takes for name, plan in self._plans.items() if name != chain.name and name in self._runners
        ]
        problem = statement.state(chain, capacities, taken, self._domains, layout)
        plan = await solve_apart(
            PlanRequest(problem=problem, solver=chain.planning.solver, time_limit=chain.planning.time_limit)
        )
        if not plan.feasible:
            raise ConflictError(f"{chain.name} cannot carry {chain.throughput:g} Mbit/s: {plan.reason}")
        return StoredPlan(
            problem=problem,
            plan=plan,
            basis=self._basis(chain, capacities),
            capacities=capacities,
            takes=statement.taken_by(problem, plan),
        )

    async def check(self, runner: ChainRunner, chain: Chain) -> None:
        """Refuses a live change for which there is no plan."""
        if chain.throughput and self._basis(chain, {}) != self._basis(runner.revision.chain, {}):
            await self.make(chain, _usable(runner), _machine(runner).layout)

    def keep(self, name: str, plan: StoredPlan | None) -> None:
        if plan is None and name not in self._plans:
            return
        self._store.set_records({("plan", name): plan.model_dump_json() if plan else None})
        for known in (self._plans, self._changes, self._bases):
            known.pop(name, None)
        self._plans.update({name: plan} if plan else {})

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            for runner in [runner for runner in self._runners.values() if runner.revision.chain.throughput]:
                with suppress(FlowkeelError):  # It has to wait, or the leadership has just ended.
                    await self._tend(runner, time.monotonic())
                await asyncio.sleep(0)

    async def _tend(self, runner: ChainRunner, now: float) -> None:
        machine, name, stored = _machine(runner), runner.name, self._plans.get(runner.name)
        basis, change = self._current_basis(runner), self._changes.get(name)
        # A change stays due even if it is undone: a node that has come back has still lost its roles.
        if basis != (change.basis if change else stored and stored.basis):
            self._changes[name] = _Change(basis, now + _CALM)
        runner.watch.aims = None
        if runner.retired or machine.paused or runner.changing or not runner.is_stored:
            return
        if change := self._changes.get(name):
            if now >= change.due and not machine.layout.move:
                await self._plan_again(runner, change)
        elif stored and not stored.reached:
            runner.watch.aims = statement.aims_of(stored.plan)
            if step := approach.next_step(machine.view(now), runner.watch.aims):
                runner.issue(step)
            else:
                self.keep(name, stored.model_copy(update={"reached": True}))

    async def _plan_again(self, runner: ChainRunner, change: _Change) -> None:
        try:
            async with self.turn:
                made = await self.make(runner.revision.chain, _usable(runner), _machine(runner).layout)
                if runner.retired:
                    return
                self.keep(runner.name, made)
        except FlowkeelError as error:
            change.due = time.monotonic() + _RETRY
            if runner.watch.shortfall != error.message:
                log.warning("%s", error.message)
                self._store.record(runner.name, Reason(kind="unplanned", message=error.message))
            runner.watch.shortfall = error.message
            return
        runner.watch.shortfall = None
        places = "; ".join(f"{f} on {', '.join(nodes)}" for f, nodes in statement.aims_of(made.plan).items())
        self._store.record(runner.name, Reason(kind="planned", message=f"a new plan has {places}"))

    def _capacities(self, name: str, nodes: Iterable[str]) -> dict[str, dict[str, float]]:
        """A node whose agent is away is taken to be as it was."""
        known = self._plans[name].capacities if name in self._plans else {}
        found = {
            node: self._links[node].capacity if node in self._links else known.get(node) for node in nodes
        }
        return {node: capacity for node, capacity in found.items() if capacity}

    def _current_basis(self, runner: ChainRunner) -> str:
        capacities = self._capacities(runner.name, _usable(runner))
        facts = (runner.revision.etag, capacities, [self._domains.get(node) for node in capacities])
        if self._bases.get(runner.name, (None,))[0] != facts:
            self._bases[runner.name] = facts, self._basis(runner.revision.chain, capacities)
        return self._bases[runner.name][1]

    def _basis(self, chain: Chain, capacities: statement.Capacities) -> str:
        problem: dict[str, Any] = statement.state(chain, capacities, [], self._domains, None)
        return json.dumps(problem | {"links": sorted(problem["links"], key=str)}, sort_keys=True)


def _machine(runner: ChainRunner) -> Failover:
    assert isinstance(runner.machine, Failover)
    return runner.machine


def _usable(runner: ChainRunner) -> list[str]:
    return [node for node in runner.machine.layout.names if node not in runner.machine.drained]
