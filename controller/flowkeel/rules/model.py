"""A netfilter rule set, whichever tool it was written for."""

from dataclasses import dataclass, field
from pathlib import PurePath

from flowkeel.errors import InputError, Problem
from flowkeel.rules.conditions import Condition


@dataclass(frozen=True, order=True)
class Place:
    file: str
    line: int
    text: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def short(self) -> str:
        return f"{PurePath(self.file).name}:{self.line}"

    def problem(self, message: str) -> Problem:
        return Problem(message, self.file, self.line)

    def error(self, message: str) -> InputError:
        return InputError(f"{self.file} is not valid", [self.problem(message)])


@dataclass(frozen=True)
class Limit:
    rate: int
    unit: str
    burst: int = 5
    over: bool = False


@dataclass(frozen=True)
class Mark:
    """Clears the bits of `mask`, and then inverts those of `value`."""

    value: int
    mask: int


@dataclass(frozen=True)
class Verdict:
    action: str
    argument: str = ""
    """The chain of a jump or goto, or how to reject."""


@dataclass(frozen=True)
class Choice:
    """A verdict map. No packet meets two of its conditions."""

    arms: list[tuple[Condition, Verdict | None]]


@dataclass(frozen=True)
class Gap:
    """Something that Flowkeel cannot honour."""

    feature: str
    """The name by which it is waived."""
    what: str
    effect: str | None = None
    """What a waiver does, if the rest of the rule stands. Otherwise the whole rule is left out."""
    advice: str = ""
    translation: tuple[str, str] = ("", "")
    """For NAT: the statement's name in nftables, and the ADDRESS[:PORT] that it gives."""


Step = Condition | Limit | Mark | Verdict | Choice | Gap


@dataclass(frozen=True, eq=False)
class Rule:
    """The steps are taken in order, until a condition or a limit fails."""

    place: Place
    steps: list[Step]

    @property
    def verdicts(self) -> list[Verdict]:
        chosen = [arm[1] for step in self.steps if isinstance(step, Choice) for arm in step.arms]
        return [step for step in (*self.steps, *chosen) if isinstance(step, Verdict)]

    @property
    def targets(self) -> list[str]:
        return [verdict.argument for verdict in self.verdicts if verdict.action in ("jump", "goto")]


@dataclass(eq=False)
class Chain:
    name: str
    place: Place
    rules: list[Rule] = field(default_factory=list)
    hook: str | None = None
    priority: int = 0
    policy: str = "accept"
    translates: bool = False
    """It is a NAT chain, and so sees only the first packet of a connection."""


@dataclass(eq=False)
class Table:
    family: str
    """As nftables names it: ip, ip6, inet, bridge, netdev or arp."""
    name: str
    chains: dict[str, Chain] = field(default_factory=dict)
    dormant: bool = False


@dataclass
class RuleSet:
    format: str
    tables: list[Table]
    unknown_versions: tuple[int, ...] = ()
    """The IP versions of which the files say nothing."""


NO_LOG = Gap(
    "log",
    "logging",
    effect="nothing is logged; the rule still counts packets, and keeps any verdict",
    advice="rules have counters, and a monitor exports flows",
)


def nat_gap(kind: str, target: str = "") -> Gap:
    return Gap("nat", f"{kind} is address translation, not firewall policy", translation=(kind, target))


def other_reject(kind: str) -> list[Step]:
    gap = Gap("reject-kind", f"rejecting with {kind}", effect="the rule rejects with admin-prohibited")
    return [gap, Verdict("reject", "admin-prohibited")]
