"""A rollback chain's layout, with what the controller has learned of the two copies of its state."""

import json
from typing import Self

from flowkeel.control.layout import BaseLayout, Record


class Master(Record):
    node: str
    term: int
    fresh: bool = False
    """It began with empty state: at first deployment, or when both copies were lost."""
    recovered: bool = False
    """It is known to hold a copy."""
    diverged: int = 0
    """The count that it last reported."""
    contradicted: bool = False
    """It, or the logger, has found that its replay differed from the first run."""


class Logger(Record):
    node: str
    since: int
    stored: bool = False
    """It is known to hold a copy."""
    diverged: int = 0
    quarantined: int = 0
    """The counts that it last reported."""


class RollbackLayout(BaseLayout):
    snapshot_ms: int
    master: Master
    logger: Logger
    diverged: int = 0
    quarantined: int = 0
    """The sums over every master and logger of this revision."""

    def for_routers(self) -> str:
        common = self.model_dump(include={"version", "epoch", "nodes", "snapshot_ms"})
        master = self.master.model_dump(include={"node", "term"})
        logger = self.logger.model_dump(include={"node", "since"})
        return json.dumps(common | {"master": master, "logger": logger})

    def active(self, function: str) -> str:
        return self.master.node

    def roles(self, node: str) -> int:
        return (node == self.master.node) + (node == self.logger.node)

    def heads(self, node: str) -> int:
        return int(node == self.master.node)

    @property
    def together(self) -> bool:
        """One node has both roles."""
        return self.master.node == self.logger.node

    @property
    def holders(self) -> set[str]:
        """The nodes that are known to hold a copy."""
        copies = ((self.master.node, self.master.recovered), (self.logger.node, self.logger.stored))
        return {node for node, holds in copies if holds}

    def with_master(self, **changes: object) -> Self:
        return self.model_copy(update={"master": self.master.model_copy(update=changes)})

    def with_logger(self, **changes: object) -> Self:
        return self.model_copy(update={"logger": self.logger.model_copy(update=changes)})
