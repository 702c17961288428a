"""Decides how each rule can be enforced on tokens."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from flowkeel.errors import InputError
from flowkeel.ids import lists, native
from flowkeel.ids.expansion import Expansion, expand
from flowkeel.ids.headers import Variables
from flowkeel.ids.model import Check, Keyword, Rule
from flowkeel.ids.syntax import read_statements
from flowkeel.ids.tokens import Format, Piece, best_trigger, pieces_of
from flowkeel.ids.translation import translate
from flowkeel.rules.sources import Source

MOST_RULES = 100_000

Status = Literal["exact", "probable_cause", "unsupported"]
_STATUSES: tuple[Status, ...] = ("exact", "probable_cause", "unsupported")


@dataclass
class Ruling:
    rule: Rule
    status: Status
    reason: str | None = None
    """Why it is not exact."""
    triggers: list[Piece] = field(default_factory=list)
    """If it has any, one of them opens the flow, and its checks are made in clear."""

    @property
    def protocol(self) -> int | None:
        """As BlindBox numbers them."""
        if self.status != "exact":
            return 3 if self.status == "probable_cause" else None
        first, *others = self.rule.checks
        plain = len(first.keywords) == 1 and not (first.keywords[0].at_start or first.keywords[0].at_end)
        return 1 if plain and not (others or first.low or first.high) else 2

    def document(self) -> dict[str, object]:
        rule = self.rule
        return {
            "file": rule.file,
            "line": rule.line,
            "gid": rule.gid,
            "sid": rule.sid,
            "msg": rule.message,
            "http": rule.http,
            "status": self.status,
            "protocol": self.protocol,
            "reason": self.reason,
            "triggers": [piece.text.decode("latin-1") for piece in self.triggers],
        }


@dataclass(frozen=True)
class Sources:
    rules: Sequence[Source] = ()
    blocked: Sequence[Source] = ()
    watermarks: Sequence[Source] = ()


@dataclass(frozen=True)
class Compilation:
    rulings: list[Ruling]
    form: Format
    variables: dict[str, str]

    def enforced(self, *, probable_cause: bool) -> list[Ruling]:
        return [each for each in self.rulings if each.status in _STATUSES[: 1 + probable_cause]]

    def warnings(self, *, probable_cause: bool) -> list[str]:
        counts = tally(self.rulings)
        left_out = {"are unsupported": counts["unsupported"]}
        left_out["need probable cause"] = 0 if probable_cause else counts["probable_cause"]
        return [
            f"{count} of {counts['total']} rules {why}, and are not enforced; "
            "`flowkeel ids compile` lists them"
            for why, count in left_out.items()
            if count
        ]

    def document(self) -> dict[str, object]:
        http = tally(each for each in self.rulings if each.rule.http)
        return {**tally(self.rulings), "http": http, "rules": [each.document() for each in self.rulings]}


def tally(rulings: Iterable[Ruling]) -> dict[str, int]:
    statuses = [each.status for each in rulings]
    return {"total": len(statuses)} | {status: statuses.count(status) for status in _STATUSES}


def compile_rules(
    sources: Sources, form: Format, given: Mapping[str, str], defaults: Mapping[str, str] | None = None
) -> Compilation:
    """The files' own variables replace `defaults`, and `given` replaces both."""
    texts = dict(defaults or {})
    statements = [statement for source in sources.rules for statement in read_statements(source, texts)]
    listed = [rule for source in sources.blocked for rule in lists.blocked_sites(source)]
    listed += [rule for source in sources.watermarks for rule in lists.watermarks(source)]
    if len(statements) + len(listed) > MOST_RULES:
        raise InputError(f"there are more than {MOST_RULES} rules, counting four for a watermark")
    variables = Variables(texts := texts | dict(given))
    rules = [translate(statement, variables) for statement in statements]
    _refuse_repeats(rules)
    _refuse_bad_regexes(rules)
    rulings = [_rule_on(rule, form) for rule in (*rules, *listed)]
    _follow_flow_bits(rulings)
    return Compilation(rulings, form, texts)


def _refuse_repeats(rules: list[Rule]) -> None:
    """The highest revision counts, and of equal ones the first."""
    kept: dict[int, Rule] = {}
    for rule in sorted(rules, key=lambda each: -each.rev):
        if rule.sid and (other := kept.setdefault(rule.sid, rule)) is not rule:
            rule.fault = f"its sid is also that of {other.file}:{other.line}"


def _refuse_bad_regexes(rules: list[Rule]) -> None:
    users = [(rule, check.regex) for rule in rules if not rule.fault for check in rule.checks if check.regex]
    for (rule, _), fault in zip(users, native.regex_faults([regex for _, regex in users]), strict=True):
        rule.fault = f"PCRE2 refuses its pcre: {fault}" if fault else rule.fault


def _rule_on(rule: Rule, form: Format) -> Ruling:
    if rule.fault:
        return Ruling(rule, "unsupported", rule.fault)
    expansions = [expand(check.regex) if check.regex else Expansion() for check in rule.checks]
    expanded = [_expanded(rule.checks, number, each) for number, each in enumerate(expansions)]
    reason = next(filter(None, (_obstacle(check, form) for check in expanded)), None)
    if reason is None and any(check.keywords and not check.negated for check in expanded):
        return Ruling(replace(rule, checks=expanded), "exact")
    choices = [(check, check.keywords) for check in expanded if check.keywords and not check.negated]
    for check, expansion in zip(rule.checks, expansions, strict=True):
        choices += [(check, (keyword,)) for keyword in expansion.needed if not check.negated]
    if not choices:
        return Ruling(rule, "unsupported", "it has no keyword that must be there")
    if best := max(filter(None, (_triggers(*choice, form) for choice in choices)), default=None):
        return Ruling(rule, "probable_cause", reason, best[-1])
    return Ruling(rule, "unsupported", f"{reason}, and no keyword is long and rare enough to open a flow")


def _expanded(checks: list[Check], number: int, expansion: Expansion) -> Check:
    """Not if a later check starts where this one ends: PCRE2 takes only one of the ends that there may be."""
    check = checks[number]
    later = (each for each in checks[number + 1 :] if each.buffer == check.buffer)
    if not expansion.keywords or (len(expansion.keywords) > 1 and any(each.relative for each in later)):
        return check
    return replace(check, regex=None, keywords=expansion.keywords)


def _obstacle(check: Check, form: Format) -> str | None:
    if check.regex:
        return "its pcre has no short list of keywords"
    short = (each.text for each in check.keywords if not pieces_of(each, check.buffer, form))
    return next((f"the keyword {text.decode('latin-1')!a} is shorter than a token" for text in short), None)


def _triggers(
    check: Check, keywords: Sequence[Keyword], form: Format
) -> tuple[int, bool, list[Piece]] | None:
    """Alternatives each need one, and are as rare as the commonest."""
    found = [*filter(None, (best_trigger(keyword, check.buffer, form) for keyword in keywords))]
    if len(found) < len(keywords):
        return None
    return min(rarity for rarity, _ in found), check.preferred, sorted({piece for _, piece in found})


def _follow_flow_bits(rulings: list[Ruling]) -> None:
    """A rule that tests a bit is enforced only as well as the rules that change it."""
    changers: dict[str, list[Ruling]] = {}
    for ruling in rulings:
        for use, bit in ruling.rule.bits:
            if not use.startswith("is"):
                changers.setdefault(bit, []).append(ruling)
    tests = [(each, bit) for each in rulings for use, bit in each.rule.bits if use.startswith("is")]
    changed = True
    while changed:
        changed = False
        for ruling, bit in tests:
            worst = max(changers.get(bit, [ruling]), key=lambda each: _STATUSES.index(each.status))
            if _STATUSES.index(worst.status) > _STATUSES.index(ruling.status):
                ruling.status, changed = worst.status, True
                ruling.reason = f"it tests the flow bit {bit}, which {worst.rule.sid} changes"
