"""Weighs routers' accusations against each other to find who is at fault."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

# Accusations further apart than this say nothing about the time between them.
_CONTINUITY = 1.0


@dataclass(frozen=True)
class _Testimony:
    time: float
    silent_since: dict[str, float]


@dataclass(frozen=True)
class Accusation:
    accuser: str
    accused: str
    since: float
    """When it was first made, of a run with no retraction."""
    latest: float


@dataclass(frozen=True)
class Fault:
    node: str
    since: float
    why: str


class Suspicions:
    """The latest word of each router on which peers it cannot hear."""

    def __init__(self, detect: float) -> None:
        # A router repeats an accusation every `detect`, and withdraws it by not repeating it.
        self._lifetime = 2 * detect + 0.02
        # Long enough for a router that has gone deaf to miss every peer, and for others to miss a dead one.
        self.inquiry = max(detect / 2, 0.015)
        self._testimony: dict[str, _Testimony] = {}

    def record(self, accuser: str, silent: Collection[str], now: float) -> None:
        before = self._testimony.get(accuser)
        since = before.silent_since if before and now - before.time < _CONTINUITY else {}
        self._testimony[accuser] = _Testimony(now, {peer: since.get(peer, now) for peer in silent})

    def forget(self, node: str) -> None:
        self._testimony.pop(node, None)
        for testimony in self._testimony.values():
            testimony.silent_since.pop(node, None)

    def standing(self, nodes: Collection[str], now: float) -> list[Accusation]:
        """The live accusations among `nodes`."""
        return [
            Accusation(accuser, accused, since, testimony.time)
            for accuser, testimony in self._testimony.items()
            if accuser in nodes and now - testimony.time <= self._lifetime
            for accused, since in testimony.silent_since.items()
            if accused in nodes and accused != accuser
        ]

    def faults(
        self,
        nodes: Collection[str],
        now: float,
        answers: Callable[[str], bool],
        worth: Callable[[str], tuple[float, ...]],
    ) -> list[Fault]:
        """Few nodes whose removal leaves the rest in agreement.

        `answers` says whether a node still speaks to the controller. Of two that are equally to blame, the
        one of less `worth` goes.
        """
        remaining = list(nodes)
        found: list[Fault] = []
        while accusations := self.standing(remaining, now):
            fault = self._outvoted(remaining, accusations, worth) or self._loser(accusations, answers, worth)
            if fault is None:
                break
            found.append(fault)
            remaining.remove(fault.node)
        return found

    @staticmethod
    def _outvoted(
        nodes: list[str], accusations: list[Accusation], worth: Callable[[str], tuple[float, ...]]
    ) -> Fault | None:
        """A node that most of its peers cannot hear needs no inquiry. One accuser may itself be deaf."""
        for node in sorted(nodes, key=worth):
            against = [a for a in accusations if a.accused == node]
            if len(against) >= 2 and 2 * len(against) > len(nodes) - 1:
                accusers = ", ".join(sorted(a.accuser for a in against))
                return Fault(node, sorted(a.since for a in against)[1], f"{node} was silent to {accusers}")
        return None

    def _loser(
        self,
        accusations: list[Accusation],
        answers: Callable[[str], bool],
        worth: Callable[[str], tuple[float, ...]],
    ) -> Fault | None:
        """Settles accusations that were upheld after an inquiry but that no majority shares."""
        upheld = [a for a in accusations if a.latest - a.since >= self.inquiry]
        if not upheld:
            return None

        def opponents(node: str) -> list[str]:
            pairs = [(a.accuser, a.accused) for a in accusations]
            return sorted({x if y == node else y for x, y in pairs if node in (x, y)})

        parties = sorted({node for a in upheld for node in (a.accuser, a.accused)})
        node = min(parties, key=lambda n: (answers(n), -len(opponents(n)), worth(n)))
        state = "lost contact with" if answers(node) else "did not answer, and was silent to"
        since = min(a.since for a in upheld if node in (a.accuser, a.accused))
        return Fault(node, since, f"{node} {state} {', '.join(opponents(node))}")
