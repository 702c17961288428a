"""Layouts, and what routers say about themselves. docs/chain-node.md and rollback-node.md define both."""

from abc import abstractmethod
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_LAG_MS = 400
"""A member further behind is not in sync. With a record every 250 ms and a report every 200, a blocked log
shows within a second."""


class Record(BaseModel):
    """Unknown fields are ignored, so that routers can be upgraded before the controller."""

    model_config = ConfigDict(frozen=True)


class Router(Record):
    """One run of a node's router."""

    name: str
    incarnation: str
    ether: str
    ip: str


class Member(Record):
    node: str
    since: int


class Group(Record):
    """The nodes that hold one function's state."""

    name: str
    head: str
    term: int
    fresh: bool
    replicas: tuple[Member, ...] = ()
    learners: tuple[Member, ...] = ()
    former: str | None = Field(default=None, serialization_alias="from")
    """The old head, while it hands the function over."""
    stream: int | None = None
    """Its number in frames, once that need not be its place in the chain."""
    added: int | None = None
    """The epoch in which it joined a running chain."""
    instance_of: str | None = None
    weight: int | None = None
    """An instance's share of the flows: 0 while it joins or leaves."""
    leaving: bool | None = None
    blocks: tuple[int, ...] | None = None
    """The ports that a NAT's instance may hand out."""

    @property
    def members(self) -> tuple[Member, ...]:
        return self.replicas + self.learners

    @property
    def holders(self) -> list[str]:
        """The nodes that have all that was committed."""
        return [self.head, *(member.node for member in self.replicas)]

    @property
    def nodes(self) -> list[str]:
        return [self.head, *(member.node for member in self.members)]

    def without(self, node: str) -> "Group":
        """The group with one member less."""
        replicas = tuple(member for member in self.replicas if member.node != node)
        learners = tuple(member for member in self.learners if member.node != node)
        return self.model_copy(update={"replicas": replicas, "learners": learners})


class Move(Record):
    """A planned move: `target` takes the part that `source` has in a function's group."""

    function: str
    source: str
    target: str

    def abandoned(self, why: str) -> "Reason":
        message = f"the move of {self.function} from {self.source} to {self.target} was abandoned: {why}"
        return Reason(kind="abandoned", function=self.function, node=self.target, message=message)


class BaseLayout(Record):
    """What the layouts of both modes have."""

    version: Literal[1] = 1
    epoch: int
    nodes: tuple[Router, ...] = ()
    move: Move | None = None
    """The move in progress. It is stored with the layout, and routers are not told of it."""

    @abstractmethod
    def for_routers(self) -> str: ...

    @abstractmethod
    def active(self, function: str) -> str:
        """The node that runs a function."""

    @abstractmethod
    def roles(self, node: str) -> int: ...

    @abstractmethod
    def heads(self, node: str) -> int:
        """How many of a node's roles run functions."""

    @property
    def names(self) -> list[str]:
        return [router.name for router in self.nodes]

    @property
    def spares(self) -> list[str]:
        return [name for name in self.names if not self.roles(name)]

    def router(self, name: str) -> Router | None:
        return next((router for router in self.nodes if router.name == name), None)


class Layout(BaseLayout):
    """Under chain replication, and with protection off."""

    min_replicas: int = 0
    functions: tuple[Group, ...] = ()

    def for_routers(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_none=True, exclude={"move"})

    def group(self, function: str) -> Group:
        return {group.name: group for group in self.functions}[function]

    def active(self, function: str) -> str:
        return self.group(function).head

    def roles(self, node: str) -> int:
        return sum(node in group.nodes for group in self.functions)

    def heads(self, node: str) -> int:
        return sum(node == group.head for group in self.functions)


class PeerStatus(Record):
    name: str
    silent: bool


class MemberStatus(Record):
    node: str
    since: int
    synced: bool
    lag_bytes: int = 0
    lag_ms: float = 0
    error: str = ""


class Audit(Record):
    id: int
    hash: str


class RoleStatus(Record):
    name: str
    role: str
    term: int = 0
    since: int = 0
    synced: bool = False
    lease: bool = False
    position: int = 0
    packets: int = 0
    audit: Audit | None = None
    members: tuple[MemberStatus, ...] = ()


class MasterStatus(Record):
    term: int
    phase: str
    origin: str = "unknown"
    error: str = ""
    received_bytes: int = 0
    diverged: int = 0


class LoggerStatus(Record):
    term: int
    since: int
    stored: bool
    synced: bool
    lease: bool
    snapshot_age_ms: float = 0
    input_bytes: int = 0
    log_bytes: int = 0
    state_bytes: int = 0
    released: int = 0
    diverged: int = 0
    quarantined: int = 0


class Undeclared(Record):
    """An element whose class says nothing of its state."""

    element: str
    class_name: str = Field(validation_alias="class")


class RouterStatus(Record):
    incarnation: str
    epoch: int
    admitted: bool
    sides: tuple[str, ...] = ()
    peers: tuple[PeerStatus, ...] = ()
    functions: tuple[RoleStatus, ...] = ()
    master: MasterStatus | None = None
    logger: LoggerStatus | None = None
    undeclared: tuple[Undeclared, ...] = ()
    partial_layouts: bool = False
    """Whether it takes a layout that leaves out some of its functions."""

    def role(self, function: str) -> RoleStatus | None:
        return next((role for role in self.functions if role.name == function), None)


class RouterEvent(Record):
    event: str
    epoch: int
    silent: tuple[str, ...] = ()
    function: str = ""
    member: str = ""
    term: int = 0
    since: int = 0


class Reason(Record):
    """Why something changed. These make up a chain's history."""

    kind: str
    message: str
    node: str | None = None
    function: str | None = None
