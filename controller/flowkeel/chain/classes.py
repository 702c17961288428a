"""Classes of traffic, each of which passes through some of a chain's functions. See docs/policy-chains.md."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_network
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import BeforeValidator, Field
from pydantic import model_validator as validator

from flowkeel.chain.fields import (
    SIDES,
    AnyPrefix,
    FunctionName,
    IpNetwork,
    Model,
    NestedError,
    ServiceName,
    one_or_many,
    require_distinct,
)
from flowkeel.chain.functions.base import Builtin
from flowkeel.chain.ports import Ports, span

if TYPE_CHECKING:
    from flowkeel.chain.model import Chain

MAX_CLASSES = 64

_PROTOCOLS = {"tcp": (6,), "udp": (17,), "icmp": (1, 58)}


def _protocol(value: object) -> str:
    text = str(value).lower()
    if text not in _PROTOCOLS and text not in map(str, range(256)):
        raise ValueError(f"{value!r} is not tcp, udp, icmp or a number up to 255")
    return text


def _prefix(value: object) -> object:
    """One address stands for itself."""
    return value if "/" in str(value) else f"{value}/{128 if ':' in str(value) else 32}"


_Few = Field(max_length=64)
_Prefixes = Annotated[tuple[Annotated[AnyPrefix, BeforeValidator(_prefix)], ...], one_or_many, _Few]
_Ports = Annotated[tuple[Ports, ...], one_or_many, _Few]


class TrafficClass(Model):
    name: ServiceName
    protocol: Annotated[tuple[Annotated[str, BeforeValidator(_protocol)], ...], one_or_many, _Few] = ()
    inside: _Prefixes = ()
    inside_port: _Ports = ()
    outside: _Prefixes = ()
    outside_port: _Ports = ()
    through: Annotated[tuple[FunctionName, ...], one_or_many, _Few]

    @property
    def protocols(self) -> list[int]:
        return [n for text in self.protocol for n in _PROTOCOLS.get(text) or (int(text),)]

    @property
    def conditions(self) -> str:
        """As ClassSwitch spells them. Empty if it has all traffic."""
        lists: dict[str, Sequence[object]] = {"protocol": self.protocols}
        for end in SIDES:
            lists |= {end: self.prefixes(end), f"{end}_port": self.ports(end)}
        return " ".join(f"{key} {' '.join(map(str, values))}" for key, values in lists.items() if values)

    def prefixes(self, end: str) -> tuple[IpNetwork, ...]:
        return self.inside if end == "inside" else self.outside

    def ports(self, end: str) -> tuple[str, ...]:
        return self.inside_port if end == "inside" else self.outside_port

    @validator(mode="after")
    def _possible(self) -> Self:
        for end in SIDES:
            if self.ports(end) and self.protocol and {6, 17}.isdisjoint(self.protocols):
                raise NestedError("only TCP and UDP have ports", f"{end}_port")
        versions = [{prefix.version for prefix in self.prefixes(end)} or {4, 6} for end in SIDES]
        if versions[0].isdisjoint(versions[1]):
            raise NestedError("the two ends share no IP version, so no flow could match", "outside")
        require_distinct(list(self.through), lambda i: ("through", i))
        return self


def switch_name(function: str) -> str:
    """A function's name has no capital letter, so it cannot be this."""
    return f"Classes_{function}"


def switch_arguments(chain: "Chain", function: str) -> list[str]:
    return [f"{'through' if function in c.through else 'past'} {c.conditions}".strip() for c in chain.classes]


def check_classes(chain: "Chain") -> None:
    require_distinct([each.name for each in chain.classes], lambda i: ("classes", i, "name"))
    names = [function.name for function in chain.functions]
    for index, each in enumerate(chain.classes):
        for place, name in enumerate(each.through):
            where = ("classes", index, "through", place)
            if name not in names:
                raise NestedError(f"there is no function {name!r}; the chain has {', '.join(names)}", *where)
            if place and names.index(name) < names.index(each.through[place - 1]):
                raise NestedError(f"functions keep the chain's order: {', '.join(names)}", *where)
        if not each.conditions and index + 1 < len(chain.classes):
            raise NestedError("it has all traffic, so it must be the last class", "classes", index)
    for index in range(len(chain.classes)):
        for end in SIDES:
            _check_translation(chain, index, end)


def _check_translation(chain: "Chain", index: int, end: str) -> None:
    """Each function finds a packet's class anew, so no choice may rest on what a translator has changed."""
    this, names = chain.classes[index], [function.name for function in chain.functions]
    found = {f.name: t for f in chain.functions if isinstance(f, Builtin) and (t := f.translation(chain))}
    translators = [name for name in found if found[name].end == end]
    if not translators or not (this.prefixes(end) or this.ports(end)):
        return
    known = [ip_network(address) for name in translators for address in found[name].addresses]
    if (
        set(translators).isdisjoint(this.through)
        and this.prefixes(end)
        and not _overlap(this.prefixes(end), known)
    ):
        return  # Its flows are never translated, and no translated flow looks like one of them.
    first, last = names.index(translators[0]), names.index(translators[-1])
    affected = names[first:] if end == "inside" else names[: last + 1]
    fixed = [side for side in SIDES if all(translation.end != side for translation in found.values())]
    for other, through in _alternatives(chain, index, fixed):
        for name in affected:
            if (name in this.through) != (name in through):
                raise NestedError(
                    f"{translators[0]} rewrites a flow's {end} address and port, so {name} could not tell "
                    f"this class from {other}: send both through {name}, or neither",
                    *("classes", index, end if this.prefixes(end) else f"{end}_port"),
                )


def _alternatives(chain: "Chain", index: int, fixed: list[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """What else a flow of a class could be taken for, with only its protocol and its `fixed` ends known."""
    this = chain.classes[index]
    for other in chain.classes[index + 1 :]:
        if not _disjoint(this, other, fixed):
            yield f"the class {other.name}", other.through
    if chain.classes[-1].conditions:
        yield "traffic in no class", [function.name for function in chain.functions]


def _disjoint(one: TrafficClass, other: TrafficClass, ends: list[str]) -> bool:
    for end in ends:
        if one.prefixes(end) and other.prefixes(end) and not _overlap(one.prefixes(end), other.prefixes(end)):
            return True
        pairs = [(span(a), span(b)) for a in one.ports(end) for b in other.ports(end)]
        if pairs and not any(a.start < b.stop and b.start < a.stop for a, b in pairs):
            return True
    return bool(one.protocol and other.protocol) and set(one.protocols).isdisjoint(other.protocols)


def _overlap(some: Sequence[IpNetwork], others: Sequence[IpNetwork]) -> bool:
    return any(a[0] in b or b[0] in a for a in some for b in others)
