"""The instances of a function in a layout, and the ports that each may hand out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from flowkeel.chain.functions.nat import Nat
from flowkeel.chain.instances import SEATS, Instances, instance_name
from flowkeel.chain.model import Chain
from flowkeel.control.layout import Group

BLOCKS = 64


@dataclass(frozen=True)
class Aim:
    """What a plan has for one instance."""

    weight: int
    replicas: tuple[str, ...]


Aims = Mapping[str, Mapping[str, Aim]]
"""By function and node."""


@dataclass(frozen=True)
class Tier:
    function: str
    instances: Instances
    roster: str | None
    """Names all that share this function's state, at any site."""
    first_seat: int
    blocks: tuple[int, ...] | None
    """Those of this site, if it is a NAT."""

    @property
    def stages(self) -> list[str]:
        return [instance_name(self.function, number) for number in range(self.instances.max)]

    def groups(self, among: Sequence[Group]) -> list[Group]:
        return [group for group in among if group.instance_of == self.function]

    def dealt(self, groups: Sequence[Group]) -> tuple[Group, ...]:
        """Gives each instance an equal share of the blocks, and moves as few as it can."""
        holders = {group.name: list(group.blocks or ()) for group in self.groups(groups) if not group.leaving}
        if self.blocks is None:
            return tuple(groups)
        share = len(self.blocks) // len(holders)
        for name, held in holders.items():
            holders[name] = held[:share]
        for block in sorted({*self.blocks}.difference(*holders.values())):
            min(holders.values(), key=len).append(block)
        return tuple(
            group.model_copy(update={"blocks": tuple(sorted(holders.get(group.name, ())))})
            if group.instance_of == self.function
            else group
            for group in groups
        )


def tiers_of(chain: Chain) -> tuple[Tier, ...]:
    group, number, count = (
        (chain.site.group, chain.site.number, chain.site.count) if chain.site else (chain.name, 0, 1)
    )
    return tuple(
        Tier(
            function.name,
            instances,
            f"{group}:{count if chain.site else 0}:{function.name}" if chain.shares(function) else None,
            number * (SEATS // count),
            tuple(range(number, BLOCKS, count)) if isinstance(function, Nat) else None,
        )
        for function in chain.functions
        if (instances := chain.instances_of(function)).max > 1 or chain.shares(function)
    )
