"""Carries out one chain's failover decisions."""

import asyncio
import logging
import time
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from flowkeel.control import modes, placement
from flowkeel.control.effects import Effect, Probe, Propose, Resend, Save, Wake
from flowkeel.control.instances.watch import Watch
from flowkeel.control.layout import Layout, Reason, Router, RouterEvent, RouterStatus
from flowkeel.control.link import AgentLink
from flowkeel.control.machine import Machine
from flowkeel.control.store import Revision, Store, StoredChain
from flowkeel.errors import ConflictError, FlowkeelError, UnavailableError
from flowkeel.schema import ChainStatus
from flowkeel.wire import Message

log = logging.getLogger(__name__)


class ChainRunner:
    def __init__(
        self,
        stored: StoredChain,
        store: Store,
        links: Mapping[str, AgentLink],
        drained: Collection[str],
        others: modes.Others,
        domains: Mapping[str, str] = placement.NO_DOMAINS,
    ) -> None:
        self.revision = stored.revision
        self.coming: Revision | None = None
        """What routers start with instead, while functions are being added."""
        self.name = stored.revision.chain.name
        self.machine: Machine[Any] = modes.machine_for(stored, drained, others, domains)
        self.watch = Watch()
        self.auditing = asyncio.Lock()
        self.retired = False
        self.changing: set[str] = set()
        """The nodes that a live change is taking from one configuration to another."""
        self._store = store
        self._links = links
        self._unstored = 0
        """Layouts that the store has taken, and not yet made durable."""
        self._deferred = False
        """A proposal came meanwhile."""
        self._move_ending: asyncio.Future[Reason] | None = None

    def may_use(self, node: str) -> bool:
        return not self.revision.chain.nodes or node in self.revision.chain.nodes

    def status(self) -> ChainStatus:
        status = modes.status_of(self.machine, self.revision, time.monotonic())
        for node in self.machine.layout.names:
            if (link := self._links.get(node)) and self.is_stale(link):
                status.warnings.append(
                    f"{node} gets no new role until it has revision {self.revision.number}"
                )
        if isinstance(layout := self.machine.layout, Layout):
            self.watch.describe(status, self.machine.policy.tiers, layout, time.monotonic())
        return status

    @property
    def is_stored(self) -> bool:
        """Whether every layout so far is durable."""
        return not self._unstored

    def take_revision(self, revision: Revision) -> None:
        self.revision = revision
        self.machine.policy = placement.policy_of(revision.chain, self.machine.policy.domains)

    def is_stale(self, link: AgentLink) -> bool:
        """A router that lacks the stored configuration is as if out of reach: unheard, and sent no layout."""
        deployment = self.revision.deployment
        differs = link.configurations.get(deployment) != self.revision.configuration
        return differs and deployment in link.routers and link.name not in self.changing

    def is_outdated(self, link: AgentLink) -> bool:
        """Such a router may stay, but is not admitted: it may lack a function that it would have to run."""
        deployment, wanted = self.revision.deployment, (self.coming or self.revision).graph
        return (
            link.graphs is not None and deployment in link.routers and link.graphs.get(deployment) != wanted
        )

    def link_to(self, node: str) -> AgentLink:
        link = self._links.get(node)
        if link is None or not link.alive:
            raise UnavailableError(f"the agent on {node} is not connected")
        return link

    def on_message(self, node: str, message: Message) -> None:
        now = time.monotonic()
        if message["type"] == "event":
            self._perform(self.machine.event(node, RouterEvent.model_validate(message["event"]), now))
        elif message["type"] == "report" and self._heeds(node):
            status = RouterStatus.model_validate(message["status"])
            router = Router(
                name=node, incarnation=status.incarnation, ether=message["ether"], ip=message["ip"]
            )
            self._perform(self.machine.report(router, status, now))
        elif message["type"] == "exit":
            self.on_absent(node)

    def on_absent(self, node: str) -> None:
        self._perform(self.machine.gone(node, time.monotonic()))

    def broadcast(self) -> None:
        """Heads first, as they end the gap. Evicted nodes get it too, and so drop their roles."""
        layout = self.machine.layout
        reached = [node for node in self.revision.chain.nodes or self._links if node in self._links]
        nodes = sorted(reached, key=lambda node: (-layout.heads(node), -layout.roles(node)))
        self._send_layout([node for node in nodes if not self.machine.held_back(node)])

    def issue(self, proposal: Propose, revision: Revision | None = None) -> None:
        """Stores a layout, with any new revision, and sends it out. If that raises, nothing has changed."""
        if self.retired:
            raise ConflictError(f"{self.name} was deleted or replaced")
        if revision:
            self._store.add_revision(revision, proposal.layout, *proposal.reasons)
            self.take_revision(revision)
        else:
            self._store.add_layout(self.name, proposal.layout, proposal.reasons)
        self.machine.adopt(proposal, now := time.monotonic())
        self._unstored += 1
        self.broadcast()
        self._store.when_durable(partial(self._stored, now))
        self._announce(proposal.reasons)

    def end_of_move(self) -> asyncio.Future[Reason]:
        """How the move that has just begun will end."""
        self._move_ending = asyncio.get_running_loop().create_future()
        return self._move_ending

    def audit(self, number: int) -> None:
        self._send(list(set(self._heads())), "audit", number=number)

    def links_to_heads(self) -> list[AgentLink | None]:
        return [self._links.get(head) for head in self._heads()]

    def probe(self) -> None:
        """Asks every node that has a role for a report."""
        self._send([name for name in self.machine.layout.names if self.machine.layout.roles(name)], "probe")

    def retire(self) -> None:
        self.retired = True

    def _heeds(self, node: str) -> bool:
        if (link := self._links.get(node)) is None:
            return True
        return not self.is_stale(link) and (not self.is_outdated(link) or node in self.machine.layout.names)

    def _heads(self) -> list[str]:
        return [self.machine.layout.active(function) for function in self.machine.functions]

    def _stored(self, adopted_at: float) -> None:
        now = time.monotonic()
        self.machine.postpone(now - adopted_at, now)
        self._unstored -= 1
        if self._deferred and not self._unstored:
            self._deferred = False
            asyncio.get_running_loop().call_soon(self._tick)

    def _send_layout(self, nodes: list[str]) -> None:
        """No node sees a layout that the next controller would not find in the store."""
        self._store.when_durable(
            partial(self._send, nodes, "layout", layout=self.machine.layout.for_routers())
        )

    def _announce(self, reasons: Sequence[Reason]) -> None:
        for reason in reasons:
            facts = {
                "chain": self.name,
                "epoch": self.machine.layout.epoch,
                **reason.model_dump(exclude={"message"}),
            }
            line = ("%s: epoch %d: %s", self.name, facts["epoch"], reason.message)
            self._store.when_durable(partial(log.info, *line, extra=facts))
            if self._move_ending and reason.kind in ("moved", "abandoned"):
                self._move_ending.set_result(reason)
                self._move_ending = None

    def _perform(self, effects: list[Effect]) -> None:
        for effect in effects:
            match effect:
                case Propose() if self._unstored:
                    self._deferred = True  # Or nodes would be judged by a layout that they cannot have yet.
                case Propose():
                    self._commit(effect)
                case Save():
                    self._save(effect)
                case Resend(node):
                    self._send_layout([node])
                case Probe(nodes):
                    self._send(list(nodes), "probe")
                case Wake(at):
                    asyncio.get_running_loop().call_later(at - time.monotonic(), self._tick)

    def _commit(self, proposal: Propose) -> None:
        try:
            self.issue(proposal)
        except FlowkeelError as error:
            log.error("%s: epoch %d was not issued: %s", self.name, proposal.layout.epoch, error)

    def _save(self, save: Save) -> None:
        try:
            self._store.update_layout(self.name, save.layout, save.reasons)
        except FlowkeelError as error:
            log.error("%s: %s", self.name, error)  # A restarted controller would learn it from reports.
        self._announce(save.reasons)

    def _tick(self) -> None:
        if not self.retired:
            self._perform(self.machine.tick(time.monotonic()))

    def _send(self, nodes: list[str], kind: str, **fields: object) -> None:
        for node in nodes:
            link = self._links.get(node)
            if link and self.revision.deployment in link.routers and not self.is_stale(link):
                link.connection.send(kind, deployment=self.revision.deployment, **fields)
