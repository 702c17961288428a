"""The bodies of /api/v1, shared by the server and the client. Fields may be added but never changed."""

from typing import Any, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

Access = Literal["read", "admin"]
Action = Literal["none", "create", "update", "replace"]


class InstanceStatus(BaseModel):
    of: str = Field(description="The function's name in the chain file.")
    phase: Literal["joining", "serving", "leaving"]
    share: float = Field(default=0, description="Of its function's flows.")
    packets_per_second: float | None
    peers: int = Field(description="The other instances with which it shares state, at any site.")
    silent_peers: int
    round_trip_ms: float | None = Field(description="To the furthest of them.")


class FunctionStatus(BaseModel):
    name: str
    active: str = Field(description="The node that runs the function.")
    replicas: list[str] = Field(description="Nodes that hold its state and can take over.")
    learners: list[str] = Field(description="Nodes to which its state is still being copied.")
    lag_ms: float | None = Field(description="How long its slowest member has left the log unacknowledged.")
    state_lost: bool = Field(description="The active node began empty, because every copy was lost.")
    instance: InstanceStatus | None = Field(default=None, description="If it is one of several.")


class MoveStatus(BaseModel):
    function: str = Field(description="Under rollback, the role: master or logger.")
    source: str = Field(description="The node that gives up its role.")
    target: str = Field(description="The node that takes it.")


class ChainStatus(BaseModel):
    name: str
    revision: int
    epoch: int
    mode: str
    failures: int
    protected: bool = Field(description="Any `failures` nodes may die now.")
    forwarding: bool
    paused: bool
    functions: list[FunctionStatus]
    spares: list[str]
    problems: list[str] = Field(description="Why the chain is not protected or not forwarding.")
    move: MoveStatus | None = Field(default=None, description="The planned move in progress.")
    master: str | None = Field(default=None, description="Under rollback, the node that runs the functions.")
    logger: str | None = Field(default=None, description="Under rollback, the node that holds the logs.")
    backup: str | None = Field(default=None, description="Under rollback, the spare that would take over.")
    diverged: int = Field(default=0, description="How often a replay has differed from the first run.")
    quarantined: int = Field(default=0, description="Packets that were set aside for crashing two masters.")
    warnings: list[str] = Field(default=[], description="What deserves a look, but costs no protection.")
    undeclared: list[str] = Field(
        default=[], description="Elements whose state is neither declared nor waived."
    )
    etag: str = Field(default="", description="Names the chain's configuration, for If-Match.")

    @property
    def ready(self) -> bool:
        """Traffic flows, with all the protection that the chain asks for."""
        return self.forwarding and not self.problems

    @property
    def settled(self) -> bool:
        """It is ready, or only a change to the chain file could make it so."""
        return self.ready or (self.forwarding and bool(self.undeclared))

    @property
    def nodes(self) -> set[str]:
        """Every admitted node."""
        return {*self.spares, *(n for f in self.functions for n in (f.active, *f.replicas, *f.learners))}

    def function(self, name: str) -> FunctionStatus:
        return {function.name: function for function in self.functions}[name]


class NodeStatus(BaseModel):
    name: str
    connected: bool = Field(description="The node's agent is in touch with the controller.")
    host: str | None = Field(description="What runs a chain that names no host.")
    hosts: list[str] = Field(default=[], description="What it has of bundled, click and fastclick.")
    chains: list[str] = Field(description="The chains that have admitted it.")
    problems: list[str] = Field(description="Why a chain's router does not run here, or has not left.")
    drained: bool = Field(default=False, description="It is given no roles, and loses those that it has.")
    domain: str | None = Field(default=None, description="Its failure domain. With none, it fails alone.")
    capacity: dict[str, float] = Field(default={}, description="What plans may use of it.")
    roles: int = Field(default=0, description="The functions, or rollback chains, that it runs or holds.")


class Status(BaseModel):
    chains: list[ChainStatus]
    nodes: list[NodeStatus]


class Chains(BaseModel):
    chains: list[ChainStatus]


class Nodes(BaseModel):
    nodes: list[NodeStatus]


class Caller(BaseModel):
    access: Access


class TenantCaller(Caller):
    tenant: str


class Health(BaseModel):
    alive: bool
    role: Literal["leader", "standby"]


class SideTraffic(BaseModel):
    """IP packets, since this node's router started."""

    node: str
    side: Literal["inside", "outside"]
    time: float = Field(description="When they were read: seconds on the node's own steady clock.")
    received_packets: int
    received_bytes: int
    sent_packets: int
    sent_bytes: int


class ChainTraffic(BaseModel):
    sides: list[SideTraffic] = Field(description="Of each node that has a role.")
    entries: dict[str, int] = Field(description="The `count` of each function that has one.")
    problems: list[str] = Field(description="Why some nodes are left out.")


class HistoryEntry(BaseModel):
    id: int
    time: str = Field(description="RFC 3339, in UTC.")
    chain: str
    epoch: int
    kind: str
    node: str | None
    function: str | None
    message: str


class History(BaseModel):
    history: list[HistoryEntry] = Field(description="Oldest first.")


class HistoryQuery(BaseModel):
    chain: str | None = None
    limit: int = Field(default=100, ge=1, le=10_000, description="How many of the latest entries.")


class EventQuery(BaseModel):
    chain: str | None = Field(default=None, max_length=63)
    after: int | None = Field(default=None, ge=0, description="An entry's id. Without it, only new entries.")
    seconds: float | None = Field(default=None, ge=0, le=86400, description="End the stream after this long.")


class ChainBundle(BaseModel):
    model_config = ConfigDict(extra="forbid")

    spec: dict[str, Any] = Field(description="A chain file, as JSON.")
    files: dict[str, Base64Bytes] = Field(
        default={}, description="Each file and library that it names, by path."
    )


class ChangeOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    discard_state: bool = Field(default=False, description="Replace a running chain that differs.")
    dry_run: bool = Field(default=False, description="Check it, change nothing, and reply with a Plan.")


class ApplyRequest(ChainBundle, ChangeOptions):
    pass


class RollbackRequest(ChangeOptions):
    revision: int | None = Field(default=None, ge=1, description="Else the one before the current.")


class Plan(BaseModel):
    chain: str
    action: Action = Field(description="`update` keeps all state, and `replace` discards it.")
    base: int | None = Field(description="The revision that it was compared with.")
    obstacles: list[str] = Field(description="What differs and cannot change live.")
    diff: str = Field(description="A unified diff of the chain and its files.")


class DiffQuery(BaseModel):
    base: int | None = Field(default=None, ge=1, description="A revision; else the one that runs.")


class RevisionSummary(BaseModel):
    number: int
    time: str | None = Field(description="RFC 3339. Null if an older controller stored it.")
    current: bool


class Revisions(BaseModel):
    revisions: list[RevisionSummary] = Field(description="Oldest first.")


class Revision(BaseModel):
    number: int
    spec: dict[str, Any] = Field(description="The chain file, as JSON, without its defaults.")
    files: dict[str, str] = Field(description="The SHA-256 of each file, by path.")


class ApplyResult(BaseModel):
    result: Literal["created", "replaced", "updated", "unchanged"]
    chain: ChainStatus


class Copy(BaseModel):
    node: str
    role: Literal["active", "replica"]
    hash: str | None = Field(description="Of its state, at the same log positions as the other copies'.")
    lag_ms: float | None = Field(description="How long a replica has left the log unacknowledged.")
    lag_bytes: int | None


class FunctionVerdict(BaseModel):
    name: str
    equal: bool | None = Field(description="Whether the hashes are equal; null if one is missing.")
    copies: list[Copy]


class Verdict(BaseModel):
    name: str
    epoch: int
    failures: int
    safe: bool = Field(
        description="Any `failures` nodes may die now, and their copies are known to be equal."
    )
    functions: list[FunctionVerdict]
    problems: list[str] = Field(description="Why it is not safe.")
    warnings: list[str] = Field(default=[], description="What deserves a look, but is no danger now.")


class SwitchoverRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    function: str
    to: str | None = Field(default=None, description="A node; else the replica that runs fewest functions.")


class SwitchoverResult(BaseModel):
    result: Literal["moved", "unchanged"]
    function: str
    chain: ChainStatus


class FailoverRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    node: str


class HandlerQuery(BaseModel):
    parameter: str = Field(default="", max_length=1024, description="For a handler that takes one.")


class HandlerValue(BaseModel):
    node: str
    value: str


class HandlerWrite(BaseModel):
    model_config = ConfigDict(extra="forbid")

    value: str = Field(default="", max_length=1 << 16)
    all_nodes: bool = Field(default=False, description="Write on the dormant copies too, for soft state.")


class HandlerWritten(BaseModel):
    nodes: list[str]


class ErrorProblem(BaseModel):
    file: str | None
    line: int | None
    message: str


class ErrorDetail(BaseModel):
    code: str
    message: str
    problems: list[ErrorProblem]


class ErrorReply(BaseModel):
    error: ErrorDetail


class Step(BaseModel):
    time: str
    message: str


class Operation(BaseModel):
    id: str
    kind: str = Field(description="The operationId of the route that began it.")
    chain: str | None
    node: str | None
    state: Literal["running", "succeeded", "failed"] = "running"
    started: str
    finished: str | None = None
    steps: list[Step] = Field(default=[], description="Its progress: the latest 100 steps, oldest first.")
    result: dict[str, Any] | None = Field(default=None, description="What the route answers with 200.")
    error: ErrorDetail | None = None


class Operations(BaseModel):
    operations: list[Operation] = Field(description="Oldest first.")


class OperationQuery(BaseModel):
    wait: float = Field(default=0, ge=0, le=60, description="Seconds to wait for its end before replying.")
