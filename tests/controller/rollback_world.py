"""A model of rollback recovery, around the controller's state machine.

A copy of the state is the epoch in which it began, then each master and logger that released its output.
"""

import json
from dataclasses import dataclass

from flowkeel.control.layout import RouterEvent
from flowkeel.control.placement import Policy
from flowkeel.control.rollback.failover import RollbackFailover
from flowkeel.control.rollback.health import assess
from flowkeel.control.rollback.placement import Neighbours, first_layout

from .network import Network

STEP_TIME = 0.03
"""Of each phase of a recovery."""


@dataclass
class Master:
    term: int
    since: int
    phase: str = "restoring"
    origin: str = "unknown"
    error: str = ""
    state: tuple = ()
    worked: float = 0.0
    received_bytes: int = 0
    diverged: int = 0


@dataclass
class Logger:
    term: int
    since: int
    stored_at: float
    state: tuple | None = None
    synced: bool = False
    released: int = 0
    diverged: int = 0
    quarantined: int = 0


class RollbackWorld(Network):
    """Checks the controller's rules of docs/rollback-node.md at every layout, and the state at every step."""

    def __init__(self, nodes=4, seed=0, stall=False, others=()):
        self.others = list(others)
        self.released = ()
        self.last_output_at = 0.0
        self.restore_time = STEP_TIME
        self.given_up = [1]  # The epochs in which the controller said that the state begins empty.
        super().__init__(Policy(("fw", "nat"), 1, min_replicas=int(stall)), nodes, seed)

    def _machines(self):
        return [world.machine for world in self.others]

    def _place(self, routers):
        return first_layout(self.policy, routers, 1, (), Neighbours.of(self._machines(), self.now + 1))

    def _controller(self, paused):
        options = {"paused": paused, "drained": self.drained, "others": self._machines}
        return RollbackFailover(self.policy, self.stored, **options)

    @property
    def status(self):
        return assess(self.machine, name="edge", revision=1, first_epoch=1, now=self.now)

    @property
    def roles(self):
        return self.status.master, self.status.logger, self.status.backup

    @property
    def flowing(self):
        return self.now - self.last_output_at < self.policy.detect

    def role(self, name, role):
        return self.nodes[name].roles.get(role)

    def _check(self, old, new, kinds):
        assert new.epoch == old.epoch + 1
        assert len(set(new.names)) == len(new.names)
        assert {new.master.node, new.logger.node} <= set(new.names)
        assert not (new.together and self.policy.min_replicas)
        assert set(json.loads(new.for_routers())["master"]) == {"node", "term"}
        same_master = new.master.term == old.master.term
        same_logger = new.logger.since == old.logger.since
        for same, before, after in [
            (same_master, old.master, new.master),
            (same_logger, old.logger, new.logger),
        ]:
            assert not same or new.router(after.node) == old.router(before.node)
        assert same_master or new.master.term == new.epoch
        assert same_logger or new.logger.since == new.epoch
        assert ("state_lost" in kinds) == (not same_master and not same_logger)
        if "state_lost" in kinds:
            self.given_up.append(new.epoch)

    # The routers.

    def _take_roles(self, name, layout, known):
        node = self.nodes[name]
        term, since = layout.master.term, layout.logger.since
        master, logger = node.roles.pop("master", None), node.roles.pop("logger", None)
        if node.router == layout.router(layout.master.node):
            master = master if master and master.term == term else Master(term, since)
            if master.since != since:
                master.phase = "snapshotting" if master.phase in ("snapshotting", "live") else "restoring"
                master.since, master.worked = since, 0
            node.roles["master"] = master
        if node.router == layout.router(layout.logger.node):
            logger = logger if logger and logger.since == since else Logger(term, since, self.now)
            logger.synced, logger.term = logger.synced and logger.term == term, term
            node.roles["logger"] = logger

    def _logs_flow(self, first, second):
        paths = [(first, second), (second, first)]
        return first == second or all(self._reaches(*p) and p not in self.log_cuts for p in paths)

    def _work(self, name):
        node, master = self.nodes[name], self.role(name, "master")
        if master is None:
            return
        partner = node.layout.logger.node
        logger = self.role(partner, "logger")
        agreed = logger and (logger.term, logger.since) == (master.term, master.since)
        if not agreed or not self._logs_flow(name, partner):
            return
        master.worked += self.policy.detect / 5
        if master.phase == "live":
            self._forward(master, logger)
        elif master.phase == "restoring" and logger.state is not None and not node.promotable:
            master.error = "the snapshot has another schema"
        elif master.phase == "restoring" and master.worked < self.restore_time:
            master.error, master.received_bytes = "", master.received_bytes + 1
        elif master.worked >= STEP_TIME:
            master.worked = 0
            self._advance(master, logger, partner)

    def _advance(self, master, logger, partner):
        if master.phase == "restoring":
            master.phase, master.origin = "replaying", "empty" if logger.state is None else "snapshot"
        elif master.phase == "replaying":
            assert logger.state or master.term in self.given_up, "the only copy was replaced"
            master.phase, master.state = "snapshotting", logger.state or (master.term,)
        else:
            master.phase, logger.synced = "live", True
            self._forward(master, logger)
            epoch = self.nodes[partner].layout.epoch
            event = RouterEvent(event="synced", epoch=epoch, term=master.term, since=master.since)
            self._uplink(partner, lambda: self.machine.event(partner, event, self.now))
            self._report(partner)

    def _forward(self, master, logger):
        if master.state[0] == self.given_up[-1]:
            if self.released[:1] == master.state[:1]:
                assert master.state[: len(self.released)] == self.released, "released output was forgotten"
            pair = (master.term, master.since)
            self.released = master.state = master.state if pair in master.state else (*master.state, pair)
        logger.state, logger.stored_at = master.state, self.now
        logger.released += 1
        self.last_output_at = self.now

    def _describe(self, name):
        master, logger = self.role(name, "master"), self.role(name, "logger")
        status = {"master": master and vars(master).copy()}
        if logger:
            age = 1000 * (self.now - logger.stored_at)
            facts = {"stored": logger.state is not None, "lease": True, "snapshot_age_ms": age}
            status |= {"logger": vars(logger) | facts, "sides": ["inside", "outside"]}
        return status
