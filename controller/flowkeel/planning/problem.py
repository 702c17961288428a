"""A placement problem, as its file states it."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, Field
from pydantic import model_validator as validator

from flowkeel.chain.fields import (
    FilePath,
    Matching,
    Model,
    NestedError,
    one_or_many,
    require_unicode,
)

MAX_NODES, MAX_LINKS, MAX_INSTANCES = 10_000, 50_000, 10_000

Text = Annotated[
    str, AfterValidator(Matching(r"[^\x00-\x1f\x7f]{1,100}", "a name is one line of 1 to 100 characters"))
]
Amount = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)]
Rate = Annotated[float, Field(ge=1e-3, le=1e9, allow_inf_nan=False)]
ResourceName = Annotated[
    str, AfterValidator(Matching(r"[a-z][a-z0-9_]{0,31}", "a resource is a lower-case word"))
]


class WithResources(Model):
    """Any other key is a resource, such as `cpu` or `memory`."""

    model_config = ConfigDict(extra="allow", frozen=True)
    __pydantic_extra__: dict[ResourceName, Amount]

    @property
    def resources(self) -> dict[str, float]:
        return self.__pydantic_extra__

    @validator(mode="before")
    @classmethod
    def _bare(cls, data: Any) -> Any:
        return {} if data is None else data


class Node(WithResources):
    domain: Text | None = None


class Offering(WithResources):
    name: Text
    throughput: Rate


class Weights(WithResources):
    bandwidth: Amount = 0.01
    move: Amount = 0

    def of(self, resource: str) -> float:
        return self.resources.get(resource, float(resource == "cpu"))


class Link(Model):
    between: tuple[Text, Text]
    capacity: Amount


class Request(Model):
    source: Text
    target: Text
    throughput: Rate
    functions: Annotated[tuple[Text, ...], one_or_many, Field(min_length=1, max_length=16)]


class Protection(Model):
    replicas: Annotated[int, Field(ge=0, le=8)] = 0
    replica: WithResources = WithResources()
    """What each needs."""
    replication: Annotated[float, Field(ge=0, le=100, allow_inf_nan=False)] = 0
    """The traffic to each, as a share of what it protects."""
    stateless: Annotated[tuple[Text, ...], one_or_many] = ()
    spare: bool = False


class Defaults(Model):
    """For what a topology does not say."""

    node: Node = Node.model_validate({"cpu": 20})
    link: Amount = 2000


class Problem(Model):
    nodes: Annotated[dict[Text, Node], Field(max_length=MAX_NODES)] = Field(default_factory=dict)
    links: Annotated[tuple[Link, ...], Field(max_length=MAX_LINKS)] = ()
    topology: FilePath | None = None
    fat_tree: Annotated[int, Field(ge=2, le=32, multiple_of=2)] | None = None
    defaults: Defaults = Defaults()
    offerings: dict[Text, Annotated[tuple[Offering, ...], one_or_many, Field(min_length=1, max_length=16)]]
    chain: Request
    weights: Weights = Weights()
    protection: Protection = Protection()
    limits: dict[Text, Annotated[int, Field(ge=1)]] = Field(default_factory=dict)
    one_per_node: bool = False
    running: dict[Text, dict[Text, Annotated[tuple[Text, ...], one_or_many]]] = Field(default_factory=dict)
    """By function: the nodes that run it now, each with its replicas."""

    @property
    def resources(self) -> list[str]:
        """Those that anything needs."""
        users: list[WithResources] = [each for name in self.chain.functions for each in self.offerings[name]]
        return sorted({name for user in (*users, self.protection.replica) for name in user.resources})

    def replicas_of(self, function: str) -> int:
        return 0 if function in self.protection.stateless else self.protection.replicas

    def document(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    @validator(mode="before")
    @classmethod
    def _unicode(cls, data: Any) -> Any:
        require_unicode(data)
        return data

    @validator(mode="after")
    def _known_functions(self) -> Self:
        lists = {
            ("chain", "functions"): self.chain.functions,
            ("protection", "stateless"): self.protection.stateless,
            ("limits",): self.limits,
            ("running",): self.running,
        }
        for where, names in lists.items():
            if unknown := [name for name in names if name not in self.offerings]:
                raise NestedError(
                    f"there are no offerings for {unknown[0]!r}, only for {', '.join(self.offerings)}", *where
                )
        for name in self.chain.functions:
            if len({each.name for each in self.offerings[name]}) < len(self.offerings[name]):
                raise NestedError("two have the same name", "offerings", name)
            if self.chain.throughput > MAX_INSTANCES * min(each.throughput for each in self.offerings[name]):
                raise NestedError(
                    f"it could take over {MAX_INSTANCES:,} instances of {name}", "chain", "throughput"
                )
        if len(self.resources) > 8:
            raise NestedError("there may be 8 kinds of resource", "offerings")
        return self

    @validator(mode="after")
    def _one_network(self) -> Self:
        if self.topology and self.fat_tree:
            raise NestedError("give either 'topology' or 'fat_tree'", "fat_tree")
        if self.topology or self.fat_tree:
            return self
        if not self.nodes:
            raise NestedError("give 'nodes', 'topology' or 'fat_tree'")
        for key in ("source", "target"):
            self._require_node(getattr(self.chain, key), "chain", key)
        seen = set()
        for index, link in enumerate(self.links):
            for end in link.between:
                self._require_node(end, "links", index)
            if len(ends := frozenset(link.between)) < 2 or ends in seen:
                raise NestedError("a link joins two nodes that no other link joins", "links", index)
            seen.add(ends)
        owned = {name for node in self.nodes.values() for name in node.resources}
        if unused := self.weights.resources.keys() - owned - {*self.resources, "cpu"}:
            raise NestedError("no node or offering has this resource", "weights", min(unused))
        return self

    def _require_node(self, name: str, *location: str | int) -> None:
        if name not in self.nodes:
            some = ", ".join(list(self.nodes)[:8]) + (", …" if len(self.nodes) > 8 else "")
            raise NestedError(f"there is no node {name!r}; there is {some}", *location)
