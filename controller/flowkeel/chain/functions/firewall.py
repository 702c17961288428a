"""`type: firewall`."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field

from flowkeel.chain.fields import (
    Capacity,
    FilePath,
    Location,
    Model,
    NestedError,
    Seconds,
    SetName,
    one_or_many,
)
from flowkeel.chain.functions.base import Builtin, Needs, Rows, Timeouts, keywords
from flowkeel.rules.interfaces import Binding

if TYPE_CHECKING:
    from flowkeel.chain.bundle import Bundle
    from flowkeel.chain.model import Chain

IMPORT_KEYS = ("rules6", "ipsets", "hook", "interfaces", "waive")
"""Those that say how to convert iptables or nftables rules."""


def _bindings(side: str) -> AfterValidator:
    def check(texts: tuple[str, ...]) -> tuple[str, ...]:
        for text in texts:
            Binding.parse(side, text)
        return texts

    return AfterValidator(check)


Words = Annotated[tuple[str, ...], one_or_many, Field(max_length=1024)]


class Interfaces(Model):
    inside: Annotated[Words, _bindings("inside")] = ()
    outside: Annotated[Words, _bindings("outside")] = ()
    absent: Annotated[Words, _bindings("absent")] = ()


class FirewallTimeouts(Timeouts):
    unanswered: Seconds | None = None


class Firewall(Builtin):
    ELEMENT = "Firewall"
    SCALES = "shared"
    LIVE = frozenset({"rules", *IMPORT_KEYS, "sets", "strict", "reject_rate", "timeouts"})

    type: Literal["firewall"]
    rules: FilePath
    rules6: FilePath | None = None
    ipsets: FilePath | None = None
    hook: Literal["forward", "input"] = "forward"
    interfaces: Interfaces = Interfaces()
    waive: Words = ()
    sets: dict[SetName, FilePath] = Field(default_factory=dict, max_length=256)
    strict: bool | None = None
    reject_rate: Annotated[int, Field(ge=0, le=10_000_000)] | None = None
    capacity: Capacity | None = None
    capacity6: Annotated[int, Field(ge=0, le=1 << 26)] | None = None
    timeouts: FirewallTimeouts = FirewallTimeouts()

    @property
    def rule_files(self) -> dict[str, str]:
        """The files that make the policy, by their keys."""
        paths = {"rules": self.rules, "rules6": self.rules6, "ipsets": self.ipsets}
        return {key: path for key, path in paths.items() if path}

    def arguments(self, bundle: "Bundle") -> Rows:
        rules = f'RULES "{bundle.shipped_path(self.rules)}"'
        return [
            [rules, *keywords(CAPACITY=self.capacity, CAPACITY6=self.capacity6)],
            *([f'SET {name} "{bundle.shipped_path(path)}"'] for name, path in self.sets.items()),
            keywords(
                STRICT=self.strict, REJECT_RATE=self.reject_rate, SHARED=bundle.chain.shares(self) or None
            ),
            keywords(INSIDE_VLAN=bundle.chain.inside.vlan, OUTSIDE_VLAN=bundle.chain.outside.vlan),
            self.timeouts.arguments(),
        ]

    def files(self) -> dict[Location, str]:
        found: dict[Location, str] = {(key,): path for key, path in self.rule_files.items()}
        return found | {("sets", name): path for name, path in self.sets.items()}

    def check(self, chain: "Chain") -> None:
        if self.strict and chain.shares(self):
            raise NestedError("an instance may see only one direction, so it cannot check windows", "strict")

    def needs(self, chain: "Chain") -> Needs:
        return Needs(reassembly=True)
