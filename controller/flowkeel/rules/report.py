"""What became of a rule file."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from flowkeel.errors import Problem
from flowkeel.rules.model import Gap, Place

FORMATS = {
    "flowkeel": "Flowkeel rules",
    "iptables": "iptables dump",
    "nftables": "nftables rule set",
    "cidr": "CIDR block list",
    "classbench": "ClassBench rules",
}


@dataclass(frozen=True)
class Finding:
    """Something that cannot be honoured, in a rule that can be reached."""

    place: Place
    gap: Gap
    effect: str
    """What a waiver does."""
    waived: bool

    def message(self) -> str:
        advice = f" ({self.gap.advice})" if self.gap.advice else ""
        if self.waived:
            return f"waived [{self.gap.feature}]: {self.gap.what}{advice}: {self.effect}"
        return f"cannot honour [{self.gap.feature}]: {self.gap.what}{advice}; if waived, {self.effect}"

    def document(self) -> dict[str, object]:
        details = {"feature": self.gap.feature, "what": self.gap.what, "advice": self.gap.advice or None}
        return _place(self.place) | details | {"effect": self.effect}


@dataclass(frozen=True)
class Ignored:
    place: Place
    chain: str
    rules: int
    reason: str


@dataclass
class Report:
    files: list[str]
    format: str
    rules: int = 0
    """Those of the source that were taken."""
    hook: str | None = None
    findings: list[Finding] = field(default_factory=list)
    ignored: list[Ignored] = field(default_factory=list)
    unreachable: list[Place] = field(default_factory=list)
    unbound: dict[str, Place] = field(default_factory=dict)
    """Interfaces that need a side, with a rule that names each."""
    ambiguous: Problem | None = None
    """A rule that tells apart interfaces which the bindings do not."""
    notes: list[str] = field(default_factory=list)

    @property
    def unwaived(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.waived]

    @property
    def features_to_waive(self) -> list[str]:
        return list(dict.fromkeys(finding.gap.feature for finding in self.unwaived))

    @property
    def waiver_flags(self) -> str:
        return shlex.join(word for feature in self.features_to_waive for word in ("--waive", feature))

    def problems(self, *, need_bindings: bool) -> list[Problem]:
        found = [finding.place.problem(finding.message()) for finding in self.unwaived]
        if need_bindings:
            found += [at.problem(f"the interface {name} is on no side") for name, at in self.unbound.items()]
        return [*found, self.ambiguous] if self.ambiguous else found

    def lines(self) -> Iterator[str]:
        hook = f", hook {self.hook}" if self.hook else ""
        yield f"{', '.join(self.files)}: {FORMATS[self.format]}{hook}: took {_count(self.rules)}"
        for each in self.ignored:
            yield f"{each.place}: ignored: chain {each.chain} ({_count(each.rules)}): {each.reason}"
        for place in self.unreachable:
            yield f"{place}: never matches: {place.text}"
        for finding in self.findings:
            if finding.waived:
                yield f"{finding.place}: {finding.message()}"
        if self.unbound:
            yield f"interfaces that need --inside, --outside or --absent: {', '.join(self.unbound)}"
        yield from (f"note: {note}" for note in self.notes)

    def document(self) -> dict[str, object]:
        return {
            "files": self.files,
            "format": self.format,
            "hook": self.hook,
            "rules": self.rules,
            "ignored": [
                {"file": at.place.file, "line": at.place.line, "chain": at.chain}
                | {"rules": at.rules, "reason": at.reason}
                for at in self.ignored
            ],
            "unreachable": [_place(place) for place in self.unreachable],
            "waived": [finding.document() for finding in self.findings if finding.waived],
            "unsupported": [finding.document() for finding in self.unwaived],
            "waive": self.features_to_waive,
            "unbound_interfaces": list(self.unbound),
            "notes": self.notes,
        }


def _place(place: Place) -> dict[str, object]:
    return {"file": place.file, "line": place.line, "rule": place.text}


def _count(rules: int) -> str:
    return f"{rules} rule{'s' * (rules != 1)}"
