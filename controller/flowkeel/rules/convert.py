"""Turns a netfilter rule set into a policy, and accounts for every rule that is not in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import PurePath
from typing import Literal

from flowkeel.errors import InputError, Problem
from flowkeel.rules.conditions import INBOUND, OUTBOUND, V4, V6
from flowkeel.rules.interfaces import UNBOUND, Binding, Cast, casts, check_bindings
from flowkeel.rules.iptables import read_dumps
from flowkeel.rules.lowering import Point, interface_names
from flowkeel.rules.model import Chain, Gap, Limit, Mark, Place, Rule, RuleSet, Table
from flowkeel.rules.nat_advice import with_advice
from flowkeel.rules.nftables import read_nftables
from flowkeel.rules.reach import Reach, chains_from
from flowkeel.rules.report import Finding, Ignored, Report
from flowkeel.rules.sources import Source
from flowkeel.rules.writer import Line, Writer

Hook = Literal["forward", "input"]

HEADING = "# Converted from"

_PATHS = {
    "forward": ("ingress", "prerouting", "forward", "postrouting", "egress"),
    "input": ("ingress", "prerouting", "input"),
}
_TRAFFIC = {"forward": "forwarded traffic", "input": "traffic to the host"}
_VERSIONS = {"ip": (V4,), "ip6": (V6,), "inet": (V4, V6)}
_VERSION_NAMES = ("IPv4", "IPv6")
_CONNTRACK_PRIORITY = -200


@dataclass(frozen=True)
class Settings:
    hook: Hook = "forward"
    bindings: Sequence[Binding] = ()
    waivers: Sequence[str] = ()
    """Each a feature, a line of the first file, or FILE:LINE."""


@dataclass(frozen=True)
class Conversion:
    report: Report
    lines: Sequence[Line]
    """The policy. It is of use only if the report has no problems."""

    @property
    def text(self) -> str:
        files = ", ".join(ascii(PurePath(name).name)[1:-1] for name in self.report.files)
        head = f"{HEADING} {files} ({self.report.format}, hook {self.report.hook})."
        return "".join(f"{line}\n" for line in (head, *self.lines))

    def locate(self, line: int, message: str) -> Problem:
        """Places a fault on a line of `text` in the source."""
        place = self.lines[line - 2].place if 2 <= line <= len(self.lines) + 1 else None
        return place.problem(message) if place else Problem(message, self.report.files[0])


@dataclass
class _Outcome:
    lines: list[Line] = field(default_factory=list)
    reached: set[Rule] = field(default_factory=set)
    taken: set[Rule] = field(default_factory=set)
    gaps: dict[tuple[Place, Gap], str] = field(default_factory=dict)
    """With what a waiver does."""
    unbound: dict[str, Place] = field(default_factory=dict)


def convert(sources: Sequence[Source], settings: Settings) -> Conversion:
    formats = {source.format for source in sources}
    if formats == {"iptables"}:
        rules = read_dumps(sources)
    elif formats == {"nftables"} and len(sources) == 1:
        rules = read_nftables(sources[0])
    else:
        raise InputError("only an iptables dump, an ip6tables dump and their ipsets can be given together")
    return _convert(rules, [source.name for source in sources], settings)


def _convert(rules: RuleSet, files: list[str], settings: Settings) -> Conversion:
    check_bindings(settings.bindings)
    bases = _base_chains(rules, settings.hook)
    applying = {chain for table, base in bases for chain in chains_from(table, base)}
    names = {name for chain in applying for rule in chain.rules for name in interface_names(rule)}
    choices = list(casts(settings.bindings, names))
    outcomes = [_outcome(rules, bases, settings.hook, cast) for cast in choices]

    report = Report(files, rules.format, hook=settings.hook)
    report.rules = len({rule for outcome in outcomes for rule in outcome.taken})
    report.ignored = sorted(_ignored(rules, applying, settings.hook), key=lambda each: each.place)
    reached = {rule for outcome in outcomes for rule in outcome.reached}
    report.unreachable = sorted(
        rule.place for chain in applying for rule in chain.rules if rule not in reached
    )
    report.unbound = {name: place for outcome in outcomes for name, place in outcome.unbound.items()}
    for cast, outcome in zip(choices[1:], outcomes[1:], strict=True):
        report.ambiguous = report.ambiguous or _difference(choices[0], outcomes[0], cast, outcome)
    report.notes = list(_notes(rules, bases, settings.hook))
    _apply_waivers(report, {key: effect for each in outcomes for key, effect in each.gaps.items()}, settings)
    return Conversion(report, outcomes[0].lines)


def _base_chains(rules: RuleSet, hook: Hook) -> list[tuple[Table, Chain]]:
    """In the order that a packet meets them. Of two with one priority, Linux runs the newer first."""
    path = _PATHS[hook]
    found = [
        (table, chain)
        for table in rules.tables
        for chain in table.chains.values()
        if chain.hook in path
        and not _is_elsewhere(table, chain)
        and (chain.rules or chain.policy != "accept")
    ]
    found.reverse()
    return sorted(found, key=lambda pair: (path.index(pair[1].hook or ""), pair[1].priority))


def _is_elsewhere(table: Table, chain: Chain) -> bool:
    return table.dormant or table.family == "arp" or (table.family, chain.hook) == ("bridge", "forward")


def _outcome(rules: RuleSet, bases: Sequence[tuple[Table, Chain]], hook: Hook, cast: Cast) -> _Outcome:
    outcome, writer = _Outcome(), Writer()
    directions = (INBOUND,) if hook == "input" else (OUTBOUND, INBOUND)
    reaches: dict[tuple[Table, Point], Reach] = {}
    stages = []
    for table, chain in bases:
        if chain.translates or table.family not in _VERSIONS or chain.hook == "ingress":
            _account_for_foreign(table, chain, outcome)
            continue
        tracked = chain.hook != "prerouting" or chain.priority > _CONNTRACK_PRIORITY
        point = Point(routed=chain.hook in ("forward", "postrouting"), tracked=tracked)
        reach = reaches.setdefault((table, point), Reach(table, point, cast))
        for direction in directions:
            for version in _VERSIONS[table.family]:
                reach.walk(chain, (direction, version))
        stages.append((reach, chain))
    for reach in reaches.values():
        _account_for(reach, outcome)

    for version in rules.unknown_versions:
        name = _VERSION_NAMES[version].lower()
        writer.add_stage(f"no-{name}", "accept", [Line(f'drop {name} name "no {name} rules were given"')])
    for reach, chain in stages:
        others = [_VERSION_NAMES[v].lower() for v in (V4, V6) if v not in _VERSIONS[reach.table.family]]
        writer.add_base_chain(reach, chain, ["outbound"] * (hook == "input") + others)
    if not stages:
        writer.add_stage("no-chains", "accept", [])
    outcome.lines = [Line("option every-packet"), Line("option pickup"), *writer.lines()]
    return outcome


def _account_for(reach: Reach, outcome: _Outcome) -> None:
    for rule in reach.kinds:
        lowered = reach.lowered[rule]
        for gap in lowered.gaps:
            outcome.gaps[rule.place, gap] = _left_out(rule) if lowered.left_out else gap.effect or ""
        if rule in outcome.taken and any(isinstance(step, Limit) for step in rule.steps):
            effect = "each hook has a limit of its own"
            outcome.gaps[rule.place, Gap("shared-limit", "one limit for several hooks", effect)] = effect
        outcome.reached.add(rule)
        if not lowered.left_out:
            outcome.taken.add(rule)
            for name in (name for box in lowered.boxes for name in box if name.startswith(UNBOUND)):
                outcome.unbound.setdefault(name.removeprefix(UNBOUND)[1:], rule.place)


def _account_for_foreign(table: Table, base: Chain, outcome: _Outcome) -> None:
    """Nothing is taken from a NAT chain, or from one that sees frames. All that it does is reported."""
    feature = "nat" if base.translates else "bridge" if table.family == "bridge" else str(base.hook)
    kind = "a NAT chain" if base.translates else f"a chain of the {table.family} family at {base.hook}"
    if base.policy != "accept":
        outcome.gaps[base.place, Gap(feature, f"the policy of {kind}")] = "the chain drops nothing"
    for rule in (rule for chain in chains_from(table, base) for rule in chain.rules):
        outcome.reached.add(rule)
        gaps = [step for step in rule.steps if isinstance(step, Gap)]
        acts = any(isinstance(step, Mark) for step in rule.steps) or any(
            verdict.action in ("drop", "reject") for verdict in rule.verdicts
        )
        if acts or gaps:
            gap = next((gap for gap in gaps if gap.feature == feature), Gap(feature, f"a rule in {kind}"))
            outcome.gaps[rule.place, with_advice(gap, rule) if gap.translation[0] else gap] = _left_out(rule)


def _left_out(rule: Rule) -> str:
    verbs = (f"send to {v.argument}" if v.action in ("jump", "goto") else v.action for v in rule.verdicts)
    actions = " or ".join(dict.fromkeys(verbs))
    return "the rule is left out" + (f", so what it would {actions} goes on to the next" if actions else "")


def _difference(first: Cast, ours: _Outcome, second: Cast, theirs: _Outcome) -> Problem | None:
    """Interfaces may share a side with no networks of their own if the policy is the same for each."""
    for one, other in zip_longest(ours.lines, theirs.lines, fillvalue=Line("")):
        if one.text != other.text:
            zone = next(zone for zone, name in first.players.items() if second.players[zone] != name)
            message = (
                f"the rules treat {first.players[zone]} and {second.players[zone]} differently, and both are "
                f"{zone[0]}: give the networks behind one, as in {second.players[zone]}=192.168.1.0/24"
            )
            places = [line.place for line in (one, other) if line.place]
            places = places or [rule.place for rule in ours.taken ^ theirs.taken]
            return min(places).problem(message) if places else Problem(message)
    return None


def _ignored(rules: RuleSet, applying: set[Chain], hook: Hook) -> Iterator[Ignored]:
    for table in rules.tables:
        for chain in table.chains.values():
            idle = not chain.rules and chain.policy == "accept"
            if chain in applying or (idle and (chain.hook in _PATHS[hook] or chain.place.text[:1] != ":")):
                continue
            if table.dormant:
                reason = "its table is dormant"
            elif chain.hook:
                reason = f"it does not see {_TRAFFIC[hook]}"
            else:
                reason = f"no chain that sees {_TRAFFIC[hook]} leads to it"
            yield Ignored(chain.place, f"{table.family} {table.name} {chain.name}", len(chain.rules), reason)


def _notes(rules: RuleSet, bases: Sequence[tuple[Table, Chain]], hook: Hook) -> Iterator[str]:
    for version, name in enumerate(_VERSION_NAMES):
        if version in rules.unknown_versions:
            tool = "iptables-save" if version == V4 else "ip6tables-save"
            yield f"no dump is for {name}, so all {name} is dropped; add the output of {tool} to pass it"
        elif not any(version in _VERSIONS.get(t.family, ()) and not c.translates for t, c in bases):
            advice = "; for a host's own rules, use the hook 'input'" if hook == "forward" else ""
            yield f"no chain filters {_TRAFFIC[hook]} over {name}, so all of it passes, as in Linux{advice}"
    if hook == "input":
        yield "the input chains judge inbound packets, and every outbound packet passes"


def _apply_waivers(report: Report, gaps: dict[tuple[Place, Gap], str], settings: Settings) -> None:
    unused = dict.fromkeys(settings.waivers)
    for (place, gap), effect in sorted(gaps.items(), key=lambda item: item[0][0]):
        names = {gap.feature, place.short.lower(), str(place).lower()}
        if place.file == report.files[0]:
            names.add(str(place.line))
        waivers = [waiver for waiver in settings.waivers if waiver.lower() in names]
        for waiver in waivers:
            unused.pop(waiver, None)
        report.findings.append(Finding(place, gap, effect, bool(waivers)))
    report.notes += [f"the waiver '{waiver}' applies to nothing" for waiver in unused]
