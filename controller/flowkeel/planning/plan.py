"""What a solver answers, and what it is asked."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Solver = Literal["mip", "kariz"]
Progress = Callable[[str], None]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    solver: Solver = "mip"
    time_limit: float = Field(default=60, gt=0, le=86_400, description="Seconds.")
    epsilon: float = Field(default=1, gt=0, le=1e6, description="A larger one ends Kariz's search sooner.")


class PlanRequest(Options):
    problem: dict[str, Any] = Field(description="A problem file, as JSON, with no `topology`.")


class Instances(BaseModel):
    function: str
    stage: int = Field(description="The function's place in the chain, from 1.")
    node: str
    offering: str
    count: int
    throughput: float = Field(description="What they carry together.")


class Route(BaseModel):
    kind: Literal["traffic", "replication"] = "traffic"
    stage: int = Field(description="Of the function that it leaves; 0 for the source.")
    path: list[str]
    throughput: float


class Replica(BaseModel):
    function: str
    stage: int
    of: str = Field(description="The node whose instances it protects.")
    node: str


class Placement(BaseModel):
    feasible: bool
    cost: float | None = None
    instances: list[Instances] = []
    routes: list[Route] = []
    replicas: list[Replica] = []
    spare: str | None = None
    status: Literal["optimal", "feasible", "infeasible", "unknown"] = Field(
        default="unknown", description="`unknown`: no plan was found, but there may be one."
    )
    bound: float | None = Field(default=None, description="No plan costs less.")
    gap: float | None = Field(default=None, description="The share of the cost that is above the bound.")
    shortage: list[str] = Field(default=[], description="What ran out.")
    reason: str | None = None
    solver: Solver = "mip"
    seconds: float = 0

    def shares(self, stage: int) -> dict[str, float]:
        """The throughput at each node."""
        found: dict[str, float] = {}
        for each in self.instances:
            if each.stage == stage:
                found[each.node] = found.get(each.node, 0) + each.throughput
        return found


class ChainPlan(BaseModel):
    problem: dict[str, Any]
    plan: Placement
