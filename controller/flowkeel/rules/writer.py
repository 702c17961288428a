"""Writes the rules that can be reached in Flowkeel's format."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from flowkeel.rules.conditions import MARK, Box
from flowkeel.rules.lowering import Arm, Segment
from flowkeel.rules.matches_text import Speller
from flowkeel.rules.model import Chain, Limit, Mark, Place, Rule, Verdict
from flowkeel.rules.reach import Reach, admits

_NAME_BYTES = 200


@dataclass(frozen=True)
class Line:
    text: str
    place: Place | None = None
    """The rule that it comes from."""

    def __str__(self) -> str:
        if self.place is None:
            return self.text
        words = "".join(
            char if char.isprintable() else " " for char in f"{self.place.short}: {self.place.text}"
        )
        label = " ".join(words.split()).encode()[:_NAME_BYTES].decode(errors="ignore")
        escaped = re.sub(r'["\\]', r"\\\g<0>", label)
        return f'{self.text} name "{escaped}"'


class Writer:
    def __init__(self) -> None:
        self._speller = Speller()
        self._stages: list[Line] = []
        self._chains: list[Line] = []
        self._names: dict[tuple[int, Chain], str] = {}
        self._taken: dict[str, int] = {}

    def lines(self) -> list[Line]:
        return [*map(Line, self._speller.sets()), *self._stages, *self._chains]

    def add_stage(self, name: str, default: str, first: Sequence[Line]) -> None:
        self._stages += [Line(f"stage {self._unique(name)} default {default}"), *first]

    def add_base_chain(self, reach: Reach, chain: Chain, exempt: Sequence[str]) -> None:
        """`exempt` are matches for the packets that do not pass this chain."""
        self.add_stage(_title(reach, chain), chain.policy, [Line(f"accept {words}") for words in exempt])
        self._stages += self._body(reach, chain)

    def _unique(self, name: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9_.-]", "_", name)[:56]
        name = stem
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}.{self._taken[stem]}"
        self._taken[name] = 1
        return name

    def _define(self, name: str, lines: Sequence[Line]) -> str:
        self._chains += [Line(f"chain {name}"), *lines]
        return name

    def _target(self, reach: Reach, name: str) -> str:
        chain = reach.table.chains[name]
        if (id(reach), chain) not in self._names:
            ours = self._names[id(reach), chain] = self._unique(_title(reach, chain))
            self._define(ours, self._body(reach, chain))
        return self._names[id(reach), chain]

    def _body(self, reach: Reach, chain: Chain) -> list[Line]:
        first: list[Line] = []
        lines = first
        parts: list[tuple[str, list[Line]]] = []
        for rule in chain.rules:
            if rule not in reach.kinds or reach.lowered[rule].left_out:
                continue
            segments = _for_packets_that_come(reach, rule)
            title = _title(reach, chain)
            if _is_direct(segments):
                lines += self._direct(reach, rule, segments[0])
            elif any(verdict.action in ("return", "goto") for verdict in rule.verdicts):
                # These must leave this chain, so it cannot call a helper: the rest of it becomes a chain.
                parts.append((self._unique(title), []))
                lines += self._steps(reach, rule, title, segments, [Line(f"goto {parts[-1][0]}")])
                lines = parts[-1][1]
            else:
                helper = self._define(self._unique(title), self._steps(reach, rule, title, segments, []))
                lines.append(Line(f"jump {helper}"))
        for name, part in parts:
            self._define(name, part)
        return first

    def _steps(
        self, reach: Reach, rule: Rule, title: str, segments: Sequence[Segment], then: list[Line]
    ) -> list[Line]:
        """A chain's last lines, for a rule that one line cannot say. Each test is made once, and in order."""
        if _is_direct(segments):
            return [*self._direct(reach, rule, segments[0]), *then]
        segment, rest = segments[0], segments[1:]
        unconditional = [arm.boxes for arm in segment.arms] == [[{}]]
        if unconditional and not segment.limit:
            return [*self._direct(reach, rule, segment), *self._steps(reach, rule, title, rest, then)]
        lines = []
        for arm in segment.arms:
            inner = Segment([Arm([{}], arm.action)], None if unconditional else segment.limit)
            helper = self._define(self._unique(title), self._steps(reach, rule, title, [inner, *rest], then))
            limit = segment.limit if unconditional else None
            lines += [self._line(f"goto {helper}", box, limit, rule) for box in arm.boxes]
        return [*lines, *then]

    def _direct(self, reach: Reach, rule: Rule, segment: Segment) -> Iterator[Line]:
        for arm in segment.arms:
            for box in arm.boxes:
                yield self._line(self._action(reach, arm.action), box, segment.limit, rule)

    def _action(self, reach: Reach, action: Mark | Verdict | None) -> str:
        match action:
            case Mark(value, mask):
                return f"mark {value:#x}/{mask:#x}"
            case Verdict("jump" | "goto" as verb, chain):
                return f"{verb} {self._target(reach, chain)}"
            case Verdict("reject", how):
                return f"reject with {how}"
            case Verdict(verb):
                return verb
        return "count"

    def _line(self, action: str, box: Box, limit: Limit | None, rule: Rule) -> Line:
        words = [action, *self._speller.matches(box)]
        if limit:
            words.append(f"limit {'over ' * limit.over}{limit.rate}/{limit.unit} burst {limit.burst}")
        return Line(" ".join(words), rule.place)


def _title(reach: Reach, chain: Chain) -> str:
    return f"{reach.table.family}.{reach.table.name}.{chain.name}"


def _for_packets_that_come(reach: Reach, rule: Rule) -> list[Segment]:
    segments = []
    for segment in reach.lowered[rule].segments:
        arms = [
            Arm(
                [box for box in arm.boxes if any(admits(box, kind) for kind in reach.kinds[rule])], arm.action
            )
            for arm in segment.arms
        ]
        segments.append(Segment([arm for arm in arms if arm.boxes], segment.limit))
    return segments


def _is_direct(segments: Sequence[Segment]) -> bool:
    """Whether a line for each box says the same as the rule."""
    if len(segments) > 1:
        return False
    arms = segments[0].arms
    if sum(len(arm.boxes) for arm in arms) <= 1:
        return True
    # Each line would have a limit of its own, and one line could change the mark that the next one tests.
    may_mark = any(isinstance(a.action, Mark) or (a.action and a.action.action == "jump") for a in arms)
    tests_mark = any(field.startswith(MARK) for arm in arms for box in arm.boxes for field in box)
    return not segments[0].limit and not (may_mark and tests_mark)
