"""A provider's tenants, with the numbers and public addresses that each holds. Nothing here does I/O."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Address, IPv4Network
from typing import Self

from pydantic import Field, ValidationError

from flowkeel.chain.bundle import Bundle
from flowkeel.chain.explain import explain
from flowkeel.chain.fields import Location, Model
from flowkeel.chain.functions.firewall import Firewall
from flowkeel.chain.model import Chain
from flowkeel.errors import ConflictError, InputError, NotFoundError, Problem
from flowkeel.provider.chains import chain_at
from flowkeel.provider.model import MAX_TENANTS, MAX_TUNNELS, Provider, Tenant, is_within
from flowkeel.rules.sources import Source

MAX_FILE_BYTES = 512 << 10
NAT = "nat"
"""Among a tenant's addresses at a PoP, the key of that which its protected hosts share."""

_DEFAULT_CAPACITY = 1 << 18
_POP_NUMBERS = 255

Locate = Callable[[Location, str], Problem]


def _unlocated(_: Location, message: str) -> Problem:
    return Problem(message)


class Holding(Model):
    """All that the store has of one tenant."""

    spec: Tenant
    files: dict[str, str]
    """In Base64."""
    revision: int = 0
    number: int = 0
    tunnels: dict[str, int] = Field(default_factory=dict)
    """By gateway."""
    addresses: dict[str, dict[str, IPv4Address]] = Field(default_factory=dict)
    """By PoP, and then by a service's own address, or NAT."""

    @classmethod
    def of(cls, spec: Tenant, files: Mapping[str, bytes]) -> Self:
        return cls(spec=spec, files={path: b64encode(content).decode() for path, content in files.items()})

    @property
    def contents(self) -> dict[str, bytes]:
        return {path: b64decode(text) for path, text in self.files.items()}


class Premises(Model):
    """All that the store has of the provider."""

    spec: Provider
    numbers: dict[str, int]
    """Of the PoPs."""
    cursors: dict[str, int]
    """Each kind of thing is handed out in turn, so that one which has just been freed rests."""


@dataclass(frozen=True)
class Estate:
    premises: Premises | None = None
    tenants: Mapping[str, Holding] = field(default_factory=dict)

    @property
    def provider(self) -> Provider:
        return self.require_premises().spec

    def require_premises(self) -> Premises:
        if self.premises is None:
            raise NotFoundError("this controller has no provider: apply a file with 'pops' first")
        return self.premises

    def holding(self, name: str) -> Holding:
        if name not in self.tenants:
            raise NotFoundError(f"there is no tenant called {name!r}")
        return self.tenants[name]

    def bundle(self, tenant: str, pop: str) -> Bundle:
        holding = self.tenants[tenant]
        return Bundle(
            Chain.model_validate(chain_at(self.provider, pop, holding.spec, holding.number)), holding.contents
        )

    def with_provider(self, given: Provider) -> "Estate":
        """Raises InputError or ConflictError if some tenant would no longer fit."""
        spec = Provider.model_validate(given.document())
        cursors = dict(self.premises.cursors) if self.premises else {}
        numbers = {n: k for n, k in self.premises.numbers.items() if n in spec.pops} if self.premises else {}
        for name in sorted(spec.pops.keys() - numbers.keys()):
            numbers[name] = _take(cursors, "pop", _POP_NUMBERS, numbers.values(), "PoP")
        estate = replace(self, premises=Premises(spec=spec, numbers=numbers, cursors=cursors))
        for holding in self.tenants.values():
            estate = estate.with_tenant(holding)
        return estate

    def with_tenant(self, wanted: Holding, locate: Locate = _unlocated) -> "Estate":
        """It keeps what it has been given before. Raises InputError or ConflictError."""
        premises, spec = self.require_premises(), wanted.spec
        if problems := [locate(*fault) for fault in self._faults(wanted)]:
            raise InputError(f"the tenant {spec.name} is not valid", problems)
        cursors, old = dict(premises.cursors), self.tenants.get(spec.name)
        number = (
            old.number
            if old
            else _take(cursors, "tenant", MAX_TENANTS, [h.number for h in self.tenants.values()], "tenant")
        )
        tunnels = {name: old.tunnels[name] for name in spec.gateways if old and name in old.tunnels}
        for name in sorted(spec.gateways.keys() - tunnels.keys()):
            used = {*tunnels.values(), *(n for h in self.tenants.values() for n in h.tunnels.values())}
            tunnels[name] = _take(cursors, "tunnel", MAX_TUNNELS, used, "gateway")
        addresses = {pop: self._addresses(spec, pop, cursors) for pop in premises.spec.pops}
        changed = old is None or (old.spec, old.files) != (spec, wanted.files)
        revision = (old.revision if old else 0) + changed
        holding = wanted.model_copy(
            update={"revision": revision, "number": number, "tunnels": tunnels, "addresses": addresses}
        )
        return Estate(premises.model_copy(update={"cursors": cursors}), {**self.tenants, spec.name: holding})

    def free_addresses(self, pop: str) -> int:
        total = sum(len(_hosts(block)) for block in self.provider.pops[pop].addresses)
        return total - sum(len(holding.addresses[pop]) for holding in self.tenants.values())

    def without(self, name: str) -> "Estate":
        self.holding(name)
        return replace(
            self, tenants={other: holding for other, holding in self.tenants.items() if other != name}
        )

    def _addresses(self, spec: Tenant, pop: str, cursors: dict[str, int]) -> dict[str, IPv4Address]:
        blocks = self.provider.pops[pop].addresses
        keys = [NAT, *(str(entry.host) for entry in spec.services if entry.pop in (None, pop))]
        old = self.tenants[spec.name].addresses.get(pop, {}) if spec.name in self.tenants else {}
        held = {key: old[key] for key in keys if key in old and _rank(blocks, old[key])}
        for key in (key for key in keys if key not in held):
            others = (
                a
                for name, h in self.tenants.items()
                if name != spec.name
                for a in h.addresses.get(pop, {}).values()
            )
            used = {_rank(blocks, address) for address in (*held.values(), *others)}
            rank = _take(
                cursors,
                f"address.{pop}",
                sum(len(_hosts(b)) for b in blocks),
                used,
                f"public address at {pop}",
            )
            held[key] = _at_rank(blocks, rank)
        return held

    def _faults(self, wanted: Holding) -> Iterator[tuple[Location, str]]:
        provider, spec = self.provider, wanted.spec
        theirs = [zone for name, h in self.tenants.items() if name != spec.name for zone in h.spec.zones]
        for index, zone in enumerate(spec.zones):
            if any(is_within(zone, other) or is_within(other, zone) for other in theirs):
                yield ("zones", index), f"{zone} overlaps another tenant's zone"
            if any(is_within(pop.nameserver, zone) for pop in provider.pops.values()):
                yield ("zones", index), f"{zone} holds one of the provider's name servers"
        blocks = [block for block, _ in provider.blocks()]
        for index, entry in enumerate(spec.manifest):
            if entry.pop and entry.pop not in provider.pops:
                yield (
                    ("manifest", index, "pop"),
                    f"there is no PoP {entry.pop!r}; there is {', '.join(provider.pops)}",
                )
            if block := next((block for block in blocks if block.overlaps(entry.address)), None):
                yield ("manifest", index, "address"), f"{entry.address} overlaps the provider's {block}"
        try:
            chain = Chain.model_validate(chain_at(provider, next(iter(provider.pops)), spec, 0))
        except ValidationError as error:
            yield from explain(error)
            return
        yield from _excesses(provider, spec, chain)
        yield from _file_faults(chain, wanted.contents)


def _excesses(provider: Provider, spec: Tenant, chain: Chain) -> Iterator[tuple[Location, str]]:
    amounts: list[tuple[Location, str, int]] = [(("manifest",), "services", len(spec.services))]
    amounts += [
        (("gateways", name, "cache_mib"), "cache_mib", each.cache_mib) for name, each in spec.gateways.items()
    ]
    for index, function in enumerate(chain.functions):
        capacity = max(
            getattr(function, "capacity", None) or _DEFAULT_CAPACITY,
            getattr(function, "capacity6", None) or 0,
        )
        amounts.append((("functions", index, "capacity"), "capacity", capacity))
        amounts.append((("functions", index, "instances"), "instances", chain.instances_of(function).max))
    for location, key, amount in amounts:
        if amount > (limit := getattr(provider.limits, key)):
            yield location, f"{spec.name} asks for {amount} as '{key}', and the provider allows {limit}"


def _file_faults(chain: Chain, files: Mapping[str, bytes]) -> Iterator[tuple[Location, str]]:
    if differing := set(chain.files().values()) ^ set(files):
        yield (
            ("functions",),
            f"'files' must hold exactly the files that the functions name: {min(differing)!r}",
        )
        return
    if sum(map(len, files.values())) > MAX_FILE_BYTES:
        yield ("functions",), f"a tenant's files may have {MAX_FILE_BYTES >> 10} KiB together"
    # Converting a rule set runs nft, which can read files.
    for index, function in enumerate(chain.functions):
        if (
            isinstance(function, Firewall)
            and Source.decode(function.rules, files[function.rules]).format != "native"
        ):
            yield ("functions", index, "rules"), "send the rules as `flowkeel rules convert` writes them"


def _take(cursors: dict[str, int], kind: str, count: int, used: Collection[int], what: str) -> int:
    """The next of 1 to `count` that is free."""
    taken, last = set(used), cursors.get(kind, 0)
    for step in range(count):
        if (number := (last + step) % count + 1) not in taken:
            cursors[kind] = number
            return number
    raise ConflictError(f"the provider has no room for another {what}: all {count} are taken")


def _hosts(block: IPv4Network) -> range:
    ends = int(block.num_addresses > 2)
    return range(int(block.network_address) + ends, int(block.broadcast_address) + 1 - ends)


def _rank(blocks: Sequence[IPv4Network], address: IPv4Address) -> int:
    """From 1; 0 if they lack it."""
    before = 1
    for hosts in map(_hosts, blocks):
        if int(address) in hosts:
            return before + hosts.index(int(address))
        before += len(hosts)
    return 0


def _at_rank(blocks: Sequence[IPv4Network], rank: int) -> IPv4Address:
    for hosts in map(_hosts, blocks):
        if rank <= len(hosts):
            break
        rank -= len(hosts)
    return IPv4Address(hosts[rank - 1])
