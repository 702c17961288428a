"""Decides who has a seat among a function's instances. Nothing here does I/O or reads a clock."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field

from flowkeel.control.layout import Reason, Record

PATIENCE = 3.0
"""How long a newcomer waits for a member that neither it nor the controller can reach."""


class PeerReport(Record):
    seat: int
    silent: bool
    round_trip_ms: int = 0
    lag_bytes: int = 0


class SharingStatus(Record):
    """What a Sharing element says. docs/convergent.md defines it."""

    active: bool
    fault: str = ""
    incarnation: str = ""
    address: str = ""
    epoch: int = 0
    keyed: bool = False
    admitted: bool = False
    ready: bool = False
    caught_up: bool = False
    drained: bool = False
    blocks: str = "0"
    peers: tuple[PeerReport, ...] = ()
    counters: dict[str, int] = Field(default_factory=dict)


class Seated(Record):
    seat: int
    incarnation: str
    address: str
    blocks: str


class Roster(Record):
    key: str = Field(repr=False)
    epoch: int = 0
    members: tuple[Seated, ...] = ()

    def for_routers(self) -> str:
        return json.dumps({"version": 1, **self.model_dump()})

    def has(self, incarnation: str) -> bool:
        return any(member.incarnation == incarnation for member in self.members)


@dataclass(frozen=True)
class Seat:
    """An instance that some site's layout has."""

    number: int
    chain: str
    stage: str
    blocks: Sequence[int]
    status: SharingStatus | None
    """A recent one, from the node that runs it now."""
    unheard: float
    """For how long there has been none."""


def is_outcast(roster: Roster, status: SharingStatus) -> bool:
    """It may have missed a deletion that the others have forgotten, so it must start again."""
    return status.admitted and not roster.has(status.incarnation)


def next_roster(roster: Roster, seats: Sequence[Seat]) -> tuple[Roster, list[tuple[str, Reason]]]:
    """With reasons, each for a chain's history. The same roster if nothing is to change."""
    held = {member.seat: member for member in roster.members}
    newcomers = [seat.status for seat in seats if seat.status and not seat.status.ready]
    awaited = {peer.seat for status in newcomers for peer in status.peers if peer.silent}
    members, reasons = [], []
    for seat in sorted(seats, key=lambda each: each.number):
        member, status = held.get(seat.number), seat.status
        blocks = f"{sum(1 << block for block in seat.blocks):016x}"
        if status and not is_outcast(roster, status):
            members.append(
                Seated(
                    seat=seat.number, incarnation=status.incarnation, address=status.address, blocks=blocks
                )
            )
        elif member and seat.number in awaited and seat.unheard >= PATIENCE:
            message = f"{seat.stage} is out of reach, and lost its seat so that another could join"
            reasons.append((seat.chain, Reason(kind="unseated", function=seat.stage, message=message)))
        elif member and not status:
            members.append(member.model_copy(update={"blocks": blocks}))
    if tuple(members) == roster.members:
        return roster, []
    return Roster(key=roster.key, epoch=roster.epoch + 1, members=tuple(members)), reasons
