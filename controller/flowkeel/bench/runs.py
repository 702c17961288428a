"""Runs contenders in turn, so that a machine whose speed drifts treats them all alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from flowkeel.bench.results import Figure
from flowkeel.errors import FlowkeelError
from flowkeel.lab.machine import NoNamespacesError

Outcome = TypeVar("Outcome")


class CannotRunError(FlowkeelError):
    """This machine lacks something that a contender needs, so it is skipped."""


@dataclass
class Contender(Generic[Outcome]):
    """Something that is measured. One bad run voids all of its runs: a median of survivors would flatter."""

    label: str
    run: Callable[[], Outcome]
    outcomes: list[Outcome] = field(default_factory=list)
    skipped: str | None = None
    error: str | None = None

    def take_turn(self) -> None:
        try:
            self.outcomes.append(self.run())
            return
        except (CannotRunError, NoNamespacesError) as error:
            self.skipped = error.message
        except (FlowkeelError, OSError) as error:
            self.error = f"{self.label}, run {len(self.outcomes) + 1}: {error}"
        self.outcomes.clear()

    def figure(self, unit: str, value: Callable[[Outcome], float], aspect: str = "") -> Figure:
        label = f"{self.label}: {aspect}" if aspect else self.label
        return Figure(label, unit, [value(outcome) for outcome in self.outcomes], self.skipped, self.error)


def alternate(runs: int, say: Callable[[str], None], *contenders: Contender[Any]) -> None:
    for number in range(1, runs + 1):
        for contender in contenders:
            if contender.skipped or contender.error:
                continue
            say(f"  run {number} of {runs}: {contender.label}")
            contender.take_turn()
            if reason := contender.skipped or contender.error:
                say(f"  {'skipped' if contender.skipped else 'failed'}: {reason}")
