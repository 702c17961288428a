"""Reduces a rule to boxes and actions, as they are at one point of a packet's way through netfilter."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from flowkeel.rules.conditions import (
    INVALID,
    TCP,
    UDP,
    Box,
    Condition,
    Every,
    Interface,
    Is,
    Not,
    Some,
    TooManyAlternativesError,
    box_of,
    boxes_of,
    highest,
    intersect,
)
from flowkeel.rules.interfaces import Cast
from flowkeel.rules.model import Choice, Gap, Limit, Mark, Rule, Verdict
from flowkeel.rules.ranges import Ranges, common, contains, merged, only

_TRANSPORT = {"source-port", "destination-port", "icmp", "flags"}
_WITH_PORTS = only(TCP, UDP)


@dataclass(frozen=True)
class Point:
    routed: bool
    """The packet has an outgoing interface, and its TTL has been lowered, as it has when Firewall sees it."""
    tracked: bool
    """Connection tracking has seen it. Before that, it counts as invalid."""


@dataclass
class Arm:
    boxes: list[Box]
    action: Mark | Verdict | None = None


@dataclass
class Segment:
    """A packet that is in an arm's boxes and within the limit takes that action, and goes to the next one."""

    arms: list[Arm]
    limit: Limit | None = None


@dataclass
class Lowered:
    segments: list[Segment] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    @property
    def left_out(self) -> bool:
        return any(gap.effect is None for gap in self.gaps)

    @property
    def boxes(self) -> list[Box]:
        return [box for segment in self.segments for arm in segment.arms for box in arm.boxes]


def lower(rule: Rule, point: Point, cast: Cast) -> Lowered:
    def resolve(test: Is | Interface) -> list[Box]:
        if isinstance(test, Interface):
            return boxes_of(cast.condition(test), resolve) if test.incoming or point.routed else []
        if test.field == "state" and not point.tracked:
            return [{}] if contains(test.values, INVALID) else []
        if test.field == "ttl" and not point.routed:
            lowered = merged((first - 1, last - 1 if last < 255 else 255) for first, last in test.values)
            return box_of(Is("ttl", lowered))
        return box_of(test)

    result = Lowered()
    current = Segment([Arm([{}])])
    try:
        for step in rule.steps:
            if isinstance(step, Gap):
                result.gaps.append(step)
                continue
            if current.arms[0].action or (current.limit and not isinstance(step, Mark | Verdict)):
                result.segments.append(current)
                current = Segment([Arm([{}])])
            arm = current.arms[0]
            if isinstance(step, Limit):
                current.limit = step
            elif isinstance(step, Mark | Verdict):
                arm.action = step
            elif isinstance(step, Choice):
                arms = [Arm(intersect(arm.boxes, boxes_of(test, resolve)), then) for test, then in step.arms]
                current.arms = arms or [Arm([])]
            else:
                arm.boxes = intersect(arm.boxes, boxes_of(step, resolve))
    except TooManyAlternativesError:
        return Lowered([Segment([Arm([{}])])], [Gap("size", "a rule with this many alternatives")])
    result.segments.append(current)
    _repeat_protocols(result.segments)
    if any(_has_other_ports(box) for box in result.boxes):
        result.gaps.append(Gap("ports", "ports of protocols other than TCP and UDP"))
    return result


def interface_names(rule: Rule) -> Iterator[str]:
    waiting: list[object] = list(rule.steps)
    for step in waiting:
        match step:
            case Interface(_, name):
                yield name
            case Every(parts) | Some(parts):
                waiting += parts
            case Not(part):
                waiting.append(part)
            case Choice(arms):
                tests: list[Condition] = [test for test, _ in arms]
                waiting += tests


def _repeat_protocols(segments: list[Segment]) -> None:
    """Each line that tests a transport header must name its protocol, even if an earlier one has."""
    anything: Ranges = ((0, highest("protocol")),)
    known = anything
    for segment in segments:
        boxes = [box for arm in segment.arms for box in arm.boxes]
        for box in boxes:
            if box.keys() & _TRANSPORT and "protocol" not in box:
                box["protocol"] = known
        known = (
            common(known, merged(span for box in boxes for span in box.get("protocol", anything))) or known
        )


def _has_other_ports(box: Box) -> bool:
    if "source-port" not in box and "destination-port" not in box:
        return False
    return common(box["protocol"], _WITH_PORTS) != box["protocol"]
